"""Cobblestone between file objects."""

import hashlib
import io
import json
import os
import random
import threading
import zlib

import pytest

import lanecrypt as lc
from lanecrypt import decrypt_stream, encrypt_stream
from lanecrypt._runtime.backends import cpu
from pieces import use_pieces_of

CHUNK, SEALED, HEADER = 16384, 16400, 56
KEY, DATA = bytes(range(32)), random.Random(0).randbytes(9 * CHUNK + 5)


@pytest.fixture
def small_pieces(monkeypatch):
    use_pieces_of(monkeypatch, 2)


def through(function, data, key=KEY, **options):
    sink = io.BytesIO()
    function(io.BytesIO(data), sink, key, **options)
    return sink.getvalue()


def check_against_cryptography(data, key, device):
    module = pytest.importorskip("cryptography.cobblestone")
    sealer, opener = (getattr(module, f"Cobblestone{8 * len(key)}{way}cryptor")(key, b"c") for way in ("En", "De"))
    options = {"context": b"c", "device": device}
    assert opener.update(through(encrypt_stream, data, key, **options)) + opener.finalize() == data
    assert through(decrypt_stream, sealer.update(data) + sealer.finalize(), key, **options) == data


@pytest.mark.parametrize("size", [0, 1, CHUNK, 2 * CHUNK - 16, 2 * CHUNK - 1, 2 * CHUNK, 2 * CHUNK + 1, 6 * CHUNK])
def test_every_edge_of_a_piece(small_pieces, size, device_name):
    check_against_cryptography(DATA[:size], KEY, device_name)


def test_pieces_of_the_real_size(device_name):
    check_against_cryptography(DATA * 240, KEY, device_name)


@pytest.mark.parametrize("bits", [128, 256])
def test_wycheproof(small_pieces, vectors, bits):
    text = (vectors / "wycheproof" / f"c2sp_chunked_encryption_aes_{bits}_gcm_test.json").read_text()
    for case in (case for group in json.loads(text)["testGroups"] for case in group["tests"]):
        sealed, key, context = (bytes.fromhex(case[name]) for name in ("ct", "key", "ctx"))
        if case["result"] == "valid":
            opened = through(decrypt_stream, zlib.decompress(sealed), key, context=context)
            assert hashlib.sha512(opened).hexdigest() == case["msgSha512"]
        else:
            with pytest.raises((lc.AuthenticationError, ValueError)):
                through(decrypt_stream, zlib.decompress(sealed), key, context=context)


def test_a_sink_gets_the_verified_chunks_and_no_other(small_pieces, device_name):
    sealed = lc.encrypt(DATA, KEY)
    starts = range(HEADER, len(sealed), SEALED)
    flipped = [(i, sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :]) for i, at in enumerate(starts)]
    cut = [(i, sealed[: at + extra]) for i, at in enumerate(starts) for extra in (0, 15, 16)]
    for good, damaged in [*flipped, *cut, (9, sealed + b"\0"), (0, sealed[:55]), (0, b"")]:
        sink = io.BytesIO()
        with pytest.raises(lc.AuthenticationError):
            decrypt_stream(io.BytesIO(damaged), sink, KEY, device=device_name)
        assert sink.getvalue() == DATA[: good * CHUNK]


class Trickle(io.RawIOBase):
    """Reads and writes a little at a time, and has no `readinto` of its own."""

    def __init__(self, data=b""):
        self.file, self.random, self.threads = io.BytesIO(data), random.Random(0), set()

    def some(self):
        self.threads.add(threading.current_thread())
        return self.random.choice([1, 7, 5000])

    def read(self, size):
        return self.file.read(min(size, self.some()))

    def write(self, data):
        return self.file.write(data[: self.some()])


def test_short_reads_and_writes_on_the_calling_thread(small_pieces):
    source, sealed, opened = Trickle(DATA), Trickle(), Trickle()
    encrypt_stream(source, sealed, KEY)
    decrypt_stream(Trickle(sealed.file.getvalue()), opened, KEY)
    assert opened.file.getvalue() == DATA
    assert source.threads == opened.threads == {threading.current_thread()}


def test_a_plain_object_may_keep_what_it_is_given(small_pieces):
    class Parts(list):
        write = list.append

    decrypt_stream(io.BytesIO(lc.encrypt(DATA, KEY)), parts := Parts(), KEY)
    assert b"".join(parts) == DATA


@pytest.mark.parametrize("buffering", [0, -1])
def test_files_on_disk_from_where_they_stand(small_pieces, tmp_path, buffering):
    (tmp_path / "plain").write_bytes(DATA)
    with open(tmp_path / "plain", "rb", buffering) as source, open(tmp_path / "sealed", "w+b", buffering) as sealed:
        sealed.write(source.read(3))
        encrypt_stream(source, sealed, KEY)
        sealed.seek(3)
        with open(tmp_path / "opened", "wb", buffering) as opened:
            decrypt_stream(sealed, opened, KEY)
    assert (tmp_path / "opened").read_bytes() == DATA[3:]


def test_a_failure_on_the_writing_thread_is_raised(small_pieces, tmp_path):
    class Failing(io.FileIO):
        writes = 0

        def write(self, data):
            self.writes += 1
            if self.writes == failing:
                raise OSError("no room")
            return super().write(data)

    for failing in range(1, 7):  # noqa: B007
        with Failing(tmp_path / "out", "w") as sink, pytest.raises(OSError, match="no room"):
            encrypt_stream(io.BytesIO(DATA), sink, KEY)


@pytest.mark.parametrize("buffering", [0, -1])
def test_an_idle_non_blocking_source_is_not_taken_for_the_end(buffering):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.write(writer, b"the start")
    with open(reader, "rb", buffering) as source, open(writer, "wb"), pytest.raises(BlockingIOError):
        encrypt_stream(source, io.BytesIO(), KEY)


@pytest.mark.parametrize("size", [100, 2 * CHUNK - 1, len(DATA)])
def test_buffers_are_wiped(small_pieces, monkeypatch, size):
    buffers, allocate = [], cpu.new_memory

    def record(size):
        buffers.append(allocate(size))
        buffers[-1].array()[:] = 0
        return buffers[-1]

    monkeypatch.setattr(cpu, "new_memory", record)
    sealed = through(encrypt_stream, DATA[:size])
    through(decrypt_stream, sealed)
    with pytest.raises(lc.AuthenticationError):
        through(decrypt_stream, sealed[:-1])
    assert buffers and not any(buffer.array().any() for buffer in buffers)


@pytest.mark.parametrize("function", [encrypt_stream, decrypt_stream])
def test_bad_arguments_write_nothing(function, tmp_path):
    sink, path = io.BytesIO(), tmp_path / "file"
    for source in 7, b"data", io.StringIO():
        with pytest.raises(TypeError, match="source must be a path, a URL or a binary file"):
            function(source, sink, KEY)
    with pytest.raises(TypeError, match="sink must be a path, a URL or a binary file"):
        function(io.BytesIO(), io.StringIO(), KEY)
    with pytest.raises(ValueError, match="16 or 32"):
        function(io.BytesIO(), sink, b"short")
    with pytest.raises(ValueError, match="same file"):
        function(sink, sink, KEY)
    with path.open("ab") as appended, path.open("rb") as source, pytest.raises(ValueError, match="same file"):
        function(source, appended, KEY)
    assert sink.getvalue() == path.read_bytes() == b""
