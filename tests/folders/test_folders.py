"""Encrypted folders: `encrypt_folder`, `decrypt_folder`, `rekey`, and the same commands."""

import os
import shutil
from pathlib import Path

import pytest

import commands
import lanecrypt as lc
import real_age
import references
from folder_samples import FILES, read_folder, sealed_folder, unsealed_folder, write_folder
from lanecrypt._age.wrapping import Scrypt
from lanecrypt._folders import copying
from paths import rarely_on_pocl
from pieces import use_pieces_of
from real_age import ALICE, BOB, EVE, QUICK
from samples import flipped

run = commands.run
KEY, OTHER = bytes(range(32)), bytes(16)
SEALED, A, B = Path("sealed"), Path("sealed/encrypted/shards/a.bin"), Path("sealed/encrypted/shards/b.bin")


@pytest.fixture(autouse=True)
def plain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_folder("plain")


def opened(key, folder=SEALED, **options):
    shutil.rmtree("out", ignore_errors=True)
    lc.decrypt_folder(folder, "out", key, **options)
    return read_folder("out")


@rarely_on_pocl
def test_cryptography_opens_ours_and_we_open_its(device_name, monkeypatch):
    use_pieces_of(monkeypatch, 2)
    lc.encrypt_folder("plain", SEALED, KEY, context="v1", device=device_name)
    text = references.unseal((SEALED / "lanecrypt.key").read_bytes(), KEY, b"lanecrypt.key:v1")
    assert unsealed_folder(SEALED, bytes.fromhex(text.decode())) == FILES
    assert opened(KEY, sealed_folder("theirs", KEY, FILES), device=device_name) == FILES


def test_age_opens_the_key_file_for_each_recipient():
    lc.encrypt_folder("plain", SEALED, [ALICE.recipient, BOB.recipient])
    for identity in ALICE, BOB:
        text = real_age.unseal((SEALED / "lanecrypt.key").read_bytes(), identity)
        assert unsealed_folder(SEALED, bytes.fromhex(text.decode())) == FILES == opened(identity)
    with pytest.raises(lc.AuthenticationError, match=r"lanecrypt\.key: "):
        opened(EVE)


def test_links_are_followed_and_modes_and_empty_folders_kept(plain):
    write_folder("blobs", {"1": b"one", "more/2": b"two"})
    (snapshot := Path("snapshots/abc")).mkdir(parents=True)
    (snapshot / "file").symlink_to("../../blobs/1")
    (snapshot / "folder").symlink_to("../../blobs/more")
    (snapshot / "nothing/here").mkdir(parents=True)
    Path("blobs/1").chmod(0o755)
    lc.encrypt_folder(snapshot, SEALED, QUICK)
    assert opened(QUICK) == {"file": b"one", "folder/2": b"two"}
    assert Path("out/nothing/here").is_dir() and not Path("out/file").is_symlink()
    assert [bool(Path("out", name).stat().st_mode & 0o100) for name in ("file", "folder/2")] == [True, False]


def test_an_encrypted_folder_that_is_made_of_links_opens():
    lc.encrypt_folder("plain", "blobs", KEY)
    shutil.copytree("blobs", SEALED, copy_function=lambda source, link: os.symlink(os.path.abspath(source), link))
    write_folder(SEALED, {".gitattributes": b"", "encrypted/.DS_Store": b"", ".cache/huggingface/x": b"", "._a": b""})
    assert opened(KEY) == FILES


def test_an_empty_folder_and_one_that_is_already_encrypted():
    Path("empty").mkdir()
    lc.encrypt_folder("empty", "once", KEY)
    lc.encrypt_folder("once", SEALED, OTHER)
    assert opened(OTHER) == read_folder("once") and opened(KEY, "once") == {}


def taken_from(other, name):
    return lambda: shutil.copy(Path(other, name), SEALED / name)


def swapped():
    first, second = A.read_bytes(), B.read_bytes()
    A.write_bytes(second), B.write_bytes(first)


def with_the_same_data_key():
    """As if a writer had kept the data key from one version to the next."""
    key = bytes.fromhex(references.unseal((SEALED / "lanecrypt.key").read_bytes(), KEY, b"lanecrypt.key:").decode())
    A.write_bytes(references.seal(bytes(100_000), key, b"encrypted:shards/a.bin"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (A.unlink, "a.bin is missing"),
        (lambda: shutil.copy(A, SEALED / "encrypted/c.bin"), "c.bin was added"),
        (lambda: shutil.copy(A, SEALED / "notes"), "notes was added"),
        (lambda: A.rename(A.with_name("z.bin")), "a.bin is missing; encrypted/shards/z.bin was added"),
        (swapped, "a.bin: it was changed, or swapped"),
        (taken_from("other", "encrypted/shards/a.bin"), "a.bin: .* another version"),
        (with_the_same_data_key, "a.bin: .* another version"),
        (taken_from("other", "lanecrypt.manifest"), "lanecrypt.manifest: .* different folders"),
        (taken_from("other", "lanecrypt.key"), "lanecrypt.key come from different folders"),
        ((SEALED / "lanecrypt.key").unlink, "lanecrypt.key is missing"),
        ((SEALED / "lanecrypt.manifest").unlink, "lanecrypt.manifest is missing"),
        (lambda: A.write_bytes(flipped(A.read_bytes(), 40_000)), "a.bin: a chunk failed"),
        (lambda: A.write_bytes(flipped(A.read_bytes(), 30)), "a.bin: the key or the context"),
        (lambda: A.write_bytes(A.read_bytes()[:-1]), "a.bin has 100167 bytes and not 100168"),
    ],
    ids=range(14),
)
def test_any_change_is_an_error_that_names_the_file_and_leaves_no_output(change, words):
    lc.encrypt_folder("plain", SEALED, KEY), lc.encrypt_folder("plain", "other", KEY)
    change()
    with pytest.raises(lc.AuthenticationError, match=words):
        opened(KEY)
    assert sorted(os.listdir()) == ["other", "plain", "sealed"]


def test_one_file_opens_without_the_rest():
    lc.encrypt_folder("plain", SEALED, KEY)
    A.write_bytes(bytes(A.stat().st_size))
    assert opened(KEY, names=["shards/b.bin"]) == {"shards/b.bin": FILES["shards/b.bin"]}
    with pytest.raises(ValueError, match="no file 'b'"):
        opened(KEY, names=["b"])


def listing(name, where="files"):
    entry = {"salt": "0" * 48, "size": 0, "executable": False} if where == "files" else True
    return lambda manifest: manifest | {where: {name: entry}}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        *((listing(name), "does not stay inside") for name in ("../x", "a/../../x", "/x", "", "a//b", ".", "a\0")),
        (listing("../x", "empty_folders"), "does not stay inside"),
        (lambda manifest: manifest | {"version": 2}, "version 2"),
        (lambda manifest: manifest | {"files": []}, "does not list"),
        (lambda manifest: manifest | {"files": {"a": {"size": 1}}}, "salt and the size of 'a'"),
    ],
    ids=range(11),
)
def test_a_manifest_that_decrypts_is_still_checked(change, words):
    with pytest.raises(ValueError, match=words):
        opened(KEY, sealed_folder(SEALED, KEY, {}, change))
    assert sorted(os.listdir()) == ["plain", "sealed"]


def test_a_message_under_the_same_key_is_not_a_key_file():
    lc.encrypt_folder("plain", SEALED, KEY)
    text = references.unseal((SEALED / "lanecrypt.key").read_bytes(), KEY, b"lanecrypt.key:")
    (SEALED / "lanecrypt.key").write_bytes(lc.encrypt(text, KEY))
    with pytest.raises(lc.AuthenticationError, match="the key or the context is wrong"):
        opened(KEY)


@pytest.mark.parametrize(
    ("prepare", "source", "target", "kind", "words"),
    [
        (int, "absent", "sealed", FileNotFoundError, "absent"),
        (int, "", "sealed", FileNotFoundError, "No such"),
        (int, "plain/empty", "sealed", NotADirectoryError, "plain/empty"),
        (int, "plain", "plain/inner", ValueError, "lies inside it"),
        (int, "plain/shards", "plain", FileExistsError, "not an empty folder"),
        (int, "plain/shards", "plain/empty", FileExistsError, "not an empty folder"),
        (int, "plain", "absent/sealed", FileNotFoundError, "absent/sealed"),
        (int, "plain", b"sealed", TypeError, "target must be a path"),
        (lambda: os.symlink("gone", "plain/link"), "plain", "sealed", FileNotFoundError, "link to nothing.*plain/link"),
        (lambda: os.symlink("..", "plain/shards/up"), "plain", "sealed", ValueError, "up is a link to a folder that"),
        (lambda: os.mkfifo("plain/pipe"), "plain", "sealed", ValueError, "pipe is a pipe"),
        (lambda: Path("plain/\udcff").touch(), "plain", "sealed", ValueError, "not UTF-8"),
    ],
    ids=range(12),
)
def test_bad_sources_and_targets_lose_nothing(prepare, source, target, kind, words):
    prepare()
    with pytest.raises(kind, match=words):
        lc.encrypt_folder(source, target, KEY)
    assert os.listdir() == ["plain"] and read_folder("plain").items() >= FILES.items()


def test_a_plain_folder_is_called_so():
    with pytest.raises(IsADirectoryError, match="so it is not encrypted"):
        opened(KEY, "plain/shards")


def test_the_output_appears_only_when_complete_and_keeps_an_empty_folders_mode(monkeypatch):
    SEALED.mkdir(0o700)
    seen, pipe = [], copying.pipe
    monkeypatch.setattr(copying, "pipe", lambda *ends: (seen.append(os.listdir(SEALED)), pipe(*ends)))
    lc.encrypt_folder("plain", SEALED, KEY)
    assert seen == [[]] * len(FILES) and opened(KEY) == FILES and SEALED.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("size", [10, 200_000])
def test_a_file_that_changes_size_meanwhile_is_an_error(size, monkeypatch):
    pipe = copying.pipe
    monkeypatch.setattr(copying, "pipe", lambda *ends: (os.truncate("plain/shards/a.bin", size), pipe(*ends)))
    with pytest.raises(lc.Error, match=r"plain/shards/a\.bin: "):
        lc.encrypt_folder("plain", SEALED, KEY)
    assert os.listdir() == ["plain"]


def test_rekey_rewrites_only_the_key_file_between_any_kinds_of_key():
    lc.encrypt_folder("plain", SEALED, KEY, context="v1")
    before, old, context = read_folder(SEALED), KEY, "v1"
    for new, new_context in (OTHER, "v2"), ([ALICE, BOB], ""), (BOB, ""), (QUICK, ""), (KEY, "v3"):
        lc.rekey(SEALED, old, new, context=context, new_context=new_context)
        assert {name for name, _ in before.items() ^ read_folder(SEALED).items()} == {"lanecrypt.key"}
        assert opened(new, context=new_context) == FILES
        old, context = new, new_context
    for wrong, context in (ALICE, ""), (KEY, "v1"):
        with pytest.raises(lc.AuthenticationError):
            lc.rekey(SEALED, wrong, EVE, context=context)


@pytest.mark.parametrize("reencrypt", [False, True])
def test_rekey_opens_the_key_file_once_and_keeps_its_armor(reencrypt, monkeypatch):
    lc.encrypt_folder("plain", SEALED, KEY)
    lc.rekey(SEALED, KEY, QUICK, armor=True)
    calls, unwrap = [], Scrypt.unwrap
    monkeypatch.setattr(Scrypt, "unwrap", lambda *given: calls.append(1) or unwrap(*given))
    lc.rekey(SEALED, QUICK, ALICE, reencrypt=reencrypt)
    assert len(calls) == 1 and (SEALED / "lanecrypt.key").read_bytes().startswith(b"-----BEGIN")
    assert opened(ALICE) == FILES


def test_reencrypting_locks_out_an_old_key_file():
    Path("plain/void").mkdir()
    lc.encrypt_folder("plain", SEALED, [ALICE, BOB])
    kept = (SEALED / "lanecrypt.key").read_bytes()
    lc.rekey(SEALED, ALICE, ALICE, reencrypt=True, armor=True)
    assert opened(ALICE) == FILES and Path("out/void").is_dir() and sorted(os.listdir()) == ["out", "plain", "sealed"]
    assert (SEALED / "lanecrypt.key").read_bytes().startswith(b"-----BEGIN")
    (SEALED / "lanecrypt.key").write_bytes(kept)
    with pytest.raises(lc.AuthenticationError, match="different folders or versions"):
        opened(BOB)


@pytest.mark.parametrize("fault", ["damage", "git", "rename"])
def test_a_failure_to_reencrypt_changes_nothing(fault, monkeypatch):
    lc.encrypt_folder("plain", SEALED, KEY)
    if fault == "damage":
        A.write_bytes(flipped(A.read_bytes(), 40_000))
    elif fault == "git":
        write_folder(SEALED, {".git/HEAD": b""})
    before, rename, calls = read_folder(SEALED), Path.rename, iter([0, fault == "rename", 0])
    monkeypatch.setattr(Path, "rename", lambda old, new: rename(old, new / "absent/x" if next(calls) else new))
    with pytest.raises({"damage": lc.AuthenticationError, "git": ValueError, "rename": OSError}[fault]):
        lc.rekey(SEALED, KEY, OTHER, reencrypt=True)
    assert read_folder(SEALED) == before and sorted(os.listdir()) == ["plain", "sealed"]


def test_the_old_folder_outlives_a_swap_whose_name_is_taken_meanwhile(monkeypatch):
    lc.encrypt_folder("plain", SEALED, KEY)
    before, rename = read_folder(SEALED), Path.rename
    monkeypatch.setattr(Path, "rename", lambda old, new: (rename(old, new), write_folder(SEALED, {"theirs": b""})))
    with pytest.raises(OSError, match="sealed"):
        lc.rekey(SEALED, KEY, OTHER, reencrypt=True)
    assert [*map(read_folder, Path().glob(".lanecrypt-*"))] == [before]


def test_the_commands(run):
    write_folder(".", {"key": KEY.hex().encode(), "alice": ALICE.export().encode()})
    assert run("encrypt --key-file key --context v1 --sync -o sealed/ plain/") == (0, b"", b"")
    assert opened(KEY, context="v1") == FILES
    assert run(f"rekey --key-file key --context v1 -r {ALICE.recipient} sealed") == (0, b"", b"")
    assert run("decrypt -i alice -o back sealed") == (0, b"", b"") and read_folder("back") == FILES
    assert run("decrypt -i alice -o back sealed").failed_with("back: it exists and is not an empty folder")
    assert run("decrypt -i alice sealed").failed_with("name it with -o")
    assert run("decrypt --key-file key -o more sealed").failed_with("leave out --key-file, and pass -i")
    assert run("encrypt -i alice -a -o more plain").failed_with("-a is for a single file")
    A.unlink()
    assert run("rekey -i alice --new-key-file key sealed").failed_with("a.bin is missing")
