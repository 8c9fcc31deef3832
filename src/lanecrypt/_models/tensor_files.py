"""`save_tensors`, `load_tensors` and `load_metadata`: a safetensors file, encrypted whole."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._files.locations import reading, writing
from .._interop.arrays.frameworks import library_for
from .._interop.arrays.libraries import Library
from .._layouts.joined import Joined
from .._messages.formats import file_outlet, reader_for, writer_for
from .._messages.pipeline import Consumer, pipe
from .._messages.stored import SealedFile
from .._public import public
from .._runtime import NOTHING, Device, Memory, Queue, of_bytes
from .._runtime.placement import place
from ..typing import Data, DecryptionKey, DeviceLike, EncryptionKey, Native, PathLike, Readable, Writable
from . import safetensors
from .safetensors import Entry
from .weights import STORED_DTYPES, stored_bytes, weights


@public
def save_tensors(
    tensors: Mapping[str, Data], path: PathLike | Writable, key: EncryptionKey, *,
    metadata: Mapping[str, str] | None = None, context: Data | str = b"", device: DeviceLike | None = None,
) -> None:  # fmt: skip
    """Write named tensors, such as a state_dict, to an encrypted file that appears only once it is complete.

    They may be of any library, device and stride. Tied tensors are each written in full. The key and the
    context are as for `encrypt`. `path` may also be a URL or a binary file object.
    """
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tensors must map names to tensors, as a state_dict() does, not be {type(tensors).__name__}")
    format_, named = writer_for(key, context), weights(tensors)
    entries = safetensors.lay_out({name: (STORED_DTYPES[each.dtype], each.shape) for name, each in named.items()})
    parts = [of_bytes(safetensors.write_header(entries, metadata))]
    parts += [stored_bytes(named[name]) for name in safetensors.in_file_order(entries)]
    payload = format_.begin()
    with (
        writing(_name(path), "path") as file,
        _queue(device, parts) as queue,
        file_outlet(file, payload.header) as take,
    ):
        pipe(queue, Joined(parts), payload.sealer(queue), Consumer(take, on_host=True))


@public
def load_tensors(
    path: PathLike | Readable, key: DecryptionKey, *, names: Iterable[str] | None = None, framework: str = "numpy",
    to: object = None, context: Data | str = b"", device: DeviceLike | None = None,
) -> dict[str, Native]:  # fmt: skip
    """Read what `save_tensors` wrote, as arrays of "numpy", "torch", "cupy" or "jax" on the device `to`.

    Ciphertext goes to a GPU and is decrypted there. With `names`, only the header, the closing chunk and the chunks
    of those tensors are read and verified. A change to any chunk that is read raises AuthenticationError.
    """
    format_, library = reader_for(key, context), library_for(framework, to)
    with reading(_name(path), "path", pipes=False) as file:
        sealed = SealedFile.open(file, format_)
        header = safetensors.read_header(sealed.read, sealed.size)
        entries = header.entries if names is None else _chosen(header.entries, names)
        made = {name: _empty(library, framework, name, entry) for name, entry in entries.items()}
        order = safetensors.in_file_order(entries)
        targets = [made[name][1] for name in order]
        with _queue(device, targets) as queue:
            sealed.scatter(queue, [header.place_of(entries[name]) for name in order], targets)
    return {name: library.finish(array) for name, (array, _) in made.items()}


@public
def load_metadata(path: PathLike | Readable, key: DecryptionKey, *, context: Data | str = b"") -> dict[str, str]:
    """The metadata that `save_tensors` was given, or {}. Only the header and the closing chunk are verified."""
    format_ = reader_for(key, context)
    with reading(_name(path), "path", pipes=False) as file:
        sealed = SealedFile.open(file, format_)
        return safetensors.read_header(sealed.read, sealed.size).metadata


def _name(path: object) -> object:
    return os.fsdecode(path) if isinstance(path, bytes) else path


def _chosen(entries: Mapping[str, Entry], names: Iterable[str]) -> dict[str, Entry]:
    if isinstance(names, str | bytes):
        raise TypeError(f"names must be a list of names; for just one, pass [{names!r}]")
    wanted = list(names)
    if absent := [name for name in wanted if name not in entries]:
        more = f", nor {len(absent) - 1} more of those names" if absent[1:] else ""
        raise ValueError(f"the file has no tensor {absent[0]!r}{more}")
    return {name: entries[name] for name in wanted}


def _empty(library: Library, framework: str, name: str, entry: Entry) -> tuple[Any, Memory]:
    dtype, _ = safetensors.DTYPES[entry.dtype]
    try:
        if dtype is None:
            raise TypeError("its elements are not whole bytes")
        return library.empty(entry.shape, dtype)
    except (TypeError, ValueError, AttributeError) as error:  # Each library has its own way to lack a dtype.
        raise TypeError(f"tensor {name!r} is {entry.dtype}, which cannot be loaded in {framework}: {error}") from None


def _queue(device: object, memories: Sequence[Memory]) -> Queue:
    """Unless a device is named, the work runs on the one that has the most of these bytes."""
    sizes: Counter[Device | None] = Counter()
    for memory in memories:
        sizes[memory.device] += memory.size
    home, work = max(memories, key=lambda memory: sizes[memory.device], default=NOTHING), 2 * sizes.total()
    return place(device, home, work, work).queue(*memories)
