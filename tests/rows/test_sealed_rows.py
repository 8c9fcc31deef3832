"""`encrypt_rows` and `decrypt_rows`, on lists, arrays and Ragged."""

import numpy as np
import pytest

import lanecrypt as lc
import references
from paths import GCM, on_back_ends, on_paths
from samples import COUNTS, arguments, flipped, listed, matrix, messages_of, ragged, uneven_sizes
from sealed_rows import KEY, sealed_elsewhere

on_each_back_end = on_back_ends(["aes-256-gcm"])


@on_paths(GCM, rows=True)
def test_a_nonce_then_gcm_for_every_short_length(device, name):
    key, messages = arguments(name)["key"], messages_of([*range(301), None])
    assert [references.open_row(row, key) for row in lc.encrypt_rows(messages, key, device=device)] == messages
    assert lc.decrypt_rows(sealed_elsewhere(messages, key), key, device=device) == messages


@on_each_back_end
def test_a_matrix_gives_a_matrix(device, name):
    for count in 0, *COUNTS:
        rows = matrix(count, 23)
        sealed = lc.encrypt_rows(rows, KEY, device=device)
        assert sealed.shape == (count, 12 + 23 + 16)
        assert [references.open_row(row, KEY) for row in listed(sealed[-3:])] == listed(rows[-3:])
        assert np.array_equal(lc.decrypt_rows(sealed, KEY, device=device), rows)


@on_each_back_end
@pytest.mark.parametrize(
    "sizes",
    [[], [None, None], [None, *uneven_sizes(200, 5000)], [300_000, None, 0, 9], [300_000, *range(70)]],
    ids=["none", "nulls", "uneven", "few-long", "long-among-many"],
)
def test_a_ragged_gives_a_ragged(device, name, sizes):
    messages, aads = messages_of(sizes), messages_of([i % 20 for i in range(len(sizes))], "aad")
    sealed = lc.encrypt_rows(ragged(messages), KEY, aad=ragged(aads), device=device)
    assert [references.open_row(row, KEY, aad) for row, aad in zip(sealed.tolist(), aads, strict=True)] == messages
    assert lc.decrypt_rows(sealed, KEY, aad=aads, device=device).tolist() == messages


@on_each_back_end
def test_no_nonce_repeats_within_or_between_calls(device, name):
    nonces = np.vstack([lc.encrypt_rows(matrix(20_000, 0), KEY, device=device)[:, :12] for _ in range(2)])
    assert len(set(listed(nonces))) == 40_000
    assert np.abs(np.unpackbits(nonces, axis=1).mean(axis=0) - 0.5).max() < 0.02


@on_each_back_end
def test_associated_data_binds_a_row_to_its_place(device, name):
    sealed = lc.encrypt_rows([b"a", b"b", b"c"], KEY, aad=["1", "2", "\xe9"], device=device)
    assert references.open_row(sealed[2], KEY, "\xe9".encode()) == b"c"
    assert lc.decrypt_rows(sealed, KEY, aad=[b"2", b"1", "\xe9"], errors="null", device=device) == [None, None, b"c"]
    assert lc.decrypt_rows(sealed, KEY, aad=b"2", errors="null", device=device) == [None, b"b", None]
    assert lc.decrypt_rows(sealed, KEY, errors="null", device=device) == [None] * 3


@on_each_back_end
@pytest.mark.parametrize("sizes", [[20] * 300, [20] * 9 + [300_000]], ids=["many", "few-long"])
def test_failed_rows_raise_or_become_null(device, name, sizes):
    messages = messages_of([None, *sizes])
    sealed, spoiled = sealed_elsewhere(messages), [2, 3, 4, 5, 6, 7, len(sizes)]
    sealed[2:5] = flipped(sealed[2], 0), flipped(sealed[3], 12), flipped(sealed[4], -1)
    sealed[5:8], sealed[-1] = (b"", sealed[6][:27], sealed[7][:-1]), flipped(sealed[-1], -17)
    expected = [None if i in spoiled else message for i, message in enumerate(messages)]
    for rows in sealed, ragged(sealed):
        with pytest.raises(lc.AuthenticationError, match=r"row 2\b") as caught:
            lc.decrypt_rows(rows, KEY, device=device)
        assert caught.value.index == 2
    assert lc.decrypt_rows(sealed, KEY, errors="null", device=device) == expected
    opened = lc.decrypt_rows(ragged(sealed), KEY, errors="null", device=device)
    assert opened.tolist() == expected
    assert not any(opened.data[opened.offsets[i] : opened.offsets[i + 1]].any() for i in spoiled)


@on_each_back_end
def test_a_matrix_whose_rows_may_fail_gives_a_ragged(device, name):
    rows = matrix(5, 9)
    sealed = lc.encrypt_rows(rows, KEY, device=device)
    sealed[3, 15] ^= 1
    opened = lc.decrypt_rows(sealed, KEY, errors="null", device=device)
    assert opened.tolist() == [None if i == 3 else row for i, row in enumerate(listed(rows))]
    assert lc.decrypt_rows(matrix(2, 27), KEY, errors="null", device=device).tolist() == [None, None]


@on_each_back_end
def test_text_comes_back_as_strings(device, name):
    texts = ["", "plain", None, "na\xefve \u20ac \U0001f511" * 9, "\0", "\ud7ff\ue000\U0010ffff"]
    assert lc.decrypt_rows(lc.encrypt_rows(texts, KEY, device=device), KEY, text=True, device=device) == texts


def decoded(data):
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


@on_each_back_end
def test_text_is_checked_as_python_checks_utf8(device, name):
    leads = b"\x7f\x80\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xec\xed\xee\xef\xf0\xf1\xf3\xf4\xf5\xff"
    seconds, tails = b"\x41\x80\x8f\x90\x9f\xa0\xbf\xc0", [b"", b"\x80", b"\xbf\xbf", b"\x80A", b"\x80\x80\x80"]
    sequences = [bytes([lead, second]) + tail for lead in leads for second in seconds for tail in tails]
    messages = [b"a" * (i % 37) + each + b"z" * (i % 2 * 20) for i, each in enumerate(sequences)]
    sealed = lc.encrypt_rows(messages, KEY, device=device)
    assert lc.decrypt_rows(sealed, KEY, text=True, errors="null", device=device) == [*map(decoded, messages)]
    with pytest.raises(ValueError, match=r"row 1\b.*UTF-8"):
        lc.decrypt_rows(sealed_elsewhere([b"fine", b"\xe2\x82", b"\xac"]), KEY, text=True, device=device)
