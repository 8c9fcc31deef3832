"""Bit operations for compiled code: on 64-bit words, and on truth tables, which are vectors of four of them.

In memory a truth table is a row of an array with WORDS columns. In registers it takes &, |, ^ and ~.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, models, overload, register_model

WORDS = 4
VECTOR = ir.VectorType(ir.IntType(64), WORDS)

compiled = njit(_nrt=False, error_model="numpy")
inlined = njit(_nrt=False, error_model="numpy", forceinline=True)
Table = Any


class TableType(types.Type):
    pass


TABLE = TableType("table")
register_model(TableType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def emit(_: Any, x: Any, y: Any) -> Any:
        return TABLE(x, y), lambda _, builder, __, args: getattr(builder, instruction)(*args)

    overload(operation)(lambda x, y: (lambda x, y: emit(x, y)) if x == y == TABLE else None)


for _name, _instruction in {"and": "and_", "or": "or_", "xor": "xor", "lshift": "shl", "rshift": "lshr"}.items():
    _define(getattr(operator, f"__{_name}__"), _instruction)
    _define(getattr(operator, f"__i{_name}__"), _instruction)
overload(operator.invert)(lambda x: (lambda x: x ^ spread(-1)) if x == TABLE else None)


def _row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, VECTOR.as_pointer()), [args[1]])


@intrinsic
def get(_: Any, rows: Any, index: Any) -> Any:
    return TABLE(rows, types.int64), lambda *call: call[1].load(_row(*call), align=8)


@intrinsic
def put(_: Any, rows: Any, index: Any, table: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row(context, builder, signature, args), align=8)

    return types.void(rows, types.int64, TABLE), emit


@intrinsic
def spread(_: Any, word: Any) -> Any:
    """The table that repeats `word`."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        first = builder.insert_element(VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WORDS)(None))

    return TABLE(types.int64), emit


@intrinsic
def some(_: Any, table: Any) -> Any:
    """Whether any bit is set."""
    wide = ir.IntType(64 * WORDS)
    return types.boolean(TABLE), lambda _, builder, __, args: builder.icmp_unsigned(
        "!=", builder.bitcast(args[0], wide), wide(0)
    )


@intrinsic
def ones(_: Any, x: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest(_: Any, x: Any) -> Any:
    """The position of the lowest set bit, or 64."""
    return types.uint64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


@inlined
def next_bit(word: int, start: int) -> int:
    """The position of the first set bit at or after `start`, wrapping round."""
    later = word & (-1 << start)
    return types.int64(lowest(later if later else word)) & 63


@inlined
def select(mask: Table, one: Table, zero: Table) -> Table:
    return zero ^ (mask & (one ^ zero))


@inlined
def swap_blocks(rows: Any, width: int, mask: int) -> None:
    for start in range(0, 64, 2 * width):
        for row in range(start, start + width):
            low, high = get(rows, row), get(rows, row + width)
            change = (low >> spread(width) ^ high) & spread(mask)
            put(rows, row, low ^ change << spread(width))
            put(rows, row + width, high ^ change)


@inlined
def transpose(rows: Any) -> None:
    """Transpose each of the 64 x 64 bit matrices that lie side by side in `rows`."""
    swap_blocks(rows, 32, 0x00000000FFFFFFFF)
    swap_blocks(rows, 16, 0x0000FFFF0000FFFF)
    swap_blocks(rows, 8, 0x00FF00FF00FF00FF)
    swap_blocks(rows, 4, 0x0F0F0F0F0F0F0F0F)
    swap_blocks(rows, 2, 0x3333333333333333)
    swap_blocks(rows, 1, 0x5555555555555555)
