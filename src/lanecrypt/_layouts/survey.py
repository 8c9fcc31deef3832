"""The small jobs on the offsets of rows. Each runs where the rows are."""

from __future__ import annotations

import operator
import struct
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from .._kernels import rows as kernels
from .._runtime import NOTHING, Kernel, Memory, Queue, of_array
from .rows import Rows
from .trials import Trial, in_each_layout

_MOST_RUNS = 1 << 12


@dataclass(frozen=True)
class Resize:
    """The host's side of `_kernels.rows.Resize`."""

    grow: int = 0
    block: int = 1
    shrink: int = 0
    trims: Memory = NOTHING

    @property
    def arguments(self) -> tuple[int, ...]:
        return self.grow, self.block, self.shrink, *self.trims.arguments

    def size(self, size: int) -> int:
        return max((size + self.grow & -self.block) - self.shrink, 0)


UNCHANGED = Resize()


class Survey:
    """The sizes of rows, and of their results under `resize`. Making one checks every offset."""

    def __init__(self, queue: Queue, rows: Rows, resize: Resize = UNCHANGED, role: str = "rows") -> None:
        self.rows, self.resize = rows, resize
        self.run = max(1024, -(-rows.count // _MOST_RUNS))
        self.result_width: int | None = None
        """The size of every result, where the arguments alone decide it."""
        self._results: NDArray[np.uint64] | None = None
        """Otherwise, the size of the results of each run."""
        if not (rows.index_size or rows.valid.size or resize.trims.size):
            self.shortest = self.longest = self.size_bits = rows.width
            self.result_width = resize.size(rows.width)
            self.total, self.result_total = rows.count * rows.width, rows.count * self.result_width
            return
        fields = np.empty((-(-rows.count // self.run), kernels.SURVEY_FIELDS), np.uint64)
        if rows.count:
            with queue.at(rows.data) as home:
                out = home.scratch(fields.nbytes)
                home.launch(_SURVEY.on(home.device), len(fields), 8 * rows.count, rows, resize, self.run, out)
                home.copy(of_array(fields), out)
        totals, results, least, greatest, bits, bad = fields.T
        if (first_bad := int(bad.min(initial=kernels.NO_ROW))) != kernels.NO_ROW:
            start, size = (
                int(each[0]) for each in replace(rows, valid=NOTHING)[first_bad : first_bad + 1].bounds(queue)
            )
            fault = "runs backwards" if size < 0 else f"lies outside the {rows.data.size} bytes of data"
            raise ValueError(f"row {first_bad} of {role} {fault}: its offsets are {start} and {start + size}")
        self.total, self.result_total, self._results = int(totals.sum()), int(results.sum()), results
        self.shortest, self.longest = int(least.min(initial=kernels.NO_ROW)), int(greatest.max(initial=0))
        self.size_bits = int(np.bitwise_or.reduce(bits))

    @property
    def extremes(self) -> tuple[int, ...]:
        """The least and the greatest size, or nothing if every row is null."""
        return (self.shortest, self.longest) if self.rows.count and self.shortest <= self.longest else ()

    @property
    def uneven(self) -> bool:
        """Whether lanes would idle enough to pay for sorting the rows."""
        return self.longest >= 256 and self.longest * self.rows.count > 1.5 * self.total

    def lay_out(self, queue: Queue, offsets: Memory) -> None:
        """Write the results' offsets, in memory that is beside the rows and has room for one more than them."""
        rows, index_size = self.rows, offsets.size // (self.rows.count + 1)
        if index_size == 4 and self.result_total >= 2**31:
            raise ValueError("the result is over 2 GiB, too much for 32-bit offsets; enable 64-bit integers")
        if not rows.count:
            return queue.wipe(offsets)
        if (results := self._results) is None:
            results = np.full(-(-rows.count // self.run), self.run * self.resize.size(rows.width), np.uint64)
        with queue.at(offsets) as home:
            firsts = home.local(of_array(results.cumsum() - results))
            arguments = rows, self.resize, self.run, firsts, index_size, offsets
            home.launch(_LAY_OUT.on(home.device), len(results), 16 * rows.count, *arguments)


def longest_first(queue: Queue, rows: Rows) -> Memory:
    """An order for fewer than 2^32 local rows."""
    order = queue.scratch(4 * rows.count)
    queue.launch(_LONGEST_FIRST.on(queue.device), rows.count, 64 * rows.count, rows, order)
    return order


def pack(queue: Queue, rows: Rows, out: Rows) -> None:
    """Copy local rows to local places of the same sizes."""
    queue.launch(_PACK.on(queue.device), rows.count, 64 * rows.count, rows, out)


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
        trial.queue.launch(_SURVEY.on(trial.device), 2, 0, cut_short, resize, _RUN, out)


@in_each_layout
def _check_lay_out(trial: Trial) -> None:
    for trimmed, index_size in (False, 4), (False, 8), (True, 4), (True, 8):
        rows, resize, _, results = _sized(trial, trimmed)
        offsets = [*accumulate([*results, 0][: rows.count], initial=0)]
        out = trial.expect(np.array(offsets, f"<u{index_size}").tobytes(), aligned=True)
        firsts = trial.numbers(offsets[::_RUN])
        trial.queue.launch(_LAY_OUT.on(trial.device), 2, 0, rows, resize, _RUN, firsts, index_size, out)


@in_each_layout
def _check_order(trial: Trial) -> None:
    """Rows of like size may come in any order."""
    rows = trial.rows(trial.messages(100, 16, 5000, 700))
    sizes = rows.bounds(trial.queue)[1].tolist()
    order = struct.unpack(f"<{rows.count}I", trial.queue.read(longest_first(trial.queue, rows)))
    trial.require(sorted(order) == [*range(rows.count)] and [sizes[i] for i in order] == sorted(sizes, reverse=True))


@in_each_layout
def _check_pack(trial: Trial) -> None:
    messages = trial.messages(35, *range(20))
    pack(trial.queue, trial.rows(messages), trial.expect_rows(messages))


_SURVEY, _LAY_OUT = Kernel(kernels.survey, _check_survey), Kernel(kernels.lay_out, _check_lay_out)
_LONGEST_FIRST, _PACK = Kernel(kernels.longest_first, _check_order), Kernel(kernels.pack, _check_pack)
