import os
from pathlib import Path

import numpy as np
import pytest

import lanecrypt as lc
from folder_samples import sharded_model
from lanecrypt._cli import main
from processes import python
from references import seal
from tensor_samples import (
    KEY,
    assert_fingerprints,
    awkward,
    contents,
    mapping_digest,
    safetensors_file,
    tensor_digest,
    use_small_pieces,
)

TENSORS = {name: np.array(each, each.dtype.name, order="C") for name, each in awkward().items()}
DIGEST = mapping_digest({name: tensor_digest(*contents(each)) for name, each in TENSORS.items()})
UNLOCK = "--key-file", "key", "--context", "v1"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    plain = pytest.importorskip("safetensors.numpy").save(TENSORS, {"does not": "count"})
    monkeypatch.chdir(tmp_path)
    Path("plain").write_bytes(plain)
    Path("sealed").write_bytes(seal(plain, KEY, b"v1"))
    Path("key").write_text(KEY.hex())


@pytest.fixture
def run(capsys):
    return lambda *arguments: (main(["fingerprint", *arguments]), *capsys.readouterr())


@pytest.mark.parametrize("small_pieces", [False, True])
def test_plain_and_encrypted_files_agree(run, device_name, small_pieces, monkeypatch):
    if small_pieces:
        use_small_pieces(monkeypatch)
    assert run(*UNLOCK, "--device", device_name, "plain", "sealed") == (0, f"{DIGEST}  plain\n{DIGEST}  sealed\n", "")


def test_the_context_is_utf8_in_any_locale():
    Path("accented").write_bytes(seal(Path("plain").read_bytes(), KEY, "\u00e9".encode()))
    program = r"from lanecrypt._cli import main; main('fingerprint --key-file key --context \xe9 accented'.split())"
    assert python(program, LC_ALL="C", PYTHONUTF8="0") == f"{DIGEST}  accented"


def test_json(run):
    status, out, _ = run("--json", "plain", "plain")
    first, second = out.splitlines()
    assert (status, first) == (0, second)
    assert_fingerprints(lc.Fingerprint.from_json(first), TENSORS)


def test_a_line_for_each_tensor(run):
    lines = run("--tensors", "plain")[1].splitlines()
    assert len(lines) == 1 + len(TENSORS)
    assert lines[0] == f"{DIGEST}  plain"
    assert f"{tensor_digest(*contents(TENSORS['odd']))}  plain:odd" in lines


@pytest.mark.parametrize("header", [{}, {"w": {"dtype": "F4", "shape": [2, 3], "data_offsets": [0, 3]}}])
def test_no_tensors_and_packed_ones(run, header):
    Path("plain").write_bytes(safetensors_file(header, b"abc" * len(header)))
    Path("sealed").write_bytes(seal(Path("plain").read_bytes(), KEY, b"v1"))
    digest = mapping_digest({name: tensor_digest("F4", (2, 3), b"abc") for name in header})
    assert run(*UNLOCK, "plain", "sealed") == (0, f"{digest}  plain\n{digest}  sealed\n", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "absent: No such file"),
        (["."], ".: there is no .safetensors file in the folder"),
        (["sealed"], "sealed: this is not a plain safetensors file"),
        (["--key-file", "key", "sealed"], "sealed: the key or the context is wrong"),
        ([*UNLOCK, "damaged"], "damaged: a chunk failed its check"),
        (["cut"], "cut: the safetensors header describes"),
    ],
)
def test_a_bad_file_is_reported_and_the_rest_are_done(run, arguments, message):
    damaged = bytearray(Path("sealed").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    Path("damaged").write_bytes(damaged)
    Path("cut").write_bytes(Path("plain").read_bytes()[:-1])
    status, out, err = run(*arguments, "plain")
    assert (status, out, err.count("\n")) == (1, f"{DIGEST}  plain\n", 1)
    assert err.startswith(f"lanecrypt: {message}")


@pytest.mark.parametrize("arguments", [[], ["--context", "v1", "plain"], ["--device", "cuda:999", "plain", "plain"]])
def test_bad_options_give_one_line(run, arguments):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no FIFOs here")
def test_a_fifo_is_refused_without_waiting_for_a_writer(run):
    os.mkfifo("fifo")
    status, _, message = run("fifo")
    assert status == 1 and "fifo: this needs a regular file" in message


def test_folders_plain_and_encrypted(run):
    lc.encrypt_folder(sharded_model("models/one", TENSORS).parent, "locked", KEY, context="v1")
    assert run(*UNLOCK, "--inside", "one", "models", "locked") == (0, f"{DIGEST}  models\n{DIGEST}  locked\n", "")
    assert run("locked")[2].endswith("it needs its key; pass --key-file FILE\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_diff_says_why_each_name_differs(run, encoding):
    other = TENSORS | {"odd": TENSORS["odd"] + 1, "plain": TENSORS["plain"].T, "new\x1b": np.ones(1)}
    lc.save_tensors({name: each for name, each in other.items() if name != "tied"}, "other", KEY, context="v1")
    Path("recorded.json").write_text(run("--json", "--details", "plain")[1], encoding, newline="\r\n")
    lines = "extra    new\\x1b\nvalues   odd\nshape    plain\nmissing  tied\n"
    for first in "plain", "recorded.json":
        assert run(*UNLOCK, "--diff", first, "other") == (1, lines, "")
        assert run(*UNLOCK, "--diff", first, "sealed") == (0, "", "")
    assert run("--diff", "plain", "absent")[:2] == run("--diff", "plain")[:2] == (1, "")


def test_dtype(run):
    for name, dtype in ("wide", "f4"), ("narrow", "f2"):
        lc.save_tensors({"w": np.linspace(0, 1, 9, dtype="f4").astype(dtype)}, name, KEY, context="v1")
    assert run(*UNLOCK, "--diff", "wide", "narrow") == (1, "dtype    w\n", "")
    assert run(*UNLOCK, "--diff", "--dtype", "fp16", "wide", "narrow") == (0, "", "")
