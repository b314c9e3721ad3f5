"""One owner of a SEAL key, through either library. Everything that it makes goes to files."""

import itertools
import struct

import numpy as np
from support import peer

DEGREE = 8192
SCALE = 2.0**40


class SealPeer:
    """seal-python writes plain files. TenSEAL writes zstd, and seeds its keys."""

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
        if primes:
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


def framed(body, *, minor, compression=0):
    return struct.pack("<HBBBBHQ", 0xA15E, 16, 4, minor, compression, 0, 16 + len(body)) + body
