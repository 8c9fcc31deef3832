"""Threads, forks, exhausted memory, long runs and missing packages."""

import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanecrypt as lc
import references
from lanecrypt import hazmat
from lanecrypt._runtime import CPU, find
from lanecrypt._runtime.backends.cuda_driver import check, driver
from processes import python
from samples import messages_of, noise

MIB = 1 << 20


def exercise(device, seed, size):
    """A call of each kind, with a key and data of its own."""
    key, iv, data = noise(16, seed), noise(16, (seed, "iv")), noise(size, seed)
    expected = references.encrypt(data, "aes-128-ctr", key, iv)
    assert hazmat.encrypt(data, "aes-128-ctr", key, iv=iv, device=device) == expected
    rows = messages_of(range(60), seed)
    assert lc.digest_rows(rows, "sha256", device=device) == references.digests(rows, "sha256")
    assert lc.digest(data, "blake3", device=device) == references.digest(data, "blake3")


def at_once(task, count):
    barrier = threading.Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda i: (barrier.wait(), task(i))[1], range(count)))


def test_many_threads(device_name):
    large = 300_000 if device_name == "opencl" else 3 * MIB
    at_once(lambda i: [exercise(device_name, 3 * i + j, size) for j, size in enumerate((100, large, 5000))], 12)


def test_many_threads_that_need_the_same_new_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("LANECRYPT_CACHE", str(tmp_path))
    device = CPU.restricted()
    at_once(lambda i: exercise(device, i, 1000), 8)


def test_one_hasher_fed_by_many_threads():
    hasher, piece = lc.hasher("blake3"), noise(70_001)
    at_once(lambda _: [hasher.update(piece) for _ in range(10)], 8)
    assert hasher.digest() == references.digest(piece * 80, "blake3")


FORKING = """
    import hashlib, os, signal, sys, threading
    import numpy as np
    import lanecrypt as lc

    rows = np.arange(8 << 20, dtype=np.uint8).reshape(-1, 64)

    def work(device, name="sha256"):
        assert lc.digest_rows(rows, name, device=device)[-1].tobytes() == hashlib.new(name, rows[-1]).digest()

    def in_a_child(task):
        if not (child := os.fork()):
            signal.alarm(100)
            task()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
"""


def test_the_cpu_works_after_a_fork_from_a_busy_process(tmp_path):
    program = """
    work("cpu")
    busy = threading.Thread(target=lambda: [work("cpu", name) for name in ("sha1", "sha256", "sha256")])
    busy.start()
    for name in "sha256", "md5":
        in_a_child(lambda: work("cpu", name))
    busy.join()
    """
    python(FORKING + program, LANECRYPT_CACHE=str(tmp_path))


@pytest.mark.parametrize("device_name", ["opencl", "cuda"], indirect=True)
def test_a_gpu_explains_itself_after_a_fork(device_name):
    program = """
    def child():
        work("cpu")
        work(None)
        try:
            work(sys.argv[1])
        except lc.DeviceError as error:
            print(error, flush=True)

    work(sys.argv[1])
    in_a_child(child)
    work(sys.argv[1])
    """
    message = python(FORKING + program, device_name)
    assert "forked" in message and "spawn" in message


def test_a_fork_before_any_use_leaves_each_device_usable(device_name):
    python(FORKING + "    in_a_child(lambda: work(sys.argv[1]))", device_name)


def test_more_memory_than_a_gpu_has(cuda):
    with pytest.raises(lc.DeviceError, match="out of memory"), find(cuda).queue() as queue:
        queue.scratch(1 << 42)
    exercise(cuda, 0, 3 * MIB)


@pytest.mark.slow
def test_a_full_gpu(cuda):
    """It takes all of the card, so no other test can run beside it."""
    exercise(cuda, 0, 1000)
    cu, taken = driver(), []
    with find(cuda).queue():
        try:
            for size in 1 << 30, 32 * MIB, 2 * MIB:
                while not (reply := cu.cuMemAlloc(size))[0]:
                    taken.append(reply[1])
            try:
                exercise(cuda, 1, 200 * MIB)
            except lc.DeviceError as error:
                assert "out of memory" in str(error)
        finally:
            for address in taken:
                check(cu.cuMemFree(address))
    exercise(cuda, 2, 200 * MIB)


@pytest.mark.parametrize("device_name", ["opencl", "cuda"], indirect=True)
def test_running_out_of_memory_at_each_step_of_a_call(device_name, monkeypatch):
    device, rows = find(device_name), messages_of(range(60))
    expected = references.digests(rows, "sha256")
    assert lc.digest_rows(rows, "sha256", device=device) == expected
    kind = type(device.new_queue())
    allocate, free, live, allowed = kind.allocate, kind.free, set(), 0

    def scarce(queue, size):
        if len(live) >= allowed:
            raise lc.DeviceError("out of memory")
        memory = allocate(queue, size)
        live.add(memory.address)
        return memory

    monkeypatch.setattr(kind, "allocate", scarce)
    monkeypatch.setattr(kind, "free", lambda queue, memory: (live.remove(memory.address), free(queue, memory)))
    while True:
        try:
            assert lc.digest_rows(rows, "sha256", device=device) == expected
            break
        except lc.DeviceError:
            allowed += 1
            assert allowed < 20
        finally:
            assert not live
    assert allowed > 0


def device_memory_in_use(name):
    """Our own allocations only, since other tests may share the card."""
    device = find(name)
    if name == "cuda":
        with device.queue() as queue:
            queue.wait()
            used = driver().CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
            return int(check(driver().cuMemPoolGetAttribute(device.pool, used)))
    return len(device.buffers) if name == "opencl" else 0


def resident_set():
    with open("/proc/self/statm") as fields:
        return int(fields.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_ten_thousand_calls_leak_nothing(device_name):
    key, data, rows = noise(16), noise(20_000), messages_of(range(10))
    forged = lc.encrypt(data, key)[:-1]

    def calls(count):
        for _ in range(count // 5):
            hazmat.encrypt(data, "aes-128-ctr", key, iv=key, device=device_name)
            lc.digest_rows(rows, "sha256", device=device_name)
            lc.hasher("blake3", device=device_name).update(data)
            lc.digest(data, "blake3", device=device_name)
            with pytest.raises(lc.AuthenticationError):
                lc.decrypt(forged, key[::-1], device=device_name)
        gc.collect()
        return np.array([resident_set(), sys.getallocatedblocks(), device_memory_in_use(device_name)])

    before = calls(500)
    host_bytes, objects, on_device = calls(2000 if device_name == "opencl" else 10_000) - before
    assert host_bytes < 8 * MIB and objects < 400 and on_device <= 0


def test_importing_touches_no_driver_and_starts_no_thread():
    program = """
    import sys, threading
    opened = []
    sys.addaudithook(lambda event, arguments: event == "ctypes.dlopen" and opened.append(str(arguments[0])))
    import lanecrypt, lanecrypt.hazmat
    heavy = "cuda cupy pyopencl llvmlite torch jax pyarrow pandas polars dask typer rich".split()
    print([name for name in heavy if name in sys.modules], [name for name in opened if "cuda" in name])
    print(threading.active_count())
    """
    assert python(program).split() == ["[]", "[]", "1"]


WITHOUT = """
    import ctypes, sys
    sys.modules.update(dict.fromkeys(sys.argv[1:]))
    import lanecrypt as lc

    def error_of(call):
        try:
            call()
        except (lc.Error, ImportError) as error:
            return error
"""


def test_without_pyopencl_the_error_names_the_extra():
    program = """
    assert not any(device.id.startswith("opencl") for device in lc.devices())
    print(error_of(lambda: lc.digest(b"", "sha256", device="opencl")))
    """
    assert "lanecrypt[opencl]" in python(WITHOUT + program, "pyopencl")


def test_with_a_driver_but_without_cuda_support_the_error_names_the_extra():
    program = """
    from lanecrypt._runtime.backends import cuda_compiler
    from lanecrypt._runtime.backends import cuda_driver
    cuda_driver._LIBRARY = None  # The program itself, which always loads.
    print(error_of(lambda: lc.digest(b"", "sha256", device="cuda")))
    print(error_of(cuda_compiler.compiler_version))
    print(error_of(lambda: cuda_compiler.compile_cubin("", "sm_90")))
    """
    messages = python(WITHOUT + program, "cuda", "cuda.bindings").splitlines()
    assert len(messages) == 3 and all("lanecrypt[cuda13]" in message for message in messages)


def test_without_pyarrow_the_error_names_the_extra():
    pytest.importorskip("pandas")
    program = """
    import pandas
    print(error_of(lambda: lc.digest_rows(pandas.Series(["a"], dtype=object), "sha256")))
    """
    assert "lanecrypt[columns]" in python(WITHOUT + program, "pyarrow")
