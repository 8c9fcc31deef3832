"""Key files: one run of hex digits, with any white space around it. No error shows any of their contents."""

from __future__ import annotations

import json
import os
import re

from .atomic import sync_name

MAX_SIZE = 64 << 10
"""Nothing past this many bytes is read, so a wrong path such as /dev/zero is refused at once."""


def parse_key(data: bytes) -> bytes:
    """The key in a file's contents, which may be in any Unicode encoding, as JSON may."""
    if len(data) > MAX_SIZE:
        raise ValueError(f"a key file has at most {MAX_SIZE} bytes, but this one has more")
    digits = data.decode(json.detect_encoding(data), "replace").strip()
    if not digits:
        raise ValueError("the key file is empty; make one with `lanecrypt keygen`")
    if not re.fullmatch(r"[0-9a-fA-F\s]+", digits):
        raise ValueError("a key file holds only hex digits, not raw bytes or a passphrase; see `lanecrypt keygen`")
    if re.search(r"\s", digits):
        raise ValueError("a key file holds one run of hex digits, but this one has white space among them")
    if len(digits) % 2:
        raise ValueError(f"a key has two hex digits for each byte, but this one has {len(digits)}")
    return bytes.fromhex(digits)


def read_key_file(path: str | os.PathLike[str]) -> bytes:
    if not isinstance(name := os.fspath(path), str):
        raise TypeError("the path of a key file must be text, not bytes; for the bytes of a key, use Key(raw)")
    if re.fullmatch(r"[0-9a-fA-F]{16,}", name) and not os.path.exists(name):
        raise ValueError("there is no such key file, and its name looks like a key; put the key in a file")
    with open(name, "rb") as file:
        data = file.read(MAX_SIZE + 1)
    try:
        return parse_key(data)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def write_key_file(path: str | os.PathLike[str], key: bytes) -> None:
    """Create a file that only its owner can read. An existing name, even a dangling link, is an error."""
    file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    try:
        with file:
            file.write(key.hex().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        sync_name(path)
    except BaseException:
        os.unlink(path)
        raise
