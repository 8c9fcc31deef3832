"""Armor: a whole age file as base64 in lines of 64, between two marker lines."""

from __future__ import annotations

import binascii
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator

from .._errors import AuthenticationError

Peek = Callable[[int, int], bytes]
"""The bytes at an offset: so many, or as many as there are."""

BEGIN, END = b"-----BEGIN AGE ENCRYPTED FILE-----\n", b"-----END AGE ENCRYPTED FILE-----\n"
_COLUMNS, _LINE = 64, 48
_MOST_SPACE = 1024
"""Before the first marker, and after the last."""
_STEP = 1 << 20

_OPENING = re.compile(rb"\s{0,%d}%s\r?\n" % (_MOST_SPACE, BEGIN.strip()))
_LINES = re.compile(rb"(?:[A-Za-z0-9+/]{64}\r?\n){1,1024}")
_LAST_LINE = rb"(?:[A-Za-z0-9+/]{4}){0,15}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}"
_CLOSING = re.compile(rb"(?:(%s)\r?\n)?%s\s{0,%d}" % (_LAST_LINE, END.strip(), _MOST_SPACE))


def is_armored(start: bytes) -> bool:
    """Whether a file that starts so is meant to be, in any encoding. It may still be malformed."""
    return start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").lstrip().startswith(b"-----BEGIN AGE")


def armored_size(size: int) -> int:
    return len(BEGIN) + 4 * -(-size // 3) + -(-size // _LINE) + len(END)


class Encoder:
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write, self._held = write, b""
        write(BEGIN)

    def write(self, data: memoryview) -> None:
        for at in range(0, len(data), _STEP):
            joined = self._held + data[at : at + _STEP]
            whole = len(joined) - len(joined) % _LINE
            self._lines(joined[:whole])
            self._held = joined[whole:]

    def close(self) -> None:
        self._lines(self._held)
        self._write(END)

    def _lines(self, data: bytes) -> None:
        text = binascii.b2a_base64(data, newline=False)
        self._write(b"\n".join([*(text[at : at + _COLUMNS] for at in range(0, len(text), _COLUMNS)), b""]))


def as_ascii(peek: Peek, start: bytes) -> Peek:
    """The characters of a file in any Unicode encoding, as a shell or an editor may have saved it."""
    codec = json.detect_encoding(start)
    mark = start[: len("".encode(codec))]
    width = len("-".encode(codec)) - len(mark)
    return lambda at, size: (
        (mark + peek(len(mark) + width * at, width * size)).decode(codec, "replace").encode("ascii", "replace")
    )


def decoded(text: Peek) -> Iterator[tuple[range, bytes]]:
    """In order, each run of lines and its bytes. Only the one spelling that age writes is accepted, with LF or CRLF."""
    if not (opening := _OPENING.match(text(0, 2 * _MOST_SPACE))):
        raise AuthenticationError(
            f"the armor is damaged: it must start with {BEGIN.decode().strip()} and then LF or CRLF"
        )
    at = opening.end()
    while _LINES.match(part := text(start := at, _STEP)):
        while lines := _LINES.match(part, at - start):
            yield range(at, start + lines.end()), binascii.a2b_base64(lines[0])
            at = start + lines.end()
    if not (closing := _CLOSING.fullmatch(part)):
        raise AuthenticationError(
            f"the armor is damaged or cut short at character {at}: it must be lines of {_COLUMNS} base64 digits, "
            f"a last one that may be shorter, and {END.decode().strip()}"
        )
    last = closing[1] or b""
    if binascii.b2a_base64(data := binascii.a2b_base64(last + b"=="), newline=False) != last:
        raise AuthenticationError("the armor is damaged: its last line is not canonical base64")
    yield range(at, at + len(last)), data


class Index:
    """Reads any part of the bytes. Making one checks all of the text."""

    def __init__(self, text: Peek) -> None:
        self._text, self._runs, self._starts = text, [], [0]
        for run, data in decoded(text):
            self._runs.append(run)
            self._starts.append(self._starts[-1] + len(data))
        self.size = self._starts.pop()

    def read_at(self, buffer: memoryview, offset: int) -> int:
        size = min(len(buffer), _STEP)
        first, last = (bisect_right(self._starts, at) - 1 for at in (offset, offset + size))
        start, stop = self._runs[first].start, self._runs[last].stop
        try:
            data = binascii.a2b_base64(self._text(start, stop - start))[offset - self._starts[first] :][:size]
        except binascii.Error:
            raise AuthenticationError("the file was changed while it was being read") from None
        buffer[: len(data)] = data
        return len(data)
