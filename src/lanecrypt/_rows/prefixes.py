"""The five bytes at the start of a keyset's value, which name its key. Each job runs where the rows are."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._ir.control import Variable, group_of, items, loop, when
from .._ir.memory import Public
from .._ir.program import Target
from .._ir.words import Word, constant, minimum, reveal, select, word
from .._kernels import rows as kernel_rows
from .._kernels.access import read
from .._keysets import PREFIX_SIZE
from .._layouts.rows import Rows
from .._layouts.trials import Trial, in_each_layout
from .._runtime import NOTHING, Kernel, Memory, Queue, of_array


def match_prefixes(
    target: Target, /, rows: kernel_rows.Rows, prefixes: Public, slots: Public, trims: Public, seen: Public
) -> None:
    """Write the 16-bit number of each row's prefix, or if it has none of them their count, and mark that as seen.

    If there are `trims`, they get the size of each row's prefix. A ciphertext is public.
    """
    group_of(128)
    count = word(prefixes.size) >> 3
    for i in items():
        row, slot = rows.row(i), Variable(count)
        start = reveal(read(row, 0, 8).view(64) & (1 << 8 * PREFIX_SIZE) - 1)
        for each in loop(0, select(row.size >= PREFIX_SIZE, count, 0)):
            slot.value = select(prefixes.load(8 * each, 64) == start, each, slot.value)
        slots.store(2 * i, slot.value.to(16))
        with when(trims.size != 0):
            trims.store(i, select(slot.value == count, 0, constant(PREFIX_SIZE, 8)))
        with when(rows.present([i])[0] & (seen.load(slot.value, 8) == 0)):
            seen.store(slot.value, constant(1, 8))


def pass_prefixes(
    target: Target, /, rows: kernel_rows.Rows, writes: Word, prefix: Word, starts: Public, ends: Public
) -> None:
    """Write the bounds of what follows each row's prefix. If it `writes`, the rows get this one."""
    group_of(128)
    for i in items():
        ((start, end),) = rows.bounds([i])
        size = minimum(end - start, PREFIX_SIZE)
        starts.store(8 * i, start + size)
        ends.store(8 * i, end)
        for at in loop(0, select(writes != 0, size, 0)):
            rows.data.store(start + at, (prefix >> 8 * at).to(8))


def match(queue: Queue, rows: Rows, prefixes: Sequence[bytes], slots: Memory, trims: Memory) -> list[int]:
    """Fill the slots and any trims, which lie beside the rows. Returns the slots that some row has."""
    with queue.at(rows.data) as home:
        mark, listed = home.mark(), np.array([int.from_bytes(each, "little") for each in prefixes], "<u8")
        table, seen = home.local(of_array(listed)) if prefixes else NOTHING, home.zeros(len(prefixes) + 1)
        work = (32 + 4 * len(prefixes)) * rows.count
        _MATCH.launch(home, rows.count, work, rows=rows, prefixes=table, slots=slots, trims=trims, seen=seen)
        found = [slot for slot, flag in enumerate(home.read(seen)) if flag == 1]
        home.release(mark)
    return found


def bodies(queue: Queue, rows: Rows, prefix: bytes = b"") -> Rows:
    """What follows the prefixes of local rows. If one is given, it is written there."""
    starts, ends = queue.scratch(8 * rows.count), queue.scratch(8 * rows.count)
    number = int.from_bytes(prefix, "little")
    _PASS.launch(
        queue, rows.count, 32 * rows.count, rows=rows, writes=len(prefix), prefix=number, starts=starts, ends=ends
    )
    return Rows(rows.data, rows.count, starts, ends, 8, valid=rows.valid)


_PREFIXES = b"\1abcd", b"\0abcd", b"\1abce", b"\1wxyz"


@in_each_layout
def _check_matching(trial: Trial) -> None:
    """The last row but one is cut short, and the next has its missing byte."""
    rows = trial.rows([_PREFIXES[2] + bytes(9), _PREFIXES[0], b"\1abcf....", _PREFIXES[1] + b".", b"\1wxy", b"z"])
    for trimmed in False, True:
        slots = trial.expect_each([bytes([slot, 0]) for slot in (2, 0, 4, 1, 4, 4)], b"\4\0", aligned=True)
        trims = trial.expect_each([b"\5", b"\5", b"\0", b"\5", b"\0", b"\0"], b"\0") if trimmed else NOTHING
        trial.require(match(trial.queue, rows, _PREFIXES, slots, trims) == [0, 1, 2, 4])
    even = trial.rows([_PREFIXES[3] + b"."] * 2)
    trial.require(match(trial.queue, even, _PREFIXES, trial.expect_each([b"\3\0"] * 2, b"\4\0", True), NOTHING) == [3])


@in_each_layout
def _check_passing(trial: Trial) -> None:
    messages = trial.messages(9, 5, 0, 3, 6, 7, 8, 21)
    for prefix in b"", _PREFIXES[0]:
        rows = trial.expect_rows([(prefix + each[len(prefix) :])[: len(each)] for each in messages], before=messages)
        starts, sizes = replace(rows, valid=NOTHING).bounds(trial.queue)
        found = bodies(trial.queue, rows, prefix)
        for side, wanted in (found.starts, starts + np.minimum(sizes, PREFIX_SIZE)), (found.ends, starts + sizes):
            trial.require(trial.queue.read(side) == struct.pack(f"<{rows.count}Q", *wanted))


_MATCH, _PASS = Kernel(match_prefixes, _check_matching), Kernel(pass_prefixes, _check_passing)
