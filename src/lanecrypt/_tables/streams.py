"""A table's file: what its name and its first bytes say that it is, and its compression."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from .._files.locations import is_name, reading
from .._files.remote import RemoteFile, shown
from .._messages.files import write_fully
from .._runtime import of_array

PARQUET_SUFFIXES = ".parquet", ".parq", ".pq"
CSV_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_CODECS = {".gz": ("gzip", 4), ".zst": ("zstd", 3), ".zstd": ("zstd", 3)}
_COMPRESSED = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_UNWRITTEN_SUFFIXES = {
    ".bz2", ".xz", ".lz4", ".zip", ".7z", ".tar", ".tgz", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".json", ".jsonl",
    ".ndjson", ".xml", ".arrow", ".feather", ".orc", ".avro",
}  # fmt: skip
_UNPACK = "not CSV or Parquet; save or unpack it as one of those first"
_OTHER_FORMATS = {
    rb"PAR1\x15": "Parquet that is cut short, is compressed whole or comes through a pipe; it must be a plain file",
    rb"PARE..\0\0": "encrypted Parquet; have the program that has its keys write it in the clear",
    rb"age-encryption\.org/|-----BEGIN AGE ": "an age file; decrypt it first",
    rb"PK\x03\x04": f"a workbook or zip file, {_UNPACK}",
    rb"\xd0\xcf\x11\xe0": f"a workbook, {_UNPACK}",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x04\x22\x4d\x18|\x1f\x8b": f"compressed in a way that is not read here, {_UNPACK}",
    rb"ARROW1\0|\xff\xff\xff\xff|Obj\x01|ORC[\0-\x08]": f"an Arrow, Avro or ORC file, {_UNPACK}",
}
_REMOTE_BLOCK, _REMOTE_BLOCKS = 2 << 20, 24


class Format(NamedTuple):
    """What a name promises. A file object has none."""

    suffix: str
    codec: tuple[str, int] | None

    def compress(self, data: Any) -> Any:
        """Both formats let such parts follow one another."""
        return pa.Codec(*self.codec).compress(data) if self.codec else data


def name_of(file: object) -> str:
    if is_name(file):
        return shown(os.fsdecode(file) if isinstance(file, os.PathLike) else str(file))
    return name if isinstance(name := getattr(file, "name", ""), str) else ""


def format_of(file: object) -> Format:
    path = PurePosixPath(name_of(file).lower() if is_name(file) else "")
    codec = _CODECS.get(path.suffix)
    return Format((path.with_suffix("") if codec else path).suffix, codec)


def output_format(file: object) -> Format:
    found = format_of(file)
    if found.suffix in _UNWRITTEN_SUFFIXES or (found.codec and found.suffix in PARQUET_SUFFIXES):
        raise ValueError(
            f"{name_of(file)}: the output is plain CSV or Parquet, or CSV in gzip or zstd; "
            "name it .csv, .parquet, .csv.gz or .csv.zst"
        )
    return found


def write(file: BinaryIO, data: Any) -> None:
    """A caller's own file may take only part of a write."""
    write_fully(file, of_array(np.frombuffer(data, np.uint8)))


def refuse_other_formats(start: bytes) -> None:
    for pattern, kind in _OTHER_FORMATS.items():
        if re.match(pattern, start, re.DOTALL):
            raise ValueError(f"this is {kind}")


@contextmanager
def opened(source: object) -> Iterator[BinaryIO]:
    with reading(source, "source") as file:
        if isinstance(file, RemoteFile):
            yield io.BufferedReader(_Seekable(file))
        else:
            yield io.BufferedReader(file) if is_name(source) else file


class _Seekable(io.RawIOBase):
    """Parquet is read a little at a time from each column, so the latest blocks are kept."""

    def __init__(self, file: RemoteFile) -> None:
        def block(number: int) -> memoryview:
            room = memoryview(bytearray(_REMOTE_BLOCK))
            return room[: file.read_at(room, number * _REMOTE_BLOCK)]

        self._block, self._size, self._at = lru_cache(_REMOTE_BLOCKS)(block), file.size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self._size)[whence], 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        number, skip = divmod(self._at, _REMOTE_BLOCK)
        data = self._block(number)[skip:][: len(buffer)]
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def unpacked(file: Peeked) -> Any:
    codec = next((name for magic, name in _COMPRESSED.items() if file.start.startswith(magic)), None)
    return pa.CompressedInputStream(file, codec) if codec else file


class Peeked(io.RawIOBase):
    """A file or a pipe whose `start` can be seen before it is read. `done` counts the bytes that have been."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.start, self.done = file, file.read(4), 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        given, self.start = self.start[:size], self.start[size:]
        data = given + self._file.read(size - len(given))
        self.done += len(data)
        return data
