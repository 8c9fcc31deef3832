"""Timing a call: whole, and in its parts."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from time import perf_counter
from typing import Any

from .._runtime import Queue
from .._runtime.device import OBSERVERS

_MOST_RUNS = 2000
_PARTS = {
    "launch": "kernel",
    "transfer": "transfer",
    "upload": "transfer",
    "download": "transfer",
    "allocate": "allocation",
    "fill": "allocation",
    "free": "allocation",
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    """The median of the warm runs."""
    runs: int
    first_seconds: float
    """The run before those, which loads or compiles kernels."""
    result: Any


@dataclass(frozen=True)
class Lap:
    """What a call returns if only a part of it counts, which it has timed itself."""

    seconds: float
    result: Any


def timed(call: Callable[[], Any], wait: Callable[[], None], budget: float) -> Timing:
    """After one run to warm up, repeat a call until `budget` seconds are spent."""
    times: list[float] = []
    spent = 0.0
    wait()
    while len(times) < 2 or (spent < budget and len(times) <= _MOST_RUNS):
        result = None  # Freeing the last result is no part of this call, and lets it reuse the memory.
        start = perf_counter()
        result = call()
        wait()
        seconds = perf_counter() - start
        spent += seconds if times else 0
        if isinstance(result, Lap):
            seconds, result = result.seconds, result.result
        times.append(seconds)
    return Timing(median(times[1:]), len(times) - 1, times[0], result)


@dataclass(frozen=True)
class Parts:
    """Seconds that a call spends on each thing when every step is waited for, so that none overlaps another."""

    ran_on: str
    delegated: bool
    """Whether it launched none of our kernels, and so was OpenSSL's work."""
    kernel: float
    transfer: float
    allocation: float
    """This includes wiping and freeing."""


class _Stopwatch:
    def __init__(self) -> None:
        self.spent: dict[tuple[str, str], float] = defaultdict(float)
        self._thread, self._lock = threading.local(), threading.Lock()

    def observe(self, queue: Queue) -> None:
        for method, part in _PARTS.items():
            setattr(queue, method, self._around(getattr(queue, method), queue, part))

    def _around(self, method: Callable[..., Any], queue: Queue, part: str) -> Callable[..., Any]:
        def measured(*arguments: Any, **options: Any) -> Any:
            if getattr(self._thread, "is_timing", False):  # One step is made of others.
                return method(*arguments, **options)
            queue.wait()
            self._thread.is_timing, start = True, perf_counter()
            try:
                result = method(*arguments, **options)
                queue.wait()
            finally:
                self._thread.is_timing = False
            with self._lock:
                self.spent[part, queue.device.id] += perf_counter() - start
            return result

        return measured

    def parts(self) -> Parts:
        """A CPU that only expands keys for a GPU does not count as running the kernels."""
        kernels = {device: seconds for (part, device), seconds in self.spent.items() if part == "kernel"}
        ran_on = max(kernels, key=lambda device: (device != "cpu", kernels[device]), default="cpu")
        transfer, allocation = (
            sum(seconds for (part, _), seconds in self.spent.items() if part == wanted)
            for wanted in ("transfer", "allocation")
        )
        return Parts(ran_on, not kernels, kernels.get(ran_on, 0.0), transfer, allocation)


def parts_of(call: Callable[[], Any], runs: int) -> Parts:
    """Those of the run with the median kernel time."""
    seen = []
    for _ in range(runs):
        stopwatch = _Stopwatch()
        OBSERVERS.append(stopwatch.observe)
        try:
            call()
        finally:
            OBSERVERS.remove(stopwatch.observe)
        seen.append(stopwatch.parts())
    return sorted(seen, key=lambda parts: parts.kernel)[runs // 2]
