"""Encrypted arrays, against NumPy and Fraction on the same values."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import hearth

X, Y = np.array([1.5, -2.25, 0, 7]), np.array([3, 4, -5, 6])
MATRIX = np.array([[1, 0.5, -2, 3], [0, 4, 1.25, -1], [2, 2, 2, -6]])

# Each takes a vector of fractions, one of integers and a matrix, whether encrypted or not.
LINEAR = {
    "sums": lambda x, y, m: x + y - 0.125,
    "plain on the left": lambda x, y, m: Y - 3 * x + (1 - y),
    "plain vectors": lambda x, y, m: X * y - x * Y + X,
    "negation and division": lambda x, y, m: -x / 8 + y / -0.5,
    "zero": lambda x, y, m: (x - x) + y * 0,
    "spare slots": lambda x, y, m: (y + 5).sum(),
    "centring": lambda x, y, m: x - x.mean(),
    "a total and a plain vector": lambda x, y, m: y.sum() + X,
    "dot products": lambda x, y, m: x @ Y + X @ y,
    "matrix times vector": lambda x, y, m: MATRIX @ x + y @ MATRIX.T,
    "rows times weights": lambda x, y, m: m @ X,
    "matrix times matrix": lambda x, y, m: MATRIX.T[:2] @ m,
    "plain row on each row": lambda x, y, m: m + Y,
    "column means": lambda x, y, m: m.mean(axis=0),
    "row sums": lambda x, y, m: m.sum(axis=-1),
}
PRODUCTS = {
    "products": lambda x, y, m: x * y + x * x,
    "dot product": lambda x, y, m: x @ y,
    "cube": lambda x, y, m: y**3,
    "variance": lambda x, y, m: (x**2).mean() - x.mean() ** 2,
}


@pytest.fixture(scope="module")
def sessions(client):
    sizes = {"bfv": None, "bgv": None, "ckks": None, "paillier": 2048}
    keys = {scheme: hearth.SecretKey(scheme, size=size) for scheme, size in sizes.items()}
    opened = {scheme: client.session(key) for scheme, key in keys.items()}
    yield opened
    for session in opened.values():
        session.close()


@pytest.mark.parametrize(
    ("scheme", "name"),
    [(scheme, name) for scheme in ("bfv", "bgv", "ckks") for name in LINEAR | PRODUCTS]
    + [("paillier", name) for name in LINEAR],
)
def test_results_are_numpys(sessions, scheme, name):
    formula = (LINEAR | PRODUCTS)[name]
    result, expected = (
        formula(*map(sessions[scheme].encrypt, (X, Y, MATRIX))),
        formula(X, Y, MATRIX),
    )
    values = result.decrypt()
    assert result.shape == np.shape(values) == expected.shape
    # The slack is for NumPy's own rounding.
    assert np.abs(values - expected).max() <= result.error_bound() + 1e-15
    assert result.error_bound() < 1e-2
    if scheme != "ckks":
        assert np.asarray(values).dtype == expected.dtype


@pytest.mark.parametrize("scheme", ["bfv", "ckks", "paillier"])
def test_numpy_scalars_and_decimals(sessions, scheme):
    ones = sessions[scheme].encrypt([1, 1])
    for scalar, value in [(np.int64(3), 3), (np.float32(0.5), 0.5), (Decimal("0.1"), 0.1)]:
        near = pytest.approx(value, rel=0, abs=1e-5 if scheme == "ckks" else 0)
        encrypted = sessions[scheme].encrypt(scalar)
        assert encrypted.decrypt() == near
        for vector in (scalar * ones, ones * scalar, scalar + (ones - 1), encrypted + (ones - 1)):
            assert vector.decrypt().tolist() == [near, near]


def test_paillier_averaging_from_three_contributors(client, tmp_path):
    key = hearth.SecretKey("paillier", size=2048)
    key.public_key().save(tmp_path / "public")
    with client.session(key) as session:
        references = []
        for values in ([1.5, -2], [-0.5, 4], [2, 1]):
            with client.join(session.id, hearth.PublicKey.load(tmp_path / "public")) as joined:
                references.append(joined.encrypt(values, decimals=1, bound=10).keep())
        assert (sum(map(session.open, references)) / 3).decrypt().tolist() == [1, 1]


def test_decimals_are_exact(sessions):
    encrypt = sessions["bfv"].encrypt
    assert (encrypt([0.1]) + encrypt(np.float32([0.2]))).decrypt()[0] == 0.3
    assert encrypt([1, 1, 2]).mean().decrypt_exact() == Fraction(4, 3)
    assert (encrypt([Fraction(1, 3)]) + Decimal("0.25")).decrypt_exact()[0] == Fraction(7, 12)
    assert encrypt([np.pi, -np.e], decimals=3).decrypt().tolist() == [3.142, -2.718]
    assert encrypt([1.1], bound=1.1).decrypt()[0] == 1.1
    assert encrypt([1.015, 1.255, 1.245], decimals=2).decrypt().tolist() == [1.02, 1.26, 1.24]
    assert encrypt(np.float32(0.1), decimals=10).decrypt() == 0.1
    with pytest.raises(TypeError, match="compared"):
        assert encrypt([1]) != [2]


@pytest.mark.parametrize(
    ("dtype", "texts"),
    [
        ("f8", ["8815193475948.8", "0.001"]),
        ("f8", ["1e6", "1e-16"]),
        ("f4", ["321555.6", "0.01"]),
        ("f4", ["1e15"]),
        ("f2", ["100.1", "0.001"]),
    ],
)
def test_a_float_is_the_decimal_that_it_prints_as(sessions, dtype, texts):
    encrypted = sessions["bfv"].encrypt(np.array(texts, dtype))
    assert encrypted.decrypt_exact().tolist() == list(map(Fraction, texts))


@pytest.mark.parametrize(
    "values",
    [[2**90 + 1, -(2**63) - 1], [2**63 + 1, -1], np.uint64([2**64 - 1]), np.int64([-(2**63)])]
    + [np.int8([-128, 127]), np.array([True, False]), np.arange(9)[::-2], np.array([1, 2], ">i4")],
)
def test_integers_of_any_type_and_size_keep_their_values(sessions, values):
    assert (-sessions["bfv"].encrypt(values)).decrypt().tolist() == [-int(v) for v in values]


@pytest.mark.parametrize("scheme", ["bfv", "paillier"])
def test_plain_operands_may_pass_64_bits(sessions, scheme):
    x = sessions[scheme].encrypt([1, -3])
    assert (x * -(2**70 + 1) + [2**80, 5]).decrypt().tolist() == [2**80 - 2**70 - 1, 3 * 2**70 + 8]


def test_hidden_decimals_leave_room_for_a_cube(sessions):
    assert (sessions["bfv"].encrypt([1.125]) ** 3 + 1).decrypt().tolist() == [2.423828125]


def test_paillier_says_how_to_add_fractions_that_are_not_decimals(sessions):
    encrypt = sessions["paillier"].encrypt
    with pytest.raises(hearth.UnsupportedError, match="denominator.*decimals="):
        encrypt([Fraction(1, 3)]) + encrypt([1])
    assert (encrypt([Fraction(1, 3)], decimals=2) + encrypt([1])).decrypt().tolist() == [1.33]


def test_complex_values_and_rolling(sessions):
    values = np.array([1 + 2j, -3j, 0.5])
    result = (sessions["ckks"].encrypt(values) * 1j + 2).decrypt()
    assert result == pytest.approx(values * 1j + 2, abs=1e-5)
    for shift in (1, -1, 4):
        assert (sessions["bgv"].encrypt(Y).roll(shift).decrypt() == np.roll(Y, shift)).all()


TALL = np.random.default_rng(5).integers(-9, 10, (1000, 10))
WEIGHTS = np.arange(10) - 4

# Each leaves gaps between a tall table's results, and goes on from there.
WITH_GAPS = {
    "rows times weights": lambda m, v: m @ WEIGHTS,
    "rows times a matrix": lambda m, v: m @ TALL[:10, :3] + [1, 2, 3],
    "a bias and a total": lambda m, v: (m @ WEIGHTS + 7).sum(),
    "centred row sums": lambda m, v: (m.sum(axis=1) - m.sum()).sum(),
    "a product of results": lambda m, v: (m @ WEIGHTS) * m.sum(axis=1),
    "a dot product": lambda m, v: TALL[:, 0] @ (m @ WEIGHTS),
    "column sums": lambda m, v: (m @ TALL[:10, :3]).sum(axis=0),
    "beside a vector": lambda m, v: m @ WEIGHTS - v,
}


@pytest.fixture(scope="module")
def deep_sessions(client):
    keys = {scheme: hearth.SecretKey(scheme, size=16384) for scheme in ("bgv", "ckks")}
    with client.session(keys["bgv"]) as exact, client.session(keys["ckks"]) as approximate:
        yield {"bgv": exact, "ckks": approximate}


@pytest.mark.parametrize("scheme", ["bgv", "ckks"])
@pytest.mark.parametrize("name", WITH_GAPS)
def test_tall_tables(deep_sessions, scheme, name):
    session = deep_sessions[scheme]
    rows = 100 if name == "beside a vector" else len(TALL)
    plain = (TALL[:rows], TALL[:rows, 0])
    expected = WITH_GAPS[name](*plain)
    result = session.open(WITH_GAPS[name](*map(session.encrypt, plain)).keep())
    assert result.shape == expected.shape
    slack = 1e-3 * np.abs(expected).max() if scheme == "ckks" else 0
    assert np.abs(result.decrypt() - expected).max() <= slack


@pytest.mark.parametrize("scheme", ["bgv", "paillier"])
def test_products_with_three_axes(sessions, scheme):
    cube = TALL[:4, :6].reshape(2, 3, 4)
    x = sessions[scheme].encrypt(cube)
    for product in (lambda a: a @ Y, lambda a: a @ TALL[:4, :2], lambda a: TALL[:5, :3] @ a):
        assert np.array_equal(product(x).decrypt(), product(cube))
    with pytest.raises(hearth.UnsupportedError, match="a vector or a matrix"):
        x @ np.ones((2, 4, 3), int)


def test_squaring_is_right_until_it_is_refused(sessions):
    x, depth = sessions["bfv"].encrypt([1, -1, 0]), 0
    with pytest.raises(hearth.NoiseError, match="depth"):
        for _ in range(20):
            x = x * x
            assert x.decrypt().tolist() == [1, 1, 0]
            depth += 1
    assert depth >= 2


@pytest.mark.parametrize(
    ("mistake", "error", "cause"),
    [
        (lambda s: s.encrypt([1, np.nan]), hearth.InvalidInputError, r"\[1\] is not finite"),
        (lambda s: s.encrypt([]), hearth.InvalidInputError, "at least one"),
        (lambda s: s.encrypt(["1"]), hearth.InvalidInputError, "must be numbers"),
        (lambda s: s.encrypt([1, None]), hearth.InvalidInputError, "None"),
        (lambda s: s.encrypt([[1], [2, 3]]), hearth.InvalidInputError, "make an array"),
        (lambda s: s.encrypt([1j]), hearth.InvalidInputError, "only ckks"),
        (lambda s: s.encrypt([np.pi / 10]), hearth.InvalidInputError, "decimals=N"),
        (lambda s: s.encrypt(np.ma.array([1, 2], mask=[0, 1])), hearth.InvalidInputError, "masked"),
        (lambda s: s.encrypt([5], bound=4), hearth.RangeError, "declared range"),
        (lambda s: s.encrypt([2**127]), hearth.RangeError, "128 bits"),
        (lambda s: (s.encrypt([2**50]) ** 2).decrypt(), hearth.RangeError, "wrap around"),
        (lambda s: (s.encrypt([1]) * 2**127).decrypt(), hearth.RangeError, "128 bits"),
        (lambda s: s.encrypt([1, 2]) + [1, 2, 3], hearth.InvalidInputError, "shapes"),
        (lambda s: s.encrypt([1, 2]) @ [1], hearth.InvalidInputError, "matrix product"),
        (lambda s: s.encrypt([1, 2]).sum(axis=1), hearth.InvalidInputError, "no axis 1"),
        (lambda s: s.encrypt([1] * 3000) @ np.ones((3000, 3000)), hearth.LimitError, "publish"),
        (lambda s: s.encrypt([1]) ** 0, hearth.InvalidInputError, "from 1 to 255"),
        (lambda s: s.encrypt([1]) / 0, hearth.InvalidInputError, "by zero"),
        (lambda s: s.encrypt([1]) / s.encrypt([1]), hearth.UnsupportedError, "divided by"),
        (lambda s: s.encrypt([s.encrypt(1)]), TypeError, "cannot read"),
        (lambda s: bool(s.encrypt(1)), TypeError, "truth value"),
        (lambda s: s.open("nonsense"), hearth.InvalidInputError, "not a reference"),
        (lambda s: s.open("0" * 32 + ":int:1:1"), hearth.NotFoundError, "."),
        (lambda s: s.open(s.encrypt([1]).keep() + "x2"), hearth.InvalidInputError, "describe"),
    ],
)
def test_mistakes_raise_typed_errors(sessions, mistake, error, cause):
    with pytest.raises(error, match=cause):
        mistake(sessions["bfv"])


def test_schemes_do_not_mix(sessions):
    x = sessions["paillier"].encrypt([1])
    with pytest.raises(hearth.WrongKeyError):
        x + sessions["bfv"].encrypt([1])
    with pytest.raises(hearth.UnsupportedError, match="cannot multiply two ciphertexts"):
        (x * x).decrypt()
