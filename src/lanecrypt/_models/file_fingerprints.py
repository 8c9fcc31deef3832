"""The fingerprint of the tensors in a safetensors file or a folder, plain or encrypted, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._algorithms.blake3.engine import BLAKE3
from .._errors import NEEDS_KEY, AuthenticationError, naming
from .._files.folders import Place, is_folder, listing, place_of
from .._files.locations import reading
from .._folders.sealed import CHECKPOINT, SealedFolder, key_file_format, looks_sealed
from .._interop.arrays.frameworks import library_for
from .._keys import fetched
from .._messages.chunked import Format
from .._messages.files import extent_of
from .._messages.formats import reader_for
from .._messages.pipeline import Consumer
from .._messages.stored import PlainFile, SealedFile
from .._runtime import NOTHING, Device
from .._runtime.placement import place
from .casting import digest_as, float_named, is_cast
from .contents import SpanDigests
from .fingerprints import Contents, Fingerprint, of_contents
from .safetensors import in_file_order
from .shards import Shard, is_plain, refuse_inside, shards_in, tensors_of
from .slices import load_slice

_NOT_PLAIN = "this is not a plain safetensors file; if it is an encrypted one, it needs its key"


def fingerprint_path(
    path: object, key: object, context: object, inside: str, dtype: object, device: Device | None,
    advance: Callable[[int], object] = int,
) -> Fingerprint:  # fmt: skip
    """A plain one passes with a key too. It reports the bytes that it reads."""
    format_ = None if (key := fetched(key)) is None else reader_for(key, context)
    with ExitStack() as stack:
        if not is_folder(path):
            refuse_inside(inside)
            shards = [Shard(_opened(stack.enter_context(reading(path, pipes=False)), format_, stack))]
        else:
            with closing(_folder(place_of(path), key, context)) as folder:
                shards = shards_in(folder, inside, stack)
        tensors = tensors_of(shards)
        forms, digests = found = Contents({}, {})
        for shard in shards:
            for name, digest in _digests(shard, device, advance):
                forms[name], digests[name] = (tensors[name].entry.dtype, tensors[name].entry.shape), digest
        if dtype is not None:
            cast, library = float_named(dtype), library_for("torch" if "torch" in str(type(dtype)) else "numpy", None)
            for name, (stored, shape) in forms.items():
                if is_cast(stored, cast):
                    part = partial(load_slice, tensors[name], library=library, device=device)
                    forms[name], digests[name] = (cast, shape), digest_as(cast, shape, part, device)
    return of_contents(found)


def _opened(file: Any, format_: Format | None, stack: ExitStack) -> PlainFile | SealedFile:
    if is_plain(file := extent_of(file)):
        return PlainFile(file)
    try:
        if format_:
            return stack.enter_context(closing(SealedFile.open(file, format_)))
    except AuthenticationError as error:
        if str(error) != NEEDS_KEY:
            raise
    raise ValueError(_NOT_PLAIN)


def _folder(folder: Place, key: object, context: object) -> SealedFolder | _Loose:
    if not (looks_sealed(sizes := listing(folder).sizes) or CHECKPOINT in sizes):
        return _Loose(folder, [*sizes], None if key is None else reader_for(key, context))
    if key is None:
        raise ValueError("this folder is encrypted, so it needs its key")
    return SealedFolder.unlock(folder, key_file_format(reader_for, key, context), sizes)


@dataclass(repr=False)
class _Loose:
    """A folder with no manifest."""

    place: Place
    paths: list[str]
    format_: Format | None

    def open(self, path: str, stack: ExitStack) -> PlainFile | SealedFile:
        file = stack.enter_context(reading(self.place / path, pipes=False))
        with naming(self.place / path):
            return PlainFile(file) if path.endswith(".json") else _opened(file, self.format_, stack)

    def close(self) -> None:
        self.format_ = None


def _digests(shard: Shard, device: Device | None, advance: Callable[[int], object]) -> Iterator[tuple[str, bytes]]:
    header, size, names = shard.header, shard.file.size, in_file_order(shard.header.entries)
    with naming(shard.label), place(device, NOTHING, BLAKE3.work(size), size).queue() as queue:
        contents = SpanDigests(queue, [header.place_of(header.entries[name]) for name in names])
        shard.file.pipe(queue, Consumer(lambda piece: advance(contents.take(piece))))
    return zip(names, contents.digests, strict=True)
