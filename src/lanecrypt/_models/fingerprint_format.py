"""Fingerprints, version 1: the messages that BLAKE3 hashes, and the JSON that records the digests."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Mapping
from functools import lru_cache

from .._files.strict_json import ObjectParser, is_text
from .safetensors import Form

VERSION = 1
_DIGEST = re.compile("[0-9a-f]{64}")
_number = struct.Struct("<Q").pack


def _string(text: str) -> bytes:
    encoded = text.encode()
    return _number(len(encoded)) + encoded


@lru_cache(1024)
def tensor_prefix(dtype: str, shape: tuple[int, ...]) -> bytes:
    """A tensor's message is this, then the digest of its bytes."""
    dimensions = b"".join(map(_number, shape))
    return _string("lanecrypt tensor v1") + _string(dtype) + _number(len(shape)) + dimensions


def mapping_message(tensors: Mapping[str, str]) -> bytes:
    """From each name's hex digest. UTF-8 sorts as code points do, and so as str does."""
    items = [_string(name) + bytes.fromhex(tensors[name]) for name in sorted(tensors)]
    return _string("lanecrypt mapping v1") + _number(len(tensors)) + b"".join(items)


def write_json(digest: str, tensors: Mapping[str, str], forms: Mapping[str, Form] | None) -> str:
    fields: dict[str, object] = {"version": VERSION, "digest": digest, "tensors": dict(sorted(tensors.items()))}
    if forms is not None:
        fields["details"] = {name: {"dtype": dtype, "shape": shape} for name, (dtype, shape) in sorted(forms.items())}
    return json.dumps(fields)


def read_json(text: str | bytes) -> tuple[str, dict[str, str], dict[str, Form] | None]:
    """The hex digest of the whole and of each tensor, and each one's dtype and shape if they are given."""
    if not isinstance(text, str | bytes):
        raise TypeError(f"a fingerprint's JSON must be str or bytes, not {type(text).__name__}")
    fields = ObjectParser(text, "the fingerprint").fields()
    version, digest, tensors = (fields.get(key, ()) for key in ("version", "digest", "tensors"))
    if type(version) is not int:
        raise ValueError("this JSON is not a fingerprint: it has no version number")
    if version != VERSION:
        raise ValueError(f"this fingerprint has version {version}, but this release reads only version {VERSION}")
    if not isinstance(tensors, dict) or not all(map(is_text, tensors)):
        raise ValueError("this JSON is not a fingerprint: its tensors are not an object of names and digests")
    if not all(isinstance(each, str) and _DIGEST.fullmatch(each) for each in (digest, *tensors.values())):
        raise ValueError("this JSON is not a fingerprint: a digest is not 64 lower-case hex digits")
    if (details := fields.get("details")) is None:
        return str(digest), tensors, None
    if not isinstance(details, dict) or details.keys() != tensors.keys():
        raise ValueError("this JSON is not a fingerprint: its details are not those of its tensors")
    return str(digest), tensors, {name: _form(each) for name, each in details.items()}


def _form(fields: object) -> Form:
    match fields:
        case {"dtype": str(dtype), "shape": list(shape)} if all(type(size) is int for size in shape):
            return dtype, tuple(shape)
    raise ValueError("this JSON is not a fingerprint: one of its details is not a dtype and a shape")
