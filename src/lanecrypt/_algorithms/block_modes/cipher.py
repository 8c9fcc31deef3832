"""ECB, CBC and CTR: the launches for one message and for rows. Arguments are already checked."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import cycle, islice

from ..._layouts.rows import WHOLE, Rows, Window, windows
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._runtime import NOTHING, PIECE, Kernel, Memory, Queue, of_bytes
from ..answers import Answer
from ..batch import Batch
from ..cipher import Cipher, CipherState, KeyedCipher, kept_apart
from ..openssl import OpenSsl, padding_for
from . import kernels
from .core import BlockCipher
from .kernels import Mode, Step


class BlockMode(Cipher):
    openssl: OpenSsl
    lane_limit = None

    def __init__(self, block: BlockCipher, mode: Mode, answers: Sequence[Answer] = ()) -> None:
        self.block, self.mode, self.name = block, mode, f"{block.name}-{mode}"
        self.key_size, self.cost = block.key_size, block.cost
        self.iv_size = 0 if mode == "ecb" else block.block_size
        self.block_size = 1 if mode == "ctr" else block.block_size
        safe, needs = block.timing_safe_in_openssl, block.openssl_needs
        self.openssl = OpenSsl(block.in_openssl, mode.upper(), self.iv_size, safe, needs=needs)
        self.answers = [each for each in answers if each.algorithm == self.name]

    def keyed(self, queue: Queue, key: Memory, decrypt: bool) -> _Keyed:
        return _Keyed(queue, self.block, self.mode, key, decrypt and self.mode != "ctr")

    def is_serial(self, decrypt: bool) -> bool:
        return self.mode == "cbc" and not decrypt


class _Keyed(KeyedCipher):
    leaving = 8
    """See `kernels._share_out`."""

    def __init__(self, queue: Queue, block: BlockCipher, mode: Mode, key: Memory, decrypt: bool) -> None:
        self.block, self.mode, self.decrypt = block, mode, decrypt
        self.keys = NOTHING if key is NOTHING else block.expand(queue, key, decrypt)

    def start(self, queue: Queue, iv: bytes, aad: Memory, size: int) -> CipherState:
        return _STATES[self.mode, self.decrypt](self, iv)

    def blocks(self, queue: Queue, source: Memory, sink: Memory, iv: bytes = b"", own_keys: Memory = NOTHING) -> None:
        _BLOCKS.launch(
            queue, source.size, source.size * self.block.cost, cipher=self.block, mode=self.mode, decrypt=self.decrypt,
            own_keys=own_keys is not NOTHING, source=source, sink=sink, block_keys=own_keys, iv=of_bytes(iv),
            count=int.from_bytes(iv[-4:]), leaving=self.leaving, keys=self.keys,
        )  # fmt: skip

    def rows(self, queue: Queue, batch: Batch, header: int) -> bool:
        rows, out, keys = batch.rows, batch.out, batch.keys
        # ECB sees no rows in dense ones, unless they have keys. A bitsliced core can take a key for each block too.
        keys_fit = self.keys is not NOTHING or (rows.width == self.block.key_size == 8 and keys.dense)
        if self.mode == "ecb" and rows.dense and out.dense and rows.width == out.width and keys_fit:
            own_keys = keys.data if self.keys is NOTHING else NOTHING
            self.blocks(queue, rows.data[: rows.count * rows.width], out.data, own_keys=own_keys)
        else:
            turns = windows(queue, batch.survey.longest, self.block.lane_window)
            self.lanes(queue, "decrypt" if self.decrypt else "encrypt", batch, turns)
        return True

    def measure_padding(self, queue: Queue, batch: Batch) -> None:
        self.lanes(queue, "measure", batch, [WHOLE])

    def lanes(self, queue: Queue, step: Step, batch: Batch, turns: Sequence[Window]) -> None:
        """In place, CBC's decryption of a window overwrites what the next chains from, so the last goes first."""
        rows, order = batch.rows, batch.lane_order(queue)
        work = 4 * self.block.cost * (min(batch.size, rows.count * turns[0].stop) + 64 * rows.count)
        for window in reversed(turns) if self.decrypt else turns:
            _ROWS.launch(
                queue, rows.count, work, cipher=self.block, mode=self.mode, step=step, own_keys=self.keys is NOTHING,
                rows=rows, out=batch.out, ivs=batch.ivs, key_rows=batch.keys, order=order, window=window,
                pads=batch.out.data, keys=self.keys,
            )  # fmt: skip


class _Ecb(CipherState):
    def __init__(self, keyed: _Keyed, iv: bytes) -> None:
        self.keyed, self.iv = keyed, iv

    def update(self, queue: Queue, source: Memory, sink: Memory) -> None:
        self.keyed.blocks(queue, source, sink)


class _Ctr(_Ecb):
    def update(self, queue: Queue, source: Memory, sink: Memory) -> None:
        """The kernel counts in 32 bits, so a run is cut wherever those carry."""
        counter = int.from_bytes(self.iv)
        if source.size > (size := 16 * (2**32 - counter % 2**32)):
            self.update(queue, source[:size], sink[:size])
            return self.update(queue, source[size:], sink[size:])
        self.keyed.blocks(queue, source, sink, self.iv)
        self.iv = ((counter + source.size // 16) % 2**128).to_bytes(16)


class _CbcDecryption(_Ecb):
    def update(self, queue: Queue, source: Memory, sink: Memory) -> None:
        """A block needs the ciphertext before it, so in place the kernel reads from a copy."""
        for at, given in kept_apart(queue, source, sink, PIECE, sys.maxsize):
            iv, self.iv = self.iv, queue.read(given[-len(self.iv) :])
            self.keyed.blocks(queue, given, sink[at : at + given.size], iv)


class _CbcEncryption(_Ecb):
    def update(self, queue: Queue, source: Memory, sink: Memory) -> None:
        if source.size:
            mark, ivs = queue.mark(), Rows.repeated(queue.local(of_bytes(self.iv)))
            self.keyed.rows(queue, Batch.of(queue, Rows.repeated(source), Rows.repeated(sink), ivs=ivs), 0)
            self.iv = queue.read(sink[-len(self.iv) :])
            queue.release(mark)


_STATES = {
    ("ecb", False): _Ecb, ("ecb", True): _Ecb, ("ctr", False): _Ctr,
    ("cbc", False): _CbcEncryption, ("cbc", True): _CbcDecryption,
}  # fmt: skip


@in_each_layout
def _check_blocks(trial: Trial, block: BlockCipher, mode: Mode, decrypt: bool, own_keys: bool) -> None:
    """A whole tile of the widest core, and part of another. CTR carries through three bytes and ends within a block."""
    cipher, keys = BlockMode(block, mode), [noise(block.key_size, i) for i in range(3 if own_keys else 1)]
    size, plain = block.block_size, noise(33584 + 5 * (mode == "ctr"))
    iv, starts = noise(size - 3) + b"\xff\xff\xf0", range(0, len(plain), size)
    under_each = [cipher.openssl.encrypt(key, iv, plain) for key in keys]
    sealed = b"".join(whole[at : at + size] for at, whole in zip(starts, cycle(under_each)))
    block_keys = trial.place(b"".join(islice(cycle(keys), len(starts)))) if own_keys else NOTHING
    keyed = cipher.keyed(trial.queue, of_bytes(keys[0]), decrypt)
    for keyed.leaving in 0, _Keyed.leaving:  # If there are two cores, each in turn does it all.
        source, sink = trial.place(sealed if decrypt else plain), trial.expect(plain if decrypt else sealed)
        keyed.blocks(trial.queue, source, sink, iv, block_keys)


@in_each_layout
def _check_rows(trial: Trial, block: BlockCipher, mode: Mode, step: Step, own_keys: bool) -> None:
    """Each row is padded, with every length of padding. CTR carries into the top half of its counter."""
    cipher, size = BlockMode(block, mode), block.block_size
    plain = trial.messages(3 * size + 5, 2 * size, *range(size))
    padded = [each if mode == "ctr" else each + padding_for(len(each), size) for each in plain]
    lengths = [each[-1:] for each in padded]
    if step == "measure":
        wrong = [bytes(size ^ (i == at) for i in range(size)) for at in range(size)] + [bytes(size), b"\xff" * size]
        padded, lengths = padded + [noise(3 * size) + last for last in wrong], lengths + [b"\0"] * len(wrong)
    keys = [noise(block.key_size, i * own_keys) for i in range(len(padded))]
    ivs = [noise(size, i)[: size - i % 9] + b"\xff" * (i % 9) for i in range(len(padded))]
    sealed = list(map(cipher.openssl.encrypt, keys, ivs, padded))
    rows, turns = trial.rows(plain if step == "encrypt" else sealed), [Window(0, 2 * size), Window(2 * size)]
    if step == "measure":
        out, turns = Rows.even(trial.expect(b"".join(lengths)), len(lengths), 1), [WHOLE]
        rows = rows[: out.count]
    else:
        out = trial.expect_rows(sealed if step == "encrypt" else plain)
    keyed = cipher.keyed(trial.queue, NOTHING if own_keys else of_bytes(keys[0]), step != "encrypt")
    keyed.lanes(trial.queue, step, Batch.on_trial(trial, rows, out, ivs=trial.rows(ivs), keys=trial.rows(keys)), turns)


_BLOCKS, _ROWS = Kernel(kernels.cipher_blocks, _check_blocks), Kernel(kernels.cipher_rows, _check_rows)
