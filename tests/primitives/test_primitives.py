"""Each primitive, run on plain ints, is a readable reference that agrees with other people's code."""

import hashlib
import struct

import pytest
from blake3 import blake3 as other_blake3
from Crypto.Cipher import AES, DES, ChaCha20
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lanecrypt._primitives import aes, blake3, chacha20, des, ghash, md5, poly1305, sha1, sha2, sha3
from samples import noise


def words(data, size, order):
    return [int.from_bytes(data[at : at + size], order) for at in range(0, len(data), size)]


def spell(values, size, order):
    return b"".join(value.to_bytes(size, order) for value in values)


@pytest.mark.parametrize("size", [0, 55, 56, 111, 112, 300])
@pytest.mark.parametrize(
    "algorithm", [md5.MD5, sha1.SHA1, sha2.SHA224, sha2.SHA256, sha2.SHA384, sha2.SHA512], ids=lambda each: each.name
)
def test_merkle_damgard_hashes(algorithm, size):
    word, block, order = algorithm.bits // 8, algorithm.block_size, "big" if algorithm.big_endian else "little"
    padded = noise(size) + b"\x80" + bytes(-(size + 1 + 2 * word) % block) + (8 * size).to_bytes(2 * word, order)
    state = algorithm.initial
    for at in range(0, len(padded), block):
        state = algorithm.compress(state, words(padded[at : at + block], word, order))
    assert spell(state, word, order)[: algorithm.digest_size] == hashlib.new(algorithm.name, noise(size)).digest()


@pytest.mark.parametrize("sponge", [sha3.SHA3_224, sha3.SHA3_256, sha3.SHA3_384, sha3.SHA3_512], ids=lambda x: x.name)
def test_sponges(sponge):
    rate = sponge.block_size
    for size in 0, rate - 1, rate, 300:
        padded, state = bytearray(noise(size) + b"\x06" + bytes(-(size + 1) % rate)), sponge.initial
        padded[-1] |= 0x80
        for at in range(0, len(padded), rate):
            state = sponge.absorb(state, words(padded[at : at + rate], 8, "little"))
        assert spell(state, 8, "little")[: sponge.digest_size] == hashlib.new(sponge.name, noise(size)).digest()


@pytest.mark.parametrize("key", [None, noise(32)], ids=["plain", "keyed"])
def test_blake3_on_two_chunks_and_their_parent(key):
    start, mode = (words(key, 4, "little"), blake3.KEYED_HASH) if key else (blake3.IV, 0)
    message, children = noise(1024 + 100), []
    for counter, chunk in enumerate((message[:1024], message[1024:])):
        value = start
        for at in range(0, len(chunk), 64):
            block = chunk[at : at + 64]
            flags = mode | blake3.CHUNK_START * (at == 0) | blake3.CHUNK_END * (at + 64 >= len(chunk))
            value = blake3.compress(value, words(block.ljust(64, b"\0"), 4, "little"), (counter, 0), len(block), flags)
        children += value
    root = blake3.compress(start, children, (0, 0), 64, mode | blake3.PARENT | blake3.ROOT)
    assert spell(root, 4, "little") == other_blake3(message, key=key).digest()


def round_keys(key):
    def substitute(column):
        return int.from_bytes(bytes(aes.sbox()[byte] for byte in column.to_bytes(4)))

    w = aes.expand_key(words(key, 4, "little"), substitute)
    return [w[i : i + 4] for i in range(0, len(w), 4)]


def shift_and_substitute(columns, box, direction):
    state = spell(columns, 4, "little")
    return words(bytes(box[state[(i + direction * 4 * (i % 4)) % 16]] for i in range(16)), 4, "little")


def xor(a, b):
    return [x ^ y for x, y in zip(a, b, strict=True)]


@pytest.mark.parametrize("key_size", [16, 24, 32])
def test_aes_in_both_directions(key_size):
    key, block = noise(key_size), noise(16, "block")
    first, *middle, last = round_keys(key)
    state = xor(words(block, 4, "little"), first)
    for round_key in middle:
        state = xor(map(aes.mix_column, shift_and_substitute(state, aes.sbox(), 1)), round_key)
    state = xor(shift_and_substitute(state, aes.sbox(), 1), last)
    assert spell(state, 4, "little") == AES.new(key, AES.MODE_ECB).encrypt(block)

    state = xor(words(block, 4, "little"), last)
    for round_key in middle[::-1]:
        state = map(aes.unmix_column, xor(shift_and_substitute(state, aes.inverse_sbox(), -1), round_key))
    state = xor(shift_and_substitute(state, aes.inverse_sbox(), -1), first)
    assert spell(state, 4, "little") == AES.new(key, AES.MODE_ECB).decrypt(block)


@pytest.mark.parametrize("ternary", [False, True])
def test_bitsliced_des_with_a_key_for_each_of_64_blocks(ternary):
    def transposed(rows):
        return [sum((row >> 63 - i & 1) << 63 - j for j, row in enumerate(rows)) for i in range(64)]

    keys, blocks = ([noise(8, (role, i)) for i in range(64)] for role in ("key", "block"))
    left, right = des.enter(transposed([*map(int.from_bytes, blocks)]))
    for subkey in des.subkeys(des.permute(transposed([*map(int.from_bytes, keys)]), des.PC1)):
        left, right = right, des.feistel(left, right, subkey.__getitem__, ternary)
    expected = [DES.new(key, DES.MODE_ECB).encrypt(block) for key, block in zip(keys, blocks, strict=True)]
    assert [block.to_bytes(8) for block in transposed(des.leave(right, left))] == expected


@pytest.mark.parametrize("seed", range(8))
def test_ghash_gives_the_tag_of_gcm(seed):
    def element(block):
        return words(block[::-1], 8, "little")

    key, nonce, aad = noise(16, seed), noise(12, seed), noise(64, seed) + b"\xff" * 16
    cipher = AES.new(key, AES.MODE_ECB)
    h, total, hashed = ghash.twist(element(cipher.encrypt(bytes(16)))), [0, 0], aad + struct.pack(">QQ", 640, 0)
    for at in range(0, len(hashed), 16):
        total = ghash.dot(xor(total, element(hashed[at : at + 16])), h)
    tag = spell(xor(total, element(cipher.encrypt(nonce + (1).to_bytes(4)))), 8, "little")[::-1]
    assert tag == AES.new(key, AES.MODE_GCM, nonce=nonce).update(aad).digest()


@pytest.mark.parametrize("counter", [0, 1, 2**32 - 2])
def test_a_block_of_chacha20(counter):
    key, nonce = noise(32), noise(12)
    state = chacha20.initial(words(key, 4, "little"), 0, words(nonce, 4, "little"))
    (other := ChaCha20.new(key=key, nonce=nonce)).seek(64 * counter)
    assert spell(chacha20.block(state, chacha20.head_start(state), counter), 4, "little") == other.encrypt(bytes(64))


P = 2**130 - 5
NEAR_THE_EDGES = st.one_of(
    st.integers(0, 2**133), *(st.integers(max(edge - 9, 0), edge + 9) for edge in (0, 2**128, P, 2 * P, 2**132))
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(NEAR_THE_EDGES, NEAR_THE_EDGES, st.integers(0, 2**128 - 1))
@example(P, 1, 0)
@example(P - 1, 1, 2**128 - 1)
def test_poly1305s_field_against_pythons_integers(a, b, s):
    field = poly1305.Field()
    x, y = (field.reduce(field.element(*words(n.to_bytes(24, "little"), 8, "little"))) for n in (a, b))
    for digits, value in (field.digits(field.multiply(x, y)), a * b), (words(a.to_bytes(20, "little"), 4, "little"), a):
        tag = poly1305.tag(digits, words(s.to_bytes(16, "little"), 4, "little"))
        assert int.from_bytes(spell(tag, 4, "little"), "little") == (value % P + s) % 2**128
