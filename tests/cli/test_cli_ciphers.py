"""`keygen`, `encrypt`, `decrypt` and `raw`, against openssl and cryptography, and the examples of docs/cli.md."""

import os
import random
import re
import shlex
import stat
import subprocess
from pathlib import Path

import pytest

import commands
import lanecrypt as lc
from commands import LANECRYPT, tool
from pieces import use_pieces_of

run = commands.run

MANUAL = Path(__file__).parents[2] / "docs" / "cli.md"
KEY, DATA = bytes(range(100, 132)), random.Random(0).randbytes(100_001)
PIECE = 16384
KEY_SIZES = {"aes-128": 16, "aes-192": 24, "aes-256": 32, "des": 8, "des-ede": 16, "des-ede3": 24}
CIPHERS = [f"{name}-{mode}" for name in KEY_SIZES for mode in ("ecb", "cbc", "ctr") if "aes" in name or mode != "ctr"]


@pytest.fixture(autouse=True)
def files(run, monkeypatch):
    use_pieces_of(monkeypatch, 1)
    Path("key").write_text(f" {KEY.hex()}\n")
    Path("data").write_bytes(DATA)


def openssl(cipher, options, data):
    """OpenSSL 3 keeps single DES in a provider that may be absent."""
    legacy = "-provider legacy -provider default" if cipher in ("des-ecb", "des-cbc") else ""
    result = tool(f"openssl enc -{cipher} {legacy} {options}", stdin=data)
    if legacy and result.status:
        pytest.skip("this openssl has no single DES")
    assert result.status == 0, result.err
    return result.out


def test_keygen(run):
    assert (
        run("keygen -o one") == run("keygen -o two --device cpu") == run("keygen --bits 128 -o short") == (0, b"", b"")
    )
    one, two, short = (bytes.fromhex(Path(name).read_text()) for name in ("one", "two", "short"))
    assert (len(one), len(short)) == (32, 16) and one != two
    assert stat.S_IMODE(os.stat("one").st_mode) == 0o600


def test_keygen_never_overwrites(run):
    os.symlink("nowhere", "link")
    assert run("keygen -o data").failed_with("already exists") and Path("data").read_bytes() == DATA
    assert run("keygen -o link").failed_with("already exists") and not os.path.exists("nowhere")
    assert run("keygen --bits 100 -o new").failed_with("128 or 256") and not os.path.exists("new")


def test_files_and_pipes_are_cobblestone(run, device_name):
    reference = pytest.importorskip("cryptography.cobblestone")
    options, context = f"--key-file key --context caf\xe9 --device {device_name}", "caf\xe9".encode()
    assert run(f"encrypt {options} -o sealed data") == (0, b"", b"")
    for sealed in Path("sealed").read_bytes(), run(f"encrypt {options}", stdin=DATA).out:
        opener = reference.Cobblestone256Decryptor(KEY, context)
        assert opener.update(sealed) + opener.finalize() == DATA
    sealer = reference.Cobblestone256Encryptor(KEY, context)
    assert run(f"decrypt {options} -o - -", stdin=sealer.update(DATA) + sealer.finalize()) == (0, DATA, b"")
    assert run(f"decrypt {options} -o opened sealed") == (0, b"", b"") and Path("opened").read_bytes() == DATA


@pytest.mark.parametrize(
    ("damage", "options", "words"),
    [
        (bytes, "--key-file other", "key or the context is wrong"),
        (bytes, "--key-file key --context x", "key or the context is wrong"),
        (lambda sealed: sealed[:-1], "--key-file key", "failed its check"),
        (lambda sealed: sealed[: 56 + 2 * 16400], "--key-file key", "cut short"),
        (lambda sealed: b"", "--key-file key", "cut short"),
    ],
)
def test_a_failed_decryption_changes_nothing(run, damage, options, words):
    Path("other").write_text("00" * 32)
    Path("sealed").write_bytes(damage(lc.encrypt(DATA, KEY)))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for output in "data", "new":
        assert run(f"decrypt {options} -o {output} sealed").failed_with(words)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("output", ["data", "./data", "soft", "hard", "key"])
def test_an_output_that_is_an_input_is_refused(run, output):
    os.symlink("data", "soft")
    os.link("data", "hard")
    assert run(f"encrypt --key-file key -o {output} data").failed_with("both an input and the output")
    assert Path("data").read_bytes() == DATA and KEY.hex() in Path("key").read_text()


def check_raw(run, cipher, sizes, device="cpu"):
    name, _, mode = cipher.rpartition("-")
    key, block = KEY[: KEY_SIZES[name]].hex(), 16 if "aes" in name else 8
    Path("key").write_text(key)
    iv = "" if mode == "ecb" else "ff" * (block - 2) + "fc18"  # In CTR, all 128 bits wrap within the first piece.
    for size in sizes:
        for padded in (True, False) if size % block == 0 else (True,):
            sealed = openssl(cipher, f"-K {key} {iv and '-iv ' + iv} {'' if padded else '-nopad'}", DATA[:size])
            options = f"--cipher {cipher} --key-file key --device {device} {iv and '--iv ' + iv}"
            options += "" if padded else " --no-pad"
            assert run(f"raw encrypt {options}", stdin=DATA[:size]) == (0, sealed, b"")
            assert run(f"raw decrypt {options}", stdin=sealed) == (0, DATA[:size], b"")


@pytest.mark.parametrize("cipher", CIPHERS)
def test_raw_is_openssl_enc(run, cipher):
    check_raw(run, cipher, [0, 1, 16, PIECE - 1, PIECE, PIECE + 1, 2 * PIECE - 16, 3 * PIECE, len(DATA)])


@pytest.mark.parametrize("cipher", ["aes-128-ctr", "aes-128-cbc"])
def test_raw_on_each_device(run, cipher, device_name):
    check_raw(run, cipher, [0, PIECE - 1, 2 * PIECE, 2 * PIECE + 5], device_name)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("raw encrypt --cipher aes-256-gcm --iv 00 data", "use `lanecrypt encrypt`"),
        ("raw encrypt --cipher rc4 data", "no cipher"),
        ("raw encrypt --cipher aes-256-cbc data", "needs --iv with exactly 32"),
        ("raw encrypt --cipher aes-256-ctr --iv 0011 data", "needs --iv with exactly 32"),
        (f"raw encrypt --cipher aes-256-ctr --iv {'zz' * 16} data", "needs --iv with exactly 32"),
        ("raw encrypt --cipher aes-256-ecb --iv 00 data", "takes no --iv"),
        ("raw encrypt --cipher des-ede3-ecb data", "is 24 bytes, but this one is 32"),
        ("raw encrypt --cipher aes-128-ecb data", "is 16 bytes, but this one is 32\n"),
        ("raw encrypt --cipher aes-256-ecb --no-pad data", "the input has 100001 bytes"),
        ("raw decrypt --cipher aes-256-ecb data", "the input has 100001 bytes"),
        ("raw decrypt --cipher aes-256-ecb", "the input is empty"),
        ("raw decrypt --cipher aes-256-ecb zeros", "padding is bad"),
        ("raw encrypt data", "--cipher"),
        ("encrypt absent", "absent: No such file"),
        ("encrypt .", "out is the folder that is being read, or lies inside it"),
        ("encrypt --device tpu data", "no device"),
    ],
)
def test_misuse_is_one_line_and_writes_nothing(run, line, words):
    Path("zeros").write_bytes(bytes(32))
    result = run(f"{line} --key-file key -o out")
    assert result.failed_with(words) and KEY.hex().encode() not in result.err
    assert sorted(os.listdir()) == ["data", "key", "zeros"]


def test_a_key_of_the_wrong_size_is_told_in_hex_digits(run):
    Path("key").write_text("ab" * 64)
    assert run("encrypt --key-file key data").failed_with("32 or 64 hex digits, but this one has 128")


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL.read_text(), re.DOTALL)


@pytest.mark.parametrize("cipher", ["aes-256-cbc", "aes-128-ctr", "aes-192-ecb", "des-ede3-cbc", "des-cbc"])
@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("-pbkdf2", {}),
        ("-pbkdf2 -a", {}),
        ("-iter 77 -md sha512 -a -A", {"iterations": 77, "md": "sha512"}),
        ("", {"iterations": None}),
        ("-md md5", {"iterations": None, "md": "md5"}),
    ],
)
def test_the_recipe_opens_passphrase_files(cipher, options, arguments):
    recipe = {}
    exec(next(code for code in examples("python") if "def open_openssl" in code), recipe)
    sealed = openssl(cipher, f"-pass pass:sesame {options}", DATA[:1000])
    assert recipe["open_openssl"](sealed, b"sesame", cipher, **arguments) == DATA[:1000]


def test_the_shell_examples_run():
    assert tool("openssl version").status == 0
    Path("data.bin").write_bytes(DATA)
    Path("notes.txt").write_text("notes")
    ours = [code for code in examples("sh") if "data.bin" in code]
    script = f'lanecrypt() {{ {shlex.join(LANECRYPT)} "$@"; }}\n' + "".join(ours)
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], capture_output=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"notes.txt: OK" in done.stdout and os.path.exists("data.cbc")
