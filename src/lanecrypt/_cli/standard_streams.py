"""Running with standard streams that are closed or cannot be written, as a daemon's may be."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

from .._files.descriptors import BlockingFile


class _ClosedOutput(io.RawIOBase):
    """It fails only a command that has something to print."""

    name = "<stdout>"

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if len(data):
            raise OSError("standard output is closed")
        return 0


@contextmanager
def standard_streams() -> Iterator[None]:
    """In the block, `sys.stdout` writes everything or raises, and no other file can pass for a standard stream."""
    _reserve_descriptors()
    try:
        with redirect_stdout(_checked(sys.stdout)):
            yield
    finally:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            _drop_unwritable(stream)


def _checked(stream: TextIO | None) -> TextIO:
    """Under `python -u` or PYTHONUNBUFFERED, Python's own stream drops the rest of a short write, even in `print`."""
    if stream is None:
        return io.TextIOWrapper(_ClosedOutput(), "utf-8", write_through=True)
    buffer = getattr(stream, "buffer", None)
    if not isinstance(getattr(buffer, "raw", buffer), io.FileIO):  # It is in memory, or is Windows's console.
        return stream
    stream.flush()
    file = BlockingFile(stream.fileno(), "wb", closefd=False)
    return io.TextIOWrapper(file, stream.encoding, stream.errors, write_through=True)


def _reserve_descriptors() -> None:
    """An output that took descriptor 2 would receive what drivers and compilers print.

    A folder holds each place. With /dev/null there, /dev/stdin would read as empty and /dev/stdout would lose data.
    """
    with suppress(OSError):
        while (descriptor := os.open("/", os.O_RDONLY)) <= 2:
            pass
        os.close(descriptor)


def _drop_unwritable(stream: TextIO) -> None:
    """Python would otherwise try it again at exit, and report the same failure with another exit status."""
    try:
        stream.flush()
    except OSError:
        with suppress(OSError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
