"""The cases for `fingerprint` and `load_tensors`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanecrypt as lc

from .._interop.arrays.libraries import Shape
from .hashes import Reference
from .job import KEY, MIB, Case, Job, Peer, Setting, samples
from .stock import read

Weights = dict[str, NDArray[np.float16]]
_FULL_WIDTH, _SMALL = 4096, 4096


def cases() -> Iterator[Case]:
    case = partial(Case, peers_follow_data=True)
    about = "291 tensors in the proportions of a 7B model, which at 13.5 GB is that model"
    yield case("fingerprint", about, partial(_fingerprint, _model_within))
    yield case("fingerprint/small", "up to 10,000 tensors of 4 KiB", partial(_fingerprint, _small), 10_000 * _SMALL)
    yield case("load_tensors", "the same 291 tensors, from the page cache to where the data is to be", _load)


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


def _model_within(size: int) -> dict[str, Shape]:
    full_size = 2 * sum(map(math.prod, _model(_FULL_WIDTH).values()))
    return _model(max(int(_FULL_WIDTH * math.sqrt(size / full_size)) // 8 * 8, 8))


def _small(size: int) -> dict[str, Shape]:
    return {f"tensor.{i}": (_SMALL // 2,) for i in range(max(size // _SMALL, 1))}


def _weights(setting: Setting, shapes: dict[str, Shape]) -> Weights:
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = np.split(setting.home.stock.noise(2 * int(ends[-1])).view(np.float16), ends[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


def _size(weights: Weights) -> int:
    return sum(values.nbytes for values in weights.values())


def _sampled(weights: Weights) -> list[str]:
    names = list(weights)
    return [names[i] for i in samples(len(names))]


def _number(value: int) -> bytes:
    return value.to_bytes(8, "little")


def _text(value: str) -> bytes:
    return _number(len(value.encode())) + value.encode()


def _fingerprint(shapes: Callable[[int], dict[str, Shape]], setting: Setting) -> Job:
    weights, blake3 = _weights(setting, shapes(setting.size)), Reference("blake3")
    tensors = {name: setting.home.put(values) for name, values in weights.items()}

    def digest(values: NDArray[np.float16]) -> str:
        head = _text("lanecrypt tensor v1") + _text("F16") + b"".join(map(_number, (values.ndim, *values.shape)))
        return str(blake3.digest(head + blake3.digest(values.data.cast("B"))).hex())

    def is_right(result: Any) -> bool:
        return len(result.tensors) == len(weights) and all(
            result.tensors[name] == digest(weights[name]) for name in _sampled(weights)
        )

    def peer() -> Peer:
        sha256, few = Reference("sha256").digest, _leading(weights, 64 * MIB)
        name = "copy to the host, then hashlib" if setting.home.resident else "hashlib loop"
        fetch = read if setting.home.resident else np.asarray
        return Peer(name, lambda: [sha256(fetch(tensors[each])) for each in few], _size(few), len(few))

    call = partial(lc.fingerprint, tensors, device=setting.device)
    return Job(call, is_right, blake3.name, _size(weights), len(weights), [peer])


def _leading(weights: Weights, size: int) -> Weights:
    count = np.cumsum([values.nbytes for values in weights.values()]).searchsorted(size) + 1
    return dict(list(weights.items())[:count])


def _load(setting: Setting) -> Job:
    home, weights = setting.home, _weights(setting, _model_within(setting.size))
    if home.framework == "lanecrypt":
        raise ImportError(f"loading tensors to {home.device.id} needs PyTorch or CuPy on that device")
    folder = Path(setting.cleanup.enter_context(TemporaryDirectory(prefix="lanecrypt-bench-")))
    lc.save_tensors(weights, folder / "sealed", KEY, device="cpu")
    options: dict[str, Any] = {"framework": home.framework, "to": home.device.id if home.resident else None}

    def is_right(result: Any) -> bool:
        return result.keys() == weights.keys() and all(
            tuple(result[name].shape) == weights[name].shape and read(result[name]) == weights[name].tobytes()
            for name in _sampled(weights)
        )

    def peer() -> Peer:
        from safetensors import numpy as as_numpy

        as_numpy.save_file(weights, folder / "plain")
        load: Callable[[Path], object] = as_numpy.load_file
        if home.resident:
            from safetensors import torch as as_torch

            load = partial(as_torch.load_file, device=home.device.id)
        return Peer("safetensors, unencrypted", partial(load, folder / "plain"), _size(weights), len(weights))

    call = partial(lc.load_tensors, folder / "sealed", KEY, device=setting.device, **options)
    return Job(call, is_right, "the saved tensors", _size(weights), len(weights), [peer])
