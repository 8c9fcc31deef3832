"""A key and the data never come from the same place, in any command."""

import hmac
import os
import sys
from pathlib import Path

import pytest

import commands
from commands import Result
from lanecrypt._cli import main

run = commands.run

KEY = bytes(range(32))
RAW = "--cipher aes-256-ecb -o out"


@pytest.fixture(params=["pipe", "file"])
def with_key_on_stdin(request, run, monkeypatch, capfdbinary):
    """Runs a command in which STDIN stands for another name of standard input."""
    Path("key").write_text(KEY.hex())
    Path("list").write_text(f"{hmac.new(KEY, b'', 'md5').hexdigest()}  -\n")
    reader, writer = os.pipe()
    os.write(writer, KEY.hex().encode())
    os.close(writer)
    with open(reader) as pipe, open("key") as file:
        monkeypatch.setattr(sys, "stdin", pipe if request.param == "pipe" else file)
        name = f"/dev/fd/{sys.stdin.fileno()}"
        yield lambda line: Result(main(line.replace("STDIN", name).split()), *capfdbinary.readouterr())


@pytest.mark.parametrize(
    "line",
    [
        "encrypt -o out",
        "encrypt -o out STDIN",
        "decrypt -o out -",
        f"raw encrypt {RAW}",
        f"raw decrypt {RAW} --no-pad",
        "sum -a hmac-md5",
        "sum -a blake3 list STDIN",
        "sum -a hmac-md5 -c",
        "sum -a hmac-md5 -c list",
        "fingerprint STDIN",
        "table STDIN out --encrypt a",
    ],
)
def test_standard_input_cannot_be_the_key_and_the_data(with_key_on_stdin, line):
    if line.startswith("table"):
        pytest.importorskip("pyarrow")
    result = with_key_on_stdin(f"{line} --key-file STDIN")
    assert result.failed_with("both the key file and an input") and not result.out and not Path("out").exists()


@pytest.mark.parametrize(
    ("options", "words"), [("--hmac b --hmac-key-file STDIN", "both keys"), ("--scheduler unused", "each worker")]
)
def test_a_stream_gives_one_key_to_one_reader(with_key_on_stdin, options, words):
    pytest.importorskip("pyarrow")
    if "scheduler" in options:
        pytest.importorskip("distributed")
    assert with_key_on_stdin(f"table list out --encrypt a --key-file STDIN {options}").failed_with(words)


def test_a_named_pipe_is_refused_before_it_is_opened(run):
    os.mkfifo("pipe")
    assert run("sum -a hmac-md5 --key-file pipe ./pipe").failed_with("both the key file and an input")


def test_a_key_file_may_be_hashed_but_not_encrypted_under_itself(run):
    Path("key").write_text(KEY.hex())
    Path("link").symlink_to("key")
    wanted = hmac.new(KEY, KEY.hex().encode(), "md5").hexdigest()
    assert run("sum -a hmac-md5 --key-file key key") == (0, f"{wanted}  key\n".encode(), b"")
    assert run("encrypt --key-file key -o out link").failed_with("link is both the key file and an input")
