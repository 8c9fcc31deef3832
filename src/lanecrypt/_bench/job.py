"""What a case is: a recipe that turns a size, a place for the data and a device into a call to time."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .._runtime import Device
from .stock import Home

MIB = 1 << 20
KEY = bytes(range(100, 132))
LOOP_ROWS = 20_000
"""The most rows that a peer takes one by one in Python."""


@dataclass(frozen=True)
class Setting:
    size: int
    home: Home
    device: Device | None
    cleanup: ExitStack
    """It is closed when the measurement is over."""

    def folder(self) -> Path:
        return Path(self.cleanup.enter_context(TemporaryDirectory(prefix="lanecrypt-bench-")))


@dataclass(frozen=True)
class Peer:
    """Another library's call for the same work, perhaps on less of it, or simpler work that sets a limit."""

    name: str
    call: Callable[[], object]
    size: int
    rows: int | None = None
    threads: int = 1
    waits: bool = False
    """Whether it is timed as our call is, with the wait for the device that has the data."""


@dataclass(frozen=True)
class Job:
    call: Callable[[], Any]
    is_right: Callable[[Any], bool]
    reference: str
    """What `is_right` compares the result with."""
    size: int
    rows: int | None = None
    peers: Sequence[Callable[[], Peer]] = ()
    """Each raises ImportError if its library is not installed. Of those with one name, the fastest counts."""
    in_this_process: bool = True


@dataclass(frozen=True)
class Case:
    name: str
    about: str
    prepare: Callable[[Setting], Job]
    largest: int | None = None
    """A cap on the size, on any device."""
    largest_on_gpu: int | None = None
    """A cap on a named GPU, where one thread has to do all the work."""
    host_only: bool = False


def samples(count: int, most: int = 64) -> list[int]:
    """Numbers below `count`: the first, the last, and one at random from each of many equal stretches."""
    stretches = min(count, most)
    spread = [random.randrange(count * i // stretches, count * (i + 1) // stretches) for i in range(stretches)]
    return sorted({0, count - 1, *spread})
