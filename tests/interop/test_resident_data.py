"""Data on a CUDA device: it stays there, work follows the caller's stream, and a call may cross devices."""

import numpy as np
import pytest

import lanecrypt as lc
import references
from array_libraries import ON_GPU, in_libraries
from lanecrypt import hazmat
from lanecrypt._runtime.backends.cuda_queue import CudaQueue
from paths import CIPHERS, HASHES, on_paths
from samples import (
    arguments,
    hash_key,
    listed,
    matrix,
    messages_of,
    noise,
    padding_for,
    ragged,
    row_arguments,
    uneven_sizes,
)

KEY, CTR = noise(32), arguments("aes-128-ctr")

PARALLEL = {
    "blake3": lambda rows: lc.digest(rows, "blake3"),
    "parsha256": lambda rows: lc.digest(rows, "parsha256"),
    "digest_rows": lambda rows: lc.digest_rows(rows, "sha256"),
    "ctr": lambda rows: hazmat.encrypt(rows, "aes-128-ctr", **CTR),
    "cbc-decryption": lambda rows: hazmat.decrypt(rows, "aes-192-cbc", **arguments("aes-192-cbc")),
    "gcm": lambda rows: hazmat.encrypt(rows, "aes-256-gcm", **arguments("aes-256-gcm")),
    "cobblestone": lambda rows: lc.decrypt(lc.encrypt(rows, KEY), KEY),
    "sealed-rows": lambda rows: lc.decrypt_rows(lc.encrypt_rows(rows, KEY), KEY),
}
CALLS = PARALLEL | {
    "sha256": lambda rows: lc.digest(rows, "sha256"),
    "cbc-encryption": lambda rows: hazmat.encrypt(rows, "aes-192-cbc", **arguments("aes-192-cbc")),
}


def as_bytes(result, library=None):
    return result if isinstance(result, bytes) else (library.get(result) if library else result).tobytes()


@pytest.fixture
def crossings(monkeypatch):
    """The size of each copy between the host and a GPU."""
    sizes, transfer, upload, download = [], CudaQueue.transfer, CudaQueue.upload, CudaQueue.download

    def counted_transfer(queue, target, source):
        if source.device is not target.device:
            sizes.append(source.size)
        transfer(queue, target, source)

    monkeypatch.setattr(CudaQueue, "transfer", counted_transfer)
    monkeypatch.setattr(CudaQueue, "upload", lambda queue, to, *rest: sizes.append(to.size) or upload(queue, to, *rest))
    monkeypatch.setattr(CudaQueue, "download", lambda queue, data: sizes.append(data.size) or download(queue, data))
    return sizes


@in_libraries(ON_GPU)
@pytest.mark.parametrize("call", PARALLEL.values(), ids=PARALLEL)
def test_parallel_work_copies_no_data_to_the_host(library, call, crossings):
    values = matrix(1 << 15, 512)
    for view in (lambda whole: whole), (lambda whole: whole[:, ::2]):
        data = library.put(values, view)
        call(data)  # A new kernel's self-check copies its own input.
        crossings.clear()
        result = call(data)
        assert sum(crossings) < values.nbytes // 100
        assert as_bytes(result, library) == as_bytes(call(view(values)))


@in_libraries(["cuda-torch"])
def test_a_resident_ragged_stays_too(library, crossings):
    messages = messages_of([None, *uneven_sizes(20_000, 8000)])
    rows = ragged(messages, library.put)
    for _ in range(2):
        crossings.clear()
        digests, opened = PARALLEL["digest_rows"](rows), PARALLEL["sealed-rows"](rows)
    assert sum(crossings) < len(rows.data) // 100
    assert opened.tolist() == messages and digests.tolist() == lc.digest_rows(messages, "sha256", device="cpu")


@in_libraries(["cuda-torch"])
def test_a_serial_chain_goes_to_the_host_unless_the_gpu_is_named(library, crossings):
    values = matrix(1000, 1000)
    data, expected = library.put(values), references.digest(values.tobytes(), "sha256")
    assert lc.digest(data, "sha256") == expected and sum(crossings) >= values.nbytes
    crossings.clear()
    assert lc.digest(data, "sha256", device=data.device) == expected and sum(crossings) < values.nbytes // 20


@in_libraries(["cuda-torch"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_work_is_ordered_with_torchs_current_stream(library, call):
    torch, values = library.torch, matrix(2000, 512)
    expected, source = as_bytes(call(values)), library.put(values)
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(2):  # The first turn compiles and allocates, which could wait for the stream by chance.
            data = torch.zeros_like(source)
            torch.cuda.synchronize()
            torch.cuda._sleep(50_000_000)
            data.copy_(source)
            result = call(data)
            data.zero_()
            assert as_bytes(result, library) == expected


@in_libraries(["cuda-cupy", "cuda-interface", "cuda-dlpack"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_work_is_ordered_with_the_producers_stream(library, call):
    cupy, values = library.cupy, matrix(2000, 512)
    expected, source, ballast = as_bytes(call(values)), cupy.asarray(values), cupy.empty(1 << 28, np.uint8)
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(2):
            data = cupy.zeros_like(source)
            cupy.cuda.Device().synchronize()
            for _ in range(200):
                ballast.fill(0)
            data[:] = source
            result = call(library.wrap(data))
            data.fill(0)
            assert as_bytes(result, library) == expected


@in_libraries(["cuda-torch"])
def test_out_on_a_busy_stream_is_written_after_the_callers_work(library):
    torch, message = library.torch, noise(1_000_000)
    with torch.cuda.stream(torch.cuda.Stream()):
        out = torch.empty(len(message), dtype=torch.uint8, device="cuda")
        for device in "cuda", "cuda", "cpu":
            torch.cuda._sleep(50_000_000)
            out.zero_()
            hazmat.encrypt(message, "aes-128-ctr", out=out, device=device, **CTR)
            assert as_bytes(out, library) == references.encrypt(message, "aes-128-ctr", **CTR)


@in_libraries(["cuda-torch", "cuda-jax", "cuda-cupy"])
def test_results_return_to_the_datas_device_wherever_the_work_ran(library, device_name):
    values, messages = matrix(300, 1001), messages_of([None, *uneven_sizes(100, 2000)])
    sealed = hazmat.encrypt(library.put(values, lambda a: a.T), "aes-128-ctr", device=device_name, **CTR)
    assert as_bytes(sealed, library) == references.encrypt(values.T.tobytes(), "aes-128-ctr", **CTR)
    digests = lc.digest_rows(library.put(values), "sha256", device=device_name)
    assert listed(library.get(digests)) == references.digests(listed(values), "sha256")
    rows = lc.encrypt_rows(ragged(messages, library.put), KEY, device=device_name)
    assert library.get(rows.data).ndim == 1
    assert lc.decrypt_rows(rows, KEY, device=device_name).tolist() == messages


@in_libraries(["cuda-torch"])
def test_out_may_be_on_another_device_than_the_data(library):
    values, out = matrix(1, 500_001)[0], np.empty(500_001, np.uint8)
    expected = references.encrypt(values.tobytes(), "aes-128-ctr", **CTR)
    assert hazmat.encrypt(library.put(values), "aes-128-ctr", out=out, **CTR).tobytes() == expected
    assert as_bytes(hazmat.encrypt(values, "aes-128-ctr", out=library.put(values), **CTR), library) == expected


@in_libraries(["cuda-torch"])
def test_a_ragged_with_offsets_on_another_device(library):
    data, offsets = np.frombuffer(b"abcdef", np.uint8), np.array([0, 2, 2, 6])
    for rows in lc.Ragged(library.put(data), offsets), lc.Ragged(data, library.put(offsets)):
        assert lc.decrypt_rows(lc.encrypt_rows(rows, KEY), KEY).tolist() == [b"ab", b"", b"cdef"]


@pytest.fixture
def cupy(cuda):
    return pytest.importorskip("cupy")


@on_paths(HASHES, paths=["cuda"])
def test_every_hash_at_every_alignment(device, name, cupy):
    """Host data is copied to aligned memory, so only resident data shows a kernel an odd address."""
    values, key = matrix(1, 9000)[0], hash_key(name)
    for offset in range(1, 17):
        host, data = values[offset : offset + 67 * 131], cupy.asarray(values)[offset : offset + 67 * 131]
        assert lc.digest(data, name, key=key, device=device) == references.digest(host.tobytes(), name, key)
        out = cupy.zeros(67 * 64 + 16, np.uint8)[offset:]
        digests = lc.digest_rows(data.reshape(67, 131), name, key=key, out=out)
        assert listed(digests.get()) == references.digests(listed(host.reshape(67, 131)), name, key)


@on_paths(CIPHERS, paths=["cuda"])
def test_every_cipher_at_odd_addresses_writes_only_its_result(device, name, cupy):
    values, padding = matrix(1, 3000)[0], padding_for(name)
    for offset in 1, 2, 4, 7, 8, 16:
        host, data = values[offset : offset + 67 * 37], cupy.asarray(values)[offset : offset + 67 * 37]
        one, many = arguments(name) | padding, row_arguments(name, 67) | padding
        sealed_rows = b"".join(references.encrypt_rows(listed(host.reshape(67, 37)), name, **many))
        for encrypt, decrypt, given, options, expected in (
            (hazmat.encrypt, hazmat.decrypt, data, one, references.encrypt(host.tobytes(), name, **one)),
            (hazmat.encrypt_rows, hazmat.decrypt_rows, data.reshape(67, 37), many, sealed_rows),
        ):
            first, second = (cupy.full(5000, 0xEE, np.uint8) for _ in range(2))
            sealed = encrypt(given, name, out=first[3 * offset :], device=device, **options)
            decrypt(sealed, name, out=second[5 * offset :], device=device, **options)
            assert first.get().tobytes() == (b"\xee" * 3 * offset + expected).ljust(5000, b"\xee")
            assert second.get().tobytes() == (b"\xee" * 5 * offset + host.tobytes()).ljust(5000, b"\xee")


@on_paths([name for name in CIPHERS if not name.endswith(("gcm", "poly1305"))], paths=["cuda"])
def test_every_unauthenticated_cipher_decrypts_in_place(device, name, cupy):
    message, options = noise(3_000_000), arguments(name)
    data = cupy.asarray(np.frombuffer(references.encrypt(message, name, **options), np.uint8))
    hazmat.decrypt(data, name, out=data, **options)
    assert data.get().tobytes() == message
    rows, options = matrix(700, 80), row_arguments(name, 700)
    data = cupy.asarray(rows)
    hazmat.encrypt_rows(data, name, out=data, **options)
    assert listed(data.get()) == references.encrypt_rows(listed(rows), name, **options)
    hazmat.decrypt_rows(data, name, out=data, **options)
    assert np.array_equal(data.get(), rows)
