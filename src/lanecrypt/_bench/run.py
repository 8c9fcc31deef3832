"""Planning the measurements, and making them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache

from .._errors import explain
from .._runtime import CPU, Device, find
from .clocks import Parts, parts_of, timed
from .job import Case, Job, Setting
from .stock import BytesHome, Home, Stock


@dataclass(frozen=True)
class Rate:
    """`size` bytes, in `rows` rows or tensors if there are several, took `seconds`."""

    size: int
    rows: int | None
    seconds: float
    bytes_per_second: float = field(init=False)
    rows_per_second: float | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "bytes_per_second", self.size / self.seconds)
        object.__setattr__(self, "rows_per_second", self.rows and self.rows / self.seconds)


@dataclass(frozen=True)
class PeerResult:
    name: str
    threads: int
    rate: Rate
    ratio: float
    """Our rate over this one."""


@dataclass
class Result:
    case: str
    device: str
    data: str
    """Where the input and the output lie: "host", "bytes", or a device."""
    framework: str
    call: Rate | None = None
    kernels: Rate | None = None
    parts: Parts | None = None
    runs: int = 0
    first_call_seconds: float | None = None
    verified_against: str | None = None
    peers: list[PeerResult] = field(default_factory=list)
    skipped: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class Measurement:
    case: Case
    size: int
    device: Device | None
    holder: Device | None
    """Where the data lies, or None for bytes objects."""


def _holders(device: Device | None, places: Sequence[str]) -> list[Device | None]:
    own = device.space if device else None
    if not places:
        return [own or CPU]
    return [(own or find("cuda")) if place == "resident" else CPU if place == "host" else None for place in places]


def plan(cases: list[Case], sizes: list[int], devices: list[Device | None], places: Sequence[str]) -> list[Measurement]:
    """With no `places`, each device gets data in its own memory."""
    measurements = []
    for case in cases:
        for size in sizes:
            for device in devices:
                caps = case.largest, case.largest_on_gpu if device and device.target.gpu else None
                capped = min([size, *filter(None, caps)])
                holders: list[Device | None] = [CPU] if case.host_only else _holders(device, places)
                measurements += [Measurement(case, capped, device, holder) for holder in holders]
    return list(dict.fromkeys(measurements))


class Bench:
    def __init__(self, budget: float, with_peers: bool) -> None:
        self._budget, self._with_peers, self._stock = budget, with_peers, Stock()
        self._home_on = cache(lambda device: Home(self._stock, device) if device else BytesHome(self._stock))

    def measure(self, measurement: Measurement) -> Result:
        """A failure is recorded in the result, so that the others are not lost."""
        home = self._home_on(measurement.holder)
        name = measurement.device.id if measurement.device else "auto"
        result = Result(measurement.case.name, name, home.place, home.framework)
        try:
            with ExitStack() as cleanup:
                job = measurement.case.prepare(Setting(measurement.size, home, measurement.device, cleanup))
                self._time(job, home, result)
                if self._with_peers and result.call:
                    result.peers = self._peers(job, home, result.call)
        except ImportError as error:
            result.skipped = explain(error)
        except Exception as error:
            result.error = explain(error)
        return result

    def _time(self, job: Job, home: Home, result: Result) -> None:
        with home.device.queue() as queue:
            timing = timed(job.call, queue.wait, self._budget)
        if not job.is_right(timing.result):
            result.error = f"the result differs from that of {job.reference}"
            return
        result.call, result.verified_against = Rate(job.size, job.rows, timing.seconds), job.reference
        result.runs, result.first_call_seconds = timing.runs, timing.first_seconds
        del timing
        if job.in_this_process:
            parts = result.parts = parts_of(job.call, 5 if result.runs >= 10 else 1)
            result.kernels = None if parts.delegated else Rate(job.size, job.rows, parts.kernel)

    def _peers(self, job: Job, home: Home, ours: Rate) -> list[PeerResult]:
        best: dict[str, PeerResult] = {}
        for make in job.peers:
            with suppress(ImportError):
                peer = make()
                with (home.device if peer.waits else CPU).queue() as queue:
                    rate = Rate(peer.size, peer.rows, timed(peer.call, queue.wait, self._budget).seconds)
                ratio = ours.bytes_per_second / rate.bytes_per_second
                if peer.name not in best or ratio < best[peer.name].ratio:
                    best[peer.name] = PeerResult(peer.name, peer.threads, rate, ratio)
        return list(best.values())
