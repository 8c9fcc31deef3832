"""Choosing the device for a call."""

from __future__ import annotations

from contextlib import suppress

from .._errors import DeviceError
from . import CPU, NOTHING, Device, Memory, cuda_device, find
from .backends.cuda_driver import ordinal_in_use
from .environment import setting
from .threads import thread_count

# Rough rates in bytes a second. They need only tell a clear win from a clear loss.
_AES_PER_THREAD = 6e9
_COPY_PER_THREAD, _BUS = 5e9, 18e9
_GPU_DELAY = 500e-6


def named_device(device: object) -> Device | None:
    """The device that the caller or LANECRYPT_DEVICE names, if either does."""
    if device is not None:
        return find(device)
    if not (name := setting("LANECRYPT_DEVICE")):
        return None
    try:
        return find(name)
    except DeviceError as error:
        raise DeviceError(f"LANECRYPT_DEVICE is {name!r}, but {error}") from None


def place(
    device: object, data: Memory, work: int = 0, moved: int = 0, serial: bool = False, out: Memory = NOTHING
) -> Device:
    """Where to do `work`, as Kernel.launch counts it. On a GPU, host data would have `moved` bytes cross the bus."""
    if device is not None or setting("LANECRYPT_DEVICE"):
        return named_device(device) or CPU
    if serial:
        return CPU
    if home := data.device or out.device:
        return home
    if work > _GPU_DELAY * _AES_PER_THREAD:
        threads = thread_count()
        on_gpu = _GPU_DELAY + moved / min(threads * _COPY_PER_THREAD, _BUS)
        if on_gpu < work / (threads * _AES_PER_THREAD) and (ordinal := ordinal_in_use()) is not None:
            with suppress(DeviceError):  # The process may use CUDA without having our CUDA support.
                if (gpu := cuda_device(ordinal)).can_take_work():
                    return gpu
    return CPU
