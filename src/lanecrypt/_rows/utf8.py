"""The check that decrypted rows are UTF-8."""

from __future__ import annotations

from itertools import product

from .._algorithms.aead.kernels import differs
from .._ir.control import Variable, group_of, loop, when
from .._ir.memory import Public
from .._ir.program import Target
from .._ir.words import Word, constant, shuffle, word
from .._kernels import rows as kernel_rows
from .._kernels.access import available, read, zero_past, zeros
from .._layouts.rows import Rows
from .._layouts.survey import erase, parts_for
from .._layouts.trials import Trial, in_each_layout
from .._runtime import Kernel, Memory, Queue


def check_utf8(target: Target, /, rows: kernel_rows.Rows, parts: Word, verdicts: Public, failed: Public) -> None:
    """Reject each row that is not UTF-8 (Unicode, table 3-7). Only that verdict steers a branch."""
    group_of(128)
    for index, start, stop in kernel_rows.segments(rows, parts):
        row, before, errors = rows.row(index), Variable(zeros(16).view(8)), Variable(zeros(16).view(8))
        with when(start != 0):
            before.value = read(row, start - 16, 16).view(8)
        # The zero after the end exposes a sequence that is cut short.
        for at in loop(start, stop + (stop == row.size).to(64), 16):
            byte = zero_past(read(row, at, 16), available(row, at, 16)).view(8)
            one, two, three = (shuffle([before.value, byte], range(16 - back, 32 - back)) for back in (1, 2, 3))
            misplaced = ((one >= 0xC0) | (two >= 0xE0) | (three >= 0xF0)) ^ (byte & 0xC0 == 0x80)
            overlong = (byte & 0xFE == 0xC0) | ((one == 0xE0) & (byte < 0xA0)) | ((one == 0xF0) & (byte < 0x90))
            no_scalar = (byte >= 0xF5) | ((one == 0xED) & (byte > 0x9F)) | ((one == 0xF4) & (byte > 0x8F))
            errors.value, before.value = errors.value | (misplaced | overlong | no_scalar).to(8), byte
        with when(differs(errors.value.view(32), zeros(16))):
            verdicts.store(index, constant(0, 8))
            failed.store(0, word(1))


def keep_text(queue: Queue, rows: Rows, verdicts: Memory, size: int) -> bool:
    """Whether about `size` bytes of local rows are all UTF-8. Those that are not are zeroed, with their verdicts."""
    failed, parts = queue.mailbox(4), parts_for(size)
    _UTF8.launch(queue, parts, 2 * size + 32 * rows.count, rows=rows, parts=parts, verdicts=verdicts, failed=failed)
    if any(queue.read(failed)):
        erase(queue, rows, verdicts, size)
        return False
    return True


@in_each_layout
def _check(trial: Trial) -> None:
    """Both sides of each limit in the table: across the edge between two reads, just before it, and between parts."""
    good = [chr(point).encode() for point in (0x7F, 0x80, 0x7FF, 0x800, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x10FFFF)]
    wrong = "80 c1bf c2 c27f c2c0 e09fbf e282 eda080 f08fbfbf f09f94 f4908080 f5808080"
    for bad, size in product(([], [*map(bytes.fromhex, wrong.split())]), (17, 32, kernel_rows.SEGMENT_STEP + 1)):
        rows = trial.rows([each.rjust(size) for each in good + bad])[: len(good + bad)]
        verdicts = trial.expect(b"\1" * len(good) + b"\0" * len(bad), before=b"\1" * rows.count)
        failed = trial.expect_flag(bool(bad))
        _UTF8.launch(trial.queue, 50, 0, rows=rows, parts=50, verdicts=verdicts, failed=failed)


_UTF8 = Kernel(check_utf8, _check)
