"""A node that its operation's row forbids is refused, and the printers know every operation that they can be given."""

import re

import pytest

import random_programs as programs
import whole_ir as ir
from lanecrypt._ir.c import CUDA, OPENCL, print_c
from lanecrypt._ir.llvm import print_llvm
from lanecrypt._ir.operations import Op
from lanecrypt._ir.program import Node, walk

CPU = ir.Target(gpu=False, features=frozenset({"aes", "avx512f"}), vector_bits=512)
GPU = ir.Target(gpu=True, threads=256, shared_size=48 << 10)
PTX = ir.Target(gpu=True, features=frozenset({"ptx"}), threads=256, shared_size=48 << 10)


def traced(body, target=PTX):
    def kernel(target, /, data: ir.Pointer):
        body(data)

    return ir.trace(kernel, target)


def x(bits=32, lanes=1):
    """A word that is not a constant, so nothing folds."""
    return ir.reveal(ir.constant([1] * lanes, bits))


def assign(initial, new):
    ir.Variable(initial).value = new


ILL_FORMED = [
    ("add must be w[n] w[n] -> w[n], not 32[1] -> 32[1]", lambda _: Node(Op.ADD, (x(),), 32)),
    ("add must be", lambda _: Node(Op.ADD, (x(), x(), x()), 32)),
    ("add must be", lambda _: x() + x(64)),
    ("add must be", lambda data: Node(Op.ADD, (data.base, data.base), 32)),
    ("xor must be", lambda _: x(32, 2) ^ x(32, 4)),
    ("sum must be", lambda _: ir.W32.add(x(64), x(64))),
    ("eq must be", lambda _: Node(Op.EQ, (x(), x()), 32)),
    ("gate must be", lambda _: Node(Op.GATE, (x(64), x(64), x(64)), 64)),
    ("gate needs a table", lambda _: ir.gate(256, x(), x(), x())),
    ("pick_bytes must be", lambda _: ir.pick_bytes(x(64), x(64), 0)),
    ("widening_product must be", lambda _: ir.widening_product(x(), x())),
    ("rotl needs a count", lambda _: ir.W64.rotl(x(), 32)),
    ("rotl needs a count", lambda _: Node(Op.ROTL, (x(),), 32)),
    ("select must be", lambda _: ir.select(x(), x(), x())),
    ("select needs one condition", lambda _: ir.select(x(1, 4), x(32, 2), 0)),
    ("cast must be", lambda _: Node(Op.CAST, (x(32, 2),), 64)),
    ("cast cannot give 1 lanes of 24 bits", lambda _: x().to(24)),
    ("constant cannot give 0 lanes", lambda _: ir.constant([])),
    ("view needs the same size", lambda _: x(32, 3).view(64)),
    ("shuffle must be", lambda _: ir.join([x(), x(64)])),
    ("shuffle must be", lambda _: Node(Op.SHUFFLE, (), 32, values=(0,))),
    ("shuffle needs indices in range", lambda _: ir.shuffle([x(32, 2)], [0, 2])),
    ("shuffle needs indices in range", lambda _: ir.shuffle([x(32, 2)], [-1])),
    ("intrinsic must be", lambda data: ir.intrinsic("x86.aesni.aesenc", x(64, 2), data.base)),
    ("load must be", lambda _: ir.Pointer(x(64), 4, 4).load(0)),
    ("load must be", lambda data: data.load(x(32, 2))),
    ("store must be", lambda data: Node(Op.STORE, (data.base, x()))),
    ("store must be", lambda data: Node(Op.STORE, (data.base, x(), data.base))),
    ("store_xor must be", lambda data: data.xor(0, x(64))),
    ("fetch_add must be", lambda data: data.fetch_add(0, x(8))),
    ("get must be", lambda _: Node(Op.GET, (x(),), 32)),
    ("set must be", lambda _: assign(x(), x(64))),
    ("set must be", lambda _: assign(x(32, 4), x(32, 3))),
    ("when must be", lambda _: ir.when(x()).__enter__()),
    ("when must be", lambda _: ir.when(x(1, 2)).__enter__()),
    ("otherwise needs a when", lambda _: ir.otherwise()),
    ("otherwise needs a when", lambda _: (x(), ir.otherwise())),
    ("loop must be", lambda _: next(ir.loop(0, x(32, 2)))),
    ("barrier must be", lambda _: Node(Op.BARRIER, (x(),))),
]


@pytest.mark.parametrize(("message", "body"), ILL_FORMED)
def test_an_ill_formed_node_is_refused(message, body):
    with pytest.raises(TypeError, match="^" + re.escape(message)):
        traced(body)


def test_only_a_constant_of_one_lane_folds():
    def body(_):
        assert type(known := ir.constant(-1, 8).folded()) is int and known == 255
        assert all(each.folded() is each for each in (x(), ir.constant([1, 2])))

    traced(body)


def what_random_programs_lack(target, /, data: ir.Pointer, keys: ir.Keys):
    counts = ir.shared(16)
    data.xor(0, counts.fetch_add(0, keys.load(0)) + ir.thread() + data.address().to(32))
    ir.barrier()
    data.prefetch(64)
    with ir.when(data.size == 0):
        data.store(0, ir.gate(0x96, x(32, 16), 1, 2))
    with ir.otherwise():
        data.store(0, x())
    if "ptx" in target.features:
        data.store(0, ir.intrinsic("clmad.lo", x(64), x(64), x(64)))
    if target.gpu:
        for value in ir.while_below(count := ir.Variable(x()), x()):
            count.value = value + 1
    else:
        ir.memory_at(data.address(), 16).store(0, ir.intrinsic("x86.aesni.aesenc", x(64, 2), x(64, 2)))


CPU_ONLY, GPU_ONLY = {Op.ANYWHERE, Op.PREFETCH}, {Op.THREAD, Op.BARRIER, Op.WHILE_BELOW}
PTX_ONLY = {Op.PICK_BYTES, Op.DOT_BYTES, Op.WIDENING_PRODUCT}


@pytest.mark.parametrize(
    ("target", "printer", "absent"),
    [
        pytest.param(CPU, print_llvm, GPU_ONLY | PTX_ONLY, id="llvm"),
        pytest.param(PTX, lambda program: print_c(program, CUDA), CPU_ONLY, id="cuda"),
        pytest.param(
            GPU, lambda program: print_c(program, OPENCL), CPU_ONLY | PTX_ONLY | {Op.GATE, Op.INTRINSIC}, id="opencl"
        ),
    ],
)
def test_every_operation_is_printed_for_the_targets_that_have_it(target, printer, absent):
    seen = set()
    for kernel in what_random_programs_lack, programs.kernel_of(programs.Generator(0)):
        program = ir.trace(kernel, target)
        assert printer(program)
        seen |= {each.op for node in [*program.declarations, *walk(program.body)] for each in (node, *node.args)}
    assert seen == set(Op) - absent


def test_the_llvm_printer_skips_no_effect():
    """It passes over what has no result and is unknown to it, so printing without an error proves too little."""
    source = print_llvm(ir.trace(what_random_programs_lack, CPU))
    assert all(each in source for each in ("atomicrmw xor", "call void @llvm.prefetch", "store <16 x i32>"))
    effects = {op for op in Op if op.signature.endswith("nothing")}
    assert effects == {Op.STORE, Op.STORE_XOR, Op.PREFETCH, Op.SET, Op.WHEN, Op.OTHERWISE} | GPU_ONLY - {Op.THREAD}
