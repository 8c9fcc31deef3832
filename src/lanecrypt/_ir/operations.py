"""Every operation: its name, what it takes and gives, and what it means.

`w[n]` is a word with n lanes of w bits. Each letter is one number throughout a row, `_` is any number, and `...`
is any count of such arguments. `immediate`, `values` and `name` are fields of the Node.
"""

import re
from enum import StrEnum
from functools import cache
from typing import Self


class Op(StrEnum):
    signature: str

    def __new__(cls, name: str, signature: str = "") -> Self:
        op = str.__new__(cls, name)
        op._value_, op.signature = name, signature
        return op

    CONSTANT = "constant", "-> w[n]"  # Its lanes are `values`.
    THREAD = "thread", "-> 32[1]"  # This thread's number in its group. GPU only.
    GROUP = "group", "-> 64[1]"  # This group's number in the launch.
    ADD = "add", "w[n] w[n] -> w[n]"  # a + b, which wraps, as all arithmetic does.
    SUM = "sum", "w[n] w[n] -> w[n]"  # a + b in a primitive, which a GPU may give to its multiplier.
    SUB = "sub", "w[n] w[n] -> w[n]"  # a - b
    MUL = "mul", "w[n] w[n] -> w[n]"  # a * b
    DIV = "div", "w[n] w[n] -> w[n]"  # a // b
    REM = "rem", "w[n] w[n] -> w[n]"  # a % b
    AND = "and", "w[n] w[n] -> w[n]"  # a & b
    OR = "or", "w[n] w[n] -> w[n]"  # a | b
    XOR = "xor", "w[n] w[n] -> w[n]"  # a ^ b
    SHL = "shl", "w[n] w[n] -> w[n]"  # a << b % w
    SHR = "shr", "w[n] w[n] -> w[n]"  # a >> b % w
    EQ = "eq", "w[n] w[n] -> 1[n]"  # a == b
    NE = "ne", "w[n] w[n] -> 1[n]"  # a != b
    LT = "lt", "w[n] w[n] -> 1[n]"  # a < b, unsigned.
    LE = "le", "w[n] w[n] -> 1[n]"  # a <= b, unsigned.
    ROTL = "rotl", "w[n] -> w[n]"  # Rotated left by `immediate` bits.
    BYTESWAP = "byteswap", "w[n] -> w[n]"  # Each lane's bytes in the opposite order.
    GATE = "gate", "32[n] 32[n] 32[n] -> 32[n]"  # Bit 4a + 2b + c of `immediate`, at every bit position.
    PICK_BYTES = "pick_bytes", "32[n] 32[n] 32[n] -> 32[n]"  # The bytes of b:a that c's nibbles name. PTX only.
    DOT_BYTES = "dot_bytes", "32[n] 32[n] 32[n] -> 32[n]"  # c plus each byte of a times that of b. PTX only.
    WIDENING_PRODUCT = "widening_product", "64[n] 64[n] -> 64[n]"  # The product of the low halves. PTX only.
    INTRINSIC = "intrinsic", "w[n] _[_]... -> w[n]"  # The instruction called `name`. CPU and PTX only.
    SELECT = "select", "1[_] w[n] w[n] -> w[n]"  # b if a else c
    REVEAL = "reveal", "w[n] -> w[n]"  # The same value, no longer secret.
    CAST = "cast", "_[n] -> w[n]"  # Each lane cut, or extended with zeros.
    VIEW = "view", "_[_] -> w[n]"  # The same little-endian bytes.
    SHUFFLE = "shuffle", "w[_] w[_]... -> w[n]"  # The lanes at `values` of the arguments laid end to end.
    SCALAR = "scalar", "-> 64[1]"  # Parameter number `immediate`.
    POINTER = "pointer", "-> memory"  # What parameter number `immediate` points to.
    KEYS = "keys", "-> memory"  # The same, but a GPU is given the bytes by value.
    SHARED = "shared", "-> memory"  # `lanes` bytes, which start `immediate` bytes into the group's memory.
    PRIVATE = "private", "-> memory"  # `lanes` bytes of this thread's own.
    TABLE = "table", "-> memory"  # The 32-bit words `values`.
    ANYWHERE = "anywhere", "-> memory"  # The whole address space. CPU only.
    ADDRESS = "address", "memory _[1] -> 64[1]"  # The place b + `immediate` bytes into a, as a number.
    LOAD = "load", "memory _[1] -> w[n]"  # What is at that place.
    STORE = "store", "memory _[1] w[n] -> nothing"  # Put c there.
    STORE_XOR = "store_xor", "memory _[1] 32[1] -> nothing"  # XOR c into it atomically.
    FETCH_ADD = "fetch_add", "memory _[1] 32[1] -> 32[1]"  # Add c to it atomically, and give what it held.
    PREFETCH = "prefetch", "memory _[1] -> nothing"  # It will be read soon. CPU only.
    VARIABLE = "variable", "-> slot:w[n]"  # Room for a word that branches and loops can replace.
    GET = "get", "slot:w[n] -> w[n]"  # What it holds now.
    SET = "set", "slot:w[n] w[n] -> nothing"  # Replace that.
    WHEN = "when", "1[1] -> nothing"  # Run the body if a is 1.
    OTHERWISE = "otherwise", "-> nothing"  # Run the body if the `when` just before did not run its own.
    LOOP = "loop", "w[1] w[1] w[1] -> w[1]"  # Run the body with each value of range(a, b, c).
    WHILE_BELOW = "while_below", "slot:w[1] w[1] -> nothing"  # Repeat the body while a holds less than b. GPU only.
    BARRIER = "barrier", "-> nothing"  # Wait for the whole group, and see what it wrote. GPU only.


@cache  # A kernel has thousands of nodes, but only dozens of combinations of types.
def result_type(op: Op, bits: int, lanes: int, *given: str) -> str:
    """The type of a node of this shape, whose arguments have these types. A TypeError if its row forbids it."""
    *takes, _, gives = op.signature.split()
    if "..." in op.signature:
        takes[-1:] = takes[-1:] * (len(given) - len(takes) + 1)
    made = re.sub(r"\w+\[\w+\]", f"{bits}[{lanes}]", gives)
    wanted, found = (re.findall(r"\w+", " ".join(types)) for types in ([*takes, gives], [*given, made]))
    letters = {a: b for a, b in zip(wanted, found, strict=False) if a in ("w", "n") and b.isdigit()}
    agree = all(b.isdigit() if a == "_" else b == letters.get(a, a) for a, b in zip(wanted, found, strict=False))
    if not agree or len(takes) != len(given):
        raise TypeError(f"{op} must be {op.signature}, not {' '.join([*given, '->', made])}")
    if "[" in made and (bits not in (1, 8, 16, 32, 64) or lanes < 1):
        raise TypeError(f"{op} cannot give {lanes} lanes of {bits} bits")
    return made
