"""The IR means the same on every back end as it does on Python ints."""

from dataclasses import replace

import numpy as np
import pytest

import arm
import random_programs as programs
import whole_ir as ir
from lanecrypt._ir.llvm import print_llvm
from lanecrypt._ir.program import walk
from lanecrypt._runtime import CPU, find, of_bytes

ITEMS = 40
PTX = ir.Target(gpu=True, features=frozenset({"ptx"}), threads=1024, shared_size=48 << 10)


def run(device, kernel, count, data, output_size):
    """Compile a kernel that takes a source and a sink, and return the sink."""
    device = find(device)
    program = ir.trace(kernel, device.target)
    compiled = device.load(program, device.compile(program, device.print(program)[0]))
    with device.queue() as queue:
        sink = queue.scratch(output_size)
        queue.fill(sink)
        source = queue.local(of_bytes(data))
        queue.launch(compiled, count, 0, (source.address, source.size, sink.address, sink.size), None)
        return queue.read(sink)


def check_random_program(device, seed):
    program, items = programs.Generator(seed), programs.inputs(ITEMS, seed)
    size = sum(map(programs.slot_size, program.outputs))
    output = memoryview(run(device, programs.kernel_of(program), ITEMS, b"".join(items), ITEMS * size))
    for item in items:
        values = programs.Evaluation(program, item).values
        for step in program.outputs:
            slot, output = output[: programs.slot_size(step)], output[programs.slot_size(step) :]
            computed = programs.unpack(slot, max(step.bits, 8))[: step.lanes]
            assert computed == values[step], f"{step} of {[values.get(arg, arg) for arg in step.args]}"


def seeds(quick, in_all):
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(in_all)]


@pytest.mark.parametrize("seed", seeds(2, 40))
@pytest.mark.parametrize("device", ["cpu", "cpu-avx2", "cpu-128", "cuda"], indirect=True)
def test_random_programs(device, seed):
    check_random_program(device, seed)


@pytest.mark.parametrize("seed", seeds(1, 10))
@pytest.mark.parametrize("device", ["opencl"], indirect=True)
def test_random_programs_on_opencl(device, seed):
    check_random_program(device, seed)


@pytest.mark.parametrize("seed", seeds(1, 10))
def test_random_programs_on_arm(seed):
    check_random_program(arm.device(), seed)


def test_random_programs_reach_every_operation():
    traced = [ir.trace(programs.kernel_of(programs.Generator(seed)), on) for seed, on in enumerate((PTX, CPU.target))]
    reached = {(node.op, node.args[0].bits) for program in traced for node in walk(program.body) if node.args}
    at_every_width = "add sum sub mul div rem and or xor shl shr rotl eq ne lt le byteswap cast view shuffle"
    assert {(op, bits) for op in at_every_width.split() for bits in programs.WIDTHS} <= reached
    others = "gate pick_bytes dot_bytes widening_product select when loop get set load store reveal"
    assert {*others.split()} <= {op for op, _ in reached}


def test_a_group_shares_memory(device_name):
    """Each group counts the low two bits of its item's 100 words, with atomic additions between barriers."""

    def histogram(target, /, source: ir.Pointer, sink: ir.Pointer):
        ir.group_of(64, team=64)
        counts = ir.shared(16, "public")
        for item in ir.items():
            for i in ir.together(4):
                counts.store(4 * i, ir.word(0))
            ir.barrier()
            for i in ir.together(100):
                counts.fetch_add(4 * (source.load(400 * item + 4 * i.to(64)) & 3), 1)
            ir.barrier()
            with ir.when(ir.thread() == 0):
                sink.store(16 * item, counts.load(0, 32, 4))
            ir.barrier()

    words = np.random.default_rng(0).integers(0, 2**32, (5, 100), np.uint32)
    counted = np.frombuffer(run(device_name, histogram, 5, words.tobytes(), 80), np.uint32).reshape(5, 4)
    assert counted.tolist() == [np.bincount(row & 3, minlength=4).tolist() for row in words]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [(lambda x: 1 if x == 0 else 2, "cannot branch"), (lambda x: x + x.to(64), "add must be")],
)
def test_misusing_a_word_is_an_error(misuse, message):
    def kernel(target, /, data: ir.Pointer):
        misuse(data.load(0))

    with pytest.raises(TypeError, match=message):
        ir.trace(kernel, PTX)


def breaks(data):
    for i in ir.loop(0, 8):
        with ir.when(data.load(i) == 0):
            data.store(0, i)
            break


def breaks_an_inner_loop(data):
    for _ in ir.loop(0, 8):
        for i in ir.loop(0, 8):
            data.store(0, i)
            break


def returns_from_a_loop(data):
    for i in ir.loop(0, 8):
        return data.store(0, i)


def skips_a_turn(data):
    for i in ir.loop(0, 8):
        with ir.when(i == 3):
            continue
        data.store(0, i)


@pytest.mark.parametrize("body", [breaks, breaks_an_inner_loop, returns_from_a_loop, skips_a_turn])
def test_pythons_own_jumps_do_not_build_the_wrong_kernel(body):
    def kernel(target, /, data: ir.Pointer):
        body(data)
        data.store(4, ir.word(0))

    with pytest.raises(TypeError, match="return"):
        ir.trace(kernel, PTX)


def test_an_instruction_that_the_cpu_lacks_is_refused_before_llvm_sees_it():
    def kernel(target, /, data: ir.Pointer):
        data.store(0, ir.intrinsic("x86.aesni.aesenc", data.load(0, 64, 2), data.load(16, 64, 2)))

    with pytest.raises(ValueError, match="has no x86"):
        print_llvm(ir.trace(kernel, replace(CPU.target, features=frozenset())))
