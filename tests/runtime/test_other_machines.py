"""Machines that the suite does not run on, through cross-compiling or a stand-in."""

import ctypes
import platform
import sys
from types import SimpleNamespace

import llvmlite.binding as llvm
import numpy as np
import pytest

import lanecrypt as lc
import references
from array_libraries import in_libraries
from lanecrypt import _runtime, hazmat
from lanecrypt._algorithms.gcm import kernels as gcm
from lanecrypt._cli import main
from lanecrypt._ir.trace import trace
from lanecrypt._runtime import environment, placement, threads
from lanecrypt._runtime.backends import cpu, cuda_compiler
from lanecrypt._runtime.backends.cuda import CudaDevice
from processes import python
from samples import matrix, noise

_FROM_WINDOWS = """
define void @enter(ptr %kernel, ptr %parameters, i64 %group) {
  call win64cc void %kernel(ptr %parameters, i64 %group)
  ret void
}
define void @__chkstk() naked {
  call void asm sideeffect "ret", ""()
  unreachable
}
"""


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it runs x86-64 code as ELF")
def test_kernels_with_large_frames_as_windows_builds_and_calls_them(tmp_path, monkeypatch):
    """LLVM gives them Windows's own stack probe, __chkstk. A stack on Linux needs none, so here it does nothing."""
    lc.digest(b"", "blake3")
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_FROM_WINDOWS), machine)
    engine.finalize_object()
    llvm.add_symbol("__chkstk", engine.get_function_address("__chkstk"))
    enter = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint64)(
        engine.get_function_address("enter")
    )
    monkeypatch.setattr(llvm, "get_process_triple", lambda: "x86_64-pc-windows-msvc-elf")
    monkeypatch.setattr(cpu, "_ENTRY", lambda address: lambda parameters, group: enter(address, parameters, group))
    monkeypatch.setenv("LANECRYPT_CACHE", str(tmp_path))
    device, probed = _runtime.CPU.restricted(), []

    def compile_and_look(program, source):
        code = _runtime.CPU.compile(program, source)
        assert b"inline-asm" not in code
        probed.append(b"__chkstk" in code)
        return code

    device.compile, data, key = compile_and_look, noise(50_000), noise(24)
    assert lc.digest(data, "blake3", device=device) == references.digest(data, "blake3")
    assert hazmat.encrypt(data, "des-ede3-ecb", key, device=device) == references.encrypt(data, "des-ede3-ecb", key)
    assert probed == [True, True]


@pytest.mark.parametrize(
    ("triple", "reported", "instructions"),
    [
        ("arm64-apple-darwin24.0.0", {}, True),
        ("aarch64-pc-windows-msvc", {"aes": True, "sha2": True}, True),
        ("aarch64-unknown-linux-gnu", {"neon": True}, False),
    ],
)
def test_arms_instructions_are_used_where_llvm_says_little(triple, reported, instructions, monkeypatch):
    monkeypatch.setattr(llvm, "get_process_triple", lambda: triple)
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: reported)
    monkeypatch.setattr(cpu, "_host_features", cpu._host_features.__wrapped__.__wrapped__)
    device = cpu.CpuDevice()
    source, compiler = device.print(trace(gcm.gcm_chunks, device.target, 16))
    assert "+neon" in compiler
    assert ("crypto.aese" in source, "pmull64" in source, "+aes" in compiler) == (instructions,) * 3


@pytest.mark.parametrize(
    ("capability", "compiler", "driver", "complaint"),
    [
        (90, 13, 13000, None),
        (70, 12, 13000, None),
        (70, 13, 13000, r"sm_70; install 'lanecrypt\[cuda12\]'"),
        (61, 12, 12080, "need sm_70 or later"),
        (130, 13, 13000, "upgrade NVRTC"),
        (90, 13, 12080, "too new for this driver"),
    ],
)
def test_a_card_that_nvrtc_cannot_serve(capability, compiler, driver, complaint, monkeypatch):
    """It is not listed, is not sent host data, and says why when it is named."""
    known = [75, 80, 90, 120] if compiler == 13 else [50, 61, 70, 75, 80, 90]
    nvrtc = SimpleNamespace(nvrtcVersion=lambda: (0, compiler, 0), nvrtcGetSupportedArchs=lambda: (0, known))
    card = object.__new__(CudaDevice)
    vars(card).update(id="cuda:0", name="a card", architecture=f"sm_{capability}")
    monkeypatch.setattr(cuda_compiler, "_nvrtc", lambda: nvrtc)
    monkeypatch.setattr(
        _runtime.backends.cuda, "driver", lambda: SimpleNamespace(cuDriverGetVersion=lambda: (0, driver))
    )
    monkeypatch.setattr(_runtime, "BACK_ENDS", {"cuda": lambda: [card]})
    assert len(lc.devices()) == (complaint is None)
    if complaint:
        monkeypatch.setattr(placement, "ordinal_in_use", lambda: 0)
        monkeypatch.setattr(placement, "cuda_device", lambda ordinal: card)
        assert placement.place(None, _runtime.NOTHING, work=1 << 40) is _runtime.CPU
        with pytest.raises(lc.DeviceError, match=complaint):
            card.print(None)


@pytest.mark.parametrize(
    ("major", "doubles", "compiler", "ghash"),
    [
        (9, 2, (13, 3), "clmad"),
        (8, 2, (14, 0), "clmad"),
        (
            9,
            2,
            (13, 2),
            "banked tables (clmad is faster: install lanecrypt[cuda13] with nvidia-cuda-nvrtc 13.3 or later)",
        ),
        (12, 64, (13, 5), "banked tables"),
        (7, 2, (13, 5), "banked tables"),
    ],
)
def test_devices_says_which_ghash_a_card_gets(major, doubles, compiler, ghash, monkeypatch, capsys):
    attributes = {
        "COMPUTE_CAPABILITY_MAJOR": major, "COMPUTE_CAPABILITY_MINOR": 0, "MAX_THREADS_PER_BLOCK": 1024,
        "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": doubles, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 << 10,
    }  # fmt: skip
    card = object.__new__(CudaDevice)
    vars(card).update(id="cuda:0", name="a card", attribute=attributes.get, check_usable=lambda: None)
    monkeypatch.setattr(cuda_compiler, "_nvrtc", lambda: SimpleNamespace(nvrtcVersion=lambda: (0, *compiler)))
    monkeypatch.setitem(_runtime.BACK_ENDS, "cuda", lambda: [card])
    assert main(["devices"]) == 0
    assert f"AES: banked tables beside bitsliced warps; GHASH: {ghash}\n" in capsys.readouterr().out


@pytest.mark.parametrize(("absent", "used"), [("cuda.core", "cuda:0"), ("cuda.bindings.nvrtc", "cpu")])
def test_host_data_goes_to_a_gpu_only_if_that_can_compile(cuda, absent, used, tmp_path):
    program = """
    import hashlib, sys
    sys.modules[sys.argv[1]] = None
    import numpy as np
    import lanecrypt as lc, lanecrypt._runtime

    with lc._runtime.find("cuda").queue():
        pass
    chosen = []
    lc._runtime.device.OBSERVERS.append(lambda queue: chosen.append(queue.device.id))
    rows = np.zeros((2_000_000, 32), np.uint8)
    assert lc.digest_rows(rows, "sha512")[-1].tobytes() == hashlib.sha512(rows[-1]).digest()
    print(chosen[0])
    """
    assert python(program, absent, LANECRYPT_CACHE=str(tmp_path), LANECRYPT_THREADS="1") == used


def test_a_rocm_tensor_is_not_taken_for_a_cuda_one(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")

    class OnRocm(torch.Tensor):
        device = torch.device("cuda", 7)

    monkeypatch.setattr(torch.version, "hip", "6.4")
    with pytest.raises(TypeError, match=r"built for ROCm.*\.cpu\(\)"):
        lc.digest(torch.zeros(4).as_subclass(OnRocm), "blake3")
    lc.save_tensors({"a": torch.zeros(4)}, tmp_path / "file", bytes(16))
    with pytest.raises(lc.DeviceError, match="ROCm"):
        lc.load_tensors(tmp_path / "file", bytes(16), framework="torch", to="cuda")


@in_libraries(["cuda-cupy"])
def test_nor_is_a_rocm_array_of_cupys(library, monkeypatch):
    array = library.put(matrix(2, 2))
    monkeypatch.setattr(library.cupy.cuda.runtime, "is_hip", True)
    with pytest.raises(TypeError, match="built for ROCm"):
        lc.digest(array, "blake3")


@in_libraries(["jax"])
def test_a_rocm_array_of_jaxs_goes_through_the_host(library, monkeypatch):
    array = library.put(np.arange(10, dtype=np.uint8))
    rocm = SimpleNamespace(id=0, platform="gpu", client=SimpleNamespace(platform_version="PJRT C API\nrocm 60400"))
    monkeypatch.setattr(type(array), "devices", lambda array: [rocm])
    assert lc.digest(array, "blake3") == references.digest(bytes(range(10)), "blake3")


@pytest.mark.parametrize(
    ("membership", "files", "count"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "12800000 100000"}, 64),
        ("0::/pod/job", {"pod/cpu.max": "400000 100000", "pod/job/cpu.max": "800000 100000"}, 4),
        ("3:cpu,cpuacct:/docker/1", {"cpu,cpuacct/cpu.cfs_quota_us": "200", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        (None, {}, 64),
    ],
)
def test_threads_keep_within_a_containers_quota(membership, files, count, tmp_path, monkeypatch):
    for name, text in (files | ({"cgroup": f"4:memory:/other\n{membership}"} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(environment, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(environment, "_GROUPS", tmp_path)
    monkeypatch.setattr(environment, "_quota", environment._quota.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.delenv("LANECRYPT_THREADS", raising=False)
    assert threads.thread_count() == count
