"""Answers within a tolerance, and refusals whose advice works when it is followed."""

import inspect
import re

import numpy as np
import pytest

import hearth


@pytest.fixture(scope="module")
def ckks(client):
    with client.session(hearth.SecretKey("ckks")) as session:
        yield session


def advised_key(error):
    """The key that a refusal spells out."""
    return eval(re.search(r"SecretKey\(.*?\)", str(error))[0], {"SecretKey": hearth.SecretKey})


def variance(session, offset):
    x = session.encrypt(offset + np.arange(10))
    return (x * x).mean() - x.mean() ** 2


@pytest.mark.parametrize(
    ("values", "divisor"),
    [([6e12, 9e12], 1e12), ([5e11, 1e12], 1e13), ([1e-10, 2e-10, 3e-10], 1), ([3e-12], 1e-30)],
)
def test_every_magnitude_is_as_good_as_one(ckks, values, divisor):
    expected = np.array(values) / divisor
    assert (ckks.encrypt(values) / divisor).decrypt() == pytest.approx(expected, rel=1e-6, abs=0)


def test_cancellation_is_refused_until_the_tolerance_allows_it(ckks):
    result = variance(ckks, 1e6)
    with pytest.raises(hearth.PrecisionError) as refusal:
        result.decrypt()
    assert isinstance(refusal.value, ArithmeticError)
    atol = float(re.search(r"decrypt\(atol=(.*?)\)", str(refusal.value))[1])
    assert result.decrypt(atol=atol) == pytest.approx(8.25, abs=result.error_estimate())


def test_the_key_that_a_precision_error_names_is_precise_enough(client, ckks):
    with pytest.raises(hearth.PrecisionError) as refusal:
        variance(ckks, 1e4).decrypt(atol=0.1)
    with client.session(advised_key(refusal.value)) as session:
        assert variance(session, 1e4).decrypt(atol=0.1) == pytest.approx(8.25, abs=0.1)


def test_a_tighter_tolerance_is_kept_too(ckks):
    x = ckks.encrypt([1, 2])
    assert x.error_estimate() < x.error_bound() < 1e-6
    with pytest.raises(hearth.PrecisionError):
        x.decrypt(rtol=0, atol=1e-15)
    with pytest.raises(hearth.InvalidInputError, match="rtol must be 0 or more"):
        x.decrypt(rtol=-1)


@pytest.mark.parametrize("values", [[1, 2, 6], [52_000.5, 61_000, 47_250.25]])
def test_the_textbook_variance_fits_the_default_key(client, values):
    with client.session(hearth.SecretKey()) as session:
        a = session.encrypt(values)
        assert ((a - a.mean()) ** 2).mean().decrypt() == pytest.approx(np.var(values), rel=1e-15)


@pytest.mark.parametrize(
    ("scheme", "value", "power", "error"),
    [
        ("bfv", 2**55, 2, hearth.RangeError),
        ("bfv", -1, 32, hearth.NoiseError),
        ("bgv", 2**20, 2, hearth.RangeError),
        ("bgv", 2**31 - 2**20, 3, hearth.RangeError),
        ("ckks", 1, 16, hearth.NoiseError),
    ],
)
def test_the_key_that_a_refusal_names_fits(client, scheme, value, power, error):
    def compute(key):
        with client.session(key) as session:
            return (session.encrypt(value) ** power).decrypt()

    with pytest.raises(error) as refusal:
        compute(hearth.SecretKey(scheme))
    assert not re.search("preset|moduli|step", str(refusal.value))
    exactness = 1e-3 if scheme == "ckks" else 0
    assert compute(advised_key(refusal.value)) == pytest.approx(value**power, rel=exactness)


@pytest.mark.parametrize("bound", [None, 2**50])
def test_a_refusal_points_at_the_callers_line(client, bound):
    with client.session(hearth.SecretKey()) as session:
        x = session.encrypt(2**50, bound=bound)
        square, line = x * x, inspect.currentframe().f_lineno
        with pytest.raises(hearth.RangeError, match=rf"^test_refusals.py:{line} \(.*x \* x"):
            (square + 1).decrypt()


def test_no_key_is_named_or_ruled_out_without_a_rehearsal(client):
    def compute(key):
        with client.session(key) as session:
            x = session.encrypt(1)
            return (session.open((x * x).keep()) ** 8).decrypt()

    with pytest.raises(hearth.NoiseError, match="larger size="):
        compute(hearth.SecretKey())
    assert compute(hearth.SecretKey(size=16384)) == 1


def test_a_guest_is_told_how_to_get_past_concealing(client, url):
    with client.session(hearth.SecretKey()) as session:
        x = session.encrypt([1, -1], bound=1)
        (x * x).evaluate()
        guest = hearth.connect(url, token=session.create_token("compute"))
        with pytest.raises(hearth.NoiseError, match="public_operands.*larger size="):
            (guest.join(session.id).open(x.keep()) ** 4).evaluate()
        result = guest.join(session.id, public_operands=True).open(x.keep()) ** 4
        assert session.open(result.keep()).decrypt().tolist() == [1, 1]


def test_the_tolerance_holds_at_any_magnitude(ckks):
    x = ckks.encrypt([1e150])
    with pytest.raises(hearth.PrecisionError):
        (x * 1e30 - ckks.encrypt([1e150]) * 1e30).decrypt()
