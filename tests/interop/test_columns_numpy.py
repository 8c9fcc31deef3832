"""NumPy's string arrays as rows."""

import hashlib

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import lanecrypt as lc
from lanecrypt import hazmat
from lanecrypt._interop.columns import string_arrays
from lanecrypt._interop.columns.arrow import BATCH

KEY = bytes(range(32))
TEXTS = ["abc", "", "403", "x" * 128, "in\0side", "trailing\0\0", "\0", "\x7f\x80\u07ff\u0800\uffff😀", "\ufeffspace "]
needs_string_dtype = pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="StringDType needs NumPy 2")
DTYPES = ["S", "U", ">U130", pytest.param("T", marks=needs_string_dtype)]


def array_of(texts, dtype):
    return np.array([text.encode() for text in texts] if dtype == "S" else texts, dtype)


def shown(array):
    return [item.encode() if isinstance(item, str) else item for item in array.tolist()]


def digests(array):
    return [hashlib.sha256(item).digest() for item in shown(array)]


def opened(rows, aads):
    return [AESGCM(KEY).decrypt(row[:12], row[12:], aad) for row, aad in zip(rows, aads, strict=True)]


@pytest.fixture(params=[True, False], ids=["pyarrow", "item-by-item"])
def either_reader(request, monkeypatch):
    if request.param and not string_arrays._arrow_reads_string_dtype():
        pytest.skip("no pyarrow here reads StringDType")
    monkeypatch.setattr(string_arrays, "_arrow_reads_string_dtype", lambda: request.param)


@pytest.mark.parametrize("dtype", DTYPES)
def test_items_are_read_as_numpy_shows_them(dtype, device_name):
    whole = array_of(TEXTS, dtype)
    for array in whole, whole[::-2], whole[1:2], whole[:0], np.broadcast_to(whole[:1], 4):
        result = lc.digest_rows(array, "sha256", device=device_name)
        assert (result.shape, result.dtype) == ((len(array), 32), np.uint8)
        assert [row.tobytes() for row in result] == digests(array)
        made = lc.encrypt_rows(array, KEY, aad=array[::-1], device=device_name)
        assert isinstance(made, lc.Ragged)
        assert opened(made.tolist(), shown(array[::-1])) == shown(array)


@pytest.mark.parametrize("dtype", DTYPES)
def test_many_batches(dtype):
    array = np.arange(BATCH + 50).astype("S7").astype("U7" if "U" in dtype else dtype)
    assert [row.tobytes() for row in lc.digest_rows(array, "sha256")[-100:]] == digests(array[-100:])
    made = lc.encrypt_rows(array, KEY, aad=array)
    assert made.offsets[-1] == len(made.data) == np.char.str_len(array).sum() + 28 * len(array)
    assert opened(lc.Ragged(made.data, made.offsets[-101:]).tolist(), shown(array[-100:])) == shown(array[-100:])


@pytest.mark.parametrize("dtype", DTYPES)
def test_out(dtype):
    array = np.arange(BATCH + 50).astype("S7").astype("U7" if "U" in dtype else dtype)
    out = np.zeros((len(array), 32), np.uint8)
    assert np.shares_memory(lc.digest_rows(array, "sha256", out=out), out)
    assert [row.tobytes() for row in out[::5000]] == digests(array[::5000])
    assert out[-1].tobytes() == digests(array[-1:])[0]


@needs_string_dtype
@pytest.mark.parametrize("missing", [None, np.nan])
def test_missing_strings_are_null(missing, either_reader):
    dtype = np.dtypes.StringDType(na_object=missing)
    array = np.array([missing, *TEXTS], dtype)
    assert lc.digest_rows(array, "sha256").tolist() == [None, *digests(array[1:])]
    assert isinstance(lc.digest_rows(array[1:], "sha256"), lc.Ragged)
    assert lc.digest_rows(array[:0], "sha256").tolist() == []
    assert lc.decrypt_rows(lc.encrypt_rows(array, KEY), KEY).tolist() == [None, *shown(array[1:])]


@needs_string_dtype
def test_a_string_that_stands_for_missing_is_shown_as_itself(either_reader):
    array = np.array(["a", "n/a"], np.dtypes.StringDType(na_object="n/a"))
    assert [row.tobytes() for row in lc.digest_rows(array, "sha256")] == digests(array)


@pytest.mark.parametrize("dtype", DTYPES)
def test_strings_are_never_a_key_an_iv_or_a_ciphertext(dtype):
    array = array_of(["sixteen letters!"], dtype)
    for call in (
        lambda: lc.decrypt_rows(array, KEY),
        lambda: hazmat.encrypt_rows([bytes(16)], "aes-128-ecb", array),
        lambda: hazmat.encrypt_rows([bytes(16)], "aes-256-cbc", KEY, iv=array),
    ):
        with pytest.raises(TypeError, match="trailing zero" if dtype == "S" else "must be bytes"):
            call()


@pytest.mark.parametrize(
    ("array", "error", "hint"),
    [
        (np.array(["a", "b\ud800"]), ValueError, "item 1 of rows has a lone surrogate"),
        (np.array([["a"], ["b"]]), TypeError, "ravel"),
        (np.array([[b"a"], [b"b"]]), TypeError, "ravel"),
        (np.ma.array(["a"], mask=[True]), TypeError, "masked"),
        (np.array(["a"], object), TypeError, "tolist"),
        (np.arange(3), TypeError, "engines disagree"),
    ],
)
def test_refusals(array, error, hint):
    with pytest.raises(error, match=hint):
        lc.digest_rows(array, "sha256")
