"""Whatever state the cache is in, results are right, and no kernel sees user data before its check."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest

import lanecrypt as lc
import whole_ir as ir
from lanecrypt import hazmat
from lanecrypt._ir.words import Word
from lanecrypt._runtime import CPU, Kernel, find
from samples import noise

ROWS = np.frombuffer(noise(3 * 20), np.uint8).reshape(3, 20)
DIGESTS = b"".join(hashlib.md5(row).digest() for row in ROWS)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LANECRYPT_CACHE", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


def newcomer(base=CPU, rewrite=lambda source: source):
    """The device as a new process finds it, with no kernel loaded. It counts what it compiles."""
    device = base.restricted()
    device.compiled, device.delegates = 0, False

    def compile_and_count(program, source):
        device.compiled += 1
        return base.compile(program, rewrite(source))

    device.compile = compile_and_count
    return device


def compilations():
    """Hash some rows, check the digests, and say how many kernels that compiled."""
    device = newcomer()
    assert lc.digest_rows(ROWS, "md5", device=device).tobytes() == DIGESTS
    return device.compiled


@pytest.fixture
def entry(folder):
    assert compilations() == 1
    (path,) = folder.iterdir()
    return path


def test_a_kernel_is_compiled_once_into_a_private_folder(entry):
    assert compilations() == 0
    assert entry.parent.stat().st_mode & 0o077 == 0 and entry.stat().st_mode & 0o022 == 0


def test_a_lax_umask_does_not_spoil_the_cache(folder):
    before = os.umask(0)
    try:
        assert [compilations(), compilations()] == [1, 0]
    finally:
        os.umask(before)


DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "extended": lambda data: data + b"\0",
    "flipped": lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:],
    "zeroed": lambda data: bytes(len(data)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_replaced(entry, damage):
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_another_kernels_entry_is_not_run(entry):
    lc.digest_rows(ROWS, "sha256", device=newcomer())
    (other,) = {*entry.parent.iterdir()} - {entry}
    other.replace(entry)
    assert compilations() == 1


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("absent", path)])
def test_something_else_in_an_entrys_place(entry, make):
    entry.unlink()
    make(entry)
    assert compilations() == 1
    assert [*entry.parent.iterdir()] == [entry]


@pytest.mark.parametrize("mode", [0o020, 0o002])
@pytest.mark.parametrize("what", ["entry", "folder"])
def test_what_others_can_write_to_is_not_loaded(entry, what, mode):
    path = entry if what == "entry" else entry.parent
    path.chmod(path.stat().st_mode | mode)
    assert compilations() == 1


@as_root
@pytest.mark.parametrize("what", ["entry", "folder"])
def test_what_another_user_owns_is_not_loaded(entry, what):
    os.chown(entry if what == "entry" else entry.parent, 12345, -1)
    assert compilations() == 1


def test_a_read_only_cache_is_read(entry):
    entry.chmod(0o444)
    entry.parent.chmod(0o555)
    assert compilations() == 0
    assert lc.digest_rows(ROWS, "sha256", device=newcomer())[0].tobytes() == hashlib.sha256(ROWS[0]).digest()


def test_a_cache_that_cannot_be_made(folder):
    folder.write_text("a file where the folder should be")
    assert [compilations(), compilations()] == [1, 1]


def test_processes_that_fill_one_cache_at_once(folder):
    program = "import lanecrypt; print(lanecrypt.digest_rows([b'abc'], 'md5', hex=True)[0])"
    processes = [subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert {each.communicate(timeout=120)[0].strip() for each in processes} == {hashlib.md5(b"abc").hexdigest()}
    assert all(len(path.name) == 64 for path in folder.iterdir())
    assert compilations() == 0


def keyed_calls(key, device):
    """Each hands its key to a kernel as it is, or for HMAC and GCM also what is derived from it."""
    lc.digest(b"abc", "blake3", key=key, device=device)
    lc.digest_rows(ROWS, "hmac-sha256", key=key, device=device)
    hazmat.encrypt(ROWS, "aes-256-gcm", key, iv=bytes(12), device=device)
    hazmat.encrypt(bytes(8), "des-ecb", key[:8], device=device)


def holds(code, key):
    """Whether two words of the key are in it, as bytes or as a number in text. One alone could be chance."""
    words = [key[at : at + 4] for at in range(0, len(key), 4)]
    forms = [(word, word[::-1], b"%d" % int.from_bytes(word, "little")) for word in words]
    return sum(any(form in code for form in each) for each in forms) > 1


@pytest.mark.parametrize("device_name", ["cpu", "cuda"], indirect=True)
def test_no_key_reaches_the_cache(folder, device_name):
    key, sources = noise(32, "key"), []
    keyed_calls(key, newcomer(find(device_name), lambda source: sources.append(source) or source))
    assert len(sources) >= 4 and not holds("".join(sources).encode(), key)
    assert not holds(b"".join(path.read_bytes() for path in folder.iterdir()), key)
    keyed_calls(noise(32, "another key"), device := newcomer(find(device_name)))
    assert device.compiled == 0


@pytest.mark.parametrize("device_name", ["cpu", "cuda"], indirect=True)
def test_a_key_in_the_cache_would_be_found(folder, device_name):
    key = noise(32, "key")

    def careless(target, /, out: ir.Pointer):
        out.store(0, out.load(0, 32, 8) ^ ir.constant(np.frombuffer(key, np.uint32).tolist()))

    kernel = Kernel(careless, lambda device: bool(kernel.build(device, ())))
    kernel.build(newcomer(find(device_name)), ())
    assert holds(b"".join(path.read_bytes() for path in folder.iterdir()), key)


def test_a_miscompiled_kernel_sees_no_user_data_and_is_not_kept(folder):
    device, out = newcomer(rewrite=lambda source: source.replace("= xor <", "= or <")), np.zeros((3, 16), np.uint8)
    for _ in range(2):
        with pytest.raises(lc.DeviceError, match="hash_rows gave a wrong answer"):
            lc.digest_rows(ROWS, "md5", out=out, device=device)
    assert not out.any() and not folder.exists()
    assert compilations() == 1


@pytest.mark.parametrize("answer", [42, 43])
def test_the_check_decides_on_every_back_end(folder, device_name, answer):
    def double(target, /, value: Word, out: ir.Pointer):
        for _ in ir.items():
            out.store(0, 2 * value)

    def check(device):
        with device.queue() as queue:
            out = queue.scratch(8)
            kernel.launch(queue, 1, 0, value=21, out=out)
            return int.from_bytes(queue.read(out), "little") == answer

    kernel, base = Kernel(double, check), find(device_name)
    if answer == 43:
        with pytest.raises(lc.DeviceError, match=f"double gave a wrong answer in its self-check on {base.id}"):
            kernel.build(newcomer(base), ())
        assert not folder.exists()
    else:
        first, second = newcomer(base), newcomer(base)
        assert check(first) and check(second)
        assert (first.compiled, second.compiled) == (1, 0)
