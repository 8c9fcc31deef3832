"""In no kernel does a branch or an address depend on a secret, the banked tables aside."""

from dataclasses import replace
from itertools import product

import pytest

import arm
from lanecrypt import _ir as ir
from lanecrypt._ir import Keys, Pointer, Public
from lanecrypt._ir.secrecy import leaks
from variants import CPU_ONLY, VARIANTS, kernels, variants_of

_AVX2 = frozenset({"aes", "pclmul", "vaes", "vpclmulqdq", "sha", "avx2"})
NVIDIA = ir.Target(gpu=True, features=frozenset({"ptx"}), threads=1024, shared_size=227 << 10)
TARGETS = {
    "plain": ir.Target(gpu=False, vector_bits=128),
    "avx2": ir.Target(gpu=False, features=_AVX2, vector_bits=256),
    "avx512": ir.Target(gpu=False, features=_AVX2 | {"avx512f", "avx512bw"}, vector_bits=512),
    "arm": arm.TARGET,
    "nvidia": NVIDIA,
    "other-gpu": ir.Target(gpu=True, threads=256, shared_size=64 << 10),
}


def cases():
    """Every variant runs for one x86, one Arm and one GPU target. The other targets get a sample without --slow."""
    for name, (label, target) in product(kernels(), TARGETS.items()):
        if not (target.gpu and name in CPU_ONLY):
            variants, stride = variants_of(name, target.gpu), 1 if label in ("avx2", "arm", "nvidia") else 13
            yield pytest.param(name, target, variants[::stride], id=f"{name}-{label}")
            if variants[::stride] != variants:
                yield pytest.param(name, target, variants, id=f"{name}-{label}-all", marks=pytest.mark.slow)


@pytest.mark.parametrize(("name", "target", "variants"), list(cases()))
def test_no_kernel_leaks(name, target, variants):
    for variant in variants:
        assert leaks(ir.trace(kernels()[name], target, *variant)) == [], variant


@pytest.mark.parametrize("kib", [48, 64, 99, 163])
@pytest.mark.parametrize("name", ["cipher_blocks", "gcm_chunks"])
def test_no_layout_of_the_tables_leaks(name, kib):
    for variant in (each for each in variants_of(name) if "des" not in each):
        program = ir.trace(kernels()[name], replace(NVIDIA, shared_size=kib << 10), *variant)
        assert leaks(program) == [] and program.shared_size <= kib << 10, variant


def test_the_search_for_kernels_finds_all_that_are_listed():
    assert {*VARIANTS, *CPU_ONLY, "blake3_tiles", "check_utf8"} <= kernels().keys()


@pytest.mark.parametrize("name", [name for name in kernels() if name not in CPU_ONLY])
def test_only_a_gpu_has_banked_tables(name):
    """A CPU's cache has no banks, so there the exception would hide a leak."""
    if name != "table_lookups":  # It measures a GPU, and sees no secret.
        program = ir.trace(kernels()[name], TARGETS["plain"], *variants_of(name)[0])
        assert not any(node.op == "shared" and node.detail[1] == "banked" for node in program.declarations)


def branches_on_a_key(keys, data, verdicts):
    with ir.when(keys.load(0) & 1 == 0):
        data.store(0, ir.word(0))


def loops_as_often_as_the_data_says(keys, data, verdicts):
    for i in ir.loop(0, data.load(0)):
        data.store(4, i)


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
    data.store(ir.shared(1024, "banked").load(keys.load(0) & 1020), ir.word(0))


def leaks_in(body):
    def kernel(target, /, data: Pointer, verdicts: Public, keys: Keys):
        body(keys, data, verdicts)

    return leaks(ir.trace(kernel, NVIDIA))


@pytest.mark.parametrize(
    ("body", "finding"),
    [
        (branches_on_a_key, "decides when"),
        (loops_as_often_as_the_data_says, "decides loop"),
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
    ],
)
def test_a_leaky_kernel_is_caught(body, finding):
    (found,) = leaks_in(body)
    assert finding in found


def test_verdicts_lengths_and_banked_lookups_are_allowed():
    def body(keys, data, verdicts):
        entry = ir.shared(1024, "banked").load(keys.load(0) & 1020)
        for at in ir.loop(0, data.size, 4):
            with ir.when(ir.reveal(data.load(at) != entry)):
                verdicts.store(verdicts.load(0), ir.word(1))

    assert leaks_in(body) == []
