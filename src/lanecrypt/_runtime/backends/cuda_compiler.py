"""NVRTC, loaded on first use. It needs no GPU."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..._errors import DeviceError
from ..._first_use import once
from .cuda_driver import INSTALL

_OLDEST = 70
"""Kernels take their keys as a __grid_constant__ parameter, which older cards lack."""


@once
def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise DeviceError(f"NVRTC did not load; {INSTALL}") from error
    return nvrtc


def compiler_version() -> str:
    return "NVRTC {}.{}".format(*_nvrtc().nvrtcVersion()[1:])


def knows_clmad() -> bool:
    """A card's data can still be copied where NVRTC is missing, so that is no error here."""
    with suppress(DeviceError):
        return tuple(_nvrtc().nvrtcVersion()[1:]) >= (13, 3)
    return False


def check_builds_for(capability: int, driver_version: int) -> None:
    """Raise unless NVRTC can make code for a card such as 90, that a driver such as 13000 can load."""
    known, major = _nvrtc().nvrtcGetSupportedArchs()[1], _nvrtc().nvrtcVersion()[1]
    older = "install 'lanecrypt[cuda12]' in place of cuda13, or pass device=\"cpu\""
    if capability < _OLDEST:
        raise DeviceError(f'this GPU is sm_{capability}, and the kernels need sm_{_OLDEST} or later; pass device="cpu"')
    if capability not in known:
        advice = older if capability < min(known) else 'upgrade NVRTC, or pass device="cpu"'
        raise DeviceError(f"{compiler_version()} does not build for this GPU, which is sm_{capability}; {advice}")
    if driver_version // 1000 < major:
        raise DeviceError(f"{compiler_version()} is too new for this driver; upgrade the driver, {older}")


def compile_cubin(source: str, architecture: str) -> bytes:
    """Machine code for an architecture such as "sm_90"."""
    nvrtc, options = _nvrtc(), [f"--gpu-architecture={architecture}".encode(), b"--disable-warnings"]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status:
            nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1]))
            reason = f"{status.name} {log[:-1].decode(errors='replace')}"
            raise DeviceError(f"{compiler_version()} could not build a kernel for {architecture}: {reason}")
        nvrtc.nvrtcGetCUBIN(program, code := bytearray(nvrtc.nvrtcGetCUBINSize(program)[1]))
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
