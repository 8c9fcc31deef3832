"""age v1 (https://c2sp.org/age): a header that wraps a file key, a salt, then ChaCha20-Poly1305 chunks."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from .._age import header as headers
from .._age.armor import Peek
from .._age.header import INTRO, MOST_BYTES, Header, hkdf
from .._age.keys import AgeKey, Passphrase, Recipient, unwrap, wrap
from .._age.wrapping import FILE_KEY_SIZE
from .._algorithms.chacha.aead import CHACHA20_POLY1305
from .._errors import NEEDS_KEY, NEEDS_OPENSSL, AuthenticationError
from .chunked import Format, Framing, Payload

CHUNK_SIZE, SALT_SIZE = 64 << 10, 16
"""The salt is what age calls the payload's nonce. Here it counts as part of the header."""
SALTED = b"Salted__", b"U2FsdGVkX1"
"""How `openssl enc` starts a file with a passphrase, plain and in base64."""

_END = re.compile(rb"\n---[^\n]*\n.{%d}" % SALT_SIZE, re.DOTALL)


class Age(Format):
    """It writes to the `writers`, and reads with the `readers`."""

    aead, lead, armors = CHACHA20_POLY1305, 4096, True

    def __init__(self, writers: Sequence[Recipient] | Passphrase = (), readers: Sequence[AgeKey] = ()) -> None:
        self._writers, self._readers = writers, readers

    def begin(self) -> Payload:
        file_key = os.urandom(FILE_KEY_SIZE)
        return self._payload(self._header(file_key, os.urandom(SALT_SIZE)), file_key)

    def header_of(self, start: bytes, peek: Peek) -> bytes:
        if not start.startswith(INTRO):
            raise AuthenticationError(NEEDS_OPENSSL if start.startswith(SALTED) else NEEDS_KEY)
        asked = self.lead
        while not (end := _END.search(start, 0, MOST_BYTES + SALT_SIZE)):
            if len(start) < asked:
                raise AuthenticationError("the age file was cut short before its first chunk, or its header is damaged")
            if asked > MOST_BYTES:
                raise AuthenticationError(f"the age header is longer than {MOST_BYTES >> 20} MiB, which is the limit")
            start = peek(0, asked := min(16 * asked, MOST_BYTES + SALT_SIZE))
        return start[: end.end()]

    def framing_after(self, header: bytes) -> Framing:
        return Framing(len(header), CHUNK_SIZE, tag_size=16, flags_last=True, most_chunks=2**48)

    def open(self, header: bytes) -> Payload:
        return self._payload(header, self._file_key(header))

    def passed_to(self, other: Age, header: bytes) -> tuple[Payload, bytes]:
        """The opened message, and a header that gives the same chunks to the other's recipients."""
        file_key = self._file_key(header)
        return self._payload(header, file_key), other._header(file_key, header[-SALT_SIZE:])

    def _header(self, file_key: bytes, salt: bytes) -> bytes:
        return headers.write(wrap(self._writers, file_key), file_key) + salt

    def _file_key(self, header: bytes) -> bytes:
        return unwrap(self._readers, Header(header[:-SALT_SIZE]))

    def _payload(self, header: bytes, file_key: bytes) -> Payload:
        key = hkdf(file_key, header[-SALT_SIZE:], b"payload")
        return Payload(header, self.framing_after(header), self.aead, key, bytes(12))
