"""The manifest, version 1: JSON that binds each relative path to one ciphertext."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from .._files.strict_json import ObjectParser, is_text

VERSION = 1
MOST_BYTES = 100_000_000


class Member(NamedTuple):
    salt: str
    """In hex. Cobblestone derives a message's keys from it, so no other ciphertext's chunks fit."""
    size: int
    """Of the plaintext."""
    executable: bool = False


@dataclass
class Manifest:
    files: dict[str, Member] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)

    def to_json(self) -> bytes:
        files = {path: member._asdict() for path, member in self.files.items()}
        fields = {"version": VERSION, "files": files, "empty_folders": dict.fromkeys(self.empty_folders, True)}
        if len(text := json.dumps(fields, ensure_ascii=False).encode()) > MOST_BYTES:
            raise ValueError(f"the list of files takes more than {MOST_BYTES} bytes; put some of them in an archive")
        return text

    @classmethod
    def from_json(cls, text: bytes) -> Manifest:
        """Anyone who has a recipient's public key can write one, so that it decrypts does not make it harmless."""
        fields = ObjectParser(text, "the manifest").fields()
        if (version := fields.get("version")) != VERSION:
            raise ValueError(f"the manifest has version {version!r:.20}, but this release reads only version {VERSION}")
        files, empty_folders = fields.get("files"), fields.get("empty_folders")
        if not (isinstance(files, dict) and isinstance(empty_folders, dict)):
            raise ValueError("the manifest does not list its files and its empty folders")
        members = {checked_path(path): _member(path, each) for path, each in files.items()}
        return cls(members, [*map(checked_path, empty_folders)])


def checked_path(path: str) -> str:
    if not is_text(path):
        raise ValueError(f"the name {path!r} is not UTF-8; rename it")
    odd = "\0\\:" if os.name == "nt" else "\0"
    if {"", os.curdir, os.pardir} & {*path.split("/")} or any(each in path for each in odd):
        raise ValueError(f"the path {path[:200]!r} does not stay inside the folder")
    return path


def _member(path: str, fields: object) -> Member:
    match fields:
        case {"salt": str(salt), "size": int(size), "executable": bool(executable)}:
            if re.fullmatch("[0-9a-f]{48}", salt) and size >= 0:
                return Member(salt, size, executable)
    raise ValueError(f"the manifest does not give the salt and the size of {path[:200]!r}")
