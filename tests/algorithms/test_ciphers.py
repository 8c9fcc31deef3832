"""`hazmat.encrypt` and `hazmat.decrypt`."""

from itertools import product

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import lanecrypt as lc
import references
from lanecrypt import hazmat
from lanecrypt._algorithms import CIPHERS as BY_NAME
from lanecrypt._algorithms.chacha.aead import CHACHA20_POLY1305
from lanecrypt._algorithms.cipher import Chunks
from lanecrypt._algorithms.openssl import OpenSsl
from lanecrypt._runtime import find, of_bytes
from paths import AEADS, CHACHA, CIPHERS, GCM, PADDED, PATHS, UNAUTHENTICATED, aes, des, on_back_ends, on_paths
from samples import arguments, array_of, block_size, flipped, noise, padding_for, unit

CANARY = b"\xee" * 64


def check(message, name, device, **options):
    expected = references.encrypt(message, name, **options)
    assert hazmat.encrypt(message, name, device=device, **options) == expected, len(message)
    assert hazmat.decrypt(expected, name, device=device, **options) == message, len(message)


def is_slow_chain(name, device):
    """A bitsliced core does the work of 32 blocks or more for each block of one CBC encryption."""
    return name in des("cbc") and device != "cpu"


@on_paths(CIPHERS)
def test_every_short_length(device, name):
    # Shared memory's size has no bearing on a message's tail.
    capped = not isinstance(device, str) and device.target.gpu
    for size in range(0, 301, 13 if capped else 1):
        check(noise(size), name, device, **arguments(name, size), **padding_for(name))


@on_paths(CIPHERS)
def test_sizes_around_each_tile_and_chunk(device, name):
    powers = range(9, 14 if is_slow_chain(name, device) else 18)
    for size in [0, *((1 << power) + steps * unit(name) for power in powers for steps in (-1, 0, 1))]:
        check(noise(size), name, device, **arguments(name))


@on_paths(CIPHERS)
def test_a_message_that_threads_and_groups_share(device, name):
    options, message = arguments(name), noise((1 << 20) + 77 * unit(name))
    if is_slow_chain(name, device):
        assert hazmat.decrypt(references.encrypt(message, name, **options), name, device=device, **options) == message
    else:
        check(message, name, device, **options)


@on_paths([*aes("ecb", "ctr", "gcm"), CHACHA], paths=[path for path in PATHS if path.startswith("cuda")])
def test_a_message_in_which_each_gpu_thread_takes_many_blocks(device, name):
    check(noise(20_000_000 + 5 * unit(name)), name, device, **arguments(name))


@pytest.fixture
def long_for_a_group(device):
    """So many bytes that bitsliced warps take turns beside the tables' before those finish the rest."""
    return (200 if find(device).id.startswith("cuda") else 3) * 1_000_000


_MIXED = ["cuda", "cuda-noclmad", "opencl-227k"]


@on_paths(["aes-128-ctr", "aes-192-cbc", "aes-256-ecb"], paths=_MIXED)
@pytest.mark.parametrize("offset", [0, 3])
def test_a_message_that_two_cores_share(device, name, offset, long_for_a_group):
    message, options = noise(long_for_a_group + 5 * unit(name)), arguments(name)
    sealed = references.encrypt(message, name, **options)
    with find(device).queue() as queue:
        room = queue.scratch(len(message) + offset)[offset:]
        keyed = BY_NAME[name].keyed(queue, of_bytes(options["key"]), True)
        keyed.blocks(queue, queue.local(of_bytes(sealed)), room, options.get("iv") or b"")
        assert queue.read(room) == message


@on_paths(["aes-256-gcm"], paths=_MIXED)
def test_chunks_that_two_cores_share(device, name, long_for_a_group):
    message, key, nonce, size = noise(long_for_a_group + 5), noise(32), noise(12), 16384
    chunks, aead = Chunks(len(message) // size + 1, size, len(message), 0, 1, 0), AESGCM(key)
    sealed = b"".join(
        aead.encrypt(chunks.nonce(i, nonce), message[i * size : (i + 1) * size], None) for i in range(chunks.count)
    )
    with find(device).queue() as queue:
        for decrypt, given, expected in (False, message, sealed), (True, sealed, message):
            keyed, room = BY_NAME[name].keyed(queue, of_bytes(key), decrypt), queue.scratch(len(expected))
            assert keyed.chunks(queue, nonce, chunks, queue.local(of_bytes(given)), room)
            assert queue.read(room) == expected


@on_paths(["aes-128-ctr", "aes-192-cbc", "aes-256-gcm"], paths=["cpu-noaes"])
def test_openssl_is_given_no_aes_for_which_it_would_use_tables(device, name, monkeypatch):
    message, options = noise(64), arguments(name)
    check(message, name, device, **options)  # The kernels' own checks use OpenSSL.
    lc.decrypt(lc.encrypt(message, noise(32), device=device), noise(32), device=device)
    monkeypatch.setattr(device, "delegates", True)
    for method in "context", "whole":
        monkeypatch.setattr(OpenSsl, method, None)
    check(message, name, device, **options)
    assert lc.decrypt(lc.encrypt(message, noise(32), device=device), noise(32), device=device) == message


@on_paths(CIPHERS)
def test_out_at_odd_addresses_gets_the_result_and_nothing_else(device, name):
    options = arguments(name) | padding_for(name)
    for offset, size in (1, 0), (2, 5), (3, 16), (7, 1001), (8, 4096):
        message = noise(size)
        sealed = references.encrypt(message, name, **options)
        for call, given, expected in (hazmat.encrypt, message, sealed), (hazmat.decrypt, sealed, message):
            room = array_of(CANARY + bytes(len(expected)) + CANARY, 3 * offset)
            result = call(array_of(given, offset), name, out=room[64:], device=device, **options)
            assert room.tobytes() == CANARY + expected + CANARY
            assert result.tobytes() == expected and (not expected or result.ctypes.data == room[64:].ctypes.data)


@on_paths(UNAUTHENTICATED)
def test_in_place(device, name):
    message, options = noise((3000 if is_slow_chain(name, device) else 70_000) + 3 * unit(name)), arguments(name)
    data = array_of(message, 1)
    hazmat.encrypt(data, name, out=data, device=device, **options)
    assert data.tobytes() == references.encrypt(message, name, **options)
    hazmat.decrypt(data, name, out=data, device=device, **options)
    assert data.tobytes() == message


@on_back_ends(PADDED)
def test_in_place_with_padding(device, name):
    message, options = noise(1001), arguments(name) | padding_for(name)
    room = array_of(message + bytes(30))
    sealed = hazmat.encrypt(room[:1001], name, out=room, device=device, **options)
    assert sealed.tobytes() == references.encrypt(message, name, **options)
    assert hazmat.decrypt(sealed, name, out=sealed, device=device, **options).tobytes() == message


@on_back_ends(PADDED)
def test_bad_padding_is_refused_and_loses_nothing(device, name):
    size, options = block_size(name), arguments(name)
    for ending in b"\0", bytes([size + 1] * (size + 1)), b"\xff", b"\1\2", bytes([size - 1] + [size] * (size - 1)):
        sealed = references.encrypt(ending.rjust(3 * size, b"a"), name, **options)
        data = bytearray(sealed)
        with pytest.raises(ValueError, match="padding"):
            hazmat.decrypt(data, name, padding="pkcs7", out=data, device=device, **options)
        assert data == sealed


@on_paths(aes("ctr"))
@pytest.mark.parametrize("bits", [8, 16, 24, 32, 64, 96, 128])
def test_the_counter_carries_over_all_its_bits(device, name, bits):
    """At 32 bits the IV ends in ffffffff, and at 128 it is all ff."""
    for before_carry in 0, 1, 700:
        counter = (int.from_bytes(noise(16)) | (1 << bits) - 1) - before_carry
        check(noise(20_005), name, device, key=arguments(name)["key"], iv=counter.to_bytes(16))


@on_paths(GCM)
def test_gcm_ivs_of_any_length(device, name):
    for size in 8, 11, 13, 15, 16, 17, 32, 128, 129, 1000:
        check(noise(17_000 + size), name, device, **arguments(name) | {"iv": noise(size)})


@on_paths(AEADS)
def test_associated_data_of_any_length(device, name):
    for aad in None, *map(noise, [0, 1, 15, 16, 17, 255, 256, 257, 70_001]):
        for message in b"", noise(100):
            check(message, name, device, **arguments(name) | {"aad": aad})


@on_paths(AEADS)
def test_an_aead_refuses_any_change_and_zeroes_out(device, name):
    message, options = noise(40_001), arguments(name)
    sealed = references.encrypt(message, name, **options)
    attempts = [(flipped(sealed, at, at % 8), options) for at in (0, 16383, 16384, 40_000, -16, -9, -8, -1)]
    attempts += [(sealed, options | {role: flipped(options[role], -1)}) for role in ("key", "iv", "aad")]
    attempts += [(sealed[:-1], options), (sealed[1:], options), (sealed, options | {"aad": None})]
    for given, chosen in attempts:
        out = bytearray(b"\xee" * (len(given) - 16))
        with pytest.raises(lc.AuthenticationError) as caught:
            hazmat.decrypt(given, name, out=out, device=device, **chosen)
        assert out == bytes(len(out)) and caught.value.index is None


@on_paths([CHACHA])
def test_poly1305_with_every_limb_as_large_as_it_can_be(device, name):
    """The ciphertext is all ones, and then all zeros."""
    options = arguments(name)
    for size, byte in product((2048, 70_000), b"\xff\0"):
        check(references.encrypt(bytes([byte]) * size, name, **options)[:-16], name, device, **options)


@on_paths([CHACHA], paths=["opencl", "cuda"])
def test_chacha20_poly1305_between_any_two_alignments(device, name):
    message, options = noise(4 * 2048), arguments(name)
    with find(device).queue() as queue:
        keyed = CHACHA20_POLY1305.keyed(queue, of_bytes(options["key"]), False)
        for size, shift in product((len(message), len(message) - 3), range(16)):
            source, room = queue.scratch(size + 16)[7 * shift % 16 :][:size], queue.scratch(size + 48)
            queue.write(source, message[:size]), queue.fill(room, 0xEE)
            state = keyed.start(queue, options["iv"], of_bytes(options["aad"]), size)
            state.update(queue, source, room[16 + shift :][:size])
            expected = references.encrypt(message[:size], name, **options)
            assert queue.read(room) == CANARY[: 16 + shift] + expected[:-16] + CANARY[: 32 - shift]
            assert state.tag(queue) == expected[-16:]


def test_a_message_over_the_limit_of_chacha20s_counter():
    with pytest.raises(ValueError, match=r"at most 2\^38 - 64 bytes"):
        hazmat.encrypt(np.broadcast_to(np.uint8(0), (2**38 - 63,)), CHACHA, **arguments(CHACHA))


@pytest.mark.parametrize("size", [0, 15])
def test_gcm_refuses_a_ciphertext_shorter_than_its_tag(size):
    with pytest.raises(lc.AuthenticationError):
        hazmat.decrypt(bytes(size), "aes-128-gcm", **arguments("aes-128-gcm"))


@on_back_ends(des("ecb", "cbc"))
def test_des_ignores_parity_bits(device, name):
    message, options = noise(64), arguments(name)
    other = options | {"key": bytes(byte ^ 1 for byte in options["key"])}
    assert hazmat.encrypt(message, name, device=device, **other) == references.encrypt(message, name, **options)


@on_back_ends(des("ecb", "cbc"))
@pytest.mark.parametrize("key", ["0101010101010101", "fefefefefefefefe", "01fe01fe01fe01fe", "0123456789abcdef"])
def test_weak_and_repeated_des_keys_work(device, name, key):
    """With one key repeated, triple DES is single DES."""
    message, options, single = noise(64), arguments(name), bytes.fromhex(key)
    expected = references.encrypt(message, f"des-{name[-3:]}", **options | {"key": single})
    options["key"] = single * (len(options["key"]) // 8)
    assert hazmat.encrypt(message, name, device=device, **options) == expected
    assert hazmat.decrypt(expected, name, device=device, **options) == message


def test_letter_case_is_free():
    options = arguments("aes-128-cbc") | {"padding": "PKCS7"}
    assert hazmat.encrypt(b"text", "AES-128-CBC", **options) == references.encrypt(b"text", "aes-128-cbc", **options)
