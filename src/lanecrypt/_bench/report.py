"""Results as tables or as JSON."""

from __future__ import annotations

import json
import platform
from dataclasses import asdict

from rich import box
from rich.console import Console
from rich.table import Column, Table

import lanecrypt as lc

from .._runtime import CPU, Device
from .._runtime.threads import thread_count
from .limits import Limits
from .run import PeerResult, Rate, Result

_NOTES = (
    "rate: the public call, warm, median, with the wait for the device. Every result was verified.",
    "kernel, transfer, allocation: from another run that waits after each step, so they need not add up to the call.",
    "ratio: our rate over the peer's, so at 0.25 the same work takes us four times as long.",
)


def print_json(limits: dict[Device, Limits | None], results: list[Result]) -> None:
    devices = [
        {
            "id": device.id,
            "name": device.name,
            "shared_memory": device.target.shared_size,
            "limits": measured and asdict(measured),
        }
        for device, measured in limits.items()
    ]
    machine = {"lanecrypt": lc.__version__, "python": platform.python_version(), "cpu": CPU.name}
    report = {**machine, "threads": thread_count(), "devices": devices, "results": list(map(asdict, results))}
    print(json.dumps(report, indent=1))


def print_tables(limits: dict[Device, Limits | None], results: list[Result]) -> None:
    console = Console(markup=False, highlight=False, emoji=False, width=1000)
    if limits:
        console.print(_limits_table(limits), "", sep="")
    console.print(_results_table(results), "", sep="")
    notes = [*_NOTES, *["*: delegated to OpenSSL."] * any(each.parts and each.parts.delegated for each in results)]
    weak = {each.case for each in results if (each.verified_against or "").startswith("lanecrypt")}
    if weak:
        notes.append(
            f"No other implementation is installed for {', '.join(sorted(weak))}; checked against our CPU path."
        )
    console.print("\n".join(notes))


def _table(left: list[str], right: list[str], *last: str) -> Table:
    columns = [*map(Column, left), *(Column(name, justify="right") for name in right), *map(Column, last)]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def _limits_table(limits: dict[Device, Limits | None]) -> Table:
    table = _table(["device", "name"], ["copy", "bus", "logic", "lookups"] if any(limits.values()) else [])
    for device, measured in limits.items():
        name = device.name if device.target.gpu else f"{device.name}, {_threads(thread_count())}"
        rates = zip(asdict(measured).values(), ("B/s", "B/s", "/s", "/s"), strict=True) if measured else ()
        table.add_row(device.id, name, *(_scaled(rate, unit) for rate, unit in rates))
    return table


def _results_table(results: list[Result]) -> Table:
    figures = ["size", "rate", "rows", "call", "kernel", "transfer", "allocation", "kernel rate", "ratio"]
    table = _table(["case", "device", "data"], figures, "peer")
    for each in results:
        call, parts = each.call, each.parts
        device = each.device + (f": {parts.ran_on}" if parts and each.device == "auto" else "")
        labels = each.case, device + "*" * bool(parts and parts.delegated), each.data
        if not call:
            table.add_row(*labels, "", "FAILED" if each.error else "skipped", *[""] * 7, each.error or each.skipped)
            continue
        times = call.seconds, *((parts.kernel, parts.transfer, parts.allocation) if parts else (0, 0, 0))
        peers = "\n".join(_figure(peer.ratio) for peer in each.peers), "\n".join(map(_peer, each.peers))
        rates = _scaled(call.bytes_per_second, "B/s"), _scaled(call.rows_per_second, "/s")
        kernels = _main_rate(each.kernels) if each.kernels else "-"
        table.add_row(*labels, _size(call.size), *rates, *map(_duration, times), kernels, *peers)
    return table


def _peer(peer: PeerResult) -> str:
    threads = f" ({_threads(peer.threads)})" * (peer.threads > 1)
    return f"{peer.name}{threads}: {_main_rate(peer.rate)}, {_duration(peer.rate.seconds)}"


def _threads(count: int) -> str:
    return f"{count} thread{'s' * (count != 1)}"


def _main_rate(rate: Rate) -> str:
    """Short rows are counted, and all else is weighed."""
    short = rate.rows and rate.size < 100 * rate.rows
    return _scaled(rate.rows_per_second, " rows/s") if short else _scaled(rate.bytes_per_second, "B/s")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _scaled(value: float | None, unit: str) -> str:
    if not value:
        return "-"
    prefixes = ("", "k", "M", "G") if unit == "B/s" else ("", "k", "M", "G", "T")
    power = max(power for power in range(len(prefixes)) if value >= 1000**power or not power)
    return f"{_figure(value / 1000**power)} {(prefixes[power] + unit).strip()}"


def _size(size: int) -> str:
    power = max(power for power in range(4) if size >= 0.995 * 1024**power)
    return f"{_figure(size / 1024**power)} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{_figure(seconds * scale)} {unit}" if seconds else "-"
