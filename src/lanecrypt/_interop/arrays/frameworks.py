"""The array library and the device that loaded tensors go to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._errors import DeviceError
from ..._first_use import library
from ..._runtime import DeviceInfo, find
from .libraries import NUMPY, CuPy, Jax, Library, Torch

_SPELLINGS = {"np": "numpy", "pt": "torch", "pytorch": "torch", "flax": "jax"}
"""Those of safetensors."""


def library_for(framework: object, to: object) -> Library:
    """With `to=None`, the library's own habit: the CPU for NumPy and PyTorch, the current device for the others."""
    framework = _SPELLINGS.get(framework, framework) if isinstance(framework, str) else framework
    if not isinstance(framework, str) or framework not in _FRAMEWORKS:
        raise ValueError(f"framework must be one of {', '.join(map(repr, _FRAMEWORKS))}, not {framework!r}")
    try:
        module = library(framework)
    except ImportError as error:
        raise ImportError(f"framework={framework!r} needs the {framework} package, which did not import") from error
    return _FRAMEWORKS[framework](module, to)


def _place(to: object) -> tuple[str, int | None]:
    """A kind of device that is present, and its index if one was given."""
    if not isinstance(to, str | DeviceInfo) and type(to).__module__ != "torch":
        raise TypeError(f'to must be a name such as "cpu" or "cuda:0", not {type(to).__name__}')
    kind, _, index = (to.id if isinstance(to, DeviceInfo) else str(to)).strip().lower().partition(":")
    if kind not in ("cpu", "cuda"):
        raise ValueError(f'tensors can be loaded to "cpu" or to "cuda:N", but not to {to!r}')
    find(to)
    return kind, int(index) if index else None


def _numpy(numpy: Any, to: object) -> Library:
    if to is not None and not str(getattr(to, "id", to)).strip().lower().startswith("cpu"):
        raise ValueError(f'NumPy arrays are on the CPU; for to={to!r}, pass framework="torch", "cupy" or "jax"')
    return NUMPY


def _torch(torch: Any, to: object) -> Library:
    if torch.version.hip and "cuda" in str(to).lower():
        raise DeviceError('this PyTorch is built for ROCm; load with to="cpu", and move the tensors yourself')
    kind, index = _place("cpu" if to is None else to)
    if kind == "cpu":
        return Torch(torch.device("cpu"))
    if not torch.cuda.is_available():
        raise DeviceError("this build of PyTorch cannot use CUDA")
    return Torch(torch.device("cuda", torch.cuda.current_device() if index is None else index))


def _cupy(cupy: Any, to: object) -> Library:
    kind, index = ("cuda", to.id) if isinstance(to, cupy.cuda.Device) else _place("cuda" if to is None else to)
    if kind == "cpu":
        raise ValueError('CuPy arrays are on a GPU; for to="cpu", pass another framework')
    return CuPy(cupy.cuda.Device(index).id)


def _jax(jax: Any, to: object) -> Library:
    if to is None or isinstance(to, jax.Device):
        with jax.ensure_compile_time_eval():
            return Jax(to or jax.device_put(0).device)
    kind, index = _place(to)
    try:
        present = jax.local_devices(backend=kind)
    except RuntimeError:
        present = []
    for device in present:
        if index is None or kind == "cpu" or device.local_hardware_id == index:
            return Jax(device)
    raise DeviceError(f"JAX cannot use {to!r} here")


_FRAMEWORKS: dict[str, Callable[[Any, object], Library]] = {
    "numpy": _numpy,
    "torch": _torch,
    "cupy": _cupy,
    "jax": _jax,
}
