"""Tensors that are asked for one after another are loaded many at a time.

A load has a fixed cost, and one tensor is too little to keep the disk, the bus and the cipher busy together.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._interop.arrays.libraries import Library
from .shards import Stored, load_all

_MOST_ON_HOST, _MOST_ON_GPU, _SHARE_OF_GPU = 256 << 20, 2 << 30, 32
_CONVINCING = 4
"""The fit at which reading ahead starts: the first two names, or three in a row elsewhere, or four near each other."""
_GROWTH = 64
"""It takes up to so many times what the run has come to."""
_NEAR = 16
"""A run goes on if it jumps no further, since threads take turns unevenly, and a layer's tensors come in any order."""


@dataclass
class _Order:
    """One in which the caller may be going through the names, with the run that suggests it."""

    names: Sequence[str]
    at: int = -1
    size: int = 0
    fit: int = 0

    def __post_init__(self) -> None:
        self._places = {name: at for at, name in enumerate(self.names)}

    def note(self, name: str, size: int, afresh: bool) -> None:
        step = self._places[name] - self.at
        if afresh or abs(step) > _NEAR:
            self.size = self.fit = 0
        self.at, self.size = self.at + step, self.size + size
        self.fit += 1 + (step == 1)


class _Held(NamedTuple):
    array: Any
    size: int
    place: tuple[Library, int]
    """With the stream that it was allocated on, which alone may reuse its memory safely."""


class ReadAhead:
    """Any thread may use it. An array is handed out once, and is the caller's own."""

    def __init__(self, tensors: Mapping[str, Stored], orders: Sequence[Sequence[str]], device: object) -> None:
        self._tensors, self._orders, self._device = tensors, [*map(_Order, orders)], device
        self._held: dict[str, _Held] = {}
        self._taken: set[str] = set()
        self._lock, self._failed = threading.Lock(), False

    def get(self, name: str, library: Library) -> Any:
        stored, place = self._tensors[name], (library, library.current_stream())
        with self._lock:
            if again := name in self._taken:
                self._taken.clear()
            self._taken.add(name)
            for order in self._orders:
                order.note(name, len(stored.entry.span), again)
            if name not in self._held and (others := self._next(library)):
                self._load([stored, *others], place)
            if (held := self._held.pop(name, None)) and held.place == place:
                return held.array
        return load_all([stored], library, self._device)[name]

    def _next(self, library: Library) -> list[Stored]:
        order, found = max(self._orders, key=lambda each: each.fit), list[Stored]()
        if self._failed or order.fit < _CONVINCING:
            return found
        most = min(gpu.memory_size // _SHARE_OF_GPU, _MOST_ON_GPU) if (gpu := library.gpu) else _MOST_ON_HOST
        room = min(_GROWTH * order.size, most - sum(each.size for each in self._held.values()))
        for at in range(order.at + 1, len(order.names)):
            if (name := order.names[at]) not in self._taken and name not in self._held:
                if (room := room - len(self._tensors[name].entry.span)) < 0:
                    break
                found.append(self._tensors[name])
        return found

    def _load(self, tensors: list[Stored], place: tuple[Library, int]) -> None:
        """Damage, a lack of memory or an odd dtype may concern only tensors that nobody will ask for."""
        self._failed = True
        with suppress(Exception):
            for stored, array in zip(tensors, load_all(tensors, place[0], self._device).values(), strict=True):
                self._held[stored.name] = _Held(array, len(stored.entry.span), place)
            self._failed = False
