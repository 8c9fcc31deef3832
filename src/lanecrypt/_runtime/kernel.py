"""From a kernel's Python definition to code that a device may run on user data."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import cast

from .._errors import DeviceError
from .._first_use import FIRST_USE, once_property
from .._ir.trace import KernelFunction, attributes, signature, trace
from . import cache
from .device import Compiled, Device

_CHECKS = "checks 4"
"""Part of each cache entry's name. Raise it when the checks get stricter, so that old entries face them too."""
_on_trial: dict[Hashable, Compiled] = {}
"""Kernels whose check is running. Only the thread that holds the lock can reach them."""
_tried: set[Hashable] = set()


_BINDER = """
def {name}(_queue, _amount, _work, /, *, {variant}{arguments}):
    _variant = ({variant})
    _compiled = _queue.device.kernels.get((_function, _variant)) or _build(_queue.device, _variant)
    _queue.launch(_compiled, _amount, _work, ({values}), ({arguments}))
"""


class Kernel:
    """A kernel function and its known-answer check.

    `check(device, *variant)` runs that variant on fixed input, and returns whether the answer is right.
    Its input must reach every loop. Newly compiled code is neither used nor cached until it has passed.
    """

    def __init__(self, function: KernelFunction, check: Callable[..., bool]) -> None:
        self.function, self.check = function, check

    @once_property
    def launch(self) -> Callable[..., None]:
        """`launch(queue, amount, work, **arguments)` runs it on `amount` rows or bytes.

        `work` is their cost on a CPU, in bytes of AES. The arguments are the kernel's own, by name: an int for a
        Word, Memory for a Pointer, and for a dataclass any object with its fields. The function is written from
        the kernel's signature, so that Python itself checks the names, and a warm call does nothing else.
        """
        variant, arguments = signature(self.function)
        values = [path for name, kind in arguments.items() for path in attributes(name, kind)]
        lists = {"variant": variant, "arguments": [*arguments], "values": values}
        name, scope = self.function.__name__, {"__name__": __name__, "_function": self.function, "_build": self.build}
        exec(_BINDER.format(name=name, **{key: "".join(f"{x}, " for x in each) for key, each in lists.items()}), scope)
        return cast("Callable[..., None]", scope[name])

    def build(self, device: Device, variant: tuple[Hashable, ...]) -> Compiled:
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
