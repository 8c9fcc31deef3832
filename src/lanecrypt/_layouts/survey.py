"""The small jobs on the offsets of rows. Each runs where the rows are."""

from __future__ import annotations

import operator
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate

import numpy as np

from .._kernels.rows import SEGMENT_STEP
from .._runtime import NOTHING, Kernel, Memory, Queue, of_array
from . import row_kernels as kernels
from .rows import Rows
from .trials import Trial, in_each_layout

_MOST_RUNS = 1 << 12
_FIELDS = struct.Struct(f"<{kernels.SURVEY_FIELDS}Q")
_PART = 2 * SEGMENT_STEP


@dataclass(frozen=True)
class Resize:
    """The host's side of `row_kernels.Resize`."""

    grow: int = 0
    block: int = 1
    shrink: int = 0
    trims: Memory = NOTHING

    def size(self, size: int) -> int:
        return max((size + self.grow & -self.block) - self.shrink, 0)


UNCHANGED = Resize()


class Survey:
    """The sizes of rows, and of their results under `resize`. Making one checks every offset."""

    uneven = False
    """Whether lanes would idle enough to pay for sorting the rows."""

    def __init__(self, queue: Queue, rows: Rows, resize: Resize = UNCHANGED, role: str = "rows") -> None:
        self.rows, self.resize = rows, resize
        self.run = 1024 if rows.count < _MOST_RUNS << 10 else -(-rows.count // _MOST_RUNS)
        self.result_width: int | None = None
        """The size of every result, where the arguments alone decide it."""
        if not (rows.index_size or rows.valid.size or resize.trims.size):
            self.shortest = self.longest = self.size_bits = rows.width
            self.result_width = rows.width if resize is UNCHANGED else resize.size(rows.width)
            self.total, self.result_total = rows.count * rows.width, rows.count * self.result_width
            return
        fields, runs = b"", -(-rows.count // self.run)
        if runs:
            with queue.at(rows.data) as home:
                out = home.mailbox(_FIELDS.size) if runs == 1 else home.scratch(_FIELDS.size * runs)
                _SURVEY.launch(home, runs, 8 * rows.count, rows=rows, resize=resize, run=self.run, out=out)
                fields = home.read(out)
        self._runs = fields
        self.total, self.result_total, self.shortest, self.longest, self.size_bits, first_bad = _summary(fields)
        self.uneven = _uneven(rows.count, self.total, self.longest)
        if first_bad != kernels.NO_ROW:
            bad = replace(rows, valid=NOTHING)[first_bad : first_bad + 1]
            start, size = (int(each[0]) for each in bad.bounds(queue))
            fault = "runs backwards" if size < 0 else f"lies outside the {rows.data.size} bytes of data"
            raise ValueError(f"row {first_bad} of {role} {fault}: its offsets are {start} and {start + size}")

    @classmethod
    def known(cls, rows: Rows, total: int, longest: int) -> Survey:
        """Enough of one for a Batch, for rows that we made ourselves. It launches nothing."""
        survey = object.__new__(cls)
        survey.rows, survey.total, survey.shortest, survey.longest = rows, total, 0, longest
        survey.uneven = _uneven(rows.count, total, longest)
        return survey

    @property
    def extremes(self) -> tuple[int, ...]:
        """The least and the greatest size, or nothing if every row is null."""
        return (self.shortest, self.longest) if self.rows.count and self.shortest <= self.longest else ()

    def lay_out(self, queue: Queue, offsets: Memory) -> None:
        """Write the results' offsets, in memory that is beside the rows and has room for one more than them."""
        rows, index_size = self.rows, offsets.size // (self.rows.count + 1)
        if index_size == 4 and self.result_total >= 2**31:
            raise ValueError("the result is over 2 GiB, too much for 32-bit offsets; enable 64-bit integers")
        if not rows.count:
            return queue.wipe(offsets)
        if self.result_width is None:
            results = np.frombuffer(self._runs, np.uint64)[1 :: kernels.SURVEY_FIELDS]
        else:
            results = np.full(-(-rows.count // self.run), self.run * self.result_width, np.uint64)
        with queue.at(offsets) as home:
            _LAY_OUT.launch(
                home, len(results), 16 * rows.count, rows=rows, resize=self.resize, run=self.run,
                firsts=home.local(of_array(results.cumsum() - results)), index_size=index_size, out=offsets,
            )  # fmt: skip


def _uneven(count: int, total: int, longest: int) -> bool:
    return longest >= 256 and longest * count > 1.5 * total


def _summary(runs: bytes) -> Sequence[int]:
    """The fields of all runs together."""
    if len(runs) == _FIELDS.size:
        return _FIELDS.unpack(runs)
    totals, results, least, greatest, bits, bad = np.frombuffer(runs, np.uint64).reshape(-1, kernels.SURVEY_FIELDS).T
    extremes = least.min(initial=kernels.NO_ROW), greatest.max(initial=0)
    return [
        *map(int, (totals.sum(), results.sum(), *extremes, np.bitwise_or.reduce(bits), bad.min(initial=kernels.NO_ROW)))
    ]


def longest_first(queue: Queue, rows: Rows) -> Memory:
    """An order for fewer than 2^32 local rows."""
    order = queue.scratch(4 * rows.count)
    _LONGEST_FIRST.launch(queue, rows.count, 64 * rows.count, rows=rows, out=order)
    return order


def parts_for(size: int) -> int:
    """How many parts `segments` should cut about `size` bytes into, if a lane takes each."""
    return size // _PART + 1


def pack(queue: Queue, rows: Rows, out: Rows, size: int) -> None:
    """Copy about `size` bytes of local rows to local places of the same sizes, which lie in order."""
    _PACK.launch(queue, parts_for(size), size + 64 * rows.count, rows=rows, out=out, parts=parts_for(size))


def erase(queue: Queue, rows: Rows, verdicts: Memory, size: int) -> None:
    """Zero those of about `size` bytes of local rows, which lie in order, whose verdict is zero."""
    _ERASE.launch(queue, parts_for(size), size, rows=rows, verdicts=verdicts, parts=parts_for(size))


_RUN = 300
"""More rows than a GPU's group takes in one step."""


def _sized(trial: Trial, trimmed: bool) -> tuple[Rows, Resize, list[int], list[int]]:
    """A run of rows and part of another, a way to resize them, their sizes and those of their results."""
    sizes = trial.sizes(*(1 + 7 * i % 23 for i in range(_RUN + 5)))
    rows, trims = trial.rows([bytes(size) for size in sizes]), [i % 3 * trimmed for i in range(_RUN + 6)]
    resize = Resize(9, 8, 1, trial.place(bytes(trims)) if trimmed else NOTHING)
    return rows, resize, [*sizes], [resize.size(size) - trim for size, trim in zip(sizes, trims, strict=False)]


@in_each_layout
def _check_survey(trial: Trial) -> None:
    for trimmed in False, True:
        rows, resize, sizes, results = _sized(trial, trimmed)
        fields: list[int] = []
        for run, unsound in (slice(_RUN), kernels.NO_ROW), (slice(_RUN, None), rows.count - 1):
            some = sizes[run]
            fields += sum(some), sum(results[run]), min(some), max(some), reduce(operator.or_, some), unsound
        last_end = sum(int(each[-1]) for each in replace(rows, valid=NOTHING).bounds(trial.queue))
        cut_short = replace(rows, data=rows.data[: last_end - 1])
        out = trial.expect(struct.pack(f"<{len(fields)}Q", *fields), aligned=True)
        _SURVEY.launch(trial.queue, 2, 0, rows=cut_short, resize=resize, run=_RUN, out=out)


@in_each_layout
def _check_lay_out(trial: Trial) -> None:
    for trimmed, index_size in (False, 4), (False, 8), (True, 4), (True, 8):
        rows, resize, _, results = _sized(trial, trimmed)
        offsets = [*accumulate([*results, 0][: rows.count], initial=0)]
        out = trial.expect(np.array(offsets, f"<u{index_size}").tobytes(), aligned=True)
        firsts = trial.numbers(offsets[::_RUN])
        _LAY_OUT.launch(
            trial.queue, 2, 0, rows=rows, resize=resize, run=_RUN, firsts=firsts, index_size=index_size, out=out
        )


@in_each_layout
def _check_order(trial: Trial) -> None:
    """Rows of like size may come in any order."""
    rows = trial.rows(trial.messages(100, 16, 5000, 700))
    sizes = rows.bounds(trial.queue)[1].tolist()
    order = struct.unpack(f"<{rows.count}I", trial.queue.read(longest_first(trial.queue, rows)))
    trial.require(sorted(order) == [*range(rows.count)] and [sizes[i] for i in order] == sorted(sizes, reverse=True))


@in_each_layout
def _check_pack(trial: Trial) -> None:
    messages = trial.messages(35, *range(20), 2500)
    pack(trial.queue, trial.rows(messages), trial.expect_rows(messages), 3 * _PART)


@in_each_layout
def _check_erase(trial: Trial) -> None:
    messages = trial.messages(35, 2500, *range(20))
    kept = [bytes(len(row)) if i % 2 else row for i, row in enumerate(messages)]
    rows = trial.expect_rows(kept, before=messages)
    erase(trial.queue, rows, trial.place(b"\1\0" * rows.count), 3 * _PART)


_SURVEY, _LAY_OUT = Kernel(kernels.survey, _check_survey), Kernel(kernels.lay_out, _check_lay_out)
_LONGEST_FIRST, _PACK = Kernel(kernels.longest_first, _check_order), Kernel(kernels.pack, _check_pack)
_ERASE = Kernel(kernels.erase, _check_erase)
