"""Tensors to test with, and their fingerprints as the format's text gives them."""

import io
import json
import struct
import time

import numpy as np
import pytest
from blake3 import blake3

from pieces import use_pieces_of

KEY = bytes(range(32))
CHUNK, SEALED_CHUNK, PREAMBLE = 16384, 16400, 56

NAMES = {
    "bool": "BOOL", "uint8": "U8", "uint16": "U16", "uint32": "U32", "uint64": "U64", "int8": "I8", "int16": "I16",
    "int32": "I32", "int64": "I64", "float16": "F16", "bfloat16": "BF16", "float32": "F32", "float64": "F64",
    "complex64": "C64", "float8_e4m3fn": "F8_E4M3", "float8_e4m3fnuz": "F8_E4M3FNUZ", "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ", "float8_e8m0fnu": "F8_E8M0",
}  # fmt: skip


def noise(shape, dtype="uint8", seed=0):
    """Random bits, NaNs among them."""
    if dtype.startswith(("bfloat", "float8")):
        dtype = getattr(pytest.importorskip("ml_dtypes"), dtype)
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    data = np.random.default_rng([seed, size]).integers(0, 2 if dtype == "bool" else 256, size, np.uint8)
    return data.view(dtype).reshape(shape)


def awkward():
    """Every layout of a NumPy array, in sizes on both sides of a chunk, a BLAKE3 tile and a small piece."""
    cube, matrix = noise((7, 30, 101), "int32"), noise((301, 257), "float32")
    return {
        "plain": matrix,
        "tied": matrix,
        "transposed": matrix.T,
        "permuted": cube.transpose(2, 0, 1),
        "reversed": cube[::-1, 3:, ::-2],
        "long rows": noise((2, 300_000))[:, ::2],
        "broadcast": np.broadcast_to(noise((33,), "int16"), (900, 33)),
        "offset": noise((2818 + 4000,))[2818:].view("float32"),
        "odd": noise((1001,)),
        "0-d": np.array(2.5),
        "empty": np.empty((0, 3), "float16"),
        "big-endian": noise((100, 70), ">f8"),
        "big-endian transposed": noise((90, 110), ">c8").T,
        "big-endian 0-d": np.array(258, ">u2"),
        "mask \u00e9\U0001f511\n": noise((5, 3), "bool"),
        "": noise((3,), "uint64"),
    }


class Counted(io.BytesIO):
    count = 0

    def readinto(self, buffer):
        time.sleep(0)  # Another thread may seek now.
        self.count += (size := super().readinto(buffer))
        return size


def use_small_pieces(monkeypatch):
    """Three chunks, so that small tensors cross the edges of pieces."""
    use_pieces_of(monkeypatch, 3)


def contents(array):
    """The dtype's name, the shape and the little-endian bytes."""
    if type(array).__module__.startswith("torch"):
        import torch

        flat = torch.empty(array.numel(), dtype=array.dtype)
        flat.view(array.shape).copy_(array.detach())
        data = flat.view(torch.uint8).numpy().tobytes() if len(flat) else b""
        return NAMES[str(array.dtype).removeprefix("torch.")], tuple(array.shape), data
    array = array.get() if type(array).__module__.startswith("cupy") else np.asarray(array)
    native = array if array.dtype.isnative else array.byteswap()
    return NAMES[array.dtype.name], array.shape, native.tobytes()


def all_contents(tensors):
    return {name: contents(array) for name, array in tensors.items()}


def _u(n):
    return struct.pack("<Q", n)


def _s(text):
    return _u(len(text.encode())) + text.encode()


def tensor_digest(dtype, shape, data):
    form = _s("lanecrypt tensor v1") + _s(dtype) + _u(len(shape)) + b"".join(map(_u, shape))
    return blake3(form + blake3(data).digest()).hexdigest()


def mapping_digest(digests):
    items = [_s(name) + bytes.fromhex(digests[name]) for name in sorted(digests, key=str.encode)]
    return blake3(_s("lanecrypt mapping v1") + _u(len(digests)) + b"".join(items)).hexdigest()


def assert_fingerprints(found, tensors):
    digests = {name: tensor_digest(*contents(array)) for name, array in tensors.items()}
    assert found.tensors == digests
    assert found.hexdigest() == mapping_digest(digests)


def safetensors_file(header, data=b""):
    """`header` is an object for JSON, or its text."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return _u(len(text)) + text + data
