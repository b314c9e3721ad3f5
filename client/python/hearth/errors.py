"""What Hearth raises. Every message names the cause, and the fix where there is one."""


class HearthError(Exception):
    """Any refusal or failure. `reason` is its name in the gRPC API."""

    reason = "INTERNAL"


class InvalidInputError(HearthError, ValueError):
    """The input is malformed, or its parts do not go together."""

    reason = "INVALID_INPUT"


class LimitError(HearthError):
    """A size is past a fixed limit or a quota."""

    reason = "LIMIT_EXCEEDED"


class InsecureError(HearthError):
    """The parameters are weak."""

    reason = "INSECURE"


class UnsupportedError(HearthError):
    """The scheme has no such operation."""

    reason = "UNSUPPORTED"


class NoiseError(HearthError, ArithmeticError):
    """The computation is too deep for the key, and might not decrypt correctly."""

    reason = "NOISE_EXHAUSTED"


class RangeError(HearthError, ArithmeticError):
    """A value is past its bound, or a result might wrap around."""

    reason = "RANGE_EXCEEDED"


class PrecisionError(HearthError, ArithmeticError):
    """A CKKS result may be further from the true one than its tolerance allows."""

    reason = "IMPRECISE"


class DataLossError(HearthError):
    """A ciphertext failed the check at its decryption, or what was stored is damaged."""

    reason = "DATA_LOSS"


class MissingKeyError(HearthError):
    """An evaluation key is missing, and only the secret key's holder can make it."""

    reason = "MISSING_KEY"


class WrongKeyError(HearthError):
    """The data belongs to another key or session."""

    reason = "WRONG_KEY"


class NotFoundError(HearthError):
    """The session or the object is gone, or never existed."""

    reason = "UNKNOWN_HANDLE"


class AccessError(HearthError):
    """The token is missing, or does not allow the call."""

    reason = "PERMISSION_DENIED"


class DeadlineError(HearthError, TimeoutError):
    """The call's timeout passed."""

    reason = "DEADLINE_EXCEEDED"


class UnavailableError(HearthError, ConnectionError):
    """The server is out of reach, stopping or overloaded, and retries have run out."""

    reason = "UNAVAILABLE"


class UncheckedWarning(UserWarning):
    """A result was computed although it might decrypt wrongly."""


_CLASSES: dict[str, type[HearthError]] = {
    **{kind.reason: kind for kind in HearthError.__subclasses__()},
    "OUT_OF_CAPACITY": LimitError,
    "OVERLOADED": UnavailableError,
    "RESULT_LOST": NotFoundError,
    "UNAUTHENTICATED": AccessError,
    "UNKNOWN_SESSION": NotFoundError,
}


def _for_reason(reason: str, message: str) -> HearthError:
    """The native half raises what this returns."""
    error = _CLASSES.get(reason, HearthError)(message)
    error.reason = reason
    return error
