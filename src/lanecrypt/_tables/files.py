"""Streaming one table from file to file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import BinaryIO, TypeAlias

import pyarrow as pa

from .._errors import AuthenticationError
from .._files.locations import on_disk, writing
from .._interop.columns.typed import family_of
from .arrow_types import value_type
from .converter import Converter
from .csv_doubts import doubts
from .csv_reader import CsvOptions, CsvReader
from .csv_writer import CsvWriter
from .keys import TableKeys
from .parquet_tables import ParquetReader, ParquetWriter, is_parquet
from .plan import Plan
from .pump import Advance, pump
from .streams import CSV_DELIMITERS, PARQUET_SUFFIXES, format_of, name_of, opened, output_format
from .targets import Targets

Progress: TypeAlias = Callable[[int | None, str], AbstractContextManager[Advance]]
"""Takes the total, if it is known, and its unit."""


def no_progress(total: int | None, unit: str) -> AbstractContextManager[Advance]:
    return nullcontext(lambda amount: None)


@dataclass
class Outcome:
    rows: int
    warnings: list[str]


def convert_file(
    source: object, target: object, plan: Plan, keys: TableKeys, options: CsvOptions, sync: bool, progress: Progress
) -> Outcome:
    made = output_format(target)
    with opened(source) as file, writing(target, "target", source, sync=sync) as out, blamed_on(source):
        reader: CsvReader | ParquetReader
        delimiter = CSV_DELIMITERS.get(made.suffix)
        if format_of(source) in [(suffix, None) for suffix in PARQUET_SUFFIXES] or is_parquet(file):
            options.refuse_for_parquet()
            reader, delimiter = ParquetReader(file), delimiter or ("," if made.codec else None)
            bar = progress(reader.rows, "rows")
        else:
            if options.keep_delimiter and made.suffix in PARQUET_SUFFIXES:
                raise ValueError("--keep-delimiter is for a CSV output, not Parquet")
            if not plan.protects:  # No secret can escape, and whatever this command wrote must open again.
                options = replace(options, quoting=options.quoting or "rfc4180")
            reader = CsvReader(file, plan.names, options)
            reader.warnings += doubts(plan, reader.header.cells, reader.first_rows)
            if made.suffix not in PARQUET_SUFFIXES:
                delimiter = reader.header.delimiter if options.keep_delimiter else delimiter or ","
            bar = progress((status := on_disk(file)) and status.st_size, "bytes")
        targets, parquet = Targets(plan, reader.schema), reader if isinstance(reader, ParquetReader) else None
        converter = Converter(plan, keys, targets, parquet, bool(delimiter))
        if delimiter:
            _prepare_for_csv(plan, targets, parquet)
            writer: CsvWriter | ParquetWriter = CsvWriter(out, converter.schema, delimiter, options.header, made)
        else:
            writer = _parquet_writer(out, plan, converter, parquet)
        with bar as advance:
            rows = pump(reader, converter, writer, plan, advance)
    return Outcome(rows, [*targets.warnings(), *keys.warnings, *reader.warnings])


def convert_parquet(source: object, target: object, plan: Plan, keys: TableKeys, advance: Advance) -> None:
    """One file of a dataset, which is Parquet at both ends whatever its name."""
    with opened(source) as file, writing(target) as out, blamed_on(source):
        reader = ParquetReader(file)
        converter = Converter(plan, keys, Targets(plan, reader.schema), reader, to_csv=False)
        pump(reader, converter, _parquet_writer(out, plan, converter, reader), plan, advance)


def _prepare_for_csv(plan: Plan, targets: Targets, parquet: ParquetReader | None) -> None:
    aad = targets.aad if plan.uses("encrypt", "rotate") else None
    if aad and aad.path not in targets.replaced and family_of(value_type(aad.field)) == "bytes":
        raise ValueError(f"--aad-column {aad.name!r} is binary, so as CSV's base64 it would no longer decrypt")
    if parquet:
        kept = [name for name in parquet.read_times() if name not in {step.name for step in targets.replaced.values()}]
        plan.check_changes(kept, "would lose its nanoseconds, since the file also has far-off dates")


def _parquet_writer(out: BinaryIO, plan: Plan, converter: Converter, source: ParquetReader | None) -> ParquetWriter:
    writer = ParquetWriter(out, converter.schema, converter.leaves, source, converter.schema_for)
    plan.check_changes(writer.changed, "cannot be written back with the Parquet type that it has")
    return writer


@contextmanager
def blamed_on(file: object) -> Iterator[None]:
    """Put the file's name before each complaint about its contents."""
    prefix = name_of(file) and f"{name_of(file)}: "
    try:
        yield
    except AuthenticationError as error:
        raise AuthenticationError(f"{prefix}{error}", error.index) from None
    except (ValueError, OSError, pa.ArrowException) as error:
        # Arrow reports damage as an OSError without a number.
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise ValueError(f"{prefix}{error}") from None
