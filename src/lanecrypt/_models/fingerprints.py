"""`fingerprint`: one digest for a tensor or a model, the same in every library and on every device."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import BinaryIO, Self

from .._algorithms.blake3.engine import BLAKE3, digest_in_a_lane
from .._interop.arrays.tensors import Tensor
from .._layouts.joined import Joined
from .._messages.chunked import Format
from .._messages.pipeline import Consumer, pipe
from .._messages.stored import PlainFile, SealedFile
from .._public import public
from .._runtime import NOTHING, Device, Memory, Queue
from .._runtime.placement import named_device, place
from ..typing import Data, DeviceLike
from . import fingerprint_format as encoding
from . import safetensors
from .contents import OF_NOTHING, SpanDigests, digest_anywhere, digests_of, digests_of_local
from .weights import STORED_DTYPES, stored_bytes, weight, weights

_UNNAMED = ""


class Fingerprint:
    """What `fingerprint` returns. Two are equal if their tensors have the same names, dtypes, shapes and bytes."""

    __module__ = "lanecrypt"

    tensors: dict[str, str]
    """Each name's hex digest, which is that of the tensor's own fingerprint. A lone tensor has the name ""."""

    def __init__(self, hexdigest: str, tensors: dict[str, str]) -> None:
        self._hexdigest, self.tensors = hexdigest, tensors

    def hexdigest(self) -> str:
        return self._hexdigest

    def digest(self) -> bytes:
        return bytes.fromhex(self._hexdigest)

    def diff(self, other: Fingerprint) -> list[str]:
        """The sorted names whose tensors differ, or that only one side has."""
        if not isinstance(other, Fingerprint):
            raise TypeError(f"diff takes another Fingerprint, not {type(other).__name__}")
        return sorted({name for name, _ in self.tensors.items() ^ other.tensors.items()})

    def to_json(self) -> str:
        return encoding.write_json(self._hexdigest, self.tensors)

    @classmethod
    @public
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote. It raises ValueError unless the digest follows from those of the tensors."""
        hexdigest, tensors = encoding.read_json(text)
        if tensors != {_UNNAMED: hexdigest} and hexdigest != _of_mapping(tensors).hexdigest():
            raise ValueError("this fingerprint was changed: its digest does not follow from those of its tensors")
        return cls(hexdigest, tensors)

    def __eq__(self, other: object) -> bool:
        return self._hexdigest == other._hexdigest if isinstance(other, Fingerprint) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._hexdigest)

    def __str__(self) -> str:
        return self._hexdigest

    def __repr__(self) -> str:
        return f"<Fingerprint {self._hexdigest} of {len(self.tensors)} tensor(s)>"


@public
def fingerprint(tensors: Data | Mapping[str, Data], *, device: DeviceLike | None = None) -> Fingerprint:
    """Fingerprint one tensor, or a mapping of names to tensors such as a state_dict, on any mix of devices.

    It binds names, dtypes, shapes and bytes. It does not bind order, strides, byte order, library or device.
    """
    if isinstance(tensors, Mapping):
        named, chosen = weights(tensors), named_device(device)
        for name, tensor in named.items():
            _check_replicas(name, tensors[name], tensor, chosen)
        return _of_mapping(_tensor_digests(named, chosen))
    if hasattr(tensors, "state_dict"):
        raise TypeError(f"a {type(tensors).__name__} is not a tensor or a mapping; pass its state_dict()")
    tensor = weight(tensors, "a tensor")
    _check_replicas(_UNNAMED, tensors, tensor, device)
    prefix = encoding.tensor_prefix(STORED_DTYPES[tensor.dtype], tensor.shape)
    digest = digest_in_a_lane(prefix + digest_anywhere(stored_bytes(tensor), device)).hex()
    return Fingerprint(digest, {_UNNAMED: digest})


def _check_replicas(name: str, array: object, tensor: Tensor, device: object) -> None:
    """One copy of a replicated array is read, so the others must be shown to equal it, each where it lies."""
    for copies in tensor.library.replicas(array):
        digests = _tensor_digests({str(*copy.devices()): weight(copy, "a replica") for copy in copies}, device)
        (first, expected), *others = digests.items()
        if odd := [place for place, digest in others if digest != expected]:
            which = f"tensor {name!r}" if name else "the tensor"
            raise ValueError(f"the replicas of {which} differ: that on {first} is unlike that on {', '.join(odd)}")


def fingerprint_file(file: BinaryIO, format_: Format, device: object, advance: Callable[[int], object]) -> Fingerprint:
    """Of the tensors in a safetensors file, plain or encrypted, in bounded memory. It reports the bytes it reads."""
    stored: PlainFile | SealedFile = PlainFile(file)
    if not safetensors.looks_plain(stored.read(range(min(stored.size, 9)))):
        stored = SealedFile.open(file, format_)
    header = safetensors.read_header(stored.read, stored.size)
    entries = {name: header.entries[name] for name in safetensors.in_file_order(header.entries)}
    with place(device, NOTHING, BLAKE3.work(stored.size), stored.size).queue() as queue:
        contents = SpanDigests(queue, [header.place_of(entry) for entry in entries.values()])
        stored.pipe(queue, Consumer(lambda piece: advance(contents.take(piece))))
    prefixes = [encoding.tensor_prefix(entry.dtype, entry.shape) for entry in entries.values()]
    return _of_mapping(_bound(entries, prefixes, contents.digests))


def _of_mapping(tensors: dict[str, str]) -> Fingerprint:
    return Fingerprint(digest_in_a_lane(encoding.mapping_message(tensors)).hex(), tensors)


def _bound(names: Iterable[str], prefixes: Iterable[bytes], contents: Iterable[bytes]) -> dict[str, str]:
    """Each tensor's hex digest, which binds its dtype and shape to the digest of its bytes."""
    digests = digests_of([prefix + content for prefix, content in zip(prefixes, contents, strict=True)])
    return dict(zip(names, map(bytes.hex, digests), strict=True))


def _tensor_digests(tensors: Mapping[str, Tensor], device: object) -> dict[str, str]:
    homes: dict[Device | None, dict[str, Memory]] = {}
    for name, tensor in tensors.items():
        if tensor.memory.size:
            homes.setdefault(tensor.memory.device, {})[name] = stored_bytes(tensor)
    contents = dict.fromkeys(tensors, OF_NOTHING)
    for group in homes.values():
        memories = [*group.values()]
        size = sum([memory.size for memory in memories])
        with place(device, memories[0], BLAKE3.work(size), size).queue(*memories) as queue:
            contents.update(_contents(queue, group))
    prefixes = [encoding.tensor_prefix(STORED_DTYPES[each.dtype], each.shape) for each in tensors.values()]
    return _bound(tensors, prefixes, contents.values())


def _contents(queue: Queue, memories: Mapping[str, Memory]) -> dict[str, bytes]:
    """The digest of each tensor's bytes: where they lie if that can be done, or else as they are gathered."""
    local = {name: each for name, each in memories.items() if queue.device.addressable and queue.owns(each)}
    found = dict(zip(local, digests_of_local(queue, [*local.values()]), strict=True))
    if len(local) < len(memories):
        rest = {name: each for name, each in memories.items() if name not in local}
        source = Joined([*rest.values()])
        pipe(queue, source, None, Consumer((gathered := SpanDigests(queue, source.spans)).take))
        found.update(zip(rest, gathered.digests, strict=True))
    return found
