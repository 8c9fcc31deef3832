"""Opening the files that a command reads, where "-" is standard input."""

from __future__ import annotations

import errno
import io
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_PIPE_SIZE = 1 << 20


class Input(io.FileIO):
    """An unbuffered file that reports how much is read from it."""

    advance: Callable[[int], None] | None = None

    def __init__(self, name: str) -> None:
        if name != "-":
            super().__init__(name)
        elif sys.stdin is None:
            raise OSError(errno.EBADF, "standard input is closed", name)
        else:
            super().__init__(sys.stdin.fileno(), closefd=False)
            widen_pipe(self)
        self.label = name

    def readinto(self, buffer: Any) -> int | None:  # type: ignore[override, unused-ignore]
        try:
            count = super().readinto(buffer)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.label) from None
        if count and self.advance:
            self.advance(count)
        return count


def size_of(name: str) -> int | None:
    """None unless it is a regular file. Opening it will tell what is wrong with one that cannot be examined."""
    with suppress(OSError):
        if name != "-" and stat.S_ISREG((status := os.stat(name)).st_mode):
            return status.st_size
    return None


def widen_pipe(file: Any) -> None:
    """If it is a pipe, let the program at its other end run on while this one computes."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
