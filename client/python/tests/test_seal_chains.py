"""`hearth seal` on its own results until it refuses, and on the parameters that it advises."""

import ast
import re

import numpy as np
import pytest
from seal_peer import command, refusal, result

MODULUS = 1032193
SEEDS = range(3)

# Each may use the latest result x, and a fresh y.
STEPS = ["x*x", "x*y", "x*y + x", "x + y", "y - 3*x", "x*x - y", "rotate(x, 1) + x", "2 - x"]
FRACTIONS = ["(x + y)/2", "0.3*x*y + 0.1", "x/7 - 1.5*y", "0.5 + 0.197*x - 0.004*x^3"]
TOTALS = ["x - sum(y)", "sum(x) + y"]

CHAINS = {
    "seal-bfv": ("seal-python", "bfv", {}),
    "seal-bgv": ("seal-python", "bgv", {}),
    "seal-ckks": ("seal-python", "ckks", {}),
    "seal-ckks-deep": ("seal-python", "ckks", {"degree": 16384, "primes": (60, *[40] * 5, 60)}),
    "sealapi-bgv": ("tenseal", "bgv", {}),
    "tenseal-bfv": (None, None, {"modulus": MODULUS}),
    "tenseal-bfv-small": (None, None, {"modulus": MODULUS, "degree": 4096}),
    "tenseal-ckks": (None, None, {}),
    "tenseal-ckks-narrow": (None, None, {"primes": (40, 30, 30, 30, 30, 40), "scale": 2**30}),
}


def in_plain(expression, rotate, **values):
    return eval(expression.replace("^", "**"), {"rotate": rotate, "sum": np.sum}, values)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("chain", CHAINS)
def test_every_step_of_a_chain_decrypts_rightly(url, owner, vectors, record_property, chain, seed):
    library, scheme, terms = CHAINS[chain]
    peer = owner(library, scheme, **terms) if library else vectors(**terms)
    rng = np.random.default_rng([seed, list(CHAINS).index(chain)])
    length = peer.slots if library else rng.integers(2, 12)
    rotate = peer.rotated if library else lambda values, steps: np.roll(values, -steps)
    steps = STEPS + ([] if peer.is_exact else FRACTIONS) + ([] if library else TOTALS)
    # Residues go on until the noise ends them. Other values may end by their range.
    wraps = peer.is_exact and seed % 2 == 1
    flags = ["--wrap" if wraps else "--range=2", "--fresh"]
    draw = rng.integers if peer.is_exact else rng.uniform
    x, y = draw(-2, 2, (2, length))
    files = {"x": peer.encrypt(x), "y": peer.encrypt(y)}

    for count in range(100):
        expression = rng.choice(steps) if count else "x*y"
        outcome, out = command(url, peer, expression, *flags, **files)
        if outcome.returncode != 0:
            break
        x = in_plain(expression, rotate, x=x, y=y)
        if wraps:
            x = (x + MODULUS // 2) % MODULUS - MODULUS // 2
        error = np.abs(peer.decrypt(out) - x).max()
        stated = re.search(r"off by up to (\S+)", outcome.stderr)
        assert error <= (0 if peer.is_exact else float(stated[1])), (count, expression)
        files["x"] = out
    record_property("steps", count)
    assert count > 0 and outcome.returncode == 1 and not out.exists()
    assert "would fit on fresh encryptions" in outcome.stderr, outcome.stderr
    record_property("refusal", outcome.stderr.split(",")[0])


@pytest.mark.parametrize("scheme", ["bgv", "bfv"])
def test_squares_declared_fresh_every_time_are_right_or_refused(url, owner, scheme):
    seal = owner("seal-python", scheme)
    file, squares = seal.encrypt([1, -1] * (seal.slots // 2)), 0
    while (run := command(url, seal, "x*x", "--range=1", "--fresh", x=file))[0].returncode == 0:
        file, squares = run[1], squares + 1
        seal.check(file, 1)
    assert squares >= 2
    assert "fresh encryptions under these parameters" in run[0].stderr


@pytest.mark.parametrize(
    ("terms", "expression", "largest"),
    [
        ({}, "x^4", 1000),
        ({}, "x^5 / 3", 2),
        ({}, "sum(x^3)", 10),
        ({"primes": (30, 20, 20, 30), "scale": 2**20}, "x*x", 2),
        ({"modulus": MODULUS}, "x*x", 1000),
        ({"modulus": MODULUS}, "x^32", 1),
        ({"modulus": MODULUS, "degree": 4096}, "dot(x, x)", 10),
        ({"modulus": MODULUS, "degree": 4096}, "x^3", 1000),
    ],
)
def test_the_parameters_that_a_refusal_advises_work(url, vectors, terms, expression, largest):
    x = np.array([largest, -largest, largest // 2])
    flags = f"--range={largest}", "--fresh"
    first = vectors(**terms)
    message = refusal(url, first, expression, *flags, x=first.encrypt(x))
    advised = {"degree": int(re.search(r"poly_modulus_degree=(\d+)", message)[1])}
    if first.is_exact:
        advised["modulus"] = int(re.search(r"plain_modulus=(\d+)", message)[1])
    else:
        advised["primes"] = tuple(ast.literal_eval(re.search(r"primes of (\[.*?])", message)[1]))
        advised["scale"] = 2 ** int(re.search(r"scale of 2\^(\d+)", message)[1])
    second = vectors(**advised)
    out = result(url, second, expression, *flags, x=second.encrypt(x))
    expected = in_plain(expression.replace("dot(x, x)", "x @ x"), None, x=x)
    assert second.decrypt(out) == pytest.approx(expected, rel=0 if first.is_exact else 1e-4)
