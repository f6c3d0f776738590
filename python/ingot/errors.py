"""The exceptions that Ingot raises."""


class Error(Exception):
    """Its message names the cause and, where there is one, the fix.

    A wrong argument is also a ValueError, a failure to read or write an OSError, and a lack of memory a MemoryError.
    """

    code: str = "internal"
    """The name of the C++ ErrorCode, such as "invalid_model" or "unsupported"."""


class ArgumentError(Error, ValueError):
    code = "invalid_argument"


class FileError(Error, OSError):
    code = "io"


class OutOfMemoryError(Error, MemoryError):
    code = "out_of_memory"


_CODES = (
    "invalid_argument",
    "invalid_model",
    "unsupported",
    "invalid_engine",
    "io",
    "device",
    "out_of_memory",
    "cancelled",
    "internal",
)


def error_for(number: int, message: str) -> Error:
    """What the extension module raises for a C++ ErrorCode."""
    code = _CODES[number]
    error = next((kind for kind in Error.__subclasses__() if kind.code == code), Error)(message)
    error.code = code
    return error
