"""Files that were already open when the process started.

A standard stream is used through its descriptor. Opened again by its name, it would have a position of its own, and
would reread or overwrite what other programs have read or written there.
"""

from __future__ import annotations

import io
import os
import select
from typing import Any

OWN_DESCRIPTORS = "/proc/self/fd"
_STANDARD = {
    name: number
    for number, stream in enumerate(("stdin", "stdout", "stderr"))
    for name in (f"/dev/{stream}", f"/dev/fd/{number}", f"{OWN_DESCRIPTORS}/{number}")
}


def names_descriptor(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith((*_STANDARD, "/dev/fd/", OWN_DESCRIPTORS))


def standard_descriptor(path: str | os.PathLike[str]) -> int | None:
    """0, 1 or 2, if the path is a name of a standard stream."""
    return _STANDARD.get(os.fspath(path))


class BlockingFile(io.FileIO):
    """An unbuffered file that writes everything or raises, and waits even if its descriptor is non-blocking."""

    def readinto(self, buffer: Any) -> int:  # type: ignore[override, unused-ignore]
        while (count := super().readinto(buffer)) is None:
            select.select([self], [], [])
        return count

    def write(self, data: Any) -> int:
        whole = rest = memoryview(data)
        while rest.nbytes:
            if (count := super().write(rest)) is None:
                select.select([], [self], [])
            else:
                rest = rest.cast("B")[count:]
        return whole.nbytes
