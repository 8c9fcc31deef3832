"""AES-SIV: its keys, and its kernel with its check. Arguments are already checked."""

from __future__ import annotations

from ..._first_use import library
from ..._keys import expanded
from ..._layouts.rows import Rows
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._runtime import NOTHING, Kernel, Memory, Queue, of_bytes
from ..aead.checks import forgeries
from ..aead.kernels import TAG_SIZE
from ..aes.cipher import AES, SCHEDULE_SIZE, AesCipher, write_schedule
from ..batch import Batch
from ..cipher import Cipher, KeyedCipher
from . import kernels
from .answers import ANSWERS


class Siv(Cipher):
    """It is named as in OpenSSL, after one half of its key. Its tag comes first, and is its IV."""

    iv_size, tag_size, cost, lane_limit = 0, TAG_SIZE, 3, 256 << 10

    def __init__(self, block: AesCipher) -> None:
        self.block, self.name, self.key_size = block, f"{block.name}-siv", 2 * block.key_size
        self.answers = [each for each in ANSWERS if each.algorithm == self.name]

    def keyed(self, queue: Queue, key: Memory, decrypt: bool) -> _Keyed:
        keys = NOTHING if key is NOTHING else expanded(queue, key, 2 * SCHEDULE_SIZE, _expand_halves)
        return _Keyed(self.block.key_size, keys, decrypt)

    def is_serial(self, decrypt: bool) -> bool:
        return True

    def check_size(self, size: int, decrypt: bool, padded: bool, what: str = "this one") -> None:
        if size - TAG_SIZE * decrypt > 2**36:
            raise ValueError(f"an AES-SIV message is at most 2^36 bytes, but {what} is {size}; use lanecrypt.encrypt")


def _expand_halves(host: Queue, key: Memory, keys: Memory) -> None:
    write_schedule(host, key[: key.size // 2], keys[:SCHEDULE_SIZE], False)
    write_schedule(host, key[key.size // 2 :], keys[SCHEDULE_SIZE:], False)


class _Keyed(KeyedCipher):
    def __init__(self, half: int, keys: Memory, decrypt: bool) -> None:
        self.half, self.keys, self.decrypt = half, keys, decrypt

    def rows(self, queue: Queue, batch: Batch, header: int) -> bool:
        self.launch(queue, batch, failed := queue.mailbox(4) if self.decrypt else NOTHING)
        return not (self.decrypt and any(queue.read(failed)))

    def launch(self, queue: Queue, batch: Batch, failed: Memory) -> None:
        _ROWS.launch(
            queue, batch.rows.count, 8 * batch.size + batch.work_for_companions(queue), half=self.half,
            decrypt=self.decrypt, own_keys=self.keys is NOTHING, rows=batch.rows, out=batch.out, aads=batch.aads,
            key_rows=batch.keys, order=batch.lane_order(queue), verdicts=batch.verdicts.data, failed=failed,
            keys=self.keys,
        )  # fmt: skip


CIPHERS = [*map(Siv, AES)]
BY_KEY_SIZE = {cipher.key_size: cipher for cipher in CIPHERS}


@in_each_layout
def _check(trial: Trial, half: int, decrypt: bool, own_keys: bool) -> None:
    """Every size of last block, under one string for all rows and then one for each, among bad rows if decrypting."""
    reference = library("cryptography.hazmat.primitives.ciphers.aead").AESSIV
    plain = trial.messages(69, 48, 1, 15, *range(16, 32))
    keys = [noise(2 * half, i * own_keys) for i in range(len(plain))]
    keyed = BY_KEY_SIZE[2 * half].keyed(trial.queue, NOTHING if own_keys else of_bytes(keys[0]), decrypt)
    for shared in True, False:
        aads = [noise(21 if shared else (5 * i + 7) % 37) for i in range(len(plain))]
        sealed = [reference(key).encrypt(text, [aad]) for key, text, aad in zip(keys, plain, aads, strict=True)]
        # A forged V is another counter, so only a row with no text has a known result.
        empty = _tag_of_nothing(keys[-1], aads[-1])
        bad = [*forgeries(empty), empty[:-1]] if decrypt and not shared else []
        others = {role: trial.rows(each + each[-1:] * len(bad)) for role, each in (("aads", aads), ("keys", keys))}
        if shared:
            others["aads"] = Rows.repeated(trial.place(aads[0]), len(plain))
        if decrypt:
            out = trial.expect_rows(plain + [b""] * len(bad))
            others["verdicts"] = Rows.repeated(trial.expect_each([b"\1"] * len(plain) + [b"\0"] * len(bad), b"\0"))
        else:
            out = trial.expect_rows(sealed)
        batch = Batch.on_trial(trial, trial.rows(sealed + bad if decrypt else plain), out, **others)
        keyed.launch(trial.queue, batch, trial.expect_flag(bool(bad)))


def _tag_of_nothing(key: bytes, aad: bytes) -> bytes:
    """S2V by its definition, since OpenSSL before 3.5 seals no empty text."""

    def cmac(message: bytes) -> int:
        mac = library("cryptography.hazmat.primitives.cmac").CMAC(AES[0].in_openssl(key[: len(key) // 2]))
        mac.update(message)
        return int.from_bytes(mac.finalize())

    def double(block: int) -> int:
        return block << 1 ^ (block >> 127) * (1 << 128 | 0x87)

    return cmac((double(double(cmac(bytes(16))) ^ cmac(aad)) ^ 1 << 127).to_bytes(16)).to_bytes(16)


_ROWS = Kernel(kernels.siv_rows, _check)
