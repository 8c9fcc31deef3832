"""Opening the files that a command reads, where "-" is standard input."""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._files.atomic import Path
from .._files.descriptors import BlockingFile, names_descriptor
from .._files.locations import locate
from .._files.remote import RemoteFile
from .._messages.files import read_at

_PIPE_SIZE = 1 << 20


class Input(BlockingFile):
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

    def readinto(self, buffer: Any) -> int:  # type: ignore[override, unused-ignore]
        return self._counted(super().readinto, buffer)

    def read_at(self, buffer: memoryview, offset: int) -> int:
        """Any thread may call this, if it is a regular file."""
        return self._counted(read_at, self.fileno(), buffer, offset)

    def _counted(self, read: Callable[..., int], *arguments: object) -> int:
        try:
            count = read(*arguments)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.label) from None
        if count and self.advance:
            self.advance(count)
        return count


def open_input(name: str) -> Input | RemoteFile:
    return Input(place) if isinstance(place := locate(name), str) else RemoteFile(place)


def size_of(name: str) -> int | None:
    """None unless it is a regular file. Opening it will tell what is wrong with one that cannot be examined."""
    with suppress(OSError):
        if name != "-" and stat.S_ISREG((status := os.stat(name)).st_mode):
            return status.st_size
    return None


def refuse_key_as_input(key_file: Path, *inputs: Path) -> None:
    """Raise if an input is the key file, under any name. Reading the key from a pipe would leave that input empty."""
    for name in inputs:
        if (key := _status(key_file)) and (data := _status_of_input(name)) and os.path.samestat(key, data):
            label = "standard input" if name == "-" else name
            raise ValueError(f"{label} is both the key file and an input; give the key a file or a pipe of its own")


def is_stream(name: Path) -> bool:
    """Whether what one reader takes from it may be gone for the next."""
    if name == "-" or names_descriptor(name):
        return True
    return (status := _status(name)) is not None and stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR)


def _status_of_input(name: Path) -> os.stat_result | None:
    if name != "-":
        return _status(name)
    return _status(sys.stdin.fileno()) if sys.stdin else None


def _status(file: Path | int) -> os.stat_result | None:
    """None if it cannot be examined, or has no identity to compare, as a pipe on Windows has none."""
    with suppress(OSError):
        if (status := os.stat(file)).st_ino:
            return status
    return None


def widen_pipe(file: Any) -> None:
    """If it is a pipe, let the program at its other end run on while this one computes."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
