"""Sums and scalar products of python-paillier's encrypted numbers, with nothing rounded.

`bound` is the largest magnitude among the numbers, by default the largest float. A result that
might then overflow is refused, since `phe` can decode that wrongly. The server sees the weights.
Every result is re-randomised, so that it shows them to nobody else.
"""

import json
import sys
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

from . import _native, _numbers
from ._arguments import File, big_endian, contents
from ._client import Client
from ._numbers import Array, Values
from .errors import InvalidInputError, WrongKeyError

__all__ = ["dot", "dot_files", "sum"]

_DEFAULT_BOUND = sys.float_info.max

_Pair = tuple[bytes, int]


def sum(client: Client, numbers: Sequence[Any], *, bound: float = _DEFAULT_BOUND) -> Any:
    """The sum of `EncryptedNumber`s. Of equally long lists of them, the list of their sums."""
    return dot(client, np.ones(len(numbers), np.int64), numbers, bound=bound)


def dot(
    client: Client, weights: Values, numbers: Sequence[Any], *, bound: float = _DEFAULT_BOUND
) -> Any:
    """`weights @ numbers`, where each is a vector or a matrix: an `EncryptedNumber`, or lists."""
    array = np.array(numbers, dtype=object)
    if array.size == 0 or not all(hasattr(number, "ciphertext") for number in array.flat):
        raise InvalidInputError("give EncryptedNumbers, in a list or in lists of equal length")
    first = array.flat[0]
    if any(number.public_key.n != first.public_key.n for number in array.flat):
        raise WrongKeyError("the numbers belong to different keys")
    if any(abs(number.exponent) >> 31 for number in array.flat):
        raise InvalidInputError("a number's exponent is absurd")
    # Like phe's own output, this randomises a number that the caller has computed.
    pairs = [(big_endian("a ciphertext", n.ciphertext()), n.exponent) for n in array.flat]
    key = _native.PheKey.from_modulus(big_endian("the key", first.public_key.n))
    sums, shape = _product(client, key, weights, pairs, array.shape, bound)
    results = [type(first)(first.public_key, int.from_bytes(c, "big"), e) for c, e in sums]
    return np.array(results, dtype=object).reshape(shape).tolist()


def dot_files(
    client: Client,
    public_key: File,
    weights: Values,
    numbers: Sequence[File],
    *,
    bound: float = _DEFAULT_BOUND,
) -> str:
    """`dot` of two vectors in `pheutil`'s JSON, as bytes or paths. A private key is refused."""
    key = _native.PheKey.from_json(contents(public_key))
    pairs = [_native.read_phe_number(contents(file)) for file in numbers]
    if _numbers.as_array(weights).ndim != 1:
        raise InvalidInputError("the weights must be a vector")
    [(ciphertext, exponent)], _ = _product(client, key, weights, pairs, (len(pairs),), bound)
    # Python refuses to print an integer of over 4300 digits, but Decimal does not.
    return json.dumps({"v": str(Decimal(int.from_bytes(ciphertext, "big"))), "e": exponent})


def _product(
    client: Client,
    key: _native.PheKey,
    weights: Values,
    pairs: list[_Pair],
    shape: tuple[int, ...],
    bound: float,
) -> tuple[list[_Pair], tuple[int, ...]]:
    given = _numbers.as_array(weights)
    if not {given.ndim, len(shape)} <= {1, 2} or given.shape[-1] != shape[0]:
        raise InvalidInputError(f"weights of shape {given.shape} do not suit numbers of {shape}")
    are_integers = all(isinstance(weight, Integral | np.bool_) for weight in given.flat)
    units = (_numbers.exact(given) if are_integers else _numbers.approximate(given)).units
    if not are_integers and given.dtype.kind == "O":
        for weight, unit in zip(given.flat, units.flat, strict=True):
            # NumPy would compare its own integers as floats.
            if (int(weight) if isinstance(weight, Integral) else weight) != float(unit.real):
                raise InvalidInputError(
                    f"phe's fractions are binary, so round the weight {weight} to a float"
                )
    rows: Array = units.reshape(-1, shape[0])
    columns = np.arange(len(pairs)).reshape(shape[0], -1).T.tolist()
    lists = [(places, row) for row in map(_numbers.pack, rows) for places in columns]
    sums = key.weighted_sums(client._native, pairs, lists, are_integers, bound)
    return sums, given.shape[:-1] + shape[1:]
