"""Folders on a disk or behind a URL: what they hold, and new ones that appear only when they are complete."""

from __future__ import annotations

import errno
import os
import pathlib
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple, TypeAlias

from .atomic import blamed_on, draft_name, sync_each, sync_name
from .locations import is_name, locate, writing
from .remote import Remote

Place: TypeAlias = pathlib.Path | Remote
"""Either can be joined to a relative path with `/`, and given to `reading` and `writing`."""
Found: TypeAlias = os.DirEntry[str] | OSError | ValueError
"""A regular file, or an error that names what is there instead."""


class Listing(NamedTuple):
    """By relative path, with / between the parts."""

    sizes: dict[str, int]
    executable: set[str]
    empty_folders: list[str]


def place_of(name: object, role: str = "folder") -> Place:
    if not is_name(name):
        raise TypeError(f"{role} must be a path or a URL, not {type(name).__name__}")
    if not (found := locate(name)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), found)  # pathlib would take it for ".".
    return pathlib.Path(found) if isinstance(found, str) else found


def is_folder(name: object) -> bool:
    """Opening a name tells what is wrong with one that cannot be examined."""
    with suppress(OSError):
        if is_name(name):
            place = place_of(name)
            return place.is_dir() if isinstance(place, pathlib.Path) else place.details()["type"] == "directory"
    return False


def listing(folder: Place) -> Listing:
    """All that is under it. Links are followed, since a snapshot in Hugging Face's cache is made of them."""
    if isinstance(folder, Remote):
        return Listing(folder.sizes(), set(), [])
    found, start = Listing({}, set(), []), len(os.path.join(folder, ""))

    def relative(path: str) -> str:
        return path[start:].replace(os.sep, "/")

    for path, file in walk(str(folder), lambda empty: found.empty_folders.append(relative(empty))):
        if isinstance(file, Exception):
            raise file
        name, status = relative(path), file.stat()
        found.sizes[name] = status.st_size
        if status.st_mode & stat.S_IXUSR:
            found.executable.add(name)
    return found


def ignore(news: object) -> None:
    """The callback of a caller that does not follow the work."""


def walk(top: str, on_empty: Callable[[str], object] = ignore) -> Iterator[tuple[str, Found]]:
    """The paths under a folder, depth first, in the order of each name's bytes. Links are followed.

    It opens only folders, and goes on after an error. `on_empty` is given each empty folder below the top.
    """
    above: dict[tuple[int, int], list[os.DirEntry[str]]] = {}
    try:
        above[_identity(os.stat(top))] = _entries(top)
    except OSError as error:
        yield top, error
    while above:
        rest = next(reversed(above.values()))
        while rest:
            entry = rest.pop()
            try:
                if entry.is_file(follow_symlinks=False) or stat.S_ISREG((status := _followed(entry)).st_mode):
                    yield entry.path, entry
                    continue
                if not stat.S_ISDIR(status.st_mode):
                    raise ValueError(f"{entry.path} is a pipe, a socket or a device, and not a file")
                if _identity(status) in above:
                    raise ValueError(f"{entry.path} is a link to a folder that holds it")
                rest = above[_identity(status)] = _entries(entry.path)
                if not rest:
                    on_empty(entry.path)
            except (OSError, ValueError) as error:
                yield entry.path, error
        above.popitem()


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """The first comes last, so that each can be dropped once it is used."""
    encoding, errors = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name.encode(encoding, errors), reverse=True)


def _followed(entry: os.DirEntry[str]) -> os.stat_result:
    """On Windows, the entry's own `stat` has no identity."""
    try:
        return os.stat(entry)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP) and entry.is_symlink():
            raise FileNotFoundError(errno.ENOENT, "it is a link to nothing", entry.path) from None
        raise


def make_folder(folder: Place) -> None:
    """With those above it. A store that has no folders needs none."""
    if isinstance(folder, pathlib.Path):
        folder.mkdir(parents=True, exist_ok=True)
    elif not folder.speaks("s3"):  # There it would make a bucket.
        with folder.blamed():
            folder.system.makedirs(folder.path, exist_ok=True)


def remove(file: Place) -> None:
    if isinstance(file, pathlib.Path):
        file.unlink()
    else:
        with file.blamed():
            file.system.rm_file(file.path)


class Draft:
    """A folder that is being written."""

    def __init__(self, place: Place) -> None:
        self.place, self.names = place, set[str]()

    def file(self, name: str, executable: bool = False) -> AbstractContextManager[Any]:
        self.names.add(name)
        make_folder(self.place / name.rpartition("/")[0])
        if isinstance(place := self.place / name, Remote):
            return writing(place)
        # Exclusively, since a file system may take two of the names for one.
        return open(place, "xb", opener=lambda path, flags: os.open(path, flags, 0o777 if executable else 0o666))


def new_folder(target: Place, source: Place, sync: bool = False) -> AbstractContextManager[Draft]:
    """It must be absent or empty, and outside the source. Behind a URL each file appears as it is completed."""
    if isinstance(target, pathlib.Path) and isinstance(source, pathlib.Path):
        inside = target.resolve().is_relative_to(source.resolve())
    else:
        inside = f"{target}/".startswith(f"{str(source).rstrip('/')}/")
    if inside:
        raise ValueError(f"{target} is the folder that is being read, or lies inside it; write to another place")
    try:
        taken = any(target.iterdir()) if isinstance(target, pathlib.Path) else bool(target.sizes())
    except (FileNotFoundError, NotADirectoryError) as error:
        taken = isinstance(error, NotADirectoryError)
    if taken:
        raise FileExistsError(
            errno.EEXIST, "it exists and is not an empty folder; remove it, or name another", str(target)
        )
    return _uploaded(target) if isinstance(target, Remote) else renamed_to(target, sync)


@contextmanager
def _uploaded(target: Remote) -> Iterator[Draft]:
    draft = Draft(target)
    try:
        yield draft
    except BaseException:
        for name in draft.names:
            with suppress(OSError):
                remove(target / name)
        raise


@contextmanager
def renamed_to(target: pathlib.Path, sync: bool, replacing: bool = False) -> Iterator[Draft]:
    """A draft beside the target, which takes its name if the block succeeds, and its permissions if it exists."""
    real = target.resolve()
    draft, earlier = real.with_name(draft_name()), real.with_name(draft_name())
    try:
        with blamed_on(str(target)):
            if real.exists() and (real.is_mount() or real.samefile(os.curdir)):
                raise OSError(errno.EBUSY, "a mount point or the current folder cannot be replaced whole")
            draft.mkdir()
            if real.exists():
                shutil.copymode(real, draft)
        yield Draft(draft)
        if sync:
            sync_each(draft.rglob("*"))
        with blamed_on(str(target)):
            if replacing:
                real.rename(earlier)
            elif os.name == "nt" and real.exists():  # Elsewhere, a rename replaces an empty folder.
                real.rmdir()
            draft.rename(real)
        if sync:
            sync_name(real)
        shutil.rmtree(earlier, ignore_errors=True)
    finally:
        if earlier.exists() and not real.exists():
            earlier.rename(real)
        shutil.rmtree(draft, ignore_errors=True)
