"""The fingerprint of the tensors in a safetensors file or a folder, plain or encrypted, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from .._algorithms.blake3.engine import BLAKE3
from .._errors import NEEDS_KEY, AuthenticationError, naming
from .._files.folders import Place, ignore, is_folder, listing, place_of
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
from .shards import Shard, Stored, is_plain, refuse_inside, shards_in, tensors_of
from .slices import load_slice

_NOT_PLAIN = "this is not a plain safetensors file; if it is an encrypted one, it needs its key"


def fingerprint_path(
    path: object, key: object, context: object, inside: str, dtype: object, device: Device | None,
    advance: Callable[[int], object] = ignore,
) -> Fingerprint:  # fmt: skip
    """A plain one passes with a key too. It reports the bytes that it reads."""
    format_ = None if (key := fetched(key)) is None else reader_for(key, context)
    with ExitStack() as stack:
        if not is_folder(path):
            refuse_inside(inside)
            shards = [Shard(_opened(stack.enter_context(reading(path, pipes=False)), format_, stack))]
        else:
            with closing(_folder(place_of(path), key, context, format_)) as folder:
                shards = shards_in(folder, inside, stack)
        tensors, cast = tensors_of(shards), None if dtype is None else float_named(dtype)
        library = library_for("torch" if "torch" in str(type(dtype)) else "numpy", None)
        forms, digests = found = Contents({}, {})
        for shard in shards:
            in_order = [tensors[name] for name in in_file_order(shard.header.entries)]
            for needs_cast, run in groupby(in_order, lambda each: is_cast(each.entry.dtype, cast)):
                if cast and needs_cast:
                    for each in run:
                        shape, part = each.entry.shape, partial(load_slice, each, library=library, device=device)
                        forms[each.name], digests[each.name] = (cast, shape), digest_as(cast, shape, part, device)
                        advance(len(each.entry.span))
                else:
                    for each, digest in _digests(shard, [*run], device, advance):
                        forms[each.name], digests[each.name] = (each.entry.dtype, each.entry.shape), digest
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


def _folder(folder: Place, key: object, context: object, format_: Format | None) -> SealedFolder | _Loose:
    if not (looks_sealed(sizes := listing(folder).sizes) or CHECKPOINT in sizes):
        return _Loose(folder, [*sizes], format_)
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


def _digests(
    shard: Shard, neighbours: Sequence[Stored], device: Device | None, advance: Callable[[int], object]
) -> Iterator[tuple[Stored, bytes]]:
    """In one pass, from the start of the chunk that holds the first."""
    spans = [shard.header.place_of(each.entry) for each in neighbours]
    whole = range(spans[0].start - spans[0].start % shard.file.unit, spans[-1].stop)
    with naming(shard.label), place(device, NOTHING, BLAKE3.work(len(whole)), len(whole)).queue() as queue:
        contents = SpanDigests(queue, spans, whole.start)
        shard.file.pipe(queue, Consumer(lambda piece: advance(contents.take(piece))), [whole])
    return zip(neighbours, contents.digests, strict=True)
