"""The parser of digest lists."""

import io
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lanecrypt._files.digest_lists import MAX_LINE, Listed, format_line, read_list

seeded = settings(derandomize=True, deadline=None, database=None)
HEX = b"0123456789abcdef" * 2
DIGEST = bytes.fromhex(HEX.decode())
TOKENS = [HEX, b"MD5", b"\xff\xfe", b"\xef\xbb\xbf", b") = ", *(bytes([byte]) for byte in b" \t*\\nr\n\r()=#\xff")]

digests, shapes = st.binary(min_size=16, max_size=16), st.sampled_from([{}, {"tag": True}, {"binary": True}])
soup = st.lists(st.sampled_from(TOKENS), min_size=1).map(b"".join)
names = soup | st.binary(min_size=1).filter(lambda name: 0 not in name)
texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1).map(str.encode)


def read(data):
    return [entry for _, entry in read_list(io.BytesIO(data), "md5", 16)]


@seeded
@given(st.lists(st.builds(Listed, names, digests)), shapes)
def test_any_name_comes_back(entries, shape):
    assert read(b"".join(format_line(entry, "md5", **shape) for entry in entries)) == entries


@seeded
@given(
    st.lists(st.builds(Listed, texts, digests)),
    shapes,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]),
    st.sampled_from(["\n", "\r\n", "\r\n \r\n# note\r\n"]),
)
def test_encodings_and_line_ends_change_nothing(entries, shape, encoding, end):
    text = end.join(format_line(entry, "md5", **shape)[:-1].decode() for entry in entries)
    assert read(text.encode(encoding)) == entries


@seeded
@given(st.binary() | soup | soup.map(lambda rest: b"\\" + HEX + b" " + rest))
def test_any_bytes_give_entries_that_can_be_written_again(data):
    for entry in filter(None, read(data)):
        assert entry.name and 0 not in entry.name
        assert read(format_line(entry, "md5")) == [entry]


def test_characters_and_lines_may_straddle_reads():
    entries = [Listed(("\U0001f511" * (i % 50 + 1)).encode(), DIGEST) for i in range(2000)]
    text = b"".join(format_line(entry, "md5") for entry in entries).decode()
    assert read(text.encode("utf-16")) == read(text.encode()) == entries


def test_joined_lists_each_have_a_byte_order_mark():
    for encoding in "utf-8-sig", "utf-16":
        assert read(f"{HEX.decode()}  a\r\n".encode(encoding) * 2) == [Listed(b"a", DIGEST)] * 2


@pytest.mark.parametrize("line", [HEX, HEX + b" ", HEX + b"  a\0b", b"\\" + HEX + b"  a\\", b"MD5 () = " + HEX])
def test_malformed_lines(line):
    assert read(line) == [None]


def test_the_limit():
    line = (HEX + b"  ").ljust(MAX_LINE, b"x")
    assert read(line + b"\n") == [Listed(line[34:], DIGEST)]
    with pytest.raises(ValueError, match="at most 131072 bytes"):
        read(line + b"x\n")
    with open("/dev/zero", "rb") as endless, pytest.raises(ValueError, match="at most"):
        next(read_list(endless, "md5", 16))


@pytest.mark.parametrize("filler", [b" ", b")", b") =", b") = " + HEX + b" ", b"\\", b"\r"])
def test_the_longest_lines_take_linear_time(filler):
    started = time.process_time()
    for start in b"", b"MD5 (", b"MD5 (a)", b"MD5 (a) =", b"\\" + HEX + b" ":
        assert not any(read((start + filler * MAX_LINE)[: MAX_LINE - 1] + b"\0"))
    assert time.process_time() - started < 2
