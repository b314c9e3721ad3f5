"""SEAL encrypts, Hearth computes, and SEAL decrypts."""

import functools
import itertools
import struct
import zlib

import pytest
from seal_peer import DEGREE, SealPeer, framed
from support import PROGRAMS, run

import hearth

LIBRARIES, SCHEMES = ["seal-python", "tenseal"], ["bfv", "bgv", "ckks"]


@pytest.fixture(scope="module")
def owner(tmp_path_factory):
    @functools.cache
    def make(library, scheme, **options):
        return SealPeer(library, scheme, tmp_path_factory.mktemp("seal"), **options)

    return make


def command(url, seal, expression, *flags, **files):
    """Runs `hearth seal`. A file replaces the owner's own, or else is an input."""
    own = {
        name: files.pop(name, getattr(seal, name))
        for name in ("params", "relin_keys", "galois_keys")
    }
    arguments = [f"--{name.replace('_', '-')}={path}" for name, path in own.items() if path]
    arguments += [part for name, path in files.items() for part in ("--in", f"{name}={path}")]
    out = seal.path().with_suffix(".out")
    return run(
        PROGRAMS / "hearth", "seal", expression, *arguments, "--out", out, *flags, HEARTH_SERVER=url
    ), out


def result(*arguments, **files):
    outcome, out = command(*arguments, **files)
    assert outcome.returncode == 0, outcome.stderr
    return out


def refusal(*arguments, **files):
    outcome, out = command(*arguments, **files)
    assert (outcome.returncode, out.exists()) == (1, False), outcome.stderr
    return outcome.stderr


def session(client, seal, **options):
    keys = {"relin_keys": seal.relin_keys, "galois_keys": seal.galois_keys}
    return hearth.seal.Session(client, seal.params, **keys, **options)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_command_multiplies_relinearizes_and_rotates(url, owner, library, scheme):
    seal = owner(library, scheme)
    x, y = seal.random(1), seal.random(2)
    # TenSEAL seeds what the secret key encrypts.
    files = {"x": seal.encrypt(x), "y": seal.encrypt(y, symmetric=True)}
    out = result(url, seal, "-rotate(x*y, 1) + rotate(x, -3) + 7", **files)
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
            seal.check(remote.evaluate(expression, files, bound=8), expected)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_sums_and_rotations_with_seals_default_keys(url, owner, scheme):
    seal = owner("tenseal", scheme, steps=None)
    x = seal.random(5, 4)
    out = result(url, seal, "dot(x, x) - sum(x) + rotate(x, 1365)", x=seal.encrypt(x))
    assert abs(seal.decrypt(out) - (x @ x - x.sum() + seal.rotated(x, 1365))).max() < 0.1


@pytest.mark.parametrize("scheme", SCHEMES)
def test_levels_scales_and_correction_factors_go_in_and_out(url, owner, scheme):
    seal = owner("seal-python", scheme)
    fresh, keys = seal.encrypt([3] * seal.slots), seal.api.RelinKeys()
    keys.load(seal.context, str(seal.relin_keys))
    square = seal.evaluator.relinearize(seal.evaluator.square(seal.load(fresh)), keys)
    lower = seal.evaluator.mod_switch_to_next if seal.is_exact else seal.evaluator.rescale_to_next
    files = {"square": seal.save(lower(square)), "x": fresh}
    for expression, expected in [("square + x", 12), ("square - x", 6), ("square * x", 27)]:
        seal.check(result(url, seal, expression, **files), expected)
    # SEAL goes on from a result.
    out = seal.load(result(url, seal, "square + x", **files))
    seal.check(seal.save(seal.evaluator.add(out, out)), 24)


def test_ckks_divides_and_warns_without_a_range(client, url, owner):
    seal = owner("seal-python", "ckks")
    x = seal.random(6)
    outcome, out = command(url, seal, "x^2 / 3 + 0.25", x=seal.encrypt(x))
    seal.check(out, x**2 / 3 + 0.25)
    assert "no range was declared" in outcome.stderr
    with session(client, seal) as remote, pytest.warns(hearth.UncheckedWarning):
        remote.evaluate("x", {"x": out})


def test_zlib_files(url, owner):
    seal = owner("seal-python", "bfv")
    files = {name: getattr(seal, name) for name in ("params", "relin_keys", "galois_keys")}
    x = seal.random(7)
    for name, path in (files | {"x": seal.encrypt(x)}).items():
        body = zlib.compress(path.read_bytes()[16:], 1)
        files[name] = seal.path(framed(body, minor=4, compression=1))
    seal.check(result(url, seal, "rotate(x*x, 1)", **files), seal.rotated(x * x, 1))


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
    assert result(url, seal, "x", x=seeded).read_bytes() == expanded.read_bytes()


def test_bgv_of_seal_4_0_stays_in_coefficients(url, owner):
    seal = owner("seal-python", "bgv")
    x = seal.random(8)
    body = seal.save(seal.evaluator.transform_from_ntt(seal.load(seal.encrypt(x)))).read_bytes()
    early = framed(body[16:89] + framed(body[105:], minor=0), minor=0)
    out = result(url, seal, "x*x", x=seal.path(early)).read_bytes()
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
        ("x^64", {}, "--warn-only computes it"),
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
        assert cause in refusal(url, seal, expression, **{"x": x} | files)
    assert "wrap around" in refusal(url, seal, "x*x", "--range=1000", x=x)
    seal.check(result(url, seal, "x*x", x=x), [1000**2 - seal.plain_modulus] + [0] * (DEGREE - 1))
    outcome, _ = command(url, seal, "x^64", "--warn-only", x=x)
    assert outcome.returncode == 0 and "warning: " in outcome.stderr


@pytest.mark.parametrize("scheme", ["bfv", "bgv"])
def test_declared_noise_gives_right_squares_until_a_refusal(client, owner, scheme):
    seal = owner("seal-python", scheme)
    file, squares = seal.encrypt([-1] * DEGREE), 0
    with session(client, seal) as remote, pytest.raises(hearth.NoiseError):
        for _ in range(20):
            budget = seal.decryptor.invariant_noise_budget(seal.load(file))
            file = remote.evaluate("x*x", {"x": file}, noise_budget=budget)
            seal.check(file, 1)
            squares += 1
    assert squares >= 2
