"""Row calls on Dask series."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

P, T = ParamSpec("P"), TypeVar("T")


def lazy_on_dask(call: Callable[P, T]) -> Callable[P, T]:
    return call
