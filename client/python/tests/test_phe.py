"""python-paillier encrypts, Hearth sums and weighs, and python-paillier decrypts."""

import itertools
import json
from base64 import urlsafe_b64encode
from fractions import Fraction

import numpy as np
import pytest
from support import peer, python

import hearth

VALUES = [3, -1.5, 0.1, -(10**20), 4.2e-9, 0]


@pytest.fixture(scope="module")
def keys():
    return peer("phe").generate_paillier_keypair(n_length=2048)


@pytest.fixture(scope="module")
def numbers(keys):
    return [keys[0].encrypt(value) for value in VALUES]


def exactly(private, number):
    encoded = private.decrypt_encoded(number)
    n = encoded.public_key.n
    return (encoded.encoding - n * (encoded.encoding > n // 2)) * Fraction(16) ** number.exponent


def test_sums_are_exact(client, keys, numbers):
    assert exactly(keys[1], hearth.phe.sum(client, numbers)) == sum(map(Fraction, VALUES))
    # The result is an ordinary number of phe's.
    assert keys[1].decrypt(hearth.phe.sum(client, numbers[:2]) * 2 + numbers[0]) == 6


@pytest.mark.parametrize(
    "weights",
    [[1, -2, 3, 0, 2**100, 7], [0.3, -1e-7, 2.5, 1e10, -64.0, 1], [-1] * 6, [0] * 6],
)
def test_scalar_products_are_exact(client, keys, numbers, weights):
    expected = sum(Fraction(w) * Fraction(v) for w, v in zip(weights, VALUES, strict=True))
    assert exactly(keys[1], hearth.phe.dot(client, weights, numbers)) == expected


def test_a_frames_large_integers_are_not_rounded_beside_its_floats(client, numbers):
    weights = peer("pandas").DataFrame({"a": [2**53 + 1], "b": [-(2**53)], "c": [0.5]})
    with pytest.raises(hearth.InvalidInputError, match="round the weight 9007199254740993"):
        hearth.phe.dot(client, weights, numbers[:3])


def test_averaging_from_three_contributors_and_matrices(client, keys):
    public, private = keys
    rows = [[public.encrypt(value) for value in row] for row in ([1.5, -2], [-0.5, 4], [2, 1])]
    assert [private.decrypt(total / 3) for total in hearth.phe.sum(client, rows)] == [1, 1]
    product = hearth.phe.dot(client, np.array([[1, 0, -1], [0, 2, 0]]), rows)
    assert [list(map(private.decrypt, row)) for row in product] == [[-0.5, -3], [-1, 8]]


def test_what_phe_would_overflow_is_refused(client, keys):
    public, private = keys
    far_apart = [public.encrypt(1e300), public.encrypt(1e-300)]
    with pytest.raises(hearth.RangeError, match="the key holds"):
        hearth.phe.dot(client, [1e10, 1e-10], far_apart, bound=1e300)
    try:
        theirs = private.decrypt(far_apart[0] * 1e10 + far_apart[1] * 1e-10)
    except (OverflowError, ValueError):
        theirs = None
    assert theirs is None or Fraction(theirs) / 10**310 != pytest.approx(1)


def test_the_default_bound_covers_every_float(client, keys):
    public, private = keys
    # Their exponents alone fit the key, so a smaller default would let the sum overflow.
    large, small = 1e300, 1e-307
    with pytest.raises(hearth.RangeError, match="give a smaller bound"):
        hearth.phe.sum(client, [public.encrypt(large), public.encrypt(small)])
    total = hearth.phe.sum(client, [public.encrypt(1.0), public.encrypt(small)], bound=1)
    assert exactly(private, total) == 1 + Fraction(small)
    assert private.decrypt(hearth.phe.dot(client, [0.5], [public.encrypt(large)])) == large / 2


def recovered_weights(public, inputs, result):
    """The weights up to 2 whose product of powers is `result`, found with no secret key."""
    for guess in itertools.product(range(-2, 3), repeat=len(inputs)):
        product = 1
        for ciphertext, weight in zip(inputs, guess, strict=True):
            product = product * pow(ciphertext, weight, public.nsquare) % public.nsquare
        if product == result:
            return list(guess)
    return None


@pytest.mark.parametrize("weights", [[0, 1, 0], [2, -1, 1], [0, 0, 0]])
def test_results_do_not_give_the_weights_away(client, keys, weights):
    public, private = keys
    values = [10, 20, 30]
    numbers = [public.encrypt(value) for value in values]
    inputs = [number.ciphertext() for number in numbers]
    # phe's own arithmetic is a bare product of powers, until it is read securely.
    bare = np.dot(numbers, weights).ciphertext(be_secure=False)
    assert recovered_weights(public, inputs, bare) == weights

    n = urlsafe_b64encode(public.n.to_bytes(256, "big")).decode()
    key = json.dumps({"kty": "DAJ", "alg": "PAI-GN1", "n": n}).encode()
    files = [json.dumps({"v": str(ciphertext), "e": 0}).encode() for ciphertext in inputs]
    results = [
        *(int(json.loads(hearth.phe.dot_files(client, key, weights, files))["v"]) for _ in "ab"),
        *(number.ciphertext(False) for number in hearth.phe.dot(client, [weights] * 2, numbers)),
    ]
    assert len(set(results)) == 4
    for result in results:
        assert recovered_weights(public, inputs, result) is None
        assert private.raw_decrypt(result) == np.dot(values, weights)


@pytest.mark.parametrize("choices", [[1, 16, -3, 0], [1.0, 0.5, 0.1, 1e-20, 1e9, 0.0]])
def test_a_results_exponent_does_not_give_the_weights_away(client, numbers, choices):
    matrix = np.concatenate([weight * np.eye(len(numbers), dtype=int) for weight in choices])
    assert len({number.exponent for number in numbers}) > 3
    assert len({result.exponent for result in hearth.phe.dot(client, matrix, numbers)}) == 1


def test_mistakes_are_named(client, keys, numbers):
    phe, (public, private) = peer("phe"), keys
    weak = phe.generate_paillier_keypair(n_length=512)[0].encrypt(1)
    cases = [
        ([numbers[0], weak], hearth.WrongKeyError, "different keys"),
        ([weak], hearth.InsecureError, "weak"),
        ([phe.EncryptedNumber(public, private.p)], hearth.InvalidInputError, "not a unit"),
        ([phe.EncryptedNumber(public, 1, 10**6)], hearth.InvalidInputError, "exponent"),
        ([phe.EncryptedNumber(public, 1, 10**20)], hearth.InvalidInputError, "exponent"),
        ([1, 2], hearth.InvalidInputError, "EncryptedNumber"),
    ]
    for given, error, cause in cases:
        with pytest.raises(error, match=cause):
            hearth.phe.sum(client, given)
    with pytest.raises(hearth.InvalidInputError, match="shape"):
        hearth.phe.dot(client, [1, 2], numbers)
    for weight in (2**53 + 1, Fraction(1, 3)):
        with pytest.raises(hearth.InvalidInputError, match="round the weight"):
            hearth.phe.dot(client, [weight, 0.5], numbers[:2])


def test_pheutil_files(client, tmp_path):
    peer("phe.command_line")

    def pheutil(*arguments):
        return python("-m", "phe.command_line", *arguments, cwd=tmp_path)

    pheutil("genpkey", "private")
    pheutil("extract", "private", "public")
    files = [pheutil("encrypt", "public", "--", value).encode() for value in ("-1.5", "2")]
    (tmp_path / "out").write_text(hearth.phe.dot_files(client, tmp_path / "public", [3, 1], files))
    assert pheutil("decrypt", "private", "out") == "-2.5\n"
    with pytest.raises(hearth.InvalidInputError, match="holds a secret key"):
        hearth.phe.dot_files(client, tmp_path / "private", [3, 1], files)
