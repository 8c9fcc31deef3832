"""`lc.open`, and the libraries that people will hand it to."""

import contextlib
import io
import os
import random
import tarfile
import threading
import warnings

import numpy as np
import pytest

import lanecrypt as lc
import real_age
from both_formats import in_both_formats
from lanecrypt._messages import opened
from paths import rarely_on_pocl
from processes import python
from real_age import ALICE, CHUNK
from samples import flipped, noise

DATA = noise(20 * CHUNK + 123)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sealed"


@pytest.fixture
def small_buffer(monkeypatch):
    monkeypatch.setattr(opened, "_BEHIND", 2 * CHUNK)


@in_both_formats
@rarely_on_pocl
def test_any_seeks_and_reads_match_a_plain_files(kind, path, device_name):
    path.write_bytes(kind.seal(DATA))
    source, plain = random.Random(0), io.BytesIO(DATA)
    with lc.open(path, kind.key, device=device_name) as file:
        assert file.seekable() and file.seek(0, os.SEEK_END) == len(DATA) and file.seek(0) == 0
        for _ in range(60):
            at, size = source.randrange(len(DATA) + 99), source.choice([0, 1, 100, CHUNK, 9 * CHUNK + 1, -1])
            assert file.seek(at) == plain.seek(at) and file.read(size) == plain.read(size)
            assert file.readline() == plain.readline() and file.tell() == plain.tell()
            assert file.seek(-1, os.SEEK_CUR) == plain.seek(-1, os.SEEK_CUR)
        with pytest.raises(OSError):
            file.seek(-1)
        with pytest.raises(io.UnsupportedOperation):
            file.fileno()
    with pytest.raises(ValueError, match="closed"):
        file.read()


@in_both_formats
@rarely_on_pocl
def test_writes_of_any_sizes(kind, path, device_name, small_buffer):
    source = random.Random(0)
    for total in 0, 1, CHUNK, 2 * CHUNK, 2 * CHUNK + 1, 4 * CHUNK, len(DATA):
        for sizes in [total], [5000], [1, 999, CHUNK, 2 * CHUNK, 5 * CHUNK + 1]:
            with lc.open(path, kind.key, "wb", device=device_name) as file:
                while (at := file.tell()) < total:
                    part = DATA[at : min(at + source.choice(sizes), total)]
                    assert file.write(part) == len(part)
            assert kind.unseal(path.read_bytes()) == DATA[:total]


@in_both_formats
def test_a_tensor_on_a_gpu_may_be_written_among_bytes(kind, path, cuda, small_buffer):
    tensor = pytest.importorskip("torch").frombuffer(bytearray(DATA), dtype=pytest.importorskip("torch").uint8).cuda()
    with lc.open(path, kind.key, "wb") as file:
        file.write(b"before"), file.write(tensor), file.write(b"between"), file.write(tensor[:5])
    assert kind.unseal(path.read_bytes()) == b"before" + DATA + b"between" + DATA[:5]


def test_armor_is_written_and_seeks(path):
    with lc.open(path, ALICE, "wb", armor=True) as file:
        file.write(DATA)
    assert path.read_bytes().isascii() and real_age.unseal(path.read_bytes(), ALICE) == DATA
    with lc.open(path, ALICE) as file:
        for at in len(DATA) - 5, 774_000, 0:
            assert file.seek(at) == at and file.read(9999) == DATA[at : at + 9999]


@in_both_formats
def test_a_file_object_is_used_from_where_it_stands_and_left_open(kind, path):
    with path.open("wb") as outer:
        outer.write(b"title")
        with lc.open(outer, kind.key, "wb") as file:
            file.write(DATA)
    for outer in path.open("rb"), io.BytesIO(path.read_bytes()):
        with outer:
            assert outer.read(5) == b"title"
            with lc.open(outer, kind.key) as file:
                assert file.seek(70_000) and file.read() == DATA[70_000:]
            assert not outer.closed


@in_both_formats
@pytest.mark.parametrize("size", [0, 16 * CHUNK, len(DATA)])
def test_a_pipe_is_read_in_order(kind, path, size):
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=[kind.seal(DATA[:size])], daemon=True).start()
    with lc.open(path, kind.key) as file:
        assert not file.seekable() and file.read(7) + file.read() == DATA[:size]


@in_both_formats
def test_damage_is_found_when_it_is_read_and_a_wrong_end_at_once(kind, path):
    sealed = kind.seal(DATA)
    path.write_bytes(flipped(sealed, 10 * CHUNK))
    with lc.open(path, kind.key) as file:
        assert file.read(100) == DATA[:100]
        with pytest.raises(lc.AuthenticationError):
            file.seek(0), file.readinto(room := bytearray(len(DATA)))
        assert not any(room[4 * CHUNK :]) and file.seek(15 * CHUNK) and file.read() == DATA[15 * CHUNK :]
    for damaged in sealed[:-139], sealed[:-1], sealed + b"\n", flipped(sealed, -1):
        with pytest.raises(lc.AuthenticationError):
            lc.open(io.BytesIO(damaged), kind.key)


def in_a_block(make):
    with make() as file:
        file.write(DATA)
        raise KeyError


def in_a_wrapper(make):
    with io.TextIOWrapper(make()) as file:
        file.write("text" * CHUNK)
        raise KeyError


def in_a_wrapper_in_a_block(make):
    with make() as file:
        io.TextIOWrapper(file).write("text")  # It is collected at once, and closes the file.
        raise KeyError


def closed_on_the_way_out(make):
    with contextlib.closing(make()) as file:
        file.write(DATA)
        raise KeyError


def never_closed(make):
    make().write(DATA)
    raise KeyError


def in_a_wrapper_that_is_never_closed(make):
    io.TextIOWrapper(make()).write("text")
    raise KeyError


@in_both_formats
@pytest.mark.parametrize(
    "job",
    [
        in_a_block,
        in_a_wrapper,
        in_a_wrapper_in_a_block,
        closed_on_the_way_out,
        never_closed,
        in_a_wrapper_that_is_never_closed,
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_exception_leaves_no_valid_short_file(kind, path, job, small_buffer):
    path.write_bytes(b"earlier")
    for target in path, path.with_name("new"), (sink := io.BytesIO()):
        with pytest.raises(KeyError):
            job(lambda: lc.open(target, kind.key, "wb"))  # noqa: B023
    assert path.read_bytes() == b"earlier" and os.listdir(path.parent) == [path.name]
    with pytest.raises(lc.AuthenticationError):
        lc.decrypt(sink.getvalue(), kind.key)


def test_a_file_that_is_given_up_with_no_block_says_so(path):
    with pytest.warns(RuntimeWarning, match="never closed"):
        lc.open(path, ALICE, "wb").write(b"text")
    with pytest.warns(RuntimeWarning, match="while an exception"), pytest.raises(KeyError):
        closed_on_the_way_out(lambda: lc.open(path, ALICE, "wb"))


def test_a_file_may_be_written_while_an_earlier_exception_is_handled(path):
    try:
        raise KeyError
    except KeyError:
        with warnings.catch_warnings(action="error"), io.TextIOWrapper(lc.open(path, ALICE, "wb")) as file:
            file.write("last words")
    assert real_age.unseal(path.read_bytes(), ALICE) == b"last words"


def test_a_failed_write_that_is_ignored_still_spoils_the_file(small_buffer):
    class Flaky(io.BytesIO):
        def write(self, data):
            if len(data) > CHUNK and not vars(self).setdefault("failed", []):
                self.failed.append(True)
                raise OSError("the disk is full")
            return super().write(data)

    with pytest.raises(lc.Error, match="not completed"), lc.open(sink := Flaky(), ALICE, "wb") as file:
        with pytest.raises(TypeError):
            file.write("text")
        with pytest.raises(OSError, match="full"):
            file.write(DATA)
        with pytest.raises(ValueError, match="earlier write"):
            file.write(b"more")
    with pytest.raises(lc.AuthenticationError):
        lc.decrypt(sink.getvalue(), ALICE)


def test_a_forked_child_cannot_write_under_the_same_nonces(path):
    program = """
        import os, sys, lanecrypt as lc
        with lc.open(sys.argv[1], bytes(32), "wb") as file:
            if not os.fork():
                try:
                    file.write(bytes(9 << 20))
                except lc.Error as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait(), file.write(b"parent")
    """
    assert "only the process that opened" in python(program, str(path))
    assert lc.decrypt(path.read_bytes(), bytes(32)) == b"parent"


@in_both_formats
def test_torch(kind, path):
    torch = pytest.importorskip("torch")
    state = {"weight": torch.rand(700, 700), "step": 7}
    with lc.open(path, kind.key, "wb") as file:
        torch.save(state, file)
    with lc.open(path, kind.key) as file:
        for loaded in torch.load(file), torch.load(io.BytesIO(kind.unseal(path.read_bytes()))):
            assert loaded["step"] == 7 and torch.equal(loaded["weight"], state["weight"])


@in_both_formats
def test_numpy(kind, path):
    array = np.frombuffer(DATA, np.uint8)
    for save, pick in (
        (np.save, lambda x: x),
        (np.savez, lambda x: x["arr_0"]),
        (np.savez_compressed, lambda x: x["arr_0"]),
    ):
        with lc.open(path, kind.key, "wb") as file:
            save(file, array)
        with lc.open(path, kind.key) as file:
            assert pick(np.load(file)).tobytes() == DATA


@in_both_formats
@pytest.mark.parametrize("mode", ["w", "w:gz", "w|"])
def test_tarfile(kind, path, mode):
    (plain := path.with_name("plain")).write_bytes(DATA)
    with lc.open(path, kind.key, "wb") as file, tarfile.open(fileobj=file, mode=mode) as archive:
        archive.add(plain, "one"), archive.add(plain, "two")
    with lc.open(path, kind.key) as file, tarfile.open(fileobj=file) as archive:
        assert archive.getnames() == ["one", "two"] and archive.extractfile("one").read() == DATA


@in_both_formats
def test_parquet(kind, path):
    parquet, pa = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
    table = pa.table({name: np.random.default_rng(0).random(99_999) for name in "abc"})
    with lc.open(path, kind.key, "wb") as file:
        parquet.write_table(table, file, row_group_size=9999)
    with lc.open(path, kind.key) as file:
        assert parquet.read_table(file, columns=["a", "c"]) == table.select(["a", "c"])


def test_bad_arguments_leave_nothing_behind(path):
    for mode in "r", "w", "ab", "r+b":
        with pytest.raises(ValueError, match="TextIOWrapper"):
            lc.open(path, ALICE, mode)
    with pytest.raises(TypeError, match="a binary file"):
        lc.open(io.StringIO(), ALICE, "wb")
    with pytest.raises(lc.DeviceError):
        lc.open(path, ALICE, "wb", device="cuda:99")
    with pytest.raises(FileNotFoundError):
        lc.open(path, ALICE)
    assert not os.listdir(path.parent)


def test_importing_every_name_keeps_the_built_in_open():
    assert python("from lanecrypt import *; import io; print(open is io.open, callable(rekey))") == "True True"
