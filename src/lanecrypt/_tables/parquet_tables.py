"""Reading and writing Parquet so that the columns which pass through keep their types and values."""

from __future__ import annotations

import io
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .parquet_batches import Batches, open_file
from .parquet_footers import MARK, Footer

_CODECS = {0: "none", 2: "gzip", 4: "brotli", 5: "lz4", 6: "zstd", 7: "lz4"}  # CompressionCodec, in parquet.thrift
_ARROW_SCHEMA = b"ARROW:schema"
_MOST_CATEGORY_BYTES = 8 << 20
"""They go into the footer, where Arrow refuses a value of over 100 MB, and grow several times on the way."""


def is_parquet(file: BinaryIO) -> bool:
    """Whether the file starts and ends with Parquet's mark. It is read from the end, so it cannot be a pipe."""
    if not file.seekable() or file.tell():
        return False
    marked = file.read(4) == MARK and file.seek(-4, os.SEEK_END) > 0 and file.read(4) == MARK
    file.seek(0)
    return marked


def outline(path: Path) -> tuple[pa.Schema, int]:
    """A file's schema and number of rows."""
    with path.open("rb") as file:
        opened = open_file(file)
        return _schema_of(opened), opened.metadata.num_rows


class ParquetReader:
    def __init__(self, file: BinaryIO) -> None:
        opened = open_file(file)
        self._file, self.footer = file, Footer.of(file, opened.metadata)
        self._batches = Batches(file, self.footer)
        self.schema, self.rows = _schema_of(opened), opened.metadata.num_rows
        self.done = 0
        """The rows read so far."""

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for batch in self._batches:
            self.done += batch.num_rows
            yield batch

    def annotations(self, names: Collection[str]) -> dict[str, bytes]:
        return {name: self.footer.annotation(self.schema.get_field_index(name)) for name in names}

    def categories(self, name: str) -> pa.Array | None:
        """All of a dictionary column's, in order. Nothing if a footer or the column's indices could not hold them."""
        kind = self.schema.field(name).type
        found, most = pa.array([], kind.value_type), np.iinfo(str(kind.index_type)).max + 1
        for dictionary in self._batches.dictionaries(self.schema.get_field_index(name)):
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


class ParquetCopy:
    """Writes what `source` reads. The `replaced` columns get their types in `schema`, and these annotations.

    Statistics are computed afresh. Sort orders, page indexes and Bloom filters are not carried over.
    """

    def __init__(self, source: ParquetReader, schema: pa.Schema, replaced: Mapping[str, bytes]) -> None:
        self._source, self._plain = source.footer, _footer_for(schema)
        self._kept = [index for index, name in enumerate(schema.names) if name not in replaced]
        self._annotations = {schema.get_field_index(name): each for name, each in replaced.items() if each}
        leaves = (leaf for index in self._kept for leaf in self._source.columns[index].leaves)
        self._bare = [leaf for leaf in leaves if self._source.leaf_type(leaf) != self._plain.leaf_type(leaf)]
        read = source.read_bare(self._bare)
        self._schema = pa.schema(schema.field(field.name) if field.name in replaced else field for field in read)
        final = self._typed(_footer_for(self._schema) if self._bare else self._plain)
        self.changed = [
            schema.field(index).name
            for index in self._kept
            if final.column_type(index) != self._source.column_type(index)
        ]
        """The other columns whose types would not be kept."""

    def open(self, file: BinaryIO) -> ParquetCopy:
        codec = next((chunk.codec for group in self._source.chunks for chunk in group), -1)
        self._file, self._sink = file, _Sink(file)
        self._writer = pq.ParquetWriter(
            self._sink,
            self._schema,
            compression=_CODECS.get(codec, "snappy"),
            write_statistics=self._ordered_leaves(),
            store_schema=False,
        )
        self._writer.add_key_value_metadata(self._plain.metadata.metadata)
        return self

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.write(batch)

    def close(self) -> None:
        tail = self._sink.target = io.BytesIO()
        self._writer.close()
        footer = self._typed(Footer.of(tail))
        self._file.write(tail.getbuffer()[: tail.tell()])
        self._file.write(footer.framed)

    def _typed(self, footer: Footer) -> Footer:
        return footer.with_types(self._source, self._kept, self._bare, self._annotations)

    def _ordered_leaves(self) -> list[str]:
        """Bare bytes do not sort as the values that they stand for, so their extremes would mislead a query."""
        stored = self._source.metadata.schema
        unordered = {leaf for leaf in self._bare if stored.column(leaf).physical_type not in ("INT32", "INT64")}
        unordered.update(self._plain.columns[index].leaves[0] for index in self._annotations)
        paths = [leaf.path for leaf in self._plain.metadata.schema]
        return [*set(paths) - {paths[leaf] for leaf in unordered}]


class _Sink(io.RawIOBase):
    """Its target can be changed, to catch the footer before it reaches a file that may be a pipe."""

    def __init__(self, target: BinaryIO) -> None:
        self.target = target

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self.target.write(data)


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
