"""Parquet datasets: folders of files, perhaps partitioned into folders named COLUMN=VALUE."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import unquote

from .._files.folders import Place, walk


def data_files(folder: Place) -> list[str]:
    """The relative paths of the files that hold rows."""
    if not isinstance(folder, Path):
        return [name for name in folder.sizes() if _holds_rows(name)]
    found = []
    for path, file in walk(str(folder)):
        if _holds_rows(name := os.path.relpath(path, folder).replace(os.sep, "/")) or path == str(folder):
            if isinstance(file, Exception):
                raise file
            found.append(name)
    return found


def _holds_rows(relative: str) -> bool:
    """Summaries such as _metadata are left out: they hold each column's extreme values."""
    return not any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in relative.split("/"))


def partition_columns(relative: str) -> list[str]:
    return [unquote(part.partition("=")[0]) for part in relative.split("/")[:-1] if "=" in part]


def check_target(source: Place, target: Path) -> None:
    """Refuse to write a dataset where it would replace or join other data."""
    if isinstance(source, Path) and target.resolve().is_relative_to(source.resolve()):
        raise ValueError(f"the output {target} is the input, or is inside it; choose another name")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ValueError(f"{target} already exists; a dataset is written to a new or empty folder")
