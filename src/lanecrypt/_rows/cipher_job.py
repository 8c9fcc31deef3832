"""A cipher's row call: it matches keys and IVs to rows, checks their sizes, and judges what is decrypted."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._algorithms import CIPHERS
from .._algorithms.batch import Batch
from .._algorithms.cipher import Cipher, KeyedCipher
from .._algorithms.openssl import BAD_PADDING
from .._errors import AuthenticationError
from .._interop.arrays.data import on_host
from .._interop.columns.packed import Packed
from .._interop.columns.recognise import is_one_value, source_of
from .._keys import Key, fetched, key_memory, refuse_age
from .._layouts.rows import Rows
from .._layouts.survey import Resize, Survey, erase
from .._messages.raw import BAD_TAG, Message, whole_message
from .._runtime import CPU, NOTHING, Memory, Queue, of_array, of_bytes
from .batches import Columns, room_beside
from .driver import FEW, Row, RowJob
from .results import keep_nulls, results_for
from .utf8 import keep_text


class _Companion:
    """A key, IV or aad: absent, one for all rows, or rows of its own."""

    def __init__(self, value: object, role: str, count: int) -> None:
        self.role, self.one, self.source = role, NOTHING, None
        if role == "key" and isinstance(value, Key):
            self.one = key_memory(value)
        elif is_one_value(value, role):
            self.one = on_host(value, role)
        elif value is not None or role == "key":
            self.source = source_of(value, role)
            if self.source.count != count:
                raise ValueError(f"{role} has {self.source.count} rows, but there are {count} to match")
        self.memory = self.source.memory if self.source else self.one

    def take(self, queue: Queue, start: int, count: int) -> Rows:
        return self.source.take(queue, start, start + count) if self.source else Rows.repeated(self.one, count)

    def survey(self, queue: Queue, start: int, main: Rows, rows: Rows) -> Survey:
        if rows.valid.size and (missing := np.flatnonzero(main.present(queue) & ~rows.present(queue))).size:
            raise ValueError(f"{self.role} is null for row {start + missing[0]}, which is not null itself")
        return Survey(queue, rows, role=self.role)


class CipherJob(RowJob):
    """`sealed` rows are those of `encrypt_rows`, and not of `hazmat`.

    Each begins with a `header`, which is its own nonce if the cipher takes one, and one whose key is null decrypts to
    null. If the job is to `nullify`, so does a bad row.
    """

    _keyed: KeyedCipher | None = None

    def __init__(
        self, cipher: Cipher, decrypt: bool, *, padded: bool = False, sealed: bool = False, nullify: bool = False,
        text: bool = False,
    ) -> None:  # fmt: skip
        self.cipher, self.decrypt, self.padded, self.nullify, self.text = cipher, decrypt, padded, nullify, text
        self.header, self.lane_limit = cipher.iv_size * sealed, cipher.lane_limit
        self.serial, self.takes_null_keys = cipher.is_serial(decrypt), decrypt and sealed
        self.measuring = self.forged = False
        self.most_rows = 1 << 23 if cipher.tag_size else 1 << 30  # Only nonces and sums need memory for each row.
        extra, block = self.header + cipher.tag_size, cipher.block_size
        self.resize = (
            Resize(block, block) if padded and not decrypt else Resize(shrink=extra) if decrypt else Resize(extra)
        )

    def call(self, rows: object, key: object, iv: object, aad: object, out: object, device: object) -> Any:
        source = source_of(rows, "ciphertext" if self.decrypt else "rows")
        refuse_age(key := fetched(key))
        self.key = _Companion(key, "key", source.count)
        self.iv, self.aad = _Companion(iv, "iv", source.count), _Companion(aad, "aad", source.count)
        if not self.key.source:
            self.cipher.check_key_size(self.key.one.size)
        if iv is not None and not self.iv.source:
            self.cipher.check_iv_size(self.iv.one.size)
        size, self.memories = source.memory.size, [each.memory for each in (self.key, self.iv, self.aad)]
        return self.run(source, out, device, 2 * self.cipher.cost * size, 5 * size, *self.memories)

    def results(self, queue: Queue, start: int, rows: Rows) -> Packed:
        companions, self.forged = (self.key, self.iv, self.aad), False
        given = [each.take(queue, start, rows.count) for each in companions]
        if self.takes_null_keys and given[0].valid.size:
            rows = _null_with(queue, rows, given[0])
        survey = Survey(queue, rows, self.resize)
        keys, ivs, aads = (each.survey(queue, start, rows, own) for each, own in zip(companions, given, strict=True))
        self._check_sizes(queue, start, survey, keys, ivs)
        if self._keyed is None and self.lane_limit != 0:
            self._keyed = self.cipher.keyed(queue, self.key.one, self.decrypt)
        key_rows, several_keys = self.key_column(keys.rows)
        self.spreads = self.cipher.spreads(several_keys, [self.header] if self.header else ivs.extremes)
        columns = {"rows": rows, "keys": key_rows, "ivs": ivs.rows, "aads": aads.rows}
        width, longest_companion = survey.result_width, max(ivs.longest, aads.longest)
        if self.padded and self.decrypt:  # Even with no rows, the result is the kind that sizes of their own give.
            survey, width = self._without_padding(queue, start, survey, columns), None
        inputs = *(part for each in columns.values() for part in (each.starts, each.ends, each.valid)), *self.memories
        result = results_for(queue, self.source, survey, width, self.output, *inputs, in_place=not self.cipher.tag_size)
        columns["out"] = result.rows
        if self.decrypt and self.cipher.tag_size:
            return self._judged(queue, start, survey, columns, longest_companion, result)
        self.drive(queue, survey, columns, longest_companion)
        return keep_nulls(queue, self.source, result, rows.valid)

    def key_column(self, keys: Rows) -> tuple[Rows, bool]:
        """What tells each row's key, and whether they differ."""
        return (keys, True) if self.key.source else (Rows.repeated(NOTHING, keys.count), False)

    def _check_sizes(self, queue: Queue, start: int, texts: Survey, keys: Survey, ivs: Survey) -> None:
        cipher, block = self.cipher, self.cipher.block_size
        for given, survey, check in (self.key, keys, cipher.check_key_size), (self.iv, ivs, cipher.check_iv_size):
            if given.source:
                _check_each(queue, start, survey, check)
        repeats = self.source.count > 1 and not any(each.rows.index_size or each.rows.stride for each in (keys, ivs))
        if repeats and cipher.iv_size and block == 1 and not (self.decrypt or self.header):
            raise ValueError(
                f"{cipher.name} with one key and one IV would give every row the same keystream; pass an IV "
                "for each row, or use lanecrypt.encrypt_rows"
            )
        check_text = partial(cipher.check_size, decrypt=self.decrypt, padded=self.padded)
        _check_each(queue, start, texts, check_text, block + texts.size_bits % block)

    def _without_padding(self, queue: Queue, start: int, survey: Survey, columns: Columns) -> Survey:
        """The results' sizes come from a first pass, which while `measuring` writes only each row's pad length."""
        rows, self.measuring = survey.rows, True
        _, pads = self.source.library.empty((rows.count,))
        self.drive(queue, survey, {**columns, "out": Rows.even(pads, rows.count, 1)})
        self.measuring = False
        if (index := _first_zero(queue, pads, rows)) is not None:
            raise ValueError(f"in row {start + index}, {BAD_PADDING}")
        return Survey(queue, rows, Resize(trims=pads))

    def _judged(
        self, queue: Queue, start: int, survey: Survey, columns: Columns, longest_companion: int, result: Packed
    ) -> Packed:
        rows = survey.rows
        valid, verdicts = self.source.library.empty((rows.count,), "bool")
        if self.lane_limit == 0:  # Nothing else judges the nulls.
            queue.wipe(verdicts)
        try:
            self.drive(queue, survey, {**columns, "verdicts": Rows.even(verdicts, rows.count, 1)}, longest_companion)
            if self.forged:
                self.on_forgery(queue, rows, verdicts)
            if self.forged and not self.nullify:
                index = _first_zero(queue, verdicts, rows) or 0
                complaint = self.complaint(queue, *rows[index : index + 1].each(queue))
                raise AuthenticationError(f"in row {start + index}, {complaint}", start + index)
            if self.text and rows.count:
                with queue.at(verdicts) as home:
                    is_text = keep_text(home, result.rows, verdicts, survey.result_total)
                if not (is_text or self.nullify):
                    index = start + (_first_zero(queue, verdicts, rows) or 0)
                    raise ValueError(f"row {index} is authentic but is not UTF-8; decrypt it with text=False")
        except BaseException:
            queue.wipe(result.rows.data)
            raise
        return replace(result, valid=valid if self.nullify or rows.valid.size else None)

    def on_forgery(self, queue: Queue, rows: Rows, verdicts: Memory) -> None:
        """Called when any of these rows has failed."""

    def complaint(self, queue: Queue, row: Memory) -> str:
        """Why this row failed."""
        return BAD_TAG

    def most_singly(self, queue: Queue, longest: int) -> int:
        """A GPU's lane takes as long over a kilobyte as a call does over a message."""
        return max(FEW, longest >> 10) if queue.device.target.gpu and not self.serial else FEW

    def in_lanes(self, queue: Queue, batch: Batch) -> None:
        assert self._keyed
        if self.measuring:
            return self._keyed.measure_padding(queue, batch)
        if self.header and not self.decrypt:
            batch.ivs = _nonces(queue, batch.rows.count, self.header)
        self.settle(queue, batch, self._keyed.rows(queue, batch, self.header))

    def settle(self, queue: Queue, batch: Batch, authentic: bool) -> None:
        if not authentic:
            self.forged = True
            erase(queue, batch.out, batch.verdicts.data, batch.size)

    def singly(self, queue: Queue, rows: Sequence[Row]) -> None:
        for row in rows:
            with self.device_for_one(queue).queue(*row.values()) as own, CPU.queue() as host:
                authentic = self.as_message(own, host, row)
            if "verdicts" in row:
                queue.write(row["verdicts"], bytes([authentic]))
                self.forged |= not authentic

    def as_message(self, queue: Queue, host: Queue, row: Row) -> bool:
        """Run one long row, and say whether it was authentic."""
        key = host.local(row["keys"] if self.key.source else self.key.one)
        return self.under_key(queue, host, row, self.cipher, key)

    def under_key(self, queue: Queue, host: Queue, row: Row, cipher: Cipher, key: Memory) -> bool:
        source, sink, header, iv = row["rows"], row["out"], self.header, queue.read(row["ivs"])
        if self.decrypt and source.size < header + self.cipher.tag_size:
            return False
        if header and self.decrypt:
            iv, source = queue.read(source[:header]), source[header:]
        elif header:
            queue.write(sink[:header], iv := queue.read(_nonces(queue, 1, header).data))
            sink = sink[header:]
        try:
            message = whole_message(queue, cipher, key, iv, self.decrypt, self.padded, source, host.local(row["aads"]))
        except ValueError:
            if not self.measuring:
                raise
            queue.write(sink, b"\0")
            return False
        if self.measuring:
            queue.write(sink, bytes([source.size - message.result_size]))
        return self.measuring or message.write(queue, sink)


def _check_each(queue: Queue, start: int, survey: Survey, check: Callable[..., None], *telling: int) -> None:
    """The extremes, and any other `telling` sizes, show whether one is wrong. Only then are the rows searched."""
    try:
        for size in *survey.extremes, *telling:
            check(size)
    except ValueError:
        sizes = survey.rows.bounds(queue)[1]
        for i in np.flatnonzero(survey.rows.present(queue)):
            check(int(sizes[i]), what=f"row {start + i}")


def _null_with(queue: Queue, rows: Rows, others: Rows) -> Rows:
    valid = room_beside(queue, rows, rows.count)
    queue.copy(valid, of_array(rows.present(queue) & others.present(queue)))
    return replace(rows, valid=valid)


def rejected(queue: Queue, verdicts: Memory, rows: Rows) -> NDArray[np.intp]:
    """The rows that are not null and have a zero verdict."""
    return np.flatnonzero((np.frombuffer(queue.read(verdicts), np.uint8) == 0) & rows.present(queue))


def _first_zero(queue: Queue, verdicts: Memory, rows: Rows) -> int | None:
    return next(map(int, rejected(queue, verdicts, rows)), None)


def _nonces(queue: Queue, count: int, size: int) -> Rows:
    """AES-256-CTR output under a key that is drawn here and then forgotten, so no fork can repeat it."""
    queue.refuse_capture("each replay would repeat its nonces")
    memory, key = queue.zeros(size * count), of_bytes(os.urandom(32))
    Message(queue, CIPHERS["aes-256-ctr"], key, bytes(16), False, False).state.update(queue, memory, memory)
    return Rows.even(memory, count, size)
