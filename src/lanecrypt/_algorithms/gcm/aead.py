"""AES-GCM: its keys, and its kernels with their checks. Arguments are already checked."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

from ..._keys import expanded
from ..._layouts.rows import Rows
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._primitives import ghash
from ..._runtime import NOTHING, Device, Kernel, Memory, Queue, of_bytes
from ..aead import checks
from ..aead.kernels import NONCE_SIZE, TAG_SIZE
from ..aead.keyed import COST, KeyedAead, RunningSum
from ..aes.cipher import AES, AesCipher, schedule_on_ints
from ..cipher import Aead, Chunks, CipherState
from ..openssl import OpenSsl
from . import kernels, row_kernels
from .answers import ANSWERS
from .ghash import HALF_BLOCKS, KEYS_SIZE, POWER_COUNT, POWERS


class Gcm(Aead):
    openssl: OpenSsl
    cost, lane_limit = COST, 256 << 10

    def __init__(self, block: AesCipher, leaving: int = 48) -> None:
        """See `gcm_chunks` for `leaving`."""
        self.leaving = leaving
        self.block, self.name, self.key_size = block, f"{block.name}-gcm", block.key_size
        self.openssl = OpenSsl(block.in_openssl, "GCM", NONCE_SIZE, aead="AESGCM", needs=block.openssl_needs)
        self.answers = [each for each in ANSWERS if each.algorithm == self.name]

    def keyed(self, queue: Queue, key: Memory, decrypt: bool) -> _Keyed:
        keys = NOTHING if key is NOTHING else expanded(queue, key, KEYS_SIZE, _expand)
        return _Keyed(self.key_size, keys, decrypt, self.leaving)

    def spreads(self, own_keys: bool, iv_sizes: Sequence[int]) -> bool:
        """A warp's tables are those of one key."""
        return not own_keys and all(size == NONCE_SIZE for size in iv_sizes)

    def check_iv_size(self, size: int, what: str = "this one") -> None:
        if size < 8:
            raise ValueError(f"an IV for {self.name} is at least 8 bytes, and best 12, but {what} is {size}")

    def check_size(self, size: int, decrypt: bool, padded: bool, what: str = "this one") -> None:
        if size - TAG_SIZE * decrypt > 2**36 - 32:
            raise ValueError(f"a GCM message is at most 2^36 - 32 bytes, but {what} is {size}; use lanecrypt.encrypt")


def _expand(host: Queue, key: Memory, keys: Memory) -> None:
    _SCHEDULE.launch(host, 1, 0, key_size=key.size, key=key, keys=keys)


class _Keyed(KeyedAead):
    long_row, part, sum_size = 1024, 8 << 10, 16

    def __init__(self, key_size: int, keys: Memory, decrypt: bool, leaving: int) -> None:
        super().__init__(keys, decrypt)
        self.key_size, self.leaving = key_size, leaving

    def start(self, queue: Queue, iv: bytes, aad: Memory, size: int) -> CipherState:
        if len(iv) == NONCE_SIZE:
            return RunningSum(queue, self, of_bytes(iv + b"\0\0\0\1"), aad, size)
        _COUNTER.launch(queue.host, 1, 0, iv=of_bytes(iv), counter=(counter := queue.host_scratch(16)), keys=self.keys)
        return RunningSum(queue, self, counter, aad, size, public_count=False)

    def launch_chunks(self, queue: Queue, work: int, chunks: Chunks, **arguments: Any) -> None:
        spare = NOTHING if kernels.room_for_sums(queue.device.target) else queue.scratch(16 * chunks.count)
        _CHUNKS.launch(
            queue, chunks.count, work, key_size=self.key_size, decrypt=self.decrypt, chunks=chunks, spare=spare,
            leaving=self.leaving, keys=self.keys, **arguments,
        )  # fmt: skip

    def launch_segments(self, queue: Queue, size: int, key_rows: Rows, **arguments: Any) -> None:
        arguments.setdefault("public_count", True)
        parts = size // self.part + 1
        _SEGMENTS.launch(
            queue, parts, COST * size, key_size=self.key_size, decrypt=self.decrypt, parts=parts, keys=self.keys,
            **arguments,
        )  # fmt: skip

    def launch_rows(self, queue: Queue, count: int, work: int, summed: bool, **arguments: Any) -> None:
        _ROWS.launch(
            queue, count, work, key_size=self.key_size, decrypt=self.decrypt, own_keys=self.keys is NOTHING,
            summed=summed, keys=self.keys, **arguments,
        )  # fmt: skip

    def launch_tag(self, host: Queue, **arguments: Any) -> None:
        _TAG.launch(host, 1, 0, key_size=self.key_size, keys=self.keys, **arguments)


CIPHERS = [*map(Gcm, AES)]
BY_KEY_SIZE = {cipher.key_size: cipher for cipher in CIPHERS}


@in_each_layout
def _check_schedule(trial: Trial, key_size: int) -> None:
    """Against the same mathematics on ints. The kernels that use it are checked against OpenSSL."""
    key = noise(key_size)
    zeros_sealed = OpenSsl(BY_KEY_SIZE[key_size].block.in_openssl, "ECB", 0, True).encrypt(key, b"", bytes(16))
    h = ghash.twist(struct.unpack("<2Q", zeros_sealed[::-1]))
    powers = [*accumulate([h] * POWER_COUNT, ghash.dot)][::-1]
    half = reduce(ghash.dot, [powers[0]] * (HALF_BLOCKS // POWER_COUNT))
    listed = b"".join(struct.pack("<2Q", *each) for each in (half, *powers))
    expected = schedule_on_ints(key, False).ljust(POWERS - 16, b"\0") + listed
    _expand(trial.queue, trial.place(key), trial.expect(expected, before=bytes(len(expected))))


def _check_chunks(device: Device, key_size: int) -> bool:
    """If there are two cores, each in turn does it all."""
    ciphers = BY_KEY_SIZE[key_size], Gcm(BY_KEY_SIZE[key_size].block, leaving=0)
    return all(checks.check_chunks(device, cipher, 16 * HALF_BLOCKS + 1040) for cipher in ciphers)


def _check_message(device: Device, key_size: int = 16, public_count: bool = False) -> bool:
    return checks.check_message(device, BY_KEY_SIZE[key_size], NONCE_SIZE if public_count else 75)


def _check_segments(device: Device, key_size: int, public_count: bool) -> bool:
    passed = _check_message(device, key_size, public_count)
    return passed and (not public_count or checks.check_long_rows(device, BY_KEY_SIZE[key_size]))


def _check_tag(device: Device, key_size: int) -> bool:
    return _check_message(device, key_size, True)


def _check_rows(device: Device, key_size: int, *variant: bool) -> bool:
    return checks.check_rows(device, BY_KEY_SIZE[key_size], *variant, (NONCE_SIZE, 33, 8))


_SCHEDULE, _COUNTER = Kernel(kernels.gcm_schedule, _check_schedule), Kernel(kernels.gcm_counter, _check_message)
_CHUNKS, _SEGMENTS = Kernel(kernels.gcm_chunks, _check_chunks), Kernel(kernels.gcm_segments, _check_segments)
_TAG, _ROWS = Kernel(kernels.gcm_tag, _check_tag), Kernel(row_kernels.gcm_rows, _check_rows)
