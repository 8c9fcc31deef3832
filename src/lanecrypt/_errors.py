"""The package's own exceptions. Bad arguments raise the built-in ValueError and TypeError."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """The base of every lanecrypt exception."""

    __module__ = "lanecrypt"


class AuthenticationError(Error):
    """The key or context is wrong, or the ciphertext is not what was written.

    After a row call, `index` is the lowest row that failed. Otherwise it is None.
    """

    __module__ = "lanecrypt"

    def __init__(self, message: str, index: int | None = None) -> None:
        super().__init__(message)
        self.index = index


NEEDS_IDENTITY = "this age file is for public keys, so it needs an identity"
NEEDS_PASSPHRASE = "this age file needs its passphrase"
NEEDS_AGE_KEY = "this is an age file, so it needs an identity or a passphrase, and not a key"
NEEDS_KEY = "this is not an age file; if it is in the Cobblestone format, it needs its key"
NEEDS_OPENSSL = (
    "this is a passphrase file of `openssl enc`, which needs the passphrase and the options that made it; "
    "open it with `openssl enc -d`"
)
"""What an AuthenticationError says when the key is of the wrong kind. The commands add the option to use."""


class DeviceError(Error):
    """A device is absent, out of memory, or failed."""

    __module__ = "lanecrypt"


@contextmanager
def naming(file: object) -> Iterator[None]:
    """What is wrong with this file's contents is told with its name."""
    try:
        yield
    except (Error, ValueError) as error:
        if file and type(error) in (Error, AuthenticationError, ValueError):
            error.args = (f"{file}: {error}",)
        raise


def explain(error: BaseException) -> str:
    """The error as one line for a person."""
    if isinstance(error, OSError) and error.strerror:
        named = isinstance(error.filename, str | bytes | os.PathLike)
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if named else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    return " ".join(str(error).split()) or type(error).__name__
