"""The cases for `fingerprint`, `load_tensors` and `save_tensors`."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanecrypt as lc

from .._interop.arrays.libraries import Shape
from .hashes import Reference
from .job import KEY, MIB, Case, Job, Peer, Setting, samples
from .plain import anew, copies, reads, writing
from .sealing import chunks_are_right
from .stock import Home, read

Weights = dict[str, NDArray[np.float16]]
_FULL_WIDTH, _SMALL = 4096, 4096


def cases() -> Iterator[Case]:
    about = "291 tensors in the proportions of a 7B model, which at 13.5 GB is that model"
    yield Case("fingerprint", about, partial(_fingerprint, model_within))
    yield Case("fingerprint/small", "up to 10,000 tensors of 4 KiB", partial(_fingerprint, _small), 10_000 * _SMALL)
    yield Case("fingerprint/one", "one contiguous tensor", _one)
    yield Case("fingerprint/transposed", "a transposed float16 matrix", partial(_transposed, "float16"))
    yield Case("fingerprint/transposed-f32", "a transposed float32 matrix", partial(_transposed, "float32"))
    yield Case("load_tensors", "the 291 tensors, from the page cache to where the data is to be", _load)
    yield Case("save_tensors", "the 291 tensors, to a new file", _save)


def _model(width: int) -> dict[str, Shape]:
    """Llama 2's layout, whose 7B version has a width of 4,096."""
    inner, words = width * 11008 // _FULL_WIDTH, width * 32000 // _FULL_WIDTH
    layer: dict[str, Shape] = {
        **dict.fromkeys(("query", "key", "value", "output"), (width, width)),
        **dict.fromkeys(("gate", "up"), (inner, width)),
        **dict.fromkeys(("attention_norm", "mlp_norm"), (width,)),
        "down": (width, inner),
    }
    layers = {f"layers.{i}.{name}": shape for i in range(32) for name, shape in layer.items()}
    return {"embedding": (words, width), **layers, "norm": (width,), "head": (words, width)}


def model_within(size: int) -> dict[str, Shape]:
    full_size = 2 * sum(map(math.prod, _model(_FULL_WIDTH).values()))
    return _model(max(int(_FULL_WIDTH * math.sqrt(size / full_size)) // 8 * 8, 8))


def _small(size: int) -> dict[str, Shape]:
    return {f"tensor.{i}": (_SMALL // 2,) for i in range(max(size // _SMALL, 1))}


def random_weights(setting: Setting, shapes: dict[str, Shape]) -> Weights:
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = np.split(setting.home.stock.noise(2 * int(ends[-1])).view(np.float16), ends[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


def size_of(weights: Weights) -> int:
    return sum(values.nbytes for values in weights.values())


def sampled(weights: Weights) -> list[str]:
    names = list(weights)
    return [names[i] for i in samples(len(names))]


def _number(value: int) -> bytes:
    return value.to_bytes(8, "little")


def _text(value: str) -> bytes:
    return _number(len(value.encode())) + value.encode()


def tensor_digest(blake3: Reference, values: NDArray[Any]) -> str:
    """The fingerprint of a contiguous array of floats."""
    dtype, dimensions = f"F{8 * values.itemsize}", b"".join(map(_number, (values.ndim, *values.shape)))
    head = _text("lanecrypt tensor v1") + _text(dtype) + dimensions
    return str(blake3.digest(head + blake3.digest(values.reshape(-1).view(np.uint8).data)).hex())


def _need_arrays(home: Home) -> None:
    if home.framework == "lanecrypt":
        raise ImportError(f"this case needs PyTorch or CuPy on {home.device.id}")


def _lone(setting: Setting, tensor: Any, values: NDArray[Any], *peers: Callable[[], Peer]) -> Job:
    blake3, call = Reference("blake3"), partial(lc.fingerprint, tensor, device=setting.device)
    expected = tensor_digest(blake3, values)
    return Job(call, lambda result: bool(result.hexdigest() == expected), blake3.name, values.nbytes, peers=peers)


def _one(setting: Setting) -> Job:
    values = setting.home.stock.noise(max(setting.size // 2, 1) * 2).view(np.float16)
    return _lone(setting, setting.home.put(values), values, *copies(setting, values.nbytes))


def _transposed(dtype: str, setting: Setting) -> Job:
    _need_arrays(home := setting.home)
    item_size = np.dtype(dtype).itemsize
    count = max(setting.size // item_size, 4)
    height = 1 << (count.bit_length() - 1) // 2
    size = count // height * height * item_size
    tensor = home.put(home.stock.noise(size).view(dtype).reshape(height, -1)).T
    if home.framework == "torch":
        name, pack = ".contiguous()", tensor.contiguous
    else:
        name, pack = "ascontiguousarray", partial(import_module(home.framework).ascontiguousarray, tensor)
    values = np.frombuffer(read(pack()), dtype).reshape(-1, height)
    return _lone(setting, tensor, values, lambda: Peer(name, pack, size, waits=True))


def _fingerprint(shapes: Callable[[int], dict[str, Shape]], setting: Setting) -> Job:
    weights, blake3 = random_weights(setting, shapes(setting.size)), Reference("blake3")
    tensors = {name: setting.home.put(values) for name, values in weights.items()}

    def is_right(result: Any) -> bool:
        return len(result.tensors) == len(weights) and all(
            result.tensors[name] == tensor_digest(blake3, weights[name]) for name in sampled(weights)
        )

    def peer() -> Peer:
        sha256, few = Reference("sha256").digest, _leading(weights, 64 * MIB)
        name = "copy to the host, then hashlib" if setting.home.resident else "hashlib loop"
        fetch = read if setting.home.resident else np.asarray
        return Peer(name, lambda: [sha256(fetch(tensors[each])) for each in few], size_of(few), len(few))

    call = partial(lc.fingerprint, tensors, device=setting.device)
    return Job(call, is_right, blake3.name, size_of(weights), len(weights), [peer])


def _leading(weights: Weights, size: int) -> Weights:
    count = np.cumsum([values.nbytes for values in weights.values()]).searchsorted(size) + 1
    return dict(list(weights.items())[:count])


def are_loaded(weights: Weights, result: Any) -> bool:
    return result.keys() == weights.keys() and all(
        tuple(result[name].shape) == weights[name].shape and read(result[name]) == weights[name].tobytes()
        for name in sampled(weights)
    )


def loading_to(home: Home) -> dict[str, Any]:
    _need_arrays(home)
    return {"framework": home.framework, "to": home.device.id if home.resident else None}


def _load(setting: Setting) -> Job:
    options = loading_to(home := setting.home)
    weights, folder = random_weights(setting, model_within(setting.size)), setting.folder()
    lc.save_tensors(weights, folder / "sealed", KEY, device="cpu")

    def peer() -> Peer:
        from safetensors import numpy as as_numpy

        as_numpy.save_file(weights, folder / "plain")
        load: Callable[[Path], object] = as_numpy.load_file
        if home.resident:
            from safetensors import torch as as_torch

            load = partial(as_torch.load_file, device=home.device.id)
        name = "safetensors, unencrypted"
        return Peer(name, partial(load, folder / "plain"), size_of(weights), len(weights), waits=True)

    call = partial(lc.load_tensors, folder / "sealed", KEY, device=setting.device, **options)
    peers = [*reads(setting, folder / "sealed", keep=True), peer]
    return Job(call, partial(are_loaded, weights), "the saved tensors", size_of(weights), len(weights), peers)


def _save(setting: Setting) -> Job:
    weights, path = random_weights(setting, model_within(setting.size)), setting.folder() / "saved"
    tensors, size = {name: setting.home.put(values) for name, values in weights.items()}, size_of(weights)

    def is_right(result: Path) -> bool:
        """Our own decryption can be believed once cryptography makes the same chunks from it."""
        plain = lc.decrypt(sealed := np.fromfile(result, np.uint8), KEY, device="cpu")
        start = 8 + int.from_bytes(read(plain, 0, 8), "little")
        header, body = json.loads(read(plain, 8, start - 8)), plain[start:]
        return (
            chunks_are_right(KEY, plain, sealed, plain.size)
            and all(tuple(header[name]["shape"]) == values.shape for name, values in weights.items())
            and all(
                read(body[slice(*header[name]["data_offsets"])]) == read(weights[name]) for name in sampled(weights)
            )
        )

    call = partial(anew, path, partial(lc.save_tensors, tensors, path, KEY, device=setting.device))
    return Job(call, is_right, "cryptography", size, len(weights), [partial(writing, setting, path, size)])
