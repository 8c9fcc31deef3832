"""Which files of a folder hold a model, by Hugging Face's habits."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from .._files.key_files import text_of
from .._files.strict_json import ObjectParser

SUFFIX, INDEX = ".safetensors", ".index.json"
MOST_INDEX_BYTES = 100_000_000

_ANY_INDEX = re.compile(r".*\.safetensors\.index(\.[^/]+)?\.json")
"""A variant, such as fp16, is named before the last dot."""


def candidates(paths: Sequence[str], inside: str) -> list[str]:
    """One index, or else the shards. `inside` names a subfolder, a safetensors file or an index."""
    if not isinstance(inside, str):
        raise TypeError(f"inside must be a relative path as str, not {type(inside).__name__}")
    if (inside := posixpath.normpath(inside)) in paths:
        if not (inside.endswith(SUFFIX) or _ANY_INDEX.fullmatch(inside)):
            raise ValueError(f"{inside} is neither a {SUFFIX} file nor the index of some")
        return [inside]
    # macOS leaves a file named ._NAME beside each, on a disk or in an archive.
    visible = [path for path in paths if not posixpath.basename(path).startswith(".")]
    here = [path for path in visible if (posixpath.dirname(path) or ".") == inside]
    indexes = [path for path in here if path.endswith(SUFFIX + INDEX)]
    if indexes[1:]:
        raise ValueError(f"the folder has both {indexes[0]} and {indexes[1]}; choose one with inside=")
    if found := indexes or [path for path in here if path.endswith(SUFFIX)]:
        return found
    others = sorted({posixpath.dirname(path) or "." for path in visible if path.endswith(SUFFIX)})
    hint = f"; there are some in {', '.join(others[:5])}, which inside= can choose" if others else ""
    raise ValueError(f"there is no {SUFFIX} file in {'the folder' if inside == '.' else inside}{hint}")


def weight_map(index: bytes, subfolder: str) -> dict[str, str]:
    """The path of each tensor's shard."""
    found = ObjectParser(text_of(index), "the index").fields().get("weight_map")
    if not (found and isinstance(found, dict) and all(isinstance(path, str) for path in found.values())):
        raise ValueError("the index has no weight_map from the names of tensors to those of files")
    return {name: posixpath.join(subfolder, path) for name, path in found.items()}
