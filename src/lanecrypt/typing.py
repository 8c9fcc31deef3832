"""The types of the public calls' arguments, for annotations. This imports no array or column library."""

from __future__ import annotations

from typing import Any, TypeAlias

Data: TypeAlias = Any
Rows: TypeAlias = Any
KeyLike: TypeAlias = Any
DeviceLike: TypeAlias = Any
