"""CSV as batches of Arrow strings.

Arrow splits the cells, but it forgives bad quoting, and a stray quote can then carry a secret into the cell
beside it. So only rows that match the grammar of RFC 4180, with the header's number of cells, reach it.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import base64_columns
from .arrow_types import is_binary, plain
from .csv_headers import DELIMITERS, find_header, parse_delimiter
from .csv_quotes import first_swallowing
from .csv_text import LONGEST_ROW, Decoded, count_lines

_HEADER_SEARCH = 1 << 20
_MOST_COLUMNS = 1 << 18
_EXTRA_CELLS_COUNTED = 1000
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_END = r"(?:\n|\r\n?+)"
_IF_PLAIN = "pass --quoting none if quotes are ordinary characters in this file"


@dataclass(frozen=True)
class CsvOptions:
    """None leaves the choice to the reader."""

    delimiter: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    quoting: str | None = None
    """Either "rfc4180" or "none". The default is the former, but refuses quotes that may have swallowed a row."""

    def __post_init__(self) -> None:
        if self.quoting not in (None, "rfc4180", "none"):
            raise ValueError(f"--quoting takes rfc4180 or none, not {self.quoting!r}")


class CsvReader:
    """Every cell is text, an empty cell is null, and rows of nothing but delimiters and spaces are left out."""

    def __init__(self, file: BinaryIO, wanted: Collection[str], options: CsvOptions) -> None:
        delimiters = DELIMITERS if options.delimiter is None else parse_delimiter(options.delimiter)
        decoded = self._decoded = Decoded(file, options.encoding)
        decoded.skip_lines(options.skip_rows or 0)
        while len(decoded.text) < _HEADER_SEARCH and decoded.extend():
            pass
        start, settled = decoded.text[:_HEADER_SEARCH], options.skip_rows is not None
        self._quoted, self._wary = options.quoting != "none", options.quoting is None
        self.header, self.titled = find_header(start, decoded.line, wanted, delimiters, self._quoted, settled)
        if len(self.header.cells) > _MOST_COLUMNS:
            raise ValueError(f"the header, on line {self.header.first_line}, has over {_MOST_COLUMNS} columns")
        self.schema = pa.schema([(name, pa.string()) for name in self.header.cells])
        decoded.skip_lines(self.header.first_line - decoded.line)

        delimiter = re.escape(self.header.delimiter)
        cell = rf'(?:[^"\r\n{delimiter}][^\r\n{delimiter}]*+|{_QUOTED}|)' if self._quoted else rf"[^\r\n{delimiter}]*+"
        row = rf"{cell}(?:{delimiter}{cell}){{{len(self.schema) - 1}}}+{_END}"
        empty = rf"[ \t{delimiter}]*+{_END}"
        self._cell, self._blanks = re.compile(cell), re.compile(rf"[ \t{delimiter}]*+")
        self._row = re.compile(rf"(?:{empty})*+({row})")
        self._run = re.compile(rf"(?:{empty})*+((?:(?!{empty}){row})*+)")
        if not (header := re.match(row, decoded.text)):
            raise ValueError(
                f"the header, on line {decoded.line}, is over 1 MiB long or has a stray quote; {_IF_PLAIN}"
            )
        if self.header.last_line > self.header.first_line:
            self._refuse_swallowed_rows([pa.array([name]) for name in self.header.cells], decoded.text, decoded.line)
        decoded.drop(header.end())

    @property
    def done(self) -> int:
        """The bytes read so far."""
        return self._decoded.bytes_read

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        while True:
            yield from self._take_batches()
            if fault := self._fault():
                raise ValueError(f"the row on line {self._decoded.line} {fault}")
            if not self._decoded.extend():
                return

    def _take_batches(self) -> list[pa.RecordBatch]:
        text, line = self._decoded.text, self._decoded.line
        if not (rows := self._take_rows()):
            return []
        table = self._split(rows)
        if self._decoded.line - line > table.num_rows and b'"' in rows:
            self._refuse_swallowed_rows([column.combine_chunks() for column in table.columns], text, line)
        return list(table.to_batches())

    def _refuse_swallowed_rows(self, columns: list[pa.Array], text: str, line: int) -> None:
        """The columns were read from `text`, which starts at `line`."""
        if self._wary and len(columns) > 1 and (found := first_swallowing(columns, self.header)):
            row = next(islice(self._row.finditer(text), found[0], None))
            raise ValueError(
                f"the row on line {line + count_lines(text[: row.start(1)])} has what looks like another row inside "
                f"the quotes of cell {found[1] + 1}; {_IF_PLAIN}, or --quoting rfc4180 if that is one cell"
            )

    def _take_rows(self) -> bytes:
        """The whole, well-formed rows at the start of the decoded text."""
        runs, end = [], 0
        while (match := self._run.match(self._decoded.text, end)) and match.end() > end:
            runs.append(match[1])
            end = match.end()
        self._decoded.drop(end)
        return "".join(runs).encode()

    def _fault(self) -> str | None:
        """What is wrong with the row that starts the decoded text, unless it is only cut short by that text's end."""
        text, end, count, delimiter = self._decoded.text, -1, 0, self.header.delimiter
        most = len(self.schema) + _EXTRA_CELLS_COUNTED
        while not count or (count <= most and text.startswith(delimiter, end)):
            start, count = end + 1, count + 1
            end = cell.end() if (cell := self._cell.match(text, start)) else start
        if not self._blanks.fullmatch(text):
            if count > most or text.startswith(("\r", "\n"), end):
                return (
                    f"has {f'over {most}' if count > most else count} cell(s), but the header on line "
                    f"{self.header.first_line} has {len(self.schema)} when split at {delimiter!r}; mend the row, or "
                    "pass --delimiter, --skip-rows or --quoting if the file was misread"
                )
            if start < end < len(text):
                return f'has text after the closing quote of cell {count}; write a quoted quote as "", or {_IF_PLAIN}'
            if self._decoded.ended:
                return f"opens a quote in cell {count} that is never closed; {_IF_PLAIN}"
        if len(text) > LONGEST_ROW:
            return f"is over {LONGEST_ROW >> 20} MiB long, or opens a quote that is never closed"
        return None

    def _split(self, rows: bytes) -> pa.Table:
        numbers, quote = [str(i) for i in range(len(self.schema))], '"' if self._quoted else False
        # The newline keeps Arrow from taking a U+FEFF that starts a cell for a byte-order mark.
        table = pyarrow.csv.read_csv(
            pa.BufferReader(b"\n" + rows),
            pyarrow.csv.ReadOptions(column_names=numbers, block_size=len(rows) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=self.header.delimiter, quote_char=quote, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(numbers, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
        return table.rename_columns(self.schema.names)


class CsvWriter:
    """UTF-8 with LF, quoted only where needed. Null is an empty cell, and bytes are base64."""

    def __init__(self, file: BinaryIO, schema: pa.Schema, delimiter: str) -> None:
        self._file, self._delimiter = file, delimiter
        for field in schema:
            try:
                _as_text(pa.nulls(0, field.type))
            except pa.ArrowNotImplementedError:
                raise ValueError(f"CSV cannot hold column {field.name!r} ({field.type}); write Parquet") from None
        self._write_rows([pa.array([name], pa.large_string()) for name in schema.names])

    def write(self, batch: pa.RecordBatch) -> None:
        self._write_rows([_as_text(column) for column in batch.columns])

    def close(self) -> None:
        self._file.flush()

    def _write_rows(self, columns: list[pa.Array]) -> None:
        cells = [self._quoted_if_needed(column.fill_null("")) for column in columns]
        lines = _join(*cells, between=self._delimiter)
        # Quoting its first cell tells a row of nulls or spaces from an empty row, which readers leave out.
        empty = pc.equal(pc.binary_length(pc.ascii_ltrim(lines, " \t" + self._delimiter)), 0)
        if empty.true_count:
            lines = _join(pc.if_else(empty, _quoted(cells[0]), cells[0]), *cells[1:], between=self._delimiter)
        self._file.write(base64_columns.packed(_join(lines, "\n"))[0])

    def _quoted_if_needed(self, cells: pa.Array) -> pa.Array:
        special, text = '"\r\n' + self._delimiter, bytes(base64_columns.packed(cells)[0])
        if not any(byte in text for byte in special.encode()):
            return cells
        return pc.if_else(pc.match_substring_regex(cells, f"[{special}]"), _quoted(cells), cells)


def _as_text(column: pa.Array) -> pa.Array:
    column = plain(column)
    if isinstance(column, pa.ExtensionArray):
        raise pa.ArrowNotImplementedError
    return base64_columns.encode(column) if is_binary(column.type) else column.cast(pa.large_string())


def _quoted(cells: pa.Array) -> pa.Array:
    return _join('"', pc.replace_substring(cells, '"', '""'), '"')


def _join(*parts: pa.Array | str, between: str = "") -> pa.Array:
    texts = (pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, between))
    return pc.binary_join_element_wise(*texts)
