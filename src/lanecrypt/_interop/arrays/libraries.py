"""Making results in the caller's own array library, on the caller's device."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._first_use import library
from ..._runtime import UNKNOWN_STREAM, Device, Memory, cuda_device, new_bytes, of_array
from ..._runtime.backends.cuda import CudaDevice

Shape = tuple[int, ...]


def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy itself has no bfloat16 or float8; the ml_dtypes package adds them."""
    if name.endswith("_x2"):
        raise TypeError('only PyTorch packs two floats in a byte; pass framework="torch"')
    if name.startswith(("bfloat", "float8")):
        try:
            library("ml_dtypes")
        except ImportError:
            raise TypeError(f"NumPy has no {name} without ml_dtypes; pip install ml_dtypes") from None
    return np.dtype(name)


class Library:
    """NumPy, and the base of the others. Dtypes go by NumPy's names."""

    name, index_dtype = "numpy", "int64"

    @property
    def gpu(self) -> CudaDevice | None:
        """The one that its arrays are on."""
        return None

    def current_stream(self) -> int:
        """The one that new arrays belong to, on this thread."""
        return 0

    def empty(self, shape: Shape, dtype: str = "uint8") -> tuple[Any, Memory]:
        """An array to fill, and its bytes. Once they are written, `finish` makes it the result."""
        array = np.empty(shape, numpy_dtype(dtype))
        return array, of_array(array)

    def finish(self, array: Any) -> Any:
        return array

    def part(self, array: Any, memory: Memory, shape: Shape) -> Any:
        """`memory`, which is the start of a contiguous array, as uint8 that shares its bytes."""
        return memory.array().reshape(shape)


class _Buffers(Library):
    """bytes, and anything else that has only the buffer protocol."""

    def empty(self, shape: Shape, dtype: str = "uint8") -> tuple[Any, Memory]:
        return new_bytes(shape[0]) if len(shape) == 1 and dtype == "uint8" else super().empty(shape, dtype)

    def part(self, array: Any, memory: Memory, shape: Shape) -> Any:
        if len(shape) > 1:
            return super().part(array, memory, shape)
        return memoryview(array).cast("B")[: memory.size] if memory.size else memoryview(b"")


class _ArrowPool(Library):
    """NumPy arrays in Arrow's memory pool. It reuses pages, and faulting in new ones costs a fifth of a row's hash."""

    def empty(self, shape: Shape, dtype: str = "uint8") -> tuple[Any, Memory]:
        buffer = sys.modules["pyarrow"].allocate_buffer(math.prod(shape) * np.dtype(dtype).itemsize)
        array = np.frombuffer(buffer, dtype).reshape(shape)
        return array, of_array(array)


NUMPY, BUFFERS, ARROW_POOL = Library(), _Buffers(), _ArrowPool()

_ROCM = "this {} is built for ROCm, so its GPU arrays cannot be used in place; move them to the host with {}"
NARROWED = 'JAX would narrow {} to 32 bits; call jax.config.update("jax_enable_x64", True)'
UNTRACEABLE = "PyTorch is tracing, and would record a tensor that nothing fills; make this call outside the trace"


class Torch(Library):
    name = "torch"

    def __init__(self, device: Any) -> None:
        torch = sys.modules["torch"]
        if device.type == "cuda" and torch.version.hip:
            raise TypeError(_ROCM.format("PyTorch", ".cpu()"))
        self.device, self.index, self.dense, self._core = device, device.index, torch.strided, torch._C
        self._gpu = None if device.type == "cpu" else cuda_device(device.index)
        # The public current_stream() builds a Stream object, which takes longer than a small kernel.
        raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        self.stream = raw_stream or (lambda index: torch.cuda.current_stream(index).cuda_stream)

    @property
    def gpu(self) -> CudaDevice | None:
        return self._gpu

    def current_stream(self) -> int:
        return int(self.stream(self.index)) if self.gpu else 0

    def is_tracing(self) -> bool:
        """Whether torch.jit.trace or make_fx is recording operations, among which ours do not show."""
        core = self._core
        proxy = core._len_torch_dispatch_stack() and core._get_dispatch_mode(core._TorchDispatchModeKey.PROXY)
        return bool(proxy or core._is_tracing())

    def memory(self, tensor: Any) -> Memory:
        """Its address is 0, or the tensor's offset, if the tensor only stands in for one with values."""
        try:
            address = tensor.data_ptr()
        except RuntimeError:
            address = 0
        return Memory(address, tensor.nbytes, tensor, self._gpu, self.stream(self.index) if self._gpu else 0)

    def empty(self, shape: Shape, dtype: str = "uint8") -> tuple[Any, Memory]:
        torch = sys.modules["torch"]
        if self.is_tracing():
            raise TypeError(UNTRACEABLE)
        tensor = torch.empty(shape, dtype=getattr(torch, dtype), device=self.device)
        memory = self.memory(tensor)
        if memory.size and not memory.address:
            raise TypeError("new tensors have no storage here; make this call outside FakeTensorMode and torch.func")
        return tensor, memory

    def touch(self, tensor: Any) -> None:
        """Autograd must learn that values it saved have been overwritten."""
        if not tensor.is_inference():
            sys.modules["torch"].autograd.graph.increment_version(tensor)

    def part(self, array: Any, memory: Memory, shape: Shape) -> Any:
        uint8 = sys.modules["torch"].uint8
        self.touch(array)
        if array.dtype is uint8:
            return array if array.shape == shape else array.as_strided(shape, (*shape[1:], 1))
        flat = array.detach().as_strided((array.numel(),), (1,))
        return flat.view(uint8)[: memory.size].view(shape)


@dataclass
class CuPy(Library):
    ordinal: int
    name = "cupy"

    def __post_init__(self) -> None:
        if sys.modules["cupy"].cuda.runtime.is_hip:
            raise TypeError(_ROCM.format("CuPy", ".get()"))

    @property
    def gpu(self) -> CudaDevice:
        return cuda_device(self.ordinal)

    def current_stream(self) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(self.ordinal).ptr)

    def memory(self, array: Any) -> Memory:
        return Memory(array.data.ptr, array.nbytes, array, self.gpu, self.current_stream())

    def empty(self, shape: Shape, dtype: str = "uint8") -> tuple[Any, Memory]:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(self.ordinal):
            array = cupy.empty(shape, numpy_dtype(dtype))
        return array, self.memory(array)

    def part(self, array: Any, memory: Memory, shape: Shape) -> Any:
        if array.dtype == np.uint8 and array.shape == shape:
            return array
        return sys.modules["cupy"].ndarray(shape, np.uint8, array.data)


@dataclass
class Jax(Library):
    """JAX offers no stream and no empty array, so a result is a new array of zeros that nobody else has seen.

    While JAX traces, each of its operations would give a tracer, so ours are made to run at once.
    """

    device: Any
    name = "jax"

    @property
    def index_dtype(self) -> str:  # type: ignore[override]
        return "int64" if sys.modules["jax"].config.jax_enable_x64 else "int32"

    @property
    def gpu(self) -> CudaDevice | None:
        """Any other device's arrays, ROCm's among them, go through the host."""
        is_cuda = self.device.platform == "gpu" and "cuda" in self.device.client.platform_version
        return cuda_device(self.device.local_hardware_id) if is_cuda else None

    def put(self, array: Any) -> Any:
        jax = sys.modules["jax"]
        with jax.ensure_compile_time_eval():
            return jax.device_put(array, self.device)

    def memory(self, array: Any) -> Memory:
        address = array.block_until_ready().unsafe_buffer_pointer()
        return Memory(address, array.nbytes, array, self.gpu, UNKNOWN_STREAM)

    def empty(self, shape: Shape, dtype: str = "uint8") -> tuple[Any, Memory]:
        jax = sys.modules["jax"]
        if numpy_dtype(dtype) != jax.dtypes.canonicalize_dtype(dtype):
            raise TypeError(NARROWED.format(dtype))
        if not self.gpu:
            return super().empty(shape, dtype)
        with jax.default_device(self.device), jax.ensure_compile_time_eval():
            array = self.put(jax.numpy.zeros(shape, dtype))
        return array, self.memory(array)

    def finish(self, array: Any) -> Any:
        return self.put(array) if isinstance(array, np.ndarray) else array

    def part(self, array: Any, memory: Memory, shape: Shape) -> Any:
        """A JAX array is never `out`, so this only ever reshapes a finished result."""
        with sys.modules["jax"].ensure_compile_time_eval():
            return array.reshape(shape)


class DeviceArray:
    """A result on a GPU, for a caller whose library we do not know. Any of them can adopt it without a copy."""

    __module__ = "lanecrypt"

    def __init__(self, memory: Memory, shape: Shape, dtype: str) -> None:
        self._memory, self.shape, self.dtype = memory, shape, numpy_dtype(dtype)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        address = self._memory.address if self._memory.size else 0
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": (address, False)}


@dataclass
class AnyCuda(Library):
    device: Device

    def empty(self, shape: Shape, dtype: str = "uint8") -> tuple[Any, Memory]:
        memory = self.device.keep(math.prod(shape) * numpy_dtype(dtype).itemsize)
        return DeviceArray(memory, shape, dtype), memory

    def part(self, array: Any, memory: Memory, shape: Shape) -> Any:
        return DeviceArray(memory, shape, "uint8")
