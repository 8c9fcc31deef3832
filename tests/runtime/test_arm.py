"""The public calls on Arm's AES, PMULL and SHA-256 instructions and on plain NEON, under emulation."""

import pytest

import arm
import lanecrypt as lc
import references
import samples
from lanecrypt import hazmat
from lanecrypt._algorithms.chains import kernels as chains
from lanecrypt._algorithms.gcm import kernels as gcm
from lanecrypt._ir.trace import trace
from lanecrypt._primitives.sha2 import SHA256
from paths import CIPHERS, HASHES

pytestmark = pytest.mark.xdist_group("arm")


def some_of(names, sample):
    return pytest.mark.parametrize(
        "name", [pytest.param(name, marks=[] if name in sample.split() else pytest.mark.slow) for name in names]
    )


@pytest.fixture
def device():
    return arm.device()


def test_the_kernels_use_the_crypto_instructions(device):
    def source(*kernel):
        return device.print(trace(kernel[0], device.target, *kernel[1:]))[0]

    assert "aarch64.crypto.aese" in source(gcm.gcm_chunks, 16)
    assert "aarch64.neon.pmull64" in source(gcm.gcm_chunks, 16)
    assert "aarch64.crypto.sha256h2" in source(chains.chain, SHA256)


@some_of(HASHES, "sha1 sha256 hmac-sha224 sha512 sha3-256 blake3")
def test_hashes(device, name):
    key, messages = samples.hash_key(name), samples.messages_of([*range(131), None, 1025, 5000])
    if name == "parsha256":  # Each shape of message takes launches of its own.
        messages = messages[:66:13]
    assert lc.digest_rows(messages, name, key=key, device=device) == references.digests(messages, name, key)
    message = samples.noise(3001)
    assert lc.digest(message, name, key=key, device=device) == references.digest(message, name, key)


@some_of(CIPHERS, "aes-128-ctr aes-192-cbc aes-256-ecb aes-128-gcm chacha20-poly1305 des-ede3-ecb")
def test_one_message(device, name):
    options = samples.arguments(name) | samples.padding_for(name)
    for size in 5, 40_003:
        plain = samples.noise(size)
        sealed = references.encrypt(plain, name, **options)
        assert hazmat.encrypt(plain, name, **options, device=device) == sealed
        assert hazmat.decrypt(sealed, name, **options, device=device) == plain


@pytest.mark.parametrize("own_keys", [False, True])
@some_of(CIPHERS, "aes-192-cbc aes-256-gcm")
def test_rows(device, name, own_keys):
    plain = samples.messages_of([*range(50), None, 300])
    options = samples.row_arguments(name, len(plain), own_keys) | samples.padding_for(name)
    sealed = references.encrypt_rows(plain, name, **options)
    assert hazmat.encrypt_rows(plain, name, **options, device=device) == sealed
    assert hazmat.decrypt_rows(sealed, name, **options, device=device) == plain


def test_tokens(device):
    plain, key = samples.messages_of([*range(50), None]), samples.noise(64)
    tokens = lc.encrypt_rows(plain, key, deterministic=True, device=device)
    assert tokens == references.encrypt_rows(plain, "aes-256-siv", key)


def test_gcm_with_a_long_iv(device):
    plain, options = samples.noise(1000), samples.arguments("aes-128-gcm") | {"iv": samples.noise(61)}
    expected = references.encrypt(plain, "aes-128-gcm", **options)
    assert hazmat.encrypt(plain, "aes-128-gcm", **options, device=device) == expected


def test_cobblestone(device):
    plain, key = samples.noise(40_000), samples.noise(16)
    assert references.unseal(lc.encrypt(plain, key, device=device), key) == plain
    sealed = references.seal(plain, key)
    assert lc.decrypt(sealed, key, device=device) == plain
    with pytest.raises(lc.AuthenticationError):
        lc.decrypt(samples.flipped(sealed, 20_000), key, device=device)


@pytest.mark.slow
def test_an_arm_without_crypto_instructions(device):
    plain, options = samples.noise(1000), samples.arguments("aes-128-gcm")
    lesser = device.restricted(features=frozenset({"neon"}))
    assert lc.digest_rows([plain], "sha256", device=lesser) == references.digests([plain], "sha256")
    expected = references.encrypt(plain, "aes-128-gcm", **options)
    assert hazmat.encrypt(plain, "aes-128-gcm", **options, device=lesser) == expected
