"""Running a row kernel: in batches of bounded size, with rows brought from wherever they are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .._interop.arrays.data import Output
from .._interop.columns.ragged import Ragged
from .._interop.columns.sources import Packed, Source
from .._layouts.rows import Rows
from .._layouts.survey import UNCHANGED, Survey, longest_first, pack
from .._runtime import NOTHING, PIECE, Memory, Queue

_MOST_ROWS = 1 << 23
"""This bounds the scratch memory that grows with the rows: an order, and nonces."""


def are_few_and_long(count: int, size: int) -> bool:
    """Whether rows are better taken one at a time, since they could not fill the lanes."""
    return count <= 64 and size > 256 << 10


@dataclass
class Batch:
    inputs: list[Rows]
    outputs: list[Rows]
    order: Memory
    size: int
    """About how many bytes its main rows have."""

    @property
    def count(self) -> int:
        return self.inputs[0].count


def batches(
    queue: Queue, survey: Survey, others: Sequence[Rows], outputs: Sequence[Rows], most_rows: int = _MOST_ROWS
) -> Iterator[Batch]:
    """The surveyed rows with their companions, local to the queue. Outputs have no gaps, and go back after."""
    total, inputs = survey.rows.count, [survey.rows, *others]
    if 0 < total <= most_rows and not survey.uneven and all(_is_local(queue, rows) for rows in (*inputs, *outputs)):
        mark = queue.mark()
        yield Batch(inputs, [*outputs], NOTHING, survey.total)
        queue.release(mark)
        return
    pending = [(0, total)] if total else []
    while pending:
        start, stop = pending.pop()
        parts = [rows[start:stop] for rows in (*inputs, *outputs)]
        if stop - start > most_rows:
            pending += [(start + most_rows, stop), (start, start + most_rows)]
            continue
        foreign = [None if _is_local(queue, rows) else Survey(queue, rows) for rows in parts]
        if stop - start > 1 and sum(_footprint(each) for each in foreign if each) > 2 * PIECE:
            pending += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
            continue
        mark, first_output = queue.mark(), len(parts) - len(outputs)
        local = [
            _bring(queue, each, with_data=i < first_output) if each else rows
            for i, (rows, each) in enumerate(zip(parts, foreign, strict=True))
        ]
        order = longest_first(queue, local[0]) if survey.uneven else NOTHING
        yield Batch(local[:first_output], local[first_output:], order, survey.total * (stop - start) // total)
        for made, each in zip(local[first_output:], foreign[first_output:], strict=True):
            if each and (place := _span(queue, each)):
                queue.copy(place, made.data)
        queue.release(mark)


def _is_local(queue: Queue, rows: Rows) -> bool:
    return queue.owns(rows.data) or rows.data is NOTHING


def _footprint(survey: Survey) -> int:
    rows = survey.rows
    return rows.width if not rows.index_size and not rows.stride else survey.total + 8 * rows.count


def _span(queue: Queue, survey: Survey) -> Memory | None:
    """The rows' bytes as one run, if they lie in order with nothing between them."""
    rows = survey.rows
    if not rows.index_size:
        whole = rows.data[: (rows.count - 1) * rows.stride + rows.width]
        return whole if rows.stride <= rows.width or rows.count == 1 else None
    if rows.count > 1 and rows.ends.address != rows.starts.address + rows.index_size:
        return None
    edges = rows.starts[: rows.index_size], rows.ends[-rows.index_size :]
    start, stop = (int.from_bytes(queue.read(edge), "little") for edge in edges)
    return rows.data[start:stop] if stop - start == survey.total else None


def _bring(queue: Queue, survey: Survey, with_data: bool) -> Rows:
    rows, span = survey.rows, _span(queue, survey)
    valid = queue.local(rows.valid) if rows.valid.size else NOTHING
    if span and not rows.index_size:
        return replace(rows, data=queue.local(span) if with_data else queue.scratch(span.size), valid=valid)
    data, local_offsets = queue.scratch(survey.total), queue.scratch(8 * (rows.count + 1))
    with queue.at(rows.data) as home:
        offsets = home.scratch(local_offsets.size)
        survey.lay_out(home, offsets)
        if not span:
            span = home.scratch(survey.total)
            pack(home, rows, Rows.packed(span, offsets))
        home.copy(local_offsets, offsets)
        if with_data:
            home.copy(data, span)
    return Rows.packed(data, local_offsets, valid=valid)


def output_for(source: Source, out: object) -> Output | None:
    if out is None:
        return None
    source.expect_out()
    return Output(out.data if isinstance(out, Ragged) else out, source.library)


def results_for(
    queue: Queue, source: Source, survey: Survey, output: Output | None, *inputs: Memory, in_place: bool = False
) -> Packed:
    """Room for the results that the survey sized, beside the rows."""
    library, rows, width = source.library, survey.rows, survey.result_width
    shape = (survey.result_total,) if width is None else (rows.count, width)
    if output:
        same_layout = in_place and survey.resize == UNCHANGED and _starts_gapless(queue, survey)
        memory = output.reserve(shape, source.memory, *inputs, in_place=source.memory if same_layout else None)
        data = None
        if width is None and memory.device is not rows.data.device:
            raise ValueError("out must be on the same device as the rows, since the result is a Ragged")
    else:
        data, memory = library.empty(shape)
    result = Packed(Rows.even(memory, rows.count, width or 0), data, output=output)
    if width is None:
        result.offsets, offsets = library.empty((rows.count + 1,), library.index_dtype)
        survey.lay_out(queue, offsets)
        result.rows = Rows.packed(memory, offsets, offsets.size // (rows.count + 1))
    return result


def _starts_gapless(queue: Queue, survey: Survey) -> bool:
    """Whether the rows lie just as results of the same sizes would."""
    rows = survey.rows
    if not (rows.index_size and rows.count):
        return rows.dense
    span = _span(queue, survey)
    return span is not None and span.address == rows.data.address


def keep_nulls(queue: Queue, source: Source, result: Packed, valid: Memory) -> Packed:
    if valid.size:
        result.valid, memory = source.library.empty((valid.size,), "bool")
        queue.copy(memory, valid)
    return result
