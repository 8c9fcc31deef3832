"""The row calls of the ciphers: `hazmat`'s raw ones, and the safe ones that draw a nonce for each row."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._containers.data import Output, on_host
from .._containers.recognise import is_one_value, source_of
from .._containers.rows import UNCHANGED, Resize, Rows, Survey
from .._containers.sources import Packed
from .._devices import NOTHING, Memory, Queue, of_bytes
from .._errors import AuthenticationError
from .._kernels.gcm import NONCE_SIZE, TAG_SIZE
from . import blocks, gcm, openssl, raw
from .algorithms import CIPHERS, Cipher, cipher_named
from .batches import Batch, batches, is_few_and_long, keep_nulls, output_for, results_for
from .lazy import lazy_on_dask
from .placement import place
from .schedules import prepare


class _Companion:
    """A key, IV or aad: absent, one for all rows, or rows of its own."""

    def __init__(self, value: object, role: str, count: int) -> None:
        self.role, self.one, self.source = role, NOTHING, None
        if is_one_value(value):
            self.one = on_host(value, role)
        elif value is not None or role == "key":
            self.source = source_of(value, role)
            if self.source.count != count:
                raise ValueError(f"{role} has {self.source.count} rows, but there are {count} to match")

    @property
    def memory(self) -> Memory:
        return self.source.memory if self.source else self.one

    def batch(self, queue: Queue, start: int, main: Rows) -> Survey:
        if not self.source:
            return Survey(queue, Rows.repeated(self.one, main.count))
        rows = self.source.batch(queue, start, start + main.count)
        if rows.valid.size and (missing := np.flatnonzero(main.present(queue) & ~rows.present(queue))).size:
            raise ValueError(f"{self.role} is null for row {start + missing[0]}, which is not null itself")
        return Survey(queue, rows, role=self.role)


@dataclass
class _Job:
    cipher: Cipher
    decrypt: bool
    padded: bool = False
    header: int = 0
    """The bytes of nonce that lead each sealed row."""
    nullify: bool = False
    text: bool = False

    def run(self, rows: Any, key: Any, iv: Any, aad: Any, out: Any, device: Any) -> Any:
        source = self.source = source_of(rows, "ciphertext" if self.decrypt else "rows")
        companions = [_Companion(*each, source.count) for each in ((key, "key"), (iv, "iv"), (aad, "aad"))]
        key, iv, aad = self.key, self.iv, self.aad = companions
        if not key.source:
            raw.check_key_size(self.cipher, key.one.size)
        if not iv.source and iv.one is not NOTHING:
            raw.check_iv_size(self.cipher, iv.one.size)
        output, size = output_for(source, out), source.memory.size
        chain = self.cipher.mode == "cbc" and not self.decrypt
        serial = chain and source.count <= 64 and size > source.count * (256 << 10)
        chosen = place(device, source.memory, 2 * self.cipher.cost * size, 3 * size, serial=serial)
        memories = [source.memory, *(each.memory for each in companions), output.memory if output else NOTHING]
        with chosen.queue(*memories) as queue:
            self.queue = queue
            self.keys = NOTHING if key.source else prepare(queue, self.cipher, key.one, NOTHING, self.decrypt)
            results = (self._batch(start, stop, output) for start, stop in pairwise(source.cuts()))
            return source.collect(queue, results, self.text)

    def _resize(self) -> Resize:
        if self.cipher.mode == "gcm":
            extra = self.header + TAG_SIZE
            return Resize(shrink=extra) if self.decrypt else Resize(extra)
        return Resize(self.cipher.block_size, self.cipher.block_size) if self.padded and not self.decrypt else UNCHANGED

    def _batch(self, start: int, stop: int, output: Output | None) -> Packed:
        queue, rows = self.queue, self.source.batch(self.queue, start, stop)
        survey = Survey(queue, rows, self._resize())
        keys, ivs, aads = (each.batch(queue, start, rows) for each in (self.key, self.iv, self.aad))
        self._check(start, survey, keys, ivs)
        key_rows = keys.rows if self.key.source else Rows.repeated(NOTHING, rows.count)
        if self.padded and self.decrypt:
            survey = self._measure(start, survey, [ivs.rows, key_rows])
        inputs = rows.starts, rows.ends, rows.valid, self.key.memory, self.iv.memory, self.aad.memory
        result = results_for(queue, self.source, survey, output, *inputs, in_place=self.cipher.mode != "gcm")
        if self.cipher.mode != "gcm":
            self._blocks(survey, ivs.rows, key_rows, result.rows)
        elif self.decrypt:
            return self._open(start, survey, [rows if self.header else ivs.rows, aads.rows, key_rows], result)
        else:
            self._seal(survey, [ivs.rows, aads.rows, key_rows], result.rows)
        return keep_nulls(queue, self.source, result, rows.valid)

    def _check(self, start: int, survey: Survey, keys: Survey, ivs: Survey) -> None:
        cipher, rows = self.cipher, survey.rows
        for given, each, check in (self.key, keys, raw.check_key_size), (self.iv, ivs, raw.check_iv_size):
            if given.source and rows.count and each.shortest <= each.longest:
                check(cipher, each.shortest)
                check(cipher, each.longest)
        repeats = all(not each.rows.index_size and not each.rows.stride for each in (keys, ivs))
        if repeats and self.source.count > 1 and cipher.mode in ("ctr", "gcm") and not (self.decrypt or self.header):
            raise ValueError(
                f"{cipher.name} with one key and one IV would give every row the same keystream; pass an IV for "
                "each row, or use lanecrypt.encrypt_rows"
            )
        try:
            for size in (survey.longest, survey.shortest) if survey.shortest <= survey.longest else ():
                raw.check_data_size(cipher, size, self.decrypt, self.padded)
            raw.check_data_size(cipher, survey.size_bits % 16 + 16, self.decrypt, self.padded)
        except ValueError:
            sizes = rows.bounds(self.queue)[1]
            for index in np.flatnonzero(rows.present(self.queue)):
                raw.check_data_size(cipher, int(sizes[index]), self.decrypt, self.padded, f"row {start + index}")

    def _first_zero(self, verdicts: Memory, rows: Rows) -> int | None:
        """The lowest row that is not null and has a zero verdict."""
        bad = (np.frombuffer(self.queue.read(verdicts), np.uint8) == 0) & rows.present(self.queue)
        return int(bad.argmax()) if bad.any() else None

    def _measure(self, start: int, survey: Survey, companions: list[Rows]) -> Survey:
        """The sizes of the rows without their padding."""
        rows = survey.rows
        _, pads = self.source.library.empty((rows.count,))
        for batch in batches(self.queue, survey, companions, [Rows.even(pads, rows.count, 1)]):
            blocks.launch_rows(self.queue, self.cipher, "measure", batch, self.keys)
        if (index := self._first_zero(pads, rows)) is not None:
            raise ValueError(f"in row {start + index}, {openssl.BAD_PADDING}")
        survey = Survey(self.queue, rows, Resize(trims=pads))
        survey.result_width = None
        return survey

    def _blocks(self, survey: Survey, ivs: Rows, key_rows: Rows, out: Rows) -> None:
        queue, cipher, rows = self.queue, self.cipher, survey.rows
        if cipher.mode == "ecb" and rows.dense and not self.padded and survey.total:
            if not self.key.source:
                return blocks.BlockStream(queue, cipher, self.key.one, b"", self.decrypt).run(rows.data, out.data)
            if rows.width == cipher.key_size == 8 and key_rows.dense:
                stream = blocks.BlockStream(queue, cipher, NOTHING, b"", self.decrypt)
                for batch in batches(queue, survey, [key_rows], [out], most_rows=rows.count):
                    stream.launch(batch.inputs[0].data, batch.outputs[0].data, batch.inputs[1].data)
                return None
        if is_few_and_long(survey) and not (self.padded and self.decrypt):
            for _, (source, sink, key, iv) in self._one_by_one(rows, out, key_rows, ivs):
                raw.block_message(queue, cipher, key, bytes(iv.view()), source, sink, self.decrypt)
            return None
        for batch in batches(queue, survey, [ivs, key_rows], [out]):
            blocks.launch_rows(queue, cipher, "decrypt" if self.decrypt else "encrypt", batch, self.keys)

    def _one_by_one(self, rows: Rows, out: Rows, key_rows: Rows, *others: Rows) -> list[tuple[int, list[Memory]]]:
        """Each row that is not null, with its result's place, and its key and other companions on the host."""
        queue = self.queue
        keys = key_rows if self.key.source else Rows.repeated(self.key.one, rows.count)
        small = [[of_bytes(queue.read(row)) for row in each.each(queue)] for each in (keys, *others)]
        joined = zip(rows.each(queue), out.each(queue), *small, strict=True)
        return [
            (i, list(parts))
            for (i, parts), present in zip(enumerate(joined), rows.present(queue), strict=True)
            if present
        ]

    def _seal(self, survey: Survey, companions: list[Rows], out: Rows) -> None:
        queue, header = self.queue, self.header
        if is_few_and_long(survey):
            ivs, aads, key_rows = companions
            ivs = _nonces(queue, out.count) if header else ivs
            for _, (source, sink, key, iv, aad) in self._one_by_one(survey.rows, out, key_rows, ivs, aads):
                queue.copy(sink[:header], iv[:header])
                raw.gcm_message(queue, key, iv, aad, source, sink[header:], False)
            return
        for batch in batches(queue, survey, companions, [out]):
            if header:
                batch.inputs[1] = _nonces(queue, batch.count)
            gcm.launch_rows(queue, self.cipher.key_size, batch, header, NOTHING, self.keys)

    def _open(self, start: int, survey: Survey, companions: list[Rows], result: Packed) -> Packed:
        queue, rows = self.queue, survey.rows
        valid, verdicts = self.source.library.empty((rows.count,), "bool")
        try:
            forged = self._decrypt(survey, companions, result.rows, verdicts)
            if forged and not self.nullify:
                index = start + (self._first_zero(verdicts, rows) or 0)
                raise AuthenticationError(f"in row {index}, {raw.BAD_TAG}", index)
            if self.text and self._reject_non_text(result.rows, verdicts) and not self.nullify:
                index = start + (self._first_zero(verdicts, rows) or 0)
                raise ValueError(f"row {index} is authentic but is not UTF-8; decrypt it with text=False")
        except BaseException:
            queue.wipe(result.rows.data)
            raise
        return replace(result, valid=valid if self.nullify or rows.valid.size else None)

    def _decrypt(self, survey: Survey, companions: list[Rows], out: Rows, verdicts: Memory) -> bool:
        """Whether any row failed."""
        queue, header = self.queue, self.header
        if not is_few_and_long(survey):
            failed = gcm.new_flag(queue)
            for batch in batches(queue, survey, companions, [out, Rows.even(verdicts, out.count, 1)]):
                gcm.launch_rows(queue, self.cipher.key_size, batch, header, failed, self.keys)
            return gcm.is_set(queue, failed)
        ivs, aads, key_rows = companions
        rows, good = (self._one_by_one(survey.rows, out, key_rows, aads if header else ivs, aads), bytearray(out.count))
        for i, (source, sink, key, iv, aad) in rows:
            iv = of_bytes(queue.read(source[:header])) if header else iv
            good[i] = source.size >= header + TAG_SIZE and raw.gcm_message(
                queue, key, iv, aad, source[header:], sink, True
            )
        queue.write(verdicts, bytes(good))
        return sum(good) < len(rows)

    def _reject_non_text(self, out: Rows, verdicts: Memory) -> bool:
        with self.queue.at(out.data) as home:
            failed = gcm.new_flag(home)
            gcm.check_utf8(home, Batch([out], [out, Rows.even(verdicts, out.count, 1)], NOTHING, out.data.size), failed)
            return gcm.is_set(home, failed)


def _nonces(queue: Queue, count: int) -> Rows:
    """AES-256-CTR output under a key that is drawn here and then forgotten, so no fork can repeat it."""
    memory = queue.scratch(NONCE_SIZE * count)
    queue.fill(memory)
    blocks.BlockStream(queue, CIPHERS["aes-256-ctr"], of_bytes(os.urandom(32)), bytes(16), False).run(memory, memory)
    return Rows.even(memory, count, NONCE_SIZE)


def _raw_rows(
    rows: Any, name: str, key: Any, iv: Any, aad: Any, padding: Any, out: Any, device: Any, decrypt: bool
) -> Any:
    cipher = cipher_named(name)
    raw.check_options(cipher, iv, aad, padding)
    return _Job(cipher, decrypt, padding is not None).run(rows, key, iv, aad, out, device)


@lazy_on_dask
def raw_encrypt_rows(
    rows: Any, cipher: str, key: Any, *, iv: Any = None, aad: Any = None, padding: str | None = None,
    out: Any = None, device: Any = None,
) -> Any:  # fmt: skip
    """Encrypt each row in a raw mode. `key`, `iv` and `aad` are each one value, or rows matched by position."""
    return _raw_rows(rows, cipher, key, iv, aad, padding, out, device, False)


@lazy_on_dask
def raw_decrypt_rows(
    rows: Any, cipher: str, key: Any, *, iv: Any = None, aad: Any = None, padding: str | None = None,
    out: Any = None, device: Any = None,
) -> Any:  # fmt: skip
    """Decrypt each row in a raw mode. A wrong GCM tag raises AuthenticationError, whose `index` is the row."""
    return _raw_rows(rows, cipher, key, iv, aad, padding, out, device, True)


def _row_cipher(key: Any) -> Cipher:
    size = on_host(key, "key").size
    if size not in (16, 24, 32):
        hint = "if it is hex, decode it with bytes.fromhex()" if size in (48, 64) else "make one with generate_key()"
        raise ValueError(f"an AES key is 16, 24 or 32 bytes, but this one is {size}; {hint}")
    return gcm.cipher_for(size)


@lazy_on_dask
def encrypt_rows(rows: Any, key: Any, *, aad: Any = None, device: Any = None) -> Any:
    """Encrypt each row with AES-GCM, as a random 12-byte nonce, the ciphertext and a 16-byte tag.

    That is the layout of Spark's aes_encrypt. `aad` is one value or a row for each row, and must be given
    again to decrypt. Null stays null. One key may encrypt 2^32 rows in all its life.
    """
    return _Job(_row_cipher(key), False, header=NONCE_SIZE).run(rows, key, None, aad, None, device)


@lazy_on_dask
def decrypt_rows(
    rows: Any, key: Any, *, aad: Any = None, errors: str = "raise", text: bool = False, device: Any = None
) -> Any:
    """Decrypt what `encrypt_rows` wrote. With `text`, rows are checked to be UTF-8 and come back as strings.

    A row that fails raises AuthenticationError, whose `index` is the lowest such row. With errors="null" it
    becomes null instead.
    """
    if errors not in ("raise", "null"):
        raise ValueError('errors must be "raise" or "null"')
    job = _Job(_row_cipher(key), True, header=NONCE_SIZE, nullify=errors == "null", text=bool(text))
    return job.run(rows, key, None, aad, None, device)
