"""The storage of torch.distributed.checkpoint, encrypted.

Each rank writes tensor files with new names and keys of their own. Then one rank replaces the head file, which holds
those keys, a manifest and PyTorch's metadata. Until it does, the folder's earlier checkpoint is whole.
"""

from __future__ import annotations

import io
import json
import math
import os
import pickle
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint import Metadata, StorageReader, StorageWriter
from torch.distributed.checkpoint.planner import LoadItemType
from torch.distributed.checkpoint.storage import WriteResult

from .._errors import AuthenticationError
from .._files.folders import listing, make_folder, place_of, remove
from .._files.locations import is_name, writing
from .._folders.manifest import Manifest, Member
from .._folders.sealed import (
    CHECKPOINT,
    SealedFolder,
    begin_member,
    checkpoint_format,
    read_small,
    salt_of,
    write_small,
)
from .._interop.arrays.libraries import BUFFERS
from .._keys import generate_key
from .._messages.chunked import Format
from .._messages.stored import SealedFile
from .._public import public_methods
from ..typing import Data, DeviceLike, KeyLike, PathLike
from .in_place import Destination, fill_in_place
from .shards import Shard, load_all
from .tensor_files import write_tensors
from .weights import weights

_MOST_IN_A_FILE = 4 << 30
"""A planner may make a copy of each tensor that it is asked for, and those of one file are held together."""
_SHARD_NAME = re.compile(r"rank\d+-[0-9a-f]{16}\.enc")


class _Written(NamedTuple):
    """What a rank tells the coordinator of a file."""

    name: str
    member: Member
    sealed_key: bytes
    """Under the user's key, since the ranks' own connections are not encrypted."""


@public_methods
class _Storage:
    def __init__(self, folder: PathLike, key: KeyLike, context: Data | str, device: DeviceLike | None) -> None:
        if not callable(key):
            checkpoint_format(key, context)
        self._folder, self._key, self._context, self._device = folder, key, context, device
        place_of(folder)

    @property
    def checkpoint_id(self) -> str:
        return str(place_of(self._folder))

    def reset(self, checkpoint_id: PathLike | None = None) -> None:
        self._folder = checkpoint_id or self._folder

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: PathLike) -> bool:
        return is_name(checkpoint_id)

    def prepare_local_plan(self, plan: Any) -> Any:
        return plan

    def prepare_global_plan(self, plans: Any) -> Any:
        """Nothing rides on the plans, since a planner may cache them from one save to the next."""
        return plans


@public_methods
class EncryptedWriter(_Storage, StorageWriter):  # type: ignore[misc]
    """The `storage_writer` of `save` and `async_save`. Each rank encrypts its own shards, where they lie.

    `folder` is a path or a URL, and an earlier checkpoint there stays whole until the new one is. Every rank gives the
    same symmetric key and context. Unless `sync` is false, each file waits for the disk.
    """

    __module__ = "lanecrypt.torch"

    def __init__(
        self, folder: PathLike, key: KeyLike, *, context: Data | str = b"", sync: bool = True,
        device: DeviceLike | None = None,
    ) -> None:  # fmt: skip
        super().__init__(folder, key, context, device)
        self._sync = sync
        self._format: Format | None = None

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise ValueError("without collectives no rank knows that a checkpoint is complete; leave them on")
        self._is_coordinator, self._rank = is_coordinator, kwargs.get("rank", 0)

    def write_data(self, plan: Any, planner: Any) -> Any:
        format_, results = checkpoint_format(self._key, self._context), []
        make_folder(place_of(self._folder))
        for items in _files_of(plan.items):
            results += self._write_file(items, planner, format_)
        self._format = format_ if self._is_coordinator else None
        return _done(results)

    def _write_file(self, items: Sequence[Any], planner: Any, format_: Format) -> list[Any]:
        named = {f"{item.index.fqn}:{number}": item for number, item in enumerate(items)}
        tensors = weights({name: _storable(planner.resolve_data(item)) for name, item in named.items()})
        name, key, sealed_key = f"rank{self._rank}-{os.urandom(8).hex()}.enc", generate_key(), io.BytesIO()
        payload = begin_member(key, name)
        size = write_tensors(tensors, place_of(self._folder) / name, payload, None, self._device, self._sync)
        write_small(sealed_key, format_, key)
        file = _Written(name, Member(salt_of(payload.header), size), sealed_key.getvalue())
        return [WriteResult(item.index, tensors[each].memory.size, (file, each)) for each, item in named.items()]

    def finish(self, metadata: Any, results: Any) -> None:
        folder, format_, self._format = place_of(self._folder), self._format, None
        assert format_
        places = {result.index: result.storage_data for of_rank in results for result in of_rank}
        files = {file.name: file for file, _ in places.values()}
        metadata.storage_data = {index: (file.name, tensor) for index, (file, tensor) in places.items()}
        keys = dict(zip(files, map(partial(_key_of, format_), files.values()), strict=True))
        manifest = Manifest({name: file.member for name, file in files.items()})
        head = b"\n".join([manifest.to_json(), json.dumps(keys).encode(), pickle.dumps(metadata, 4)])
        with writing(folder / CHECKPOINT, sync=self._sync) as file:
            write_small(file, format_, head)
        with suppress(OSError, ValueError):  # The checkpoint is complete, and the next one tries again.
            for name in filter(_SHARD_NAME.fullmatch, listing(folder).sizes.keys() - files.keys()):
                remove(folder / name)


def _files_of(items: Sequence[Any]) -> Iterator[list[Any]]:
    file, room = list[Any](), _MOST_IN_A_FILE
    for item in items:
        size = math.prod(data.chunk.sizes) * data.properties.dtype.itemsize if (data := item.tensor_data) else 0
        if file and size > room:
            yield file
            file, room = [], _MOST_IN_A_FILE
        file.append(item)
        room -= size
    if file:
        yield file


def _storable(value: Any) -> object:
    if isinstance(value, io.BytesIO):
        return value.getvalue()
    return torch.view_as_real(value.resolve_conj()) if value.dtype == torch.complex128 else value


def _key_of(format_: Format, file: _Written) -> str:
    try:
        return (sealed := SealedFile.open(io.BytesIO(file.sealed_key), format_)).read(range(sealed.size)).hex()
    except AuthenticationError:
        rank = file.name.partition("-")[0].removeprefix("rank")
        raise AuthenticationError(f"rank {rank} has another key or context than the coordinator") from None


@public_methods
class EncryptedReader(_Storage, StorageReader):  # type: ignore[misc]
    """The `storage_reader` of `load`. Each rank reads the parts that it needs, and decrypts them where they go.

    Nothing is unpickled before it is verified.
    """

    __module__ = "lanecrypt.torch"

    def __init__(
        self, folder: PathLike, key: KeyLike, *, context: Data | str = b"", device: DeviceLike | None = None
    ) -> None:
        super().__init__(folder, key, context, device)

    def read_metadata(self, *args: Any, **kwargs: Any) -> Any:
        """After a failure `load` asks again with a rank, and would drop that error. So the next step raises it."""
        self._failure: Exception | None = None
        try:
            return self._read_head()
        except Exception as error:
            if kwargs.get("rank") is None:
                raise
            self._failure = error
        return Metadata({})

    def _read_head(self) -> Any:
        folder, format_ = place_of(self._folder), checkpoint_format(self._key, self._context)
        listed, keys, pickled = read_small(folder / CHECKPOINT, format_, sys.maxsize).split(b"\n", 2)
        manifest = Manifest.from_json(listed)
        self._files = {name: SealedFolder(folder, bytes.fromhex(x), manifest) for name, x in json.loads(keys).items()}
        return pickle.loads(pickled)

    def set_up_storage_reader(self, metadata: Any, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if self._failure:
            raise self._failure
        self._places = metadata.storage_data

    def read_data(self, plan: Any, planner: Any) -> Any:
        by_file, files, self._files = defaultdict(list), self._files, {}
        for item in plan.items:
            name, tensor = self._places[item.storage_index]
            by_file[name].append((item, tensor))
        for name, items in by_file.items():
            with ExitStack() as stack:
                self._read_file(Shard(files[name].open(name, stack), files[name].place / name), items, planner)
        return _done(None)

    def _read_file(self, shard: Shard, items: Sequence[tuple[Any, str]], planner: Any) -> None:
        objects = [(item, name) for item, name in items if item.type == LoadItemType.BYTE_IO]
        pickles = load_all([shard.tensor(name) for _, name in objects], BUFFERS, "cpu")
        for item, name in objects:
            planner.load_bytes(item, io.BytesIO(pickles[name]))
        tensors = [(item, name) for item, name in items if item.type != LoadItemType.BYTE_IO]
        targets, destinations = [planner.resolve_tensor(item).detach() for item, _ in tensors], []
        for (item, name), target in zip(tensors, targets, strict=True):
            box = [range(at, at + size) for at, size in zip(item.storage_offsets, item.lengths, strict=True)]
            if len(shard.tensor(name).shape) > len(box):  # It is complex128, which safetensors lacks.
                target, box = torch.view_as_real(target), [*box, range(2)]
            destinations.append(Destination.of(shard.tensor(name), target, box))
        fill_in_place(destinations, self._device)
        for (item, _), target in zip(tensors, targets, strict=True):
            planner.commit_tensor(item, target)


def _done(result: object) -> Any:
    (future := torch.futures.Future()).set_result(result)
    return future
