"""The text of a CSV file: its encoding, and the part that is decoded, which knows its line number."""

from __future__ import annotations

import codecs
import re
from typing import BinaryIO

import numpy as np

from .streams import Peeked, refuse_other_formats, unpacked

BLOCK_SIZE = 2 << 20
LONGEST_ROW = 16 << 20
"""Without a limit, one quote that is never closed would draw the whole file into memory."""

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = {"\ufeff".encode(name): name for name in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")}
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)")


def count(text: bytes, byte: bytes) -> int:
    """Many times faster than bytes.count, and other threads run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(byte)))


def count_lines(text: bytes) -> int:
    if b"\r" not in text:
        return count(text, b"\n")
    returns, feeds = (np.frombuffer(text, np.uint8) == ord(each) for each in "\r\n")
    return int(np.count_nonzero(returns | feeds) - np.count_nonzero(returns[:-1] & feeds[1:]))


class Decoded:
    """The part of a file that has been read but not yet used, in UTF-8. The file's end closes with a newline."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self.text, self.line, self.ended = b"", 1, False
        self.file = Peeked(file)
        self._read, self._held = unpacked(self.file).read, b""
        start = self._read(max(BLOCK_SIZE, 32))
        mark, self._encoding = _encoding_of(start, encoding)
        self._decoder = codecs.getincrementaldecoder(self._encoding)()
        self._is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
        self._append(start[len(mark) :])

    def extend(self) -> bool:
        """Decode another block. False at the end of the file."""
        if self.ended:
            return False
        self._append(self._read(BLOCK_SIZE))
        return True

    def take(self, size: int) -> bytes:
        taken, self.text = self.text[:size], self.text[size:]
        self.line += count_lines(taken)
        return taken

    def skip_lines(self, count: int) -> None:
        last = self.line + count
        while self.line < last:
            end = 0
            for _ in range(last - self.line):
                if not (match := _LINE.match(self.text, end)):
                    break
                end = match.end()
            self.take(end or len(self.text))
            if self.line < last and not self.extend():
                raise ValueError(f"--skip-rows {count} passes the end of the file")

    def _append(self, data: bytes) -> None:
        self.ended = not data
        text = b"".join([self.text, self._held, self._recoded(data)])
        # A CR waits for the next block, so that CRLF is never seen as two line ends.
        self._held = b"\r" if text.endswith(b"\r") and not self.ended else b""
        self.text = text.removesuffix(self._held)
        if self.ended and text and not text.endswith((b"\r", b"\n")):
            self.text += b"\n"

    def _recoded(self, data: bytes) -> bytes:
        if self._is_utf8 and data.isascii() and not self._decoder.getstate()[0]:
            return data
        try:
            return self._decoder.decode(data, self.ended).encode()
        except UnicodeDecodeError as error:
            before = self.text + self._held + error.object[: error.start].decode(self._encoding, "replace").encode()
            raise ValueError(
                f"line {self.line + count_lines(before)} is not {self._encoding} text; name the file's encoding "
                "with --encoding (Excel on Windows often saves windows-1252)"
            ) from None


def _encoding_of(start: bytes, named: str | None) -> tuple[bytes, str]:
    """The byte-order mark, if any, and the encoding. A mark outranks a name, as it does on the web."""
    refuse_other_formats(start)
    try:
        "".encode(named or "utf-8")
    except LookupError:
        raise ValueError(f"--encoding {named!r} is unknown; try utf-8, utf-16-le or windows-1252") from None
    for mark, name in _MARKS.items():
        if start.startswith(mark):
            return mark, name
    unordered = named is not None and codecs.lookup(named).name in ("utf-16", "utf-32")
    if unordered or (named is None and b"\0" in start[:4]):
        order = "be" if start.startswith(b"\0") else "le"
        raise ValueError(f"this looks like UTF-16 without a byte-order mark; if so, pass --encoding utf-16-{order}")
    return b"", named or "utf-8"
