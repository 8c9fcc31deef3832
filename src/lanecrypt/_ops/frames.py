"""Letting go of the caller's memory when a call fails."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def lets_go_on_error(call: Callable[P, T]) -> Callable[P, T]:
    """A traceback keeps its frames' variables. Ours hold derived keys, and views that stop an mmap from closing."""

    @functools.wraps(call)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return call(*args, **kwargs)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)
            raise

    return guarded
