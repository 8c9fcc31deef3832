"""The printer for CUDA C and OpenCL C. A vector becomes one scalar for each lane."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from .program import Node, Program, walk


@dataclass(frozen=True)
class Dialect:
    prelude: str
    kernel: str
    pointer_argument: str
    """A pointer's own argument, where the dialect cannot carry it inside the structure."""
    keys_argument: str
    pointer_field: str
    pointer: str
    spaces: dict[str, str]
    shared: str
    table: str
    vector: str
    thread: str
    group: str
    one: str
    """An expression for 1 that the compiler cannot see through."""
    barrier: str
    fetch_add: str
    store_xor: str
    rotl32: str


CUDA = Dialect(
    prelude="typedef unsigned long long u64;",
    kernel='extern "C" __global__ void __launch_bounds__({threads}) {name}(const __grid_constant__ P p{more})',
    pointer_argument="",
    keys_argument=", const __grid_constant__ K{index} k{index}",
    pointer_field="u8 *a{index};",
    pointer="p.a{index}",
    spaces={"pointer": "", "shared": "", "private": "", "table": "const "},
    # Unless its address is pinned, the compiler may work it out again in a loop, and add it to every lookup.
    shared="extern __shared__ uint4 room[]; u32 start = __cvta_generic_to_shared(room); "
    'asm volatile("mov.u32 %0, %0;" : "+r"(start)); void *pool = __cvta_shared_to_generic(start);',
    table="__constant__",
    vector="make_uint{lanes}({values})",
    thread="threadIdx.x",
    group="blockIdx.x",
    one="gridDim.y",
    barrier="__syncthreads();",
    fetch_add="atomicAdd",
    store_xor="atomicXor",
    rotl32="__funnelshift_l({x}, {x}, {count})",
)
OPENCL = Dialect(
    prelude="typedef ulong u64;",
    kernel="__kernel __attribute__((reqd_work_group_size({threads}, 1, 1))) void {name}(const P p{more})",
    pointer_argument=", __global u8 *b{index}",
    keys_argument=", const K{index} k{index}",
    pointer_field="u64 a{index};",
    pointer="b{index} + p.a{index}",
    spaces={"pointer": "__global ", "shared": "__local ", "private": "__private ", "table": "__constant "},
    shared="__local uint4 pool[{count}];",
    table="__constant",
    vector="(uint{lanes})({values})",
    thread="get_local_id(0)",
    group="get_group_id(0)",
    one="get_num_groups(1)",
    barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    fetch_add="atomic_add",
    store_xor="atomic_xor",
    rotl32="rotate({x}, {count}u)",
)

_TYPES = "typedef bool u1; typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32;"
_INFIX = {
    "add": "+", "sum": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=",
}  # fmt: skip
_SHIFTS = {"shl": "<<", "shr": ">>"}


def print_c(program: Program, dialect: Dialect) -> str:
    """The source of one kernel, which takes its numbers as one structure, and then each of its Keys."""
    return _Printer(program, dialect).source()


class _Printer:
    def __init__(self, program: Program, dialect: Dialect) -> None:
        self.program, self.dialect = program, dialect
        self.ptx = "ptx" in program.target.features
        self.lines: list[str] = []
        self.names: dict[int, list[str]] = {}
        # NVIDIA's logic unit also adds, while its multiplier idles. Where rotations and logic keep the first
        # busy, a primitive's additions go to the second as a * 1 + b. MD5 has too many additions to gain.
        ops = Counter(node.op for node in walk(program.body) if node.bits == 32)
        self.add_by_multiplying = self.ptx and ops["sum"] <= 2 * ops["rotl"]

    def source(self) -> str:
        program, dialect = self.program, self.dialect
        fields, more, definitions = [], "", []
        for index, size in sorted(program.keys_sizes.items()):
            definitions.append(f"typedef struct {{ u32 words[{size // 4}]; }} K{index};")
            more += dialect.keys_argument.format(index=index)
        for index, kind in enumerate(program.parameters):
            if kind == "pointer":
                fields.append(dialect.pointer_field.format(index=index))
                more += dialect.pointer_argument.format(index=index)
            else:
                fields.append(f"u64 a{index};")
        if program.shared_size:
            self.lines.append(dialect.shared.format(count=program.shared_size // 16))
        self.lines.append(f"const u32 one = {dialect.one};")
        for node in program.declarations:
            if node.op == "table":
                values = ", ".join(f"{value}u" for value in node.detail[0])
                definitions.append(f"{dialect.table} u32 t{node.number}[] = {{{values}}};")
            self.declare(node)
        self.block(program.body)
        head = dialect.kernel.format(name=f"lanecrypt_{program.name}", threads=program.threads, more=more)
        structure = f"typedef struct {{ {' '.join(fields)} }} P;"
        return "\n".join([dialect.prelude, _TYPES, structure, *definitions, head, "{", *self.lines, "}", ""])

    def declare(self, node: Node) -> None:
        name = f"v{node.number}"
        if node.op == "variable":
            self.names[node.number] = [f"{name}_{lane}" for lane in range(node.lanes)]
            self.lines.append(f"u{node.bits} {', '.join(self.names[node.number])};")
        elif node.op == "scalar":
            self.names[node.number] = [f"p.a{node.detail[0]}"]
        elif node.op != "keys":
            what, kind = node.detail[0], f"{self.dialect.spaces[node.op]}u8 *"
            if node.op == "private":
                self.lines.append(f"uint4 t{node.number}[{-(-what // 16)}];")
            if node.op == "pointer":
                start = self.dialect.pointer.format(index=what)
            else:
                start = f"({kind})pool + {what[0]}" if node.op == "shared" else f"({kind})t{node.number}"
            self.lines.append(f"{kind}{name} = {start};")

    def lanes(self, node: Node) -> list[str]:
        if node.op == "constant":
            return [f"(u64){value}ul" if node.bits == 64 else f"{value}u" for value in node.detail]
        return self.names[node.number]

    def block(self, body: list[Node]) -> None:
        for node in body:
            if node.body is not None:
                self.lines.append(self.opening(node) + " {")
                self.block(node.body)
                self.lines.append("}")
            elif node.op == "shuffle":
                pool = [name for source in node.args for name in self.lanes(source)]
                self.names[node.number] = [pool[i] for i in node.detail]
            elif node.op == "set":
                pairs = zip(self.lanes(node.args[0]), self.lanes(node.args[1]), strict=True)
                self.lines += [f"{slot} = {value};" for slot, value in pairs]
            elif node.op == "barrier":
                self.lines.append(self.dialect.barrier)
            elif node.op == "store":
                self.store(node)
            elif node.op == "store_xor":
                self.lines.append(
                    f"{self.dialect.store_xor}({self.place(node, 'u32')}, {self.lanes(node.args[2])[0]});"
                )
            else:
                self.define(node)

    def opening(self, node: Node) -> str:
        args = [self.lanes(arg)[0] for arg in node.args]
        if node.op != "loop":
            return f"if ({args[0]})" if node.op == "when" else "else"
        i = f"v{node.number}"
        self.names[node.number] = [i]
        return f"#pragma unroll 1\nfor (u{node.bits} {i} = {args[0]}; {i} < {args[1]}; {i} += {args[2]})"

    def define(self, node: Node) -> None:
        names = self.names[node.number] = [f"v{node.number}_{lane}" for lane in range(node.lanes)]
        for name, value in zip(names, self.values(node), strict=True):
            if isinstance(value, str):
                self.lines.append(f"const u{node.bits} {name} = {value};")
            else:
                instruction, *operands = value
                inputs = ", ".join(f'"r"((u32){operand})' for operand in operands)
                output = f'"={"l" if node.bits == 64 else "r"}"({name})'
                self.lines.append(f'u{node.bits} {name}; asm("{instruction};" : {output} : {inputs});')

    def values(self, node: Node) -> list[str] | list[str | tuple[str, ...]]:
        """For each lane, a C expression, or a PTX instruction with its operands."""
        if node.op == "load":
            return self.load(node)
        if node.op == "view":
            return self.view(node)
        if node.op == "address":
            return [f"(u64)({self.place(node, 'u8')})"]
        if node.op == "fetch_add":
            return [f"{self.dialect.fetch_add}({self.place(node, 'u32')}, {self.lanes(node.args[2])[0]})"]
        args = [self.lanes(arg) for arg in node.args]
        return [self.lane(node, *[arg[i % len(arg)] for arg in args]) for i in range(node.lanes)]

    def lane(self, node: Node, *x: str) -> str | tuple[str, ...]:
        op, bits = node.op, node.bits
        # A constant is added plainly. As the addend of a multiply-add it would push `one` into a register, and
        # three register operands cost all that the second unit gains.
        if op == "sum" and bits == 32 and self.add_by_multiplying and node.args[1].op != "constant":
            return "mad.lo.u32 %0, %1, %2, %3", x[0], "one", x[1]
        if op in _INFIX:  # C would promote narrow operands to a signed int, which may overflow.
            return f"{'(u32)' if bits in (8, 16) else ''}{x[0]} {_INFIX[op]} {x[1]}"
        if op in _SHIFTS:
            return f"(u{max(bits, 32)}){x[0]} {_SHIFTS[op]} ({x[1]} & {bits - 1})"
        if op == "rotl" and bits == 32 and self.ptx:
            return f"shf.l.wrap.b32 %0, %1, %1, {node.detail}", x[0]
        if op == "rotl" and bits == 32:
            return self.dialect.rotl32.format(x=x[0], count=node.detail)
        if op == "rotl":
            return f"{x[0]} << {node.detail} | {x[0]} >> {bits - node.detail}"
        if op == "byteswap" and bits == 32 and self.ptx:
            return "prmt.b32 %0, %1, 0, 0x0123", x[0]
        if op == "byteswap":
            return " | ".join(f"({x[0]} >> {at} & 255) << {bits - 8 - at}" for at in range(0, bits, 8))
        if op == "gate":
            return f"lop3.b32 %0, %1, %2, %3, {node.detail}", *x
        if op == "pick_bytes":
            return "prmt.b32 %0, %1, %2, %3", *x
        if op == "widening_product":
            return "mul.wide.u32 %0, %1, %2", *x
        if op == "select":
            return f"{x[0]} ? {x[1]} : {x[2]}"
        if op == "cast" and bits == 1:
            return f"{x[0]} & 1"
        if op in ("thread", "group"):
            return self.dialect.thread if op == "thread" else self.dialect.group
        assert op in ("cast", "get", "reveal"), f"C has no {op}"
        return x[0]

    def view(self, node: Node) -> list[str]:
        source, old, new = self.lanes(node.args[0]), node.args[0].bits, node.bits
        if new < old:
            return [f"{name} >> {at}" for name in source for at in range(0, old, new)]
        runs = [source[i : i + new // old] for i in range(0, len(source), new // old)]
        return [" | ".join(f"(u{new}){name} << {old * i}" for i, name in enumerate(run)) for run in runs]

    def place(self, node: Node, kind: str, extra: int = 0) -> str:
        base, offset = node.args[:2]
        address = f"v{base.number} + {self.lanes(offset)[0]} + {node.detail + extra}"
        return f"({self.dialect.spaces[base.op]}{kind} *)({address})"

    def load(self, node: Node) -> list[str]:
        if node.args[0].op == "keys":
            first = f"({self.lanes(node.args[1])[0]} + {node.detail}) / 4"
            return [f"k{node.args[0].detail[0]}.words[{first} + {lane}]" for lane in range(node.lanes)]
        run = _run(node)
        if run == 1:
            return [f"*{self.place(node, f'u{node.bits}', i * node.bits // 8)}" for i in range(node.lanes)]
        values = []
        for i in range(0, node.lanes, run):
            self.lines.append(f"const uint{run} m{node.number}_{i} = *{self.place(node, f'uint{run}', 4 * i)};")
            values += [f"m{node.number}_{i}.{field}" for field in "xyzw"[:run]]
        return values

    def store(self, node: Node) -> None:
        value = node.args[2]
        names, run = self.lanes(value), _run(value)
        for i in range(0, value.lanes, run):
            vector = self.dialect.vector.format(lanes=run, values=", ".join(names[i : i + run]))
            kind, stored = (f"u{value.bits}", names[i]) if run == 1 else (f"uint{run}", vector)
            self.lines.append(f"*{self.place(node, kind, i * value.bits // 8)} = {stored};")


def _run(value: Node) -> int:
    """How many lanes move in one access."""
    return next(run for run in (4, 2, 1) if value.lanes % run == 0) if value.bits == 32 else 1
