"""Our header parser and writer, against the safetensors package."""

import json
import math
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lanecrypt._models.safetensors import DTYPES, MAX_HEADER_SIZE, lay_out, looks_plain, read_header, write_header
from tensor_samples import safetensors_file

safetensors = pytest.importorskip("safetensors")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

ENTRY = {"dtype": "U16", "shape": [2], "data_offsets": [0, 4]}
ENTRY_TEXT = json.dumps(ENTRY).encode()
SAMPLE = (
    b'{"__metadata__":{"k":"v"},"b":{"dtype":"U8","shape":[1,2],"data_offsets":[4,6]},'
    b'"a":{"dtype":"F32","shape":[],"data_offsets":[0,4]},"c":{"dtype":"F4","shape":[0],"data_offsets":[6,6]}}'
)


def parse(file):
    return read_header(lambda span: file[span.start : span.stop], len(file))


def ours(file):
    header = parse(file)
    data = file[header.size :]
    return {name: (it.dtype, it.shape, data[it.span.start : it.span.stop]) for name, it in header.entries.items()}


def theirs(file):
    return {name: (it["dtype"], tuple(it["shape"]), bytes(it["data"])) for name, it in safetensors.deserialize(file)}


def assert_refused_or_agreed(file):
    try:
        found = ours(file)
    except ValueError:
        return
    assert found == theirs(file)


forms = st.tuples(st.sampled_from([*DTYPES]), st.lists(st.integers(0, 4), max_size=4).map(tuple)).filter(
    lambda form: math.prod(form[1]) * DTYPES[form[0]][1] % 8 == 0
)
names = st.text().filter(lambda name: name != "__metadata__")
values = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 5) | st.integers() | st.floats() | st.sampled_from([*DTYPES, ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*ENTRY]), inner),
    max_leaves=5,
)


@seeded
@given(st.dictionaries(names, forms, max_size=6), st.none() | st.dictionaries(st.text(), st.text(), max_size=3))
def test_what_we_write_is_read_alike(tensors, metadata):
    entries = lay_out(tensors)
    header = write_header(entries, metadata)
    file = header + bytes(i % 251 for i in range(sum(len(entry.span) for entry in entries.values())))
    assert looks_plain(file)
    assert len(header) % 8 == 0
    assert ours(file) == theirs(file)
    assert {name: found[:2] for name, found in theirs(file).items()} == tensors
    assert parse(file).metadata == (metadata or {})


@seeded
@given(st.sampled_from([*ENTRY, "other"]), values, values)
def test_any_json_is_refused_or_read_alike(field, value, metadata):
    assert_refused_or_agreed(safetensors_file({"a": ENTRY | {field: value}}, b"abcd"))
    assert_refused_or_agreed(safetensors_file({"a": ENTRY, "__metadata__": metadata}, b"abcd"))
    assert_refused_or_agreed(safetensors_file({"a": value}, b"abcd"))


@seeded
@given(st.integers(0, len(SAMPLE)), st.integers(0, 3), st.binary(max_size=2) | st.text('0146-e.,:"[]{} ', max_size=2))
def test_edited_text_is_refused_or_read_alike(at, removed, added):
    text = SAMPLE[:at] + (added if isinstance(added, bytes) else added.encode()) + SAMPLE[at + removed :]
    assert_refused_or_agreed(safetensors_file(text, b"abcdef"))


def test_a_file_of_any_other_length_is_refused():
    file = safetensors_file(SAMPLE, b"abcdef")
    assert ours(file) == theirs(file)
    for size in [*range(len(file)), len(file) + 1]:
        with pytest.raises(ValueError, match="safetensors"):
            parse((file + b"\0")[:size])


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (b"", "not a JSON object"),
        (b"[]", "not a JSON object"),
        (b'{"\xff":1}', "not a JSON object"),
        ("{}".encode("utf-16"), "not a JSON object"),
        (b'{"a":%s,"a":%s}' % (ENTRY_TEXT, ENTRY_TEXT), "not a JSON object"),
        (b'{"a":{"dtype":"U8","dtype":"U8"}}', "not a JSON object"),
        (b'{"__metadata__":{"k":"v","k":"v"}}', "not a JSON object"),
        (b'{"a":%s,}' % ENTRY_TEXT, "not a JSON object"),
        (b'{,"a":%s}' % ENTRY_TEXT, "not a JSON object"),
        (b'{"a":%s}{}' % ENTRY_TEXT, "not a JSON object"),
        (b'{"a":%s' % ENTRY_TEXT, "not a JSON object"),
        (b'{"a":{"dtype":"U16}}', "not a JSON object"),
        (b'{"a":NaN}', "not a JSON object"),
        (b'{"a":' + b"[" * 10_000 + b"]" * 10_000 + b"}", "not a JSON object"),
        (b'{"a":' + b"[" * 100_000, "over 65536 parts"),
        (b'{"a":' + b"9" * 100_000 + b"}", "not a JSON object"),
        ({"\ud800": ENTRY}, "no UTF-8"),
        ({"a": ENTRY, "__metadata__": {"k": 1}}, "metadata"),
        ({"a": ENTRY, "__metadata__": {"k": "\udfff"}}, "metadata"),
        ({"a": [1]}, "'a' is not described"),
        ({"a": ENTRY | {"dtype": ["U16"]}}, "no known dtype"),
        ({"a": ENTRY | {"dtype": "u16"}}, "no known dtype"),
        ({"a": ENTRY | {"shape": [True, 2]}}, "needs a shape"),
        ({"a": ENTRY | {"shape": [2.0]}}, "needs a shape"),
        ({"a": ENTRY | {"shape": [-1, -2]}}, "needs a shape"),
        ({"a": ENTRY | {"shape": [1] * 64 + [2]}}, "at most 64"),
        ({"a": ENTRY | {"shape": [2**62, 2**62, 0]}}, "over the limit"),
        ({"a": ENTRY | {"shape": [3]}}, "disagree"),
        ({"a": ENTRY | {"dtype": "F4", "shape": [9]}}, "whole byte"),
        ({"a": ENTRY | {"data_offsets": [4, 0]}}, "disagree"),
        ({"a": ENTRY | {"data_offsets": [0]}}, "two whole numbers"),
        ({"a": ENTRY | {"data_offsets": [1, 5]}}, "gap"),
        ({"a": ENTRY, "b": ENTRY}, "overlaps"),
        ({"a": ENTRY | {"shape": [2**40], "data_offsets": [0, 2**41]}}, "but 4 follow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(header, message):
    with pytest.raises(ValueError, match=message):
        parse(safetensors_file(header, b"abcd"))


def test_the_size_limit_is_exact_and_nothing_past_it_is_read():
    assert parse(safetensors_file(b"{}".ljust(MAX_HEADER_SIZE))).entries == {}

    def read(span):
        assert span == range(8)
        return (MAX_HEADER_SIZE + 1).to_bytes(8, "little")

    with pytest.raises(ValueError, match="over the limit"):
        read_header(read, 2**40)


def test_the_limit_is_that_of_the_safetensors_package():
    assert theirs(safetensors_file(b"{}".ljust(MAX_HEADER_SIZE))) == {}
    with pytest.raises(safetensors.SafetensorError):
        theirs(safetensors_file(b"{}".ljust(MAX_HEADER_SIZE + 1)))


def test_a_header_may_be_far_larger_than_any_one_value_of_many_parts():
    tensors = {f'{i} "[{{,\\': ("U8", (0,)) for i in range(20_000)}
    metadata = {"long": "[,{" * (6 << 20)} | {str(i): "" for i in range(70_000)}
    file = write_header(lay_out(tensors), metadata)
    assert parse(file).metadata == metadata and ours(file) == theirs(file)


@pytest.mark.parametrize("filler", [b"[[[[[[[[]]]]]]]],", b"{},", b"4611686018427387904,", b'"ab",'])
@pytest.mark.parametrize("place", [b'{"a":%s}', b'{"a":{"shape":%s}}', b'{"__metadata__":{"k":%s}}'])
def test_a_value_of_very_many_parts_is_refused_before_it_takes_memory(filler, place):
    file = safetensors_file(place % (b"[" + filler * ((4 << 20) // len(filler)) + b"0]"))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="over 65536 parts"):
            parse(file)
        assert tracemalloc.get_traced_memory()[1] < 3 * len(file)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "rest",
    [b"[-0,4]", b'[0,4],"\\ud800":0', b'[0,4],"x":1e999', b'[0,4],"x":' + b"[" * 200 + b"]" * 200],
    ids=["minus zero", "surrogate", "huge number", "deep"],
)
def test_oddities_that_fuzzing_found_change_nothing(rest):
    """The safetensors package refuses these, but they are JSON and have one meaning."""
    file = safetensors_file(b'{"a":{"dtype":"U16","shape":[2],"data_offsets":%s}}' % rest, b"abcd")
    assert ours(file) == {"a": ("U16", (2,), b"abcd")}
