"""The CUDA driver and compiler, loaded on first use."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from typing import Any

from .._errors import DeviceError

_LIBRARY = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_INSTALL = "pip install 'lanecrypt[cuda13]' (or cuda12, for a driver older than 580)"
_FORKED = (
    "CUDA cannot be used in a process that was forked after its parent used it; start workers with the "
    '"spawn" method, or pass device="cpu"'
)
_OUT_OF_MEMORY, _NOT_INITIALIZED = 2, 3
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


@cache
def _bindings() -> Any:
    try:
        ctypes.CDLL(_LIBRARY)
    except OSError:
        raise DeviceError(f'{_LIBRARY} did not load; install the NVIDIA driver, or pass device="cpu"') from None
    try:
        from cuda.bindings import driver
    except ImportError:
        raise DeviceError(f"CUDA support is not installed; {_INSTALL}") from None
    check(driver.cuInit(0))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)
    return driver


def driver() -> Any:
    """The cuda.bindings.driver module, initialised."""
    if _forked:
        raise DeviceError(_FORKED)
    return _bindings()


def check(reply: tuple[Any, ...]) -> Any:
    """The value in a driver call's reply."""
    status = reply[0]
    if not status:
        return reply[-1]
    if status == _OUT_OF_MEMORY:
        raise DeviceError('the GPU is out of memory; free some, or pass device="cpu"')
    raise DeviceError(_FORKED if status == _NOT_INITIALIZED else f"the CUDA driver reported {status.name}")


def ordinal_in_use() -> int | None:
    """The first GPU on which this process has a context already. Asking starts nothing."""
    try:
        library = ctypes.CDLL(_LIBRARY, mode=os.RTLD_NOLOAD)
    except (OSError, AttributeError):
        return None
    count, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    if _forked or library.cuDeviceGetCount(ctypes.byref(count)):
        return None
    for ordinal in range(count.value):
        if not library.cuDevicePrimaryCtxGetState(ordinal, ctypes.byref(flags), ctypes.byref(active)) and active:
            return ordinal
    return None


@cache
def compiler_version() -> str:
    try:
        from cuda.bindings import nvrtc

        return "NVRTC {}.{}".format(*nvrtc.nvrtcVersion()[1:])
    except (ImportError, RuntimeError, OSError) as error:
        raise DeviceError(f"NVRTC did not load; {_INSTALL}") from error


@cache
def supported_architectures() -> set[str]:
    compiler_version()
    from cuda.bindings import nvrtc

    return {f"sm_{number}" for number in nvrtc.nvrtcGetSupportedArchs()[1]}


def compile_cubin(source: str, architecture: str) -> bytes:
    """Machine code for an architecture such as "sm_90". This needs no GPU."""
    try:
        from cuda.core import Program, ProgramOptions  # Slow to import, and a warm cache never needs it.
    except ImportError:
        raise DeviceError(f"cuda-core is not installed; {_INSTALL}") from None
    try:
        return bytes(
            Program(source, "c++", ProgramOptions(arch=architecture, disable_warnings=True)).compile("cubin").code
        )
    except Exception as error:  # cuda-core does not export its exception classes.
        raise DeviceError(f"{compiler_version()} could not build a kernel for {architecture}: {error}") from error
