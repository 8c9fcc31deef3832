"""What every public call does at its edge."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable
from types import FunctionType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def public(call: Callable[P, T]) -> Callable[P, T]:
    """Keep torch.compile out of the call, which works on addresses, and keep the call's variables out of errors.

    A traceback keeps its frames' variables. Ours hold keys, and views that stop an mmap from closing. It also keeps
    what each frame's function closed over, which cannot be cleared, so no inner function may close over a key.
    """
    uncompiled: Callable[P, T] | None = None

    @functools.wraps(call)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        nonlocal uncompiled
        callers_own = sys.exception()
        try:
            if "torch._dynamo" not in sys.modules:
                return call(*args, **kwargs)
            uncompiled = uncompiled or sys.modules["torch"].compiler.disable(call)
            return uncompiled(*args, **kwargs)
        except BaseException as error:
            del args, kwargs
            _clear_frames(error, callers_own)
            raise

    return guarded


def public_methods(kind: type[T]) -> type[T]:
    """The same for each method that a caller can reach, in a class whose objects hold keys."""
    for name, member in [*vars(kind).items()]:
        if isinstance(member, FunctionType) and (name.endswith("__") or not name.startswith("_")):
            setattr(kind, name, public(member))
    return kind


def _clear_frames(error: BaseException | None, callers_own: BaseException | None) -> None:
    """Of the error, and of those before it that the call raised."""
    while error is not None and error is not callers_own:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
