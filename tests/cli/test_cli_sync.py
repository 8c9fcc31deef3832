"""What reaches the disk, and in which order, with and without `--sync`."""

import errno
import os
import stat
from pathlib import Path

import pytest

import commands
import lanecrypt as lc

run = commands.run

RAW = "--cipher aes-256-ecb --no-pad --key-file key -o out data"
LINES = [
    "encrypt --key-file key -o out data",
    "decrypt --key-file key -o out sealed",
    f"raw encrypt {RAW}",
    f"raw decrypt {RAW}",
    "table data out --hash a",
]


def state(file):
    status = os.stat(file)
    return status.st_ino, status.st_size if stat.S_ISREG(status.st_mode) else None


@pytest.fixture
def events(run, monkeypatch):
    """The state of each file that is synced, and "named" when the output gets its name."""
    Path("key").write_text("00" * 32)
    Path("data").write_bytes(b"a,b\n" * 4)
    Path("sealed").write_bytes(lc.encrypt(b"plain", bytes(32)))
    seen, replace = [], os.replace

    def watched_replace(source, target):
        replace(source, target)
        if Path(target).name == "out":
            seen.append("named")

    monkeypatch.setattr(os, "replace", watched_replace)
    monkeypatch.setattr(os, "rename", watched_replace)
    monkeypatch.setattr(os, "fsync", lambda descriptor: seen.append(state(descriptor)))
    return seen


@pytest.mark.parametrize("line", LINES)
def test_the_whole_output_is_synced_before_its_name_and_only_on_request(run, events, line):
    if line.startswith("table"):
        pytest.importorskip("pyarrow")
    assert run(line).status == 0 and events == ["named"]
    events.clear()
    assert run(line, "--sync").status == 0 and events == [state("out"), "named", state(".")]


def test_every_file_and_folder_of_a_dataset_is_synced(run, events):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_to_dataset(pa.table({"a": ["x", "y"], "part": [1, 2]}), "in", ["part"])
    assert run("table in out --hash a --sync").status == 0
    assert events[-2:] == ["named", state(".")]
    assert {state(path) for path in (Path("out"), *Path("out").rglob("*"))} <= {*events[:-2]}


def test_an_open_descriptor_is_synced_and_a_device_need_not_be(run, events):
    with open("log", "wb") as log:
        assert run(f"encrypt --key-file key --sync data -o /dev/fd/{log.fileno()}").status == 0
    assert run(f"encrypt --key-file key --sync data -o {os.devnull}").status == 0
    assert events == [state("log")]


def test_keygen_syncs_the_key_and_its_name(run, events):
    assert run("keygen -o new").status == 0 and events == [state("new"), state(".")]


def test_a_failed_sync_leaves_the_earlier_output(run, events, monkeypatch):
    def failing(descriptor):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    Path("out").write_text("earlier")
    monkeypatch.setattr(os, "fsync", failing)
    assert run(LINES[0], "--sync").failed_with("out: Input/output error")
    assert Path("out").read_text() == "earlier" and sorted(os.listdir()) == ["data", "key", "out", "sealed"]


def test_sync_needs_a_named_output(run, events):
    result = run("encrypt --key-file key --sync data")
    assert result.failed_with("--sync needs") and not result.out
