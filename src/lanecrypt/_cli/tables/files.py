"""Streaming one table from file to file."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from ... import AuthenticationError
from ..._files.atomic import atomic_output
from ..._files.descriptors import standard_descriptor
from ..._tables import parquet_tables
from ..._tables.arrow_types import is_ordered
from ..._tables.csv_tables import CsvOptions, CsvReader, CsvWriter
from ..._tables.parquet_batches import BATCH_ROWS
from ..._tables.parquet_tables import ParquetCopy, ParquetReader
from ..common import progress, warn
from ..inputs import Input
from .columns import Converter
from .plan import TableKeys, TablePlan

PARQUET_SUFFIXES = ".parquet", ".parq", ".pq"
CSV_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_COLUMNS_AT_FULL_STEP = 4


def convert_file(source: Path, target: Path, plan: TablePlan, options: CsvOptions, sync: bool) -> None:
    keys = plan.read_keys()
    with _open(source) as file, atomic_output(target, source, *plan.key_files, sync=sync) as out, blamed_on(source):
        reader: CsvReader | ParquetReader
        if source.suffix.lower() in PARQUET_SUFFIXES or parquet_tables.is_parquet(file):
            refuse_csv_options(options)
            reader = ParquetReader(file)
            bar, delimiter = progress(source.name, reader.rows, "rows"), CSV_DELIMITERS.get(target.suffix.lower())
        else:
            if not plan.protects:  # No secret can escape, and whatever this command wrote must open again.
                options = replace(options, quoting=options.quoting or "rfc4180")
            reader = CsvReader(file, plan.actions, options)
            bar = progress(source.name, os.fstat(file.fileno()).st_size or None)
            suffix = target.suffix.lower()
            delimiter = None if suffix in PARQUET_SUFFIXES else CSV_DELIMITERS.get(suffix, ",")
        warnings = plan.check_columns(reader.schema) + keys.warnings
        with bar as advance:
            pump(reader, out, delimiter, plan, keys, advance)
    if isinstance(reader, CsvReader) and reader.titled:
        warnings.append(f"the title above the header on line {reader.header.first_line} was left out")
    for warning in warnings:
        warn(warning)


def _open(source: Path) -> BinaryIO:
    return io.BufferedReader(Input("-")) if standard_descriptor(source) == 0 else source.open("rb")


def pump(
    reader: CsvReader | ParquetReader,
    out: BinaryIO,
    delimiter: str | None,
    plan: TablePlan,
    keys: TableKeys,
    advance: Callable[[int], None],
) -> None:
    """Write the converted table as CSV, or as Parquet if there is no delimiter."""
    annotations = reader.annotations(plan.actions) if isinstance(reader, ParquetReader) else {}
    categories = _categories(reader, plan) if isinstance(reader, ParquetReader) and not delimiter else {}
    converter, done = Converter(plan, keys, reader.schema, annotations, categories), 0
    # Even an empty cell grows to a digest, so many named columns need fewer rows at a time.
    step = BATCH_ROWS // math.ceil(len(plan.actions) / _COLUMNS_AT_FULL_STEP)
    with closing(_writer(reader, out, delimiter, converter, plan)) as writer:
        for batch in reader:
            for start in range(0, batch.num_rows, step):
                writer.write(converter.convert(batch.slice(start, step)))
            advance(reader.done - done)
            done = reader.done


def _categories(reader: ParquetReader, plan: TablePlan) -> dict[str, pa.Array | None]:
    """Those of the ordered columns to be encrypted, which decryption needs to restore their order."""
    names = (name for name, action in plan.actions.items() if action == "encrypt")
    found = {name: reader.categories(name) for name in names if is_ordered(reader.schema.field(name).type)}
    lost = [name for name, categories in found.items() if categories is None]
    plan.check_changes(lost, "has too many categories to record, so it would decrypt without their order")
    return found


def _writer(
    reader: CsvReader | ParquetReader, out: BinaryIO, delimiter: str | None, converter: Converter, plan: TablePlan
) -> CsvWriter | ParquetCopy | pq.ParquetWriter:
    if isinstance(reader, CsvReader):
        return CsvWriter(out, converter.schema, delimiter) if delimiter else pq.ParquetWriter(out, converter.schema)
    if delimiter:
        plan.check_changes(reader.read_times(), "would lose its nanoseconds, since the file also has far-off dates")
        return CsvWriter(out, converter.schema, delimiter)
    copy = ParquetCopy(reader, converter.schema, converter.annotations)
    plan.check_changes(copy.changed, "cannot be written back with the Parquet type that it has")
    return copy.open(out)


def refuse_csv_options(options: CsvOptions) -> None:
    if options != CsvOptions():
        raise ValueError("--delimiter, --encoding, --skip-rows and --quoting describe a CSV input, not Parquet")


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Put the file's name before each complaint about its contents."""
    try:
        yield
    except AuthenticationError as error:
        raise AuthenticationError(f"{path}: {error}", error.index) from None
    except (ValueError, OSError, pa.ArrowException) as error:
        # Arrow reports damage as an OSError without a number.
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise ValueError(f"{path}: {error}") from None
