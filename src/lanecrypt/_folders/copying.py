"""`encrypt_folder` and `decrypt_folder`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from functools import partial

from .._errors import Error, naming
from .._files.folders import Draft, ignore, listing, make_folder, new_folder, place_of
from .._files.locations import reading
from .._messages.files import write_fully
from .._messages.formats import reader_for, reporting, writer_for
from .._messages.pipeline import pipe
from .._messages.stored import PlainFile
from .._public import public
from .._runtime import NOTHING, Device
from .._runtime.placement import place
from ..typing import Data, DecryptionKey, DeviceLike, EncryptionKey, PathLike
from .manifest import checked_path
from .sealed import FolderWriter, SealedFolder, key_file_format


@public
def encrypt_folder(
    source: PathLike, target: PathLike, key: EncryptionKey, *, context: Data | str = b"",
    device: DeviceLike | None = None,
) -> None:  # fmt: skip
    """Encrypt every file under `source` into a new folder, which appears only once it is complete.

    Each is a path or a URL, and links are followed. Only one small file depends on `key`, so `rekey` is instant.
    """
    seal_folder(source, target, key, context, device)


def seal_folder(
    source: PathLike, target: PathLike, key: object, context: object, device: object, sync: bool = False,
    advance: Callable[[int], object] = ignore,
) -> None:  # fmt: skip
    format_ = key_file_format(writer_for, key, context)
    chosen, folder = place(device, NOTHING), place_of(source, "source")
    found = listing(folder)
    for path in *found.sizes, *found.empty_folders:
        checked_path(path)
    with new_folder(place_of(target, "target"), folder, sync) as draft:
        writer = FolderWriter(draft)
        writer.manifest.empty_folders = found.empty_folders
        for path, size in found.sizes.items():
            with (
                naming(folder / path),
                reading(folder / path, pipes=False) as file,
                writer.member(path, size, path in found.executable) as (payload, take),
                chosen.queue() as queue,
            ):
                pipe(queue, PlainFile(file).bytes[:size], payload.sealer(queue), reporting(take, advance))
                if PlainFile(file).size != size:
                    raise Error("its size changed while the folder was being encrypted")
        writer.finish(format_)


@public
def decrypt_folder(
    source: PathLike, target: PathLike, key: DecryptionKey, *, names: Iterable[str] | None = None,
    context: Data | str = b"", device: DeviceLike | None = None,
) -> None:  # fmt: skip
    """Decrypt what `encrypt_folder` wrote into a new folder, which appears only once all of it is verified.

    With `names`, which are relative paths, only those files are read.
    """
    open_folder(source, target, key, names, context, device)


def open_folder(
    source: PathLike, target: PathLike, key: object, names: Iterable[str] | None, context: object, device: object,
    sync: bool = False, advance: Callable[[int], object] = ignore,
) -> None:  # fmt: skip
    format_ = key_file_format(reader_for, key, context)
    chosen, folder = place(device, NOTHING), place_of(source, "source")
    sealed = SealedFolder.unlock(folder, format_)
    paths = chosen_names(sealed.paths, names, "the folder has no file")
    with new_folder(place_of(target, "target"), folder, sync) as draft:
        for path in sealed.manifest.empty_folders if names is None else ():
            make_folder(draft.place / path)
        copy_out(sealed, paths, draft, chosen, advance)


def copy_out(
    sealed: SealedFolder, paths: Iterable[str], draft: Draft, device: Device, advance: Callable[[int], object] = ignore
) -> None:
    for path in paths:
        with ExitStack() as stack:
            member, queue = sealed.open(path, stack), stack.enter_context(device.queue())
            file = stack.enter_context(draft.file(path, sealed.manifest.files[path].executable))
            with naming(sealed.place / path):
                member.pipe(queue, reporting(partial(write_fully, file), advance))


def chosen_names(present: Collection[str], names: Iterable[str] | None, complaint: str) -> list[str]:
    """What a `names=` argument asks for, each once."""
    if isinstance(names, str | bytes):
        raise TypeError(f"names must be a list of names; for just one, pass [{names!r}]")
    wanted, known = [*dict.fromkeys(present if names is None else names)], {*present}
    if absent := [name for name in wanted if name not in known]:
        more = f", nor {len(absent) - 1} more of those names" if absent[1:] else ""
        raise ValueError(f"{complaint} {absent[0]!r}{more}")
    return wanted
