"""SEAL encrypts, Hearth computes, and SEAL decrypts."""

import itertools
import struct
import zlib

import pytest
from seal_peer import DEGREE, command, framed, refusal, result, session

import hearth

LIBRARIES, SCHEMES = ["seal-python", "tenseal"], ["bfv", "bgv", "ckks"]
DECLARED = "--range=50", "--fresh"


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_command_multiplies_relinearizes_and_rotates(url, owner, library, scheme):
    seal = owner(library, scheme)
    x, y = seal.random(1), seal.random(2)
    # TenSEAL seeds what the secret key encrypts.
    files = {"x": seal.encrypt(x), "y": seal.encrypt(y, symmetric=True)}
    out = result(url, seal, "-rotate(x*y, 1) + rotate(x, -3) + 7", *DECLARED, **files)
    assert seal.load(out).size() == 2
    seal.check(out, -seal.rotated(x * y, 1) + seal.rotated(x, -3) + 7)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_library_evaluates_each_kind_of_term(client, owner, library, scheme):
    seal = owner(library, scheme)
    x, y = seal.random(3, 8), seal.random(4, 8)
    files = {"x": seal.encrypt(x), "y": seal.encrypt(y).read_bytes()}
    cases = {
        "x": x,
        "x - x": 0,
        "5 - 3*x - (y - 2)": 7 - 3 * x - y,
        "x^3 - x*y + y": x**3 - x * y + y,
        "rotate(x, -4) + rotate(y, 0)": seal.rotated(x, -4) + y,
    }
    with session(client, seal) as remote:
        for expression, expected in cases.items():
            seal.check(remote.evaluate(expression, files, bound=8, fresh=True), expected)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_sums_and_rotations_with_seals_default_keys(url, owner, scheme):
    seal = owner("tenseal", scheme, steps=None)
    x = seal.random(5, 4)
    expression = "dot(x, x) - sum(x) + rotate(x, 1365)"
    out = result(url, seal, expression, "--range=4", "--fresh", x=seal.encrypt(x))
    assert abs(seal.decrypt(out) - (x @ x - x.sum() + seal.rotated(x, 1365))).max() < 0.1


@pytest.mark.parametrize("scheme", SCHEMES)
def test_levels_scales_and_correction_factors_go_in_and_out(url, owner, scheme):
    seal = owner("seal-python", scheme)
    fresh, keys = seal.encrypt([3] * seal.slots), seal.api.RelinKeys()
    keys.load(seal.context, str(seal.relin_keys))
    square = seal.evaluator.relinearize(seal.evaluator.square(seal.load(fresh)), keys)
    lower = seal.evaluator.mod_switch_to_next if seal.is_exact else seal.evaluator.rescale_to_next
    files = {"square": seal.save(lower(square)), "x": fresh}
    flags = ["--range=9"]
    if seal.is_exact:
        assert "so it is not fresh" in refusal(url, seal, "square", *flags, "--fresh", **files)
        budget = seal.decryptor.invariant_noise_budget(seal.load(files["square"]))
        flags.append(f"--noise-budget={budget}")
    for expression, expected in [("square + x", 12), ("square - x", 6), ("square * x", 27)]:
        seal.check(result(url, seal, expression, *flags, **files), expected)
    # SEAL goes on from a result.
    out = seal.load(result(url, seal, "square + x", *flags, **files))
    seal.check(seal.save(seal.evaluator.add(out, out)), 24)


@pytest.mark.parametrize("library", LIBRARIES)
def test_ckks_constants_cost_no_level_that_is_needed(client, owner, library):
    seal = owner(library, "ckks", steps=None)
    x, y = seal.random(6, 4), seal.random(7, 4)
    files = {"x": seal.encrypt(x), "y": seal.encrypt(y)}
    cases = {
        "0.5+0.197*x-0.004*x^3": 0.5 + 0.197 * x - 0.004 * x**3,
        "dot(x,y)*0.5+1": x @ y * 0.5 + 1,
        "x^2 / 3 + 0.25": x**2 / 3 + 0.25,
        "x*y*x*y": (x * y) ** 2,
        "0.1 * x^4 - x*y*x/7": 0.1 * x**4 - x * y * x / 7,
    }
    with session(client, seal) as remote:
        for expression, expected in cases.items():
            out = remote.evaluate(expression, files, bound=4)
            seal.check(out, expected)
            assert abs(seal.decrypt(out) - expected).max() <= remote.error_estimate(out) < 0.1
        assert remote.error_estimate(files["x"]) is None


@pytest.mark.parametrize("scheme", SCHEMES)
def test_range_and_noise_must_be_declared(client, url, owner, scheme):
    seal = owner("tenseal", scheme)
    x = seal.encrypt([1000] * seal.slots)
    overflowing = "x*x" if seal.is_exact else "x^4"
    message = refusal(url, seal, overflowing, x=x)
    named = [flag in message for flag in ("--range", "--wrap", "--fresh", "--noise-budget")]
    assert named == [True] + [seal.is_exact] * 3
    assert "would fit" in refusal(url, seal, overflowing, "--range=1000", "--fresh", x=x)
    for flags in (["--range=1", "--wrap"], ["--fresh", "--noise-budget=9"]):
        assert command(url, seal, "x", *flags, x=x)[0].returncode == 2

    with session(client, seal) as remote:
        with pytest.raises(hearth.InvalidInputError, match="bound="):
            remote.evaluate("x", {"x": x}, fresh=True)
        with pytest.raises(hearth.InvalidInputError, match="not both"):
            remote.evaluate("x", {"x": x}, bound=1000, wrap=True)
        if not seal.is_exact:
            with pytest.raises(hearth.UnsupportedError, match="do not wrap"):
                remote.evaluate("x", {"x": x}, wrap=True)
            return
        with pytest.raises(hearth.InvalidInputError, match="fresh=True.*noise_budget="):
            remote.evaluate("x", {"x": x}, bound=1000)
        # A seed shows that a ciphertext is fresh.
        seeded = {"x": seal.encrypt([1000] * seal.slots, symmetric=True)}
        wrapped = remote.evaluate("x*x", seeded, wrap=True)
        seal.check(wrapped, 1000**2 - seal.plain_modulus)
        with pytest.raises(hearth.InvalidInputError, match="bound="):
            remote.evaluate("x", {"x": wrapped})


def test_a_result_carries_its_range_until_seal_saves_it(url, owner):
    seal = owner("seal-python", "bfv")
    x = seal.encrypt([30] * DEGREE)
    square = result(url, seal, "x*x", *DECLARED, x=x)
    seal.check(result(url, seal, "x + 1", x=square), 901)
    # What is declared for the other inputs does not replace it.
    assert "may reach 6250050" in refusal(url, seal, "x*x + y", *DECLARED, x=square, y=x)
    assert "does not show" in refusal(url, seal, "x + 1", x=seal.save(seal.load(square)))

    whole = square.read_bytes()
    flipped = whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]
    overwritten = x.read_bytes() + whole[len(x.read_bytes()) :]
    for changed in (flipped, overwritten, whole[:-1]):
        assert "has changed since" in refusal(url, seal, "x", *DECLARED, x=seal.path(changed))


def test_a_warning_is_not_lost_with_the_next_step(client, url, owner):
    seal = owner("seal-python", "bfv")
    x = seal.encrypt([1])
    assert "--warn-only computes it" in refusal(url, seal, "x^64", "--wrap", "--fresh", x=x)
    outcome, out = command(url, seal, "x^64", "--wrap", "--fresh", "--warn-only", x=x)
    assert outcome.returncode == 0 and "warning: the noise budget runs out" in outcome.stderr
    assert "needs --warn-only again" in refusal(url, seal, "0*x", "--wrap", x=out)
    with session(client, seal, warn_only=True) as remote, pytest.warns(hearth.UncheckedWarning):
        remote.evaluate("0*x", {"x": out}, wrap=True)


def test_zlib_files(url, owner):
    seal = owner("seal-python", "bfv")
    files = {name: getattr(seal, name) for name in ("params", "relin_keys", "galois_keys")}
    x = seal.random(7)
    for name, path in (files | {"x": seal.encrypt(x)}).items():
        body = zlib.compress(path.read_bytes()[16:], 1)
        files[name] = seal.path(framed(body, minor=4, compression=1))
    seal.check(result(url, seal, "rotate(x*x, 1)", *DECLARED, **files), seal.rotated(x * x, 1))


def is_probable_prime(number):
    return all(pow(base, number - 1, number) == 1 for base in (2, 3, 5, 7))


@pytest.mark.parametrize("generator", [1, 2], ids=["blake2xb", "shake256"])
def test_seeds_expand_as_in_seal_even_with_rejections(url, owner, generator):
    # Just above 2^64/17, one word in 17 is rejected.
    candidates = itertools.count((2**64 // 17 // (2 * DEGREE) + 1) * 2 * DEGREE + 1, 2 * DEGREE)
    primes = tuple(itertools.islice(filter(is_probable_prime, candidates), 3))
    seal = owner("seal-python", "bfv", primes=primes)
    whole, half = seal.encrypt([1]).read_bytes(), 2 * DEGREE
    array = framed(struct.pack("<Q", half) + whole[113 : 113 + 8 * half], minor=4)
    seed = framed(bytes([generator, *range(64)]), minor=4)
    seeded = seal.path(framed(whole[16:89] + array + seed, minor=4))
    expanded = seal.save(seal.load(seeded))
    assert result(url, seal, "x", "--wrap", x=seeded).read_bytes().startswith(expanded.read_bytes())


def test_bgv_of_seal_4_0_stays_in_coefficients(url, owner):
    seal = owner("seal-python", "bgv")
    x = seal.random(8)
    body = seal.save(seal.evaluator.transform_from_ntt(seal.load(seal.encrypt(x)))).read_bytes()
    early = framed(body[16:89] + framed(body[105:], minor=0), minor=0)
    out = result(url, seal, "x*x", *DECLARED, x=seal.path(early)).read_bytes()
    assert (out[4], out[48]) == (0, 0)
    seal.check(out, x * x)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_secret_key_is_refused_before_any_connection(silent_server, owner, library):
    (listener, url), seal = silent_server, owner(library, "bgv")
    x = seal.encrypt([1])
    for place in ("params", "relin_keys", "galois_keys", "x", "unused"):
        assert "holds a secret key" in refusal(url, seal, "x", **{"x": x, place: seal.secret_key})
    appended = seal.path(seal.params.read_bytes() + seal.secret_key.read_bytes())
    assert "a file of its own" in refusal(url, seal, "x", x=x, params=appended)
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_mistakes_are_named(url, owner):
    seal, other = owner("seal-python", "bfv"), owner("seal-python", "bgv")
    x = seal.encrypt([1000])
    cases = [
        ("x*x", {"relin_keys": None}, "relinearization keys, at character 2"),
        ("rotate(x, 2)", {"galois_keys": None}, "rotation by 2"),
        ("x + z", {}, 'no input is named "z"'),
        ("x / 2", {}, "only integers"),
        ("mean(x)", {}, "does not record"),
        ("1 + 2", {}, "no ciphertext"),
        ("x", {"x": other.encrypt([1])}, "other encryption parameters"),
        ("x", {"relin_keys": other.relin_keys}, "other encryption parameters"),
        ("x", {"relin_keys": seal.galois_keys}, "holds Galois keys, not relinearization keys"),
        ("x", {"params": x}, "holds a ciphertext, not encryption parameters"),
        ("x", {"x": seal.public_key}, "public key"),
        ("x", {"x": seal.save(seal.encode([1]))}, "holds a plaintext"),
        ("x", {"x": seal.save(seal.evaluator.square(seal.load(x)))}, "relinearize"),
        ("x", {"x": seal.path(x.read_bytes()[:-1])}, "cut short"),
        ("x", {"x": seal.path(b"1,2,3\n")}, "not a whole binary file"),
    ]
    for expression, files, cause in cases:
        assert cause in refusal(url, seal, expression, "--wrap", "--fresh", **{"x": x} | files)
    message = refusal(url, seal, "x + x^64 + 1", "--wrap", "--fresh", x=x)
    assert "at character 6:" in message and "step" not in message and "preset" not in message


@pytest.mark.parametrize("scheme", ["bfv", "bgv"])
def test_declared_noise_gives_right_squares_until_a_refusal(client, owner, scheme):
    seal = owner("seal-python", scheme)
    file, squares = seal.encrypt([-1] * DEGREE), 0
    with session(client, seal) as remote, pytest.raises(hearth.NoiseError):
        for _ in range(20):
            budget = seal.decryptor.invariant_noise_budget(seal.load(file))
            square = remote.evaluate("x*x", {"x": file}, bound=1, noise_budget=budget)
            file = seal.save(seal.load(square))
            seal.check(file, 1)
            squares += 1
    assert squares >= 2
