"""Rows that warps share, that are set aside, or that a lane takes a window at a time."""

import tracemalloc
from itertools import product

import numpy as np
import pytest

import lanecrypt as lc
import references
from lanecrypt import hazmat
from lanecrypt._algorithms.aes.cipher import AesCipher
from lanecrypt._algorithms.chains import engine as chains
from lanecrypt._algorithms.des.cipher import DesCipher
from lanecrypt._algorithms.gcm import aead as gcm
from lanecrypt._interop.arrays.data import Output
from lanecrypt._interop.arrays.tensors import describe
from lanecrypt._interop.columns.sources import ListSource
from lanecrypt._rows import driver
from lanecrypt._runtime import device as devices
from lanecrypt._runtime import find
from paths import CHACHA, GCM, on_host_and_in, on_paths
from pieces import use_pieces_of
from samples import arguments, flipped, hash_key, listed, matrix, messages_of, noise, ragged, row_arguments, unit
from sealed_rows import KEY, sealed_elsewhere

OVERHEAD = 28
LONG, FEW_LONG, MANY_LONG = gcm._Keyed.long_row, driver._LONG_AMONG_FEW, driver._LONG_AMONG_MANY
PART = gcm._Keyed.part

everywhere = on_host_and_in("cuda-torch")


def around(*edges):
    """Sizes that put the plaintext, or the sealed row, on each side of each edge."""
    return [edge + step for edge in edges for step in (-OVERHEAD - 1, -OVERHEAD, -OVERHEAD + 1, -16, -1, 0, 1, 17)]


def check_sealing(device, sizes, key=KEY, put=np.asarray, aad_sizes=None):
    messages = messages_of(sizes)
    aads = messages_of(aad_sizes or [7 * i % 40 for i in range(len(sizes))], "aad")
    options = {"aad": ragged(aads, put), "device": device}
    sealed = lc.encrypt_rows(ragged(messages, put), key, **options).tolist()
    assert [references.open_row(row, key, aad) for row, aad in zip(sealed, aads, strict=True)] == messages
    assert len({row[:12] for row in sealed if row}) == len(sizes) - sizes.count(None)
    assert lc.decrypt_rows(ragged(sealed_elsewhere(messages, key, aads), put), key, **options).tolist() == messages


@on_paths(GCM)
def test_wide_rows_among_short_empty_and_null_ones(device, name):
    sizes = [*around(LONG, LONG + 512, 2 * LONG, PART, 2 * PART), 70_001, *[None, 0, 1, 100] * 5]
    np.random.default_rng(0).shuffle(sizes)
    check_sealing(device, sizes, arguments(name)["key"])


@on_paths([CHACHA], rows=True)
@pytest.mark.parametrize("own_keys", [False, True])
def test_wide_rows_of_chacha20_poly1305(device, name, own_keys):
    sizes = [*around(LONG, 2 * LONG, 4 * LONG, 2 * PART), 70_001, *[None, 0, 1, 100] * 5]
    np.random.default_rng(0).shuffle(sizes)
    messages, options = messages_of(sizes), row_arguments(name, len(sizes), own_keys)
    sealed = references.encrypt_rows(messages, name, **options)
    assert hazmat.encrypt_rows(messages, name, device=device, **options) == sealed
    assert hazmat.decrypt_rows(sealed, name, device=device, **options) == messages


@everywhere
@pytest.mark.parametrize("width", [*around(LONG, 2 * LONG), 4096, PART + 1, FEW_LONG + 1, MANY_LONG + 1])
def test_rows_of_one_width(device, library, width):
    rows, options = matrix(min(67, 1 + 3_000_000 // width), width), {"aad": b"column", "device": device}
    sealed = listed(library.get(lc.encrypt_rows(library.put(rows), KEY, **options)))
    assert [references.open_row(row, KEY, b"column") for row in sealed] == listed(rows)
    theirs = np.frombuffer(b"".join(sealed_elsewhere(listed(rows), aad=b"column")), np.uint8).reshape(len(rows), -1)
    assert np.array_equal(library.get(lc.decrypt_rows(library.put(theirs), KEY, **options)), rows)


SHAPES = {
    "all-wide": [2 * LONG + 37 * i for i in range(70)],
    "wide-and-null": [None, 5000, None, None, 9000, None],
    "wide-at-both-ends": [20_000, *[0, 3, None] * 300, 20_001],
    "lane-limit": [None, *around(gcm.Gcm.lane_limit), 0],
    "megabytes": [5, MANY_LONG + 1, None, 0, (3 << 20) + 5, *range(70)],
}


@everywhere
@pytest.mark.parametrize("shape", SHAPES)
def test_uneven_rows(device, library, shape):
    check_sealing(device, SHAPES[shape], put=library.put)


@everywhere
def test_rows_with_gaps_between_them(device, library):
    whole = matrix(9, 5000)
    sealed = lc.encrypt_rows(library.put(whole, lambda rows: rows[::2, 3:4100]), KEY, device=device)
    assert [references.open_row(row, KEY) for row in listed(library.get(sealed))] == listed(whole[::2, 3:4100])


@everywhere
def test_associated_data_too_long_for_a_lane(device, library):
    limit = gcm.Gcm.lane_limit
    aad_sizes = [limit + 1, limit, 0, limit + 1, limit + 1, 9]
    check_sealing(device, [5000, 5000, 3000, None, 0, 7], put=library.put, aad_sizes=aad_sizes)


@everywhere
def test_rows_over_many_launches_and_rows_too_long_to_bring(device, library, monkeypatch):
    monkeypatch.setattr(devices, "_MOST_WORK", 70_000)
    monkeypatch.setattr(driver, "PIECE", FEW_LONG)
    check_sealing(device, [9000, FEW_LONG + 1, None, 100_001, 0, FEW_LONG - OVERHEAD, 5], put=library.put)


@everywhere
@pytest.mark.parametrize("width", [LONG, 3 * PART + 5, FEW_LONG + 1])
def test_a_damaged_wide_row_is_named_and_not_released(device, library, width):
    messages = messages_of([3000, None, 9, width, 0, width])
    good = sealed_elsewhere(messages)
    flips = [flipped(good[3], at) for at in (0, 12, 12 + 512, width // 2, -17, -1)]
    for damaged in *flips, good[3][:-1], good[3] + b"\0", good[3][:12] + good[5][12:]:
        rows = ragged([*good[:3], damaged, *good[4:]], library.put)
        with pytest.raises(lc.AuthenticationError, match=r"row 3\b") as caught:
            lc.decrypt_rows(rows, KEY, device=device)
        assert caught.value.index == 3
        opened = lc.decrypt_rows(rows, KEY, errors="null", device=device)
        assert opened.tolist() == [*messages[:3], None, *messages[4:]]
        assert not library.get(opened.data)[slice(*library.get(opened.offsets)[3:5])].any()


@everywhere
@pytest.mark.parametrize(
    ("name", "own"), [*product(["aes-256-gcm", CHACHA], ["nothing", "keys"]), ("aes-256-gcm", "iv sizes")]
)
def test_raw_sealed_rows_and_what_a_forgery_leaves_in_out(device, library, own, name):
    """In GCM, warps take only rows that share a key and have 12-byte IVs."""
    messages = messages_of([5000, 0, None, FEW_LONG + 1, LONG, 20_000])
    options = row_arguments(name, len(messages), own == "keys")
    options["iv"][0] += b"longer" * (own == "iv sizes")
    sealed = references.encrypt_rows(messages, name, **options)
    assert hazmat.encrypt_rows(ragged(messages, library.put), name, device=device, **options).tolist() == sealed
    assert hazmat.decrypt_rows(ragged(sealed, library.put), name, device=device, **options).tolist() == messages
    for bad in 3, 5:
        rows = ragged([flipped(row, 9000) if i == bad else row for i, row in enumerate(sealed)], library.put)
        out = library.put(np.ones(sum(len(each or b"") for each in messages), np.uint8))
        with pytest.raises(lc.AuthenticationError, match=rf"row {bad}\b"):
            hazmat.decrypt_rows(rows, name, out=out, device=device, **options)
        assert not library.get(out).any()


WINDOW = 256
IN_WINDOWS = [None, 0, *range(WINDOW - 18, WINDOW + 18), *around(2 * WINDOW), None, 3, 7 * WINDOW - 9]
"""Each size from a padded block before a window's edge to one past it, then rows that end in later windows."""


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(chains, "_LONGEST_LAUNCH", WINDOW)
    for cipher in AesCipher, DesCipher:
        monkeypatch.setattr(cipher, "lane_window", WINDOW)


@everywhere
@pytest.mark.parametrize("name", ["sha256", "hmac-sha512", "hmac-sha3-256"])
@pytest.mark.slow_without_gpu
def test_digests_of_rows_longer_than_a_window(device, library, name, small_windows):
    options = {"key": hash_key(name), "device": device}
    for longest in 7 * WINDOW - 1, 7 * WINDOW, 7 * WINDOW + 1:
        messages, even = messages_of([*IN_WINDOWS, longest]), matrix(33, longest)
        expected = references.digests(messages, name, hash_key(name))
        assert lc.digest_rows(ragged(messages, library.put), name, **options).tolist() == expected
        found = listed(library.get(lc.digest_rows(library.put(even), name, hex=True, **options)))
        assert found == [each.hex().encode() for each in references.digests(listed(even), name, hash_key(name))]


@everywhere
@pytest.mark.parametrize("own_keys", [False, True])
@pytest.mark.parametrize("name", ["aes-128-ctr", "aes-192-cbc", "des-ecb"])
@pytest.mark.slow_without_gpu
def test_cipher_rows_longer_than_a_window(device, library, name, own_keys, small_windows):
    for longest in 7 * WINDOW - 1, 7 * WINDOW, 7 * WINDOW + 1:
        messages = messages_of([*IN_WINDOWS, longest])
        options = row_arguments(name, len(messages), own_keys) | {"padding": "pkcs7" if unit(name) > 1 else None}
        sealed = references.encrypt_rows(messages, name, **options)
        assert hazmat.encrypt_rows(ragged(messages, library.put), name, device=device, **options).tolist() == sealed
        assert hazmat.decrypt_rows(ragged(sealed, library.put), name, device=device, **options).tolist() == messages


@pytest.mark.parametrize("name", ["aes-128-ctr", "aes-192-cbc"])
def test_windows_in_place_in_a_devices_own_memory(device_name, name, small_windows, monkeypatch):
    monkeypatch.setattr(Output, "result", lambda output: None)  # No array library can show OpenCL's memory.
    plain, options = matrix(33, 3 * WINDOW + 16), row_arguments(name, 33)
    with find(device_name).queue() as queue:
        rows = describe(plain.copy())
        rows.memory = queue.local(rows.memory)
        queue.wait()
        hazmat.encrypt_rows(rows, name, out=rows, **options)
        assert queue.read(rows.memory) == b"".join(references.encrypt_rows(listed(plain), name, **options))
        hazmat.decrypt_rows(rows, name, out=rows, **options)
        assert queue.read(rows.memory) == plain.tobytes()


@everywhere
def test_windows_of_the_real_size(device, library, monkeypatch):
    monkeypatch.setattr(driver, "_LONG_AMONG_FEW", 8 << 20)
    messages = messages_of([chains._LONGEST_LAUNCH + 1, None, 0, AesCipher.lane_window])
    rows, options = ragged(messages, library.put), row_arguments("aes-192-cbc", 4) | {"padding": "pkcs7"}
    assert lc.digest_rows(rows, "sha256", device=device).tolist() == references.digests(messages, "sha256")
    sealed = hazmat.encrypt_rows(rows, "aes-192-cbc", device=device, **options)
    assert sealed.tolist() == references.encrypt_rows(messages, "aes-192-cbc", **options)
    assert hazmat.decrypt_rows(sealed, "aes-192-cbc", device=device, **options).tolist() == messages


@pytest.mark.parametrize("own", [False, True], ids=["one aad", "an aad for each row"])
@pytest.mark.parametrize("device_name", ["opencl", "cuda"], indirect=True)
def test_associated_data_counts_towards_the_length_of_a_launch(device_name, own, monkeypatch):
    aad, counts, launches = noise(4000), [], devices.Compiled.launches
    sealed = sealed_elsewhere([b"a"] * 100, aad=aad)
    lc.decrypt_rows(sealed, KEY, aad=aad, device=device_name)
    monkeypatch.setattr(devices, "_MOST_WORK", 200_000)
    monkeypatch.setattr(devices.Compiled, "launches", lambda *x: counts.append(len(each := launches(*x))) or each)
    assert lc.decrypt_rows(sealed, KEY, aad=[aad] * 100 if own else aad, device=device_name) == [b"a"] * 100
    assert max(counts) > 4


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, lambda data: memoryview(data * 2)[::2]])
def test_a_long_item_of_a_list_is_not_copied(kind, monkeypatch):
    monkeypatch.setattr(ListSource, "_BATCH_SIZE", 1 << 20)
    use_pieces_of(monkeypatch, 1)
    monkeypatch.setattr(driver, "PIECE", 1 << 20)
    rows = [b"before", kind(noise(size := 8 << 20)), None, b"after"]
    lc.encrypt_rows(rows, KEY, device="cpu")
    tracemalloc.start()
    try:
        sealed = lc.encrypt_rows(rows, KEY, device="cpu")
        assert size < tracemalloc.get_traced_memory()[1] < 1.5 * size
    finally:
        tracemalloc.stop()
    assert [references.open_row(row, KEY) for row in sealed] == [row and bytes(row) for row in rows]
