"""ChaCha20-Poly1305: its kernels with their checks. Arguments are already checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._layouts.rows import Rows
from ..._runtime import NOTHING, Device, Kernel, Memory, Queue, of_bytes
from ..aead import checks
from ..aead.kernels import NONCE_SIZE, TAG_SIZE
from ..aead.keyed import COST, KeyedAead, RunningSum
from ..cipher import Aead, Chunks, CipherState
from ..openssl import OpenSsl
from . import kernels
from .answers import ANSWERS
from .mac import SUM_SIZE

_MOST_PARTS = 1 << 14
"""Each part works out its own powers of r, so there are no more than will fill a GPU evenly."""
_NO_KEY = of_bytes(bytes(kernels.KEY_SIZE))


class ChaCha20Poly1305(Aead):
    name, key_size, answers = "chacha20-poly1305", kernels.KEY_SIZE, ANSWERS
    cost, lane_limit = COST, 256 << 10
    openssl: OpenSsl = OpenSsl(aead="ChaCha20Poly1305")

    def keyed(self, queue: Queue, key: Memory, decrypt: bool) -> _Keyed:
        return _Keyed(key, decrypt)

    def spreads(self, own_keys: bool, iv_sizes: Sequence[int]) -> bool:
        return True

    def check_size(self, size: int, decrypt: bool, padded: bool, what: str = "this one") -> None:
        if size - TAG_SIZE * decrypt > 2**38 - 64:
            raise ValueError(f"a {self.name} message is at most 2^38 - 64 bytes, but {what} is {size}")


class _Keyed(KeyedAead):
    long_row, part, sum_size = 1024, 16 << 10, SUM_SIZE

    def start(self, queue: Queue, iv: bytes, aad: Memory, size: int) -> CipherState:
        return RunningSum(queue, self, of_bytes(iv), aad, size)

    def _either_key(self) -> dict[str, Any]:
        return {
            "decrypt": self.decrypt,
            "own_keys": (own := self.keys is NOTHING),
            "key": _NO_KEY if own else self.keys,
        }

    def launch_chunks(self, queue: Queue, work: int, chunks: Chunks, **arguments: Any) -> None:
        _CHUNKS.launch(queue, chunks.count, work, decrypt=self.decrypt, chunks=chunks, key=self.keys, **arguments)

    def launch_segments(self, queue: Queue, size: int, key_rows: Rows, **arguments: Any) -> None:
        parts = min(size // self.part + 1, _MOST_PARTS)
        _SEGMENTS.launch(queue, parts, COST * size, parts=parts, key_rows=key_rows, **self._either_key(), **arguments)

    def launch_rows(self, queue: Queue, count: int, work: int, summed: bool, **arguments: Any) -> None:
        _ROWS.launch(queue, count, work, **self._either_key(), **arguments)

    def launch_tag(self, host: Queue, **arguments: Any) -> None:
        _TAG.launch(host, 1, 0, key=self.keys, **arguments)


CHACHA20_POLY1305 = ChaCha20Poly1305()


def _check_chunks(device: Device) -> bool:
    return checks.check_chunks(device, CHACHA20_POLY1305, 7184)


def _check_tag(device: Device) -> bool:
    return checks.check_message(device, CHACHA20_POLY1305)


def _check_segments(device: Device) -> bool:
    return _check_tag(device) and all(checks.check_long_rows(device, CHACHA20_POLY1305, own) for own in (False, True))


def _check_rows(device: Device, decrypt: bool) -> bool:
    return all(checks.check_rows(device, CHACHA20_POLY1305, decrypt, x, x, [NONCE_SIZE]) for x in (False, True))


_CHUNKS, _SEGMENTS = Kernel(kernels.chacha_chunks, _check_chunks), Kernel(kernels.chacha_segments, _check_segments)
_TAG, _ROWS = Kernel(kernels.chacha_tag, _check_tag), Kernel(kernels.chacha_rows, _check_rows)
