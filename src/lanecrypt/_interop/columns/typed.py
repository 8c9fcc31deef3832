"""Integers, booleans, dates, decimals and UUIDs as the text of DuckDB's cast to VARCHAR, and back.

So a value has one pseudonym, whichever library or CSV file holds it. Every other extension type counts as its storage.
"""

from __future__ import annotations

import binascii
import datetime
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..._first_use import library
from .arrow import bitmap_of, holds_text, large_array, pyarrow

_EPOCH, _ERA = datetime.date(1970, 1, 1).toordinal(), 146_097
"""The calendar repeats every 400 years, which have so many days."""
_PLAIN_DAYS = 1 - _EPOCH, datetime.date.max.toordinal() - _EPOCH
_INFINITIES = {2**31 - 1: "infinity", 1 - 2**31: "-infinity"}
_UUID_GROUPS = (0, 8), (8, 12), (12, 16), (16, 20), (20, 32)
_SPELLINGS = {
    "integer": "0|-?[1-9][0-9]*",
    "boolean": "(?i)true|false",
    "date": "[0-9]{4}-[0-9]{2}-[0-9]{2}",
    "decimal": r"-?([0-9]+|[0-9]*\.[0-9]+)",
    "uuid": "-".join(f"[0-9a-fA-F]{{{stop - start}}}" for start, stop in _UUID_GROUPS),
}
"""Arrow would read more, such as 007 and 0x7 for 7, and so lose what was written."""
_PLAIN_TYPES = "integer", "boolean", "date", "decimal"
_EXTENSIONS = {"arrow.uuid": "uuid", "arrow.bool8": "boolean"}

_FOR_FLOATS = (
    "a float has no one text, and 1001.0 would not match 1001. If these are whole numbers that a null has turned into "
    "floats, read them again as integers, such as pandas' Int64; otherwise cast them to a decimal of a fixed scale"
)
_FOR_TIMES = (
    "libraries write times differently; cast it to a date, or to an integer count in a fixed unit, such as "
    "microseconds since 1970 in UTC"
)


def advice_for(kind: object) -> str:
    """On a type that is refused, which any library may have named."""
    if re.match(r"(?i)(categories of )?(b?float|double|halffloat)", str(kind)):
        return _FOR_FLOATS
    if re.match(r"(?i)(categories of )?(time|datetime|duration|period)", str(kind)):
        return _FOR_TIMES
    return "the values must be text, bytes, integers, booleans, dates, decimals or UUIDs"


def family_of(kind: Any) -> str | None:
    """For an Arrow type, "text", "bytes" or a key of _SPELLINGS. None if it is refused."""
    types = pyarrow().types
    if types.is_dictionary(kind):
        return family_of(kind.value_type)
    if name := getattr(kind, "extension_name", None):
        stored = family_of(kind.storage_type)
        return _EXTENSIONS.get(name, stored if stored in ("text", "bytes") else None)
    if (text := holds_text(kind)) is not None:
        return "text" if text else "bytes"
    return next((name for name in _PLAIN_TYPES if getattr(types, f"is_{name}")(kind)), None)


def as_text(array: Any) -> Any:
    """An array whose type has a family, as one that `holds_text` knows."""
    pa, family = pyarrow(), family_of(array.type)
    if holds_text(array.type) is not None:
        return array
    if pa.types.is_dictionary(array.type):
        return as_text(array.dictionary.take(array.indices))
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    match family:
        case "integer":
            return array.cast(pa.large_string())
        case "boolean":
            return array.cast(pa.bool_()).cast(pa.large_string())
        case "date":
            return _dates_as_text(array.cast(pa.date32(), safe=False))
        case "decimal":
            return _decimals_as_text(array)
        case "uuid":
            return _uuids_as_text(array)
    return as_text(array)


def item_as_text(item: object) -> str | None:
    """The same for a Python object. None if it is of no such type."""
    if isinstance(item, bool | np.bool_):
        return "true" if item else "false"
    if isinstance(item, int | np.integer) and not isinstance(item, np.timedelta64):
        return str(int(item))
    if isinstance(item, datetime.date) and not isinstance(item, datetime.datetime):
        return item.isoformat()
    if isinstance(item, getattr(sys.modules.get("uuid"), "UUID", ())):
        return str(item)
    number: Any = item
    if isinstance(item, getattr(sys.modules.get("decimal"), "Decimal", ())) and number.is_finite():
        return format(number or abs(number), "f")
    return None


def _compute() -> Any:
    return library("pyarrow.compute")


def _patched(array: Any, where: Any, source: Any, convert: Callable[[Any], Any]) -> Any:
    """The array with a few rare values made by Python from those of the source."""
    if not (where := where.fill_null(False)).true_count:
        return array
    values = pyarrow().array([*map(convert, source.filter(where).to_pylist())], array.type)
    return _compute().replace_with_mask(array, where, values)


def _dates_as_text(dates: Any) -> Any:
    pa, pc = pyarrow(), _compute()
    days = dates.view(pa.int32())
    far = pc.or_(pc.less(days, _PLAIN_DAYS[0]), pc.greater(days, _PLAIN_DAYS[1]))
    return _patched(dates.cast(pa.large_string()), far, days, _far_date)


def _far_date(days: int) -> str:
    eras, rest = divmod(days + _EPOCH - 1, _ERA)
    date = datetime.date.fromordinal(rest + 1)
    year = date.year + 400 * eras
    return _INFINITIES.get(days) or f"{max(year, 1 - year):04}-{date.month:02}-{date.day:02}" + " (BC)" * (year < 1)


def _far_days(text: str) -> int | None:
    if match := re.fullmatch(r"([0-9]{4,7})-([0-9]{2})-([0-9]{2})( \(BC\))?", text):
        eras, year = divmod(-int(match[1]) if match[4] else int(match[1]) - 1, 400)
        with suppress(ValueError):
            days = datetime.date(year + 1, int(match[2]), int(match[3])).toordinal() + eras * _ERA - _EPOCH
            return days if -(2**31) <= days < 2**31 and _far_date(days) == text else None
    return {name: days for days, name in _INFINITIES.items()}.get(text)


def _decimals_as_text(array: Any) -> Any:
    """Arrow would give some an exponent. DuckDB leaves out the zero before the point if the type has no digit there."""
    pa, pc, kind = pyarrow(), _compute(), array.type
    units = array.view(getattr(pa, f"decimal{kind.bit_width}")(kind.precision, 0)).cast(pa.large_string())
    if kind.scale <= 0:
        return pc.replace_substring_regex(units, "^(-?[1-9].*)", r"\1" + "0" * -kind.scale) if kind.scale else units
    digits = pc.ascii_lpad(pc.ascii_ltrim(units, "-"), kind.scale + (kind.precision > kind.scale), "0")
    text = pc.binary_replace_slice(digits, -kind.scale, -kind.scale, ".")
    return pc.if_else(pc.starts_with(units, "-"), pc.binary_replace_slice(text, 0, 0, "-"), text)


def _uuids_as_text(raw: Any) -> Any:
    count, text = len(raw), np.full((len(raw), 36), ord("-"), np.uint8)
    data = memoryview(raw.buffers()[1] or b"")[16 * raw.offset :][: 16 * count]
    digits = np.frombuffer(binascii.hexlify(data), np.uint8).reshape(count, 32)
    for dashes, (start, stop) in enumerate(_UUID_GROUPS):
        text[:, start + dashes : stop + dashes] = digits[:, start:stop]
    return large_array(text, 36 * np.arange(count + 1), _bitmap(raw), True)


def _bitmap(array: Any) -> Any:
    return bitmap_of(array.is_valid().to_numpy(zero_copy_only=False)) if array.null_count else None


def from_text(text: Any, kind: Any) -> Any:
    """Large binary as values of a type that has a family. What does not spell such a value becomes null."""
    pa, pc, family = pyarrow(), _compute(), family_of(kind)
    if pa.types.is_dictionary(kind):
        return from_text(text, kind.value_type).dictionary_encode().cast(kind)
    stored = getattr(kind, "storage_type", kind)
    if family in _SPELLINGS:
        fits = pc.match_substring_regex(text, rf"\A(?:{_SPELLINGS[family]})\z")
        spelled = (pc.if_else(fits, text, None) if fits.false_count else text).view(pa.large_string())
    if family == "uuid":
        digits = pc.replace_substring(spelled.fill_null("0" * 32), "-", "").buffers()[2]
        buffers = _bitmap(spelled), binascii.unhexlify(digits[: 32 * len(text)])
        values = pa.Array.from_buffers(
            stored, len(text), [each if each is None else pa.py_buffer(each) for each in buffers]
        )
    elif family == "date":
        dates = _cast(spelled, pa.date32())
        others = pc.and_(text.is_valid(), dates.is_null())
        values = _patched(dates, others, text, lambda each: _far_days(each.decode("latin-1"))).cast(stored)
    elif family == "boolean":
        values = spelled.cast(pa.bool_()).cast(stored)
    elif pa.types.is_null(stored):
        values = pa.nulls(len(text))
    else:
        values = _cast(spelled if family in _SPELLINGS else text, stored)
    return values if stored is kind else pa.ExtensionArray.from_storage(kind, values)


def _cast(array: Any, kind: Any) -> Any:
    """Arrow's error has no index, and shows the value. So halves are cast until each failure stands alone."""
    pa = pyarrow()
    with suppress(pa.ArrowInvalid):
        return array.cast(kind)
    half = len(array) // 2
    return pa.concat_arrays([_cast(array[:half], kind), _cast(array[half:], kind)]) if half else pa.nulls(1, kind)


def first_lost(before: Any, after: Any) -> int | None:
    """The first row that has become null."""
    if before.null_count == after.null_count:
        return None
    pc = _compute()
    return int(pc.index(pc.and_(before.is_valid(), after.is_null()), True).as_py())
