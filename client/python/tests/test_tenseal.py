"""TenSEAL's contexts and vectors, which wrap SEAL's files."""

import re

import numpy as np
import pytest
from seal_peer import refusal, result, session
from support import PROGRAMS, run

import hearth

MODULUS = 1032193
SCHEMES = pytest.mark.parametrize("terms", [{}, {"modulus": MODULUS}], ids=["ckks", "bfv"])


@pytest.mark.parametrize("length", [3, 2000, 4096, 4097])
def test_ckks_results_are_right_and_tenseal_adds_to_them(client, vectors, length):
    owner = vectors()
    x, y = np.random.default_rng(1).uniform(-5, 5, (2, length))
    files = {"x": owner.encrypt(x), "y": owner.encrypt(y)}
    cases = {
        "(x+y)/2": (x + y) / 2,
        "x*1e-9": x * 1e-9,
        "x*y + 0.5": x * y + 0.5,
        "0.3*x*y": 0.3 * x * y,
        "0.5+0.197*x-0.004*x^3": 0.5 + 0.197 * x - 0.004 * x**3,
        "(x^3 - y)/3": (x**3 - y) / 3,
        "x*y*x*y": (x * y) ** 2,
        "dot(x,y)*0.5+1": x @ y * 0.5 + 1,
        "sum(x + 5)": (x + 5).sum(),
        "x - mean(x)": x - x.mean(),
        "var(x)": x.var(),
        "cov(x, y)": np.cov(x, y, bias=True)[0, 1],
    }
    with session(client, owner) as remote:
        for expression, expected in cases.items():
            out = remote.evaluate(expression, files, bound=5)
            owner.check(out, expected)
            assert abs(owner.decrypt(out) - expected).max() <= remote.error_estimate(out)
            addend = x[: np.size(expected)]
            owner.check(
                owner.save(owner.load(out) + owner.vector(addend) + 1), expected + addend + 1
            )


def test_tenseal_goes_on_from_the_command(url, vectors):
    owner = vectors()
    x, y = np.array([10.0, 20, 30]), np.array([1.0, 2, 4])
    out = result(url, owner, "(x+y)/2", "--range=30", x=owner.encrypt(x), y=owner.encrypt(y))
    owner.check(owner.save(owner.load(out) + owner.vector(x)), (x + y) / 2 + x)
    owner.check(owner.save(owner.load(out) * owner.vector(x)), (x + y) / 2 * x)

    # The spare slots do not count against a total's range.
    dot = result(url, owner, "dot(x, x)/2", "--range=400", x=owner.encrypt(x))
    owner.check(owner.save(owner.load(dot) + 1), 701)

    # A matrix product reads the copies in the spare slots.
    rotated = result(url, owner, "rotate(x,-1)", "--range=30", x=owner.encrypt(x))
    owner.check(rotated, [30, 10, 20])
    matrix = np.arange(12.0).reshape(3, 4)
    owner.check(owner.save(owner.load(rotated).mm(matrix.tolist())), [30, 10, 20] @ matrix)


@pytest.mark.parametrize("expression", ["var(x)", "mean(x^2) - mean(x)^2"])
def test_a_variance_is_not_judged_by_its_range(url, vectors, expression):
    owner = vectors()
    x = owner.encrypt(400 + np.arange(10))
    message = refusal(url, owner, expression, "--range=410", x=x)
    atol = re.search(r"an atol of (\S+) accepts it", message)[1]
    out = result(url, owner, expression, "--range=410", f"--atol={atol}", x=x)
    assert abs(owner.decrypt(out) - 8.25).max() <= float(atol)


def test_the_partial_sums_of_tenseals_own_total_cannot_spoil_its_powers(url, vectors):
    owner = vectors(degree=16384, primes=(60, 40, 40, 40, 60))
    total = owner.save(owner.vector([500.0, -500, 1]).sum())
    for expression in ["x^4", "(x + 1)^3 - 7*x"]:
        owner.check(result(url, owner, expression, "--range=2", x=total), 1)

    shallow = vectors()
    total = shallow.save(shallow.vector([500.0, -500, 1]).sum())
    assert "It would fit" in refusal(url, shallow, "x^4", "--range=2", x=total)
    single = shallow.encrypt([1.5])
    shallow.check(result(url, shallow, "x^4", "--range=2", "--fresh", x=single), 1.5**4)


def test_a_result_that_cannot_have_tenseals_scale_is_never_misread(client, vectors):
    owner = vectors()
    with session(client, owner) as remote:
        out = remote.evaluate("0.3 * x^4", {"x": owner.encrypt([1, 2])}, bound=2)
    owner.check(out, [0.3, 4.8])
    for go_on in (lambda vector: vector + 1, lambda vector: vector * 2):
        with pytest.raises(ValueError):
            go_on(owner.load(out))


def test_warn_only_is_advised_only_where_tenseal_decrypts_the_result(url, vectors):
    owner = vectors()
    x = owner.encrypt([1, 2])
    assert "--warn-only computes it" in refusal(url, owner, "x^4", "--range=1000", x=x)
    out = result(url, owner, "x^4", "--range=1000", "--warn-only", x=x)
    assert owner.decrypt(out) == pytest.approx([1, 16], abs=0.01)
    assert "--warn-only" not in refusal(url, owner, "x^5", "--range=2", x=x)


@SCHEMES
@pytest.mark.parametrize("length", [1, 3, 4, 3000, 4096, 5000, 8192, 9000])
def test_vectors_rotate_over_their_own_length(client, vectors, terms, length):
    owner = vectors(**terms)
    x = np.random.default_rng(length).integers(-50, 50, length)
    # Adding a list changes the values, and not their copies.
    inputs = [owner.encrypt(x), owner.save(owner.vector(x - 1) + [1] * length)]
    with session(client, owner) as remote:
        for file, steps in [(inputs[0], -1), (inputs[1], 2), (inputs[1], length + 1001)]:
            out = remote.evaluate(f"3*rotate(x, {steps})", {"x": file}, bound=51, fresh=True)
            owner.check(out, 3 * np.roll(x, -steps))


@SCHEMES
@pytest.mark.parametrize("length", [3, 9000])
def test_a_vector_of_one_value_broadcasts(client, vectors, terms, length):
    owner = vectors(**terms)
    x = np.arange(length) % 7
    files = {"x": owner.encrypt(x)}
    with session(client, owner) as remote:
        declared = {"noise_budget": 120} if owner.is_exact else {}
        # TenSEAL's own sum is whole only in the first slot.
        ones = [
            (owner.encrypt([6]), {"fresh": True}),
            (owner.save((owner.vector([1, 2, 3]) + [1, -1, 0]).sum()), declared),
            (
                remote.evaluate("sum(x)", {"x": owner.encrypt([1, 2, 3])}, bound=3, fresh=True),
                declared,
            ),
        ]
        for one, noise in ones:
            for expression, expected in [("s + x", 6 + x), ("x*s - s", 6 * x - 6), ("s*s", 36)]:
                owner.check(
                    remote.evaluate(expression, files | {"s": one}, bound=7, **noise), expected
                )


def test_vectors_of_different_lengths_are_refused(url, vectors):
    owner = vectors()
    files = {"s": owner.encrypt([1]), "x": owner.encrypt([1, 2]), "y": owner.encrypt([1, 2, 3])}
    assert '"x" and "y" must' in refusal(url, owner, "s + x + y", "--range=3", **files)


@pytest.mark.parametrize("length", [3, 100, 3000, 4096, 5000])
def test_the_smallest_bfv_parameters_multiply_and_sum(client, vectors, length):
    owner = vectors(degree=4096, modulus=MODULUS)
    x, y = np.random.default_rng(2).integers(-100, 100, (2, length))
    files = {"x": owner.encrypt(x), "y": owner.encrypt(y)}
    with session(client, owner) as remote:
        for expression, expected in [("x*y", x * y), ("sum(x)", x.sum())]:
            owner.check(remote.evaluate(expression, files, bound=100, fresh=True), expected)
        with pytest.raises(hearth.NoiseError, match=r"runs out, by \d+ bits"):
            remote.evaluate("x*y*x", files, wrap=True, fresh=True)


@SCHEMES
def test_a_total_does_not_give_back_its_terms(client, vectors, terms):
    owner = vectors(**terms)
    x = [11, 22, 37, 41, 59]

    def recovered(file):
        """Where each slot sums the values from there on, neighbours differ by one value."""
        return np.round(-np.diff(owner.slots(file)[:6])).tolist()

    vector = owner.vector([1] * 5) * x if not owner.is_exact else owner.vector([0] * 5) + x
    assert recovered(owner.save(vector.sum())) == x
    with session(client, owner) as remote:
        out = remote.evaluate("sum(x)", {"x": owner.save(vector)}, bound=60, fresh=True)
    owner.check(out, sum(x))
    assert not set(recovered(out)) & set(x)


def test_bfv_vectors_through_the_commands_own_server(vectors):
    owner = vectors(modulus=MODULUS)
    flags = ["--params", owner.params, "--in", f"x={owner.encrypt([1, -2, 3])}", "--out", "out"]
    flags += ["--range=300", "--fresh"]
    outcome = run(PROGRAMS / "hearth", "seal", "x*x + sum(x + 5)", *flags, cwd=owner.folder)
    assert outcome.returncode == 0, outcome.stderr
    owner.check(owner.folder / "out", [18, 21, 26])


@SCHEMES
def test_tensors_are_named(url, vectors, terms):
    owner = vectors(**terms)
    make = owner.api.bfv_tensor if owner.is_exact else owner.api.ckks_tensor
    shapes = [((2,), False), ((1, 2), False), ((1, 1), False), ((3,), True), ((3, 1), True)]
    for shape, batch in [*shapes, ((3, 2), True)]:
        tensor = owner.save(make(owner.context, np.ones(shape, int).tolist(), batch=batch))
        message = refusal(url, owner, "x", "--range=1", "--fresh", x=tensor)
        assert "is a TenSEAL tensor" in message and "damaged" not in message


def test_a_private_context_is_refused_before_anything_is_sent(vectors, silent_server):
    listener, url = silent_server
    private = vectors().context.serialize(save_secret_key=True)
    with pytest.raises(hearth.InvalidInputError, match="save_secret_key=False"):
        hearth.seal.Session(hearth.connect(url, timeout=5), private)
    connection, _ = listener.accept()
    # No more than the HTTP/2 preface and settings.
    connection.settimeout(5)
    assert len(connection.recv(1 << 16)) < 100
