"""AES-GCM with a row in each lane: the launches. Arguments are already checked."""

from __future__ import annotations

import struct
from functools import partial
from itertools import product

from ..._layouts.rows import Rows
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._rows.batches import Batch
from ..._runtime import NOTHING, Kernel, Memory, Queue, of_bytes
from .. import openssl
from ..schedules import prepare
from . import row_kernels as kernels
from .aead import cipher_for, forgeries
from .kernels import NONCE_SIZE, TAG_SIZE


def launch_rows(queue: Queue, key_size: int, batch: Batch, header: int, failed: Memory, keys: Memory) -> None:
    """The batch's inputs are the rows, their IVs, their aad, and their keys if `keys` is NOTHING.

    Its outputs are the results and, when decrypting, the verdicts.
    """
    (rows, ivs, aads, key_rows), (out, *verdicts) = batch.inputs, batch.outputs
    kernel = _ROWS.on(queue.device, key_size, bool(verdicts), keys is NOTHING)
    judged, work = verdicts[0].data if verdicts else NOTHING, 4 * batch.size + 200 * batch.count
    queue.launch(kernel, batch.count, work, rows, out, ivs, aads, key_rows, batch.order, header, judged, failed, keys)


def check_utf8(queue: Queue, rows: Rows, verdicts: Memory, failed: Memory) -> None:
    """Reject decrypted rows that are not UTF-8."""
    queue.launch(_UTF8.on(queue.device), rows.count, 2 * rows.data.size, rows, verdicts, failed)


def _expect_flag(trial: Trial, value: bool) -> Memory:
    return trial.expect(struct.pack("<I", value), aligned=True, before=bytes(4))


@in_each_layout
def _check_rows(trial: Trial, key_size: int, decrypt: bool, own_keys: bool) -> None:
    """Good rows behind their nonces. Then rows with IVs of any size, and when decrypting, bad ones among them."""
    cipher, plain = cipher_for(key_size), trial.messages(69, 48, 0, 1, 15, 16, 17, 38)
    for header in NONCE_SIZE, 0:
        keys = [noise(key_size, i * own_keys) for i in range(len(plain))]
        ivs = [noise(header or (NONCE_SIZE, 33, 8)[i % 3], i) for i in range(len(plain))]
        aads = [noise(11 * i + 2) for i in range(len(plain))]
        bodies = map(partial(openssl.reference, cipher), keys, ivs, plain, aads)
        sealed = [iv[:header] + body for iv, body in zip(ivs, bodies, strict=True)]
        bad = [*forgeries(sealed[-1]), sealed[-1][: TAG_SIZE - 1]] if decrypt and not header else []
        inputs = [trial.rows(each + each[-1:] * len(bad)) for each in (ivs, aads, keys)]
        if decrypt:
            rows = trial.rows(sealed + bad)
            verdicts = trial.expect_each([b"\1"] * len(plain) + [b"\0"] * len(bad), b"\0")
            outputs = [trial.expect_rows(plain + [bytes(len(row[TAG_SIZE:])) for row in bad]), Rows.repeated(verdicts)]
        else:
            rows, outputs = trial.rows(plain), [trial.expect_rows(sealed)]
        batch = Batch([rows, *inputs], outputs, trial.order(rows), 0)
        shared = NOTHING if own_keys else prepare(trial.queue, cipher, of_bytes(keys[0]))
        launch_rows(trial.queue, key_size, batch, header, _expect_flag(trial, bool(bad)), shared)


@in_each_layout
def _check_utf8(trial: Trial) -> None:
    """Both sides of each limit in Unicode's table 3-7, across the edge between two reads and just before it."""
    good = [chr(point).encode() for point in (0x7F, 0x80, 0x7FF, 0x800, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x10FFFF)]
    wrong = "80 c1bf c2 c27f c2c0 e09fbf e282 eda080 f08fbfbf f09f94 f4908080 f5808080"
    for bad, size in product(([], [*map(bytes.fromhex, wrong.split())]), (17, 32)):
        given = [each.rjust(size) for each in good + bad]
        kept = [row if i < len(good) else bytes(len(row)) for i, row in enumerate(given)]
        rows = trial.rows(given)[: len(given)]
        verdicts = trial.expect(b"\1" * len(good) + b"\0" * len(bad), before=b"\1" * rows.count)
        check_utf8(trial.queue, rows, verdicts, _expect_flag(trial, bool(bad)))
        trial.require([trial.queue.read(row) for row in rows.each(trial.queue)] == kept)


_ROWS, _UTF8 = Kernel(kernels.gcm_rows, _check_rows), Kernel(kernels.check_utf8, _check_utf8)
