"""Traced words, and printers for CUDA C, OpenCL C and LLVM IR. It records; the compilers optimise."""

from .control import (
    Variable,
    Variables,
    barrier,
    group_of,
    interleaved,
    items,
    loop,
    otherwise,
    share,
    teams,
    thread,
    together,
    when,
)
from .memory import Keys, Pointer, Public, memory_at, parameter, private, shared, table
from .program import Program, Target, current
from .trace import KernelFunction, attributes, signature, trace
from .words import (
    W32,
    W64,
    Ring,
    Value,
    Word,
    byteswap,
    constant,
    gate,
    intrinsic,
    join,
    maximum,
    minimum,
    pick_bytes,
    reveal,
    select,
    shuffle,
    weave,
    wide,
    widening_product,
    word,
)

__all__ = [
    "W32", "W64", "KernelFunction", "Keys", "Pointer", "Program", "Public", "Ring", "Target", "Value", "Variable",
    "Variables", "Word", "attributes", "barrier", "byteswap", "constant", "current", "gate", "group_of", "interleaved",
    "intrinsic", "items", "join", "loop", "maximum", "memory_at", "minimum", "otherwise", "parameter", "pick_bytes",
    "private", "reveal", "select", "share", "shared", "shuffle", "signature", "table", "teams", "thread", "together",
    "trace", "weave", "when", "wide", "widening_product", "word",
]  # fmt: skip
