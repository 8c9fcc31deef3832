"""From a kernel's Python definition to code that a device may run on user data."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from .._errors import DeviceError
from .._first_use import FIRST_USE
from .._ir import KernelFunction, trace
from . import cache
from .base import Compiled, Device

_CHECKS = "checks 2"
"""Part of each cache entry's name. Raise it when the checks get stricter, so that old entries face them too."""
_on_trial: dict[Hashable, Compiled] = {}
"""Kernels whose check is running. Only the thread that holds the lock can reach them."""
_tried: set[Hashable] = set()


class Kernel:
    """A kernel function and its known-answer check.

    `check(device, *variant)` runs that variant on fixed input, and returns whether the answer is right.
    Its input must reach every loop. Newly compiled code is neither used nor cached until it has passed.
    """

    def __init__(self, function: KernelFunction, check: Callable[..., bool]) -> None:
        self.function, self.check = function, check

    def on(self, device: Device, *variant: Hashable) -> Compiled:
        return device.kernels.get((self.function, variant)) or self._build(device, variant)

    def _build(self, device: Device, variant: tuple[Hashable, ...]) -> Compiled:
        key, trial = (self.function, variant), (device, self.function, variant)
        with FIRST_USE:
            if trial in _on_trial:
                _tried.add(trial)
                return _on_trial[trial]
            if key in device.kernels:
                return device.kernels[key]
            program = trace(self.function, device.target, *variant)
            if device.target.gpu and program.shared_size > device.target.shared_size:
                raise DeviceError(
                    f"{program.name} needs {program.shared_size} bytes of shared memory, but {device.id} has "
                    f'{device.target.shared_size}; pass device="cpu"'
                )
            source, compiler = device.print(program)
            name = cache.entry_name(_CHECKS, compiler, source)
            cached = cache.load(name)
            code = cached or device.compile(program, source)
            compiled = device.load(program, code)
            if not cached:
                try:
                    _on_trial[trial] = compiled
                    passed = self.check(device, *variant)
                    assert trial in _tried, f"the check of {program.name} did not run it"
                finally:
                    _on_trial.pop(trial, None)
                    _tried.discard(trial)
                if not passed:
                    raise DeviceError(
                        f"{program.name} gave a wrong answer in its self-check on {device.id} ({device.name}), "
                        "so it was not used; choose another device, and please report this"
                    )
                cache.save(name, code)
            device.kernels[key] = compiled
            return compiled
