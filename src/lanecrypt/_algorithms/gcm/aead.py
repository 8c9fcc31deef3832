"""AES-GCM: the launches for one message, for rows and for chunks. Arguments are already checked."""

from __future__ import annotations

import hmac
import struct
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

from ..._keys import expanded
from ..._layouts.rows import Rows
from ..._layouts.survey import erase
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._primitives import ghash
from ..._runtime import NOTHING, Device, Kernel, Memory, Queue, of_bytes
from ..aes.cipher import AES, AesCipher, schedule_on_ints
from ..batch import NO_ROWS, Batch
from ..cipher import Aead, Chunks, CipherState, KeyedCipher
from ..openssl import OpenSsl
from . import kernels, row_kernels
from .answers import ANSWERS
from .ghash import HALF_BLOCKS, KEYS_SIZE, POWER_COUNT, POWERS
from .kernels import NONCE_SIZE, TAG_SIZE

_COST = 2
_LONG_ROW = 1024
"""From this size on, a row's text is shared among the threads of a warp or the blocks of a vector."""
_PART = 8 << 10
_NO_COUNTER = of_bytes(bytes(16))


class Gcm(Aead):
    openssl: OpenSsl
    cost, lane_limit, needs = _COST, 256 << 10, AesCipher.needs

    def __init__(self, block: AesCipher) -> None:
        self.block, self.name, self.key_size = block, f"{block.name}-gcm", block.key_size
        self.openssl = OpenSsl(block.in_openssl, "GCM", NONCE_SIZE, timing_safe=True)
        self.answers = [each for each in ANSWERS if each.algorithm == self.name]

    def keyed(self, queue: Queue, key: Memory, decrypt: bool) -> _Keyed:
        return _Keyed(self.key_size, NOTHING if key is NOTHING else expanded(queue, key, KEYS_SIZE, _expand), decrypt)

    def spreads(self, own_keys: bool, iv_sizes: Sequence[int]) -> bool:
        """A warp's tables are those of one key."""
        return not own_keys and all(size == NONCE_SIZE for size in iv_sizes)

    def check_iv_size(self, size: int) -> None:
        if size < 8:
            raise ValueError(f"an IV for {self.name} is at least 8 bytes, and best 12, but this one is {size}")

    def check_size(self, size: int, decrypt: bool, padded: bool, what: str = "this one") -> None:
        if size - TAG_SIZE * decrypt > 2**36 - 32:
            raise ValueError(f"a GCM message is at most 2^36 - 32 bytes, but {what} is {size}; use lanecrypt.encrypt")


def _expand(host: Queue, key: Memory, keys: Memory) -> None:
    _SCHEDULE.launch(host, 1, 0, key_size=key.size, key=key, keys=keys)


class _Keyed(KeyedCipher):
    def __init__(self, key_size: int, keys: Memory, decrypt: bool) -> None:
        self.key_size, self.keys, self.decrypt = key_size, keys, decrypt

    def start(self, queue: Queue, iv: bytes, aad: Memory, size: int) -> CipherState:
        return _State(queue, self, iv, aad, size)

    def chunks(self, queue: Queue, base_nonce: bytes, chunks: Chunks, source: Memory, sink: Memory) -> bool:
        mark, failed = queue.mark(), queue.mailbox(4) if self.decrypt else NOTHING
        spare = NOTHING if kernels.room_for_sums(queue.device.target.shared_size) else queue.scratch(16 * chunks.count)
        _CHUNKS.launch(
            queue, chunks.count, _COST * chunks.total, key_size=self.key_size, decrypt=self.decrypt, source=source,
            sink=sink, chunks=chunks, spare=spare, failed=failed, nonce=of_bytes(base_nonce), keys=self.keys,
        )  # fmt: skip
        intact = not (self.decrypt and any(queue.read(failed)))
        queue.release(mark)
        return intact

    def segments(
        self, queue: Queue, rows: Rows, out: Rows, size: int, sums: Memory, *, ivs: Rows = NO_ROWS, header: int = 0,
        shortest: int = 0, counter: Memory = _NO_COUNTER, public_count: bool = True, before: int = 0, after: int = 0,
    ) -> None:  # fmt: skip
        parts = size // _PART + 1
        _SEGMENTS.launch(
            queue, parts, _COST * size, key_size=self.key_size, public_count=public_count, decrypt=self.decrypt,
            rows=rows, out=out, ivs=ivs, header=header, shortest=shortest, parts=parts, before=before, after=after,
            sums=sums, counter=counter, keys=self.keys,
        )  # fmt: skip

    def rows(self, queue: Queue, batch: Batch, header: int) -> bool:
        failed = queue.mailbox(4) if self.decrypt else NOTHING
        self.close_rows(queue, batch, header, failed, batch.spread and batch.survey.longest >= _LONG_ROW)
        if self.decrypt and any(queue.read(failed)):
            erase(queue, batch.out, batch.verdicts.data, batch.size)
            return False
        return True

    def close_rows(self, queue: Queue, batch: Batch, header: int, failed: Memory, summed: bool) -> None:
        """Warps take the long texts, if they are to be `summed`. Then a lane does the rest of each row."""
        rows, out, sums, work = batch.rows, batch.out, NOTHING, 4 * batch.size
        ivs = rows if header and self.decrypt else batch.ivs
        if summed:
            sums, work = queue.zeros(16 * rows.count), min(work, 4 * _LONG_ROW * rows.count)
            self.segments(queue, rows, out, batch.size, sums, ivs=ivs, header=header, shortest=_LONG_ROW)
        only_tags = summed and batch.survey.shortest >= 2 * _LONG_ROW
        order, work = (NOTHING, 0) if only_tags else (batch.lane_order(queue), work)
        aads, gpu = batch.aads, queue.device.target.gpu  # Only on a GPU does the size of their memory bound rows.
        work += 4 * (aads.data.size * gpu if aads.index_size else aads.width * rows.count)
        _ROWS.launch(
            queue, rows.count, work + 200 * rows.count, key_size=self.key_size, decrypt=self.decrypt,
            own_keys=self.keys is NOTHING, summed=summed, rows=rows, out=out, ivs=ivs, aads=aads,
            key_rows=batch.keys, order=order, header=header, long=_LONG_ROW, sums=sums, verdicts=batch.verdicts.data,
            failed=failed, keys=self.keys,
        )  # fmt: skip


class _State(CipherState):
    """Each piece adds its part of the hash to one sum, which the host closes."""

    def __init__(self, queue: Queue, keyed: _Keyed, iv: bytes, aad: Memory, size: int) -> None:
        self.keyed, self.aad, self.size, self.done = keyed, aad, size, 0
        self.total, self.public_count = queue.zeros(16), len(iv) == NONCE_SIZE
        if self.public_count:
            self.counter = of_bytes(iv + b"\0\0\0\1")
        else:
            self.counter = queue.host_scratch(16)
            _COUNTER.launch(queue.host, 1, 0, iv=of_bytes(iv), counter=self.counter, keys=keyed.keys)

    def update(self, queue: Queue, source: Memory, sink: Memory) -> None:
        before, self.done = self.done, self.done + source.size
        self.keyed.segments(
            queue, Rows.repeated(source), Rows.repeated(sink), source.size, self.total, counter=self.counter,
            public_count=self.public_count, before=before, after=self.size - self.done,
        )  # fmt: skip

    def tag(self, queue: Queue) -> bytes:
        keyed, total = self.keyed, queue.download(self.total)
        _TAG.launch(
            queue.host, 1, 0, key_size=keyed.key_size, associated=self.aad, size=self.size, total=total,
            counter=self.counter, keys=keyed.keys,
        )  # fmt: skip
        return queue.read(total)

    def verify(self, queue: Queue, tag: bytes) -> bool:
        return hmac.compare_digest(self.tag(queue), tag)


CIPHERS = [*map(Gcm, AES)]
BY_KEY_SIZE = {cipher.key_size: cipher for cipher in CIPHERS}


def _forgeries(sealed: bytes) -> list[bytes]:
    """The message with a different bit wrong in each byte of its tag."""
    return [(int.from_bytes(sealed) ^ 1 << 8 * at + at % 8).to_bytes(len(sealed)) for at in range(TAG_SIZE)]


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


@in_each_layout
def _check_chunks(trial: Trial, key_size: int) -> None:
    """Chunks from so far along a message that their numbers carry past 32 bits."""
    cipher, key, base, first, queue = BY_KEY_SIZE[key_size], noise(key_size), noise(NONCE_SIZE), 2**32 - 1, trial.queue
    plain = [noise(size := 16 * HALF_BLOCKS + 1040), noise(size, 1), noise(999)]
    nonces = [(int.from_bytes(base) ^ first + i).to_bytes(NONCE_SIZE) for i in range(len(plain))]
    sealed = [cipher.openssl.encrypt(key, nonce, text) for nonce, text in zip(nonces, plain, strict=True)]
    sealer, opener = (cipher.keyed(queue, of_bytes(key), decrypt) for decrypt in (False, True))
    whole, sealed_whole = b"".join(plain), b"".join(sealed)
    chunks = Chunks(len(plain), size, len(whole), first)
    sealer.chunks(queue, base, chunks, trial.place(whole), trial.expect(sealed_whole))
    trial.require(opener.chunks(queue, base, chunks, trial.place(sealed_whole), trial.expect(whole)))
    last, room = Chunks(1, size, 999, first + 2), queue.scratch(999)
    for forged in _forgeries(sealed[-1]):
        trial.require(not opener.chunks(queue, base, last, trial.place(forged), room))


@in_each_layout
def _check_message(trial: Trial, key_size: int = 16, public_count: bool = False) -> None:
    """Two pieces, of which the first has several parts."""
    cipher, key, aad, queue = BY_KEY_SIZE[key_size], noise(key_size), noise(70), trial.queue
    iv, plain, edge = noise(NONCE_SIZE if public_count else 75), noise(2 * _PART + 1999), 2 * _PART + 16
    sealed = cipher.openssl.encrypt(key, iv, plain, aad)
    for decrypt, given, wanted in (False, plain, sealed[:-TAG_SIZE]), (True, sealed[:-TAG_SIZE], plain):
        state = cipher.keyed(queue, of_bytes(key), decrypt).start(queue, iv, of_bytes(aad), len(plain))
        for piece in slice(edge), slice(edge, None):
            state.update(queue, trial.place(given[piece]), trial.expect(wanted[piece]))
        trial.require(state.verify(queue, sealed[-TAG_SIZE:]))


@in_each_layout
def _check_rows(trial: Trial, key_size: int, decrypt: bool, own_keys: bool, summed: bool) -> None:
    """Good rows behind their nonces. Then rows with IVs of any size, and when decrypting, bad ones among them."""
    cipher, sizes = BY_KEY_SIZE[key_size], (69, 48, 0, 1, 15, 16, 17, 38)
    for header in NONCE_SIZE, 0:
        plain = trial.messages(*((_PART + 69, *sizes, _LONG_ROW) if summed and header else sizes))
        keys = [noise(key_size, i * own_keys) for i in range(len(plain))]
        ivs = [noise(header or (NONCE_SIZE, 33, 8)[i % 3], i) for i in range(len(plain))]
        aads = [noise(11 * i + 2) for i in range(len(plain))]
        sealed = [
            iv[:header] + body
            for iv, body in zip(ivs, map(cipher.openssl.encrypt, keys, ivs, plain, aads), strict=True)
        ]
        bad = [*_forgeries(sealed[-1]), sealed[-1][: TAG_SIZE - 1]] if decrypt and not header else []
        others = {
            role: trial.rows(each + each[-1:] * len(bad))
            for role, each in (("ivs", ivs), ("aads", aads), ("keys", keys))
        }
        if decrypt:
            out = trial.expect_rows(plain + [plain[-1][: len(row[TAG_SIZE:])] for row in bad])
            verdicts = trial.expect_each([b"\1"] * len(plain) + [b"\0"] * len(bad), b"\0")
            batch = Batch.on_trial(trial, trial.rows(sealed + bad), out, verdicts=Rows.repeated(verdicts), **others)
        else:
            batch = Batch.on_trial(trial, trial.rows(plain), trial.expect_rows(sealed), **others)
        keyed = cipher.keyed(trial.queue, NOTHING if own_keys else of_bytes(keys[0]), decrypt)
        keyed.close_rows(trial.queue, batch, header, trial.expect_flag(bool(bad)), summed)


@in_each_layout
def _check_long_rows(trial: Trial, key_size: int) -> None:
    """Rows with IVs of their own, whose sums the host closes."""
    queue, key, plain = trial.queue, noise(key_size), trial.messages(_PART + 69, 48, 0, _LONG_ROW)
    cipher, ivs = BY_KEY_SIZE[key_size], [noise(NONCE_SIZE, i) for i in range(len(plain))]
    keyed, rows = cipher.keyed(queue, of_bytes(key), False), trial.rows(plain)
    sealed = [cipher.openssl.encrypt(key, iv, text) for iv, text in zip(ivs, plain, strict=True)]
    out, sums = trial.expect_rows([each[:-TAG_SIZE] for each in sealed]), queue.zeros(16 * rows.count)
    keyed.segments(queue, rows, out, 3 * _PART, sums, ivs=trial.rows(ivs))
    for i, (iv, text) in enumerate(zip(ivs, plain, strict=True)):
        state = _State(queue, keyed, iv, NOTHING, len(text))
        state.total = sums[16 * i :][:16]
        trial.require(state.verify(queue, sealed[i][-TAG_SIZE:]))


def _check_segments(device: Device, key_size: int, public_count: bool) -> bool:
    return _check_message(device, key_size, public_count) and (not public_count or _check_long_rows(device, key_size))


def _check_tag(device: Device, key_size: int) -> bool:
    return _check_message(device, key_size, True)


_SCHEDULE, _COUNTER = Kernel(kernels.gcm_schedule, _check_schedule), Kernel(kernels.gcm_counter, _check_message)
_CHUNKS, _SEGMENTS = Kernel(kernels.gcm_chunks, _check_chunks), Kernel(kernels.gcm_segments, _check_segments)
_TAG, _ROWS = Kernel(kernels.gcm_tag, _check_tag), Kernel(row_kernels.gcm_rows, _check_rows)
