"""The header: a stanza for each recipient, which wraps the file key, and a MAC under that key."""

from __future__ import annotations

import binascii
import hmac
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._errors import AuthenticationError

INTRO = b"age-encryption.org/"
MOST_BYTES, MOST_STANZAS = 2 << 20, 1024
"""So many post-quantum recipients take 1.6 MB."""

_VERSION = INTRO + b"v1"
FRAME_SIZE = len(_VERSION + b"\n--- \n") + 43
"""Of all that is not a stanza."""
_COLUMNS = 64
_ARGUMENT = re.compile(rb"[!-~]+")


class Stanza(NamedTuple):
    kind: bytes
    arguments: Sequence[bytes]
    body: bytes


def damaged(fault: str) -> AuthenticationError:
    return AuthenticationError(f"the age header is damaged: {fault}")


def hkdf(secret: bytes, salt: bytes, info: bytes) -> bytes:
    """32 bytes, by HKDF-SHA-256 (RFC 5869)."""
    return hmac.new(hmac.new(salt, secret, "sha256").digest(), info + b"\1", "sha256").digest()


def to_base64(data: bytes) -> bytes:
    return binascii.b2a_base64(data, newline=False).rstrip(b"=")


def from_base64(text: bytes, what: str, size: int | None = None) -> bytes:
    """Only the one spelling that `to_base64` gives is accepted."""
    try:
        data = binascii.a2b_base64(text + b"==")
    except binascii.Error:
        data = None
    if data is None or to_base64(data) != text:
        raise damaged(f"{what} is not canonical base64")
    if size not in (None, len(data)):
        raise damaged(f"{what} has {len(data)} bytes, not {size}")
    return data


def _mac(file_key: bytes, covered: bytes) -> bytes:
    return hmac.new(hkdf(file_key, b"", b"header"), covered, "sha256").digest()


def write(stanzas: Sequence[Stanza], file_key: bytes) -> bytes:
    lines = [_VERSION]
    for kind, arguments, body in stanzas:
        text = to_base64(body)
        lines.append(b" ".join([b"->", kind, *arguments]))
        lines += [text[at : at + _COLUMNS] for at in range(0, len(text) + 1, _COLUMNS)]
    covered = b"\n".join([*lines, b"---"])
    return b"%s %s\n" % (covered, to_base64(_mac(file_key, covered)))


class Header:
    """A whole one, parsed. Nothing in it can be trusted until `verify` has passed."""

    def __init__(self, text: bytes) -> None:
        before, mark, closing = text.rpartition(b"\n---")
        if b"\r" in text:
            raise damaged("it has carriage returns; was the file copied as text?")
        if not (mark and closing.startswith(b" ") and closing.endswith(b"\n")):
            raise damaged("it does not end in a MAC")
        self._covered, self._mac = before + mark, from_base64(closing[1:-1], "its MAC", 32)
        lines = iter(before.split(b"\n"))
        if next(lines) != _VERSION:
            raise AuthenticationError("this age file is damaged, or of a later version than v1")
        self.stanzas: list[Stanza] = []
        for line in lines:
            if len(self.stanzas) == MOST_STANZAS:
                raise AuthenticationError(f"the age header has more than {MOST_STANZAS} recipients, which is the limit")
            self.stanzas.append(_stanza(line, lines))
        if not self.stanzas:
            raise damaged("it has no recipient")

    def verify(self, file_key: bytes) -> None:
        if not hmac.compare_digest(_mac(file_key, self._covered), self._mac):
            raise damaged("its MAC is wrong")


def _stanza(line: bytes, following: Iterator[bytes]) -> Stanza:
    arrow, *fields = line.split(b" ")
    if arrow != b"->" or not fields or not all(map(_ARGUMENT.fullmatch, fields)):
        raise damaged("a stanza does not start with -> and printable fields")
    body = []
    for part in following:
        body.append(part)
        if len(part) != _COLUMNS:
            break
    if not body or len(body[-1]) >= _COLUMNS:
        raise damaged(f"a stanza's body does not end in a line of under {_COLUMNS} characters")
    return Stanza(fields[0], fields[1:], from_base64(b"".join(body), "a stanza's body"))
