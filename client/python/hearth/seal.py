"""Computes on the files of Microsoft SEAL 4 and of TenSEAL, and answers in the same form."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

from . import _native
from ._arguments import File, contents, optional_count
from ._client import Client
from .errors import InvalidInputError, UncheckedWarning

__all__ = ["Session"]


class Session:
    """A session under a key that SEAL holds. Each file is given as bytes or as a path.

    A file that holds a secret key is refused, and is not sent.
    """

    def __init__(
        self,
        client: Client,
        parameters: File,
        *,
        relin_keys: File | None = None,
        galois_keys: File | None = None,
        warn_only: bool = False,
    ) -> None:
        """`parameters` may also be a public TenSEAL context, which brings its keys.

        With `warn_only`, a result that might decrypt wrongly gives a warning in place of an error.
        """
        relin, galois = (
            None if file is None else contents(file) for file in (relin_keys, galois_keys)
        )
        self._native = _native.SealSession.create(
            client._native, contents(parameters), relin, galois, warn_only
        )

    def evaluate(
        self,
        expression: str,
        inputs: Mapping[str, File],
        *,
        bound: float | None = None,
        wrap: bool = False,
        fresh: bool = False,
        noise_budget: int | None = None,
        rtol: float = 1e-3,
        atol: float = 1e-6,
    ) -> bytes:
        """Evaluates an expression such as "x*y + rotate(x, 1)", and returns a file for SEAL.

        Inputs that Hearth wrote carry their range and noise. For the others, `bound` is the largest
        magnitude in any; or `wrap` lets BFV and BGV values wrap around the plain modulus. Those two
        schemes also need `fresh`, if nothing has been computed on the inputs, or else
        `noise_budget`, the least `invariant_noise_budget` among them.

        A CKKS result must be within `atol` + `rtol` times its range. A difference of products, such
        as a variance, may be far below its range, so it counts as 1.
        """
        if wrap and bound is not None:
            raise InvalidInputError("give bound= or wrap=True, and not both")
        if fresh and noise_budget is not None:
            raise InvalidInputError("give fresh=True or noise_budget=, and not both")
        files = [(name, contents(file)) for name, file in inputs.items()]
        budget = optional_count("noise_budget", noise_budget)
        declared = (bound, wrap, fresh, budget)
        result, warning = self._native.evaluate(expression, files, declared, (rtol, atol))
        if warning:
            warnings.warn(warning, UncheckedWarning, stacklevel=2)
        return result

    def error_estimate(self, result: File) -> float | None:
        """How far the values of a CKKS result may be off. Other files give `None`."""
        return self._native.error_estimate(contents(result))

    def close(self) -> None:
        """Frees the session and its keys."""
        self._native.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
