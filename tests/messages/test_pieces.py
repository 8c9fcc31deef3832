"""The pipeline, on sources that are not one steady run of bytes: strided arrays, pinned memory and changing files."""

import io
import math
import os
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import commands
import lanecrypt as lc
import references
from array_libraries import in_libraries
from lanecrypt import hazmat
from lanecrypt._interop.arrays.tensors import describe
from lanecrypt._messages import files, hashing, pipeline
from lanecrypt._runtime import PIECE, Queue
from paths import on_host_and_in
from pieces import use_pieces_of
from samples import arguments, array_of, flipped, matrix, noise, padding_for
from tensor_samples import CHUNK, PREAMBLE, SEALED_CHUNK, contents, tensor_digest

run = commands.run

KEY, DATA = noise(32), noise(9 * CHUNK + 5)


@pytest.fixture
def small_pieces(monkeypatch):
    use_pieces_of(monkeypatch, 2)
    monkeypatch.setattr(hashing, "_AT_ONCE", 0)


def random_view(seed, library):
    """A view of several pieces in the library, and a contiguous copy that NumPy made."""
    choose, torch = random.Random(seed), getattr(library, "torch", None)
    kind = np.dtype(choose.choice(["uint8", "int16", "float32", "int64", "complex64"]))
    shape = [choose.choice([1, 2, 3, 7, 9, 17]) for _ in range(seed % 4)]
    longest = choose.randint(70_000, 150_000) // kind.itemsize // math.prod(shape) + 1
    shape.insert(choose.randint(0, len(shape)), longest)
    steps = choose.choices([1, 1, 2, 3] if torch else [1, 1, -1, 2, -2], k=len(shape))  # PyTorch has no negative ones.
    stored = [1 if choose.random() < 0.15 else extent for extent in shape]
    room = [extent * abs(step) + choose.randint(0, 1) for extent, step in zip(stored, steps, strict=True)]
    whole = matrix(1, math.prod(room) * kind.itemsize, seed).view(kind).reshape(room)
    order = choose.sample(range(len(shape)), len(shape))

    def view(array, module):
        cut = array[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, stored))]
        return module.moveaxis(module.broadcast_to(cut, tuple(shape)), order, sorted(order))

    module = torch or getattr(library, "cupy", np)
    return library.put(whole, lambda array: view(array, module)), view(whole, np).copy()


@on_host_and_in("cuda-torch", "cuda-cupy")
@pytest.mark.parametrize("seed", range(24))
def test_a_strided_array_is_read_as_its_contiguous_copy(device, library, seed, small_pieces):
    view, copy = random_view(seed, library)
    data, name = copy.tobytes(), ("aes-128-ctr", "aes-256-gcm", "aes-192-cbc")[seed % 3]
    for algorithm in "blake3", "sha256":
        assert lc.digest(view, algorithm, device=device) == references.digest(data, algorithm)
    hasher = lc.hasher("blake3", device=device)
    for part in b"odd", view, view:
        hasher.update(part)
    assert hasher.digest() == references.digest(b"odd" + 2 * data, "blake3")
    assert lc.fingerprint(view, device=device).hexdigest() == tensor_digest(*contents(copy))
    assert references.unseal(library.get(lc.encrypt(view, KEY, device=device)).tobytes(), KEY) == data
    options = arguments(name) | {"padding": "pkcs7" if name.endswith("cbc") else None}
    sealed = library.get(hazmat.encrypt(view, name, device=device, **options))
    assert sealed.tobytes() == references.encrypt(data, name, **options)


@pytest.mark.parametrize("kind", ["V3", "V24", "complex128", ">u2", "u1,<f8"])
def test_items_that_straddle_pieces(kind, device_name, small_pieces):
    view = matrix(101, 307 * np.dtype(kind).itemsize).view(kind)[::-1, 1:].T
    data = view.tobytes()
    assert lc.digest(view, "blake3", device=device_name) == references.digest(data, "blake3")
    assert references.unseal(lc.encrypt(view, KEY, device=device_name).tobytes(), KEY) == data


@on_host_and_in("cuda-torch")
def test_a_strided_ciphertext(device, library, small_pieces):
    def spread(data):
        return library.put(np.repeat(array_of(data), 2), lambda whole: whole[1::2])

    sealed, out = references.seal(DATA, KEY), library.put(np.ones(len(DATA), np.uint8))
    assert library.get(lc.decrypt(spread(sealed), KEY, device=device)).tobytes() == DATA
    with pytest.raises(lc.AuthenticationError):
        lc.decrypt(spread(flipped(sealed, -1)), KEY, out=out, device=device)
    assert not library.get(out).any()


BOUNDED = {
    "blake3": lambda view, out, device: lc.digest(view, "blake3", device=device),
    "sha256": lambda view, out, device: lc.digest(view, "sha256", device=device),
    "fingerprint": lambda view, out, device: lc.fingerprint(view, device=device),
    "encrypt": lambda view, out, device: lc.encrypt(view, KEY, out=out, device=device),
    "ctr": lambda view, out, device: hazmat.encrypt(view, "aes-256-ctr", KEY, iv=KEY[:16], out=out, device=device),
}


@on_host_and_in("cuda-torch")
@pytest.mark.parametrize("call", BOUNDED)
def test_a_strided_array_is_never_gathered_whole(device, library, call, monkeypatch):
    """tracemalloc sees the host's memory, and the queues' own lists show a device's."""
    use_pieces_of(monkeypatch, 16)
    monkeypatch.setenv("LANECRYPT_THREADS", "2")
    size, queues, held, scratch = 8 << 20, set(), [0], Queue.scratch
    view, out = library.put(matrix(2048, 4096), lambda whole: whole.T), library.put(np.empty(size + 9000, np.uint8))

    def counted(queue, size):
        memory = scratch(queue, size)
        queues.add(queue)
        held.append(sum(each.size for queue in [*queues] for each in [*queue._scratch]))
        return memory

    BOUNDED[call](view, out, device)  # This builds the kernels.
    monkeypatch.setattr(Queue, "scratch", counted)
    tracemalloc.start()
    try:
        BOUNDED[call](view, out, device)
        on_host = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0 < max(held) < size / 2 and on_host < size / 2


@in_libraries(["cuda-torch"])
@pytest.mark.parametrize(
    ("size", "chunks"), [(0, 0), (100, 0), (len(DATA), 2), (100 * CHUNK, 20), (4 * PIECE + 40_001, 0)]
)
def test_between_a_gpu_and_pinned_memory(library, size, chunks, monkeypatch):
    """Each `out` starts at an odd address, and has bytes on both sides that must not change."""
    if chunks:
        use_pieces_of(monkeypatch, chunks)
    torch, plain = library.torch, matrix(1, size)[0]
    total = PREAMBLE + size + 16 * (size // CHUNK + 1)
    pinned, on_gpu = torch.ones(total + 6, dtype=torch.uint8).pin_memory(), library.put(np.ones(size + 6, np.uint8))
    sealed, out = pinned[3:-3], on_gpu[3:-3]
    assert lc.encrypt(library.put(plain), KEY, out=sealed).data_ptr() == sealed.data_ptr()
    assert references.unseal(sealed.numpy().tobytes(), KEY) == plain.tobytes()
    assert np.array_equal(library.get(lc.decrypt(sealed, KEY, out=out)), plain)
    for at in PREAMBLE, (PREAMBLE + total) // 2, total - 1:
        out.fill_(1)
        sealed.numpy()[at] ^= 1
        with pytest.raises(lc.AuthenticationError):
            lc.decrypt(sealed, KEY, out=out)
        sealed.numpy()[at] ^= 1
        assert not library.get(out).any()
    for room in pinned.numpy(), library.get(on_gpu):
        assert room[:3].tolist() == room[-3:].tolist() == [1, 1, 1]


@in_libraries(["cuda-torch"])
@pytest.mark.parametrize("size", [0, 100, PIECE + 40_001, 2 * PIECE, 2 * PIECE + 1])
def test_between_a_gpu_and_pageable_memory(library, size):
    """An empty tensor has the address 0."""
    torch, plain = library.torch, matrix(1, size)[0]
    sealed, opened = (torch.ones(each).byte() for each in (PREAMBLE + size + 16 * (size // CHUNK + 1), size))
    lc.encrypt(library.put(plain), KEY, out=sealed)
    assert references.unseal(sealed.numpy().tobytes(), KEY) == plain.tobytes()
    assert np.array_equal(library.get(lc.decrypt(sealed, KEY, out=library.put(~plain))), plain)
    assert np.array_equal(lc.decrypt(sealed.cuda(), KEY, out=opened).numpy(), plain)


@in_libraries(["cuda-torch"])
def test_pinned_memory_is_ordered_with_the_callers_stream(library, monkeypatch):
    use_pieces_of(monkeypatch, 20)
    torch, plain = library.torch, matrix(1, 100 * CHUNK)[0]
    source, pinned = library.put(plain), torch.empty(PREAMBLE + 100 * SEALED_CHUNK + 16, dtype=torch.uint8).pin_memory()
    late, out = torch.zeros_like(source), torch.zeros_like(source)
    lc.decrypt(lc.encrypt(source, KEY, out=pinned), KEY, out=out)  # Building kernels would outlast the delays.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        late.copy_(source)
        lc.encrypt(late, KEY, out=pinned)
        assert references.unseal(pinned.numpy().tobytes(), KEY) == plain.tobytes()
        torch.cuda._sleep(100_000_000)
        out.zero_()
        lc.decrypt(pinned, KEY, out=out)
        pinned.zero_()
        assert np.array_equal(library.get(out), plain)


@in_libraries(["cuda-torch"])
@pytest.mark.parametrize("name", ["aes-128-ctr", "aes-256-gcm", "aes-192-cbc", "des-ede3-ecb"])
@pytest.mark.parametrize("ends", ["gpu pinned", "pinned gpu", "pinned pinned"])
def test_raw_modes_in_pinned_memory(library, name, ends, monkeypatch):
    """No thread is woken for them. Without a tag, the way back is in place."""
    use_pieces_of(monkeypatch, 20)
    monkeypatch.setattr(pipeline.threads, "reserve", None)
    plain, options = matrix(1, 70 * CHUNK + 5)[0], arguments(name) | padding_for(name)
    expected = references.encrypt(plain.tobytes(), name, **options)
    options["device"] = "cuda"
    source, sealed = (
        library.put(each) if end == "gpu" else library.torch.from_numpy(each).pin_memory()
        for end, each in zip(ends.split(), (plain.copy(), np.ones(len(expected), np.uint8)), strict=True)
    )
    assert hazmat.encrypt(source, name, out=sealed, **options).cpu().numpy().tobytes() == expected
    for out in source.zero_(), *[sealed] * (not name.endswith("gcm")):
        assert np.array_equal(hazmat.decrypt(sealed, name, out=out, **options).cpu().numpy(), plain)


@in_libraries(["cuda-torch"])
def test_a_transform_may_keep_its_state_on_the_gpu_though_pieces_change_streams(library, monkeypatch):
    use_pieces_of(monkeypatch, 20)
    torch, plain = library.torch, matrix(1, 100 * CHUNK)[0]
    carried, pinned = describe(library.put(np.zeros(8, np.uint8))).memory, torch.ones(len(plain)).byte().pin_memory()

    class Lagging(pipeline.Transform):
        """Each piece is given the start of the one before, which is slow to leave it."""

        unit = CHUNK

        def size(self, size, last):
            return size

        def run(self, queue, source, sink, at, last):
            queue.copy(sink, source)
            queue.copy(sink[:8], carried)
            with torch.cuda.stream(torch.cuda.ExternalStream(queue.stream)):
                torch.cuda._sleep(20_000_000)
            queue.copy(carried, source[:8])
            return sink

    with carried.device.queue() as queue:
        pipeline.pipe(queue, describe(library.put(plain)).memory, Lagging(), describe(pinned).memory)
    starts = pinned.numpy().reshape(5, -1)[:, :8]
    assert np.array_equal(starts[1:], plain.reshape(5, -1)[:-1, :8])


@pytest.mark.parametrize("device", ["opencl"], indirect=True)
def test_the_path_of_pinned_memory_on_a_device_that_has_none(device, small_pieces, monkeypatch):
    monkeypatch.setattr(Queue, "moves_alone", lambda queue, memory: memory.plain)
    monkeypatch.setattr(pipeline.threads, "reserve", None)
    sealed = lc.encrypt(DATA, KEY, device=device)
    assert references.unseal(sealed, KEY) == lc.decrypt(sealed, KEY, device=device) == DATA
    with pytest.raises(lc.AuthenticationError):
        lc.decrypt(flipped(sealed, len(sealed) - 1), KEY, out=(out := bytearray(DATA)), device=device)
    assert not any(out)


class Changing(io.BytesIO):
    """A sink that gives a file new contents, in place, when it gets its `turn`th write."""

    def __init__(self, path, data, turn):
        super().__init__()
        self.path, self.data, self.turn = path, data, turn

    def write(self, data):
        self.turn -= 1
        if not self.turn:
            with self.path.open("r+b") as file:
                file.write(self.data)
                file.truncate()
        return super().write(data)


@pytest.fixture(params=["1", "2"], ids=["one-thread", "threads"])
def path(request, tmp_path, monkeypatch, small_pieces):
    monkeypatch.setenv("LANECRYPT_THREADS", request.param)
    return tmp_path / "file"


@pytest.mark.parametrize("change", [5, CHUNK, 7 * CHUNK + 1, -1, -5, -2 * CHUNK - 5, -19 * CHUNK - 5])
def test_a_file_that_grows_or_shrinks_ahead_of_the_reader_is_encrypted_to_its_new_end(path, device_name, change):
    data = noise(40 * CHUNK)
    path.write_bytes(data[: (size := 32 * CHUNK + 5)])
    with path.open("rb") as source:
        lc.encrypt_stream(source, sink := Changing(path, data[: size + change], 2), KEY, device=device_name)
        assert references.unseal(sink.getvalue(), KEY) == data[: size + change]
        assert source.tell() == size + change


def test_a_file_that_is_emptied_gives_a_start_of_what_it_held(path, device_name):
    path.write_bytes(data := noise(32 * CHUNK))
    with path.open("rb") as source:
        lc.encrypt_stream(source, sink := Changing(path, b"", 2), KEY, device=device_name)
    opened = references.unseal(sink.getvalue(), KEY)
    assert 0 < len(opened) < len(data) and data.startswith(opened)


def test_a_file_that_grows_after_its_end_was_seen_stands_where_the_ciphertext_ends(path, monkeypatch):
    """A piece that is read ahead may find bytes past that end. They are not encrypted, so they must stay unread."""
    read_at, data = files.read_at, noise(40 * CHUNK)

    def read_before_growth(descriptor, buffer, offset):
        return read_at(descriptor, buffer[: len(DATA) - offset if offset <= len(DATA) else None], offset)

    def grow(*ends):
        path.write_bytes(data)
        return plan(*ends)

    path.write_bytes(data[: len(DATA)])
    plan = pipeline.plan
    monkeypatch.setattr(pipeline, "plan", grow)
    monkeypatch.setattr(files, "read_at", read_before_growth)
    with path.open("rb") as source:
        lc.encrypt_stream(source, sink := io.BytesIO(), KEY, device="cpu")
        assert len(references.unseal(sink.getvalue(), KEY)) == source.tell() == len(DATA)


@pytest.mark.parametrize("change", [1, SEALED_CHUNK, -1, -21, -21 - 2 * SEALED_CHUNK, -32 * SEALED_CHUNK])
def test_a_ciphertext_that_changes_size_while_it_is_read_is_refused(path, device_name, change):
    path.write_bytes(sealed := references.seal(data := noise(32 * CHUNK + 5), KEY))
    sink = Changing(path, (sealed * 2)[: len(sealed) + change], 1)
    with path.open("rb") as source, pytest.raises(lc.AuthenticationError):
        lc.decrypt_stream(source, sink, KEY, device=device_name)
    assert 0 < sink.tell() < len(data) and data.startswith(sink.getvalue())


@pytest.mark.parametrize("reported", [0, 1, 3 * CHUNK, 50 * CHUNK, 8 << 20])
def test_the_size_that_a_file_reports_is_only_a_hint(path, run, reported, monkeypatch):
    """Those in /proc report 0, and those in /sys a page."""

    def misreporting(call):
        def status(*arguments, **options):
            true = call(*arguments, **options)
            return os.stat_result((*true[:6], reported, *true[7:])) if true.st_ino == inode else true

        return status

    path.write_bytes(data := noise((1 << 20) + 5))
    inode = path.stat().st_ino
    for name in "stat", "fstat":
        monkeypatch.setattr(os, name, misreporting(getattr(os, name)))
    with path.open("rb") as source:
        lc.encrypt_stream(source, sink := io.BytesIO(), KEY)
        assert references.unseal(sink.getvalue(), KEY) == data and not source.read()
    for name in "sha256", "blake3":
        assert run(f"sum -a {name} file").out == f"{references.digest(data, name).hex()}  file\n".encode()


@pytest.mark.skipif(not Path("/proc/version").exists(), reason="there is no /proc")
def test_a_file_in_proc(run):
    data = Path("/proc/version").read_bytes()
    Path("key").write_text(KEY.hex())
    assert data and references.unseal(run("encrypt --key-file key /proc/version -o -").out, KEY) == data
    assert run("sum -a blake3 /proc/version").out.startswith(references.digest(data, "blake3").hex().encode())
