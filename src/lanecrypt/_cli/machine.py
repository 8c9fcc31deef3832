"""`lanecrypt devices` and `lanecrypt selftest`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated, Any

import typer

import lanecrypt as lc
from lanecrypt import hazmat

from .._algorithms import CIPHERS, HASHES, respelled
from .._algorithms.aes.cores import aes_path
from .._algorithms.answers import Answer
from .._algorithms.gcm.ghash import ghash_path
from .._errors import explain
from .._runtime import BACK_ENDS, Device, find
from .._runtime.backends.cuda import CudaDevice
from .._runtime.backends.cuda_compiler import compiler_version
from .._runtime.threads import thread_count
from .common import DeviceOption, warn

_NOTABLE_FEATURES = "aes", "vaes", "pclmul", "vpclmulqdq", "sha", "sha2", "neon", "avx2", "avx512f"
_ROWS = 3

Checks = Iterator[tuple[str, Callable[[], bool]]]
"""The name of a call, and a test of it."""


def devices(
    device: Annotated[
        str | None, typer.Option("--device", metavar="NAME", help="List only this one, and fail if it is not there.")
    ] = None,
) -> None:
    """List the devices and how each does AES and GHASH, and for each back end that has none, why."""
    if device is not None:
        find(device).check_usable()
        return print(_line(find(device)))
    for back_end, listing in BACK_ENDS.items():
        try:
            lines = [_line(each) for each in listing()]
        except lc.DeviceError as error:
            lines = [f"{back_end:10}not available: {explain(error)}"]
        print("\n".join(lines or [f"{back_end:10}not available: its driver shows no device"]))


def _line(device: Device) -> str:
    try:
        device.check_usable()
    except lc.DeviceError as error:
        return f"{device.id:10}{device.name}; not available: {explain(error)}"
    return f"{device.id:10}{device.name}; {_details(device)}; {_paths(device)}"


def _details(device: Device) -> str:
    target = device.target
    if not target.gpu:
        features = [name for name in _NOTABLE_FEATURES if name in target.features]
        return ", ".join([f"{thread_count()} thread(s)", *features])
    compiler = f"{device.architecture}, {compiler_version()}, " if isinstance(device, CudaDevice) else ""
    return f"{compiler}{target.shared_size >> 10} KiB of shared memory"


def _paths(device: Device) -> str:
    in_use = f"AES: {aes_path(device.target)}; GHASH: {ghash_path(device.target)}"
    if isinstance(device, CudaDevice) and device.has_fast_clmad and "clmad" not in device.target.features:
        return f"{in_use} (clmad is faster: install lanecrypt[cuda13] with nvidia-cuda-nvrtc 13.3 or later)"
    return in_use


def selftest(
    algorithms: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ALGORITHM]...", help="Names, or patterns such as 'aes-*'. Default: all."),
    ] = None,
    device: DeviceOption = None,
) -> None:
    """Check every hash and cipher against published answers, on every device.

    The first run compiles every kernel, which takes minutes on a GPU.
    """
    tests, failures = _chosen(algorithms or ["*"]), 0
    ids = [find(device).id] if device else [each.id for each in lc.devices()]
    for device_id in ids:
        for name, checks in tests:
            fault = _first_fault(check for each in checks for check in each(device_id))
            failures += fault is not None
            print(f"{device_id:10}{name:22}{f'FAILED: {fault}' if fault else 'ok'}", flush=True)
    if failures:
        warn(f"{failures} of {len(ids) * len(tests)} self-tests failed; do not use those algorithms on those devices")
        raise typer.Exit(1)
    print(f"All {len(ids) * len(tests)} self-tests passed.")


def _chosen(patterns: list[str]) -> list[tuple[str, list[Callable[[str], Checks]]]]:
    tests: dict[str, list[Callable[[str], Checks]]] = {}
    for algorithms, checks in (HASHES.values(), _hash_checks), (CIPHERS.values(), _cipher_checks):
        for answer in (answer for algorithm in algorithms for answer in algorithm.answers):
            tests.setdefault(answer.algorithm, []).append(partial(checks, answer))
    names: list[str] = []
    for pattern in patterns:
        wanted = respelled(pattern) + "-*" * (pattern.lower() == "parsha256")
        if not (matches := [name for name in tests if fnmatchcase(name, wanted)]):
            raise ValueError(f"there is no self-test for {pattern!r}; choose from {', '.join(tests)}")
        names += matches
    return [(name, tests[name]) for name in dict.fromkeys(names)]


def _first_fault(checks: Checks) -> str | None:
    for call, is_right in checks:
        try:
            if not is_right():
                return f"{call} gave a wrong answer"
        except lc.Error as error:
            return f"{call}: {explain(error)}"
    return None


def _gives(expected: object, call: Callable[..., object], *arguments: Any, **options: Any) -> Callable[[], bool]:
    return lambda: call(*arguments, **options) == expected


def _hash_checks(answer: Answer, device: str) -> Checks:
    name, message, digest = answer.algorithm, answer.message, answer.result
    options = {"key": answer.key, "device": device}
    yield "digest", _gives(digest, lc.digest, message, name, **options)
    yield "digest_rows", _gives([digest] * _ROWS, lc.digest_rows, [message] * _ROWS, name, **options)


def _cipher_checks(answer: Answer, device: str) -> Checks:
    options = {"cipher": answer.algorithm, "key": answer.key, "iv": answer.iv, "aad": answer.aad, "device": device}
    # One key and one IV for all rows is refused in CTR and GCM.
    row_options = {**options, "iv": answer.iv and [answer.iv] * _ROWS}
    for verb, given, made in ("encrypt", answer.message, answer.result), ("decrypt", answer.result, answer.message):
        yield verb, _gives(made, getattr(hazmat, verb), given, **options)
        yield f"{verb}_rows", _gives([made] * _ROWS, getattr(hazmat, f"{verb}_rows"), [given] * _ROWS, **row_options)
