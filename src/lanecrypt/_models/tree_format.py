"""Trees, version 1: nested containers as JSON, whose arrays are tensors of the same safetensors file."""

from __future__ import annotations

import json
import math
import struct
import sys
from collections import Counter, OrderedDict, namedtuple
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._interop.arrays.tensors import Tensor, is_random_key
from .safetensors import METADATA
from .weights import identity_of, weight

VERSION, ENTRY = 1, "lanecrypt.tree"
"""The JSON is this entry of the file's metadata."""

_KEYS = type(None), str, int, float, complex, bytes, tuple, np.generic
_MAPPINGS = {"ordered": OrderedDict, "counter": Counter, "dict": dict}
_NO_PICKLE = "and there is no pickle; turn it into dicts, lists, tensors, numbers, text or bytes"
_MALFORMED = "the file's record of its tree is malformed"


class Origin(NamedTuple):
    """What a tensor of the file was."""

    kind: str
    """A framework, "bytes", or "scalar" for one of NumPy's."""
    gpu: bool = False
    generator: str | None = None
    """JAX's name for it, if these are the numbers of a random key."""


class Flattened:
    """A tree as `tensors`, named by their paths, and the `text` that puts them back in place."""

    def __init__(self, tree: object) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._origins: dict[str, Origin] = {}
        self._names: dict[object, str] = {}
        try:
            root = self._node(tree, ())
        except RecursionError:
            raise ValueError("the tree holds itself, or is nested too deeply") from None
        origins = {name: origin._asdict() for name, origin in self._origins.items()}
        self.text = json.dumps({"version": VERSION, "tree": root, "tensors": origins}, separators=(",", ":"))

    def _node(self, value: Any, path: tuple[object, ...]) -> object:
        match value:
            case np.generic() if not isinstance(value, str | bytes):
                return self._tensor(value, path, Origin("scalar"))
            case None | str() | int():
                return value
            case float():
                return value if math.isfinite(value) else {"float": struct.pack(">d", value).hex()}
            case complex():
                return {"complex": [self._node(value.real, path), self._node(value.imag, path)]}
            case bytes() | bytearray():
                return self._tensor(value, path, Origin("bytes"))
            case tuple() if hasattr(value, "_fields"):
                return {"record": type(value).__name__, "fields": self._pairs(value._asdict(), path)}  # type: ignore[attr-defined]
            case tuple():
                return {"tuple": self._node([*value], path)}
            case list():
                return [self._node(each, (*path, at)) for at, each in enumerate(value)]
            case Mapping():
                kind = next((name for name, each in _MAPPINGS.items() if isinstance(value, each)), "dict")
                node: dict[str, object] = {kind: self._pairs(value, path)}
                if kind == "ordered" and hasattr(value, "_metadata"):  # A state_dict has its modules' versions there.
                    node["versions"] = self._node(value._metadata, (*path, "_metadata"))
                return node
        if is_random_key(value):
            random = sys.modules["jax"].random
            return self._tensor(random.key_data(value), path, generator=str(random.key_impl(value)))
        return self._tensor(value, path)

    def _pairs(self, mapping: Mapping[Any, object], path: tuple[object, ...]) -> list[object]:
        for key in (key for key in mapping if not isinstance(key, _KEYS)):
            raise TypeError(f"{_where(path)} has a {type(key).__name__} as a key, which cannot be saved")
        return [[self._node(key, (*path, key)), self._node(value, (*path, key))] for key, value in mapping.items()]

    def _tensor(
        self, value: Any, path: tuple[object, ...], origin: Origin | None = None, generator: str | None = None
    ) -> object:
        try:
            tensor = weight(value, "it")
        except TypeError as error:
            if hasattr(value, "state_dict"):
                fault = f"it is a {type(value).__name__}; save its state_dict()"
            else:
                fault = str(error) if hasattr(value, "dtype") else f"it is a {type(value).__name__}, {_NO_PICKLE}"
            raise TypeError(f"{_where(path)} cannot be saved: {fault}") from None
        origin = origin or Origin(tensor.library.name, bool(tensor.library.gpu), generator)
        if (identity := (identity_of(tensor), origin)) not in self._names:
            name = self._names[identity] = self._unused(_dotted(path))
            self.tensors[name], self._origins[name] = tensor, origin
        return {"tensor": self._names[identity]}

    def _unused(self, name: str) -> str:
        while name in self.tensors or name == METADATA:
            name += "'"
        return name


def _dotted(path: tuple[object, ...]) -> str:
    return ".".join(map(str, path)).encode(errors="backslashreplace").decode()


def _where(path: tuple[object, ...]) -> str:
    return repr(_dotted(path)) if path else "the tree"


def parse(text: str) -> tuple[object, dict[str, Origin]]:
    """The root, and the origin of each tensor."""
    try:
        fields = json.loads(text)
        version = fields["version"]
        if version == VERSION:
            return fields["tree"], {name: _origin(each) for name, each in fields["tensors"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise ValueError(_MALFORMED) from None
    raise ValueError(f"this tree has version {version!r:.20}, but this release reads only version {VERSION}")


def _origin(fields: object) -> Origin:
    match fields:
        case {"kind": str(kind), "gpu": bool(gpu), "generator": str() | None as generator}:
            return Origin(kind, gpu, generator)
    raise ValueError


def rebuilt(root: object, arrays: Mapping[str, object]) -> Any:
    """It makes only built-in containers and new named tuples, so nothing that a file says is imported or called."""
    try:
        return _value(root, arrays)
    except (ValueError, TypeError, KeyError, RecursionError, struct.error):
        raise ValueError(_MALFORMED) from None


def _value(node: object, arrays: Mapping[str, object]) -> Any:
    match node:
        case None | str() | int() | float():
            return node
        case list():
            return [_value(each, arrays) for each in node]
        case {"tensor": str(name)}:
            return arrays[name]
        case {"float": str(digits)}:
            return struct.unpack(">d", bytes.fromhex(digits))[0]
        case {"complex": list(parts)}:
            return complex(*_value(parts, arrays))
        case {"tuple": list(items)}:
            return tuple(_value(items, arrays))
        case {"record": str(name), "fields": list(pairs)}:
            fields = dict(_value(pairs, arrays))
            return _record(name, (*fields,))(*fields.values())
        case {"ordered": list(pairs), "versions": versions}:
            mapping: Any = OrderedDict(_value(pairs, arrays))
            mapping._metadata = _value(versions, arrays)
            return mapping
        case dict() if len(node) == 1:
            ((kind, pairs),) = node.items()
            return _MAPPINGS[kind](dict(_value(pairs, arrays)))
    raise ValueError


@lru_cache(1024)
def _record(name: str, fields: tuple[str, ...]) -> Any:
    """Equal records share a class, since JAX takes trees to be alike only if their classes are."""
    return namedtuple(name, fields, rename=True)
