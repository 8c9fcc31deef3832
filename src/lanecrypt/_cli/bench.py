"""`lanecrypt bench`."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Annotated

import typer

from .common import progress, warn

if TYPE_CHECKING:
    from .._runtime import Device


def _several(flag: str, metavar: str, text: str) -> object:
    return typer.Option(flag, flag[1:3], metavar=metavar, help=f"{text} Repeat it, or use commas.")


def bench(
    cases: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CASE]...", help="Algorithms, groups or patterns; see --list. Default: quick."),
    ] = None,
    device: Annotated[
        list[str] | None, _several("--device", "NAME", "A device, or auto for device=None. Default: cpu and CUDA's.")
    ] = None,
    size: Annotated[list[str] | None, _several("--size", "SIZE", "Such as 64, 1KB or 2GiB. Default: 64MiB.")] = None,
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="PLACE", help="host, resident, or bytes (with no out=). Default: each device's own."),
    ] = None,
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads, for us and for peers that have any.")] = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to repeat each call.")] = 0.1,
    shared_memory: Annotated[
        int | None, typer.Option(min=48, metavar="KIB", help="Cap a named GPU's shared memory, as on a smaller card.")
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="FEATURE", help="Do without clmad, or without banks or aes, which leaves AES bitsliced."),
    ] = None,
    peers: Annotated[bool, typer.Option(help="Time other libraries, and plain copies, reads and writes.")] = True,
    limits: Annotated[bool, typer.Option(help="Measure what each device can do at best.")] = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    list_cases: Annotated[bool, typer.Option("--list", help="Show the cases and groups, and stop.")] = False,
) -> None:
    """Measure speed through the public calls, and verify every result."""
    from .._bench import catalogue, report, run
    from .._bench.limits import limits_of

    if list_cases:
        lines = [(name, case.about) for name, case in catalogue.CASES.items()] + [*catalogue.GROUPS.items()]
        return print("\n".join(f"{name:30}{about}" for name, about in lines))
    if threads:
        os.environ.update(LANECRYPT_THREADS=str(threads), POLARS_MAX_THREADS=str(threads))
    if not {*(places := _items(data))} <= {"host", "resident", "bytes"}:
        raise ValueError("--data takes host, resident or bytes, or several with commas")
    chosen = catalogue.chosen(_items(cases) or ["quick"])
    sizes = [parse_size(each) for each in _items(size) or ["64MiB"]]
    devices = _devices(_items(device), shared_memory, {*_items(without)})
    measurements = run.plan(chosen, sizes, devices, places)
    measured = {each: limits_of(each) if limits else None for each in devices if each}
    runner, results = run.Bench(seconds, peers), []
    try:
        with progress("measuring", len(measurements), "cases") as advance:
            for measurement in measurements:
                results.append(runner.measure(measurement))
                advance(1)
    finally:  # After Ctrl-C, what was measured is still worth having.
        (report.print_json if as_json else report.print_tables)(measured, results)
    for failed in (failures := [each for each in results if each.error]):
        warn(f"{failed.case} on {failed.device}: {failed.error}")
    if failures:
        raise typer.Exit(1)


def _items(values: list[str] | None) -> list[str]:
    return [item.strip() for value in values or () for item in value.split(",") if item.strip()]


def parse_size(text: str) -> int:
    """KB and the like count in thousands. KiB, or K alone, counts in 1,024s."""
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) *(?:([kmg])(b|ib|)|b|)", text.lower())
    power = " kmg".index(match[2] or " ") if match else 0
    size = round(float(match[1]) * (1000 if match[3] == "b" else 1024) ** power) if match else 0
    if not size:
        raise ValueError(f"a size is one byte or more, written as 64, 1KB or 2GiB, but this one is {text!r}")
    return size


def _devices(names: list[str], shared_kib: int | None, without: set[str]) -> list[Device | None]:
    from .._runtime import devices, find

    if not without <= {"clmad", "banks", "aes"}:
        raise ValueError("--without takes clmad, banks or aes, or several with commas")

    def capped(device: Device) -> Device:
        room = min(shared_kib << 10, device.target.shared_size) if shared_kib else device.target.shared_size
        if room == device.target.shared_size and not without & device.target.features:
            return device
        return device.restricted(shared_size=room, features=device.target.features - without)

    names = names or [each.id for each in devices() if not each.id.startswith("opencl")]
    return [None if name == "auto" else capped(find(name)) for name in dict.fromkeys(names)]
