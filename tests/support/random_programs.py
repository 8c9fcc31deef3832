"""Random programs over the IR's operations, and two readings of them: traced, and evaluated on Python ints.

The evaluation shares no code with the IR. In it a value is a list of ints, one for each lane.
"""

import operator
import random
from dataclasses import dataclass, field
from functools import partial

import whole_ir as ir

WIDTHS = 8, 16, 32, 64
INPUT_SIZE = 256
"""The bytes that each work item reads."""
TABLE = [0, 1, 0xFFFFFFFF, 0x80000000, 0x7FFFFFFF, 0xDEADBEEF, 0x100, 0xFF]
PRIVATE_SIZE = 32


def edge_value(source, bits):
    top = 1 << bits - 1
    edges = [0, 1, 2, -1, -2, top, top - 1, top + 1, bits - 1, bits, bits + 1, 31, 32, 33, 63, 64, 255, 256, 2**32 - 1]
    return (source.choice(edges) if source.random() < 0.6 else source.getrandbits(bits)) % (1 << bits)


def inputs(count, seed):
    """Runs of edge values of every width, the first two items being all zeros and all ones."""
    source, items = random.Random(seed), [bytes(INPUT_SIZE), b"\xff" * INPUT_SIZE]
    while len(items) < count:
        widths = source.choices(WIDTHS, k=INPUT_SIZE // 16)
        items.append(b"".join(pack([edge_value(source, bits) for _ in range(128 // bits)], bits) for bits in widths))
    return items


def pack(lanes, bits):
    return b"".join(lane.to_bytes(-(-bits // 8), "little") for lane in lanes)


def unpack(data, bits):
    return [int.from_bytes(data[at : at + bits // 8], "little") for at in range(0, len(data), bits // 8)]


def _rotate(bits, count, x):
    digits = f"{x:0{bits}b}"
    return int(digits[count % bits :] + digits[: count % bits], 2)


def _gate(bits, table, a, b, c):
    return sum((table >> 4 * (a >> i & 1) + 2 * (b >> i & 1) + (c >> i & 1) & 1) << i for i in range(bits))


def _pick_bytes(low, high, selector):
    pool, nibbles = pack([low, high], 32), [selector >> 4 * i & 15 for i in range(4)]
    return int.from_bytes(bytes(255 * (pool[n - 8] > 127) if n > 7 else pool[n] for n in nibbles), "little")


@dataclass(frozen=True)
class Operation:
    """One that works lane by lane. Both functions take the width, a detail that is fixed, and the operands."""

    arity: int
    traced: object
    evaluated: object
    widths: tuple = WIDTHS
    compares: bool = False


def plain(arity, traced, evaluated=None, **rest):
    return Operation(arity, lambda _, __, *x: traced(*x), lambda _, __, *x: (evaluated or traced)(*x), **rest)


LANEWISE = {
    **{name: plain(2, getattr(operator, name)) for name in ("add", "sub", "mul", "floordiv", "mod")},
    **{name: plain(2, getattr(operator, name), widths=(1, *WIDTHS)) for name in ("and_", "or_", "xor")},
    **{name: plain(2, getattr(operator, name), compares=True) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "invert": plain(1, operator.invert, widths=(1, *WIDTHS)),
    "neg": plain(1, operator.neg),
    "shl": Operation(2, lambda _, __, x, n: x << n, lambda bits, _, x, n: x * 2 ** (n % bits)),
    "shr": Operation(2, lambda _, __, x, n: x >> n, lambda bits, _, x, n: x // 2 ** (n % bits)),
    "rotl": Operation(1, lambda bits, n, x: ir.Ring(bits).rotl(x, n), _rotate),
    "rotr": Operation(1, lambda bits, n, x: ir.Ring(bits).rotr(x, n), lambda bits, n, x: _rotate(bits, -n, x)),
    "sum": Operation(3, lambda bits, _, *x: ir.Ring(bits).add(*x), lambda _, __, *x: sum(x)),
    "byteswap": Operation(1, lambda _, __, x: ir.byteswap(x), lambda bits, _, x: int.from_bytes(pack([x], bits))),
    "minimum": plain(2, ir.minimum, min),
    "maximum": plain(2, ir.maximum, max),
    "reveal": plain(1, ir.reveal, int),
    "gate": Operation(3, lambda _, table, *x: ir.gate(table, *x), _gate),
    "pick_bytes": plain(3, ir.pick_bytes, _pick_bytes, widths=(32,)),
    "dot_bytes": plain(
        2,
        lambda a, b: ir.dot_bytes(a, 0xFF000380, b),
        lambda a, b: (a >> 24) * 255 + (a >> 8 & 255) * 3 + (a & 255) * 128 + b,
        widths=(32,),
    ),
    "widening_product": plain(2, ir.widening_product, lambda a, b: a % 2**32 * (b % 2**32), widths=(64,)),
}


@dataclass(eq=False)
class Step:
    op: str
    args: list = field(default_factory=list)
    """Earlier steps, or bare ints."""
    bits: int = 0
    lanes: int = 1
    detail: object = None
    bodies: list = field(default_factory=list)

    def __repr__(self):
        args = [arg if isinstance(arg, int) else f"{arg.op}:{arg.lanes}x{arg.bits}" for arg in self.args]
        return f"{self.op}:{self.lanes}x{self.bits}{args} {self.detail}"


class Generator:
    """Each operation appears at each of its widths at least once, beside random branches and loops."""

    def __init__(self, seed):
        self.random, self.body, self.visible, self.variables = random.Random(seed), [], [], []
        self.outputs, self.depth = [], 0
        self.makers = [partial(self.lanewise, name, bits) for name, op in LANEWISE.items() for bits in op.widths]
        self.makers += [
            partial(make, bits) for make in (self.select, self.cast, self.view, self.shuffle) for bits in WIDTHS * 2
        ]
        self.makers += [self.poke, self.peek, self.look_up] * 3
        self.variables = [self.step("variable", [self.operand(bits, lanes)], bits, lanes) for bits, lanes in TYPES]
        everything = self.makers + [self.branch, self.loop] * 5
        for make in self.random.sample(everything, len(everything)):
            if made := make():
                self.outputs.append(made)
        self.outputs += [self.step("get", [each], each.bits, each.lanes) for each in self.variables]

    def step(self, op, args=(), bits=0, lanes=1, detail=None):
        step = Step(op, list(args), bits, lanes, detail)
        self.body.append(step)
        if bits and op not in ("variable", "loop"):
            self.visible.append(step)
        return step

    def any_lanes(self):
        return self.random.choices([1, 2, 3, 4, 8, 16], [12, 3, 1, 4, 1, 1])[0]

    def operand(self, bits, lanes):
        """Mostly a recent value, so that compilers get chains to rewrite."""
        known, chance = (
            [step for step in self.visible if (step.bits, step.lanes) == (bits, lanes)],
            self.random.random(),
        )
        if known and chance < 0.55:
            return self.random.choice(known[-3:])
        if bits == 1:
            return self.lanewise(self.random.choice(["eq", "lt", "ge"]), self.random.choice(WIDTHS), lanes)
        if chance > 0.9:
            return self.step("constant", [], bits, lanes, [edge_value(self.random, bits) for _ in range(lanes)])
        return self.step("load", [], bits, lanes, self.random.randrange(0, INPUT_SIZE - bits * lanes // 8 + 1, 16))

    def operands(self, count, bits, lanes):
        """One is a whole vector. The others may be one lane, or an int."""
        args = [self.operand(bits, lanes)]
        for chance in [self.random.random() for _ in range(count - 1)]:
            args.append(
                edge_value(self.random, bits) if chance < 0.25 else self.operand(bits, lanes if chance < 0.9 else 1)
            )
        return self.random.sample(args, count)

    def masked(self, bits, mask):
        return self.step("and_", [self.operand(bits, 1), mask], bits)

    def lanewise(self, name, bits, lanes=None):
        lanes, operation = lanes or self.any_lanes(), LANEWISE[name]
        args = self.operands(operation.arity, bits, lanes)
        if name in ("floordiv", "mod"):
            divisor = self.step("maximum", [self.operand(bits, lanes), 1], bits, lanes)
            args = [self.operand(bits, lanes), self.random.choice([divisor, edge_value(self.random, bits) or 3])]
        detail = self.random.randrange(256) if name == "gate" else edge_value(self.random, 8)
        return self.step(name, args, 1 if operation.compares else bits, lanes, (bits, detail))

    def select(self, bits):
        lanes = self.any_lanes()
        condition = self.operand(1, self.random.choice([1, lanes]))
        return self.step("select", [condition, *self.operands(2, bits, lanes)], bits, lanes)

    def cast(self, bits):
        old, new = self.random.sample([bits, self.random.choice([1, *WIDTHS])], 2)
        lanes = self.any_lanes()
        return self.step("cast", [self.operand(old, lanes)], new, lanes)

    def view(self, bits):
        old = self.random.choice(WIDTHS)
        size = max(old, bits) * self.random.choice([1, 2, 4])
        return self.step("view", [self.operand(old, size // old)], bits, size // bits)

    def shuffle(self, bits):
        sources = [self.operand(bits, self.any_lanes()) for _ in range(self.random.randint(1, 4))]
        picks = self.random.choices(range(sum(source.lanes for source in sources)), k=self.any_lanes())
        return self.step("shuffle", sources, bits, len(picks), picks)

    def _place(self):
        bits, lanes = self.random.choice([(8, 1), (32, 1), (32, 4), (64, 1)])
        return self.masked(32, PRIVATE_SIZE - bits * lanes // 8), bits, lanes

    def poke(self):
        at, bits, lanes = self._place()
        self.step("poke", [at, self.operand(bits, lanes)])

    def peek(self):
        at, bits, lanes = self._place()
        return self.step("peek", [at], bits, lanes)

    def look_up(self):
        return self.step("look_up", [self.masked(32, 4 * (len(TABLE) - 1))], 32)

    def branch(self):
        step = self.step("branch", [self.operand(1, 1)])
        step.bodies = [self.block() for _ in range(self.random.randint(1, 2))]

    def loop(self):
        bits = self.random.choice([32, 64])
        bounds = self.random.choice([0, self.masked(bits, 3)]), self.masked(bits, 7), self.random.randint(1, 3)
        step = self.step("loop", bounds, bits)
        step.bodies = [self.block(step)]

    def block(self, *index):
        """It reads variables, works, and then mixes what it made into them."""
        outer, count, self.body = self.body, len(self.visible), []
        self.visible += index
        self.depth += 1
        before = [self.step("get", [each], each.bits, each.lanes) for each in self.random.sample(self.variables, 2)]
        for _ in range(2):
            nests = self.depth < 3 and self.random.random() < 0.2
            self.random.choice([self.branch, self.loop] if nests else self.makers)()
        for old in before:
            new = self.step("sub", [self.operand(old.bits, old.lanes), old], old.bits, old.lanes)
            self.step("set", [old.args[0], new])
        body, self.body, self.depth = self.body, outer, self.depth - 1
        del self.visible[count:]
        return body


TYPES = (8, 4), (16, 1), (32, 1), (32, 1), (32, 4), (64, 1), (64, 2)
"""Those of the variables."""


def slot_size(step):
    """Each output starts on a multiple of 16, as a GPU needs."""
    return -(-step.lanes * max(step.bits, 8) // 128) * 16


def kernel_of(program):
    output_size = sum(map(slot_size, program.outputs))

    def random_program(target, /, source: ir.Pointer, sink: ir.Pointer):
        ir.group_of(32)
        for item in ir.items():
            tracer, at = _Tracer(source.slice(item * INPUT_SIZE, INPUT_SIZE)), item * output_size
            tracer.run(program.body)
            for step in program.outputs:
                sink.store(at, tracer.values[step].to(max(step.bits, 8)))
                at += slot_size(step)

    return random_program


class _Tracer:
    def __init__(self, source):
        self.source, self.values, self.table, self.private = source, {}, ir.table(TABLE), ir.private(PRIVATE_SIZE)
        self.private.store(0, source.load(0, 32, PRIVATE_SIZE // 4))

    def run(self, body):
        for step in body:
            self.values[step] = self.value(step, *[x if isinstance(x, int) else self.values[x] for x in step.args])

    def value(self, step, *args):
        match step.op:
            case "constant":
                return ir.constant(step.detail, step.bits)
            case "load":
                return self.source.load(step.detail, step.bits, step.lanes)
            case "select":
                return ir.select(*args)
            case "cast":
                return args[0].to(step.bits)
            case "view":
                return args[0].view(step.bits)
            case "shuffle":
                return ir.shuffle(args, step.detail)
            case "poke":
                self.private.store(*args)
            case "peek":
                return self.private.load(args[0], step.bits, step.lanes)
            case "look_up":
                return self.table.load(args[0])
            case "variable":
                return ir.Variable(args[0])
            case "get":
                return args[0].value
            case "set":
                args[0].value = args[1]
            case "branch":
                for arm, body in zip((partial(ir.when, args[0]), ir.otherwise), step.bodies, strict=False):
                    with arm():
                        self.run(body)
            case "loop":
                for self.values[step] in ir.loop(*args):
                    self.run(step.bodies[0])
            case name:
                return LANEWISE[name].traced(*step.detail or (step.bits, None), *args)


class Evaluation:
    """`values` has the lanes of each step, for one item's input."""

    def __init__(self, program, data):
        self.data, self.private, self.values = data, bytearray(data[:PRIVATE_SIZE]), {}
        self.run(program.body)

    def run(self, body):
        for step in body:
            lanes = self.value(step, *[[x] if isinstance(x, int) else self.values[x] for x in step.args])
            self.values[step] = lanes and [lane % 2**step.bits for lane in lanes]

    def value(self, step, *args):
        size = step.bits * step.lanes // 8
        by_lane = [[arg[lane % len(arg)] for arg in args] for lane in range(step.lanes)]
        match step.op:
            case "constant":
                return step.detail
            case "load":
                return unpack(self.data[step.detail :][:size], step.bits)
            case "select":
                return [a if condition else b for condition, a, b in by_lane]
            case "cast" | "variable" | "get":
                return args[0]
            case "view":
                return unpack(pack(args[0], step.args[0].bits), step.bits)
            case "shuffle":
                return [[lane for arg in args for lane in arg][i] for i in step.detail]
            case "poke":
                stored = pack(args[1], step.args[1].bits)
                self.private[args[0][0] : args[0][0] + len(stored)] = stored
            case "peek":
                return unpack(self.private[args[0][0] :][:size], step.bits)
            case "look_up":
                return [TABLE[args[0][0] // 4]]
            case "set":
                self.values[step.args[0]] = args[1]
            case "branch":
                self.run([*step.bodies, []][0 if args[0][0] else 1])
            case "loop":
                for index in range(*by_lane[0]):
                    self.values[step] = [index]
                    self.run(step.bodies[0])
            case name:
                return [LANEWISE[name].evaluated(*step.detail or (step.bits, None), *x) for x in by_lane]
