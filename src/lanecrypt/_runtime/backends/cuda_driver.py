"""The CUDA driver, loaded on first use."""

from __future__ import annotations

import ctypes
import os
from typing import Any

from ..._errors import DeviceError
from ..._first_use import once

INSTALL = "pip install 'lanecrypt[cuda13]' (or cuda12, for a driver older than 580)"
_LIBRARY = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_FORKED = (
    "CUDA cannot be used in a process that was forked after its parent used it; start workers with the "
    '"spawn" method, or pass device="cpu"'
)
_OUT_OF_MEMORY, _NOT_INITIALIZED, _DURING_CAPTURE = 2, 3, range(900, 909)
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


@once
def _bindings() -> Any:
    try:
        ctypes.CDLL(_LIBRARY)
    except OSError:
        raise DeviceError(f'{_LIBRARY} did not load; install the NVIDIA driver, or pass device="cpu"') from None
    try:
        from cuda.bindings import driver
    except ImportError:
        raise DeviceError(f"CUDA support is not installed; {INSTALL}") from None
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
    if status in _DURING_CAPTURE:
        raise not_capturable(f"the driver reported {status.name}")
    raise DeviceError(_FORKED if status == _NOT_INITIALIZED else f"the CUDA driver reported {status.name}")


def not_capturable(reason: str) -> DeviceError:
    return DeviceError(f"this call cannot be captured in a CUDA graph, since {reason}; make it outside the capture")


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
