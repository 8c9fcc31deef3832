"""What every cipher's row call does: match keys and IVs to rows, check their sizes, and go batch by batch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from .._algorithms.registry import Cipher
from .._algorithms.schedules import prepare
from .._interop.arrays.data import on_host
from .._interop.columns.recognise import is_one_value, source_of
from .._interop.columns.sources import Packed
from .._layouts.rows import Rows
from .._layouts.survey import Resize, Survey
from .._messages import raw
from .._runtime import NOTHING, Memory, Queue
from .._runtime.placement import place
from .batches import are_few_and_long, output_for, results_for


class _Companion:
    """A key, IV or aad: absent, one for all rows, or rows of its own."""

    def __init__(self, value: object, role: str, count: int) -> None:
        self.role, self.one, self.source = role, NOTHING, None
        if is_one_value(value, role):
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
        rows = self.source.take(queue, start, start + main.count)
        if rows.valid.size and (missing := np.flatnonzero(main.present(queue) & ~rows.present(queue))).size:
            raise ValueError(f"{self.role} is null for row {start + missing[0]}, which is not null itself")
        return Survey(queue, rows, role=self.role)


@dataclass
class Companions:
    """For each row of a batch. `keys` has empty rows if there is one key for all."""

    keys: Rows
    ivs: Rows
    aads: Rows


class RowJob(ABC):
    """One call. A subclass says how large results are, and makes them."""

    padded = False
    draws_nonces = False
    text = False

    def __init__(self, cipher: Cipher, decrypt: bool) -> None:
        self.cipher, self.decrypt = cipher, decrypt

    @abstractmethod
    def resize(self) -> Resize: ...

    @abstractmethod
    def transform(self, start: int, survey: Survey, companions: Companions) -> Packed:
        """The results of the surveyed batch, whose first row is row `start` of the call."""

    def run(self, rows: Any, key: Any, iv: Any, aad: Any, out: Any, device: Any) -> Any:
        source = self.source = source_of(rows, "ciphertext" if self.decrypt else "rows")
        self.key = _Companion(key, "key", source.count)
        self.iv, self.aad = _Companion(iv, "iv", source.count), _Companion(aad, "aad", source.count)
        if not self.key.source:
            raw.check_key_size(self.cipher, self.key.one.size)
        if iv is not None and not self.iv.source:
            raw.check_iv_size(self.cipher, self.iv.one.size)
        self.output, size = output_for(source, out), source.memory.size
        serial = (
            self.cipher.mode == "cbc"
            and not self.decrypt
            and are_few_and_long(source.count, size // (source.count or 1))
        )
        chosen = place(device, source.memory, 2 * self.cipher.cost * size, 5 * size, serial=serial)
        with chosen.queue(source.memory, *self._memories(), self.output.memory if self.output else NOTHING) as queue:
            self.queue = queue
            self.keys = NOTHING if self.key.source else prepare(queue, self.cipher, self.key.one, NOTHING, self.decrypt)
            return source.collect(queue, starmap(self._batch, pairwise(source.cuts())), self.text)

    def _memories(self) -> list[Memory]:
        return [each.memory for each in (self.key, self.iv, self.aad)]

    def _batch(self, start: int, stop: int) -> Packed:
        queue = self.queue
        rows = self.source.take(queue, start, stop)
        survey = Survey(queue, rows, self.resize())
        keys, ivs, aads = (each.batch(queue, start, rows) for each in (self.key, self.iv, self.aad))
        self._check_companions(keys, ivs)
        self._check_sizes(start, survey)
        key_rows = keys.rows if self.key.source else Rows.repeated(NOTHING, rows.count)
        return self.transform(start, survey, Companions(key_rows, ivs.rows, aads.rows))

    def _check_companions(self, keys: Survey, ivs: Survey) -> None:
        for given, survey, check in (self.key, keys, raw.check_key_size), (self.iv, ivs, raw.check_iv_size):
            for size in survey.extremes if given.source else ():
                check(self.cipher, size)
        repeats = self.source.count > 1 and not any(each.rows.index_size or each.rows.stride for each in (keys, ivs))
        if repeats and self.cipher.mode in ("ctr", "gcm") and not (self.decrypt or self.draws_nonces):
            raise ValueError(
                f"{self.cipher.name} with one key and one IV would give every row the same keystream; pass an IV "
                "for each row, or use lanecrypt.encrypt_rows"
            )

    def _check_sizes(self, start: int, survey: Survey) -> None:
        """The survey shows whether any size is wrong. Only then are the rows searched for the first."""
        try:
            for size in *survey.extremes, 16 + survey.size_bits % 16:
                raw.check_data_size(self.cipher, size, self.decrypt, self.padded)
        except ValueError:
            sizes = survey.rows.bounds(self.queue)[1]
            for i in np.flatnonzero(survey.rows.present(self.queue)):
                raw.check_data_size(self.cipher, int(sizes[i]), self.decrypt, self.padded, f"row {start + i}")

    def room(self, survey: Survey, companions: Companions) -> Packed:
        columns = survey.rows, companions.keys, companions.ivs, companions.aads
        inputs = *(each for rows in columns for each in (rows.starts, rows.ends, rows.valid)), *self._memories()
        return results_for(self.queue, self.source, survey, self.output, *inputs, in_place=self.cipher.mode != "gcm")

    def first_zero(self, verdicts: Memory, rows: Rows) -> int | None:
        """The lowest row that is not null and has a zero verdict."""
        bad = (np.frombuffer(self.queue.read(verdicts), np.uint8) == 0) & rows.present(self.queue)
        return int(bad.argmax()) if bad.any() else None

    def one_by_one(self, rows: Rows, out: Rows, companions: Companions) -> Iterator[tuple[int, list[Memory]]]:
        """Each row that is not null: its bytes, its result's place, and on the host its key, IV and aad."""
        queue = self.queue
        keys = companions.keys if self.key.source else Rows.repeated(self.key.one, rows.count)
        columns = [each.each(queue) for each in (rows, out, keys, companions.ivs, companions.aads)]
        for i in np.flatnonzero(rows.present(queue)).tolist():
            source, sink, *small = (column[i] for column in columns)
            copies = [queue.host_scratch(each.size) for each in small]
            for target, each in zip(copies, small, strict=True):
                queue.copy(target, each)
            mark = queue.mark()
            yield i, [source, sink, *copies]
            queue.release(mark)
