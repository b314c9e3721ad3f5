"""Three clinics average their models' 100,000 weights. The server can read none of them.

The key's holder could decrypt any one upload, so the clinics must trust it not to.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import hearth

PATIENTS = [120, 300, 80]


def contribute(clinic: int, token: str, session_id: str, public_key: bytes) -> str:
    """A clinic's side. It needs only these strings and bytes, so it could run anywhere."""
    weights = np.random.default_rng(clinic).uniform(-1, 1, 100_000)
    session = hearth.connect(token=token).join(session_id, hearth.PublicKey.load(public_key))
    return session.encrypt(weights, decimals=6, bound=1).keep()


key = hearth.SecretKey("bgv")
shared = bytes(key.public_key())
with hearth.connect().session(key) as session, ThreadPoolExecutor() as clinics:
    uploads = [
        clinics.submit(contribute, clinic, session.create_token("upload"), session.id, shared)
        for clinic in range(3)
    ]
    first, *others = (
        patients * session.open(upload.result())
        for patients, upload in zip(PATIENTS, uploads, strict=True)
    )
    average = (sum(others, first) / sum(PATIENTS)).decrypt()

print("weights:", len(average))
print("first:", *average[:3])
print("last:", *average[-3:])
