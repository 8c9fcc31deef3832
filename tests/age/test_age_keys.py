"""Recipients, identities, passphrases, and the files that hold them."""

import copy
import pickle
import traceback

import pytest

import lanecrypt as lc
import real_age
from lanecrypt import age
from lanecrypt._age import bech32
from real_age import ALICE, BOB, QUICK

SECRET, PUBLIC, KEY = ALICE.export(), str(ALICE.recipient), bytes(range(32))


def test_age_keygen_agrees_on_each_public_key():
    made = real_age.call(name="age-keygen").decode()
    assert f"# public key: {age.Identity(made.splitlines()[-1]).recipient}\n" in made
    assert real_age.call("-y", stdin=SECRET.encode(), name="age-keygen").decode() == PUBLIC + "\n"


def test_case_and_surrounding_space_are_free():
    assert age.Identity(f" {SECRET.lower()}\r\n").export() == SECRET
    assert {age.Recipient(f"{PUBLIC.upper()}\n"), pickle.loads(pickle.dumps(ALICE.recipient))} == {ALICE.recipient}


def test_any_one_mistake_is_noticed():
    for at in range(4, len(PUBLIC)):
        for wrong in "q" if PUBLIC[at] != "q" else "p", "", "b":
            with pytest.raises(ValueError):
                age.Recipient(PUBLIC[:at] + wrong + PUBLIC[at + 1 :])


@pytest.mark.parametrize(
    ("make", "text", "words"),
    [
        (age.Recipient, SECRET, "a secret key, and must not be shared"),
        (age.Identity, PUBLIC, "public and cannot decrypt"),
        (age.Identity, SECRET[:-1], "mistyped or cut short"),
        (age.Identity, SECRET[16:], "starts with AGE-SECRET-KEY-"),
        (age.Identity, SECRET.encode(), "not as bytes"),
        (age.Recipient, PUBLIC[:20] + "1" + PUBLIC[21:], "mistyped or cut short"),
        (age.Recipient, "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5", "an SSH key"),
        (age.Identity, "-----BEGIN OPENSSH PRIVATE KEY-----", "an SSH key"),
        (age.Recipient, bech32.encode("age1yubikey", bytes(33)), "plug-in"),
        (age.Identity, bech32.encode("age-plugin-yubikey-", bytes(9)).upper(), "plug-in"),
        (age.Passphrase, "", "empty"),
        (age.Passphrase, SECRET + "\ud800", "lone surrogate"),
        (lambda text: age.Passphrase(text, work_factor=31), SECRET, "from 1 to 30"),
        (lambda text: lc.decrypt(b"", text), SECRET, r"age.Identity\(text\)"),
        (lambda text: lc.decrypt(b"", [text]), SECRET, "not str"),
        (age.read_identities, SECRET, "looks like a key"),
        (age.read_identities, f"# created today\n{SECRET}\n", "looks like a key"),
        (lambda text: age.Passphrase(text, work_factor=23), SECRET, "at most 22"),
        (lc.Key.read, SECRET, "looks like a key"),
    ],
)
def test_an_error_names_the_cause_and_keeps_no_secret(make, text, words):
    with pytest.raises((ValueError, TypeError), match=words) as caught:
        make(text)
    ours = traceback.TracebackException(caught.type, caught.value, caught.tb.tb_next, capture_locals=True)
    shown = "".join(line for line in ours.format() if "test_age_keys" not in line)
    assert SECRET[20:40].lower() not in shown.lower()


def test_a_recipient_of_low_order_is_refused():
    with pytest.raises(ValueError, match="low order"):
        lc.encrypt(b"text", age.Recipient(bech32.encode("age", bytes(32))))
    with pytest.raises(ValueError, match="not a valid public key"):
        lc.encrypt(b"text", age.Recipient(bech32.encode("age1pq", bytes(1216))))


def test_secrets_are_neither_shown_nor_copied():
    assert f"{ALICE} {QUICK!r}" == f"<lanecrypt.age.Identity of {PUBLIC}> <lanecrypt.age.Passphrase>"
    assert len(repr(age.Identity.generate(post_quantum=True))) < 100
    for secret in ALICE, QUICK:
        for duplicate in pickle.dumps, copy.deepcopy:
            with pytest.raises(TypeError, match="cannot be pickled"):
                duplicate(secret)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(encoding, ending, tmp_path):
    def saved(*lines):
        (tmp_path / "file").write_bytes(ending.join(["# Zo\u00eb", "", *lines]).encode(encoding))
        return tmp_path / "file"

    assert [each.export() for each in age.read_identities(saved(SECRET, f" {BOB.export()} ", ""))] == [
        SECRET,
        BOB.export(),
    ]
    assert age.read_recipients(saved(PUBLIC)) == [ALICE.recipient]
    with pytest.raises(ValueError, match="file: on line 4, a recipient is wanted"):
        age.read_recipients(saved(PUBLIC, SECRET))
    with pytest.raises(ValueError, match="holds no identity"):
        age.read_identities(saved())


@pytest.mark.parametrize("form", ["binary", "ascii", "utf-16"])
def test_a_key_file_may_be_an_age_file(form, tmp_path):
    sealed, path = real_age.seal(KEY.hex().encode() + b"\n", ALICE.recipient, armor=form != "binary"), tmp_path / "key"
    path.write_bytes(sealed if form == "binary" else sealed.decode().encode(form))
    for identity in ALICE, [BOB, QUICK, ALICE], lambda: ALICE:
        assert lc.decrypt(lc.encrypt(b"text", lc.Key.read(path, identity=identity)), KEY) == b"text"
    with pytest.raises(ValueError, match="key: it is an age file, so it needs an identity"):
        lc.Key.read(path)
    with pytest.raises(lc.AuthenticationError, match="key: no identity matches"):
        lc.Key.read(path, identity=BOB)


def test_a_key_file_for_many_recipients_may_be_long_but_not_its_key(tmp_path):
    identities, path = [age.Identity.generate(True) for _ in range(50)], tmp_path / "key"
    path.write_bytes(lc.encrypt(KEY.hex().encode(), identities))
    assert path.stat().st_size > 65536 and repr(lc.Key.read(path, identity=identities[-1])).endswith("256 bits>")
    path.write_bytes(lc.encrypt(b"00" * 40_000, ALICE))
    with pytest.raises(ValueError, match="at most 65536 bytes"):
        lc.Key.read(path, identity=ALICE)


def test_an_identity_file_may_have_a_passphrase(tmp_path):
    (tmp_path / "file").write_bytes(lc.encrypt(SECRET.encode(), QUICK, armor=True))
    assert [each.export() for each in age.read_identities(tmp_path / "file", identity=QUICK)] == [SECRET]
