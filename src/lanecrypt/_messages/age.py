"""age v1 (https://c2sp.org/age): a header that wraps a file key, a salt, then ChaCha20-Poly1305 chunks."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from .._age import header as headers
from .._age.armor import Peek, is_armored
from .._age.header import INTRO, MOST_BYTES, Header, hkdf
from .._age.keys import AgeKey, Passphrase, Recipient, unwrap, wrap, wrapped_size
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

    aead, lead = CHACHA20_POLY1305, 4096

    def __init__(self, writers: Sequence[Recipient] | Passphrase = (), readers: Sequence[AgeKey] = ()) -> None:
        self._writers, self._readers = writers, readers

    def begin(self) -> Payload:
        file_key, salt = os.urandom(FILE_KEY_SIZE), os.urandom(SALT_SIZE)
        framing = _framing(headers.FRAME_SIZE + wrapped_size(self._writers) + SALT_SIZE)
        return self._payload(partial(self._header, file_key, salt), framing, file_key, salt)

    def is_armored(self, start: bytes) -> bool:
        return is_armored(start)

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
        return _framing(len(header))

    def open(self, header: bytes) -> Payload:
        return self._payload(header, _framing(len(header)), self._file_key(header), header[-SALT_SIZE:])

    def passed_to(self, other: Age, header: bytes) -> tuple[Payload, bytes]:
        """The opened message, and a header that gives the same chunks to the other's recipients."""
        file_key, salt = self._file_key(header), header[-SALT_SIZE:]
        return self._payload(header, _framing(len(header)), file_key, salt), other._header(file_key, salt)

    def _header(self, file_key: bytes, salt: bytes) -> bytes:
        return headers.write(wrap(self._writers, file_key), file_key) + salt

    def _file_key(self, header: bytes) -> bytes:
        return unwrap(self._readers, Header(header[:-SALT_SIZE]))

    def _payload(self, header: bytes | Callable[[], bytes], framing: Framing, file_key: bytes, salt: bytes) -> Payload:
        return Payload(header, framing, self.aead, hkdf(file_key, salt, b"payload"), bytes(12))


@lru_cache(16)
def _framing(header_size: int) -> Framing:
    return Framing(header_size, CHUNK_SIZE, tag_size=16, flags_last=True, most_chunks=2**48)
