"""Compiled kernels on disk. An entry is machine code, so it is loaded only if nobody else could have written it.

A file holds the SHA-256 of its name and code, and then the code. The cache only ever saves time: whatever
goes wrong with it, the kernel is compiled again.
"""

from __future__ import annotations

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

_LARGEST_ENTRY = 64 << 20
_NO_CACHE = OSError, RuntimeError
"""The second is for a user with no home directory."""


def entry_name(*identity: str) -> str:
    return hashlib.sha256("\0".join(identity).encode()).hexdigest()


def load(name: str) -> bytes | None:
    with suppress(*_NO_CACHE):
        folder = _folder()
        flags = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
        with open(os.open(folder / name, flags), "rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and _only_ours(status) and _only_ours(folder.stat()):
                checksum, code = file.read(32), file.read(_LARGEST_ENTRY)
                return code if checksum == _checksum(name, code) else None
    return None


def save(name: str, code: bytes) -> None:
    with suppress(*_NO_CACHE):
        folder = _folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _only_ours(folder.stat()):
            return
        draft = folder / f"{name}.{os.urandom(8).hex()}"
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o644)) as file:
                file.write(_checksum(name, code) + code)
            draft.replace(folder / name)
        finally:
            draft.unlink(missing_ok=True)


def _folder() -> Path:
    if chosen := os.environ.get("LANECRYPT_CACHE"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("lanecrypt")


def _only_ours(status: os.stat_result) -> bool:
    if not hasattr(os, "geteuid"):  # Windows keeps a profile's folders private by other means.
        return True
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()
