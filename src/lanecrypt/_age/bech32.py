"""Bech32 (BIP 173), as age writes its keys: with no limit on the length. No error shows the text."""

from __future__ import annotations

from collections.abc import Iterable

_DIGITS = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
_GENERATORS = 0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3
_CHECK_DIGITS = 6


def _checksum(prefix: str, values: Iterable[int]) -> int:
    """It is 1 for a whole, undamaged text."""
    codes, total = prefix.encode(), 1
    for value in *(code >> 5 for code in codes), 0, *(code & 31 for code in codes), *values:
        top, total = total >> 25, (total & 0x1FFFFFF) << 5 ^ value
        for i, generator in enumerate(_GENERATORS):
            total ^= generator * (top >> i & 1)
    return total


def _values(number: int, count: int) -> list[int]:
    return [number >> 5 * i & 31 for i in reversed(range(count))]


def encode(prefix: str, data: bytes) -> str:
    count, spare = -(-8 * len(data) // 5), -8 * len(data) % 5
    values = _values(int.from_bytes(data) << spare, count)
    values += _values(_checksum(prefix, [*values, *[0] * _CHECK_DIGITS]) ^ 1, _CHECK_DIGITS)
    return f"{prefix}1{''.join(_DIGITS[value] for value in values)}"


def decode(text: str, prefix: str, size: int) -> bytes | None:
    """The `size` bytes of a text in lower case, or None if it is not what `encode` makes of any."""
    digits = text.removeprefix(f"{prefix}1")[:-_CHECK_DIGITS]
    if len(digits) != -(-8 * size // 5) or not {*digits} <= {*_DIGITS}:
        return None
    number = 0
    for digit in digits:
        number = number << 5 | _DIGITS.index(digit)
    data = (number >> -8 * size % 5).to_bytes(size)
    return data if encode(prefix, data) == text else None


def prefix_of(text: str) -> str:
    """That of an undamaged text in lower case, and otherwise nothing."""
    prefix, _, digits = text.rpartition("1")
    intact = text.isascii() and {*digits} <= {*_DIGITS} and _checksum(prefix, map(_DIGITS.index, digits)) == 1
    return prefix if intact else ""
