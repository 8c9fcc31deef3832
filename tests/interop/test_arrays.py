"""Buffers and arrays of every library as arguments, and the library and device of the results."""

import array
import ctypes
import mmap

import numpy as np
import pytest

import lanecrypt as lc
import references
from array_libraries import LIBRARIES, in_libraries
from lanecrypt import hazmat
from samples import arguments, listed, matrix, messages_of, noise, ragged, row_arguments, uneven_sizes

KEY, CTR = noise(32), arguments("aes-128-ctr")
WRITABLE = [name for name in LIBRARIES if "jax" not in name]
TORCH, JAX = ["torch", "cuda-torch"], ["jax", "cuda-jax"]


def check_data(data, expected):
    """The calls see these bytes. Returns the ciphertext as it came."""
    assert lc.digest(data, "sha256") == references.digest(expected, "sha256")
    assert lc.digest(data, "blake3") == references.digest(expected, "blake3")
    return hazmat.encrypt(data, "aes-128-ctr", **CTR), references.encrypt(expected, "aes-128-ctr", **CTR)


def check_array(library, data, expected):
    result, sealed = check_data(data, expected)
    result = library.get(result)
    assert (result.dtype, result.shape, result.tobytes()) == (np.uint8, (len(expected),), sealed)


def mapped(data):
    memory = mmap.mmap(-1, len(data))
    memory.write(data)
    return memory


BUFFERS = {
    "bytes": bytes,
    "bytes-subclass": type("Subclass", (bytes,), {}),
    "bytearray": bytearray,
    "memoryview": lambda data: memoryview(b"odd" + data)[3:],
    "strided-memoryview": lambda data: memoryview(bytes(byte for each in data for byte in (each, 0)))[::2],
    "reversed-memoryview": lambda data: memoryview(data[::-1])[::-1],
    "matrix-memoryview": lambda data: memoryview(data).cast("I", (5, 6)),
    "array": lambda data: array.array("d", data),
    "ctypes": lambda data: (ctypes.c_uint16 * 60).from_buffer_copy(data),
    "mmap": mapped,
}


@pytest.mark.parametrize("convert", BUFFERS.values(), ids=BUFFERS)
def test_buffers(convert):
    result, sealed = check_data(convert(noise(120)), noise(120))
    assert bytes(result) == sealed


def test_bytes_give_bytes():
    sealed = lc.encrypt(b"text", KEY)
    assert {type(sealed), type(lc.decrypt(sealed, KEY)), type(hazmat.encrypt(b"", "aes-128-ctr", **CTR))} == {bytes}


@pytest.mark.parametrize("size", [0, 1, 2])
def test_short_results_never_write_to_pythons_shared_bytes(size):
    results = [hazmat.encrypt(bytes([i] * size), "aes-128-ctr", **CTR) for i in range(256)]
    assert results == [references.encrypt(bytes([i] * size), "aes-128-ctr", **CTR) for i in range(256)]
    assert [bytes([i])[0] for i in range(256)] == list(range(256))


@pytest.mark.parametrize(
    "make", [bytearray, lambda size: mmap.mmap(-1, size), lambda size: array.array("I", [0] * size)]
)
def test_a_buffer_as_out_gives_the_part_that_was_written(make):
    out, expected = make(100), references.encrypt(noise(41), "aes-128-ctr", **CTR)
    assert bytes(hazmat.encrypt(noise(41), "aes-128-ctr", out=out, **CTR)) == expected
    assert bytes(out)[:100] == expected.ljust(100, b"\0")


def test_keys_ivs_and_contexts_may_be_any_buffer():
    name, options = "aes-256-gcm", arguments("aes-256-gcm")
    expected = references.encrypt(b"text", name, **options)
    for convert in bytearray, memoryview, BUFFERS["strided-memoryview"], lambda data: np.frombuffer(data, np.uint8):
        given = {role: convert(value) for role, value in options.items()}
        assert hazmat.encrypt(b"text", name, **given) == expected
        assert hazmat.encrypt_rows([b"text"], name, **given) == [expected]
        assert references.unseal(lc.encrypt(b"text", convert(KEY), context=convert(b"at")), KEY, b"at") == b"text"


def test_a_list_may_mix_bytes_text_and_nulls():
    rows = [b"a", "\xe9", None, "", bytearray(b"b"), memoryview(b"c-d-")[::2], np.str_("e"), np.bytes_(b"f")]
    expected = references.digests([b"a", b"\xc3\xa9", None, b"", b"b", b"cd", b"e", b"f"], "sha256")
    assert lc.digest_rows(rows, "sha256") == lc.digest_rows(tuple(rows), "sha256") == expected


def test_a_ragged_from_plain_python():
    rows = lc.Ragged(b"abcdef", [1, 3, 3, 4, 6], [True, True, False, True])
    assert len(rows) == 4 and rows.tolist() == [b"bc", b"", None, b"ef"]
    assert lc.digest_rows(rows, "md5").tolist() == references.digests(rows.tolist(), "md5")
    assert lc.Ragged(b"", [0]).tolist() == []


def test_a_ragged_whose_arrays_are_strided_or_misaligned():
    data = np.frombuffer(b"a-b-c-d-e-", np.uint8)[::2]
    strided = np.array([0, 9, 2, 9, 5], np.uint32)[::2]
    misaligned = np.frombuffer(b"-" + np.array([0, 2, 5], np.uint64).tobytes(), np.uint64, offset=1)
    for offsets in strided, misaligned:
        rows = lc.Ragged(data, offsets, np.array([1, 0, 1, 0], np.uint8)[::2])
        assert lc.digest_rows(rows, "sha256").tolist() == references.digests([b"ab", b"cde"], "sha256")


def test_any_nonzero_byte_marks_a_row_valid():
    result = lc.digest_rows(lc.Ragged(b"abc", [0, 1, 2, 3], np.array([2, 0, 255], np.uint8)), "sha256")
    assert result.tolist() == references.digests([b"a", None, b"c"], "sha256")


@pytest.mark.parametrize("dtype", [">u4", "<i8", "c16", "M8[s]", "S4", "V8", "u2,>u2", "(2,2)u1,f4"])
def test_numpy_dtypes_of_its_own(dtype):
    data = np.frombuffer(noise(96), dtype)
    check_array(LIBRARIES["numpy"](), data, noise(96))
    check_array(LIBRARIES["numpy"](), data[::2], data[::2].tobytes())


def test_a_numpy_scalar_and_a_mapped_file(tmp_path):
    check_data(np.float32(1.5), np.float32(1.5).tobytes())
    (tmp_path / "data").write_bytes(noise(5000))
    check_data(np.memmap(tmp_path / "data", mode="r", offset=2818), noise(5000)[2818:])


@in_libraries()
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "int32", "float32", "complex64", "bool"])
def test_dtypes(library, dtype):
    values = (matrix(7, 9) % 5).astype(dtype)
    check_array(library, library.put(values), values.tobytes())


@in_libraries()
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,)], ids=str)
def test_scalars_and_empty_arrays(library, shape):
    values = np.full(shape, 1.5, np.float32)
    check_array(library, library.put(values), values.tobytes())


VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.swapaxes(0, 2),
    "inner-transposed": lambda a: a.swapaxes(1, 2),
    "later-rows": lambda a: a[3:],
    "every-other-row": lambda a: a[::2],
    "part-of-each-row": lambda a: a[:, 1:4],
    "every-third-element": lambda a: a[:, :, 1::3],
    "one-column": lambda a: a[:, 2:3, 5:6],
    "one-row": lambda a: a[4:5, :, 1:],
    "odd-address": lambda a: a.reshape(-1)[1:301].reshape(20, 15),
    "reversed": lambda a: a[::-1],
    "reversed-inside": lambda a: a[:, ::-1, ::-2],
}


@in_libraries()
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_views_are_read_in_c_order(library, view, dtype):
    if view.startswith("reversed") and hasattr(library, "torch"):
        pytest.skip("PyTorch has no negative strides")
    values = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (9, 6, 7), dtype)
    data, expected = library.put(values, VIEWS[view]), VIEWS[view](values)
    check_array(library, data, expected.tobytes())
    assert listed(library.get(lc.digest_rows(data, "sha256"))) == references.digests(listed(expected), "sha256")
    sealed = library.get(lc.encrypt_rows(data, KEY))
    assert [references.open_row(row, KEY) for row in listed(sealed)] == listed(expected)


@pytest.mark.parametrize("view", VIEWS)
def test_host_views_on_a_named_device(view, device_name):
    rows = VIEWS[view](matrix(9, 42).reshape(9, 6, 7))
    assert lc.digest(rows, "blake3", device=device_name) == references.digest(rows.tobytes(), "blake3")
    assert listed(lc.digest_rows(rows, "sha256", device=device_name)) == references.digests(listed(rows), "sha256")


def test_rows_that_repeat_or_overlap(device_name):
    line = matrix(1, 40)[0]
    for rows in np.broadcast_to(line, (5, 40)), np.lib.stride_tricks.sliding_window_view(line, 16):
        result = lc.digest_rows(rows, "sha256", device=device_name)
        assert listed(result) == references.digests(listed(rows), "sha256")


@in_libraries()
@pytest.mark.parametrize("offset", [1, 2, 3, 4, 8, 15, 2818])
def test_data_at_an_odd_address(library, offset):
    values = matrix(1, 40_000)[0]
    data, message = library.put(values, lambda whole: whole[offset:-3]), values[offset:-3].tobytes()
    check_array(library, data, message)
    assert lc.digest(data, "parsha256-t3-iv256") == references.digest(message, "parsha256-t3-iv256")
    sealed = lc.encrypt(data, KEY)
    assert references.unseal(library.get(sealed).tobytes(), KEY) == message
    assert library.get(lc.decrypt(sealed, KEY)).tobytes() == message


@in_libraries()
@pytest.mark.parametrize("name", ["aes-192-cbc", "aes-256-gcm"])
def test_raw_modes_with_every_argument_in_the_library(library, name):
    values, options = matrix(1, 1001)[0], arguments(name)
    padding = {"padding": "pkcs7"} if name.endswith("cbc") else {}
    given = {role: library.put(np.frombuffer(value, np.uint8)) for role, value in options.items()} | padding
    sealed = hazmat.encrypt(library.put(values), name, **given)
    assert library.get(sealed).tobytes() == references.encrypt(values.tobytes(), name, **options, **padding)
    assert library.get(hazmat.decrypt(sealed, name, **given)).tobytes() == values.tobytes()


@in_libraries()
def test_a_matrix_gives_a_matrix(library):
    rows, options = matrix(70, 32), row_arguments("aes-192-cbc", 70, own_keys=True)
    digests = library.get(lc.digest_rows(library.put(rows), "sha256", hex=True))
    assert (digests.dtype, digests.shape) == (np.uint8, (70, 64))
    assert listed(digests) == [each.hex().encode() for each in references.digests(listed(rows), "sha256")]
    keys = library.put(np.frombuffer(b"".join(options["key"]), np.uint8).reshape(70, 24))
    sealed = hazmat.encrypt_rows(library.put(rows), "aes-192-cbc", keys, iv=options["iv"], padding="pkcs7")
    assert listed(library.get(sealed)) == references.encrypt_rows(
        listed(rows), "aes-192-cbc", padding="pkcs7", **options
    )
    opened = hazmat.decrypt_rows(sealed, "aes-192-cbc", keys, iv=options["iv"], padding="pkcs7")
    assert opened.tolist() == listed(rows) and library.get(opened.data).tobytes() == rows.tobytes()
    assert library.get(lc.digest_rows(library.put(matrix(0, 5)), "sha256")).shape == (0, 32)


@in_libraries()
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_a_ragged_gives_a_ragged_in_its_library(library, index):
    messages = messages_of([None, *uneven_sizes(200, 3000), None])
    rows = ragged(messages, library.put, index)
    assert len(rows) == len(messages) and rows.tolist() == messages
    digests, sealed = lc.digest_rows(rows, "sha256"), lc.encrypt_rows(rows, KEY)
    opened = lc.decrypt_rows(sealed, KEY, errors="null")
    assert digests.tolist() == references.digests(messages, "sha256")
    assert [references.open_row(row, KEY) for row in sealed.tolist()] == opened.tolist() == messages
    for result in digests, sealed, opened:
        assert library.get(result.data).ndim == 1 and library.get(result.offsets).shape == (len(messages) + 1,)
        assert library.get(result.valid).tolist() == [each is not None for each in messages]
    whole = lc.digest_rows(ragged(messages[1:-1], library.put, index), "blake3")
    assert listed(library.get(whole)) == references.digests(messages[1:-1], "blake3")


@in_libraries()
def test_bad_offsets_are_found_where_they_are(library):
    for offsets, cause in ([0, 5, 3], "backwards"), ([0, 5, 11], "outside"), ([0, 5, 2**31 - 1], "outside"):
        with pytest.raises(ValueError, match=f"row 1.*{cause}"):
            lc.Ragged(library.put(np.zeros(10, np.uint8)), library.put(np.array(offsets)))


@in_libraries()
def test_a_hasher_takes_arrays_between_bytes(library):
    values = matrix(300, 1001)
    for name in "sha256", "blake3", "parsha256-t5-iv256":
        hasher = lc.hasher(name)
        for piece in b"start", library.put(values), b"middle", library.put(values, lambda a: a[:9].T):
            hasher.update(piece)
        assert hasher.digest() == references.digest(
            b"start" + values.tobytes() + b"middle" + values[:9].T.tobytes(), name
        )


@in_libraries(WRITABLE)
def test_out_and_in_place(library):
    values = matrix(1, 1000)[0]
    sealed = references.encrypt(values.tobytes(), "aes-128-ctr", **CTR)
    for offset in 0, 1, 4:
        room = library.native(np.full(1100, 0xEE, np.uint8))
        part = hazmat.encrypt(library.put(values), "aes-128-ctr", out=library.wrap(room[offset:]), **CTR)
        assert library.get(part).tobytes() == sealed
        assert library.get(room).tobytes() == (b"\xee" * offset + sealed).ljust(1100, b"\xee")
        hazmat.decrypt(part, "aes-128-ctr", out=part, **CTR)
        assert library.get(room).tobytes() == (b"\xee" * offset + values.tobytes()).ljust(1100, b"\xee")


@in_libraries(WRITABLE)
def test_out_of_another_dtype_and_shape(library):
    rows, room = matrix(5, 9), library.native(np.zeros((7, 8), np.float32))
    result = library.get(lc.digest_rows(library.put(rows), "sha256", out=library.wrap(room)))
    assert listed(result) == references.digests(listed(rows), "sha256")
    assert library.get(room).tobytes() == result.tobytes() + bytes(64)


@in_libraries(WRITABLE)
def test_a_failed_decryption_zeroes_out(library):
    sealed = np.frombuffer(references.seal(noise(40_000), KEY), np.uint8).copy()
    sealed[-1] ^= 1
    room = library.native(np.full(40_000, 0xEE, np.uint8))
    with pytest.raises(lc.AuthenticationError):
        lc.decrypt(library.put(sealed), KEY, out=library.wrap(room))
    assert not library.get(room).any()


@in_libraries(WRITABLE)
def test_a_bad_out_is_refused(library):
    room = library.native(np.zeros(400, np.uint8))
    for out, cause in (room[200:299], "out has 99"), (room[200::2], "contiguous"), (room[1:], "overlaps"):
        with pytest.raises(ValueError, match=cause):
            hazmat.encrypt(library.wrap(room[:100]), "aes-128-ctr", out=library.wrap(out), **CTR)


@in_libraries(JAX)
def test_a_jax_array_is_never_out(library):
    data = library.put(np.zeros(16, np.uint8))
    with pytest.raises(ValueError, match="read-only"):
        hazmat.encrypt(data, "aes-128-ctr", out=data, **CTR)


def test_a_read_only_dlpack_array_is_never_out():
    frozen = np.frombuffer(bytes(16), np.uint8)
    with pytest.raises(ValueError, match="read-only"):
        hazmat.encrypt(bytes(16), "aes-128-ctr", out=LIBRARIES["dlpack"]().wrap(frozen), **CTR)


SMALL_FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]


@in_libraries(["numpy", *JAX])
@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_small_floats(library, dtype):
    values = (matrix(6, 10) / 7).astype(getattr(pytest.importorskip("ml_dtypes"), dtype))
    check_array(library, library.put(values), values.tobytes())
    check_array(library, library.put(values, lambda a: a.T), values.T.tobytes())


@in_libraries(TORCH)
@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_small_floats_in_torch(library, dtype):
    values = matrix(6, 10)
    data = library.put(values).view(getattr(library.torch, dtype))
    check_array(library, data, values.tobytes())
    check_array(library, data.T, values.view(f"u{data.element_size()}").T.tobytes())
    assert lc.digest(LIBRARIES["dlpack"]().wrap(data), "blake3") == references.digest(values.tobytes(), "blake3")


@in_libraries(TORCH)
def test_tensors_with_gradients_lazy_signs_or_repeats(library):
    values = (matrix(4, 6) + 1j * matrix(4, 6, seed=1)).astype(np.complex64)
    data = library.put(values)
    check_array(library, library.torch.nn.Parameter(data), values.tobytes())
    check_array(library, data.clone().requires_grad_() * 1, values.tobytes())
    check_array(library, data.conj(), values.conj().tobytes())
    check_array(library, data.conj().imag, values.conj().imag.tobytes())
    check_array(library, data[:1].expand(3, 6), values[[0, 0, 0]].tobytes())
