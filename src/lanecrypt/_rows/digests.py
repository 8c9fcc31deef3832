"""`digest_rows`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from .._algorithms.batch import Batch
from .._algorithms.engine import Engine, spelled
from .._interop.columns.packed import Packed
from .._interop.columns.ragged import Ragged
from .._interop.columns.recognise import source_of
from .._interop.columns.views import VIEW_SIZE
from .._layouts.rows import Rows
from .._layouts.survey import Survey
from .._messages.hashing import digest_of, engine_and_key
from .._public import public
from .._runtime import Device, Memory, Queue
from .._runtime.threads import in_parallel
from ..typing import Data, DeviceLike, KeyLike, Native, RowsLike
from .driver import Row, RowJob
from .lazy import lazily
from .results import keep_nulls, results_for


@public
@lazily
def digest_rows(
    rows: RowsLike, algorithm: str, *, key: KeyLike | None = None, hex: bool = False, out: Data | Ragged | None = None,
    device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """A digest for each row of a list, an array, a Ragged or a column. Null stays null.

    A list gives a list and a column a column, of str if `hex`. An array or a Ragged gives an (n, width) uint8
    array in the same library and on the same device, or a Ragged if rows can be null.
    """
    (engine, secret), source = engine_and_key(algorithm, key), source_of(rows)
    size, count = source.memory.size, source.count
    return _DigestJob(engine, secret, bool(hex)).run(
        source, out, device, engine.work(size, count), 2 * size + 64 * count
    )


class _DigestJob(RowJob):
    def __init__(self, engine: Engine, key: Memory | None, as_hex: bool) -> None:
        self.engine, self.key, self.text = engine, key, as_hex
        self.serial, self.spreads = engine.serial, engine.spreads
        if engine.serial:  # Its lanes need no scratch memory.
            self.most_rows = 1 << 26

    def results(self, queue: Queue, start: int, rows: Rows) -> Packed:
        survey, width = Survey(queue, rows), self.engine.digest_size << self.text
        result = results_for(queue, self.source, survey, width, self.output, rows.starts, rows.ends, rows.valid)
        columns = {"rows": rows, "out": result.rows}
        if self.source.wants_views and self.engine.writes_views and self.in_one_launch(queue, survey):
            _, result.views = self.source.library.empty((VIEW_SIZE * rows.count,))
            columns["views"] = Rows.even(result.views, rows.count, VIEW_SIZE)
        self.drive(queue, survey, columns)
        return keep_nulls(queue, self.source, result, rows.valid)

    def in_lanes(self, queue: Queue, batch: Batch) -> None:
        self.engine.rows(queue, batch, self.key, self.text)

    def singly(self, queue: Queue, rows: Sequence[Row]) -> None:
        """On the CPU, chains run side by side."""
        device, digests = self.device_for_one(queue), [b""] * len(rows)
        hash_one = partial(self._hash_one, device, rows, digests)
        if self.serial and device.space is rows[0]["rows"].device is None:
            in_parallel(hash_one, len(rows))
        else:
            for i in range(len(rows)):
                hash_one(i)
        for row, digest in zip(rows, digests, strict=True):
            queue.write(row["out"], spelled([digest], self.text))

    def _hash_one(self, device: Device, rows: Sequence[Row], digests: list[bytes], i: int) -> None:
        with device.queue(message := rows[i]["rows"]) as queue:
            digests[i] = digest_of(queue, self.engine, self.key, message)
