"""`save` and `load`: the whole state of a training run, with no pickle."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any

from .._interop.arrays.frameworks import library_for
from .._interop.arrays.libraries import BUFFERS, NUMPY, Library
from .._messages.formats import writer_for
from .._public import public
from .._runtime.placement import named_device
from ..typing import Data, DecryptionKey, DeviceLike, EncryptionKey, Native, PathLike, Readable, Writable
from .shards import Wanted, fill, load_all, metadata_of, open_shards, tensors_of
from .tensor_files import write_tensors
from .tree_format import ENTRY, Flattened, Origin, parse, rebuilt


@public
def save(
    tree: object, file: PathLike | Writable, key: EncryptionKey, *, metadata: Mapping[str, str] | None = None,
    context: Data | str = b"", device: DeviceLike | None = None,
) -> None:  # fmt: skip
    """Write nested dicts, lists and tuples of tensors, numbers, text, bytes and None to an encrypted tensor file.

    Tied tensors are stored once. The rest is as for `save_tensors`.
    """
    format_, flat = writer_for(key, context), Flattened(tree)
    if metadata is not None and (not isinstance(metadata, Mapping) or ENTRY in metadata):
        raise TypeError(f"metadata must be a mapping from str to str, without the key {ENTRY}")
    write_tensors(flat.tensors, file, format_.begin(), {**(metadata or {}), ENTRY: flat.text}, device)


@public
def load(
    file: PathLike | Readable, key: DecryptionKey, framework: str | None = "torch", to: object = None, *,
    context: Data | str = b"", device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """Read what `save` wrote, with its tensors as arrays of `framework` on the device `to`. Tied ones are one object.

    With `framework=None` each is as it was saved: of its own library, and on the host or else on the GPU `to`, which
    is by default the current one. Any other tensor file gives a dict.
    """
    chosen, asked = named_device(device), None if framework is None else library_for(framework, to)

    @cache
    def library_of(kind: str, gpu: bool) -> Library:
        if kind in ("bytes", "scalar"):
            return BUFFERS if kind == "bytes" else NUMPY
        return asked or library_for(kind, ("cuda" if to is None else to) if gpu else "cpu")

    with ExitStack() as stack:
        shards = open_shards(file, key, context, "", stack)
        tensors, text = tensors_of(shards), metadata_of(shards).get(ENTRY)
        if text is None:
            return load_all(tensors.values(), asked or library_for("numpy", to), chosen)
        root, origins = parse(text)
        if origins.keys() != tensors.keys():
            raise ValueError("the file's tensors are not those that its record of its tree lists")
        libraries = {name: library_of(origin.kind, origin.gpu) for name, origin in origins.items()}
        made = {name: tensors[name].empty(library) for name, library in libraries.items()}
        fill([Wanted.of(tensors[name], memory) for name, (_, memory) in made.items()], chosen)
    return rebuilt(root, {name: _finished(array, libraries[name], origins[name]) for name, (array, _) in made.items()})


def _finished(array: Any, library: Library, origin: Origin) -> object:
    array = library.finish(array)
    if origin.generator and library.name == "jax":
        return sys.modules["jax"].random.wrap_key_data(array, impl=origin.generator)
    return array[()] if origin.kind == "scalar" else array
