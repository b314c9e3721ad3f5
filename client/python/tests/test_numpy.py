"""NumPy's habits, on encrypted arrays and on plain ones."""

import copy
import pickle
import socket

import numpy as np
import pytest
from support import python

import hearth


def axis(random, x):
    return int(random.integers(-x.ndim, x.ndim))


def plain(random, shape):
    return random.integers(-3, 4, shape)


def index(random, x):
    def along(length):
        first = int(random.integers(length))
        picks = random.integers(-length, length, 3).tolist()
        return [first, slice(first, None), slice(None, None, -2), picks][random.integers(4)]

    return tuple(along(length) for length in x.shape[: random.integers(1, x.ndim + 1)])


# Each takes a generator, the array so far, and a function that makes another of its kind.
STEPS = [
    lambda r, x, like: x[index(r, x)],
    lambda r, x, like: x[..., None],
    lambda r, x, like: x.T,
    lambda r, x, like: x.reshape(-1, x.shape[0]),
    lambda r, x, like: np.flip(x, axis(r, x)),
    lambda r, x, like: np.roll(x, 2, axis(r, x)),
    lambda r, x, like: np.moveaxis(x, axis(r, x), 0),
    lambda r, x, like: np.concatenate([x, like(plain(r, x.shape))], axis(r, x)),
    lambda r, x, like: np.stack([plain(r, x.shape), x], axis(r, x)),
    lambda r, x, like: np.sum(x, axis=axis(r, x), keepdims=bool(r.integers(2))),
    lambda r, x, like: np.mean(x, axis(r, x)),
    lambda r, x, like: np.var(x, axis(r, x)),
    lambda r, x, like: np.cumsum(x, axis(r, x)),
    lambda r, x, like: x - x.mean(axis(r, x), keepdims=True),
    lambda r, x, like: np.add(plain(r, (2, *[1] * x.ndim)), x),
    lambda r, x, like: x * like(plain(r, x.shape[-1:])),
    lambda r, x, like: x / r.choice([-2, 4, 5], x.shape[-1:]),
    lambda r, x, like: x @ like(plain(r, (x.shape[-1], 2))),
    lambda r, x, like: np.dot(x, plain(r, x.shape[-1:])),
    lambda r, x, like: np.where(plain(r, x.shape) > 0, x, -x + 1),
    lambda r, x, like: x * len(x),
]


def expression(seed, like):
    random = np.random.default_rng(seed)
    x = like(plain(random, random.integers(1, 5, random.integers(1, 4))))
    for step in random.choice(STEPS, 3):
        x = step(random, np.atleast_1d(x), like)
    return x


@pytest.mark.parametrize("scheme", ["bgv", "ckks"])
def test_random_expressions_are_numpys(client, scheme):
    refused = []
    with client.session(hearth.SecretKey(scheme, size=16384)) as session:
        for seed in range(80):
            wanted = expression(seed, np.array)
            found = expression(seed, lambda values: session.encrypt(values, bound=3))
            assert found.shape == np.shape(wanted), seed
            try:
                values = found.decrypt(atol=1e-3)
            except (hearth.RangeError, hearth.NoiseError, hearth.PrecisionError) as error:
                refused.append((seed, error))
                continue
            near = 1e-3 * (1 + np.abs(wanted).max()) if scheme == "ckks" else 1e-9
            np.testing.assert_allclose(values, wanted, rtol=0, atol=near, err_msg=f"seed {seed}")
    assert len(refused) <= 12, refused


@pytest.mark.parametrize("scheme", ["bgv", "ckks", "paillier"])
def test_ciphertexts_outlive_their_session(client, tmp_path, scheme):
    key = hearth.SecretKey(scheme)
    values = np.array([[1.5, -2], [3, 4.25]])
    with client.session(key) as session:
        x = session.encrypt(values, bound=5) / 4
        x.save(tmp_path / "x")
        pickled = pickle.dumps([x + 1])
        assert copy.deepcopy(x) is x
    assert key.decrypt(hearth.Ciphertext.load(tmp_path / "x")) == pytest.approx(
        values / 4, rel=1e-3
    )
    with client.session(key) as session:
        (ciphertext,) = pickle.loads(pickled)
        assert (session.upload(ciphertext) * 4).decrypt() == pytest.approx(values + 4, rel=1e-3)
    with pytest.raises(hearth.HearthError, match="key"):
        hearth.SecretKey(scheme).decrypt(ciphertext)
    with pytest.raises(hearth.DataLossError, match="the ciphertext"):
        key.decrypt(hearth.Ciphertext.load(bytes(ciphertext)[:-9]))


def test_what_would_differ_from_numpy_is_refused(client):
    with client.session(hearth.SecretKey()) as session:
        x = session.encrypt([[10, 20], [30, 40]])
        for mistake in (
            lambda: np.ravel(x.T, "K"),
            lambda: np.diff(x, -1),
            lambda: x ** np.ones(2),
        ):
            with pytest.raises(hearth.HearthError):
                mistake()
        encrypted, other = np.atleast_1d(np.append(x**2.0, 5), [2, 1])
        assert (encrypted.decrypt().tolist(), other.tolist()) == ([100, 400, 900, 1600, 5], [2, 1])


def test_only_public_keys_are_pickled():
    key = hearth.SecretKey()
    public = key.public_key()
    assert bytes(pickle.loads(pickle.dumps(public))) == bytes(public)
    with pytest.raises(TypeError, match="never pickled"):
        pickle.dumps(key)


def test_a_repr_shows_the_depth_that_is_left(client):
    with client.session(hearth.SecretKey("ckks")) as session:
        x = session.encrypt([1.0, 2.0], bound=(0, 2))
        assert repr(x).endswith("(shape=(2,), float, ckks-8192, from 0.0 to 2.0, depth 3 left)")
        assert repr(x * x).endswith("from 0.0 to 4.0, depth 2 left)")


def test_connecting_needs_no_server(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        program = f"""
import hearth
hearth._client._USUAL_ADDRESS = {unused.getsockname()}
client = hearth.connect()
with client.session(hearth.SecretKey()) as session:
    print(client, session.encrypt([1, 2, 3])[1:].sum().decrypt())
"""
        printed = python("-c", program, XDG_DATA_HOME=str(tmp_path))
    assert "a server in this process" in printed and printed.endswith(" 5\n")


def test_long_work_shows_progress_in_a_notebook(url):
    program = """
import sys, hearth
sys.modules["ipykernel"] = sys
with hearth.connect().session(hearth.SecretKey("ckks", size=65536)) as session:
    session.encrypt(range(4096)).sum().evaluate()
"""
    assert "\N{FULL BLOCK}" in python("-c", program, HEARTH_SERVER=url)
