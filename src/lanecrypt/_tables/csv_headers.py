"""Finding a CSV file's header and delimiter.

The header is the row that holds the columns that the user named. Guesses serve only to explain why there is none.
"""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from .column_names import lookalikes, no_such_column, probably_meant

DELIMITERS = ",;\t|"
_ROWS_SEARCHED = 100


@dataclass(frozen=True)
class Record:
    cells: list[str]
    delimiter: str
    first_line: int
    last_line: int

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def width(self) -> int:
        """The number of cells, less the empty ones with which a spreadsheet pads a row."""
        return max(number for number, cell in enumerate(self.cells, 1) if cell.strip())


def parse_delimiter(option: str) -> str:
    delimiter = "\t" if option.lower() in ("tab", r"\t") else option
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise ValueError(f"--delimiter takes one ASCII character other than a quote, or 'tab', not {option!r}")
    return delimiter


def find_header(
    text: str, line: int, wanted: Collection[str], delimiters: str, quoted: bool, settled: bool
) -> tuple[Record, bool]:
    """The header in `text`, which starts at `line`, and whether a title is above it.

    If `settled`, the user has said where the header is, so it must be the first row that is not empty.
    """
    readings = {each: list(islice(_rows(text, line, each, quoted), _ROWS_SEARCHED)) for each in delimiters}
    rows = sorted((row for reading in readings.values() for row in reading), key=lambda row: row.first_line)
    candidates = [row for row in rows if all(name in row.cells for name in wanted)]
    if not candidates:
        raise ValueError(_no_header(rows, wanted))
    header = candidates[0]
    above = [row for row in readings[header.delimiter] if row.first_line < header.first_line]
    if above and (settled or header.filled == 1 or any(row.filled > 1 for row in above)):
        raise ValueError(
            f"the header seems to be line {header.first_line}, below other rows; "
            f"pass --skip-rows {header.first_line - 1} to leave those out"
        )
    for rival in () if settled else candidates:
        if rival.first_line > header.first_line and _shape(rival, wanted) != _shape(header, wanted):
            raise ValueError(
                f"either line {header.first_line} or line {rival.first_line} could be the header; "
                f"pass --skip-rows {header.first_line - 1} or --skip-rows {rival.first_line - 1}"
            )
    return header, bool(above)


def _shape(row: Record, names: Collection[str]) -> tuple[int, list[int]]:
    return len(row.cells), [row.cells.index(name) for name in names]


def _rows(text: str, line: int, delimiter: str, quoted: bool) -> Iterator[Record]:
    """The rows that are not empty, as far as they can be read with this delimiter."""
    file, first_line = io.StringIO(text, newline=""), line
    reader = csv.reader(file, delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE)
    try:
        for cells in reader:
            row = Record(cells, delimiter, first_line, line + reader.line_num - 1)
            first_line = row.last_line + 1
            if row.filled:
                yield row
    except csv.Error:
        return


def _no_header(rows: list[Record], wanted: Collection[str]) -> str:
    """Explain from the likeliest header. If no row resembles one, no cell is shown, since cells may be secret."""
    if not rows:
        return "there is no header row"

    best = _likeliest_header(rows, wanted)
    name, known = next(name for name in wanted if name not in best.cells), _recognised(best, wanted) > 0
    complaint = no_such_column(name, best.cells, listed=known)
    if len(best.cells) > 1 and (known or probably_meant(name, best.cells)):
        return f"{complaint} (the header is line {best.first_line})"
    return (
        f"{complaint} (line {best.first_line} was read as a header of {len(best.cells)} column(s) split at "
        f"{best.delimiter!r}; if that is wrong, pass --delimiter, --skip-rows or --encoding)"
    )


def _likeliest_header(rows: list[Record], wanted: Collection[str]) -> Record:
    """The row with the most wanted names; failing that, the top of a table, rather than a title above it."""
    shapes = Counter((row.delimiter, len(row.cells)) for row in rows if row.width > 1)

    def alike(row: Record) -> int:
        return shapes[row.delimiter, len(row.cells)] if row.width > 1 else 0

    def merit(row: Record) -> tuple[int, ...]:
        misspelt = sum(probably_meant(name, row.cells) is not None for name in wanted)
        return _recognised(row, wanted), alike(row) > 1, misspelt, alike(row), -row.first_line, row.filled

    # A row no wider than one above it, a lone title aside, is data. Its cells must not be offered as spellings.
    possible, widest = [], Counter[str]()
    for row in rows:
        if row.width > widest[row.delimiter] or _recognised(row, wanted):
            possible.append(row)
        if alike(row) != 1:
            widest[row.delimiter] = max(widest[row.delimiter], row.width)
    return max(possible, key=merit)


def _recognised(row: Record, wanted: Collection[str]) -> int:
    return sum(name in row.cells or bool(lookalikes(name, row.cells)) for name in wanted)
