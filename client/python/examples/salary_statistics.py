"""The exact total, mean and variance of 100,000 salaries that the server cannot read.

Like every example, it uses the server that HEARTH_SERVER names, or else this machine's.
"""

import numpy as np

import hearth

salaries = np.random.default_rng(1).integers(20_000_00, 250_000_00, 100_000) / 100

with hearth.connect().session(hearth.SecretKey()) as session:
    # The server learns the number of salaries, and this bound.
    encrypted = session.encrypt(salaries, decimals=2, bound=1_000_000)
    total = encrypted.sum().evaluate()
    mean = total / encrypted.size
    variance = (encrypted**2).mean() - mean**2

    print(f"total: {total.decrypt():.2f}")
    print(f"mean: {mean.decrypt()}")
    print(f"variance: {variance.decrypt()}")
