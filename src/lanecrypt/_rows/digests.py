"""`digest_rows`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from .._algorithms import hash_named
from .._algorithms.batch import Batch
from .._algorithms.engine import Engine, spelled
from .._interop.columns.packed import Packed
from .._interop.columns.ragged import Ragged
from .._interop.columns.recognise import is_one_value, source_of
from .._interop.columns.views import VIEW_SIZE
from .._keys import fetched, refuse_age
from .._layouts.rows import Rows
from .._layouts.survey import Survey
from .._messages.hashing import digest_of, engine_and_key
from .._public import public
from .._runtime import CPU, Device, Memory, Queue
from .._runtime.threads import in_parallel
from ..typing import Data, DeviceLike, KeyLike, Native, RowsLike
from .batches import is_local
from .cipher_job import _Companion
from .driver import Row, RowJob
from .lazy import lazily
from .results import keep_nulls, results_for


@public
@lazily
def digest_rows(
    rows: RowsLike, algorithm: str, *, key: KeyLike | RowsLike | None = None, hex: bool = False,
    out: Data | Ragged | None = None, device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """A digest for each row of a list, an array, a Ragged or a column. Null stays null.

    A list gives a list and a column a column, of str if `hex`. An array or a Ragged gives an (n, width) uint8
    array in the same library and on the same device, or a Ragged if rows can be null.
    An HMAC may have a key for each row, in a list, a Ragged or a column. An array of any shape is one key.
    """
    engine = hash_named(algorithm)
    refuse_age(given := fetched(key))
    try:
        secret, several = engine_and_key(algorithm, given)[1], False
    except TypeError:
        if not engine.keyed or is_one_value(given, "key"):
            raise
        secret, several = None, True
    source = source_of(rows)
    keys, size, count = _Companion(given, "key", source.count) if several else None, source.memory.size, source.count
    job, beside = _DigestJob(engine, secret, keys, bool(hex)), [keys.memory] if keys else []
    return job.run(source, out, device, engine.work(size, count), 2 * size + 64 * count, *beside)


class _DigestJob(RowJob):
    def __init__(self, engine: Engine, key: Memory | None, keys: _Companion | None, as_hex: bool) -> None:
        self.engine, self.key, self.keys, self.text = engine, key, keys, as_hex
        self.serial, self.spreads = engine.serial, engine.spreads
        if engine.serial and not keys:  # Its lanes need no scratch memory.
            self.most_rows = 1 << 26

    def results(self, queue: Queue, start: int, rows: Rows) -> Packed:
        survey, width = Survey(queue, rows), self.engine.digest_size << self.text
        columns, inputs = {"rows": rows}, [rows.starts, rows.ends, rows.valid]
        if self.keys:
            keys = columns["keys"] = self.keys.take(queue, start, rows.count)
            self.keys.survey(queue, start, rows, keys)
            inputs += self.keys.memory, keys.starts, keys.ends, keys.valid
        result = results_for(queue, self.source, survey, width, self.output, *inputs)
        columns["out"] = result.rows
        whole = self.in_one_launch(queue, survey) and (not self.keys or is_local(queue, columns["keys"]))
        if self.source.wants_views and self.engine.writes_views and whole:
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
        with device.queue(*rows[i].values()) as queue, CPU.queue() as host:
            key = host.local(rows[i]["keys"]) if self.keys else self.key
            digests[i] = digest_of(queue, self.engine, key, rows[i]["rows"])
