"""ECB, CBC and CTR: the launches for one message and for rows. Arguments are already checked."""

from __future__ import annotations

from functools import partial
from itertools import cycle, islice

from ..._layouts.rows import Rows
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._rows.batches import Batch
from ..._runtime import NOTHING, PIECE, Kernel, Memory, Queue, of_bytes
from .. import openssl
from ..registry import Cipher
from ..schedules import prepare, set_iv
from . import kernels
from .kernels import Family, Mode, Step

_LONGEST_CHAIN = {"aes": 512 << 10, "des": 4 << 10}
"""The bytes that one GPU thread encrypts in a launch, which must stay well under 100 ms."""


class BlockStream:
    """One message, run by run. Every run but the last is whole blocks."""

    def __init__(self, queue: Queue, cipher: Cipher, key: Memory, iv: bytes, decrypt: bool, own: bool = False) -> None:
        self.queue, self.cipher, self.iv, self.decrypt = queue, cipher, iv, decrypt and cipher.mode != "ctr"
        if not own and openssl.takes_over(queue.device, cipher, decrypt):
            self.context = openssl.start(cipher, key.view(), iv, decrypt)
        else:
            self.context, self.keys = None, prepare(queue, cipher, key, NOTHING, decrypt)

    def run(self, source: Memory, sink: Memory) -> None:
        """They have one size, may be anywhere, and may be the same memory."""
        for given, made in self.queue.exchange(source, sink):
            if self.context:
                openssl.feed(self.context, given, made)
            elif self.cipher.mode == "ctr":
                self._count(given, made)
            elif self.cipher.mode == "ecb":
                self.launch(given, made)
            else:
                (self._unchain if self.decrypt else self._chain)(given, made)

    def launch(self, source: Memory, sink: Memory, block_keys: Memory = NOTHING, count: int = 0) -> None:
        cipher, queue = self.cipher, self.queue
        kernel = _BLOCKS.on(
            queue.device, cipher.family, cipher.key_size, cipher.mode, self.decrypt, block_keys.size > 0
        )
        queue.launch(kernel, source.size, source.size * cipher.cost, source, sink, block_keys, count, self.keys)

    def _count(self, source: Memory, sink: Memory) -> None:
        """The kernel counts in 32 bits, so a run is cut wherever those carry."""
        while True:
            counter = int.from_bytes(self.iv)
            size = min(source.size, 16 * (2**32 - counter % 2**32))
            set_iv(self.keys, self.iv)
            self.iv = ((counter + size // 16) % 2**128).to_bytes(16)
            if size == source.size:
                return self.launch(source, sink, NOTHING, counter % 2**32)
            self.launch(source[:size], sink[:size], NOTHING, counter % 2**32)
            source, sink = source[size:], sink[size:]

    def _unchain(self, source: Memory, sink: Memory) -> None:
        """A block needs the ciphertext before it, so in place the kernel reads from a copy."""
        queue, mark = self.queue, self.queue.mark()
        spare = queue.scratch(min(source.size, PIECE)) if source.overlaps(sink) else None
        step = PIECE if spare else source.size or 1
        for at in range(0, source.size, step):
            given = source[at : at + step]
            set_iv(self.keys, self.iv)
            self.iv = queue.read(given[-self.cipher.block_size :])
            if spare:
                queue.copy(spare[: given.size], given)
            self.launch(spare[: given.size] if spare else given, sink[at : at + step])
        queue.release(mark)

    def _chain(self, source: Memory, sink: Memory) -> None:
        queue, step, mark = self.queue, _LONGEST_CHAIN[self.cipher.family], self.queue.mark()
        iv = queue.local(of_bytes(self.iv))
        for at in range(0, source.size, step):
            given, made = (Rows.repeated(each[at : at + step]) for each in (source, sink))
            batch = Batch([given, Rows.repeated(iv), Rows.repeated(NOTHING)], [made], NOTHING, 0)
            launch_rows(queue, self.cipher, "encrypt", batch, self.keys)
            iv = made.data[-self.cipher.block_size :]
        self.iv = queue.read(iv)
        queue.release(mark)


def launch_rows(queue: Queue, cipher: Cipher, step: Step, batch: Batch, keys: Memory) -> None:
    """The batch's inputs are the rows, their IVs, and their keys if `keys` is NOTHING."""
    step = "encrypt" if cipher.mode == "ctr" else step
    kernel = _ROWS.on(queue.device, cipher.family, cipher.key_size, cipher.mode, step, keys is NOTHING)
    (rows, ivs, key_rows), (out,) = batch.inputs, batch.outputs
    work = 4 * cipher.cost * (batch.size + 64 * batch.count)
    queue.launch(kernel, batch.count, work, rows, out, ivs, key_rows, batch.order, out.data, keys)


@in_each_layout
def _check_blocks(trial: Trial, family: Family, key_size: int, mode: Mode, decrypt: bool, own_keys: bool) -> None:
    """A whole tile of the widest core, and part of another. CTR carries through three bytes and ends within a block."""
    cipher, keys = Cipher("", family, key_size, mode), [noise(key_size, i) for i in range(3 if own_keys else 1)]
    size, plain = cipher.block_size, noise(9008 + 5 * (mode == "ctr"))
    iv, starts = noise(size - 3) + b"\xff\xff\xf0", range(0, len(plain), size)
    under_each = [openssl.reference(cipher, key, iv, plain) for key in keys]
    sealed = b"".join(whole[at : at + size] for at, whole in zip(starts, cycle(under_each)))
    source, sink = trial.place(sealed if decrypt else plain), trial.expect(plain if decrypt else sealed)
    stream = BlockStream(trial.queue, cipher, of_bytes(keys[0]), iv, decrypt, own=True)
    if own_keys:
        stream.launch(source, sink, trial.place(b"".join(islice(cycle(keys), len(starts)))))
    else:
        stream.run(source, sink)


@in_each_layout
def _check_rows(trial: Trial, family: Family, key_size: int, mode: Mode, step: Step, own_keys: bool) -> None:
    """Each row is padded, with every length of padding. CTR carries into the top half of its counter."""
    cipher = Cipher("", family, key_size, mode)
    size = cipher.block_size
    plain = trial.messages(3 * size + 5, 2 * size, *range(size))
    padded = [each if mode == "ctr" else each + openssl.padding_for(len(each), size) for each in plain]
    lengths = [each[-1:] for each in padded]
    if step == "measure":
        wrong = [bytes(size ^ (i == at) for i in range(size)) for at in range(size)] + [bytes(size), b"\xff" * size]
        padded, lengths = padded + [noise(3 * size) + last for last in wrong], lengths + [b"\0"] * len(wrong)
    keys = [noise(key_size, i * own_keys) for i in range(len(padded))]
    ivs = [noise(size, i)[: size - i % 9] + b"\xff" * (i % 9) for i in range(len(padded))]
    sealed = list(map(partial(openssl.reference, cipher), keys, ivs, padded))
    rows = trial.rows(plain if step == "encrypt" else sealed)
    if step == "measure":
        out = Rows.even(trial.expect(b"".join(lengths)), len(lengths), 1)
        rows = rows[: out.count]
    else:
        out = trial.expect_rows(sealed if step == "encrypt" else plain)
    shared = NOTHING if own_keys else prepare(trial.queue, cipher, of_bytes(keys[0]), NOTHING, step != "encrypt")
    batch = Batch([rows, trial.rows(ivs), trial.rows(keys)], [out], trial.order(rows), 0)
    launch_rows(trial.queue, cipher, step, batch, shared)


_BLOCKS, _ROWS = Kernel(kernels.cipher_blocks, _check_blocks), Kernel(kernels.cipher_rows, _check_rows)
