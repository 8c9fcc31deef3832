"""`digest`, `digest_rows` and `hasher`."""

import hashlib
import random
import tracemalloc

import numpy as np
import pytest

import lanecrypt as lc
import references
from paths import CHAINS, HASHES, HMACS, on_back_ends, on_paths
from samples import COUNTS, array_of, hash_key, listed, matrix, messages_of, noise, ragged, uneven_sizes

SHORT = messages_of(range(301))


def check_rows(rows, messages, name, device, key=None):
    key = key or hash_key(name)
    assert listed(lc.digest_rows(rows, name, key=key, device=device)) == references.digests(messages, name, key)


@on_paths(HASHES)
def test_one_message_of_every_short_length(device, name):
    key = hash_key(name)
    assert [lc.digest(each, name, key=key, device=device) for each in SHORT] == references.digests(SHORT, name, key)


@on_paths(HASHES)
def test_one_long_message_at_an_odd_address(device, name):
    key = hash_key(name)
    for offset, size in enumerate([1023, 4096, 16385, 65536, 100_003], 1):
        message = noise(size)
        assert lc.digest(array_of(message, offset), name, key=key, device=device) == references.digest(
            message, name, key
        )


@on_back_ends(HASHES)
def test_one_message_of_megabytes(device, name):
    message, key = noise((2 << 20) + 77), hash_key(name)
    assert lc.digest(message, name, key=key, device=device) == references.digest(message, name, key)


@on_paths(HASHES, rows=True)
def test_rows_of_every_short_length(device, name):
    key = hash_key(name)
    expected = references.digests(SHORT, name, key)
    assert lc.digest_rows(SHORT, name, key=key, device=device) == expected
    assert lc.digest_rows(SHORT, name, key=key, hex=True, device=device) == [each.hex() for each in expected]


@on_paths(HASHES, rows=True)
def test_row_counts_around_each_lane_and_group_width(device, name):
    rows, key = matrix(max(COUNTS), 55), hash_key(name)
    expected = references.digests(listed(rows), name, key)
    for count in COUNTS:
        assert listed(lc.digest_rows(rows[:count], name, key=key, device=device)) == expected[:count], count


@on_paths(HASHES, rows=True)
def test_fixed_widths_around_the_padding_edges(device, name):
    for width in 0, 1, 3, 4, 16, 54, 56, 63, 64, 65, 72, 104, 111, 112, 119, 120, 127, 128, 129, 136, 144, 1024, 1025:
        rows = matrix(19, width)
        check_rows(rows, listed(rows), name, device)


@on_paths(HASHES, rows=True)
def test_uneven_rows_with_nulls(device, name):
    messages = messages_of([None if i % 11 == 3 else size for i, size in enumerate(uneven_sizes(150, 3000))])
    for index in np.int32, np.int64:
        check_rows(ragged(messages, index=index), messages, name, device)


@on_back_ends(["sha256", "hmac-sha512", "blake3", "parsha256"])
@pytest.mark.parametrize("short", [2, 70], ids=["few", "among-many"])
def test_long_rows(device, name, short):
    messages = messages_of([300_001, None, 0, *range(short), 270_000])
    check_rows(ragged(messages), messages, name, device)
    expected = [each and each.hex() for each in references.digests(messages, name, hash_key(name))]
    assert lc.digest_rows(messages, name, key=hash_key(name), hex=True, device=device) == expected


@on_back_ends(HASHES)
def test_no_rows_and_only_nulls(device, name):
    options = {"key": hash_key(name), "device": device}
    width = len(references.digest(b"", name, hash_key(name)))
    assert lc.digest_rows([], name, **options) == []
    assert lc.digest_rows([None] * 3, name, **options) == [None] * 3
    assert lc.digest_rows(matrix(0, 9), name, **options).shape == (0, width)
    assert lc.digest_rows(ragged([]), name, hex=True, **options).shape == (0, 2 * width)


@on_paths(HASHES, rows=True)
@pytest.mark.parametrize("as_hex", [False, True], ids=["raw", "hex"])
def test_out_gets_the_digests_and_nothing_else(device, name, as_hex):
    rows, key = matrix(37, 20), hash_key(name)
    expected = b"".join(references.digests(listed(rows), name, key))
    expected = expected.hex().encode() if as_hex else expected
    room = array_of(b"\xee" * (len(expected) + 128), 1)
    result = lc.digest_rows(rows, name, key=key, hex=as_hex, out=room[64:], device=device)
    assert result.shape == (37, len(expected) // 37) and result.ctypes.data == room[64:].ctypes.data
    assert room.tobytes() == b"\xee" * 64 + expected + b"\xee" * 64


@on_paths(HMACS, paths=["cpu", "cpu-own", "opencl", "cuda"])
def test_hmac_keys_of_any_length(device, name):
    messages = messages_of([0, 30, 200])
    block = lc.hasher(name, key=b"").block_size
    for size in 0, 1, block - 1, block, block + 1, 1000:
        key = noise(size)
        expected = references.digests(messages, name, key)
        assert lc.digest_rows(messages, name, key=key, device=device) == expected, size
        assert lc.digest(messages[1], name, key=key, device=device) == expected[1], size


@on_paths(["blake3"])
@pytest.mark.parametrize("key", [None, noise(32)], ids=["plain", "keyed"])
def test_blake3_trees_of_every_shape(device, name, key):
    chunks = [*range(1, 10), 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 1024, 1025, 4097]
    data = memoryview(noise(1024 * max(chunks) + 1))
    messages = [data[: 1024 * count + extra] for count in chunks for extra in (-1, 0, 1)]
    expected = references.digests(messages, name, key)
    assert [lc.digest(each, name, key=key, device=device) for each in messages] == expected
    assert lc.digest_rows(messages[:-3], name, key=key, device=device) == expected[:-3]
    rows = matrix(67, 70_000)
    check_rows(rows, listed(rows), name, device, key)


@on_paths(HASHES)
def test_hasher_agrees_however_the_message_is_cut(device, name):
    message, key, source = noise(9000), hash_key(name), random.Random(1)
    hasher, at = lc.hasher(name, key=key, device=device), 0
    assert hasher.digest() == references.digest(b"", name, key)
    while at < len(message):
        size = source.choice([0, 1, 7, 55, 63, 64, 65, 128, 1000, 1024])
        hasher.update(message[at : at + size])
        at += size
        if size == 65:
            assert hasher.digest() == references.digest(message[:at], name, key)
    assert hasher.hexdigest() == references.digest(message, name, key).hex()
    assert hasher.digest_size == len(hasher.digest())


@on_paths(HASHES)
def test_a_copied_hasher_goes_its_own_way(device, name):
    start, key = noise(1500), hash_key(name)
    first = lc.hasher(name, key=key, device=device)
    first.update(start)
    second = first.copy()
    first.update(b"left" * 40)
    second.update(b"right")
    assert first.digest() == references.digest(start + b"left" * 40, name, key)
    assert second.digest() == references.digest(start + b"right", name, key)


@on_back_ends(["blake3"])
@pytest.mark.parametrize("step", [65536, 262_144, 1_000_003])
def test_keyed_blake3_hasher_over_many_subtrees(device, name, step):
    message, key = noise(5 << 20), noise(32)
    hasher = lc.hasher(name, key=key, device=device)
    for at in range(0, len(message), step):
        twin = hasher.copy()
        hasher.update(message[at : at + step])
        assert twin.digest() == references.digest(message[:at], name, key)
    assert hasher.digest() == references.digest(message, name, key)


@pytest.mark.parametrize("name", ["hmac-sha256", "blake3"])
def test_a_hasher_keeps_neither_the_callers_key_nor_its_data(name):
    key, data = bytearray(noise(32)), bytearray(b"message")
    hasher = lc.hasher(name, key=key)
    hasher.update(data)
    key[:], data[:] = b"\0" * 32, b"reused!"
    data += b"a buffer that is still exported cannot grow"
    assert hasher.digest() == references.digest(b"message", name, noise(32))


@pytest.mark.parametrize("name", ["blake3", "parsha256"])
def test_a_hashers_memory_does_not_grow_with_the_message(name):
    piece, hasher, held = noise(4_000_037), lc.hasher(name), []
    lc.digest(piece * 3, name)
    tracemalloc.start()
    try:
        for _ in range(40):
            hasher.update(piece)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert max(held) < 24 << 20


@pytest.mark.parametrize("name", CHAINS)
def test_a_hasher_describes_itself_as_hashlib_does(name):
    ours, theirs = lc.hasher(name), hashlib.new(name)
    assert (ours.name, ours.digest_size, ours.block_size) == (name, theirs.digest_size, theirs.block_size)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("SHA256", "sha256"),
        ("SHA-256", "sha256"),
        ("Sha-1", "sha1"),
        ("HMAC-SHA-512", "hmac-sha512"),
        ("sha3_256", "sha3-256"),
        ("SHA3-512", "sha3-512"),
        ("HMAC-SHA3_224", "hmac-sha3-224"),
        ("BLAKE3", "blake3"),
        ("PARSHA-256", "parsha256-t16-iv256"),
        ("PARSHA256-T2-IV128", "parsha256-t2-iv128"),
    ],
)
def test_spellings_of_a_name(spelling, name):
    message, key = noise(1000), hash_key(name)
    assert lc.digest(message, spelling, key=key) == references.digest(message, name, key)


@on_back_ends(["sha256"])
def test_a_digest_keeps_its_trailing_zero_byte(device, name):
    expected = references.digest(b"403", name)
    assert expected[-1] == 0
    assert lc.digest_rows(["403"], name, device=device) == [expected]
    assert listed(lc.digest_rows(np.frombuffer(b"403", np.uint8)[None], name, device=device)) == [expected]


@on_back_ends(["sha1", "sha256"])
def test_a_million_rows_of_one_width(device, name):
    """A GPU builds a kernel for just this width."""
    distinct = matrix(1021, 55)
    expected = np.array([list(each) for each in references.digests(listed(distinct), name)], np.uint8)
    picks = np.arange((1 << 20) + 3) % 1021
    assert np.array_equal(lc.digest_rows(distinct[picks], name, device=device), expected[picks])


@on_paths(["md5", "hmac-sha256", "sha512"], paths=["opencl", "cuda"])
@pytest.mark.parametrize("width", [7, pytest.param(56, marks=pytest.mark.slow), 64, 600])
def test_gpu_kernels_for_one_width(device, name, width, monkeypatch):
    monkeypatch.setattr("lanecrypt._algorithms.chains.engine._WORTH_SPECIALISING", 1)
    rows = matrix(300, width)
    check_rows(rows, listed(rows), name, device)
