"""Computes on the files of Microsoft SEAL 4 and of TenSEAL, and answers in the same form."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

from . import _native
from ._arguments import File, contents, optional_count
from ._client import Client
from .errors import UncheckedWarning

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
        noise_budget: int | None = None,
    ) -> bytes:
        """Evaluates an expression such as "x*y + rotate(x, 1)", and returns a file for SEAL.

        `bound` is the largest magnitude in any input; without it, overflow is not checked.
        `noise_budget` is the least `invariant_noise_budget` among inputs that are not fresh.
        """
        files = [(name, contents(file)) for name, file in inputs.items()]
        budget = optional_count("noise_budget", noise_budget)
        result, warning = self._native.evaluate(expression, files, bound, budget)
        if warning:
            warnings.warn(warning, UncheckedWarning, stacklevel=2)
        return result

    def close(self) -> None:
        """Frees the session and its keys."""
        self._native.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
