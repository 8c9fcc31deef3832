"""CSV as batches of Arrow strings.

Arrow splits the cells, but it forgives bad quoting, and a stray quote can then carry a secret into the cell
beside it. Some versions also overrun a buffer on a row with too many cells. So only rows that match the grammar of
RFC 4180, with the header's number of cells, reach it.
"""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .csv_headers import DELIMITERS, Sample, find_header, numbered_header, parse_delimiter
from .csv_quotes import first_swallowing
from .csv_text import LONGEST_ROW, Decoded, count, count_lines
from .parts import Part

_HEADER_SEARCH = 1 << 20
_MOST_COLUMNS = 1 << 18
_EXTRA_CELLS_COUNTED = 1000
_LINES_TRIED = 1000
_MOST_REPEATS = 1000
"""In a pattern of RE2's."""
_LINES_SAMPLED = 64 << 10
"""The bytes whose lines stand for those of a block."""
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
    header: bool = True
    strip_spaces: bool = False
    keep_delimiter: bool = False

    def __post_init__(self) -> None:
        if self.quoting not in (None, "rfc4180", "none"):
            raise ValueError(f"--quoting takes rfc4180 or none, not {self.quoting!r}")
        if self.skip_rows is not None and not (isinstance(self.skip_rows, int) and self.skip_rows >= 0):
            raise ValueError("--skip-rows takes a number of lines")

    def refuse_for_parquet(self) -> None:
        if given := [name for name, value in vars(self).items() if value != getattr(CsvOptions, name)]:
            option = "no-header" if given[0] == "header" else given[0].replace("_", "-")
            raise ValueError(f"--{option} describes a CSV input, not Parquet")


class _Grammar:
    """Patterns for the rows of one file, which have `width` cells. Those that Python runs never give back a match.

    `run` is empty rows and then a group of full ones. `only_cells` says that all quotes are in order, and `only_rows`
    that each row is also as wide as it should be. `margins` is a cell between spaces, and what ends it.
    """

    def __init__(self, delimiter: str, width: int, quoted: bool, stripped: bool) -> None:
        mark, spaces = (_escaped(each) for each in (delimiter, " \t".replace(delimiter, "") * stripped))
        rest, margin = rf"[^\r\n{mark}]*+", f"[{spaces}]*+" if stripped else ""
        cell = rf'{margin}(?:[^"\r\n{mark}{spaces}]{rest}|{_QUOTED}{margin}|)' if quoted else rest
        row, empty = rf"{cell}(?:{mark}{cell}){{{width - 1}}}+{_END}", rf"[ \t{mark}]*+{_END}"
        self.cell, self.blanks, self.one_row = map(_compiled, (cell, rf"[ \t{mark}]*+", row))
        self.next_row, self.run = (
            _compiled(rf"(?:{empty})*+({row})"),
            _compiled(rf"(?:{empty})*+((?:(?!{empty}){row})*+)"),
        )
        # These are for Arrow's RE2, which never backtracks, and which other threads can run beside.
        simple = cell.replace("*+", "*")
        self.only_cells = rf"\A(?:{simple}[\r\n{mark}])*\z"
        self.only_rows = width <= _MOST_REPEATS and rf"\A(?:(?:{simple}(?:{mark}{simple}){{{width - 1}}})?[\r\n])*\z"
        text = rf"{_QUOTED}|" * quoted + rf"(?:{margin}[^\r\n{mark}{spaces}]++)*+"
        self.margins = _compiled(rf"{margin}({text}){margin}([\r\n{mark}])") if stripped else None

    def rows_in(self, text: bytes) -> tuple[bytes, int]:
        """The whole, well-formed rows that start it, less the empty ones, and where those end."""
        runs, end = [], 0
        while (match := self.run.match(text, end)) and match.end() > end:
            runs.append(match[1])
            end = match.end()
        return b"".join(runs), end


def _escaped(characters: str) -> str:
    return "".join(rf"\x{ord(each):02x}" for each in characters)


def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())


class CsvReader:
    """Every cell is text, an empty cell is null, and rows of nothing but delimiters and spaces are left out."""

    def __init__(self, file: BinaryIO, wanted: Collection[str], options: CsvOptions) -> None:
        delimiters = DELIMITERS if options.delimiter is None else parse_delimiter(options.delimiter)
        decoded = self._decoded = Decoded(file, options.encoding)
        decoded.skip_lines(options.skip_rows or 0)
        while len(decoded.text) < _HEADER_SEARCH and decoded.extend():
            pass
        start, self._top = decoded.text[:_HEADER_SEARCH], "header" if options.header else "first row"
        if not options.header and len(start) < len(decoded.text):  # A row that is cut short would be miscounted.
            start = start[: start.rfind(b"\n") + 1] or start
        self._quoted, self._wary = options.quoting != "none", options.quoting is None
        sample = Sample(start.decode(errors="ignore"), decoded.line, delimiters, self._quoted, options.strip_spaces)
        if options.header:
            self.header, titled = find_header(sample, wanted, options.skip_rows is not None)
        else:
            self.header, titled = numbered_header(sample), False
        below = self.header.last_line + options.header
        self.first_rows = [row.cells for row in sample.readings[self.header.delimiter] if row.first_line >= below]
        self.warnings = [f"the title above the header on line {self.header.first_line} was left out"] * titled
        if len(self.header.cells) > _MOST_COLUMNS:
            raise ValueError(f"the {self._top}, on line {self.header.first_line}, has over {_MOST_COLUMNS} columns")
        self.schema = pa.schema([(name, pa.string()) for name in self.header.cells])
        self._grammar = _Grammar(self.header.delimiter, len(self.schema), self._quoted, options.strip_spaces)
        if options.header:
            self._pass_header()

    def _pass_header(self) -> None:
        decoded = self._decoded
        decoded.skip_lines(self.header.first_line - decoded.line)
        if not (header := self._grammar.one_row.match(decoded.text)):
            raise ValueError(
                f"the header, on line {decoded.line}, is over 1 MiB long or has a stray quote; {_IF_PLAIN}"
            )
        if self.header.last_line > self.header.first_line:
            self._refuse_swallowed_rows([pa.array([name]) for name in self.header.cells], decoded.text, decoded.line)
        decoded.take(header.end())

    def parts(self, most_rows: int) -> Iterator[Part]:
        """Each ends where a row does, and has about so many lines at most."""
        decoded, done = self._decoded, 0
        while True:
            while end := self._end_of_rows(most_rows):
                line, text = decoded.line, decoded.take(end)
                lines, size = decoded.line - line, 2 * end + 4 * len(self.schema) * (decoded.line - line)
                yield Part(partial(self._batches, text, line, lines), size, lines, decoded.file.done - done)
                done = decoded.file.done
            self._check_start(decoded.text, decoded.line, decoded.ended)
            if not decoded.extend():
                return

    def _end_of_rows(self, most_rows: int) -> int:
        """Where it is safe to cut: after a line end that is not inside quotes, with all quotes before it in order."""
        text = self._decoded.text
        if (lines := count_lines(text[:_LINES_SAMPLED]) * (len(text) // _LINES_SAMPLED)) > 2 * most_rows:
            stop = len(text) * most_rows // lines
            if end := self._end_within(text[: stop + (text[stop - 1 : stop + 1] == b"\r\n")]):
                return end
        return self._end_within(text)

    def _end_within(self, text: bytes) -> int:
        end = _last_line_end(text, len(text))
        if not self._quoted or text.find(b'"', 0, end) < 0:
            return end
        # An odd number of quotes before a line end puts it inside a cell, so try the one before.
        quotes = count(text, b'"') - text.count(b'"', end)
        for _ in range(_LINES_TRIED):
            if quotes % 2 and end:
                end, later = _last_line_end(text, end - 1 - text.endswith(b"\r\n", 0, end)), end
                quotes -= text.count(b'"', end, later)
        if end and _matches(text[:end], self._grammar.only_cells):
            return end
        return self._grammar.rows_in(text)[1]

    def _batches(self, text: bytes, line: int, lines: int) -> list[pa.RecordBatch]:
        """Python goes over the rows only if one may be bad or empty."""
        only_rows = self._grammar.only_rows
        table = self._split(text) if only_rows and _matches(text, only_rows) else None
        if table is None or _has_blank_row(table):
            rows, end = self._grammar.rows_in(text)
            self._check_start(text[end:], line + count_lines(text[:end]), True)
            table = self._split(rows)
        if lines > table.num_rows and b'"' in text:
            self._refuse_swallowed_rows([column.combine_chunks() for column in table.columns], text, line)
        return list(table.to_batches())

    def _refuse_swallowed_rows(self, columns: list[pa.Array], text: bytes, line: int) -> None:
        """The columns were read from `text`, which starts at `line`."""
        if self._wary and len(columns) > 1 and (found := first_swallowing(columns, self.header)):
            row = next(islice(self._grammar.next_row.finditer(text), found[0], None))
            raise ValueError(
                f"the row on line {line + count_lines(text[: row.start(1)])} has what looks like another row inside "
                f"the quotes of cell {found[1] + 1}; {_IF_PLAIN}, or --quoting rfc4180 if that is one cell"
            )

    def _check_start(self, text: bytes, line: int, ended: bool) -> None:
        if fault := self._fault(text, ended):
            raise ValueError(f"the row on line {line} {fault}")

    def _fault(self, text: bytes, ended: bool) -> str | None:
        """What is wrong with the row that starts the text, unless it is only cut short by that text's end."""
        end, cells, delimiter, most = -1, 0, self.header.delimiter, len(self.schema) + _EXTRA_CELLS_COUNTED
        while not cells or (cells <= most and text.startswith(delimiter.encode(), end)):
            start, cells = end + 1, cells + 1
            end = cell.end() if (cell := self._grammar.cell.match(text, start)) else start
        if not self._grammar.blanks.fullmatch(text):
            if cells > most or text.startswith((b"\r", b"\n"), end):
                return (
                    f"has {f'over {most}' if cells > most else cells} cell(s), but the {self._top} on line "
                    f"{self.header.first_line} has {len(self.schema)} when split at {delimiter!r}; mend the row, or "
                    "pass --delimiter, --skip-rows, --strip-spaces or --quoting if the file was misread"
                )
            if text[start:end].strip() and end < len(text):
                return f'has text after the closing quote of cell {cells}; write a quoted quote as "", or {_IF_PLAIN}'
            if ended:
                return f"opens a quote in cell {cells} that is never closed; {_IF_PLAIN}"
        if len(text) > LONGEST_ROW:
            return f"is over {LONGEST_ROW >> 20} MiB long, or opens a quote that is never closed"
        return None

    def _split(self, rows: bytes) -> pa.Table:
        numbers, quote = [str(i) for i in range(len(self.schema))], '"' if self._quoted else False
        if margins := self._grammar.margins:  # `sub` is many times slower, and `join` takes 80 bytes for each piece.
            (stripped := io.BytesIO()).writelines(chain.from_iterable(map(re.Match.groups, margins.finditer(rows))))
            rows = stripped.getvalue()
        if not rows or rows.startswith(codecs.BOM_UTF8):  # Arrow would take that for a byte-order mark.
            rows = b"\n" + rows
        table = pyarrow.csv.read_csv(
            pa.BufferReader(rows),
            pyarrow.csv.ReadOptions(column_names=numbers, block_size=len(rows) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=self.header.delimiter, quote_char=quote, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(numbers, pa.string()), null_values=[""], strings_can_be_null=True,
                check_utf8=False,
            ),
        )  # fmt: skip
        return table.rename_columns(self.schema.names)


def _matches(text: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(text, pa.large_binary()), pattern).as_py())


def _last_line_end(text: bytes, stop: int) -> int:
    feed = text.rfind(b"\n", 0, stop)
    return max(feed, text.rfind(b"\r", feed + 1, stop)) + 1


def _has_blank_row(table: pa.Table) -> bool:
    for index in range(table.num_columns):
        blank = pc.equal(pc.binary_length(pc.ascii_ltrim(table.column(index), " \t")), 0).fill_null(True)
        if not pc.any(blank).as_py():
            return False
        table = table.filter(blank)
    return True
