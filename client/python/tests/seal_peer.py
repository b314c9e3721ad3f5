"""One owner of a SEAL key, through either library. Everything that it makes goes to files."""

import itertools
import struct

import numpy as np
from support import PROGRAMS, peer, run

import hearth

DEGREE = 8192
SCALE = 2.0**40


class SealPeer:
    """seal-python writes plain files. TenSEAL writes zstd, and seeds its keys.

    `primes` are the primes themselves, or their sizes in bits.
    """

    def __init__(self, library, scheme, folder, *, degree=DEGREE, primes=None, steps=(1, -3)):
        self.is_tenseal, self.is_exact = library == "tenseal", scheme != "ckks"
        self.api = api = peer("tenseal.sealapi" if self.is_tenseal else "seal")
        self.degree, self.folder, self._names = degree, folder, itertools.count()
        self.slots = degree if self.is_exact else degree // 2

        number = {"bfv": 1, "ckks": 2, "bgv": 3}[scheme]
        scheme_type = api.SCHEME_TYPE if self.is_tenseal else api.scheme_type
        level = (api.SEC_LEVEL_TYPE.TC128,) if self.is_tenseal else (api.sec_level_type.tc128,)
        parameters = api.EncryptionParameters(scheme_type(number))
        parameters.set_poly_modulus_degree(degree)
        if primes and max(primes) <= 60:
            parameters.set_coeff_modulus(api.CoeffModulus.Create(degree, list(primes)))
        elif primes:
            parameters.set_coeff_modulus([api.Modulus(prime) for prime in primes])
        elif self.is_exact:
            parameters.set_coeff_modulus(api.CoeffModulus.BFVDefault(degree, *level))
        else:
            parameters.set_coeff_modulus(api.CoeffModulus.Create(degree, [60, 40, 40, 60]))
        if self.is_exact:
            parameters.set_plain_modulus(api.PlainModulus.Batching(degree, 20))
            self.plain_modulus = parameters.plain_modulus().value()
        self.context = context = api.SEALContext(parameters, True, *level)

        maker, public_key = api.KeyGenerator(context), api.PublicKey()
        maker.create_public_key(public_key)
        self.encryptor = api.Encryptor(context, public_key, maker.secret_key())
        self.decryptor = api.Decryptor(context, maker.secret_key())
        self.evaluator = api.Evaluator(context)
        self.encoder = (api.BatchEncoder if self.is_exact else api.CKKSEncoder)(context)
        self.params, self.public_key = self.save(parameters), self.save(public_key)
        self.secret_key, self.relin_keys = (
            self.save(maker.secret_key()),
            self.save(maker.create_relin_keys()),
        )
        self.galois_keys = self.save(self._galois_keys(maker, steps))

    def _galois_keys(self, maker, steps):
        if steps is None:
            return maker.create_galois_keys()
        if self.is_tenseal:
            return maker.create_galois_keys([pow(3, step, 2 * self.degree) for step in steps])
        keys = self.api.GaloisKeys()
        maker.create_galois_keys(list(steps), keys)
        return keys

    def path(self, contents=b""):
        path = self.folder / f"{next(self._names)}.bin"
        path.write_bytes(contents)
        return path

    def save(self, thing):
        path = self.path()
        thing.save(str(path))
        return path

    def load(self, file):
        """SEAL checks the header, the level, the scale and every residue."""
        ciphertext = self.api.Ciphertext()
        ciphertext.load(self.context, str(self.path(file) if isinstance(file, bytes) else file))
        return ciphertext

    def encode(self, values):
        scale = () if self.is_exact else (SCALE,)
        if not self.is_tenseal:
            return self.encoder.encode(
                np.array(values, np.int64 if self.is_exact else float), *scale
            )
        plaintext = self.api.Plaintext()
        self.encoder.encode(
            np.array(values, int if self.is_exact else float).tolist(), *scale, plaintext
        )
        return plaintext

    def encrypt(self, values, *, symmetric=False):
        if symmetric:
            return self.save(self.encryptor.encrypt_symmetric(self.encode(values)))
        ciphertext = self.api.Ciphertext()
        self.encryptor.encrypt(self.encode(values), ciphertext)
        return self.save(ciphertext)

    def decrypt(self, file):
        plaintext = self.api.Plaintext()
        self.decryptor.decrypt(self.load(file), plaintext)
        if not self.is_tenseal:
            return np.array(self.encoder.decode(plaintext))
        return np.array(
            (self.encoder.decode_int64 if self.is_exact else self.encoder.decode_double)(plaintext)
        )

    def random(self, seed, largest=50):
        values = np.random.default_rng(seed).uniform(-largest, largest, self.slots)
        return values.astype(np.int64) if self.is_exact else values

    def rotated(self, values, steps):
        return np.roll(values.reshape(-1, self.degree // 2), -steps, axis=1).reshape(-1)

    def check(self, file, expected):
        assert np.abs(self.decrypt(file) - expected).max() <= (0 if self.is_exact else 1e-3)


class TensealPeer:
    """The same through TenSEAL's contexts and vectors."""

    relin_keys = galois_keys = None

    def __init__(
        self, folder, *, degree=DEGREE, primes=(60, 40, 40, 60), scale=SCALE, modulus=None
    ):
        self.api = api = peer("tenseal")
        self.folder, self._names = folder, itertools.count()
        self.is_exact = modulus is not None
        if self.is_exact:
            self.context = api.context(api.SCHEME_TYPE.BFV, degree, plain_modulus=modulus)
        else:
            self.context = api.context(api.SCHEME_TYPE.CKKS, degree, coeff_mod_bit_sizes=[*primes])
            self.context.global_scale = scale
        self.context.generate_galois_keys()
        self.params = self.path(self.context.serialize())

    path = SealPeer.path

    def vector(self, values):
        make = self.api.bfv_vector if self.is_exact else self.api.ckks_vector
        return make(self.context, np.asarray(values).tolist())

    def save(self, vector):
        return self.path(vector.serialize())

    def encrypt(self, values):
        return self.save(self.vector(values))

    def load(self, file):
        read = self.api.bfv_vector_from if self.is_exact else self.api.ckks_vector_from
        return read(self.context, file if isinstance(file, bytes) else file.read_bytes())

    def decrypt(self, file):
        return np.array(self.load(file).decrypt())

    def slots(self, file):
        """Every slot of a vector's first ciphertext, the spare ones included."""
        api, context = peer("tenseal.sealapi"), self.context.seal_context().data
        plaintext = api.Plaintext()
        decryptor = api.Decryptor(context, self.context.secret_key().data)
        decryptor.decrypt(self.load(file).ciphertext()[0], plaintext)
        if self.is_exact:
            return np.array(api.BatchEncoder(context).decode_int64(plaintext))
        return np.array(api.CKKSEncoder(context).decode_double(plaintext))

    def check(self, file, expected):
        values, expected = self.decrypt(file), np.atleast_1d(expected)
        assert values.shape == expected.shape
        tolerance = 0 if self.is_exact else 1e-3 + 1e-6 * np.abs(expected).max()
        assert np.abs(values - expected).max() <= tolerance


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


def framed(body, *, minor, compression=0):
    return struct.pack("<HBBBBHQ", 0xA15E, 16, 4, minor, compression, 0, 16 + len(body)) + body
