"""An Arm CPU on any Linux machine: kernels are cross-compiled, and each launch is a run of qemu-aarch64.

A launch copies the memory that its arguments name into a file, which the program maps, and copies back what
changed. So the public calls work as they do on the real CPU, except on rows that are given by their addresses.
"""

import ctypes
import shutil
import struct
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from conftest import missing
from lanecrypt._ir.llvm import print_llvm
from lanecrypt._ir.program import Target
from lanecrypt._runtime import Compiled
from lanecrypt._runtime.backends.cpu import CpuDevice

TARGET = Target(gpu=False, features=frozenset({"neon", "aes", "sha2"}), vector_bits=128)
_TRIPLE = "aarch64-unknown-linux-gnu"
_BASE, _PAGE = 1 << 32, 4096

# llvmlite assembles only for its own machine, so the system call is spelled in words: mov x8, x6; svc 0; ret.
_HARNESS = f"""
@syscall = constant [3 x i32] [i32 {0xAA0603E8}, i32 {0xD4000001}, i32 {0xD65F03C0}], section ".text.syscall", align 4

define void @_start() noreturn nounwind {{
  ; mmap(base, a gigabyte, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, standard input, 0)
  %arena = call ptr @syscall(i64 {_BASE}, i64 {1 << 30}, i64 3, i64 17, i64 0, i64 0, i64 222)
  %group = load i64, ptr %arena
  %parameters = getelementptr i64, ptr %arena, i64 1
  call void @kernel(ptr %parameters, i64 %group)
  ; exit(0)
  %never = call ptr @syscall(i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 93)
  unreachable
}}
"""


class ArmDevice(CpuDevice):
    id = "arm"
    name = "qemu-aarch64"
    delegates = addressable = False

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory(prefix="lanecrypt-arm-")
        self.lock = threading.Lock()

    def describe(self):
        return TARGET

    def _machine(self, program):
        flags = ",".join(f"+{name}" for name in sorted(self.target.features))
        return llvm.Target.from_triple(_TRIPLE).create_target_machine("generic", flags, opt=2, codemodel="small")

    def print(self, program):
        return print_llvm(program) + _HARNESS, f"{llvm.llvm_version_info} {_TRIPLE} {sorted(self.target.features)}"

    def compile(self, program, source):
        code, linked = Path(self.folder.name, "kernel.o"), Path(self.folder.name, "kernel")
        code.write_bytes(super().compile(program, source))
        subprocess.run(["ld.lld", "-static", code, "-o", linked], check=True)
        return linked.read_bytes()

    def load(self, program, code):
        with tempfile.NamedTemporaryFile(dir=self.folder.name, delete=False) as file:
            file.write(code)
        Path(file.name).chmod(0o700)
        pointers = [i for i, kind in enumerate(program.parameters) if kind != "scalar"]

        def launch(parameters, group):
            with self.lock:
                _run(file.name, list(struct.unpack(f"<{len(program.parameters)}Q", parameters)), pointers, group)

        return Compiled(program, launch)


def _run(executable, values, pointers, group):
    """A pointer is followed by its size. Arguments that overlap here overlap in the same way there."""
    spans = []
    for start, size in sorted(values[i : i + 2] for i in pointers if values[i]):
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], start + size)
        else:
            spans.append([start, start + size])
    arena, places, moved = bytearray(_PAGE), [], list(values)
    for start, stop in spans:
        arena += b"\xa5" * ((start - len(arena)) % _PAGE)
        places.append(len(arena))
        for i in pointers:
            if start <= values[i] <= stop:
                moved[i] = _BASE + len(arena) + values[i] - start
        arena += ctypes.string_at(start, stop - start) + b"\xa5" * 64
    struct.pack_into(f"<{1 + len(moved)}Q", arena, 0, group, *moved)
    with tempfile.TemporaryFile() as file:
        file.write(arena)
        file.flush()
        subprocess.run(["qemu-aarch64", "-cpu", "cortex-a72", executable], stdin=file, check=True, timeout=120)
        file.seek(0)
        after = file.read()
    for (start, stop), at in zip(spans, places, strict=True):
        span = slice(at, at + stop - start)
        if after[span] != arena[span]:
            ctypes.memmove(start, after[span], stop - start)
            arena[span] = after[span]
    assert after == arena, "the kernel wrote outside its arguments"


@cache
def device():
    for tool, package in ("qemu-aarch64", "qemu-user"), ("ld.lld", "lld"):
        if not shutil.which(tool):
            missing(tool, f"install {package}")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return ArmDevice()
