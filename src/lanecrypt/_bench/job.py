"""What a case is: a recipe that turns a size, a place for the data and a device into a call to time."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from .._runtime import Device
from .stock import Home

MIB = 1 << 20
KEY = bytes(range(100, 132))
LOOP_ROWS = 20_000
"""The most rows that a peer takes one by one in Python."""
_SAMPLES = 64


@dataclass(frozen=True)
class Setting:
    size: int
    home: Home
    device: Device | None
    cleanup: ExitStack
    """It is closed when the measurement is over."""


@dataclass(frozen=True)
class Peer:
    """Another library's call for the same work, perhaps on less of it."""

    name: str
    call: Callable[[], object]
    size: int
    rows: int | None = None
    threads: int = 1


@dataclass(frozen=True)
class Job:
    call: Callable[[], Any]
    is_right: Callable[[Any], bool]
    reference: str
    """What `is_right` compares the result with."""
    size: int
    rows: int | None = None
    peers: Sequence[Callable[[], Peer]] = ()
    """Each raises ImportError if its library is not installed."""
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
    peers_follow_data: bool = False
    """Whether its peers use resident data too. All others work on the host, wherever our data is."""


def samples(count: int) -> list[int]:
    """Numbers below `count`: the first, the last, and one at random from each of many equal stretches."""
    stretches = min(count, _SAMPLES)
    spread = [random.randrange(count * i // stretches, count * (i + 1) // stretches) for i in range(stretches)]
    return sorted({0, count - 1, *spread})
