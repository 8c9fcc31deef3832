"""The printer for LLVM IR. It places the phi nodes itself, so the text needs no optimisation pass."""

from .operations import Op
from .program import CONSTANT, SHUFFLE, VIEW, Node, Program, walk

# An intrinsic that the CPU lacks aborts the process, and a misspelled one crashes when called.
_INTRINSICS = {
    **{
        f"x86.aesni.{step}{width}": features
        for step in ("aesenc", "aesenclast", "aesdec", "aesdeclast")
        for width, features in (("", {"aes"}), (".256", {"vaes"}), (".512", {"vaes", "avx512f"}))
    },
    "x86.pclmulqdq": {"pclmul"},
    "x86.pclmulqdq.256": {"vpclmulqdq"},
    "x86.pclmulqdq.512": {"vpclmulqdq", "avx512f"},
    **{f"x86.avx512.vpmadd52{half}.uq.512": {"avx512ifma"} for half in "lh"},
    **{f"x86.sha256{step}": {"sha"} for step in ("rnds2", "msg1", "msg2")},
    **{f"aarch64.crypto.{step}": {"neon", "aes"} for step in ("aese", "aesd", "aesmc", "aesimc")},
    **{f"aarch64.crypto.sha256{step}": {"neon", "sha2"} for step in ("h", "h2", "su0", "su1")},
    "aarch64.neon.pmull64": {"neon", "aes"},
}
_BINARY = {
    Op.ADD: "add", Op.SUM: "add", Op.SUB: "sub", Op.MUL: "mul", Op.DIV: "udiv", Op.REM: "urem", Op.AND: "and",
    Op.OR: "or", Op.XOR: "xor", Op.EQ: "icmp eq", Op.NE: "icmp ne", Op.LT: "icmp ult", Op.LE: "icmp ule",
}  # fmt: skip
_SHIFTS = {Op.SHL: "shl", Op.SHR: "lshr"}


def print_llvm(program: Program, windows: bool = False) -> str:
    """The source of `void kernel(uint64_t *parameters, uint64_t group)`."""
    printer = _Printer(program)
    for node in program.declarations:
        printer.names[node.number] = printer.declare(node)
    printer.block(program.body)
    # A large frame must not leap over the stack's guard page. For Windows, LLVM sees to that unasked, and would take
    # this attribute's value for the name of a function to call.
    attributes = "nounwind" if windows else 'nounwind "probe-stack"="inline-asm"'
    head = f"define void @kernel(ptr %parameters, i64 %group) {attributes} {{"
    return "\n".join([*printer.header, head, *printer.lines, "ret void", "}", ""])


def _type(bits: int, lanes: int) -> str:
    return f"i{bits}" if lanes == 1 else f"<{lanes} x i{bits}>"


def _literal(bits: int, values: tuple[int, ...]) -> str:
    return str(values[0]) if len(values) == 1 else f"<{', '.join(f'i{bits} {value}' for value in values)}>"


class _Printer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.lines = ["start:"]
        self.label = "start"
        self.header: dict[str, None] = {}
        self.names: dict[int, str] = {}
        self.held: dict[int, str] = {}  # Each variable's value at this point.
        self.count = 0

    def emit(self, instruction: str) -> str:
        self.count += 1
        self.lines.append(f"%t{self.count} = {instruction}")
        return f"%t{self.count}"

    def call(self, result: str, name: str, *args: tuple[str, str]) -> str:
        self.header[f"declare {result} @llvm.{name}({', '.join(kind for kind, _ in args)})"] = None
        return f"call {result} @llvm.{name}({', '.join(' '.join(arg) for arg in args)})"

    def name(self, node: Node) -> str:
        return _literal(node.bits, node.values) if node.op is CONSTANT else self.names[node.number]

    def pair(self, node: Node) -> tuple[str, str]:
        return _type(node.bits, node.lanes), self.name(node)

    def typed(self, node: Node) -> str:
        return " ".join(self.pair(node))

    def declare(self, node: Node) -> str:
        """Every kind of memory is named by its address, as an i64."""
        if node.op in (Op.VARIABLE, Op.ANYWHERE):
            return "0"
        if node.op is Op.TABLE:
            values = ", ".join(f"i32 {value}" for value in node.values)
            self.header[f"@table{node.number} = private constant [{len(node.values)} x i32] [{values}]"] = None
            return self.emit(f"ptrtoint ptr @table{node.number} to i64")
        if node.op in (Op.SHARED, Op.PRIVATE):
            return self.emit(f"ptrtoint ptr {self.emit(f'alloca [{node.lanes} x i8], align 64')} to i64")
        return self.emit(f"load i64, ptr {self.emit(f'getelementptr i64, ptr %parameters, i64 {node.immediate}')}")

    def block(self, body: list[Node]) -> None:
        for node, following in zip(body, [*body[1:], None], strict=False):
            if node.bits and node.body is None:
                self.names[node.number] = self.value(node)
            elif node.op is Op.WHEN:
                self.branch(node, following if following is not None and following.op is Op.OTHERWISE else None)
            elif node.op is Op.LOOP:
                self.loop(node)
            elif node.op is Op.SET:
                self.held[node.args[0].number] = self.name(node.args[1])
            elif node.op is Op.STORE:
                self.lines.append(f"store {self.typed(node.args[2])}, ptr {self.pointer(node)}, align 1")
            elif node.op is Op.STORE_XOR:
                self.emit(f"atomicrmw xor ptr {self.pointer(node)}, {self.typed(node.args[2])} monotonic")
            elif node.op is Op.PREFETCH:
                hints = ("i32", "0"), ("i32", "3"), ("i32", "1")
                self.lines.append(self.call("void", "prefetch.p0", ("ptr", self.pointer(node)), *hints))

    def enter(self, label: str, after: str) -> None:
        self.lines += [after, f"{label}:"]
        self.label = label

    def changed(self, body: list[Node]) -> list[Node]:
        """The variables from outside a body that it assigns."""
        slots = {node.args[0].number: node.args[0] for node in walk(body) if not node.bits and node.op is Op.SET}
        return [slot for number, slot in slots.items() if number in self.held]

    def branch(self, node: Node, other: Node | None) -> None:
        arms = {f"then{node.number}": node.body or [], f"else{node.number}": (other and other.body) or []}
        slots, before, exits = self.changed([n for arm in arms.values() for n in arm]), self.held, []
        jump = f"br {self.typed(node.args[0])}, {', '.join(f'label %{arm}' for arm in arms)}"
        for label, arm in arms.items():
            self.enter(label, after=jump)
            self.held, jump = dict(before), f"br label %after{node.number}"
            self.block(arm)
            exits.append((self.held, self.label))
        self.enter(f"after{node.number}", after=jump)
        self.held = before
        for slot in slots:
            sources = ", ".join(f"[{held[slot.number]}, %{label}]" for held, label in exits)
            self.held[slot.number] = self.emit(f"phi {_type(slot.bits, slot.lanes)} {sources}")

    def loop(self, node: Node) -> None:
        n, kind, entry, before = node.number, f"i{node.bits}", self.label, self.held
        start, stop, step = map(self.name, node.args)
        slots = self.changed(node.body or [])
        carried = {slot.number: f"%carried{n}_{slot.number}" for slot in slots}
        self.names[n], self.held = f"%index{n}", before | carried
        self.enter(f"head{n}", after=f"br label %head{n}")
        phis_at = len(self.lines)
        more = self.emit(f"icmp ult {kind} %index{n}, {stop}")
        self.enter(f"body{n}", after=f"br i1 {more}, label %body{n}, label %after{n}")
        self.block(node.body or [])
        phis = [(f"%index{n}", kind, start, self.emit(f"add {kind} %index{n}, {step}"))]
        phis += [(carried[s.number], _type(s.bits, s.lanes), before[s.number], self.held[s.number]) for s in slots]
        self.lines[phis_at:phis_at] = [
            f"{name} = phi {of} [{first}, %{entry}], [{later}, %{self.label}]" for name, of, first, later in phis
        ]
        self.enter(f"after{n}", after=f"br label %head{n}")
        self.held = before | carried

    def address(self, node: Node) -> str:
        base, offset = node.args[:2]
        wide = self.name(offset) if offset.bits == 64 else self.emit(f"zext {self.typed(offset)} to i64")
        return self.emit(f"add i64 {self.emit(f'add i64 {self.name(base)}, {wide}')}, {node.immediate}")

    def pointer(self, node: Node) -> str:
        return self.emit(f"inttoptr i64 {self.address(node)} to ptr")

    def value(self, node: Node) -> str:
        op, args, bits, kind = node.op, node.args, node.bits, _type(node.bits, node.lanes)
        suffix = f"i{bits}" if node.lanes == 1 else f"v{node.lanes}i{bits}"
        if op in _BINARY:
            return self.emit(f"{_BINARY[op]} {self.typed(args[0])}, {self.name(args[1])}")
        if op is SHUFFLE:
            return self.shuffle(node)
        if op is VIEW or op is Op.CAST:
            verb = "bitcast" if op is VIEW else "zext" if bits > args[0].bits else "trunc"
            return self.emit(f"{verb} {self.typed(args[0])} to {kind}")
        if op in _SHIFTS:
            count = self.emit(f"and {self.typed(args[1])}, {_literal(bits, (bits - 1,) * node.lanes)}")
            return self.emit(f"{_SHIFTS[op]} {self.typed(args[0])}, {count}")
        if op is Op.ROTL:
            x, count = self.pair(args[0]), _literal(bits, (node.immediate,) * node.lanes)
            rotated = self.emit(self.call(kind, f"fshl.{suffix}", x, x, (kind, count)))
            if node.immediate % 8 or bits * node.lanes != 256 or "avx2" not in self.program.target.features:
                return rotated
            # This is a byte shuffle on AVX2, and left to itself LLVM copies it to both sides of the next XOR.
            return self.emit(f'call {kind} asm "", "=x,0"({kind} {rotated})')
        if op is Op.BYTESWAP and bits > 8:
            return self.emit(self.call(kind, f"bswap.{suffix}", self.pair(args[0])))
        if op is Op.SELECT:
            return self.emit(f"select {', '.join(map(self.typed, args))}")
        if op is Op.LOAD:
            return self.emit(f"load {kind}, ptr {self.pointer(node)}, align 1")
        if op is Op.FETCH_ADD and args[0].op is not Op.SHARED:
            return self.emit(f"atomicrmw add ptr {self.pointer(node)}, {self.typed(args[2])} monotonic")
        if op is Op.FETCH_ADD:  # A group is one thread, so nothing can come between.
            at = self.pointer(node)
            old = self.emit(f"load i32, ptr {at}")
            self.lines.append(f"store i32 {self.emit(f'add {self.typed(args[2])}, {old}')}, ptr {at}")
            return old
        if op is Op.GATE:
            table = "i32", str(node.immediate)
            return self.emit(self.call(kind, "x86.avx512.pternlog.d.512", *map(self.pair, args), table))
        if op is Op.GROUP:
            return "%group"
        if op in (Op.GET, Op.REVEAL, Op.BYTESWAP):
            return self.held[args[0].number] if op is Op.GET else self.name(args[0])
        return {Op.INTRINSIC: self.intrinsic, Op.ADDRESS: self.address}[op](node)

    def intrinsic(self, node: Node) -> str:
        if not _INTRINSICS[node.name] <= self.program.target.features:
            raise ValueError(f"this CPU has no {node.name}")
        args, kind = [self.pair(arg) for arg in node.args], _type(node.bits, node.lanes)
        if node.name != "aarch64.neon.pmull64":
            return self.emit(self.call(kind, node.name, *args))
        low_lanes = [("i64", self.emit(f"extractelement {' '.join(arg)}, i32 0")) for arg in args]
        return self.emit(f"bitcast <16 x i8> {self.emit(self.call('<16 x i8>', node.name, *low_lanes))} to {kind}")

    def shuffle(self, node: Node) -> str:
        """LLVM shuffles two vectors of one length, so sources are paired up until two are left."""
        bits = node.bits

        def pick(a: tuple[str, int], b: tuple[str, int], indices: list[int]) -> tuple[str, int]:
            mask = ", ".join(f"i32 {i}" if i >= 0 else "i32 poison" for i in indices)
            sources = ", ".join(f"<{lanes} x i{bits}> {name}" for name, lanes in (a, b))
            return self.emit(f"shufflevector {sources}, <{len(indices)} x i32> <{mask}>"), len(indices)

        def merge(parts: list[tuple[str, int]], indices: list[int] | None = None) -> tuple[str, int]:
            if len(parts) == 1:
                return parts[0] if indices is None else pick(parts[0], parts[0], indices)
            a, b = merge(parts[: len(parts) // 2]), merge(parts[len(parts) // 2 :])
            lanes = max(a[1], b[1])
            wide = [x if x[1] == lanes else pick(x, x, [*range(x[1]), *[-1] * (lanes - x[1])]) for x in (a, b)]
            wanted = range(a[1] + b[1]) if indices is None else indices
            return pick(wide[0], wide[1], [i if i < a[1] else i - a[1] + lanes for i in wanted])

        if all(arg.lanes == 1 for arg in node.args) and len(node.args) > 1:
            kind, vector = f"<{len(node.args)} x i{bits}>", "poison"
            for lane, arg in enumerate(node.args):
                vector = self.emit(f"insertelement {kind} {vector}, {self.typed(arg)}, i32 {lane}")
            parts = [(vector, len(node.args))]
        else:
            parts = [
                (self.emit(f"bitcast {self.typed(x)} to <1 x i{bits}>") if x.lanes == 1 else self.name(x), x.lanes)
                for x in node.args
            ]
        result, _ = merge(parts, list(node.values))
        return result if node.lanes > 1 else self.emit(f"extractelement <1 x i{bits}> {result}, i32 0")
