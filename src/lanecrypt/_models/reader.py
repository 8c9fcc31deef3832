"""`safe_open`: an encrypted file or folder of tensors, with the habits of safetensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from types import EllipsisType
from typing import Self, SupportsIndex

from .._interop.arrays.frameworks import library_for
from .._interop.arrays.libraries import Library
from .._public import public, public_methods
from .._runtime.placement import named_device
from ..typing import Data, DecryptionKey, DeviceLike, Module, Native, PathLike, Readable
from .in_place import load_into
from .read_ahead import ReadAhead
from .safetensors import Entry, in_file_order
from .shards import Shard, Stored, load_named, metadata_of, open_shards, tensors_of
from .slices import load_slice

_Item = SupportsIndex | slice | EllipsisType


@public
def safe_open(
    path: PathLike | Readable, key: DecryptionKey, framework: str = "numpy", to: object = None, *, inside: str = "",
    context: Data | str = b"", device: DeviceLike | None = None,
) -> TensorReader:  # fmt: skip
    """Open a tensor file, or the model in an encrypted folder, and read nothing but the headers.

    `framework` and `to` say what kind of arrays it gives, and where. `inside` picks a subfolder, a file or an index
    of a folder that holds several models.
    """
    library, chosen = library_for(framework, to), named_device(device)
    with ExitStack() as stack:
        reader = object.__new__(TensorReader)
        reader._open(open_shards(path, key, context, inside, stack), library, chosen)
        reader._files = stack.pop_all()
    return reader


@public_methods
class TensorReader:
    """What `safe_open` returns. Any number of threads may use it at once, and all that it gives is verified."""

    __module__ = "lanecrypt"
    _files: ExitStack

    def _open(self, shards: list[Shard], library: Library, device: object) -> None:
        tensors, self._library, self._device = tensors_of(shards), library, device
        self._metadata, self._stored = metadata_of(shards), [n for x in shards for n in in_file_order(x.header.entries)]
        self._contents: tuple[Mapping[str, Stored], ReadAhead] | None
        self._contents = tensors, ReadAhead(tensors, [sorted(tensors), self._stored], device)

    def _opened(self) -> tuple[Mapping[str, Stored], ReadAhead]:
        if (contents := self._contents) is None:
            raise ValueError("the tensor file is closed")
        return contents

    def _named(self, name: str) -> Stored:
        tensors, _ = self._opened()
        if name not in tensors:
            raise _NoSuchTensor(f"the file has no tensor {name!r}")
        return tensors[name]

    def keys(self) -> list[str]:
        """The names, sorted."""
        return sorted(self._opened()[0])

    def offset_keys(self) -> list[str]:
        """The names, in the order in which they are stored."""
        self._opened()
        return [*self._stored]

    def metadata(self) -> dict[str, str]:
        self._opened()
        return {**self._metadata}

    def get_tensor(self, name: str) -> Native:
        """Once they are taken in turn, it loads ahead by up to 256 MiB on the host, and 2 GiB on a large GPU."""
        return self._opened()[1].get(self._named(name).name, self._library)

    def get_tensors(self, names: Iterable[str] | None = None) -> dict[str, Native]:
        """Those of these names, or all, in one pass."""
        return load_named(self._opened()[0], names, self._library, self._device)

    def get_slice(self, name: str) -> TensorSlice:
        part = object.__new__(TensorSlice)
        part._reader, part._name, part._entry = self, name, self._named(name).entry
        return part

    def load_into(
        self, target: Module | Mapping[str, Data], *, strict: bool = True
    ) -> tuple[list[str], list[str]]:  # fmt: skip
        """Overwrite the tensors of a PyTorch module or a mapping, on their own devices, with no second copy.

        It returns the names that the file lacks, and those that the target lacks. If it is `strict`, either is an
        error. After an AuthenticationError each tensor holds only its old values, verified ones, or zeros.
        """
        return load_into(target, self._opened()[0], strict, self._device)

    def close(self) -> None:
        self._contents = None
        self._files.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class _NoSuchTensor(KeyError, ValueError):
    """To a lookup it is a KeyError, and `load_tensors` raises a ValueError for the same mistake."""

    __str__ = ValueError.__str__


@public_methods
class TensorSlice:
    """What `get_slice` returns. Indexing it reads that part of the tensor."""

    __module__ = "lanecrypt"
    _reader: TensorReader
    _name: str
    _entry: Entry

    def get_shape(self) -> list[int]:
        return [*self._entry.shape]

    def get_dtype(self) -> str:
        """As safetensors names it, such as "BF16"."""
        return self._entry.dtype

    def __getitem__(self, index: _Item | tuple[_Item, ...]) -> Native:
        reader = self._reader
        if index is ... or (isinstance(index, slice) and index == slice(None)):
            return reader.get_tensor(self._name)
        return load_slice(reader._named(self._name), index, reader._library, reader._device)
