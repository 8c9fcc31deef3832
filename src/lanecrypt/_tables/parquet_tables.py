"""Reading and writing Parquet so that the columns which pass through keep their types and values."""

from __future__ import annotations

import io
import os
import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from . import thrift
from .parquet_batches import Batches, leaves_of, open_file, size_of
from .parquet_footers import ENCRYPTED_MARK, MARK, Footer
from .parts import Part
from .streams import write

_CODECS = {0: "none", 2: "gzip", 4: "brotli", 5: "lz4", 6: "zstd", 7: "lz4"}  # CompressionCodec, in parquet.thrift
_SAMPLE = np.frombuffer(random.Random(0).randbytes(4 * 2048), "<u4") / 2**32
"""Places in a column, as fractions of its length. Even steps could miss a cycle."""
_ARROW_SCHEMA = b"ARROW:schema"
_MOST_CATEGORY_BYTES = 8 << 20
"""They go into the footer, where Arrow refuses a value of over 100 MB, and grow several times on the way."""


def is_parquet(file: BinaryIO) -> bool:
    """Whether the file starts and ends with Parquet's mark. It is read from the end, so it cannot be a pipe."""
    if not (hasattr(file, "seekable") and file.seekable()) or file.tell():
        return False
    mark = file.read(4)
    marked = mark in (MARK, ENCRYPTED_MARK) and file.seek(-4, os.SEEK_END) > 0 and file.read(4) == mark
    file.seek(0)
    return marked


def outline(file: BinaryIO) -> tuple[pa.Schema, int]:
    """A file's schema and number of rows."""
    opened = open_file(file)
    return _schema_of(opened), opened.metadata.num_rows


class ParquetReader:
    def __init__(self, file: BinaryIO) -> None:
        opened = open_file(file)
        self._file, self.footer = file, Footer.of(file, opened.metadata)
        self._batches = Batches(file, self.footer)
        self.schema, self.rows = _schema_of(opened), opened.metadata.num_rows
        self.warnings: list[str] = []

    def parts(self, most: int, values_in: Callable[[pa.RecordBatch], int]) -> Iterator[Part]:
        """Each has at most so many values, or only one row. Lists count double, for the levels that writing needs."""
        weight = 1 + any(leaf.max_repetition_level for leaf in self.footer.metadata.schema)
        for batch in self._batches:
            size, pending = size_of(batch) * weight, [batch]
            while pending:
                rows, values = (some := pending.pop()).num_rows, values_in(some)
                if values > most and rows > 1:
                    pending += some.slice(rows // 2), some.slice(0, rows // 2)
                else:
                    yield Part(partial(list, [some]), size * rows // max(batch.num_rows, 1), values, rows)

    def is_uuid(self, leaf: int) -> bool:
        return self.footer.logical_type(leaf) == "UUID"

    def categories(self, leaf: int, kind: pa.DataType) -> pa.Array | None:
        """All of a dictionary leaf's, in order. Nothing if a footer or its indices could not hold them."""
        found, most = pa.array([], kind.value_type), np.iinfo(str(kind.index_type)).max + 1
        for dictionary in self._batches.dictionaries(leaf):
            found = pc.unique(pa.chunked_array([found, dictionary]))
            if found.nbytes > _MOST_CATEGORY_BYTES or len(found) > most:
                return None
        return found

    def read_bare(self, leaves: Collection[int]) -> pa.Schema:
        """Give these leaves as they are stored. Returns the batches' schema."""
        if leaves:
            self._batches = Batches(self._file, self.footer.with_bare_leaves(leaves))
        return self._batches.schema

    def read_times(self) -> list[str]:
        """Give INT96 times in a unit that holds them all. Returns the columns that then lose digits.

        Nanoseconds silently wrap on dates such as Spark's 9999-12-31, and Arrow takes one unit for the whole file.
        """
        names = [leaf.path for leaf in self.footer.metadata.schema if leaf.physical_type == "INT96"]
        far, fine = False, set()
        readings = (open_file(self._file, self.footer, coerce_int96_timestamp_unit=unit) for unit in ("us", "ns"))
        for micro, nano in zip(*(each.iter_batches(columns=names) for each in readings), strict=True) if names else ():
            for name, coarse, exact in zip(micro.schema.names, micro.columns, nano.columns, strict=True):
                if pa.types.is_timestamp(coarse.type):
                    counts = coarse.cast(pa.int64())
                    far |= bool(pc.greater(pc.abs(counts), (2**63 - 1) // 1000).true_count)
                    if pc.not_equal(pc.multiply(counts, 1000), exact.cast(pa.int64())).true_count:  # Both wrap alike.
                        fine.add(name)
        if far:
            self._batches = Batches(self._file, self.footer, "us")
        return sorted(fine) if far else []


class Leaves(NamedTuple):
    """How those of a converted table come from its source's."""

    origins: Sequence[int | None]
    """For each, the leaf that it is a copy of, if it is one."""
    annotations: Mapping[int, bytes]
    inputs: Collection[int]
    """The source's leaves whose values are used, and so cannot be read bare."""
    random: Collection[int]
    """Those that hold digests or ciphertext."""


class ParquetWriter:
    """Any thread may `encode` a batch, as a file of its own. The row groups are appended in order, under one footer.

    Statistics are computed afresh. Sort orders, page indexes and Bloom filters are not carried over.
    """

    def __init__(
        self, file: BinaryIO, schema: pa.Schema, leaves: Leaves, source: ParquetReader | None,
        converted: Callable[[pa.Schema], pa.Schema],
    ) -> None:  # fmt: skip
        self.file, self._schema, self._leaves = file, schema, leaves
        self._plain = _footer_for(schema)
        """With the types that Arrow would write. Copies whose types differ from the source's are retyped."""
        self._source = source.footer if source else self._plain
        self._origins = {leaf: origin for leaf, origin in enumerate(leaves.origins) if source and origin is not None}
        self._retyped = [
            leaf
            for leaf, origin in self._origins.items()
            if self._source.leaf_type(origin) != self._plain.leaf_type(leaf)
        ]
        bare = [self._origins[leaf] for leaf in self._retyped if self._origins[leaf] not in leaves.inputs]
        if source and bare:
            self._schema = converted(source.read_bare(bare))
        paths = self._paths = [leaf.path for leaf in self._plain.metadata.schema]
        codecs = [chunk.codec for group in self._source.chunks for chunk in group] or [-1]
        self._codec = _CODECS.get(next(filter(None, codecs), 0), "snappy")
        self._options = {
            "write_statistics": [*set(paths) - {paths[leaf] for leaf in self._unordered()}],
            "store_schema": False,
            "write_page_index": False,
        }
        self._empty = self._encoded(None)[1]
        self._groups: list[thrift.Value] = []
        self._size = self._rows = 0
        final, names = self._typed(self._empty), dict(zip(map(tuple, self._plain.columns), schema.names, strict=True))
        self.changed = [name for column, name in names.items() if any(self._is_changed(final, leaf) for leaf in column)]
        """The columns whose types would not be kept."""

    def _is_changed(self, final: Footer, leaf: int) -> bool:
        """A decimal that is also an input keeps its type, but is stored as Arrow would."""
        if (origin := self._origins.get(leaf)) is None:
            return False
        stored_anew = origin in self._leaves.inputs and self._source.logical_type(origin) == "DECIMAL"
        return not stored_anew and final.whole_type(leaf) != self._source.whole_type(origin)

    def _unordered(self) -> list[int]:
        """Bare bytes do not sort as the values that they stand for, so their extremes would mislead a query."""
        stored = self._source.metadata.schema
        bytewise = (x for x in self._retyped if stored.column(self._origins[x]).physical_type not in ("INT32", "INT64"))
        return [*bytewise, *self._leaves.annotations]

    def _encoded(self, batch: pa.RecordBatch | None) -> tuple[list[bytes], Footer]:
        """The pieces of the row groups, and the footer."""
        sink, leaves = _Pieces(), [] if batch is None else leaves_of(batch)
        unique = [leaf for leaf, values in enumerate(leaves) if not _repeats(values)]
        coded, codecs = {*self._paths} - {self._paths[leaf] for leaf in unique}, dict.fromkeys(self._paths, self._codec)
        if self._codec in ("snappy", "lz4"):  # These find only repeats, and would take half the time to find none.
            codecs |= {self._paths[leaf]: "none" for leaf in unique if leaf in self._leaves.random}
        with pq.ParquetWriter(sink, self._schema, use_dictionary=[*coded], compression=codecs, **self._options) as out:
            if batch is None:
                out.add_key_value_metadata(self._plain.metadata.metadata)
            else:
                out.write(batch)
            body = sink.take()
        footer = Footer.of(tail := io.BytesIO(b"".join(sink.take())))
        return [body[0].removeprefix(MARK), *body[1:], tail.getvalue()[: tail.tell()]], footer

    def encode(self, batch: pa.RecordBatch) -> tuple[list[bytes], Footer, int]:
        return *self._encoded(batch), batch.num_rows

    def append(self, encoded: tuple[list[bytes], Footer, int]) -> None:
        body, footer, rows = encoded
        for piece in body if self._groups else [MARK, *body]:
            write(self.file, piece)
        self._groups += footer.row_groups(self._size)
        self._size, self._rows = self._size + sum(map(len, body)), self._rows + rows

    def finish(self) -> None:
        footer = self._typed(self._empty.with_row_groups(self._groups, self._rows))
        write(self.file, MARK * (not self._groups) + footer.framed)

    def _typed(self, footer: Footer) -> Footer:
        return footer.with_types(self._source, self._origins, self._retyped, self._leaves.annotations)


class _Pieces(io.RawIOBase):
    """One buffer would be copied as it grew, and end up to twice as large."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> list[bytes]:
        taken, self._pieces = self._pieces, []
        return taken


def _repeats(values: pa.Array) -> bool:
    """Whether a dictionary may pay, by a sample. Building one in vain takes several times as long as writing."""
    if len(values) < 4 * len(_SAMPLE) or pa.types.is_dictionary(values.type):
        return True
    with suppress(pa.ArrowNotImplementedError):
        sample = values.take(np.unique((_SAMPLE * len(values)).astype(np.int64))).drop_null()
        return bool(pc.count_distinct(sample).as_py() <= 0.97 * len(sample))
    return True


def _footer_for(schema: pa.Schema) -> Footer:
    empty = io.BytesIO()
    pq.ParquetWriter(empty, schema).close()
    return Footer.of(empty)


def _schema_of(file: pq.ParquetFile) -> pa.Schema:
    """Given a stored schema, Arrow overlooks the metadata that is only in the footer."""
    schema, metadata = file.schema_arrow, file.metadata.metadata or {}
    return schema.with_metadata(
        {key: metadata[key] for key in metadata if key != _ARROW_SCHEMA} | (schema.metadata or {})
    )
