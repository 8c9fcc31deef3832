"""`encrypt`, `decrypt` and `generate_key`."""

import pytest

import lanecrypt as lc
import references
from paths import BACK_ENDS, on_back_ends, on_paths
from samples import arguments, array_of, flipped, noise

VARIANTS = ["aes-128-gcm", "aes-256-gcm"]
HEADER, CHUNK, SEALED_CHUNK = 56, 16384, 16400


@on_paths(VARIANTS)
def test_cryptography_opens_what_we_write_and_the_reverse(device, name):
    key = arguments(name)["key"]
    edges = [count * CHUNK + extra for count in (1, 2, 33) for extra in (-16, -1, 0, 1)]
    for size in 0, 1, 15, 16, 17, 511, 512, 513, *edges:
        message, context = noise(size), noise(size % 7)
        sealed = lc.encrypt(message, key, context=context, device=device)
        assert len(sealed) == HEADER + size + 16 * (size // CHUNK + 1)
        assert references.unseal(sealed, key, context) == message, size
        assert lc.decrypt(references.seal(message, key, context), key, context=context, device=device) == message, size


@on_paths(VARIANTS, paths=["cpu-own", *BACK_ENDS])
def test_every_short_length(device, name):
    key = arguments(name)["key"]
    for message in map(noise, range(301)):
        sealed = lc.encrypt(message, key, device=device)
        assert references.unseal(sealed, key) == lc.decrypt(sealed, key, device=device) == message


@on_paths(VARIANTS)
def test_out_at_odd_addresses_gets_the_result_and_nothing_else(device, name):
    key, message, size = arguments(name)["key"], noise(CHUNK + 99), HEADER + SEALED_CHUNK + 99 + 16
    room = array_of(b"\xee" * (size + 128), 3)
    sealed = lc.encrypt(array_of(message, 1), key, out=room[64:], device=device)
    assert references.unseal(sealed.tobytes(), key) == message
    assert room.tobytes() == b"\xee" * 64 + sealed.tobytes() + b"\xee" * 64
    room = array_of(b"\xee" * (len(message) + 128), 5)
    assert lc.decrypt(sealed, key, out=room[64:], device=device).tobytes() == message
    assert room.tobytes() == b"\xee" * 64 + message + b"\xee" * 64


def damaged(sealed, other):
    """Ways to spoil three full chunks and a short one. `other` is the same message, sealed again."""
    header, (a, b, c, last) = (
        sealed[:HEADER],
        (sealed[at:][:SEALED_CHUNK] for at in range(HEADER, 50_000, SEALED_CHUNK)),
    )
    positions = 0, 23, 24, 55, 56, HEADER + CHUNK - 1, HEADER + CHUNK, HEADER + 2 * SEALED_CHUNK - 1, -17, -16, -1
    return {
        **{f"byte {at} changed": flipped(sealed, at, at % 8) for at in positions},
        **{f"cut to {size}": sealed[:size] for size in (0, 24, 55, 56, 71, 72, -1, -16, -len(last), 16 - len(last))},
        "chunks swapped": header + b + a + c + last,
        "chunk repeated": header + a + a + c + last,
        "chunk missing": header + a + c + last,
        "chunk from another message": other[: HEADER + SEALED_CHUNK] + b + c + last,
        "byte appended": sealed + b"\0",
        "last chunk appended": sealed + last,
    }


@on_paths(VARIANTS)
def test_any_damage_is_refused_and_releases_nothing(device, name):
    key, message = arguments(name)["key"], noise(3 * CHUNK + 100)
    sealed = references.seal(message, key)
    for what, given in damaged(sealed, references.seal(message, key)).items():
        out = bytearray(b"\xee" * (len(message) + 200))
        with pytest.raises(lc.AuthenticationError):
            lc.decrypt(given, key, out=out, device=device)
            pytest.fail(f"accepted: {what}")
        assert set(out) <= {0, 0xEE}, what
        assert len(given) != len(sealed) or not any(out[: len(message)]), what


@on_back_ends(["aes-256-gcm"])
def test_a_wrong_key_context_or_variant_is_refused(device, name):
    key = arguments(name)["key"]
    sealed = references.seal(b"secret", key, b"here")
    for wrong_key, context in (flipped(key, 31), b"here"), (key[:16], b"here"), (key, b""), (key, b"here\0"):
        out = bytearray(b"\xee" * 6)
        with pytest.raises(lc.AuthenticationError, match=r"key.*context"):
            lc.decrypt(sealed, wrong_key, context=context, out=out, device=device)
        assert not any(out)


def test_each_message_has_a_new_salt():
    key = lc.generate_key()
    assert len({lc.encrypt(b"same", key)[:24] for _ in range(100)}) == 100


def test_generate_key():
    assert [len(lc.generate_key()), len(lc.generate_key(128)), len(lc.generate_key(bits=256))] == [32, 16, 32]
    assert len({lc.generate_key() for _ in range(100)}) == 100
    assert type(lc.generate_key()) is bytes
