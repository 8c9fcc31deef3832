"""Signals, forks, exits and changing arguments in the middle of a call."""

import io
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import lanecrypt as lc
import references
from lanecrypt import hazmat
from lanecrypt._runtime import device as devices
from lanecrypt._runtime import threads
from pieces import use_pieces_of
from processes import python
from samples import flipped, noise

KEY = noise(32)


@pytest.fixture
def interrupt():
    """Call it on any thread, and a signal handler raises TimeoutError on the main one."""

    def throw(*_):
        raise TimeoutError

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread has signal handlers")
    before = signal.signal(signal.SIGUSR1, throw)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("signals", [1, 3])
def test_no_exception_of_a_signal_handler_leaves_a_thread_at_work(interrupt, signals, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    started, finished = threading.Event(), threading.Event()

    def task(turn):
        if threading.current_thread() is threading.main_thread():
            return started.wait(30)
        started.set()
        for _ in range(signals):
            time.sleep(0.05)
            interrupt()
        time.sleep(0.05)
        finished.set()

    with pytest.raises(TimeoutError):
        threads.in_parallel(task, 2)
    assert finished.is_set()


def test_an_interrupted_stream_leaves_a_true_start(interrupt, tmp_path, monkeypatch):
    class SlowFile(io.FileIO):
        def write(self, data):
            count = super().write(data)
            interrupt()
            time.sleep(5)
            return count

    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    use_pieces_of(monkeypatch, 2)
    plain = noise(200_000)
    (tmp_path / "in").write_bytes(references.seal(plain, KEY))
    with open(tmp_path / "in", "rb") as source, SlowFile(tmp_path / "out", "w") as sink, pytest.raises(TimeoutError):
        lc.decrypt_stream(source, sink, KEY)
    assert (tmp_path / "out").read_bytes() == plain[: 2 * 16384]


@pytest.mark.parametrize("helpers_come", [False, True])
def test_a_damaged_stream_leaves_every_piece_before_the_damage(helpers_come, tmp_path, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    if not helpers_come:
        monkeypatch.setattr(threads._Pool, "offer", lambda pool, job, helpers: None)
    use_pieces_of(monkeypatch, 2)
    plain = noise(200_000)
    (tmp_path / "in").write_bytes(flipped(references.seal(plain, KEY), 100_000))
    with (
        open(tmp_path / "in", "rb") as source,
        open(tmp_path / "out", "wb") as sink,
        pytest.raises(lc.AuthenticationError),
    ):
        lc.decrypt_stream(source, sink, KEY)
    assert (tmp_path / "out").read_bytes() == plain[: 6 * 16384]


def test_timeouts_during_threaded_calls_crash_nothing():
    program = """
    import contextlib, random, signal, time
    import lanecrypt as lc

    def throw(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, throw)
    data, key, chance = bytes(64 << 20), bytes(16), random.Random(0)
    for _ in range(2):
        start = time.perf_counter()
        lc.encrypt(data, key)
    seconds = time.perf_counter() - start
    for _ in range(100):
        with contextlib.suppress(TimeoutError):
            signal.setitimer(signal.ITIMER_REAL, seconds * chance.uniform(0.1, 0.9))
            lc.encrypt(data, key)
            time.sleep(1)
    print(lc.decrypt(lc.encrypt(data, key), key) == data)
    """
    assert python(program) == "True"


def test_each_turn_is_taken_once(monkeypatch):
    """Only a free-threaded interpreter can fail this."""
    monkeypatch.setattr(threads, "thread_count", lambda: 8)
    taken = []
    threads.in_parallel(taken.append, 200_000)
    assert sorted(taken) == list(range(200_000))


@pytest.mark.parametrize("name", ["blake3", "parsha256-t3-iv0", "sha256"])
def test_a_hasher_that_holds_part_of_an_update_refuses_to_go_on(name, monkeypatch):
    def fail(*arguments):
        raise KeyboardInterrupt

    device = lc._runtime.CPU.restricted()
    device.delegates = False
    hasher = lc.hasher(name, device=device)
    hasher.update(b"head")
    with pytest.raises(TypeError):
        hasher.update("text")
    earlier = hasher.copy()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(devices, "OBSERVERS", [lambda queue: setattr(queue, "launch", fail)])
        hasher.update(noise(600_000))
    for use in hasher.digest, hasher.hexdigest, hasher.copy, lambda: hasher.update(b""):
        with pytest.raises(lc.Error, match="interrupted"):
            use()
    assert earlier.digest() == references.digest(b"head", name)


FIRST_CALL = """
    import os, signal, sys, threading, time
    import lanecrypt as lc
    from lanecrypt import hazmat

    def call():
        lc.digest_rows([b"a"], "md5")
        options = {"cipher": "aes-128-ecb", "key": bytes(16), "padding": "pkcs7"}
        hazmat.decrypt(hazmat.encrypt(b"a", **options), **options)
        lc.encrypt(b"a", bytes(16))
"""


@pytest.mark.parametrize(
    "module", ["llvmlite.binding.targets", "platformdirs", "cryptography.hazmat.primitives.padding"]
)
def test_a_fork_while_another_thread_loads_a_library(module, tmp_path):
    program = """
    inside = threading.Event()

    def dawdle(event, arguments):
        if event == "exec" and sys.argv[1].replace(".", "/") in arguments[0].co_filename and not inside.is_set():
            inside.set()
            time.sleep(0.3)

    sys.addaudithook(dawdle)
    threading.Thread(target=call).start()
    assert inside.wait(60)
    if not (child := os.fork()):
        signal.alarm(30)
        call()
        os._exit(0)
    print(os.waitpid(child, 0)[1])
    """
    assert python(FIRST_CALL + program, module, LANECRYPT_CACHE=None, XDG_CACHE_HOME=str(tmp_path)) == "0"


@pytest.mark.parametrize(
    "call",
    [
        pytest.param("lc.encrypt(b'a', lc.age.Identity.generate())", marks=pytest.mark.slow_without_gpu),
        "lc.encrypt(b'a', bytes(16))",
        "hazmat.encrypt(b'a', cipher='aes-128-ctr', key=bytes(16), iv=bytes(16))",
    ],
)
def test_a_fork_while_openssl_sets_itself_up_on_another_thread(call):
    """The moment cannot be chosen, so many processes race their first call against forks."""
    program = f"""
    import os, signal, sys, threading
    import cryptography.hazmat.decrepit.ciphers.algorithms, cryptography.hazmat.primitives.ciphers.aead
    import lanecrypt as lc
    from lanecrypt import _runtime, hazmat

    _runtime.CPU.target  # Otherwise the forks would race with the loading of LLVM.

    def forked(work):
        if not (child := os.fork()):
            try:
                os._exit(work())
            finally:
                os._exit(1)
        return child

    def call():
        signal.alarm(30)
        {call}
        return 0

    def race():
        thread, children = threading.Thread(target=lambda: {call}), []
        thread.start()
        while thread.is_alive() and len(children) < 5:
            children.append(forked(call))
        return any([os.waitpid(child, 0)[1] for child in children])

    sys.setswitchinterval(1e-5)
    print(any(os.waitpid(forked(race), 0)[1] for _ in range(100)))
    """
    assert python(program) == "False"


def test_an_exit_waits_for_the_compiler_and_lets_no_other_build_begin(tmp_path):
    program = """
    from lanecrypt._runtime.backends.cpu import CpuDevice
    inside, compile = threading.Event(), CpuDevice.compile

    def slow(*arguments):
        inside.set()
        os.write(1, b"(")
        time.sleep(0.2)
        code = compile(*arguments)
        os.write(1, b")")
        return code

    CpuDevice.compile = slow
    names = "sha512", "sha384", "sha1", "md5", "sha256", "sha224"
    threading.Thread(target=lambda: [lc.digest_rows([b"a"], name) for name in names], daemon=True).start()
    inside.wait()
    """
    printed = python(FIRST_CALL + program, LANECRYPT_CACHE=str(tmp_path))
    assert printed and printed == "()" * printed.count("(")


def test_an_earlier_exit_handler_can_still_wait_for_a_thread_that_compiles(tmp_path):
    program = """
    import atexit, queue, threading
    asked, answered = queue.Queue(), queue.Queue()
    atexit.register(lambda: (asked.put(b"a"), print(answered.get(timeout=30))))
    import lanecrypt as lc
    serve = lambda: answered.put(lc.digest_rows([asked.get()], "md5", hex=True)[0])
    threading.Thread(target=serve, daemon=True).start()
    """
    assert python(program, LANECRYPT_CACHE=str(tmp_path)) == references.digest(b"a", "md5").hex()


@pytest.mark.parametrize("shrinking", ["rows", "iv", "key"])
def test_a_list_that_shrinks_during_a_call(shrinking, monkeypatch):
    lists = {role: [noise(16, (role, i)) for i in range(1000)] for role in ("rows", "iv", "key")}

    def shrink(queue):
        del lists[shrinking][10:]

    monkeypatch.setattr(devices, "OBSERVERS", [shrink])
    with pytest.raises(ValueError, match="there were 1000 rows"):
        hazmat.encrypt_rows(cipher="aes-128-cbc", **lists)


def test_a_list_that_grows_during_a_call_counts_as_it_was(monkeypatch):
    rows = [b"a"] * 3
    monkeypatch.setattr(devices, "OBSERVERS", [lambda queue: rows.append(b"b")])
    assert lc.digest_rows(rows, "md5") == references.digests([b"a"] * 3, "md5")


def test_offsets_that_shrank_since_the_ragged_was_made():
    offsets = np.arange(101)
    aad = lc.Ragged(bytes(100), offsets)
    offsets.resize(5, refcheck=False)
    with pytest.raises(ValueError, match="there were 100 rows"):
        lc.encrypt_rows([b"a"] * 100, KEY, aad=aad)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no FIFOs")
@pytest.mark.parametrize("load", [lc.load_metadata, lc.load_tensors])
def test_a_fifo_is_refused_without_waiting_for_a_writer(load, tmp_path, interrupt):
    os.mkfifo(tmp_path / "fifo")
    timer = threading.Timer(20, interrupt)
    timer.start()
    with pytest.raises(ValueError, match="regular file"):
        load(tmp_path / "fifo", KEY)
    timer.cancel()
