"""TenSEAL's contexts and vectors, which wrap SEAL's files."""

import numpy as np
import pytest
from support import PROGRAMS, peer, run

import hearth


@pytest.fixture(scope="module")
def tenseal():
    return peer("tenseal")


@pytest.fixture(scope="module")
def ckks(tenseal):
    context = tenseal.context(tenseal.SCHEME_TYPE.CKKS, 8192, coeff_mod_bit_sizes=[60, 40, 40, 60])
    context.global_scale = 2**40
    context.generate_galois_keys()
    return context


@pytest.fixture(scope="module")
def evaluate(tenseal, client, ckks):
    with hearth.seal.Session(client, ckks.serialize()) as session:

        def on_vectors(expression, **inputs):
            files = {name: tenseal.ckks_vector(ckks, v).serialize() for name, v in inputs.items()}
            return tenseal.ckks_vector_from(ckks, session.evaluate(expression, files, bound=5))

        yield on_vectors


@pytest.mark.parametrize("length", [3, 5000], ids=["short", "two ciphertexts"])
def test_ckks_vectors(evaluate, length):
    x, y = np.random.default_rng(1).uniform(-5, 5, (2, length))
    cases = {
        "x*y + 0.5": x * y + 0.5,
        "sum(x + 5)": [(x + 5).sum()],
        "dot(x, y)": [x @ y],
        "x - mean(x)": x - x.mean(),
    }
    for expression, expected in cases.items():
        assert evaluate(expression, x=x, y=y).decrypt() == pytest.approx(expected, abs=1e-2)


def test_tenseal_goes_on_from_a_product(evaluate):
    square = evaluate("rotate(x*x, 1)", x=[1, 2, 3, 4])
    assert (square * [2, 2, 2, 2]).decrypt() == pytest.approx([8, 18, 32, 2], abs=1e-3)


def test_a_vector_of_several_ciphertexts_does_not_rotate(evaluate):
    with pytest.raises(hearth.UnsupportedError, match="several ciphertexts"):
        evaluate("rotate(x, 1)", x=list(range(5000)))


def test_vectors_of_different_lengths_are_refused(evaluate):
    with pytest.raises(hearth.InvalidInputError, match="equal length"):
        evaluate("x + y", x=[1, 2], y=[1, 2, 3])


def test_bfv_vectors_through_the_command(tenseal, tmp_path):
    context = tenseal.context(tenseal.SCHEME_TYPE.BFV, 8192, plain_modulus=1032193)
    context.generate_galois_keys()
    (tmp_path / "context").write_bytes(context.serialize())
    (tmp_path / "x").write_bytes(tenseal.bfv_vector(context, [1, -2, 3]).serialize())
    # With no server named, the command starts its own.
    flags = ["--params", "context", "--in", "x=x", "--out", "out"]
    outcome = run(PROGRAMS / "hearth", "seal", "x*x + sum(x + 5)", *flags, cwd=tmp_path)
    assert outcome.returncode == 0, outcome.stderr
    assert tenseal.bfv_vector_from(context, (tmp_path / "out").read_bytes()).decrypt() == [
        18,
        21,
        26,
    ]


def test_a_private_context_is_refused_before_anything_is_sent(ckks, silent_server):
    listener, url = silent_server
    with pytest.raises(hearth.InvalidInputError, match="save_secret_key=False"):
        hearth.seal.Session(hearth.connect(url, timeout=5), ckks.serialize(save_secret_key=True))
    connection, _ = listener.accept()
    # No more than the HTTP/2 preface and settings.
    connection.settimeout(5)
    assert len(connection.recv(1 << 16)) < 100
