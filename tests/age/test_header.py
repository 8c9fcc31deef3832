"""The parsers of age's header and armor: what they write they read, and whatever else comes is refused in one way."""

import io
import os
import random
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lanecrypt as lc
from lanecrypt import age
from lanecrypt._age import header
from lanecrypt._age.header import MOST_BYTES, MOST_STANZAS, Header, Stanza
from real_age import ALICE, BOB

FILE_KEY = bytes(range(16))
FIELDS = st.binary(min_size=1, max_size=9).map(lambda data: bytes(33 + byte % 94 for byte in data))
BODIES = st.one_of(st.binary(max_size=200), st.sampled_from([bytes(47), bytes(48), bytes(49), bytes(96)]))
STANZAS = st.lists(st.builds(Stanza, FIELDS, st.lists(FIELDS, max_size=3), BODIES), min_size=1, max_size=4)
seeded = settings(derandomize=True, max_examples=150, deadline=None)


@seeded
@given(STANZAS)
def test_what_is_written_is_read(stanzas):
    parsed = Header(header.write(stanzas, FILE_KEY))
    parsed.verify(FILE_KEY)
    assert parsed.stanzas == stanzas


def mutated(data, source):
    data, pieces = bytearray(data), [b"\n", b"\r", b" ", b"-> ", b"\n--- ", b"=", b"A" * 64, b"\0", b"\xff", b"0", b""]
    for _ in range(source.choice([1, 1, 2, 5])):
        at, size, elsewhere = (
            source.randrange(len(data) + 1),
            source.choice([0, 1, 1, 2, 44, 65]),
            source.randrange(300),
        )
        new = source.choice([source.choice(pieces), source.randbytes(size), data[elsewhere:][: source.randrange(99)]])
        data[at : at + size if source.random() < 0.97 else None] = new
    return bytes(data)


@seeded
@given(STANZAS, st.integers(0, 2**32))
def test_a_header_has_only_one_spelling(stanzas, seed):
    source, text = random.Random(seed), header.write(stanzas, FILE_KEY)
    for changed in (mutated(text, source) for _ in range(20)):
        try:
            parsed = Header(changed)
        except lc.AuthenticationError:
            continue
        assert header.write(parsed.stanzas, FILE_KEY)[:-44] == changed[:-44]


def outcome(call):
    try:
        return call()
    except lc.AuthenticationError:
        return None


def test_a_changed_file_is_refused_or_differs_only_in_white_space():
    """LANECRYPT_FUZZ_SECONDS makes it go on for so long, from a new seed."""
    seconds, plain = float(os.environ.get("LANECRYPT_FUZZ_SECONDS", 0)), b"the plaintext"
    quantum, passphrase = age.Identity.generate(True), age.Passphrase("a", work_factor=1, max_work_factor=5)
    files = [lc.encrypt(plain, key, armor=armor) for key in ([BOB, ALICE], quantum, passphrase) for armor in (0, 1)]
    source, keys, end, count = (
        random.Random(None if seconds else 0),
        [ALICE, quantum, passphrase],
        time.time() + seconds,
        0,
    )
    while (count := count + 1) < 1500 or time.time() < end:
        changed, sink = mutated(original := source.choice(files), source), io.BytesIO()
        whole = outcome(lambda: lc.decrypt(changed, keys, device="cpu"))  # noqa: B023
        flowing = outcome(lambda: lc.decrypt_stream(io.BytesIO(changed), sink, keys) or sink.getvalue())  # noqa: B023
        same = changed == original or (original.startswith(b"-") and changed.split() == original.split())
        assert whole == flowing and whole in (None, plain if same else None), changed
        assert sink.getvalue() in (b"", plain), changed
    print(f"{count} files")


class Endless(io.RawIOBase):
    def __init__(self, start, line):
        self.data, self.taken = io.BytesIO(start + line * (4 * MOST_BYTES // len(line))), 0

    def readinto(self, buffer):
        self.taken += (count := self.data.readinto(buffer))
        return count


@pytest.mark.parametrize("line", [b"A", b"\n", b"-> a\n\n", b"\n--", b"A" * 64 + b"\n", b"a "])
def test_a_header_with_no_end_is_refused_at_its_limit(line):
    source = Endless(b"age-encryption.org/v1\n-> ", line)
    with pytest.raises(lc.AuthenticationError, match="longer than 2 MiB"):
        lc.decrypt_stream(source, io.BytesIO(), ALICE)
    assert source.taken <= MOST_BYTES + 16


def test_the_most_recipients_work_and_one_more_is_refused_before_any_is_tried(monkeypatch):
    others = [age.Identity.generate().recipient for _ in range(MOST_STANZAS)]
    sealed = lc.encrypt(b"text", [*others[1:], ALICE])
    assert lc.decrypt(sealed, ALICE) == b"text"
    with pytest.raises(ValueError, match="at most 1024 recipients"):
        lc.encrypt(b"text", [*others, ALICE])
    monkeypatch.setattr(type(ALICE._pair), "unwrap", lambda *_: pytest.fail("a stanza was tried"))
    with pytest.raises(lc.AuthenticationError, match="more than 1024 recipients"):
        lc.decrypt(sealed.replace(b"-> ", b"-> a\n\n-> ", 1), ALICE)


def test_the_most_post_quantum_recipients_fit():
    stanza = age.Identity.generate(True).recipient._half.wrap(FILE_KEY)
    assert len(header.write([stanza] * MOST_STANZAS, FILE_KEY)) < MOST_BYTES
