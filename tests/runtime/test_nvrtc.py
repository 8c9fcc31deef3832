"""NVRTC builds every GPU kernel for an old card, a current one and a new one. This needs no GPU."""

import pytest

import lanecrypt as lc
import random_programs
import whole_ir as ir
from lanecrypt._algorithms.des.cipher import DES
from lanecrypt._ir.c import CUDA, print_c
from lanecrypt._runtime.backends.cuda_compiler import compile_cubin, compiler_version, knows_clmad
from variants import CPU_ONLY, kernels, variants_of

SHARED_KIB = {"sm_75": 64, "sm_90": 227, "sm_120": 99}
_DES = DES[0], "ecb", False, False


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.slow_without_gpu] * (name != "sm_75")) for name in SHARED_KIB]
)
def architecture(request):
    try:
        compiler_version()
    except lc.DeviceError as error:
        pytest.skip(str(error))
    return request.param


def build(kernel, architecture, *variant):
    room = SHARED_KIB[architecture] << 10
    features = {"ptx", "banks", "clmad"} if architecture == "sm_90" and knows_clmad() else {"ptx", "banks"}
    program = ir.trace(kernel, ir.Target(True, frozenset(features), threads=1024, shared_size=room), *variant)
    assert program.shared_size <= room
    cubin = compile_cubin(print_c(program, CUDA), architecture)
    assert cubin.startswith(b"\x7fELF") and f"lanecrypt_{program.name}".encode() in cubin
    return program


def cases():
    for name in sorted(kernels().keys() - CPU_ONLY):
        for i, variant in enumerate(variants_of(name)):
            label = "-".join(str(getattr(part, "name", part)) for part in (name, *variant))
            yield pytest.param(name, variant, id=label, marks=[] if i == 0 or variant == _DES else pytest.mark.slow)


@pytest.mark.parametrize(("name", "variant"), list(cases()))
def test_each_kernel_compiles(architecture, name, variant):
    build(kernels()[name], architecture, *variant)


@pytest.mark.parametrize("architecture", ["sm_90"], indirect=True)
def test_clmad_compiles_wherever_it_is_taken_to_be_known(architecture):
    if not knows_clmad():
        pytest.skip(f"{compiler_version()} has no clmad")
    assert "clmad.hi.u64" in print_c(build(kernels()["gcm_chunks"], architecture, 32), CUDA)


@pytest.mark.slow
def test_a_random_program_compiles(architecture):
    build(random_programs.kernel_of(random_programs.Generator(0)), architecture)


def test_a_compiler_error_is_a_device_error(architecture):
    with pytest.raises(lc.DeviceError, match=f"could not build a kernel for {architecture}"):
        compile_cubin("this is not C", architecture)
