"""What a type checker can ask of data, with no array library imported."""

from typing import Any, Protocol, TypeAlias


class _Buffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class _DLPack(Protocol):
    def __dlpack__(self, *args: Any, **kwargs: Any) -> object: ...


class _NumPyScalar(Protocol):
    @property
    def __array_interface__(self) -> object: ...


class _CudaArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> object: ...


Data: TypeAlias = _Buffer | _DLPack | _NumPyScalar | _CudaArray
"""bytes, any other buffer, or an array of any library on any device."""
