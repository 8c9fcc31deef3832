"""From a kernel's Python definition to code that a device may run on user data."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable

from .._errors import DeviceError
from .._ir import KernelFunction, trace
from . import cache
from .base import Compiled, Device

_building = threading.RLock()
_on_trial: dict[Hashable, Compiled] = {}
"""Kernels whose check is running. Only the thread that holds the lock can reach them."""
_tried: set[Hashable] = set()


def _forget_other_threads() -> None:
    global _building
    _building = threading.RLock()
    _on_trial.clear()


if hasattr(os, "register_at_fork"):
    # Forking in the middle of a build would leave the compiler's own locks held in the child.
    os.register_at_fork(
        before=lambda: _building.acquire(),
        after_in_parent=lambda: _building.release(),
        after_in_child=_forget_other_threads,
    )


class Kernel:
    """A kernel function and its known-answer check.

    `check(device, *variant)` runs that variant on fixed input, and returns whether the answer is right.
    Newly compiled code is neither used nor cached until it has passed.
    """

    def __init__(self, function: KernelFunction, check: Callable[..., bool]) -> None:
        self.function, self.check = function, check

    def on(self, device: Device, *variant: Hashable) -> Compiled:
        return device.kernels.get((self.function, variant)) or self._build(device, variant)

    def _build(self, device: Device, variant: tuple[Hashable, ...]) -> Compiled:
        key, trial = (self.function, variant), (device, self.function, variant)
        with _building:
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
            name = cache.entry_name(compiler, source)
            cached = cache.load(name)
            code = cached or device.compile(program, source)
            compiled = device.load(program, code)
            if not cached:
                _on_trial[trial] = compiled
                try:
                    passed = self.check(device, *variant)
                    assert trial in _tried, f"the check of {program.name} did not run it"
                finally:
                    del _on_trial[trial]
                    _tried.discard(trial)
                if not passed:
                    raise DeviceError(
                        f"{program.name} gave a wrong answer in its self-check on {device.id} ({device.name}), "
                        "so it was not used; choose another device, and please report this"
                    )
                cache.save(name, code)
            device.kernels[key] = compiled
            return compiled
