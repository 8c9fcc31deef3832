"""Sizes and offsets past 2 and 4 GiB. A test takes up to 9 GiB of memory, so they all go to one worker."""

import hashlib
import subprocess

import numpy as np
import pytest
from Crypto.Cipher import AES, ChaCha20_Poly1305

import lanecrypt as lc
import real_age
import references
from lanecrypt import hazmat
from real_age import ALICE
from samples import arguments, listed, matrix, noise

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("huge")]

GIB, STEP = 1 << 30, 1 << 26


def long_message(size):
    """Its period is odd, so an offset that wraps at a power of two reads other bytes."""
    return np.tile(np.frombuffer(noise(1_000_003), np.uint8), size // 1_000_003 + 1)[:size]


class Host:
    device = "cpu"
    put = get = staticmethod(np.asarray)


class Streamed(Host):
    device = "cuda"


class Resident:
    device = None

    @staticmethod
    def put(array):
        return pytest.importorskip("cupy").asarray(array)

    @staticmethod
    def get(array):
        return array.get()


@pytest.fixture(params=[Host, Streamed, Resident], ids=["cpu", "cuda-streamed", "cuda-resident"])
def place(request):
    if request.param is not Host:
        request.getfixturevalue("cuda")
    return request.param


def steps(array):
    return (memoryview(array[at : at + STEP]) for at in range(0, len(array), STEP))


def checksum(pieces):
    state = hashlib.sha256()
    for piece in pieces:
        state.update(piece)
    return state.digest()


def test_blake3_over_4_gib(place):
    message = long_message(4 * GIB + 4321)
    expected = references.digest(memoryview(message), "blake3")
    assert lc.digest(place.put(message), "blake3", device=place.device) == expected


def test_parsha_over_4_gib(place):
    """No reference is fast enough, but a hasher's updates have no large offset."""
    message, hasher = long_message(4 * GIB + 4321), lc.hasher("parsha256", device="cpu")
    for piece in steps(message):
        hasher.update(piece)
    assert lc.digest(place.put(message), "parsha256", device=place.device) == hasher.digest()


@pytest.mark.parametrize("device", ["cpu-own"], indirect=True)
@pytest.mark.parametrize("name", ["md5", "sha256", "sha512"])
def test_our_own_chain_over_4_gib(device, name):
    message = long_message(4 * GIB + 4321)
    assert lc.digest(message, name, device=device) == hashlib.new(name, message).digest()


def test_ctr_in_place_over_4_gib(place):
    message, options = long_message(4 * GIB + 4321), arguments("aes-128-ctr")
    reference = AES.new(options["key"], AES.MODE_CTR, nonce=b"", initial_value=options["iv"])
    expected, data = checksum(map(reference.encrypt, steps(message))), place.put(message)
    hazmat.encrypt(data, "aes-128-ctr", out=data, device=place.device, **options)
    assert checksum(steps(place.get(data))) == expected


@pytest.mark.parametrize("name", ["aes-128-cbc", "des-cbc"])
def test_cbc_decryption_in_place_over_4_gib(place, name):
    sealed, options = long_message(4 * GIB + 4096), arguments(name)
    starts, size = [4096, 2 * GIB - 2048, 4 * GIB - 2048, 4 * GIB], len(options["iv"])
    windows, data = [sealed[at - size : at + 4096].tobytes() for at in starts], place.put(sealed)
    hazmat.decrypt(data, name, out=data, device=place.device, **options)
    for at, window in zip(starts, windows, strict=True):
        plain = place.get(data[at : at + 4096]).tobytes()
        assert references.encrypt(plain, name, options["key"], window[:size]) == window[size:]


def test_one_gcm_message_over_2_gib(place):
    message, options = long_message(2 * GIB + 4321), arguments("aes-256-gcm")
    reference = AES.new(options["key"], AES.MODE_GCM, nonce=options["iv"]).update(options["aad"])
    body, plain = checksum(map(reference.encrypt, steps(message))), checksum(steps(message))
    data = place.put(message)
    sealed = hazmat.encrypt(data, "aes-256-gcm", device=place.device, **options)
    assert checksum(steps(place.get(sealed[:-16]))) == body
    assert place.get(sealed[-16:]).tobytes() == reference.digest()
    data.fill(0)
    hazmat.decrypt(sealed, "aes-256-gcm", out=data, device=place.device, **options)
    assert checksum(steps(place.get(data))) == plain


def test_cobblestone_over_4_gib(place):
    from cryptography.cobblestone import Cobblestone256Decryptor

    key, data = noise(32), long_message(4 * GIB + 4321)
    expected, data = checksum(steps(data)), place.put(data)
    sealed, reference = lc.encrypt(data, key, device=place.device), Cobblestone256Decryptor(key, b"")

    def opened():
        yield from map(reference.update, steps(place.get(sealed)))
        yield reference.finalize()

    assert checksum(opened()) == expected
    data.fill(0)
    lc.decrypt(sealed, key, out=data, device=place.device)
    assert checksum(steps(place.get(data))) == expected


def test_one_chacha20_poly1305_message_over_4_gib(place):
    message, options = long_message(4 * GIB + 4321), arguments("chacha20-poly1305")
    (reference := ChaCha20_Poly1305.new(key=options["key"], nonce=options["iv"])).update(options["aad"])
    body = checksum(map(reference.encrypt, steps(message)))
    sealed = place.get(hazmat.encrypt(place.put(message), "chacha20-poly1305", device=place.device, **options))
    assert checksum(steps(sealed[:-16])) == body and sealed[-16:].tobytes() == reference.digest()


def test_age_over_4_gib(place, tmp_path):
    data = long_message(4 * GIB + 4321)
    expected, data = checksum(steps(data)), place.put(data)
    sealed = lc.encrypt(data, ALICE, device=place.device)
    (tmp_path / "identity").write_text(ALICE.export())
    command = ["bash", "-c", '"$0" -d -i "$1" | sha256sum', real_age.program(), tmp_path / "identity"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.writelines(steps(place.get(sealed)))
        assert process.communicate()[0].startswith(expected.hex().encode())
    data.fill(0)
    lc.decrypt(sealed, ALICE, out=data, device=place.device)
    assert checksum(steps(place.get(data))) == expected


def test_rows_at_offsets_over_4_gib(place):
    data = long_message(4 * GIB + 50_000)
    offsets = np.arange(0, len(data), 4099)
    rows = lc.Ragged(place.put(data), place.put(offsets))
    digests = place.get(lc.digest_rows(rows, "sha256", device=place.device))
    sealed = lc.encrypt_rows(rows, noise(32), device=place.device)
    for i in 0, 2 * GIB // 4099, 4 * GIB // 4099, len(rows) - 1:
        message = data[offsets[i] : offsets[i + 1]].tobytes()
        start, stop = place.get(sealed.offsets[i : i + 2]).tolist()
        assert digests[i].tobytes() == references.digest(message, "sha256")
        assert references.open_row(place.get(sealed.data[start:stop]).tobytes(), noise(32)) == message


def test_over_4_gib_of_hex(place):
    distinct, repeats = matrix(1021, 3), 4 * GIB // (1021 * 64) + 1
    expected = b"".join(references.digests(listed(distinct), "sha256")).hex().encode()
    rows = place.put(np.tile(distinct, (repeats, 1)))
    result = place.get(lc.digest_rows(rows, "sha256", hex=True, device=place.device))
    assert result.nbytes > 4 * GIB
    assert all(part.tobytes() == expected for part in result.reshape(repeats, -1))
