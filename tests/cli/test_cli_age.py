"""The commands with age's keys, beside `age` itself."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import commands
import lanecrypt as lc
import real_age
import references
from commands import LANECRYPT, tool
from lanecrypt import age
from real_age import ALICE, BOB, EVE, QUICK, at_a_terminal
from samples import flipped, noise

run = commands.run
DATA, KEY = noise(200_000), noise(32)


@pytest.fixture(autouse=True)
def files(run, monkeypatch):
    monkeypatch.setitem(age.Passphrase.__init__.__wrapped__.__kwdefaults__, "work_factor", 4)
    for name, identity in ("alice", ALICE), ("bob", BOB), ("eve", EVE):
        Path(name).write_text(f"# {name}\n{identity.export()}\n")
    Path("team").write_text(f"{ALICE.recipient}\n# and\n{BOB.recipient}\n")
    Path("data").write_bytes(DATA), Path("words").write_text("correct horse\n"), Path("key").write_text(KEY.hex())
    Path("key.age").write_bytes(lc.encrypt(KEY.hex().encode(), ALICE))


@pytest.mark.parametrize(
    "options", [f"-r {BOB.recipient}", "-R team", "-a -R team", f"-r {EVE.recipient} -i bob"], ids=range(4)
)
def test_age_opens_ours_and_we_open_its(run, options):
    assert run(f"encrypt {options} -o sealed data").status == 0
    assert real_age.call("-d", "-i", "bob", "sealed") == DATA
    assert run("decrypt -i alice -i bob", stdin=real_age.call("-e", *options.split(), "data")) == (0, DATA, b"")


def test_keys_may_come_from_standard_input():
    def piped(line, name):
        return subprocess.run([*LANECRYPT, *line.split()], input=Path(name).read_bytes(), capture_output=True)

    Path("sealed").write_bytes(piped("encrypt -R - data", "team").stdout)
    assert piped("decrypt -i - sealed", "bob").stdout == DATA
    assert b"both the key file and an input" in piped("decrypt -i -", "sealed").stderr


def test_a_passphrase_is_typed_and_age_takes_the_same():
    status, shown = at_a_terminal([*LANECRYPT, "encrypt", "-p", "-o", "ours", "data"], "s\u00e9same", "s\u00e9same")
    assert status == 0 and b"same\r" not in shown and Path("ours").read_bytes().split(b"\n")[1].endswith(b" 18")
    assert at_a_terminal([real_age.program(), "-d", "-o", "opened", "ours"], "s\u00e9same")[0] == 0
    assert at_a_terminal([real_age.program(), "-p", "-o", "theirs", "opened"], "other", "other")[0] == 0
    assert at_a_terminal([*LANECRYPT, "decrypt", "-o", "back", "theirs"], "other")[0] == 0
    assert Path("back").read_bytes() == DATA


def test_a_key_that_has_a_passphrase_is_not_rotated_into_the_clear(run, monkeypatch):
    Path("locked").write_bytes(lc.encrypt(KEY.hex().encode(), QUICK))
    monkeypatch.setattr("getpass.getpass", lambda prompt: "correct horse")
    assert run("keygen --rotate locked -o keyset").failed_with("in the clear")
    assert run("keygen --rotate locked -p -o keyset").status == 0
    command = [*LANECRYPT, "keygen", "--rotate", "keyset", "--passphrase-file", "-", "-o", "again"]
    subprocess.run(command, input=b"correct horse", check=True)  # A pipe gives it only once.
    assert len(lc.Keyset.read("again", identity=QUICK).ids) == 3


def test_passphrases_that_differ_write_nothing():
    status, shown = at_a_terminal([*LANECRYPT, "encrypt", "-p", "-o", "sealed", "data"], "one", "another")
    assert status == 1 and b"differ" in shown and not Path("sealed").exists()


def test_with_no_terminal_the_data_is_not_taken_for_a_passphrase():
    done = subprocess.run([*LANECRYPT, "encrypt", "-p"], input=b"a\na\n", capture_output=True, start_new_session=True)
    assert (done.returncode, done.stdout) == (1, b"") and b"pass --passphrase-file" in done.stderr


@pytest.mark.parametrize("text", ["correct horse", "correct horse\r\n", "correct horse\n \n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_passphrase_file_as_people_save_it(run, text, encoding):
    Path("saved").write_bytes(text.encode(encoding))
    assert lc.decrypt(run("encrypt --passphrase-file saved data").out, QUICK) == DATA
    assert run("decrypt --passphrase-file saved", stdin=lc.encrypt(DATA, QUICK)).out == DATA


@pytest.mark.parametrize(
    ("contents", "words"), [(b"\n", "empty"), (b"one\ntwo", "one line"), (b"p\xe4ss", "Unicode text")]
)
def test_a_passphrase_file_that_is_ambiguous(run, contents, words):
    Path("saved").write_bytes(contents)
    assert run("encrypt -p --passphrase-file saved data").failed_with(words)


def test_white_space_around_a_passphrase_counts_and_is_pointed_out(run):
    Path("saved").write_text("correct horse \n")
    result = run("encrypt --passphrase-file saved data")
    assert b"white space" in result.err and lc.decrypt(result.out, age.Passphrase("correct horse ")) == DATA


@pytest.mark.parametrize("post_quantum", [False, True])
def test_keygen_makes_identities_that_age_reads(run, post_quantum):
    made = run(f"keygen {'--pq' if post_quantum else '--age'} -o new")
    public = real_age.call("-y", "new", name="age-keygen", post_quantum=post_quantum)
    assert made == (0, b"", b"Public key: " + public) and run("keygen -y new").out == public
    assert Path("new").stat().st_mode & 0o777 == 0o600 and run("keygen --age -o new").failed_with("never overwrites")
    assert real_age.call("-y", stdin=run("keygen --age").out, name="age-keygen").startswith(b"age1")


def test_an_identity_may_be_kept_under_a_passphrase(run):
    public = run("keygen --age --passphrase-file words -o new").err.split()[-1].decode()
    assert b"AGE-SECRET" not in Path("new").read_bytes()
    sealed = real_age.call("-r", public, "data")
    assert run("decrypt -i new --passphrase-file words", stdin=sealed).out == DATA


@pytest.mark.parametrize("options", ["-R team", "-R team -a --bits 128"])
def test_keygen_makes_a_data_key_that_is_encrypted_from_the_start(run, options):
    assert run(f"keygen {options} -o new") == (0, b"", b"")
    key = bytes.fromhex(real_age.call("-d", "-i", "bob", "new").decode())
    assert len(key) == (16 if "128" in options else 32)
    assert references.unseal(run("encrypt --key-file new -i alice data").out, key) == DATA


@pytest.mark.parametrize(
    "line",
    [
        "decrypt --key-file {} sealed",
        "raw encrypt --cipher aes-256-ecb --key-file {} data",
        "raw decrypt --cipher aes-256-ecb --no-pad --key-file {} data",
        "sum -a hmac-sha256 --key-file {} data",
        "fingerprint --key-file {} model",
        "table people.csv - --hmac name --hmac-key-file {}",
        "table secrets.csv - --decrypt name --key-file {}",
    ],
)
def test_an_age_file_is_a_key_file_in_every_command(run, line):
    Path("sealed").write_bytes(references.seal(DATA, KEY)), Path("people.csv").write_text("id,name\n1,Ada\n")
    (
        lc.save_tensors({"w": np.arange(3)}, "model", KEY),
        Path("locked").write_bytes(lc.encrypt(KEY.hex().encode(), QUICK)),
    )
    if line.startswith("table"):
        pytest.importorskip("pyarrow")
        assert run("table people.csv secrets.csv --encrypt name --key-file key.age -i alice").status == 0
    expected = run(line.format("key"))
    assert expected.status == 0 and expected.out
    assert run(line.format("key.age -i alice")) == run(line.format("locked --passphrase-file words")) == expected
    assert run(line.format("key.age")).failed_with(
        "key.age: this age file is for public keys, so it needs an identity; pass -i"
    )
    assert run(line.format("key.age -i eve")).failed_with("key.age: no identity matches")


def test_fingerprint_opens_age_files(run):
    lc.save_tensors(tensors := {"w": np.arange(3)}, "model", ALICE)
    assert run("fingerprint -i alice model").out == f"{lc.fingerprint(tensors).hexdigest()}  model\n".encode()
    assert run("fingerprint model").failed_with("pass -i")


def test_decrypt_says_what_each_kind_of_file_needs(run):
    salted = tool("openssl enc -aes-256-cbc -pbkdf2 -pass file:words -in data").out
    for options, sealed, words in [
        ("", lc.encrypt(DATA, ALICE), "needs an identity; pass -i FILE"),
        ("--key-file key", lc.encrypt(DATA, ALICE, armor=True), "leave out --key-file, and pass -i"),
        ("", lc.encrypt(DATA, KEY), "needs its key; pass --key-file"),
        ("-i alice", lc.encrypt(DATA, KEY), "needs its key; pass --key-file"),
        ("", salted, "openssl enc -d"),
        ("--key-file key", salted, "openssl enc -d"),
        ("--key-file alice", salted, "holds age's identities"),
        ("-i key", salted, "key: on line 1, an identity starts with"),
        ("-i alice", flipped(lc.encrypt(DATA, ALICE), -1), "a chunk failed"),
    ]:
        Path("out").write_bytes(b"earlier")
        assert run(f"decrypt {options} -o out", stdin=sealed).failed_with(words), words
        assert Path("out").read_bytes() == b"earlier"


def test_rekey_goes_round_every_kind_of_key(run):
    Path("sealed").write_bytes(references.seal(DATA, KEY, b"v1"))
    for options in (
        "--key-file key --context v1 -R team",
        f"-i bob -r {EVE.recipient} -a",
        "-i eve --new-passphrase-file words --reencrypt --no-armor",
        "--passphrase-file words --new-key-file key.age -i alice --context v2",
        "--key-file key.age -i alice --context v2 --new-key-file key --new-context v3",
    ):
        assert run(f"rekey {options} sealed") == (0, b"", b""), options
        assert Path("sealed").read_bytes().isascii() == options.endswith("-a")
    assert references.unseal(Path("sealed").read_bytes(), KEY, b"v3") == DATA


def test_rekey_reports_a_bad_file_and_does_the_rest(run):
    assert run("rekey -i alice -R team data key.age").failed_with("data: this is not an age file")
    assert Path("data").read_bytes() == DATA and real_age.call("-d", "-i", "bob", "key.age") == KEY.hex().encode()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("encrypt data", "encrypt needs a key"),
        ("encrypt --key-file key -R team data", "--key-file and -r each say"),
        ("encrypt -p -R team data", "-r and -p each say"),
        ("encrypt --key-file key -a data", "only age has armor"),
        ("encrypt -R team --context v1 data", "age has no context"),
        ("encrypt -r team data", "use -R"),
        ("encrypt -R alice data", "must not be shared"),
        ("encrypt -R team -o team data", "both an input and the output"),
        ("encrypt --passphrase-file hunter2hunter2 data", "not the passphrase"),
        ("encrypt -r SECRET data", "must not be shared"),
        ("encrypt -R team SECRET", "No such file"),
        ("decrypt -i SECRET key.age", "looks like a key"),
        ("decrypt key.age SECRET", "extra argument"),
        ("decrypt -i alice -o alice key.age", "both an input and the output"),
        ("decrypt -i alice --context v1 key.age", "needs --key-file"),
        ("sum -i alice data", "need --key-file"),
        ("rekey -i alice key.age", "needs the new key"),
        ("rekey -i alice -R team -", "standard input"),
        ("rekey --key-file key.age -i alice -R team key.age", "both the key file and an input"),
        ("keygen", "only to a file"),
        ("keygen -R team", "only to a file"),
        ("keygen -a -o new", "-a is for"),
        ("keygen --age --bits 128", "--bits is for"),
        ("keygen -y alice --age", "makes no key"),
    ],
)
def test_a_mistake_is_one_line_that_shows_no_secret(run, line, words):
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    result = run(line.replace("SECRET", ALICE.export()))
    assert result.failed_with(words) and not result.out, result
    assert ALICE.export()[20:40].encode() not in result.err and b"hunter2" not in result.err
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before
