"""What takes a real process: signals, full disks, closed pipes, terminals and memory."""

import contextlib
import hashlib
import hmac
import os
import pty
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import commands
import lanecrypt as lc
from commands import LANECRYPT, Result
from lanecrypt._cli import common
from real_age import ALICE

run = commands.run
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and accounting")

MIB = 1 << 20
ENCRYPT = "encrypt --key-file key"


@pytest.fixture(autouse=True)
def files(run):
    Path("key").write_text("ab" * 32)
    Path("data").write_bytes(bytes(3 * MIB))
    Path("out").write_text("earlier")
    Path("small").write_text("little")
    lc.encrypt(b"", bytes(32))  # Fills the kernel cache.


def spawn(line, **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*LANECRYPT, *line.split()], **streams | options)


def finish(process, given=None):
    with process:
        try:
            out, err = process.communicate(given, timeout=120)
        finally:
            process.kill()
    return Result(process.returncode, out, err)


def hear_interrupts():
    """A test run in the background inherits SIGINT as ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def assert_untouched():
    assert Path("out").read_text() == "earlier" and Path("data").read_bytes() == bytes(3 * MIB)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_the_earlier_output(number):
    process = spawn(f"{ENCRYPT} -o out", stdin=subprocess.PIPE, preexec_fn=hear_interrupts)
    process.stdin.write(bytes(40 * MIB))  # This returns only once most of it is encrypted.
    process.stdin.flush()
    assert_untouched()
    process.send_signal(number)
    process.wait(60)
    result = finish(process)
    assert_untouched()
    if number != signal.SIGKILL:
        assert result == (130, b"", b"lanecrypt: interrupted\n")
        assert sorted(os.listdir()) == ["data", "key", "out", "small"]


def test_ctrl_c_stops_the_threads_of_sum():
    with open("huge", "wb") as file:
        file.truncate(1 << 40)
    process = spawn("sum key huge huge", preexec_fn=hear_interrupts)
    first = process.stdout.readline()
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    result = finish(process)
    os.unlink("huge")
    assert first.endswith(b"  key\n") and result == (130, b"", b"lanecrypt: interrupted\n")


def test_a_write_that_fails_midway_leaves_the_earlier_output():
    process = spawn(f"{ENCRYPT} -o out data", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB)))
    assert finish(process).failed_with("out: File too large")
    assert_untouched()
    assert sorted(os.listdir()) == ["data", "key", "out", "small"]


@pytest.mark.parametrize("line", [f"{ENCRYPT} data", f"{ENCRYPT} small", f"{ENCRYPT} -o /dev/stdout small", "sum data"])
def test_a_full_disk_is_one_line(line):
    with open("/dev/full", "wb") as full:
        assert finish(spawn(line, stdout=full)).failed_with("No space left on device")


@pytest.mark.parametrize("line", ["sum small", "sum -c list", "fingerprint model", f"{ENCRYPT} small", "--help"])
def test_a_short_last_write_is_a_failure(run, line):
    Path("list").write_bytes(run("sum small").out)
    Path("model").write_bytes((2).to_bytes(8, "little") + b"{}")
    limit = 3 * MIB + len(run(line).out) - 1
    with open("data", "ab") as nearly_full:
        process = spawn(
            line,
            stdout=nearly_full,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )
        assert finish(process).failed_with("File too large")


def hashed_table(rows):
    pytest.importorskip("pyarrow")
    return b"a\n" + (hashlib.sha256(b"x").hexdigest().encode() + b"\n") * rows


@pytest.mark.parametrize("ends", ["- -", "/dev/stdin /dev/stdout"])
def test_table_shares_the_positions_of_redirected_streams(ends):
    wanted = b"before\n" + hashed_table(1) + b"after\n"
    Path("small").write_text("already,read\na\nx\n")
    with open("small", "rb", buffering=0) as given, open("out", "wb", buffering=0) as out:
        given.readline()
        out.write(b"before\n")
        assert finish(spawn(f"table {ends} --hash a", stdin=given, stdout=out)) == (0, None, b"")
        out.write(b"after\n")
        assert not given.read()
    assert Path("out").read_bytes() == wanted


def test_table_waits_for_a_non_blocking_socket():
    wanted, got = hashed_table(25_000), b""
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    with ours:
        with theirs:
            process = spawn("table - - --hash a", stdin=theirs, stdout=theirs)
        ours.settimeout(120)
        ours.sendall(b"a\n" + b"\n" * MIB)  # This returns only once the command is reading.
        assert not select.select([ours], [], [], 0.3)[0]
        ours.sendall(b"x\n" * 25_000)
        ours.shutdown(socket.SHUT_WR)
        while more := ours.recv(4096):
            got += more
    assert finish(process) == (0, None, b"") and got == wanted


def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert finish(spawn(f"{ENCRYPT} data", stdout=pipe)) == (141, None, b"")


def test_redirection_onto_the_input_is_refused():
    with open("data", "ab") as appended, open("data", "rb") as read:
        assert finish(spawn(f"{ENCRYPT} data", stdout=appended)).failed_with("both an input and the output")
        assert finish(spawn(f"{ENCRYPT} -o data", stdin=read)).failed_with("both an input and the output")
    assert_untouched()


def closing(*descriptors):
    return lambda: [os.close(each) for each in descriptors]


def test_a_piped_key_is_refused_only_when_the_pipe_is_also_the_input():
    key = Path("key").read_bytes()
    result = finish(spawn("encrypt --key-file /dev/stdin -o out", stdin=subprocess.PIPE), key)
    assert result.failed_with("standard input is both the key file and an input")
    assert_untouched()
    result = finish(spawn("sum -a hmac-md5 --key-file /dev/stdin small", stdin=subprocess.PIPE), key)
    assert result == (0, f"{hmac.new(bytes([0xAB] * 32), b'little', 'md5').hexdigest()}  small\n".encode(), b"")


def test_messages_that_cannot_be_written_change_nothing_else():
    wanted = 1, f"{hashlib.sha256(b'little').hexdigest()}  small\n".encode()
    assert finish(spawn("sum absent small", preexec_fn=closing(2)))[:2] == wanted
    with open("/dev/full", "wb") as full:
        assert finish(spawn("sum absent small", stderr=full))[:2] == wanted


def test_with_every_standard_stream_closed_no_file_takes_their_place():
    os.mkfifo("pipe")
    process = spawn(f"{ENCRYPT} -o out pipe", preexec_fn=closing(0, 1, 2))
    with open("pipe", "wb") as pipe:
        pipe.write(bytes(MIB))
        held = [os.readlink(f"/proc/{process.pid}/fd/{number}") for number in range(3)]
    assert finish(process).status == 0 and held == ["/"] * 3
    assert lc.decrypt(Path("out").read_bytes(), bytes([0xAB] * 32)) == bytes(MIB)


@pytest.mark.parametrize(("line", "descriptor"), [("-o out /dev/stdin", 0), ("-o /dev/stdout data", 1)])
def test_a_closed_stream_does_not_pass_for_an_empty_one(line, descriptor):
    assert finish(spawn(f"{ENCRYPT} {line}", preexec_fn=closing(descriptor))).failed_with("/dev/std")
    assert_untouched()


@pytest.mark.parametrize("line", [f"{ENCRYPT} -o out data", "keygen -o new", "sum -c --status l", "sum -c --quiet l"])
def test_a_silent_command_needs_no_standard_output(run, monkeypatch, line):
    Path("l").write_bytes(run("sum small").out)
    monkeypatch.setattr(sys, "stdout", None)
    assert run(line) == (0, b"", b"")


@pytest.mark.parametrize("line", [f"{ENCRYPT} data", "sum small", "devices --device cpu", "bench --list", "--help"])
def test_a_command_that_prints_fails_without_standard_output(run, monkeypatch, line):
    monkeypatch.setattr(sys, "stdout", None)
    assert run(line).failed_with("standard output is closed")


def on_terminal(run, monkeypatch, line, *streams):
    """What a command shows on a terminal that is these streams."""
    monkeypatch.setenv("TERM", "xterm")
    screen, device = pty.openpty()
    with open(device, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
        for stream in streams:
            patch.setattr(sys, stream, terminal)
        result = run(line)
    shown = b""
    with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
        while more := file.read(4096):
            shown += more
    return result, shown


@pytest.mark.parametrize("line", [f"{ENCRYPT} -o out data", "sum data"])
def test_progress_is_for_long_jobs_on_a_terminal(run, monkeypatch, line):
    monkeypatch.setattr(common, "PATIENCE", 1000)
    assert on_terminal(run, monkeypatch, line, "stderr")[1] == b""
    monkeypatch.setattr(common, "PATIENCE", 0)
    result, shown = on_terminal(run, monkeypatch, line, "stderr")
    assert b"3.1/3.1 MB" in shown
    assert result == run(line) and (result.status, result.err) == (0, b"")


def test_the_progress_bar_shows_no_password_or_signature(run, monkeypatch):
    url = "memory://ada:sesame@bar/sealed?signature"
    pytest.importorskip("fsspec").filesystem("memory").pipe(url, run(f"{ENCRYPT} small").out)
    monkeypatch.setattr(common, "PATIENCE", 0)
    shown = on_terminal(run, monkeypatch, f"rekey --key-file key --new-key-file key {url}", "stderr")[1]
    assert b"memory://bar/sealed" in shown and b"sesame" not in shown and b"signature" not in shown


def test_results_on_a_terminal_survive_the_progress_bar(run, monkeypatch):
    monkeypatch.setattr(common, "PATIENCE", 0)
    shown = on_terminal(run, monkeypatch, "sum -a sha512 key data", "stdout", "stderr")[1]
    assert all(line + b"\r\n" in shown for line in run("sum -a sha512 key data").out.splitlines())


def test_ciphertext_is_not_shown_on_a_terminal(run, monkeypatch):
    result, shown = on_terminal(run, monkeypatch, f"{ENCRYPT} small", "stdout")
    assert result.failed_with("terminal") and not shown


def test_help_and_version(run):
    assert run("--version") == (0, f"lanecrypt {lc.__version__}\n".encode(), b"")
    listed = run("--help").out.partition(b"Commands:\n")[2]
    names = {line.split()[0].decode() for line in listed.splitlines()}
    assert names == {
        "sum", "keygen", "encrypt", "decrypt", "rekey", "raw", "table", "fingerprint", "bench", "devices", "selftest",
    }  # fmt: skip
    for name in [*names - {"raw"}, "raw encrypt", "raw decrypt"]:
        assert b"--device" in run(f"{name} --help").out, name
    assert run("summ").failed_with("No such command")


PEAK = """
import sys
from lanecrypt._cli import main
assert main() == 0
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1], file=sys.stderr)
"""


@pytest.mark.parametrize(
    "line",
    [
        f"{ENCRYPT} large",
        "sum -a blake3 large",
        f"encrypt -r {ALICE.recipient} large",
        pytest.param(f"encrypt -a -r {ALICE.recipient} large", marks=pytest.mark.slow_without_gpu),
        pytest.param("sum large large", marks=pytest.mark.slow),
        pytest.param("sum -a parsha256-t20-iv0 large large", marks=pytest.mark.slow),
        pytest.param("raw decrypt --cipher aes-256-ecb --no-pad --key-file key large", marks=pytest.mark.slow),
    ],
)
def test_memory_is_bounded(line):
    if "VmHWM" not in Path("/proc/self/status").read_text():
        pytest.skip("this kernel does not report peak memory")
    with open("large", "wb") as file:
        file.truncate(768 * MIB)
    command = [sys.executable, "-c", PEAK, *line.split()]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=300, check=True)
    os.unlink("large")
    assert int(done.stderr) < 512 * 1024
