"""What the folders of two new algorithms would hold, of shapes that the package lacks: bare ChaCha20 and BLAKE2s."""

import copy
import hashlib

from cryptography.hazmat.primitives import ciphers

from lanecrypt._algorithms.answers import Answer
from lanecrypt._algorithms.cipher import Cipher, CipherState, KeyedCipher
from lanecrypt._algorithms.engine import Engine, HashState
from lanecrypt._ir.control import Variables, group_of, items, loop
from lanecrypt._ir.memory import Keys, Pointer
from lanecrypt._ir.words import Word, join, maximum, minimum, select, word
from lanecrypt._kernels import lanes
from lanecrypt._kernels import rows as kernel_rows
from lanecrypt._kernels.access import available, read, write, zero_past
from lanecrypt._layouts.rows import Digests, Rows
from lanecrypt._layouts.trials import in_each_layout, noise
from lanecrypt._primitives import chacha20 as primitive
from lanecrypt._primitives.blake3 import COLUMNS, DIAGONALS, IV, mix
from lanecrypt._runtime import Kernel, of_bytes


def chacha20(target, /, source: Pointer, sink: Pointer, before: Word, iv: Keys, key: Keys):
    group_of(128)
    for at in items(64):
        count, *nonce = iv.load(0, 32, 4).split()
        state = primitive.initial(key.load(0, 32, 8).split(), 0, nonce)
        stream = join(primitive.block(state, primitive.head_start(state), count + (before + at >> 6).to(32)))
        for i, block in enumerate((read(source, at, 64) ^ stream).split(4)):
            write(sink, at + 16 * i, block)


class _Stream(KeyedCipher, CipherState):
    def __init__(self, key, iv=b""):
        self.key, self.iv, self.done = key, iv, 0

    def start(self, queue, iv, aad, size):
        return _Stream(self.key, iv)

    def update(self, queue, source, sink):
        arguments = {"source": source, "sink": sink, "before": self.done, "iv": of_bytes(self.iv), "key": self.key}
        _CHACHA20.launch(queue, source.size, source.size, **arguments)
        self.done += source.size


def openssl_chacha20(key, iv, data):
    return ciphers.Cipher(ciphers.algorithms.ChaCha20(key, iv), None).encryptor().update(data)


class ChaCha20(Cipher):
    name, key_size, iv_size = "chacha20", 32, 16
    # RFC 8439, appendix A.1, vector 1.
    answers = (Answer(name, bytes(16), bytes.fromhex("76b8e0ada0f13d90405d6ae55386bd28"), bytes(32), bytes(16)),)

    def keyed(self, queue, key, decrypt):
        return _Stream(key)


@in_each_layout
def _check_chacha20(trial):
    key, iv, text = noise(32), bytes(4) + noise(12), noise(1000)
    _Stream(of_bytes(key), iv).update(trial.queue, trial.place(text), trial.expect(openssl_chacha20(key, iv, text)))


_SIGMA = (
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d "
    "2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
)


def blake2s_compress(h, block, counter, final):
    """RFC 7693, section 3.2."""
    v = [*h, *IV[:4], IV[4] ^ counter[0], IV[5] ^ counter[1], IV[6] ^ final, IV[7]]
    for order in _SIGMA.split():
        m = [block[int(digit, 16)] for digit in order]
        mix(v, COLUMNS, m[:8])
        mix(v, DIAGONALS, m[8:])
    return [h[i] ^ v[i] ^ v[i + 8] for i in range(8)]


def blake2s(target, /, rows: kernel_rows.Rows, out: lanes.Digests):
    group_of(128)
    for index in items():
        row, h = rows.row(index), Variables([word(x) for x in (IV[0] ^ 0x01010020, *IV[1:])])
        for at in loop(0, maximum(word(row.size), 1), 64):
            block, done = zero_past(read(row, at, 64), available(row, at, 64)), minimum(at + 64, row.size)
            final = select(done == row.size, word(0xFFFFFFFF), 0)
            h.values = blake2s_compress(h.values, block.split(), done.view(32).split(), final)
        out.put([index], [join(h.values)], 32)


class _Kept(HashState):
    """A real one would fold each block in as it came."""

    message = b""

    def update(self, queue, data):
        self.message += queue.read(data)

    def fork(self, queue, allocate):
        return copy.copy(self)

    def finish(self, queue):
        rows, out = Rows.repeated(queue.local(of_bytes(self.message))), queue.scratch(32)
        _BLAKE2S.launch(queue, 1, 0, rows=rows, out=Digests(out, False))
        return queue.read(out)


class Blake2s(Engine):
    name, digest_size, cost, serial = "blake2s", 32, 3, True
    # RFC 7693, appendix B.
    answers = (Answer(name, b"abc", bytes.fromhex("508c5e8c327c14e2e1a72ba34eeb452f37458b209ed63a294d999b4c86675982")),)

    def start(self, device, key, allocate):
        return _Kept()

    def rows(self, queue, batch, key, as_hex):
        _BLAKE2S.launch(queue, batch.rows.count, 3 * batch.size, rows=batch.rows, out=Digests(batch.out.data, as_hex))


@in_each_layout
def _check_blake2s(trial):
    messages = trial.messages(200, 0, 64)
    out = trial.expect_each([hashlib.blake2s(each).digest() for each in messages], hashlib.blake2s().digest())
    rows = trial.rows(messages)
    _BLAKE2S.launch(trial.queue, rows.count, 0, rows=rows, out=Digests(out, False))


_CHACHA20, _BLAKE2S = Kernel(chacha20, _check_chacha20), Kernel(blake2s, _check_blake2s)
