"""`fingerprint`: one digest for a tensor or a model, the same in every library, on every device and in every file."""

from __future__ import annotations

import io
from collections.abc import ItemsView, Iterable, Iterator, Mapping
from typing import Any

from .._algorithms.blake3.engine import digest_in_a_lane
from .._files.locations import is_name
from .._interop.arrays.distributed import gathered, is_dtensor, is_spread
from .._interop.arrays.tensors import Tensor
from .._public import public
from .._runtime import Device
from .._runtime.placement import named_device
from ..typing import Data, DecryptionKey, DeviceLike, Module, PathLike, Readable
from .casting import digest_as, float_named, is_cast
from .contents import digest_anywhere, digests_anywhere
from .file_fingerprints import fingerprint_path
from .fingerprint_format import tensor_prefix
from .fingerprints import UNNAMED, Contents, Fingerprint, of_contents
from .safetensors import Form
from .weights import check_name, form_of, named_weight, stored_bytes, weight


@public
def fingerprint(
    tensors: Data | Mapping[str, Data] | Module | Iterable[tuple[str, Data]] | PathLike | Readable, *,
    dtype: object = None, key: DecryptionKey | None = None, context: Data | str = b"", inside: str = "",
    device: DeviceLike | None = None,
) -> Fingerprint:  # fmt: skip
    """Fingerprint a tensor, a module, a mapping or pairs of names and tensors, or a safetensors file or folder.

    It binds names, dtypes, shapes and bytes. It does not bind order, strides, byte order, library, device or sharding.
    Floating tensors count as if cast to `dtype`. Every rank that holds a part of a DTensor must make the call.
    """
    cast, chosen = None if dtype is None else float_named(dtype), named_device(device)
    is_array = hasattr(tensors, "__dlpack__")
    if not is_array and (is_name(tensors) or isinstance(tensors, io.IOBase) or hasattr(tensors, "readinto")):
        return fingerprint_path(tensors, key, context, inside, dtype, chosen)
    if key is not None or inside or (isinstance(context, bytes | str) and context):
        raise TypeError("key, context and inside are for opening a file or a folder; a fingerprint itself has no key")
    if not is_array and (isinstance(tensors, Mapping) or hasattr(tensors, "state_dict")):
        return of_contents(contents_of(state_of(tensors), cast, chosen))
    if not is_array and isinstance(tensors, Iterator | ItemsView | list | tuple):
        return of_contents(_of_pairs(tensors, cast, chosen))
    form, content = _of_one(None, tensors, cast, chosen)
    digest = digest_in_a_lane(tensor_prefix(*form) + content).hex()
    return Fingerprint(digest, {UNNAMED: digest}, {UNNAMED: form})


def state_of(model: Any) -> Mapping[Any, object]:
    state = model.state_dict() if not isinstance(model, Mapping) and hasattr(model, "state_dict") else model
    if not isinstance(state, Mapping):
        raise TypeError(f"this needs a module, or a mapping of names to tensors, not {type(model).__name__}")
    return state


def contents_of(tensors: Mapping[Any, object], cast: str | None, device: Device | None) -> Contents:
    """Those that need no copy are hashed together. The rest go one by one, in an order on which all ranks agree."""
    forms, memories, others = {}, {}, []
    for name, value in tensors.items():
        if is_spread(value) or is_cast((form := form_of(tensor := named_weight(name, value)))[0], cast):
            others.append(check_name(name))
        else:
            forms[name], memories[name] = form, stored_bytes(tensor)
    digests = digests_anywhere(memories, device)
    for name in sorted(others):
        forms[name], digests[name] = _of_one(name, tensors[name], cast, device)
    return Contents(forms, digests)


def _of_pairs(pairs: Iterable[Any], cast: str | None, device: Device | None) -> Contents:
    forms, digests = found = Contents({}, {})
    for pair in pairs:
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise TypeError(f"each item must be a pair of a name and a tensor, not {type(pair).__name__}")
        if (name := check_name(pair[0])) in forms:
            raise ValueError(f"the name {name!r} comes twice")
        forms[name], digests[name] = _of_one(name, pair[1], cast, device)
        del pair  # Before the next is made.
    return found


def _described(name: str | None, value: object) -> Tensor:
    return weight(value, "a tensor") if name is None else named_weight(name, value)


def _of_one(name: str | None, value: Any, cast: str | None, device: Device | None) -> tuple[Form, bytes]:
    if is_spread(value):
        if not is_dtensor(value):
            _check_replicas(name, value, device)
        value = gathered(value)
    dtype, shape = form_of(tensor := _described(name, value))
    if cast and is_cast(dtype, cast):
        if not (hasattr(value, "astype") or hasattr(value, "detach")):
            raise TypeError(f"a {type(value).__name__} cannot be cast; make it an array of NumPy, PyTorch, CuPy or JAX")
        return (cast, shape), digest_as(cast, shape, value.__getitem__, device)
    return (dtype, shape), digest_anywhere(stored_bytes(tensor), device)


def _check_replicas(name: str | None, array: Any, device: Device | None) -> None:
    """One copy of a part of a JAX array is read, so the others must be shown to equal it, each where it lies."""
    parts: dict[str, dict[str, Tensor]] = {}
    for shard in array.addressable_shards:
        parts.setdefault(repr(shard.index), {})[str(shard.device)] = _described(name, shard.data)
    for copies in (copies for copies in parts.values() if len(copies) > 1):
        digests = digests_anywhere({place: stored_bytes(copy) for place, copy in copies.items()}, device)
        (first, expected), *others = digests.items()
        if odd := [place for place, digest in others if digest != expected]:
            which = f"tensor {name!r}" if name else "the tensor"
            raise ValueError(f"the replicas of {which} differ: that on {first} is unlike that on {', '.join(odd)}")
