"""pandas objects as operands, against pandas on the same values."""

import contextlib
import operator

import numpy as np
import pytest
from support import peer

import hearth

VALUES = [10, 20, 30]


@pytest.fixture(scope="module")
def pd():
    return peer("pandas")


@pytest.fixture(scope="module")
def session(client):
    with client.session(hearth.SecretKey()) as session:
        yield session


def test_a_weighted_sum_with_the_series_on_the_left(pd, session):
    assert (pd.Series([1, 2, 3]) * session.encrypt(VALUES)).sum().decrypt() == 140


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.matmul])
@pytest.mark.parametrize("kind", ["Series", "Index", "array"])
def test_vectors_work_on_either_side(pd, session, operation, kind):
    plain, clear = getattr(pd, kind)([1, 2, -4]), np.array([1, 2, -4])
    x = session.encrypt(VALUES)
    assert np.array_equal(operation(plain, x).decrypt(), operation(clear, VALUES))
    assert np.array_equal(operation(x, plain).decrypt(), operation(VALUES, clear))


@pytest.mark.parametrize("operation", [operator.iadd, operator.isub, operator.imul])
def test_an_operator_in_place_gives_an_encrypted_array(pd, session, operation):
    found = operation(pd.Series([1, 2, -4]), session.encrypt(VALUES))
    assert found.decrypt().tolist() == operation(pd.Series([1, 2, -4]), VALUES).tolist()


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.matmul])
def test_frames_work_on_either_side(pd, session, operation):
    frame = pd.DataFrame({"a": [1, 2], "b": [0.5, -3]})
    values = np.array([[10, 20], [30, 40]])
    x = session.encrypt(values)
    assert np.array_equal(operation(frame, x).decrypt(), operation(frame.to_numpy(), values))
    assert np.array_equal(operation(x, frame).decrypt(), operation(values, frame.to_numpy()))


def test_division(pd, session):
    x = session.encrypt(VALUES)
    assert (x / pd.Series([2, 4, 8])).decrypt().tolist() == [5, 5, 3.75]
    with pytest.raises(hearth.UnsupportedError, match="divided"):
        pd.Series([1, 2, 3]) / x


def test_pandas_own_products_are_unchanged(pd, session):
    session.encrypt(1)
    assert pd.Series([1, 2]) @ pd.Series([3, 4]) == 11


def test_a_named_method_never_repeats_the_array(pd, session):
    """Some releases of pandas refuse it, and others pass it on to the operator."""
    x = session.encrypt(VALUES)
    with contextlib.suppress(TypeError, ValueError):
        assert pd.Series([1, 2, 3]).mul(x).decrypt().tolist() == [10, 40, 90]


@pytest.mark.parametrize(
    ("dtype", "value"), [("int64", 2**53 + 1), ("uint64", 2**64 - 1), ("Int64", -(2**53) - 1)]
)
def test_no_column_loses_digits_to_its_neighbour(pd, session, dtype, value):
    frame = pd.DataFrame({"id": pd.array([value], dtype), "share": [0.5]})
    assert session.encrypt(frame).decrypt_exact().tolist() == [[value, 0.5]]
    assert session.encrypt([value, 0.5]).decrypt_exact().tolist() == [value, 0.5]


def test_a_narrow_float_keeps_its_decimal_beside_a_wide_one(pd, session):
    frame = pd.DataFrame({"narrow": np.float32([0.1]), "wide": [0.2]})
    assert session.encrypt(frame).decrypt().tolist() == [[0.1, 0.2]]


def test_a_missing_value_is_refused(pd, session):
    with pytest.raises(hearth.InvalidInputError, match="finite"):
        session.encrypt(pd.Series([1, None], dtype="Int64"))
