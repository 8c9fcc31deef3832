"""The CPU back end: LLVM IR, built by llvmlite and run on threads."""

from __future__ import annotations

import ctypes
import platform
from functools import partial
from typing import Any

from ..._first_use import once, once_property
from ..._ir.llvm import print_llvm
from ..._ir.program import Program, Target
from .. import threads
from ..device import Compiled, Device
from ..memory import Memory, new_memory, with_cleanup
from ..queue import Queue

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_uint64)
_LONGEST_SHARE = 1 << 26
"""Python answers Ctrl-C only between shares."""
_SHORT_SHARE, _MOST_TURNS = 4 << 20, 4
"""Threads take shares as they come free, which evens out a slow one. But each turn needs the interpreter's lock."""


@once
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm


@once
def _host_features() -> dict[str, bool]:
    """On Arm, LLVM may leave out NEON, which all have. On Apple's it may report nothing, and all have these."""
    triple = _llvm().get_process_triple()
    arm = ["neon", "aes", "sha2"] if "-apple-" in triple else ["neon"]
    certain = arm if triple.startswith(("aarch64", "arm64")) else []
    return {**_llvm().get_host_cpu_features(), **dict.fromkeys(certain, True)}


class CpuDevice(Device):
    id = "cpu"
    space = None
    delegates = True

    def __init__(self) -> None:
        super().__init__()
        self.host = self

    @once_property
    def name(self) -> str:
        try:
            with open("/proc/cpuinfo") as lines:
                return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
        except (OSError, StopIteration):
            return platform.processor() or platform.machine()

    def describe(self) -> Target:
        features = frozenset(name for name, present in _host_features().items() if present)
        bits = 512 if "avx512bw" in features else 256 if "avx2" in features else 128
        return Target(gpu=False, features=features, vector_bits=bits)

    def _flags(self, program: Program) -> str:
        known = sorted(_host_features().keys() | self.target.features)
        present = [f"+{name}" for name in known if name in self.target.features]
        absent = [f"-{name}" for name in known if name not in self.target.features]
        # Intel stalls on every switch between wide AVX registers and the SSE-only SHA instructions.
        return ",".join(present + absent + (["-avx"] if program.narrow and "avx" in known else []))

    def _machine(self, program: Program) -> Any:
        llvm = _llvm()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        return target.create_target_machine(llvm.get_host_cpu_name(), self._flags(program), opt=2, jit=True)

    def print(self, program: Program) -> tuple[str, str]:
        llvm = _llvm()
        triple = llvm.get_process_triple()
        compiler = f"{llvm.llvm_version_info} {triple} {llvm.get_host_cpu_name()}"
        return print_llvm(program, windows="windows" in triple), f"{compiler} {self._flags(program)}"

    def compile(self, program: Program, source: str) -> bytes:
        module = _llvm().parse_assembly(source)
        module.verify()
        return bytes(self._machine(program).emit_object(module))

    def load(self, program: Program, code: bytes) -> Compiled:
        llvm = _llvm()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._machine(program))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        entry: Any = _ENTRY(engine.get_function_address("kernel"))
        entry.engine = engine
        return Compiled(program, entry)

    def new_queue(self) -> Queue:
        return CpuQueue(self)

    def keep(self, size: int) -> Memory:
        return with_cleanup(new_memory(size), threads.fill)


class CpuQueue(Queue):
    @property
    def host(self) -> Queue:  # type: ignore[override]
        return self

    def mailbox(self, size: int) -> Memory:
        self._scratch.append(memory := new_memory(size))  # So little comes as zeros.
        return memory

    def launch(self, kernel: Compiled, amount: int, work: int, values: tuple[int, ...], owners: object) -> None:
        items, work = -(-amount // kernel.unit), max(work, self.least_work)
        count = 1 if work < 2 * threads.GRAIN or items < 2 else threads.thread_count()
        if count == 1 and work < 2 * _LONGEST_SHARE:
            kernel.handle(kernel.layout.pack(0, items, items, *values), 0)
            return
        turns = min(max(work // (count * _SHORT_SHARE), 1), _MOST_TURNS)
        shares = min(work // threads.GRAIN, max(count * turns, work // _LONGEST_SHARE))
        share = -(-items // shares)
        block = kernel.layout.pack(0, items, share, *values)
        threads.in_parallel(partial(_run_share, kernel, block, owners), -(-items // share))

    def allocate(self, size: int) -> Memory:
        return new_memory(size)

    def fill(self, target: Memory, byte: int = 0) -> None:
        threads.fill(target, byte)

    def transfer(self, target: Memory, source: Memory) -> None:
        threads.copy(target, source)


def _run_share(kernel: Compiled, block: bytes, owners: object, group: int) -> None:
    kernel.handle(block, group)


CPU = CpuDevice()
HOST = CpuQueue(CPU)
"""The `host` of every GPU's queues."""
