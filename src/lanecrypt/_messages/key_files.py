"""Reading files of keys, of identities and of recipients. One that holds secrets may itself be an age file."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from .._age.armor import is_armored
from .._age.header import INTRO
from .._age.keys import Identity, Recipient
from .._errors import AuthenticationError
from .._files.key_files import MAX_SIZE, parse_key, text_of
from .._files.locations import reading
from .._files.remote import shown
from .._keys import fetched
from .._public import public
from ..typing import DecryptionKey, PathLike
from .files import reader_of
from .formats import is_for_age
from .sealing import decrypt

T = TypeVar("T")

_MOST_BYTES = 16 << 20
"""Of a list of keys, or of an encrypted key file: enough for the most recipients, in any encoding."""
_LIKE_A_KEY = re.compile(r"^[0-9a-f]{16,}$|age-secret-key-\S{50}|^age1\w{58}", re.IGNORECASE)


def read_secret(path: PathLike, parse: Callable[[bytes], T], identity: Any, most: int = MAX_SIZE) -> T:
    """Errors name the file."""
    if not isinstance(name := os.fspath(path), str):
        raise TypeError("the path of a key file must be text, not bytes; for the bytes of a key, use Key(raw)")
    if _LIKE_A_KEY.search(name) and not os.path.exists(name):
        raise ValueError("there is no such key file, and its name looks like a key; put the key in a file")
    with reading(name) as file:
        reader = reader_of(file)
        data = reader.peek(0, most + 1)
        if encrypted := data.startswith(INTRO) or is_armored(data[:MAX_SIZE]):
            data = reader.peek(0, _MOST_BYTES + 1)
    try:
        if encrypted and len(data) <= _MOST_BYTES:
            identity = fetched(identity)
            if identity is None:
                raise ValueError("it is an age file, so it needs an identity or a passphrase to open it")
            if not is_for_age(identity):
                raise TypeError(f"identity must be an age Identity or Passphrase, not {type(identity).__name__}")
            data = decrypt(data, identity, device="cpu")
        if len(data) > most:
            raise ValueError(f"a key file has at most {most} bytes, but this one has more")
        return parse(data)
    except (AuthenticationError, ValueError) as error:
        kind = AuthenticationError if isinstance(error, AuthenticationError) else ValueError
        raise kind(f"{shown(name)}: {error}") from None


def read_key_file(path: PathLike, identity: object = None) -> bytes:
    return read_secret(path, parse_key, identity)


def _each_line(make: Callable[[str], T], data: bytes) -> list[T]:
    found = []
    for number, line in enumerate(io.StringIO(text_of(data), newline=None), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                found.append(make(line))
            except ValueError as error:
                raise ValueError(f"on line {number}, {error}") from None
    if not found:
        raise ValueError(f"it holds no {make.__name__.lower()}")
    return found


@public
def read_identities(path: PathLike, *, identity: DecryptionKey | None = None) -> list[Identity]:
    """Those in a file as `age-keygen` writes it: one on each line, with # comments.

    If the file is itself encrypted, `identity` is the Passphrase or Identity that opens it.
    """
    return read_secret(path, lambda data: _each_line(Identity, data), identity, _MOST_BYTES)


@public
def read_recipients(path: PathLike) -> list[Recipient]:
    """Those in a file as `age -R` takes it: one on each line, with # comments."""
    return read_secret(path, lambda data: _each_line(Recipient, data), None, _MOST_BYTES)
