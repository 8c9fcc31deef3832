"""The printer for CUDA C and OpenCL C. A vector becomes one scalar for each lane."""

from collections import Counter
from math import gcd
from typing import Final

from .operations import Op
from .program import CONSTANT, SHUFFLE, VIEW, Node, Program, walk


class Cuda:
    prelude = "typedef unsigned long long u64;"
    kernel = 'extern "C" __global__ void __launch_bounds__({threads}) {name}(const __grid_constant__ P p{more})'
    pointer_argument = ""
    keys_argument = ", const __grid_constant__ K{index} k{index}"
    pointer_field = "u8 *"
    pointer = "p.a{index}"
    spaces: Final = {Op.POINTER: "", Op.SHARED: "", Op.PRIVATE: "", Op.TABLE: "const "}
    # Unless its address is pinned, the compiler may work it out again in a loop, and add it to every lookup.
    shared = (
        "extern __shared__ uint4 room[]; u32 start = __cvta_generic_to_shared(room); "
        'asm volatile("mov.u32 %0, %0;" : "+r"(start)); void *pool = __cvta_shared_to_generic(start);'
    )
    table = "__constant__"
    vector = "make_uint{lanes}({values})"
    numbers: Final = {Op.THREAD: "threadIdx.x", Op.GROUP: "blockIdx.x"}
    one = "gridDim.y"  # A 1 that the compiler cannot see through.
    barrier = "__syncthreads();"
    atomics: Final = {Op.FETCH_ADD: "atomicAdd", Op.STORE_XOR: "atomicXor"}


class OpenCl:
    prelude = "typedef ulong u64;"
    kernel = "__kernel __attribute__((reqd_work_group_size({threads}, 1, 1))) void {name}(const P p{more})"
    pointer_argument = ", __global u8 *b{index}"  # A structure cannot carry a pointer.
    keys_argument = ", const K{index} k{index}"
    pointer_field = "u64 "
    pointer = "b{index} + p.a{index}"
    spaces: Final = {Op.POINTER: "__global ", Op.SHARED: "__local ", Op.PRIVATE: "__private ", Op.TABLE: "__constant "}
    shared = "__local uint4 pool[{count}];"
    table = "__constant"
    vector = "(uint{lanes})({values})"
    numbers: Final = {Op.THREAD: "get_local_id(0)", Op.GROUP: "get_group_id(0)"}
    one = "get_num_groups(1)"
    barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
    atomics: Final = {Op.FETCH_ADD: "atomic_add", Op.STORE_XOR: "atomic_xor"}


Dialect = Cuda | OpenCl
CUDA, OPENCL = Cuda(), OpenCl()

_TYPES = "typedef bool u1; typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32;"
_INFIX = {
    Op.ADD: "+", Op.SUM: "+", Op.SUB: "-", Op.MUL: "*", Op.DIV: "/", Op.REM: "%", Op.AND: "&", Op.OR: "|", Op.XOR: "^",
    Op.EQ: "==", Op.NE: "!=", Op.LT: "<", Op.LE: "<=",
}  # fmt: skip
_SHIFTS = {Op.SHL: "<<", Op.SHR: ">>"}
_PTX = {
    (Op.ROTL, 32): "shf.l.wrap.b32 %0, %1, %1, {n}",
    (Op.BYTESWAP, 32): "prmt.b32 %0, %1, 0, 0x0123",
    (Op.GATE, 32): "lop3.b32 %0, %1, %2, %3, {n}",
    (Op.PICK_BYTES, 32): "prmt.b32 %0, %1, %2, %3",
    (Op.DOT_BYTES, 32): "dp4a.u32.u32 %0, %1, %2, %3",
    (Op.WIDENING_PRODUCT, 64): "mul.wide.u32 %0, %1, %2",
    (Op.INTRINSIC, 64): "{name}.u64 %0, %1, %2, %3",
}


def print_c(program: Program, dialect: Dialect) -> str:
    """The source of one kernel, which takes its numbers as one structure, and then each of its Keys."""
    printer, keys = _Printer(program, dialect), sorted(program.keys_sizes.items())
    for node in program.declarations:
        printer.declare(node)
    printer.block(program.body)
    pointers = [i for i, kind in enumerate(program.parameters) if kind == "pointer"]
    fields = [f"{dialect.pointer_field if i in pointers else 'u64 '}a{i};" for i in range(len(program.parameters))]
    types = [dialect.prelude, _TYPES, f"typedef struct {{ {' '.join(fields)} }} P;"]
    types += [f"typedef struct {{ u32 words[{size // 4}]; }} K{i};" for i, size in keys]
    more = [dialect.keys_argument.format(index=i) for i, _ in keys]
    more += [dialect.pointer_argument.format(index=i) for i in pointers]
    head = dialect.kernel.format(name=f"lanecrypt_{program.name}", threads=program.threads, more="".join(more))
    return "\n".join([*types, *printer.tables, head, "{", *printer.lines, "}", ""])


class _Printer:
    def __init__(self, program: Program, dialect: Dialect) -> None:
        self.dialect, self.ptx = dialect, "ptx" in program.target.features
        self.tables: list[str] = []
        self.lines = [dialect.shared.format(count=program.shared_size // 16)] if program.shared_size else []
        self.lines.append(f"const u32 one = {dialect.one};")
        self.names: dict[int, list[str]] = {}
        # NVIDIA's logic unit also adds, while its multiplier idles. Where rotations and logic keep the first
        # busy, a primitive's additions go to the second as a * 1 + b. MD5 has too many additions to gain, and
        # beside real products the compiler shares them out better.
        ops = Counter(node.op for node in walk(program.body) if node.bits == 32 or node.op is Op.WIDENING_PRODUCT)
        self.add_by_multiplying = self.ptx and ops[Op.SUM] <= 2 * ops[Op.ROTL] and not ops[Op.WIDENING_PRODUCT]

    def declare(self, node: Node) -> None:
        n, kind = node.number, f"{self.dialect.spaces.get(node.op)}u8 *"
        if node.op is Op.VARIABLE:
            self.lines.append(f"u{node.bits} {', '.join(self.new_names(node))};")
        elif node.op is Op.SCALAR:
            self.names[n] = [f"p.a{node.immediate}"]
        elif node.op is Op.POINTER:
            self.lines.append(f"{kind}v{n} = {self.dialect.pointer.format(index=node.immediate)};")
        elif node.op is Op.SHARED:
            self.lines.append(f"{kind}v{n} = ({kind})pool + {node.immediate};")
        elif node.op is Op.PRIVATE:
            self.lines += [f"uint4 t{n}[{-(-node.lanes // 16)}];", f"{kind}v{n} = ({kind})t{n};"]
        elif node.op is Op.TABLE:
            values = ", ".join(f"{x}u" for x in node.values)  # It may be read by vectors, which must be aligned.
            self.tables.append(f"{self.dialect.table} u32 t{n}[] __attribute__((aligned(16))) = {{{values}}};")
            self.lines.append(f"{kind}v{n} = ({kind})t{n};")

    def new_names(self, node: Node) -> list[str]:
        return self.names.setdefault(node.number, [f"v{node.number}_{lane}" for lane in range(node.lanes)])

    def lanes(self, node: Node) -> list[str]:
        if node.op is CONSTANT:
            return [f"(u64){value}ul" if node.bits == 64 else f"{value}u" for value in node.values]
        return self.names[node.number]

    def operands(self, node: Node) -> list[list[str]]:
        """Those of each lane."""
        args = [self.lanes(arg) for arg in node.args]
        return [[arg[i % len(arg)] for arg in args] for i in range(node.lanes)]

    def block(self, body: list[Node]) -> None:
        for node in body:
            if node.body is not None:
                self.lines.append(self.opening(node) + " {")
                self.block(node.body)
                self.lines.append("}")
            elif node.bits:
                self.define(node)
            elif node.op is Op.SET:
                self.lines += [f"{slot} = {value};" for slot, value in zip(*map(self.lanes, node.args), strict=True)]
            elif node.op is Op.STORE:
                self.store(node)
            else:
                self.lines.append(self.dialect.barrier if node.op is Op.BARRIER else f"{self.atomic(node)};")

    def opening(self, node: Node) -> str:
        (args,), i = self.operands(node), f"v{node.number}"
        if node.op is Op.WHILE_BELOW:
            return f"while ({args[0]} < {args[1]})"
        if node.op is not Op.LOOP:
            return f"if ({args[0]})" if node.op is Op.WHEN else "else"
        self.names[node.number] = [i]
        return f"#pragma unroll 1\nfor (u{node.bits} {i} = {args[0]}; {i} < {args[1]}; {i} += {args[2]})"

    def define(self, node: Node) -> None:
        op, bits = node.op, node.bits
        if op is SHUFFLE:
            pool = [name for source in node.args for name in self.lanes(source)]
            self.names[node.number] = [pool[i] for i in node.values]
        # A constant is added plainly. As the addend of a multiply-add it would push `one` into a register, and
        # three register operands cost all that the second unit gains.
        elif self.add_by_multiplying and op is Op.SUM and bits == 32 and node.args[1].op is not CONSTANT:
            self.assembly(node, "mad.lo.u32 %0, %1, %2, %3", [[a, "one", b] for a, b in self.operands(node)])
        elif self.ptx and (op, bits) in _PTX:
            self.assembly(node, _PTX[op, bits].format(n=node.immediate, name=node.name), self.operands(node))
        else:
            for name, value in zip(self.new_names(node), self.values(node), strict=True):
                self.lines.append(f"const u{bits} {name} = {value};")

    def assembly(self, node: Node, instruction: str, operands: list[list[str]]) -> None:
        given = '"l"((u64){})' if node.op is Op.INTRINSIC else '"r"((u32){})'
        for name, each in zip(self.new_names(node), operands, strict=True):
            inputs = ", ".join(map(given.format, each))
            output = f'"={"l" if node.bits == 64 else "r"}"({name})'
            self.lines.append(f'u{node.bits} {name}; asm("{instruction};" : {output} : {inputs});')

    def values(self, node: Node) -> list[str]:
        """An expression for each lane."""
        if node.op is VIEW:
            return self.view(node)
        if node.op is Op.LOAD:
            return self.load(node)
        if node.args and node.args[0].type == "memory":
            return [f"(u64)({self.place(node, 'u8')})" if node.op is Op.ADDRESS else self.atomic(node)]
        return [self.lane(node.op, node.bits, node.immediate, *x) for x in self.operands(node)]

    def lane(self, op: Op, bits: int, n: int, *x: str) -> str:
        if op in _INFIX:  # C would promote narrow operands to a signed int, which may overflow.
            return f"{'(u32)' if bits in (8, 16) else ''}{x[0]} {_INFIX[op]} {x[1]}"
        if op in _SHIFTS:
            return f"(u{max(bits, 32)}){x[0]} {_SHIFTS[op]} ({x[1]} & {bits - 1})"
        if op is Op.ROTL:  # CUDA has no rotate(), but it always has PTX.
            return f"rotate({x[0]}, {n}u)" if bits == 32 else f"{x[0]} << {n} | {x[0]} >> {bits - n}"
        if op is Op.BYTESWAP:
            return " | ".join(f"({x[0]} >> {at} & 255) << {bits - 8 - at}" for at in range(0, bits, 8))
        if op is Op.SELECT:
            return f"{x[0]} ? {x[1]} : {x[2]}"
        if op in (Op.CAST, Op.GET, Op.REVEAL):
            return f"{x[0]} & 1" if bits == 1 and op is Op.CAST else x[0]
        return self.dialect.numbers[op]

    def atomic(self, node: Node) -> str:
        return f"{self.dialect.atomics[node.op]}({self.place(node, 'u32')}, {self.lanes(node.args[2])[0]})"

    def view(self, node: Node) -> list[str]:
        source, old, new = self.lanes(node.args[0]), node.args[0].bits, node.bits
        if new < old:
            return [f"{name} >> {at}" for name in source for at in range(0, old, new)]
        runs = [source[i : i + new // old] for i in range(0, len(source), new // old)]
        return [" | ".join(f"(u{new}){name} << {old * i}" for i, name in enumerate(run)) for run in runs]

    def place(self, node: Node, kind: str, extra: int = 0) -> str:
        address = f"v{node.args[0].number} + {self.lanes(node.args[1])[0]} + {node.immediate + extra}"
        return f"({self.dialect.spaces[node.args[0].op]}{kind} *)({address})"

    def load(self, node: Node) -> list[str]:
        if node.args[0].op is Op.KEYS:
            first = f"({self.lanes(node.args[1])[0]} + {node.immediate}) / 4"
            return [f"k{node.args[0].immediate}.words[{first} + {lane}]" for lane in range(node.lanes)]
        run, places = self.accesses(node, node)
        if run == 1:
            return [*places.values()]
        self.lines += [f"const uint{run} m{node.number}_{i} = {place};" for i, place in places.items()]
        return [f"m{node.number}_{i}.{field}" for i in places for field in "xyzw"[:run]]

    def store(self, node: Node) -> None:
        names, (run, places) = self.lanes(node.args[2]), self.accesses(node, node.args[2])
        for i, place in places.items():
            vector = self.dialect.vector.format(lanes=run, values=", ".join(names[i : i + run]))
            self.lines.append(f"{place} = {names[i] if run == 1 else vector};")

    def accesses(self, node: Node, value: Node) -> tuple[int, dict[int, str]]:
        """How many lanes move in one access, and where each access goes, by its first lane."""
        run = gcd(value.lanes, 4) if value.bits == 32 else 1
        kind = f"u{value.bits}" if run == 1 else f"uint{run}"
        return run, {i: f"*{self.place(node, kind, i * value.bits // 8)}" for i in range(0, value.lanes, run)}
