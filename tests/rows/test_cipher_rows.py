"""`hazmat.encrypt_rows` and `hazmat.decrypt_rows`."""

import numpy as np
import pytest

import lanecrypt as lc
import references
from lanecrypt import hazmat
from paths import AEADS, CHACHA, CIPHERS, GCM, PADDED, UNAUTHENTICATED, aes, des, on_back_ends, on_paths
from samples import (
    COUNTS,
    arguments,
    array_of,
    block_size,
    flipped,
    listed,
    matrix,
    messages_of,
    noise,
    padding_for,
    ragged,
    row_arguments,
    uneven_sizes,
    unit,
)

each_keying = pytest.mark.parametrize("own_keys", [False, True], ids=["one-key", "own-keys"])


def check(messages, name, device, **options):
    expected = references.encrypt_rows(messages, name, **options)
    assert hazmat.encrypt_rows(messages, name, device=device, **options) == expected
    assert hazmat.decrypt_rows(expected, name, device=device, **options) == messages


def as_matrix(messages):
    return array_of(b"".join(messages), 1).reshape(len(messages), -1)


def converted(options, convert):
    return {role: convert(value) if isinstance(value, list) else value for role, value in options.items()}


@on_paths(CIPHERS, rows=True)
@each_keying
def test_rows_of_every_short_length(device, name, own_keys):
    check(messages_of(range(301)), name, device, **row_arguments(name, 301, own_keys), **padding_for(name))


@on_paths(CIPHERS, rows=True)
@each_keying
def test_row_counts_around_each_lane_and_group_width(device, name, own_keys):
    rows, options = matrix(max(COUNTS), block_size(name)), row_arguments(name, max(COUNTS), own_keys)
    if "aad" in options:
        options["aad"] = listed(matrix(max(COUNTS), 5))
    expected = as_matrix(references.encrypt_rows(listed(rows), name, **options))
    for count in COUNTS:
        some = converted(options, lambda values, count=count: as_matrix(values[:count]))
        assert np.array_equal(hazmat.encrypt_rows(rows[:count], name, device=device, **some), expected[:count]), count
        assert np.array_equal(hazmat.decrypt_rows(expected[:count], name, device=device, **some), rows[:count]), count


@on_paths(CIPHERS, rows=True)
@each_keying
def test_uneven_rows_with_nulls(device, name, own_keys):
    sizes = uneven_sizes(100, 1500, unit(name))
    messages = messages_of([None if i % 11 == 3 else size for i, size in enumerate(sizes)])
    options = row_arguments(name, 100, own_keys)
    expected, given = references.encrypt_rows(messages, name, **options), converted(options, ragged)
    assert hazmat.encrypt_rows(ragged(messages), name, device=device, **given).tolist() == expected
    assert hazmat.decrypt_rows(ragged(expected, index=np.int32), name, device=device, **given).tolist() == messages


@on_back_ends([name for name in CIPHERS if name not in des("cbc")], rows=True)
@each_keying
def test_few_long_rows(device, name, own_keys):
    messages = messages_of([270_000 + 3 * unit(name), None, 0, 48])
    check(messages, name, device, **row_arguments(name, 4, own_keys))
    if name in aes("ecb", "cbc"):
        check(messages, name, device, **row_arguments(name, 4, own_keys), padding="pkcs7")


@on_paths(des("cbc"), paths=["cpu"])
def test_few_long_des_chains(device, name):
    check(messages_of([270_000, None, 0, 48]), name, device, **row_arguments(name, 4, own_keys=True))


@on_back_ends(CIPHERS)
def test_no_rows_and_only_nulls(device, name):
    for messages in [], [None] * 3:
        check(messages, name, device, **row_arguments(name, len(messages)), **padding_for(name))
    result = hazmat.encrypt_rows(matrix(0, 32), name, device=device, **arguments(name))
    assert result.shape == (0, 48 if name in AEADS else 32)


@on_back_ends(PADDED)
def test_one_iv_for_all_rows_in_the_modes_that_allow_it(device, name):
    check(messages_of(range(40)), name, device, **arguments(name), padding="pkcs7")


@on_back_ends([*aes("ctr", "gcm"), CHACHA])
def test_one_iv_is_allowed_where_no_keystream_repeats(device, name):
    messages, options = messages_of([5, 40, 0]), arguments(name)
    check(messages[:1], name, device, **options)
    check(messages, name, device, **options | {"key": row_arguments(name, 3, own_keys=True)["key"]})
    sealed = references.encrypt_rows(messages, name, **options)
    assert hazmat.decrypt_rows(sealed, name, device=device, **options) == messages


@on_paths(aes("ctr"), rows=True)
def test_each_rows_counter_carries_over_all_its_bits(device, name):
    counters = [(int.from_bytes(noise(16)) | (1 << bits) - 1) - back for bits in range(8, 129, 8) for back in (0, 5)]
    ivs = [counter.to_bytes(16) for counter in counters]
    check(messages_of([300] * len(ivs)), name, device, key=arguments(name)["key"], iv=ivs)


@on_paths(GCM, rows=True)
@each_keying
def test_gcm_ivs_of_mixed_lengths(device, name, own_keys):
    ivs = messages_of([*range(8, 40), 12, 128, 257])
    check(messages_of([70] * len(ivs)), name, device, **row_arguments(name, len(ivs), own_keys) | {"iv": ivs})


@on_paths(CIPHERS, rows=True)
def test_out_gets_the_rows_and_nothing_else(device, name):
    rows, options = matrix(37, 21), row_arguments(name, 37) | padding_for(name)
    sealed = references.encrypt_rows(listed(rows), name, **options)
    for call, given, wanted in (hazmat.encrypt_rows, listed(rows), sealed), (hazmat.decrypt_rows, sealed, listed(rows)):
        room = array_of(b"\xee" * (len(b"".join(wanted)) + 128), 3)
        assert listed(call(as_matrix(given), name, out=room[64:], device=device, **options)) == wanted
        assert room.tobytes() == b"\xee" * 64 + b"".join(wanted) + b"\xee" * 64


@on_paths(UNAUTHENTICATED, rows=True)
@each_keying
def test_in_place(device, name, own_keys):
    rows, options = matrix(70, 19 * unit(name)), row_arguments(name, 70, own_keys)
    messages = listed(rows)
    hazmat.encrypt_rows(rows, name, out=rows, device=device, **options)
    assert listed(rows) == references.encrypt_rows(messages, name, **options)
    hazmat.decrypt_rows(rows, name, out=rows, device=device, **options)
    assert listed(rows) == messages


@on_paths(PADDED, rows=True)
def test_bad_padding_names_the_lowest_row(device, name):
    size, options = block_size(name), row_arguments(name, 40)
    for ending in b"\0", bytes([size + 1] * (size + 1)), b"\xff", b"\1\2", bytes([size - 1] + [size] * (size - 1)):
        padded = [(ending if i in (17, 30) else b"\1").rjust(2 * size, b"a") for i in range(40)]
        sealed = references.encrypt_rows(padded, name, **options)
        with pytest.raises(ValueError, match=r"row 17\b.*padding"):
            hazmat.decrypt_rows(sealed, name, padding="pkcs7", device=device, **options)


@on_paths(AEADS, rows=True)
@each_keying
def test_a_forged_row_is_named_and_nothing_is_released(device, name, own_keys):
    options = row_arguments(name, 70, own_keys)
    sealed = references.encrypt_rows(listed(matrix(70, 21)), name, **options)
    for position in 0, 20, 21, 28, 29, 36:
        forged = [flipped(row, position) if i in (41, 66) else row for i, row in enumerate(sealed)]
        out = np.full((70, 21), 0xEE, np.uint8)
        with pytest.raises(lc.AuthenticationError) as caught:
            hazmat.decrypt_rows(as_matrix(forged), name, out=out, device=device, **options)
        assert caught.value.index == 41 and not out.any()


@on_paths(["des-ecb"], rows=True)
def test_des_with_key_i_and_block_i(device, name):
    """Another GPU compiler got these right on the CPU and wrong on CUDA."""
    numbers = [i.to_bytes(8) for i in range(10)]
    expected = references.encrypt_rows(numbers, name, numbers)
    assert hazmat.encrypt_rows(numbers, name, numbers, device=device) == expected
    assert listed(hazmat.encrypt_rows(as_matrix(numbers), name, as_matrix(numbers), device=device)) == expected
    assert [hazmat.encrypt(each, name, each, device=device) for each in numbers] == expected


@on_paths(["des-ecb"], rows=True)
def test_des_with_a_key_for_each_of_many_blocks(device, name):
    blocks, keys, picks = matrix(1021, 8), matrix(1021, 8, seed=1), np.arange(200_003) % 1021
    expected = as_matrix(references.encrypt_rows(listed(blocks), name, listed(keys)))[picks]
    assert np.array_equal(hazmat.encrypt_rows(blocks[picks], name, keys[picks], device=device), expected)
    assert np.array_equal(hazmat.decrypt_rows(expected, name, keys[picks], device=device), blocks[picks])


def test_a_result_is_a_matrix_only_when_the_arguments_decide_its_width():
    name, rows = "aes-128-cbc", matrix(5, 20)
    options = arguments(name) | padding_for(name)
    sealed = hazmat.encrypt_rows(rows, name, **options)
    assert (type(sealed), sealed.shape, sealed.dtype) == (np.ndarray, (5, 32), np.uint8)
    assert isinstance(hazmat.decrypt_rows(sealed, name, **options), lc.Ragged)
    assert isinstance(hazmat.encrypt_rows(ragged(listed(rows)), name, **options), lc.Ragged)


def test_a_null_row_needs_no_key_or_iv():
    options = row_arguments("aes-128-gcm", 3, own_keys=True)
    for values in options.values():
        values[1] = None
    check([b"first", None, b"third"], "aes-128-gcm", None, **options)
