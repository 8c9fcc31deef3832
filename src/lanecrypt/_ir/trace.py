"""Turning a Python function into a program. Its signature alone says what a launch must give it."""

import dataclasses
import inspect
from collections.abc import Callable, Hashable, Iterator
from typing import Any, get_type_hints

from .control import inside
from .memory import Pointer, parameter
from .program import TRACING, Program, Target
from .words import Value, Word

KernelFunction = Callable[..., None]


def signature(kernel: KernelFunction) -> tuple[list[str], dict[str, Any]]:
    """The names of what picks a variant, and the type of each argument of a launch.

    A kernel is `kernel(target, *variant, /, *arguments)`. An argument is a Word, which has 64 bits, a kind of
    Pointer, or a dataclass of such things.
    """
    _, *rest = inspect.signature(kernel, eval_str=True).parameters.values()
    variant = [each.name for each in rest if each.kind is each.POSITIONAL_ONLY]
    return variant, {each.name: each.annotation for each in rest[len(variant) :]}


def _fields(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _declare(kind: Any) -> object:
    if kind in (Word, Value):
        return parameter("scalar")
    return kind.declare() if issubclass(kind, Pointer) else kind(*map(_declare, _fields(kind).values()))


def attributes(name: str, kind: Any) -> Iterator[str]:
    """Where the host's argument of this name holds each of the numbers that the kernel declares for it."""
    if kind in (Word, Value):
        yield name
    else:
        for field, inner in ({"address": Word, "size": Word} if issubclass(kind, Pointer) else _fields(kind)).items():
            yield from attributes(f"{name}.{field}", inner)


def trace(kernel: KernelFunction, target: Target, *variant: Hashable) -> Program:
    """Record what one variant of a kernel does."""
    program = Program(kernel.__name__, target)
    token = TRACING.set(program)
    try:
        for _ in "first item", "end of the items", "items for a group":  # See `share`.
            parameter("scalar")
        with inside(program):
            kernel(target, *variant, *map(_declare, signature(kernel)[1].values()))
    finally:
        TRACING.reset(token)
    return program
