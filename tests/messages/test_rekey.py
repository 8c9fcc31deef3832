"""`lc.rekey`."""

import io
import os
from itertools import product

import pytest

import lanecrypt as lc
import real_age
import references
from both_formats import KINDS
from lanecrypt._messages import formats
from paths import rarely_on_pocl
from pieces import use_pieces_of
from real_age import ALICE, BOB, CHUNK, EVE, QUICK
from samples import flipped, noise

DATA, KEY, OTHER = noise(7 * CHUNK + 5), noise(32), noise(32, 1)
PAIRS = [pytest.param(KINDS[a], KINDS[b], id=f"{a}-{b}") for a, b in product(["256", "alice"], ["128", "bob"])]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sealed"


@pytest.mark.parametrize(("old", "new"), PAIRS)
@rarely_on_pocl
def test_between_any_two_kinds_at_every_edge(old, new, path, device_name, monkeypatch):
    use_pieces_of(monkeypatch, 8)
    for size, reencrypt in product([0, 1, 16384, CHUNK, 2 * CHUNK, 2 * CHUNK + 1, 4 * CHUNK, len(DATA)], (False, True)):
        path.write_bytes(old.seal(DATA[:size]))
        lc.rekey(path, old.key, new.key, reencrypt=reencrypt, device=device_name)
        assert new.unseal(path.read_bytes()) == DATA[:size]
    with pytest.raises(lc.AuthenticationError):
        lc.decrypt(path.read_bytes(), old.key)


def test_between_recipients_only_the_header_is_new_unless_asked(path):
    path.write_bytes(sealed := real_age.seal(DATA, ALICE.recipient))
    for old, new in (ALICE, QUICK), (QUICK, [ALICE.recipient, BOB.recipient]):
        lc.rekey(path, old, new)
        assert path.read_bytes().endswith(sealed[168:])
    lc.rekey(path, BOB, BOB.recipient, reencrypt=True)
    assert sealed[168:184] not in path.read_bytes() and sealed[-32:] not in path.read_bytes()
    assert real_age.unseal(path.read_bytes(), BOB) == DATA


def test_armor_is_kept_unless_asked(path):
    path.write_bytes(real_age.seal(DATA, ALICE.recipient, armor=True))
    for armor, expected in (None, True), (False, False), (None, False), (True, True):
        lc.rekey(path, ALICE, ALICE, armor=armor)
        assert path.read_bytes().isascii() == expected and real_age.unseal(path.read_bytes(), ALICE) == DATA
    lc.rekey(path, ALICE, KEY)
    assert references.unseal(path.read_bytes(), KEY) == DATA


def test_the_context_is_that_of_whichever_side_has_one(path):
    path.write_bytes(references.seal(DATA, KEY, b"v1"))
    lc.rekey(path, KEY, OTHER, context="v1")
    lc.rekey(path, OTHER, OTHER, context="v1", new_context="v2")
    lc.rekey(path, OTHER, ALICE, context="v2")
    for options in {"context": "v2"}, {"new_context": "v2"}:
        with pytest.raises(ValueError, match="age has no context"):
            lc.rekey(path, ALICE, BOB, **options)
    lc.rekey(path, ALICE, KEY, context="v3")
    assert references.unseal(path.read_bytes(), KEY, b"v3") == DATA


@pytest.mark.parametrize(("old", "new"), PAIRS)
def test_a_wrong_key_or_damage_changes_nothing(old, new, path, monkeypatch):
    use_pieces_of(monkeypatch, 8)
    sealed, whole = old.seal(DATA), old.seal(DATA[: 2 * CHUNK])
    cases = [(sealed, EVE), (sealed, OTHER), (sealed[:-21], old.key), (sealed + b"\n", old.key), (b"", old.key)]
    cases += [(flipped(each, at), old.key) for each in (sealed, whole) for at in (30, 2 * CHUNK - 9, -1)]
    for data, key in cases:
        path.write_bytes(data)
        with pytest.raises(lc.AuthenticationError):
            lc.rekey(path, key, new.key)
        assert path.read_bytes() == data and os.listdir(path.parent) == [path.name]


def test_a_mistyped_context_changes_nothing(path):
    path.write_bytes(sealed := references.seal(DATA, KEY, b"backup 7"))
    with pytest.raises(lc.AuthenticationError, match="context"):
        lc.rekey(path, KEY, OTHER, context="backup 8")
    assert path.read_bytes() == sealed


@pytest.mark.parametrize(("old", "new"), PAIRS)
def test_only_ciphertext_is_written_and_an_interruption_changes_nothing(old, new, path, monkeypatch):
    def write(file, piece):
        written.append(bytes(piece.view()))
        if len(written) == 3:
            raise KeyboardInterrupt

    written = []
    use_pieces_of(monkeypatch, 8)
    monkeypatch.setattr(formats, "write_fully", write)
    path.write_bytes(sealed := old.seal(b"plaintext" * CHUNK))
    with pytest.raises(KeyboardInterrupt):
        lc.rekey(path, old.key, new.key)
    assert b"plaintext" not in b"".join(written)
    assert path.read_bytes() == sealed and os.listdir(path.parent) == [path.name]


def test_it_keeps_links_and_permissions_and_syncs_before_it_replaces(path, monkeypatch):
    path.write_bytes(sealed := lc.encrypt(DATA, KEY)), path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path)
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(path.read_bytes() == sealed))
    lc.rekey(link, KEY, ALICE)
    assert seen == [True, False] and link.is_symlink() and path.stat().st_mode & 0o777 == 0o640


def test_only_a_regular_file_can_be_replaced(path):
    os.mkfifo(path)
    with pytest.raises(ValueError, match="regular file"):
        lc.rekey(path, KEY, OTHER)
    for stream in io.BytesIO(), "/dev/stdin":
        with pytest.raises(TypeError, match="a path or a URL"):
            lc.rekey(stream, KEY, OTHER)
