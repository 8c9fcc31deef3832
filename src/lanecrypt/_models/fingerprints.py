"""`Fingerprint`: the digests of a model's tensors, and how two sets of them differ."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Self

from .._algorithms.blake3.engine import digest_in_a_lane
from .._public import public
from . import fingerprint_format as encoding
from .contents import digests_of
from .safetensors import Form

UNNAMED = ""


class Contents(NamedTuple):
    """By name, in one order: each tensor's dtype and shape, and the digest of its bytes."""

    forms: dict[str, Form]
    digests: dict[str, bytes]


class Fingerprint:
    """What `fingerprint` returns. Two are equal if their tensors have the same names, dtypes, shapes and bytes."""

    __module__ = "lanecrypt"

    tensors: dict[str, str]
    """Each name's hex digest, which is that of the tensor's own fingerprint. A lone tensor has the name ""."""
    _forms: Mapping[str, Form] | None = None  # An older pickle has none.

    def __init__(
        self, hexdigest: str, tensors: dict[str, str], forms: Mapping[str, tuple[str, tuple[int, ...]]] | None = None
    ) -> None:
        self._hexdigest, self.tensors, self._forms = hexdigest, tensors, forms

    def hexdigest(self) -> str:
        return self._hexdigest

    def digest(self) -> bytes:
        return bytes.fromhex(self._hexdigest)

    def diff(self, other: Fingerprint) -> list[str]:
        """The sorted names whose tensors differ, or that only one side has."""
        if not isinstance(other, Fingerprint):
            raise TypeError(f"diff takes another Fingerprint, not {type(other).__name__}")
        return sorted({name for name, _ in self.tensors.items() ^ other.tensors.items()})

    def explain(self, other: Fingerprint) -> dict[str, str]:
        """For each name of `diff`, the first that holds of "missing" from the other, "extra" in it, "dtype", "shape"
        and "values". The last three are "unknown" if either came from JSON without its details.
        """
        return {name: self._reason(name, other) for name in self.diff(other)}

    def _reason(self, name: str, other: Fingerprint) -> str:
        if name not in other.tensors or name not in self.tensors:
            return "missing" if name in self.tensors else "extra"
        if self._forms is None or other._forms is None:
            return "unknown"
        (dtype, shape), (other_dtype, other_shape) = self._forms[name], other._forms[name]
        return "dtype" if dtype != other_dtype else "shape" if shape != other_shape else "values"

    def to_json(self, *, details: bool = False) -> str:
        """The `details` are the dtypes and shapes, which `explain` needs."""
        return encoding.write_json(self._hexdigest, self.tensors, self._forms if details else None)

    @classmethod
    @public
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote. It raises ValueError unless the digest follows from those of the tensors."""
        hexdigest, tensors, forms = encoding.read_json(text)
        if tensors != {UNNAMED: hexdigest} and hexdigest != _of_mapping(tensors):
            raise ValueError("this fingerprint was changed: its digest does not follow from those of its tensors")
        return cls(hexdigest, tensors, forms)

    def __eq__(self, other: object) -> bool:
        return self._hexdigest == other._hexdigest if isinstance(other, Fingerprint) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._hexdigest)

    def __str__(self) -> str:
        return self._hexdigest

    def __repr__(self) -> str:
        return f"<Fingerprint {self._hexdigest} of {len(self.tensors)} tensor(s)>"


def of_contents(contents: Contents) -> Fingerprint:
    pairs = zip(contents.forms.values(), contents.digests.values(), strict=True)
    digests = digests_of([encoding.tensor_prefix(*form) + digest for form, digest in pairs])
    tensors = dict(zip(contents.forms, map(bytes.hex, digests), strict=True))
    return Fingerprint(_of_mapping(tensors), tensors, contents.forms)


def _of_mapping(tensors: Mapping[str, str]) -> str:
    return digest_in_a_lane(encoding.mapping_message(tensors)).hex()
