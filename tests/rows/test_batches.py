"""Work that is cut into batches, pieces or launches. Most tests shrink a limit so that small inputs cross it."""

import numpy as np
import pytest

import lanecrypt as lc
import references
from lanecrypt import hazmat
from lanecrypt._algorithms.aes.cipher import AesCipher
from lanecrypt._algorithms.block_modes import cipher as blocks
from lanecrypt._algorithms.chains import engine as chains
from lanecrypt._algorithms.des.cipher import DesCipher
from lanecrypt._algorithms.gcm import aead as gcm
from lanecrypt._interop.columns.sources import ListSource
from lanecrypt._rows import batches, driver
from lanecrypt._runtime import PIECE
from lanecrypt._runtime import device as devices
from paths import on_back_ends, on_paths
from samples import (
    arguments,
    array_of,
    flipped,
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

MESSAGES = messages_of([None if i % 13 == 5 else size for i, size in enumerate(uneven_sizes(100, 1000))])
KEY = noise(32)


@pytest.fixture
def small_batches(monkeypatch):
    """Lists go 37 rows at a time and kernels take 16, or fewer on their way to another device."""
    counts = []

    def limited(queue, columns, most_rows):
        for batch in batches.batches(queue, columns, 16):
            counts.append(batch["rows"].count)
            yield batch

    monkeypatch.setattr(driver, "batches", limited)
    monkeypatch.setattr(driver, "is_local", lambda queue, rows: False)
    monkeypatch.setattr(batches, "PIECE", 1000)
    monkeypatch.setattr(ListSource, "_BATCH", 37)
    yield
    assert len(counts) > 2 and max(counts) <= 16


each_form = pytest.mark.parametrize("form", [list, ragged], ids=["list", "ragged"])


def as_list(rows):
    return rows if isinstance(rows, list) else listed(rows)


@on_back_ends(["sha256", "hmac-sha512", "blake3", "parsha256"])
@each_form
def test_digests_in_batches(device, name, form, small_batches):
    key, rows = hash_key(name), matrix(100, 90)[:, 3:70]
    assert as_list(lc.digest_rows(form(MESSAGES), name, key=key, device=device)) == references.digests(
        MESSAGES, name, key
    )
    assert listed(lc.digest_rows(rows, name, key=key, device=device)) == references.digests(listed(rows), name, key)


@on_back_ends(["aes-128-ctr", "aes-192-cbc", "aes-256-gcm", "des-ecb"], rows=True)
@each_form
def test_companions_keep_step_with_their_rows(device, name, form, small_batches):
    options = row_arguments(name, len(MESSAGES), own_keys=True)
    sealed = references.encrypt_rows(MESSAGES, name, **options, **padding_for(name))
    options["key"] = array_of(b"".join(options["key"])).reshape(len(MESSAGES), -1)
    options |= {role: ragged(options[role]) for role in options.keys() & {"aad"}} | padding_for(name)
    assert as_list(hazmat.encrypt_rows(form(MESSAGES), name, device=device, **options)) == sealed
    assert as_list(hazmat.decrypt_rows(form(sealed), name, device=device, **options)) == MESSAGES


@on_back_ends(["aes-256-gcm"], rows=True)
@each_form
def test_each_batch_has_its_own_nonces_and_failures_keep_their_index(device, name, form, small_batches):
    sealed = as_list(lc.encrypt_rows(form(MESSAGES), KEY, device=device))
    assert [references.open_row(row, KEY) for row in sealed] == MESSAGES
    assert len({row[:12] for row in sealed if row}) == sum(row is not None for row in MESSAGES)
    sealed[61], sealed[99] = flipped(sealed[61], -1), flipped(sealed[99], 0)
    with pytest.raises(lc.AuthenticationError) as caught:
        lc.decrypt_rows(form(sealed), KEY, device=device)
    assert caught.value.index == 61
    opened = as_list(lc.decrypt_rows(form(sealed), KEY, errors="null", device=device))
    assert opened == [None if i in (61, 99) else message for i, message in enumerate(MESSAGES)]


def test_errors_in_a_later_batch_name_the_row(small_batches):
    with pytest.raises(TypeError, match="item 80"):
        lc.digest_rows([b"row"] * 80 + [1], "sha256")
    with pytest.raises(ValueError, match="row 80"):
        hazmat.encrypt_rows([bytes(16)] * 80 + [b"short"], "aes-128-cbc", **arguments("aes-128-cbc"))


def test_a_list_longer_than_one_batch():
    texts = [None if i % 1000 == 7 else str(i % 251) for i in range(70_000)]
    expected = {text: references.digest(text.encode(), "sha256").hex() for text in set(texts) - {None}}
    assert lc.digest_rows(texts, "sha256", hex=True) == [expected.get(text) for text in texts]


@on_back_ends(["sha256"])
def test_enough_uneven_rows_for_threads_to_share(device, name):
    distinct, picks = messages_of(uneven_sizes(251, 4000)), np.random.default_rng(0).integers(0, 251, 20_000)
    expected = references.digests(distinct, name)
    assert listed(lc.digest_rows(ragged([distinct[i] for i in picks]), name, device=device)) == [
        expected[i] for i in picks
    ]


@on_paths(["sha256", "hmac-sha512", "sha3-256"], paths=["cpu-own", "opencl", "cuda"])
def test_a_hash_chain_over_many_launches(device, name, monkeypatch):
    monkeypatch.setattr(chains, "_LONGEST_LAUNCH", 256)
    for message in messages_of([255, 256, 257, 512, 5000]):
        key = hash_key(name)
        assert lc.digest(message, name, key=key, device=device) == references.digest(message, name, key)


@on_paths(["aes-192-cbc", "des-cbc"], paths=["cpu-own", "opencl", "cuda"])
def test_a_cbc_chain_over_many_launches(device, name, monkeypatch):
    for cipher in AesCipher, DesCipher:
        monkeypatch.setattr(cipher, "lane_window", 64)
    message, options = noise(1001), arguments(name) | padding_for(name)
    assert hazmat.encrypt(message, name, device=device, **options) == references.encrypt(message, name, **options)


@on_back_ends(["aes-192-cbc", "des-cbc"])
def test_cbc_decryption_in_place_over_many_pieces(device, name, monkeypatch):
    monkeypatch.setattr(blocks, "PIECE", 1024)
    message, options = noise(5008), arguments(name)
    data = bytearray(references.encrypt(message, name, **options))
    hazmat.decrypt(data, name, out=data, device=device, **options)
    assert data == message


@on_back_ends(["aes-256-gcm"])
def test_cobblestone_over_many_launches(device, name, monkeypatch):
    monkeypatch.setattr(devices, "_MOST_WORK", 70_000)
    for message in messages_of([4 * 16384, 5 * 16384 + 1]):
        sealed = lc.encrypt(message, KEY, device=device)
        assert references.unseal(sealed, KEY) == lc.decrypt(sealed, KEY, device=device) == message
        with pytest.raises(lc.AuthenticationError):
            lc.decrypt(flipped(sealed, 40_000), KEY, device=device)


@on_back_ends(["aes-256-gcm"])
def test_gcm_in_many_parts_and_launches(device, name, monkeypatch):
    monkeypatch.setattr(gcm._Keyed, "part", 704)
    monkeypatch.setattr(devices, "_MOST_WORK", 70_000)
    for message in messages_of([32_768, 100_001, 700_001]):
        sealed = references.encrypt(message, name, **arguments(name))
        assert hazmat.encrypt(message, name, device=device, **arguments(name)) == sealed
        assert hazmat.decrypt(sealed, name, device=device, **arguments(name)) == message


def several_pieces(device):
    """CUDA's pipeline has three buffers, and must get to reuse them."""
    return np.random.default_rng(0).bytes((4 if device == "cuda" else 1) * PIECE + 40_016)


@on_paths(["aes-128-ctr", "aes-192-cbc", "aes-256-gcm"], paths=["opencl", "cuda"])
def test_a_host_message_streams_through_a_cipher(device, name):
    message, options = several_pieces(device), arguments(name)
    assert hazmat.decrypt(references.encrypt(message, name, **options), name, device=device, **options) == message


@on_paths(["aes-256-gcm"], paths=["opencl", "cuda"])
def test_a_host_message_streams_through_cobblestone(device, name):
    message = several_pieces(device)
    sealed = lc.encrypt(message, KEY, device=device)
    assert references.unseal(sealed, KEY) == message
    assert lc.decrypt(sealed, KEY, device=device) == message


@on_paths(["blake3", "parsha256"], paths=["opencl", "cuda"])
def test_a_host_message_streams_through_a_tree_hash(device, name):
    """The CPU, which other tests check, takes the message whole."""
    message = several_pieces(device)
    assert lc.digest(message, name, device=device) == lc.digest(message, name, device="cpu")


@on_paths(["aes-256-gcm"], paths=["cuda"])
def test_host_rows_stream_through_a_gpu(device, name):
    data = np.frombuffer(several_pieces(device), np.uint8)
    rows = lc.Ragged(data, np.sort(np.random.default_rng(0).integers(0, len(data), 300_000)))
    digests = [lc.digest_rows(rows, "sha256", device=each) for each in (device, "cpu")]
    assert np.array_equal(*digests)
    for sealer, opener in (device, "cpu"), ("cpu", device):
        opened = lc.decrypt_rows(lc.encrypt_rows(rows, KEY, device=sealer), KEY, device=opener)
        assert np.array_equal(opened.data, data[rows.offsets[0] : rows.offsets[-1]])
        assert np.array_equal(opened.offsets, rows.offsets - rows.offsets[0])
