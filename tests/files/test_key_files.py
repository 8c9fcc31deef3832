"""The parser of key files."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lanecrypt._files.key_files import MAX_SIZE, parse_key
from lanecrypt._messages.key_files import read_key_file

seeded = settings(derandomize=True, deadline=None, database=None)
spaces = st.text(" \t\r\n\f\v\xa0")
SECRET = "5ec2e7" * 8


@seeded
@given(st.binary(min_size=1), spaces, spaces, st.booleans(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_key_is_read_however_it_was_saved(key, before, after, upper, encoding):
    assert parse_key((before + (key.hex().upper() if upper else key.hex()) + after).encode(encoding)) == key


@seeded
@given(st.binary() | st.text("0aF \n\0x\ufeff\uff11").map(str.encode))
def test_a_key_is_all_the_digits_of_its_file_or_an_error(data):
    try:
        key = parse_key(data)
    except ValueError as error:
        assert type(error) is ValueError
    else:
        assert key.hex().encode() == bytes(byte for byte in data.lower() if byte in b"0123456789abcdef")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" \n", "empty"),
        (SECRET + "0", "has 49"),
        (f"{SECRET}\n{SECRET}\n", "white space among them"),
        (f"0x{SECRET}", "only hex digits"),
        (f"{SECRET}\0\0", "only hex digits"),
        (SECRET + "\uff11\uff11", "only hex digits"),
        (SECRET.ljust(MAX_SIZE + 1), "at most 65536 bytes"),
    ],
    ids=range(7),
)
def test_errors_name_the_file_and_hide_its_contents(tmp_path, text, words):
    (path := tmp_path / "my.key").write_bytes(text.encode())
    with pytest.raises(ValueError, match=rf"my\.key: .*{words}") as caught:
        read_key_file(path)
    assert SECRET[:6] not in str(caught.value)


def test_the_limit():
    assert parse_key(b"ab".center(MAX_SIZE)) == b"\xab"
    with pytest.raises(ValueError, match="at most"):
        read_key_file("/dev/zero")


def test_a_key_given_in_place_of_a_name_is_not_shown():
    with pytest.raises(ValueError, match="looks like a key") as caught:
        read_key_file(SECRET)
    assert SECRET not in str(caught.value)
