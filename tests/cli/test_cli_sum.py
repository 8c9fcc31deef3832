"""`lanecrypt sum`, against coreutils, b3sum and hashlib."""

import hashlib
import hmac
import itertools
import os
import random
import sys
import threading
from pathlib import Path

import pytest

import commands
import lanecrypt as lc
from commands import tool
from lanecrypt._cli import digester
from paths import CHAINS

run = commands.run

ODD_NAMES = ["a b", " lead", "*star", "back\\slash", "line\nfeed", "p) = (q", "caf\xe9", "-dash"]
A, B = (hashlib.sha256(text).hexdigest() for text in (b"a", b"b"))
MIB = 1 << 20


@pytest.fixture
def files(run):
    for name in ["a", "b", *ODD_NAMES]:
        Path(name).write_bytes(name.encode())
    Path("folder").mkdir()
    return ["--", "a", *ODD_NAMES, "b"]


@pytest.mark.parametrize("options", ["", "-b", "-t", "--tag", "-z", "--tag -z", "-bz", "-t --tag", "--tag -t -b"])
@pytest.mark.parametrize("algorithm", ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"])
def test_lines_are_those_of_coreutils(run, files, algorithm, options):
    names = [*files, "absent", "-", "folder", "a", "-"]
    ours, theirs = (
        call(f"{command} {options}", *names, stdin=b"piped")
        for call, command in ((run, f"sum -a {algorithm}"), (tool, f"{algorithm}sum"))
    )
    assert ours == theirs._replace(err=theirs.err.replace(f"{algorithm}sum".encode(), b"lanecrypt"))
    assert ours.status == 1


def test_the_default_is_sha256_of_standard_input(run):
    assert run("sum", stdin=b"a") == (0, f"{A}  -\n".encode(), b"")


def test_names_keep_their_bytes(run):
    name = os.fsdecode(b"cr\r\xff")
    Path(name).write_bytes(b"a")
    listed = run("sum", name).out
    assert listed == b"\\" + A.encode() + b"  cr\\r\xff\n"
    assert run("sum -c", stdin=listed) == (0, b"cr\r\xff: OK\n", b"")


@pytest.mark.parametrize("shape", ["", "-b", "--tag"])
def test_checks_what_coreutils_wrote(run, files, shape):
    listed = tool(f"sha256sum {shape}", *files).out
    result = run("sum -c --strict", stdin=listed)
    assert (result.status, result.out.count(b": OK\n")) == (0, len(files) - 1)
    assert b"a b: OK\n lead: OK\n*star: OK\nback\\slash: OK\n\\line\\nfeed: OK\n" in result.out


LISTS = {
    "good": f"{A}  a\n{B} *b\n",
    "different": f"{A}  a\n{A}  b\n{B}  a\n",
    "absent": f"{A}  a\n{A}  absent\n",
    "only absent": f"{A}  absent\n",
    "absent and different": f"{A}  absent\n{A}  b\n",
    "folder": f"{A}  folder\n{A}  a\n",
    "malformed": f"junk\n{A}  a\n{A[1:]}  a\n{A}0  a\n\\{A}  a\\x\n{A}\n",
    "other algorithm": f"MD5 (a) = {A[:32]}\nSHA3-256(a)= {A}\n{A}  a\n",
    "comments": f"# made today\n\n{A}  a\n",
    "loose": f"  {A.upper()}  a\r\nSHA256(b)= {B}",
    "one space": f"{A} a\n{B}\tb\n",
    "standard input": f"{A}  -\n",
}


@pytest.mark.parametrize("options", ["--tag -t", "--tag -bt", "-t --tag --text"])
def test_text_after_tag_is_refused_as_in_coreutils(run, files, options):
    result = run(f"sum {options} a")
    assert result.failed_with("--text") and result[:2] == tool(f"sha256sum {options} a")[:2]


@pytest.mark.parametrize("options", [*itertools.product(["--quiet", "--status", "-w"], repeat=3)], ids=" ".join)
def test_the_last_of_quiet_status_and_warn_wins(run, files, options):
    Path("list").write_text(f"junk\n{A}  a\n{A}  b\n")
    theirs = tool("sha256sum -c list", *options)
    assert run("sum -c list", *options) == theirs._replace(err=theirs.err.replace(b"sha256sum", b"lanecrypt"))


@pytest.mark.parametrize("options", ["", "--quiet", "--status", "--strict", "--ignore-missing", "-w"])
@pytest.mark.parametrize("case", LISTS)
def test_checking_is_that_of_coreutils(run, files, case, options):
    Path("list").write_text(LISTS[case])
    theirs = tool(f"sha256sum -c {options} list", stdin=b"a")
    wanted = theirs._replace(err=theirs.err.replace(b"sha256sum", b"lanecrypt"))
    assert run(f"sum -c {options} list", stdin=b"a") == wanted


@pytest.mark.parametrize("text", [b"", b"# nothing\n\n", b"junk\n", f"{A[:32]}  a\n".encode(), f"{A}  -\n".encode()])
@pytest.mark.parametrize("options", ["", "--status", "--ignore-missing", "-a blake3"])
def test_a_list_with_no_usable_line_fails(run, files, text, options):
    assert run(f"sum -c {options}", stdin=text).failed_with("no properly formatted")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_lists_as_windows_saves_them(run, files, encoding):
    text = f"{A.upper()} a\r\n{hashlib.sha256(ODD_NAMES[6].encode()).hexdigest()}  caf\xe9\r\n\r\n"
    assert run("sum -c --strict", stdin=text.encode(encoding)) == (0, "a: OK\ncaf\xe9: OK\n".encode(), b"")


@pytest.mark.parametrize(("text", "hint"), [(f"{A}  a \n", b"white space"), (f"{A}  a\r{B}  b\r", b"CR alone")])
def test_stray_white_space_is_named(run, files, text, hint):
    result = run("sum -c", stdin=text.encode())
    assert result.status == 1 and hint in result.err


def test_a_bad_list_does_not_stop_the_next(run, files):
    Path("good").write_text(f"{A}  a\n")
    Path("long").write_text(f"{B}  b\n" + "#" * MIB)
    result = run("sum -c absent folder long good")
    assert result[:2] == (1, b"b: OK\na: OK\n")
    assert [line.split(b": ")[1] for line in result.err.splitlines()] == [b"absent", b"folder", b"long"]


def test_blake3_is_that_of_b3sum(run, files):
    listed = tool("b3sum", *files).out
    assert run("sum -a blake3", *files) == (0, listed, b"")
    assert run("sum -a blake3 -c", stdin=listed) == tool("b3sum -c", stdin=listed)
    assert run("sum -a blake3 -c", stdin=listed + b"junk\n").status == tool("b3sum -c", stdin=listed + b"junk\n").status
    Path("a").unlink()
    Path("b").write_text("changed")
    assert run("sum -a blake3 -c", stdin=listed)[:2] == tool("b3sum -c", stdin=listed)[:2]


@pytest.mark.parametrize("algorithm", ["sha256", "blake3"])
def test_files_of_all_sizes_come_in_order(run, algorithm, monkeypatch):
    reference = hashlib.sha256 if algorithm == "sha256" else pytest.importorskip("blake3").blake3
    monkeypatch.setattr(digester, "_WINDOW", 2 * MIB)
    monkeypatch.setattr(digester, "_MOST_WAITING", 3)
    data, wanted = random.Random(1).randbytes(7 * MIB + 5), ""
    sizes = [len(data), 0, MIB - 1, 1, MIB, 200_000, MIB + 1, 2 * MIB, 4 * MIB, 70, 5 * MIB, 5 * MIB + 1]
    for size in sizes:
        Path(str(size)).write_bytes(data[:size])
        wanted += f"{reference(data[:size]).hexdigest()}  {size}\n"
    assert run(f"sum -a {algorithm}", *map(str, sizes)) == (0, wanted.encode(), b"")


def test_a_named_pipe_is_read_to_its_end(run):
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=[bytes(3 * MIB)], daemon=True)
    writer.start()
    assert run("sum pipe").out == f"{hashlib.sha256(bytes(3 * MIB)).hexdigest()}  pipe\n".encode()


@pytest.mark.parametrize("algorithm", ["md5", "sha512", "hmac-sha256", "blake3", "keyed blake3"])
def test_runs_of_small_files_among_larger_ones(run, algorithm, monkeypatch):
    monkeypatch.setattr(digester, "_LONGEST_RUN", 20)
    monkeypatch.setattr(digester, "_RUN_SECONDS", 1000)
    name, source = algorithm.split()[-1], random.Random(3)
    key = source.randbytes(32) if algorithm.startswith(("hmac", "keyed")) else None
    Path("key").write_text((key or b"").hex())
    Path("in").mkdir()
    wanted = ""
    for i, size in enumerate([*range(0, 5000, 200), 65536, 65537, 131071, 131072, 5, 200_000, 0]):
        Path(f"in/{i:02}").write_bytes(data := source.randbytes(size))
        if name == "blake3":
            state = pytest.importorskip("blake3").blake3(data, key=key)
        else:
            state = hmac.new(key, data, "sha256") if key else hashlib.new(name, data)
        wanted += f"{state.hexdigest()}  in/{i:02}\n"
    command = f"sum -a {name}" + " --key-file key" * bool(key)
    assert run(f"{command} -r in") == run(command, *wanted.split()[1::2]) == (0, wanted.encode(), b"")
    assert run(f"{command} -c --quiet", stdin=wanted.encode()) == (0, b"", b"")


def test_a_short_read_is_not_the_end(run, files, monkeypatch):
    read = os.read
    with monkeypatch.context() as patch:
        patch.setattr(os, "read", lambda descriptor, size: read(descriptor, 1))
        result = run("sum", "a b")
    assert result == tool("sha256sum", "a b")


def test_lines_are_printed_before_a_slow_file_is_read(run, files, monkeypatch):
    def copy_the_output():
        with open("pipe", "wb") as pipe:
            pipe.write(Path("out").read_bytes())

    os.mkfifo("pipe")
    with open("out", "w") as out, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        threading.Thread(target=copy_the_output, daemon=True).start()
        run("sum a pipe")
    first = f"{A}  a\n"
    assert Path("out").read_text() == f"{first}{hashlib.sha256(first.encode()).hexdigest()}  pipe\n"


@pytest.mark.parametrize("line", ["a absent b", "-c -w list"])
def test_lines_and_messages_come_in_order(run, files, monkeypatch, line):
    Path("list").write_text(f"{A}  a\njunk\n{B}  b\n{A}  absent\n{A}  b\n")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", sys.stdout)
        ours = run(f"sum {line}").out
    assert ours == tool("sh -c", f"sha256sum {line} 2>&1").out.replace(b"sha256sum", b"lanecrypt")


def test_a_person_is_told_of_the_option_for_folders(run, files, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys.stderr, "isatty", lambda: True)
        assert run("sum folder").failed_with("folder: Is a directory (give -r")


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("name", CHAINS)
def test_checks_what_openssl_wrote(run, files, name, keyed):
    Path("key").write_text(b"sixteen-byte-key".hex())
    names = [each for each in files if "\n" not in each]
    listed = tool(f"openssl dgst -{name}" + " -hmac sixteen-byte-key" * keyed, *names).out
    command = f"sum -c --strict -a hmac-{name} --key-file key" if keyed else f"sum -c --strict -a {name}"
    assert run(command, stdin=listed) == (0, "".join(f"{each}: OK\n" for each in names[1:]).encode(), b"")


TABLE = f"\r\nAlgorithm       Hash      Path\r\n---------       ----      ----\r\nSHA256          {A.upper()} C:\\a\r\n"
OTHER_LISTS = [
    (f"MD5 (a) = {A[:32]}\n", "give -a md5)"),
    (f"HMAC-SHA2-256(a)= {A}\n", "give -a hmac-sha256 and --key-file"),
    (f"SHA3-256 (a) = {A}\n", "give -a sha3-256)"),
    (f"SHA2-512/256(a)= {A}\n", "SHA2-512/256, which lanecrypt does not compute"),
    (f"SHA256 (a) = {A[:40]}\n", "if they are not sha256"),
    (f"# note\n{A[:40]}  deadbeef\n", "try -a sha1)"),
    (f"{A[:32]} deadbeef\n", "try -a md5)"),
    (f"{A}  a\0{B}  b\0", "with -z"),
    (f"SHA256 (a) = {A}\0" * 2000, "with -z"),
    (f"%%%% HASHDEEP-1.0\n%%%% size,sha256,filename\n1,{A},a\n", "hashdeep"),
    (f"         1  {A}  a\n", "md5deep"),
    ("; made today\r\na E8B7BE43\r\n", "SFV"),
    (TABLE, "table from PowerShell"),
    (f'#TYPE FileHashInfo\r\n"Algorithm","Hash","Path"\r\n"SHA256","{A}","a"\r\n', "CSV from PowerShell"),
    (f"SHA256 hash of a:\r\n{A}\r\nCertUtil: -hashfile command completed successfully.\r\n", "certutil"),
    (f"{A}\n", "no name"),
    (f"SHA256(a)= {bytes.fromhex(A).hex(':')}\n", "colons"),
    (f'[\n  {{"a": "{A}"}}\n]\n', "JSON"),
    (f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{A}{B}  a\n", "try -a sha512 or -a sha3-512)"),
    ("-----BEGIN PGP MESSAGE-----\n\nowGbwMvM\n", "gpg --decrypt"),
    ("-----BEGIN PGP SIGNATURE-----\n\niQIzBAAB\n", "gpg --verify"),
]


@pytest.mark.parametrize(("text", "advice"), OTHER_LISTS, ids=[advice for _, advice in OTHER_LISTS])
def test_other_formats_are_named(run, text, advice):
    for encoding in "utf-8", "utf-16":
        result = run("sum -c", stdin=text.encode(encoding))
        assert result.failed_with(advice) and not result.out


def test_on_each_device(run, device_name):
    data = random.Random(2).randbytes(4 * MIB + 77)
    Path("long").write_bytes(data)
    wanted = [hashlib.md5(each).hexdigest().encode() for each in (data, b"a")]
    assert run(f"sum -a md5 --device {device_name} long -", stdin=b"a").out.split()[::2] == wanted
    wanted = pytest.importorskip("blake3").blake3(data).hexdigest()
    assert run(f"sum -a blake3 --device {device_name} long").out == f"{wanted}  long\n".encode()


def test_keyed_algorithms(run, files):
    key = bytes(range(32))
    Path("key").write_text(key.hex())
    listed = run("sum -a HMAC-SHA-256 --key-file key --tag a").out
    assert listed == f"HMAC-SHA256 (a) = {hmac.new(key, b'a', 'sha256').hexdigest()}\n".encode()
    assert run("sum -a hmac-sha256 --key-file key -c", stdin=listed) == (0, b"a: OK\n", b"")
    assert run("sum -a blake3 --key-file key a").out == tool("b3sum --keyed a", stdin=key).out


def test_parsha_gives_the_digest_in_its_paper(run):
    digest = b"4d4c2b133e516dc135065779536fd4bf74f98189bc6b2a9210803d3877e3b656"
    assert run("sum -a parsha256-t3-iv0", stdin=b"abcdefgh" * 128).out == digest + b"  -\n"


def test_an_hmac_never_reveals_a_chunk_key(run):
    key = lc.generate_key()
    Path("key").write_text(key.hex())
    chosen = b"c2sp.org/chunked-encryption@v1+AEAD_AES_256_GCM\0" + lc.encrypt(b"secret", key)[:24] + b"\1"
    result = run("sum -a hmac-sha512 --key-file key", stdin=chosen)
    assert result.failed_with("could open") and not result.out
    Path("folder").mkdir()
    Path("folder/chosen").write_bytes(chosen)
    for names in "folder/chosen", "-r folder":
        result = run(f"sum -a hmac-sha512 --key-file key {names}")
        assert result.failed_with("could open") and not result.out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-c --tag", "cannot be used with -c"),
        ("-c -z", "cannot be used with -c"),
        ("-c -b", "cannot be used with -c"),
        ("--quiet", "only with -c"),
        ("--ignore-missing", "only with -c"),
        ("--unlisted .", "only with -c"),
        ("-a sha3", "no algorithm"),
        ("-a hmac-md5", "needs --key-file"),
        ("--key-file key", "takes no key"),
        ("-a blake3 --key-file key", "32 bytes"),
        ("--device cuda:99", "cuda"),
        ("--frobnicate", "lanecrypt sum --help"),
    ],
)
def test_misuse_is_one_line(run, files, options, words):
    Path("key").write_text("ab" * 16)
    result = run(f"sum {options} a b")
    assert result._replace(err=result.err.lower()).failed_with(words) and not result.out
