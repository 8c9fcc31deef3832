"""A new cipher or hash, of any shape, needs its primitive, its own folder and one registration."""

import hashlib
from unittest import mock

import numpy as np
import pytest
from Crypto.Cipher import ChaCha20

import commands
import lanecrypt as lc
import newcomers
from lanecrypt import hazmat
from lanecrypt._algorithms import CIPHERS, HASHES, register
from pieces import use_pieces_of
from samples import noise

run = commands.run
KEY, ROWS = noise(32), [noise(size) for size in (0, 1, 63, 64, 65, 1000, 300_000)]


@pytest.fixture(autouse=True)
def registered():
    with mock.patch.dict(HASHES), mock.patch.dict(CIPHERS):
        register(newcomers.ChaCha20(), newcomers.Blake2s())
        yield


def chacha20(iv, data):
    """OpenSSL's IV is a count of 32 bits, here zero, and then the nonce."""
    return ChaCha20.new(key=KEY, nonce=iv[4:]).encrypt(data)


def test_a_stream_cipher_takes_messages_and_rows(device_name, monkeypatch):
    use_pieces_of(monkeypatch, 4)
    ivs, strided = [bytes(4) + bytes([i]) * 12 for i in range(len(ROWS))], np.frombuffer(ROWS[-1], np.uint8)[::-2]
    sealed = hazmat.encrypt(strided, "chacha20", KEY, iv=ivs[1], device=device_name)
    assert sealed.tobytes() == chacha20(ivs[1], strided.tobytes())
    rows = hazmat.encrypt_rows([*ROWS, None], "chacha20", KEY, iv=[*ivs, None], device=device_name)
    assert rows == [*map(chacha20, ivs, ROWS), None]
    assert hazmat.decrypt_rows(rows, "chacha20", KEY, iv=[*ivs, None], device=device_name) == [*ROWS, None]


def test_it_gets_every_ciphers_checks():
    with pytest.raises(ValueError, match="a key for chacha20 is 32 bytes"):
        hazmat.encrypt(b"", "chacha20", bytes(16), iv=bytes(16))
    with pytest.raises(ValueError, match="the same keystream"):
        hazmat.encrypt_rows(ROWS, "chacha20", KEY, iv=bytes(16))


def test_a_hash_takes_messages_and_rows(device_name):
    expected = [hashlib.blake2s(row).hexdigest() for row in ROWS]
    assert lc.digest_rows([*ROWS, None], "blake2s", hex=True, device=device_name) == [*expected, None]
    assert lc.digest(ROWS[-2], "blake2s", device=device_name).hex() == expected[-2]
    assert lc.hasher("BLAKE2s", device=device_name).hexdigest() == expected[0]


def test_the_commands_know_them(run):
    assert run("sum -a blake2s", stdin=b"text").out.startswith(hashlib.blake2s(b"text").hexdigest().encode())
    assert run("selftest chacha20 blake2s --device cpu").out.endswith(b"All 2 self-tests passed.\n")
