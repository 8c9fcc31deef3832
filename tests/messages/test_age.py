"""age v1 through the public calls: its authors' vectors, their program, and damage."""

import hashlib
import io
import zlib

import numpy as np
import pytest

import lanecrypt as lc
import real_age
from lanecrypt import age
from paths import CHACHA, on_back_ends, on_host_and_in, on_paths
from pieces import use_pieces_of
from real_age import ALICE, BOB, CHUNK, EVE, QUICK, STRIDE
from samples import flipped, noise

SIZES = [0, 1, 3000, 4097, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK, 5 * CHUNK + 777]
HEADER = 184

WORDS = {
    "no match": "no identity matches|passphrase is wrong|needs (an identity|its passphrase)|only for SSH",
    "HMAC failure": "MAC is wrong",
    "header failure": "age header|age file|work factor",
    "payload failure": "a chunk failed|no ciphertext is",
    "armor failure": "armor is damaged|not an age file",
}
"""What our error says for each kind of failure that a vector can expect."""


def read_vector(path):
    head, _, data = path.read_bytes().partition(b"\n\n")
    pairs = [line.split(": ", 1) for line in head.decode().splitlines()]
    kinds = {"identity": age.Identity, "passphrase": age.Passphrase}
    keys, fields = [kinds[name](value) for name, value in pairs if name in kinds], dict(pairs)
    return fields, keys or [EVE], zlib.decompress(data) if "compressed" in fields else data


def streamed(call, data, key, **options):
    call(io.BytesIO(data), sink := io.BytesIO(), key, **options)
    return sink.getvalue()


class Pipe:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


@on_paths([CHACHA], paths=["cpu", "cpu-own", "opencl", "cuda"])
def test_all_vectors_give_their_outcome(device, name, vectors):
    paths = sorted((vectors / "age").glob("[a-z]*"))
    assert len(paths) == 143
    for path in paths:
        (fields, keys, data), sink = read_vector(path), io.BytesIO()
        calls = [
            lambda: lc.decrypt(data, keys, device=device),  # noqa: B023
            lambda: lc.decrypt_stream(io.BytesIO(data), sink, keys, device=device) or sink.getvalue(),  # noqa: B023
            lambda: lc.open(io.BytesIO(data), keys, device=device).read(),  # noqa: B023
            lambda: lc.open(Pipe(data), keys, device=device).read(),  # noqa: B023
        ]
        for call in calls:
            if fields["expect"] == "success":
                assert hashlib.sha256(call()).hexdigest() == fields["payload"], path.name
            else:
                with pytest.raises(lc.AuthenticationError, match=WORDS[fields["expect"]]):
                    call(), pytest.fail(f"{path.name} was accepted")
        released = hashlib.sha256(sink.getvalue()).hexdigest()
        assert released == fields.get("payload", hashlib.sha256().hexdigest()), path.name


@on_paths([CHACHA])
def test_age_opens_ours_and_we_open_its(device, name):
    for size in SIZES:
        data = noise(size)
        assert real_age.unseal(lc.encrypt(data, ALICE.recipient, device=device), ALICE) == data
        assert lc.decrypt(real_age.seal(data, ALICE.recipient), ALICE, device=device) == data


@on_back_ends([CHACHA])
@pytest.mark.parametrize("armor", [False, True])
def test_streams_in_many_pieces_to_several_recipients(device, name, armor, monkeypatch, tmp_path):
    use_pieces_of(monkeypatch, 8)
    for size in 0, 47, 2 * CHUNK, 4 * CHUNK, 9 * CHUNK + 5:
        data, both = noise(size), [ALICE.recipient, BOB.recipient]
        assert real_age.unseal(streamed(lc.encrypt_stream, data, both, armor=armor, device=device), BOB) == data
        assert real_age.unseal(lc.encrypt(data, both, armor=armor, device=device), ALICE) == data
        (tmp_path / "sealed").write_bytes(sealed := real_age.seal(data, *both, armor=armor))
        assert streamed(lc.decrypt_stream, sealed, [EVE, BOB], device=device) == data
        assert lc.decrypt(sealed, BOB, device=device) == data
        lc.decrypt_stream(tmp_path / "sealed", tmp_path / "opened", ALICE, device=device)
        assert (tmp_path / "opened").read_bytes() == data


@on_host_and_in("cuda-torch", "cuda-cupy")
@pytest.mark.parametrize("armor", [False, True])
def test_arrays_stay_where_they_are_whatever_the_headers_size(device, library, armor):
    data, others = noise(3 * CHUNK + 11), [age.Identity.generate().recipient for _ in range(8)]
    given = library.put(np.frombuffer(data, np.uint8).copy())
    for count in range(2 if armor else 8):
        sealed = lc.encrypt(given, [*others[:count], ALICE.recipient], armor=armor, device=device)
        opened = lc.decrypt(sealed, ALICE, device=device)
        assert type(sealed) is type(opened) is type(given)
        assert real_age.unseal(library.get(sealed), ALICE) == library.get(opened).tobytes() == data


def test_post_quantum_keys_with_age():
    text = real_age.call("-pq", name="age-keygen", post_quantum=True).decode()
    theirs, ours, data = age.Identity(text.splitlines()[-1]), age.Identity.generate(post_quantum=True), noise(70_000)
    assert f"# public key: {theirs.recipient}\n" in text
    assert real_age.unseal(lc.encrypt(data, [theirs.recipient, ours.recipient]), ours) == data
    assert lc.decrypt(real_age.seal(data, theirs.recipient, ours.recipient), [ALICE, ours]) == data


def test_armor_of_every_length_is_what_age_writes():
    for size in range(50):
        ours, theirs = (
            lc.encrypt(bytes(size), ALICE, armor=True),
            real_age.seal(bytes(size), ALICE.recipient, armor=True),
        )
        assert [*map(len, ours.split(b"\n"))] == [*map(len, theirs.split(b"\n"))]
        assert lc.decrypt(ours, ALICE) == bytes(size)


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_armor_as_a_shell_or_an_editor_saves_it(encoding, ending):
    data = noise(900_000)
    saved = ("\n" + lc.encrypt(data, ALICE, armor=True).decode() + "\n").replace("\n", ending).encode(encoding)
    assert lc.decrypt(saved, ALICE) == streamed(lc.decrypt_stream, saved, ALICE) == data


@on_back_ends([CHACHA])
def test_any_damage_is_refused_and_releases_only_what_came_before(device, name, monkeypatch):
    use_pieces_of(monkeypatch, 8)
    data = noise(5 * CHUNK)
    sealed = real_age.seal(data, ALICE.recipient)
    header, chunks = sealed[:HEADER], [sealed[at : at + STRIDE] for at in range(HEADER, len(sealed), STRIDE)]
    cases = [(flipped(sealed, at), 0) for at in (0, 21, 40, 80, 130, HEADER - 1, HEADER)]
    cases += [(flipped(sealed, HEADER + i * STRIDE + at), i) for i in range(5) for at in (9, STRIDE - 1)]
    cases += [(sealed[: HEADER + i * STRIDE + extra], i) for i in range(5) for extra in (0, 3, 16, 17)]
    cases += [(sealed + extra, 5) for extra in (b"\n", bytes(16), chunks[-1])]
    cases += [(header + b"".join(chunks[i] for i in order), 1) for order in ([0, 2, 1, 3, 4], [0, 2, 3, 4], [0, 0])]
    for damaged, good in cases:
        out, sink = bytearray(7 * CHUNK), io.BytesIO()
        with pytest.raises(lc.AuthenticationError):
            lc.decrypt(damaged, ALICE, out=out, device=device)
        with pytest.raises(lc.AuthenticationError):
            lc.decrypt_stream(io.BytesIO(damaged), sink, ALICE, device=device)
        assert not any(out) and sink.getvalue() == data[: good * CHUNK]


def test_each_message_has_keys_of_its_own():
    one, other = (lc.encrypt(bytes(100), ALICE.recipient) for _ in range(2))
    assert one[32:75] != other[32:75] and one[168:184] != other[168:184] and one[184:] != other[184:]


def test_a_passphrase_is_utf8_and_records_its_cost():
    sealed = lc.encrypt(b"text", age.Passphrase("p\u00e4ss", work_factor=10))
    assert sealed.split(b"\n")[1].endswith(b" 10") and lc.decrypt(sealed, age.Passphrase(b"p\xc3\xa4ss")) == b"text"
    with pytest.raises(lc.AuthenticationError, match="passphrase is wrong"):
        lc.decrypt(sealed, QUICK)
    with pytest.raises(lc.AuthenticationError, match="work factor of 10; the limit is 9"):
        lc.decrypt(sealed, age.Passphrase("p\u00e4ss", max_work_factor=9))


@pytest.mark.parametrize(
    ("sealed", "key", "words"),
    [
        (lambda: lc.encrypt(b"", ALICE), bytes(32), "is an age file, so it needs an identity"),
        (lambda: lc.encrypt(b"", ALICE, armor=True), bytes(32), "is an age file, so it needs an identity"),
        (lambda: lc.encrypt(b"", ALICE), QUICK, "needs an identity"),
        (lambda: lc.encrypt(b"", ALICE), [BOB, EVE], "no identity matches"),
        (lambda: lc.encrypt(b"", QUICK), ALICE, "needs its passphrase"),
        (lambda: lc.encrypt(b"", bytes(32)), ALICE, "Cobblestone format, it needs its key"),
        (lambda: b"Salted__" + bytes(24), ALICE, "openssl enc"),
        (lambda: b"U2FsdGVkX1" + bytes(90), bytes(32), "openssl enc"),
        (lambda: lc.encrypt(b"", ALICE).replace(b"-> X25519", b"-> ssh-rsa"), ALICE, "only for SSH keys"),
        (lambda: lc.encrypt(b"", ALICE).replace(b"\n", b"\r\n"), ALICE, "copied as text"),
    ],
)
def test_a_key_of_the_wrong_kind_is_told_what_is_needed(sealed, key, words):
    with pytest.raises(lc.AuthenticationError, match=words):
        lc.decrypt(sealed(), key)
    with pytest.raises(lc.AuthenticationError, match=words):
        streamed(lc.decrypt_stream, sealed(), key)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: lc.encrypt(b"", ALICE, context="v1"), ValueError, "age has no context"),
        (lambda: lc.decrypt(b"", QUICK, context=b"v1"), ValueError, "age has no context"),
        (lambda: lc.encrypt(b"", bytes(32), armor=True), ValueError, "only age has armor"),
        (lambda: lc.encrypt(b"", []), ValueError, "is empty"),
        (lambda: lc.encrypt(b"", [QUICK, ALICE]), ValueError, "no other passphrase or recipient"),
        (lambda: lc.encrypt(b"", [ALICE, age.Identity.generate(True)]), ValueError, "cannot share a file"),
        (lambda: lc.encrypt(b"", [ALICE, bytes(32)]), TypeError, "not bytes"),
        (lambda: lc.encrypt(b"", str(ALICE.recipient)), TypeError, r"age.Recipient\(text\)"),
        (lambda: lc.decrypt(b"", ALICE.recipient), TypeError, "cannot decrypt"),
        (lambda: lc.encrypt_rows([b""], ALICE.recipient), TypeError, "whole messages and files"),
        (lambda: lc.hazmat.encrypt_rows([b""], "aes-256-ecb", [ALICE]), TypeError, "whole messages and files"),
        (lambda: lc.digest(b"", "blake3", key=QUICK), TypeError, "whole messages and files"),
    ],
)
def test_keys_that_make_no_sense(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_function_may_give_the_keys_and_is_asked_once():
    asked = []
    sealed = lc.encrypt(b"text", lambda: asked.append(1) or [ALICE.recipient, ALICE])
    assert len(sealed) == HEADER + 20 and lc.decrypt(sealed, lambda: asked.append(2) or ALICE) == b"text"
    assert asked == [1, 2]


@on_host_and_in("cuda-torch")
def test_tensor_files(device, library, tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy")
    tensors = {name: np.frombuffer(noise(size), np.int16).copy() for name, size in (("a", 300_000), ("b", 10))}
    path, placed = tmp_path / "sealed", {name: library.put(each) for name, each in tensors.items()}
    to = {} if isinstance(placed["a"], np.ndarray) else {"framework": "torch", "to": "cuda"}
    lc.save_tensors(placed, path, [ALICE.recipient, BOB.recipient], metadata={"k": "v"}, device=device)
    plain = real_age.unseal(path.read_bytes(), BOB)
    assert lc.fingerprint(safetensors.load(plain)) == lc.fingerprint(tensors)
    for armor in False, True:
        path.write_bytes(real_age.seal(plain, ALICE.recipient, armor=armor))
        assert lc.fingerprint(lc.load_tensors(path, ALICE, device=device, **to)) == lc.fingerprint(tensors)
        assert lc.load_tensors(path, ALICE, names=["b"], device=device)["b"].tobytes() == tensors["b"].tobytes()
        assert lc.load_metadata(path, ALICE) == {"k": "v"}
    with pytest.raises(lc.AuthenticationError):
        lc.load_tensors(io.BytesIO(lc.encrypt(plain, ALICE)[: HEADER + 4 * STRIDE]), ALICE, names=["b"], device=device)
