"""`save_tensors`, `load_tensors` and `load_metadata`: a safetensors file, encrypted whole."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack

from .._files.locations import writing
from .._interop.arrays.frameworks import library_for
from .._interop.arrays.tensors import Tensor
from .._layouts.joined import Joined
from .._messages.chunked import Payload
from .._messages.formats import file_outlet, writer_for
from .._messages.pipeline import Consumer, pipe
from .._public import public
from .._runtime import of_bytes
from .._runtime.placement import named_device
from ..typing import Data, DecryptionKey, DeviceLike, EncryptionKey, Native, PathLike, Readable, Writable
from . import safetensors
from .shards import load_named, metadata_of, open_shards, queue_for, tensors_of
from .weights import form_of, stored_bytes, weights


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
    write_tensors(named, _name(path), format_.begin(), metadata, device)


def write_tensors(
    named: Mapping[str, Tensor], path: object, payload: Payload, metadata: Mapping[str, str] | None, device: object,
    sync: bool = False,
) -> int:  # fmt: skip
    """It returns the size of the plaintext."""
    entries = safetensors.lay_out({name: form_of(each) for name, each in named.items()})
    parts = [of_bytes(safetensors.write_header(entries, metadata))]
    parts += [stored_bytes(named[name]) for name in safetensors.in_file_order(entries)]
    with (
        writing(path, "path", sync=sync) as file,
        queue_for(device, parts) as queue,
        file_outlet(file, payload.header) as take,
    ):
        pipe(queue, source := Joined(parts), payload.sealer(queue), Consumer(take, on_host=True))
    return source.size


@public
def load_tensors(
    path: PathLike | Readable, key: DecryptionKey, *, names: Iterable[str] | None = None, framework: str = "numpy",
    to: object = None, context: Data | str = b"", device: DeviceLike | None = None,
) -> dict[str, Native]:  # fmt: skip
    """Read what `save_tensors` wrote, or a model's folder, as arrays of "numpy", "torch", "cupy" or "jax" on `to`.

    Ciphertext goes to a GPU and is decrypted there. With `names`, only the header, the closing chunk and the chunks
    of those tensors are read and verified. A change to any chunk that is read raises AuthenticationError.
    """
    library, chosen = library_for(framework, to), named_device(device)
    with ExitStack() as stack:
        return load_named(tensors_of(open_shards(_name(path), key, context, "", stack)), names, library, chosen)


@public
def load_metadata(path: PathLike | Readable, key: DecryptionKey, *, context: Data | str = b"") -> dict[str, str]:
    """The metadata that `save_tensors` was given, or {}. Only the header and the closing chunk are verified."""
    with ExitStack() as stack:
        return metadata_of(open_shards(_name(path), key, context, "", stack))


def _name(path: object) -> object:
    """These calls also take a path as bytes."""
    return os.fsdecode(path) if isinstance(path, bytes) else path
