"""`rekey`, of a file or of a folder."""

from __future__ import annotations

import pathlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from .._errors import naming
from .._files.descriptors import names_descriptor
from .._files.folders import Place, ignore, is_folder, listing, place_of, renamed_to
from .._files.locations import is_name, reading, writing
from .._keys import fetched
from .._messages.chunked import Format
from .._messages.formats import is_for_age, reader_for, reporting, writer_for
from .._messages.pipeline import pipe
from .._messages.rekey import Resealer, replace
from .._messages.stored import PlainFile
from .._public import public
from .._runtime import NOTHING
from .._runtime.placement import place
from ..typing import Data, DecryptionKey, DeviceLike, EncryptionKey, PathLike
from .sealed import (
    CHECKPOINT,
    FILES,
    KEY_FILE,
    MANIFEST,
    FolderWriter,
    SealedFolder,
    checkpoint_format,
    key_file_format,
)


@public
def rekey(
    path: PathLike, old: DecryptionKey, new: EncryptionKey, *, context: Data | str = b"",
    new_context: Data | str | None = None, armor: bool | None = None, reencrypt: bool = False,
    device: DeviceLike | None = None,
) -> None:  # fmt: skip
    """Replace the file or folder at a path or a URL, atomically, with one that `new` opens. No plaintext is written.

    Of a folder only the key file is new, and from age to age only the header, unless you ask to `reencrypt`: so
    whoever could open an earlier copy can open this one. `context` is that of whichever side is Cobblestone, unless
    the new one has a `new_context`. Armor is kept from age to age, unless `armor` says otherwise.
    """
    change_keys(path, old, new, context, new_context, armor, reencrypt, device, ignore)


def change_keys(
    path: PathLike, old: object, new: object, context: object, new_context: object, armor: bool | None,
    reencrypt: bool, device: object, advance: Callable[[int], object],
) -> None:  # fmt: skip
    """It reports the bytes that it writes."""
    if not is_name(path) or names_descriptor(path):
        raise TypeError("rekey replaces a file, so it needs a path or a URL, and not a stream or an open file")
    old, new = fetched(old), fetched(new)
    only_new_has_one = is_for_age(old) and not is_for_age(new) and new_context is None
    if new_context is None:
        new_context = b"" if is_for_age(new) else context
    context, to_write = b"" if only_new_has_one else context, partial(writer_for, armored=bool(armor))
    if not is_folder(path):
        return replace(path, reader_for(old, context), to_write(new, new_context), armor, reencrypt, device, advance)
    folder = place_of(path)
    if CHECKPOINT in (sizes := listing(folder).sizes):
        if reencrypt or armor:
            raise ValueError("a checkpoint has no armor, and is encrypted anew only by loading it and saving it")
        reader, writer = checkpoint_format(old, context), checkpoint_format(new, new_context)
        with naming(folder / CHECKPOINT):
            return replace(folder / CHECKPOINT, reader, writer, False, True, "cpu", advance)
    reader, writer = key_file_format(reader_for, old, context), key_file_format(to_write, new, new_context)
    sealed = SealedFolder.unlock(folder, reader, sizes)
    if armor is None and is_for_age(new):
        with reading(folder / KEY_FILE) as file:
            armor = reader.is_armored(PlainFile(file).read(range(reader.lead)))
    if reencrypt:
        return _reencrypt(folder, sealed, writer, bool(armor), device, advance)
    with writing(folder / KEY_FILE, sync=True) as file:
        sealed.write_key_file(file, writer, bool(armor))


def _reencrypt(
    folder: Place, sealed: SealedFolder, format_: Format, armor: bool, device: object, advance: Callable[[int], object]
) -> None:
    if not isinstance(folder, pathlib.Path):
        raise ValueError("a folder behind a URL cannot be replaced at once; download it, and encrypt it anew there")
    if others := sorted({each.name for each in folder.iterdir()} - {KEY_FILE, MANIFEST, FILES}):
        raise ValueError(f"the whole folder would be replaced, and {others[0]} lost with it; move that out first")
    with renamed_to(folder, sync=True, replacing=True) as draft:
        writer = FolderWriter(draft)
        writer.manifest.empty_folders = sealed.manifest.empty_folders
        for path, member in sealed.manifest.files.items():
            with ExitStack() as stack:
                old, queue = sealed.open(path, stack), stack.enter_context(place(device, NOTHING).queue())
                fresh, take = stack.enter_context(writer.member(path, member.size, member.executable))
                with naming(sealed.place / path):
                    resealer = Resealer(old.payload.opener(queue), fresh.sealer(queue))
                    pipe(queue, old.chunks, resealer, reporting(take, advance))
        writer.finish(format_, armor)
