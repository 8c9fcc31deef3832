"""In no kernel does a branch or an address depend on a secret, the banked tables aside."""

import operator
import random
from dataclasses import replace
from itertools import product

import pytest

import arm
import whole_ir as ir
from lanecrypt._interop.columns import view_kernels as views
from lanecrypt._ir.banks import Warp
from lanecrypt._ir.memory import Keys, Pointer, Public
from lanecrypt._ir.operations import Op
from lanecrypt._ir.secrecy import leaks
from variants import CPU_ONLY, GPU_ONLY, VARIANTS, kernels, variants_of

_AVX2 = frozenset({"aes", "pclmul", "vaes", "vpclmulqdq", "sha", "avx2"})
NVIDIA = ir.Target(gpu=True, features=frozenset({"ptx", "banks"}), threads=1024, shared_size=227 << 10)
TARGETS = {
    "plain": ir.Target(gpu=False, vector_bits=128),
    "avx2": ir.Target(gpu=False, features=_AVX2, vector_bits=256),
    "avx512": ir.Target(gpu=False, features=_AVX2 | {"avx512f", "avx512bw"}, vector_bits=512),
    "arm": arm.TARGET,
    "nvidia": NVIDIA,
    "clmad": replace(NVIDIA, features=NVIDIA.features | {"clmad"}),
    "other-gpu": ir.Target(gpu=True, threads=256, shared_size=64 << 10),
}


def cases():
    """Every variant runs for one x86, one Arm and one GPU target. The other targets get a sample without --slow."""
    for name, (label, target) in product(kernels(), TARGETS.items()):
        if name not in (CPU_ONLY if target.gpu else GPU_ONLY):
            variants, stride = variants_of(name, target.gpu), 1 if label in ("avx2", "arm", "nvidia") else 13
            yield pytest.param(name, target, variants[::stride], id=f"{name}-{label}")
            if variants[::stride] != variants:
                yield pytest.param(name, target, variants, id=f"{name}-{label}-all", marks=pytest.mark.slow)


@pytest.mark.parametrize(("name", "target", "variants"), list(cases()))
def test_no_kernel_leaks(name, target, variants):
    for variant in variants:
        assert leaks(ir.trace(kernels()[name], target, *variant)) == [], variant


@pytest.mark.parametrize("kib", [48, 64, 99, 163])
@pytest.mark.parametrize("name", ["cipher_blocks", "gcm_chunks", "gcm_segments"])
def test_no_layout_of_the_tables_leaks(name, kib):
    for variant in (each for each in variants_of(name) if "des" not in getattr(each[0], "name", "")):
        program = ir.trace(kernels()[name], replace(NVIDIA, shared_size=kib << 10), *variant)
        assert leaks(program) == [] and program.shared_size <= kib << 10, variant


def test_the_search_for_kernels_finds_all_that_are_listed():
    assert {*VARIANTS, *CPU_ONLY, "blake3_tiles", "check_utf8"} <= kernels().keys()


def branches_on_a_key(keys, data, verdicts):
    with ir.when(keys.load(0) & 1 == 0):
        data.store(0, ir.word(0))


def loops_as_often_as_the_data_says(keys, data, verdicts):
    for i in ir.loop(0, data.load(0)):
        data.store(4, i)


def repeats_until_a_key_says_stop(keys, data, verdicts):
    count = ir.Variable(ir.word(0))
    for value in ir.while_below(count, ir.word(9)):
        count.value = value + keys.load(0)


def looks_up_a_plain_table(keys, data, verdicts):
    data.store(0, ir.table(range(256)).load(4 * ((data.load(0) ^ keys.load(0)) & 255)))


def looks_up_shared_memory_that_is_not_banked(keys, data, verdicts):
    data.store(0, ir.shared(1024).load(keys.load(0) & 1020))


def stores_at_a_secret_place_in_a_banked_table(keys, data, verdicts):
    ir.shared(1024, "banked").store(keys.load(0) & 1020, ir.word(0))


def slices_at_a_secret_place(keys, data, verdicts):
    data.store(0, data.slice(keys.load(0), 4).load(0))


def computes_an_address(keys, data, verdicts):
    data.store(0, ir.memory_at(data.address(keys.load(0)), 4).load(0))


def divides_by_a_key(keys, data, verdicts):
    data.store(0, verdicts.load(0) % keys.load(0))


def publishes_a_key(keys, data, verdicts):
    verdicts.store(0, keys.load(0))


def passes_a_key_through_memory(keys, data, verdicts):
    scratch = ir.private(4)
    scratch.store(0, keys.load(0))
    data.store(scratch.load(0), ir.word(0))


def leaks_two_turns_later(keys, data, verdicts):
    older, old = ir.Variable(ir.word(0)), ir.Variable(ir.word(0))
    for _ in ir.loop(0, 3):
        data.store(older.value, ir.word(0))
        older.value = old.value
        old.value = keys.load(0)


def leaks_the_result_of_a_banked_lookup(keys, data, verdicts):
    data.store(banked_lookup(keys.load(0) & 255), ir.word(0))


def selects_on_a_key(keys, data, verdicts):
    data.store(0, ir.select(keys.load(0) == 0, data.load(0), data.load(4)))


def takes_the_lesser_of_two_secrets(keys, data, verdicts):
    data.store(0, ir.minimum(keys.load(0), data.load(0)))


def banked_lookup(index, row=128, column=lambda thread: 4 * (thread & 31), lanes=1):
    return ir.shared(1 << 16, "banked").load(index * row + column(ir.thread()), 32, lanes)


def leaks_in(body, target=NVIDIA):
    def kernel(target, /, data: Pointer, verdicts: Public, keys: Keys):
        body(keys, data, verdicts)

    return leaks(ir.trace(kernel, target))


@pytest.mark.parametrize(
    ("body", "finding"),
    [
        (branches_on_a_key, "decides when"),
        (loops_as_often_as_the_data_says, "decides loop"),
        (repeats_until_a_key_says_stop, "decides while_below"),
        (looks_up_a_plain_table, "address of load"),
        (looks_up_shared_memory_that_is_not_banked, "address of load"),
        (stores_at_a_secret_place_in_a_banked_table, "address of store"),
        (slices_at_a_secret_place, "address of load"),
        (computes_an_address, "address of load"),
        (divides_by_a_key, "decides rem"),
        (publishes_a_key, "public memory"),
        (passes_a_key_through_memory, "address of store"),
        (leaks_two_turns_later, "address of store"),
        (leaks_the_result_of_a_banked_lookup, "address of store"),
        (selects_on_a_key, "decides select"),
        (takes_the_lesser_of_two_secrets, "decides select"),
    ],
)
def test_a_leaky_kernel_is_caught(body, finding):
    (found,) = leaks_in(body)
    assert finding in found


@pytest.mark.parametrize(
    "layout",
    [
        {"row": 4, "column": lambda thread: 0},
        {"row": 64},
        {"row": 132},
        {"column": lambda thread: 0},
        {"column": lambda thread: 4 * (thread & 15)},
        {"column": lambda thread: 8 * (thread & 31)},
        {"column": lambda thread: 4 * (thread >> 5)},
        {"column": lambda thread: 16 * (thread & 3), "lanes": 4},
    ],
)
def test_a_table_is_not_banked_just_because_it_says_so(layout):
    (found,) = leaks_in(lambda keys, data, verdicts: data.store(0, banked_lookup(keys.load(0) & 255, **layout)))
    assert "meet in a bank" in found


@pytest.mark.parametrize("target", ["plain", "other-gpu"])
def test_only_a_device_with_banks_may_look_up_a_secret(target):
    (found,) = leaks_in(lambda keys, data, verdicts: data.store(0, banked_lookup(keys.load(0))), TARGETS[target])
    assert "address of load" in found


def test_no_byte_of_an_inline_string_is_taken_for_public(monkeypatch):
    """Arrow keeps a string of up to 12 bytes in its view, where a longer one has its buffer's number."""
    monkeypatch.setattr(views, "reveal", lambda word: word if word.op is Op.SELECT else ir.reveal(word))
    assert any("address of load" in each for each in leaks(ir.trace(views.view_bounds, TARGETS["plain"])))


def test_the_bits_that_are_taken_to_be_known_are_so():
    """Random expressions of a secret and a thread's number, traced and then worked out on ints."""
    source = random.Random(0)
    binary = [operator.and_, operator.or_, operator.xor, operator.add, operator.mul]

    def expression(depth):
        if not depth:
            number = source.choice([128, 4, 31, 255, source.getrandbits(32)])
            return source.choice([lambda s, t: s, lambda s, t: t, lambda s, t: s * 0 + number])
        x, y, count, selector = expression(depth - 1), expression(depth - 1), *map(source.getrandbits, (4, 16))
        op = source.choice([
            *binary, lambda a, b: a << count, lambda a, b: a >> count, lambda a, b: ir.pick_bytes(a, b, selector),
            lambda a, b: ir.select((a & 1) == 0, a, b), lambda a, b: ir.dot_bytes(a, selector << count & 0xF0C080F8, b),
        ])  # fmt: skip
        return lambda s, t: op(x(s, t), y(s, t)) & 0xFFFFFFFF

    informative = 0
    for formula in [expression(3) for _ in range(300)]:
        traced = []
        leaks_in(lambda keys, data, verdicts: traced.append(formula(keys.load(0), ir.thread())))  # noqa: B023
        for thread, bits in enumerate(Warp()._lanes(traced[0])[0]):
            value = formula(source.getrandbits(32), thread + 32 * source.randrange(32))
            assert value & bits.known == bits.ones and not bits.ones & bits.zeros
        informative += bits.known != 0
    assert informative > 100


def test_verdicts_lengths_and_banked_lookups_are_allowed():
    def body(keys, data, verdicts):
        entry = banked_lookup(keys.load(0) & 255)
        data.store(0, banked_lookup(entry & 255, 256, lambda thread: 16 * (thread & 7), lanes=4))
        for at in ir.loop(0, data.size, 4):
            with ir.when(ir.reveal(data.load(at) != entry)):
                verdicts.store(verdicts.load(0), ir.word(1))

    assert leaks_in(body) == []
