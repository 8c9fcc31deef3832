"""The text of a CSV file: its encoding, and the part that is decoded, which knows its line number."""

from __future__ import annotations

import codecs
import re
from typing import BinaryIO

BLOCK_SIZE = 4 << 20
LONGEST_ROW = 16 << 20
"""In characters. Without a limit, one quote that is never closed would draw the whole file into memory."""

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = {"\ufeff".encode(name): name for name in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")}
_OTHER_FORMATS = {b"PK\3\4": "a workbook or zip file", b"\xd0\xcf\x11\xe0": "a workbook", b"\x1f\x8b": "gzipped"}
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)")


def count_lines(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


class Decoded:
    """The part of a file that has been decoded but not yet used. At the end of the file it closes with a newline."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self.text, self.line, self.bytes_read, self.ended = "", 1, 0, False
        self._file, self._held = file, ""
        start = file.read(max(BLOCK_SIZE, 4))
        mark, self._encoding = _encoding_of(start, encoding)
        self._decoder = codecs.getincrementaldecoder(self._encoding)()
        self.bytes_read = len(mark)
        self._append(start[len(mark) :])

    def extend(self) -> bool:
        """Decode another block. False at the end of the file."""
        if self.ended:
            return False
        self._append(self._file.read(BLOCK_SIZE))
        return True

    def drop(self, size: int) -> None:
        self.line += count_lines(self.text[:size])
        self.text = self.text[size:]

    def skip_lines(self, count: int) -> None:
        last = self.line + count
        while self.line < last:
            end = 0
            for _ in range(last - self.line):
                if not (match := _LINE.match(self.text, end)):
                    break
                end = match.end()
            self.drop(end or len(self.text))
            if self.line < last and not self.extend():
                raise ValueError(f"--skip-rows {count} passes the end of the file")

    def _append(self, data: bytes) -> None:
        self.bytes_read += len(data)
        self.ended = not data
        text = self.text + self._held + self._decode(data)
        # A CR waits for the next block, so that CRLF is never seen as two line ends.
        self._held = "\r" if text.endswith("\r") and not self.ended else ""
        self.text = text.removesuffix(self._held)
        if self.ended and text and not text.endswith(("\r", "\n")):
            self.text += "\n"

    def _decode(self, data: bytes) -> str:
        try:
            return self._decoder.decode(data, self.ended)
        except UnicodeDecodeError as error:
            before = self.text + self._held + error.object[: error.start].decode(self._encoding, "replace")
            raise ValueError(
                f"line {self.line + count_lines(before)} is not {self._encoding} text; name the file's encoding "
                "with --encoding (Excel on Windows often saves windows-1252)"
            ) from None


def _encoding_of(start: bytes, named: str | None) -> tuple[bytes, str]:
    """The byte-order mark, if any, and the encoding. A mark outranks a name, as it does on the web."""
    if start.startswith(b"PAR1\x15"):
        raise ValueError("this is Parquet that is cut short or comes through a pipe; it must be a whole file")
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise ValueError(f"this is {kind}, not CSV or Parquet; save or unpack it as CSV first")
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
