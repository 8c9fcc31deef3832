"""The safetensors files of one model, open for reading: a lone file, or those of a folder."""

from __future__ import annotations

import posixpath
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from .._errors import AuthenticationError, naming
from .._files.folders import Place, place_of
from .._files.locations import reading
from .._folders.copying import chosen_names
from .._folders.sealed import SealedFolder, key_file_format
from .._interop.arrays.libraries import Library, Shape
from .._interop.arrays.tensors import c_strides
from .._keys import fetched
from .._layouts.picked import picked
from .._messages.chunked import Format
from .._messages.files import Extent, extent_of
from .._messages.formats import reader_for
from .._messages.stored import PlainFile, SealedFile
from .._runtime import NOTHING, Device, Memory, Queue
from .._runtime.placement import place
from . import safetensors
from .safetensors import Entry
from .shard_names import INDEX, MOST_INDEX_BYTES, SUFFIX, candidates, weight_map

Box = Sequence[range]
"""The indices that are wanted along each axis of an array."""

_LARGE = 16 << 20
"""A load of more keeps all the cores busy by itself, so running several at once would only multiply the buffers."""
_PLAIN = (
    "this is a plain safetensors file, which no key opens; "
    "load it with safetensors, or encrypt it with `lanecrypt encrypt`"
)


class Folder(Protocol):
    place: Place

    @property
    def paths(self) -> list[str]: ...

    def open(self, path: str, stack: ExitStack) -> PlainFile | SealedFile: ...


class Shard:
    def __init__(self, file: PlainFile | SealedFile, label: object = "", turn: threading.Lock | None = None) -> None:
        """Errors give the label. Large loads from shards that share a `turn` go one at a time."""
        self.file, self.label, self.turn = file, label, turn or threading.Lock()
        with naming(label):
            self.header = safetensors.read_header(file.read, file.size)

    def tensor(self, name: str) -> Stored:
        return Stored(name, self.header.entries[name], self)


@dataclass(slots=True)
class Stored:
    name: str
    entry: Entry
    shard: Shard

    @property
    def dtype(self) -> str | None:
        """As the array libraries call it."""
        return safetensors.DTYPES[self.entry.dtype][0]

    @property
    def shape(self) -> Shape:
        """That of its array, whose last axis counts 4-bit floats in pairs."""
        shape = self.entry.shape
        if self.entry.dtype != safetensors.PAIRED:
            return shape
        if shape[-1] % 2:
            raise TypeError(f"tensor {self.name!r} has rows of an odd number of 4-bit floats, which no array can hold")
        return (*shape[:-1], shape[-1] // 2)

    def empty(self, library: Library, shape: Shape | None = None) -> tuple[Any, Memory]:
        """An array for it, or for a part of that shape."""
        shape = self.shape if shape is None else shape
        try:
            if self.dtype is None:
                raise TypeError("its elements are not whole bytes")
            return library.empty(shape, self.dtype)
        except (TypeError, ValueError, AttributeError) as error:  # Each library has its own way to lack a dtype.
            fault = f"is {self.entry.dtype}, which cannot be loaded in {library.name}: {error}"
            raise TypeError(f"tensor {self.name!r} {fault}") from None


class Wanted(NamedTuple):
    """Bytes of a file, and where they go."""

    shard: Shard
    span: range
    sink: Memory
    needed: Sequence[range]

    @classmethod
    def of(cls, stored: Stored, target: Memory, box: Box | None = None) -> Wanted:
        span = stored.shard.header.place_of(stored.entry)
        if box is None or target.size in (0, len(span)):
            return cls(stored.shard, span, target, (span,))
        item_size = -(-safetensors.DTYPES[stored.entry.dtype][1] // 8)
        strides = c_strides((*stored.shape, item_size), 1)
        return cls(stored.shard, *picked(target, span.start, strides, [*box, range(item_size)]))


def fill(wanted: Iterable[Wanted], device: object) -> None:
    """In one pass over each file, unless spans overlap. A failure zeroes the targets of that pass."""
    passes: dict[Shard, list[list[Wanted]]] = defaultdict(list)
    for each in sorted((each for each in wanted if each.sink.size), key=lambda each: each.span.start):
        for one in passes[each.shard]:
            if one[-1].span.stop <= each.span.start:
                one.append(each)
                break
        else:
            passes[each.shard].append([each])
    for shard, rising in ((shard, one) for shard, all_ in passes.items() for one in all_):
        sinks, needed = [each.sink for each in rising], [span for each in rising for span in each.needed]
        turn = shard.turn if sum(map(len, needed)) > _LARGE else nullcontext()
        with turn, naming(shard.label), queue_for(device, sinks) as queue:
            shard.file.scatter(queue, [each.span for each in rising], sinks, needed)


def load_all(tensors: Iterable[Stored], library: Library, device: object) -> dict[str, Any]:
    made = [(stored, *stored.empty(library)) for stored in tensors]
    fill([Wanted.of(stored, memory) for stored, _, memory in made], device)
    return {stored.name: library.finish(array) for stored, array, _ in made}


def load_named(
    tensors: Mapping[str, Stored], names: Iterable[str] | None, library: Library, device: object
) -> dict[str, Any]:
    return load_all([tensors[name] for name in chosen_names(tensors, names, "the file has no tensor")], library, device)


def queue_for(device: object, memories: Sequence[Memory]) -> Queue:
    """Unless a device is named, the work runs on the one that has the most of these bytes."""
    sizes: Counter[Device | None] = Counter()
    for memory in memories:
        sizes[memory.device] += memory.size
    home, work = max(memories, key=lambda memory: sizes[memory.device], default=NOTHING), 2 * sizes.total()
    return place(device, home, work, work).queue(*memories)


def is_plain(file: Extent) -> bool:
    return safetensors.looks_plain(PlainFile(file).read(range(9)))


def _opened(file: Extent, format_: Format) -> SealedFile:
    try:
        return SealedFile.open(file, format_)
    except AuthenticationError:
        if not is_plain(file):
            raise
    raise AuthenticationError(_PLAIN)


def open_shards(path: object, key: object, context: object, inside: str, stack: ExitStack) -> list[Shard]:
    """Of an encrypted file or folder. They can be read until the stack is closed."""
    format_ = reader_for(key := fetched(key), context)
    try:
        file = stack.enter_context(reading(path, "path", pipes=False))
    except IsADirectoryError:
        pass
    else:
        refuse_inside(inside)
        return [Shard(stack.enter_context(closing(_opened(extent_of(file), format_))))]
    with closing(SealedFolder.unlock(place_of(path), key_file_format(reader_for, key, context))) as folder:
        return shards_in(folder, inside, stack)


def refuse_inside(inside: str) -> None:
    if inside:
        raise ValueError("inside= picks a part of a folder, and this is not one")


def shards_in(folder: Folder, inside: str, stack: ExitStack) -> list[Shard]:
    paths, listed = candidates(folder.paths, inside), dict[str, str]()
    if not paths[0].endswith(SUFFIX):
        index = folder.open(paths[0], stack)
        with naming(folder.place / paths[0]):
            listed = weight_map(index.read(range(min(index.size, MOST_INDEX_BYTES))), posixpath.dirname(paths[0]))
            for path in {*listed.values()} - {*folder.paths}:
                raise ValueError(f"it lists {path}, which the folder lacks")
            rival = paths[0].removesuffix(INDEX)
            if rival in folder.paths and rival not in listed.values() and posixpath.normpath(inside) != paths[0]:
                raise ValueError(f"{rival} lies beside it, and either may be out of date; choose one with inside=")
        paths = sorted({*listed.values()})
    turn = threading.Lock()
    shards = {path: Shard(folder.open(path, stack), folder.place / path, turn) for path in paths}
    for name, path in listed.items():
        if name not in shards[path].header.entries:
            raise ValueError(f"{shards[path].label} lacks {name!r}, which the index says that it holds")
    return [*shards.values()]


def tensors_of(shards: Sequence[Shard]) -> Mapping[str, Stored]:
    found: dict[str, Stored] = {}
    for shard in shards:
        for name in found.keys() & shard.header.entries.keys():
            both = f"{found[name].shard.label} and {shard.label} both hold {name!r}"
            raise ValueError(f"{both}, so they are not shards of one model; choose one with inside=")
        found.update(zip(shard.header.entries, map(shard.tensor, shard.header.entries), strict=True))
    return found


def metadata_of(shards: Sequence[Shard]) -> dict[str, str]:
    """Where shards disagree, the first one's counts."""
    return {key: value for shard in reversed(shards) for key, value in shard.header.metadata.items()}
