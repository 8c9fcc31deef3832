"""`lanecrypt table` on Parquet files and folders."""

import base64
import datetime
import decimal
import hmac
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from lanecrypt._cli import main
from table_support import HMAC_KEYED, KEYED, as_bytes, hashed, keyed, opened, sealed, table_fixture  # noqa: F401

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

VALUES = ["secret-a", None, "", "403", "secret-é", "secret-a"]


def write(columns, name="in.parquet", **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), name, **{"compression": "none", **options})


def read(name="out.parquet"):
    return pq.ParquetFile(name).read()


@pytest.mark.parametrize(
    "kind",
    [
        pa.string(),
        pa.large_string(),
        pa.string_view(),
        pa.binary(),
        pa.large_binary(),
        pa.dictionary(pa.int8(), pa.string()),
    ],
    ids=str,
)
def test_each_action_on_each_type(table, kind):
    if kind == pa.string_view() and int(pa.__version__.split(".")[0]) < 21:
        pytest.skip("this pyarrow cannot write string views")
    column = pa.array(VALUES, kind)
    write({"a": column, "b": column, "c": column}, row_group_size=4)
    assert not table(f"in.parquet out.parquet --hash a --hmac b --encrypt c {KEYED} {HMAC_KEYED}")
    result = read().to_pydict()
    assert result["a"] == [hashed(value) for value in VALUES]
    assert result["b"] == [keyed(value) for value in VALUES]
    assert [opened(value) for value in result["c"]] == [as_bytes(value) for value in VALUES]
    assert result["c"][0] != result["c"][-1]
    assert b"secret" not in Path("out.parquet").read_bytes()
    table(f"out.parquet back.parquet --decrypt c {KEYED}")
    assert read("back.parquet")["c"].type == read("in.parquet")["c"].type
    assert read("back.parquet")["c"].to_pylist() == column.to_pylist()


def test_fixed_size_bytes_and_columns_of_nulls(table):
    write({"a": pa.array([b"\xff\0", None], pa.binary(2)), "b": pa.nulls(2)})
    table(f"in.parquet middle.parquet --encrypt a --hash b {KEYED}")
    table(f"middle.parquet out.parquet --decrypt a {KEYED}")
    assert read().to_pydict() == {"a": [b"\xff\0", None], "b": [None, None]}


@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_other_columns_and_the_codec_pass_through(table, codec):
    others = {
        "small": pa.array([1, None], pa.uint8()),
        "money": [decimal.Decimal("1.50"), None],
        "time": pa.array([1, 2], pa.timestamp("ns", "Europe/Paris")),
        "nested": [{"list": [1, None]}, None],
        "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int32())),
        "category": pa.array(["x", "y"]).dictionary_encode(),
    }
    write({"a": ["x", "y"], **others}, "in.bin", compression=codec.replace("uncompressed", "none"))
    table("in.bin out.bin --hash a")
    assert read("out.bin").drop_columns("a").equals(read("in.bin").drop_columns("a"))
    assert pq.read_metadata("out.bin").row_group(0).column(1).compression == codec.upper()


@pytest.mark.parametrize(
    "times",
    [pa.array([datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)]), pa.array([1, 2], pa.timestamp("ns"))],
    ids=["far", "fine"],
)
def test_sparks_int96_times_keep_their_range_and_precision(table, times):
    write({"a": ["x", "y"], "t": times}, use_deprecated_int96_timestamps=True, store_schema=False)
    table("in.parquet out.parquet --hash a")
    result = pq.ParquetFile("out.parquet", coerce_int96_timestamp_unit=times.type.unit)
    assert result.read()["t"].combine_chunks() == times
    assert result.schema.column(1).physical_type == "INT96"


def test_metadata_that_no_longer_holds_is_dropped(table):
    field = pa.field("ssn", pa.string(), False, {"values": "secret-a", "PARQUET:field_id": "7"})
    notes = {"profile": '{"ssn": {"max": "secret-b"}}', "ssn.min": "secret-a", "owner": "classnotes"}
    write(
        pa.table([["secret-a", "secret-b"]], pa.schema([field], notes)),
        sorting_columns=[pq.SortingColumn(0)],
        write_page_index=True,
    )
    table("in.parquet out.parquet --hash ssn")
    schema, group = read().schema, pq.read_metadata("out.parquet").row_group(0)
    assert schema.metadata == {b"owner": b"classnotes"}
    assert (schema.field(0).metadata, schema.field(0).nullable) == ({b"PARQUET:field_id": b"7"}, False)
    assert not group.sorting_columns
    assert group.column(0).statistics.max == max(hashed("secret-a"), hashed("secret-b"))
    assert b"secret" not in Path("out.parquet").read_bytes()


def test_pandas_reads_the_result_with_its_index(table):
    pd = pytest.importorskip("pandas")
    columns = {"a": pd.array(["x", None], "string"), "b": pd.Categorical(["y", "z"]), "n": pd.array([1, None], "Int8")}
    columns["c"] = columns["a"]
    frame = pd.DataFrame(columns, pd.Index(["p", "q"], name="who"))
    frame.attrs = {"commonest in b": "secret"}
    frame.to_parquet("in.parquet")
    table(f"in.parquet out.parquet --encrypt a --hash b --hash c --hash who {KEYED}")
    result = pd.read_parquet("out.parquet")
    assert (result.index.name, list(result.index)) == ("who", [hashed("p"), hashed("q")])
    assert [opened(value) for value in result["a"]] == [b"x", None]
    assert list(result["b"]) == [hashed("y"), hashed("z")]
    assert (result["n"].dtype, result["c"].dtype, result.attrs) == ("Int8", frame["c"].dtype, {})


def test_an_index_that_copies_the_column_must_be_named_too(table):
    pd = pytest.importorskip("pandas")
    pd.DataFrame({"a": ["secret"]}).set_index("a", drop=False).to_parquet("in.parquet", compression=None)
    assert "add --hash __index_level_0__" in table.fails("in.parquet out.parquet --hash a")
    table("in.parquet out.parquet --hash a --hash __index_level_0__")
    assert b"secret" not in Path("out.parquet").read_bytes()


def test_a_polars_enum_does_not_leave_its_values_in_the_schema(table):
    pl = pytest.importorskip("polars")
    pl.DataFrame({"a": pl.Series(["secret"], dtype=pl.Enum(["secret", "other"]))}).write_parquet("in.parquet")
    table("in.parquet out.parquet --hash a")
    assert pl.read_parquet("out.parquet")["a"].to_list() == [hashed("secret")]
    assert b"secret" not in base64.b64decode(pq.read_metadata("out.parquet").metadata[b"ARROW:schema"])


def test_foreign_ciphertext_as_bytes_or_base64(table):
    write({"a": [sealed("x"), sealed(b"\xff")], "b": [base64.encodebytes(sealed("y" * 99)).decode(), None]})
    assert "row 2 of column 'a'" in table.fails(f"in.parquet out.parquet --decrypt a {KEYED}")
    table(f"in.parquet out.parquet --decrypt a --decrypt b --binary {KEYED}")
    assert read().to_pydict() == {"a": [b"x", b"\xff"], "b": [b"y" * 99, None]}


def test_a_forged_row_is_numbered_across_row_groups(table):
    write({"a": [sealed("x")] * 7 + [bytes(30)] * 2}, row_group_size=3)
    assert "row 8 of column 'a' failed auth" in table.fails(f"in.parquet out.parquet --decrypt a {KEYED}")


def test_to_csv(table):
    write({"a": ["x", None], "n": [7, None], "raw": [b"\xff", None], "day": [datetime.date(2024, 2, 1), None]})
    table("in.parquet out.csv --hash a")
    assert Path("out.csv").read_text() == f'a,n,raw,day\n{hashed("x")},7,/w==,2024-02-01\n"",,,\n'


@pytest.mark.parametrize("store_schema", [True, False])
def test_a_long_value_stored_once_does_not_make_a_huge_batch(table, store_schema):
    repeated = pa.DictionaryArray.from_arrays([0] * 400, ["x" * 100_000])
    write({"a": repeated}, store_schema=store_schema)
    table("in.parquet out.parquet --hash a")
    assert read()["a"].to_pylist() == [hashed("x" * 100_000)] * 400
    assert pq.read_metadata("out.parquet").num_row_groups == 3


@pytest.mark.parametrize("ends", ["in/1.parquet out.parquet", "in out"])
@pytest.mark.parametrize(("size", "warnings"), [(15, 1), (16, 0)])
def test_a_short_hmac_key_works_and_is_warned_of(table, ends, size, warnings):
    for name in "in/1.parquet", "in/2.parquet":
        write({"a": ["x"]}, name)
    Path("hmac.key").write_text("ab" * size)
    assert table(f"{ends} --hmac a {HMAC_KEYED}").count(f"HMAC key has only {size} byte") == warnings
    assert pq.read_table(ends.split()[1])["a"][0].as_py() == hmac.new(b"\xab" * size, b"x", "sha256").hexdigest()


def test_no_rows(table):
    write({"a": pa.array([], pa.string())})
    table(f"in.parquet out.parquet --encrypt a {KEYED}")
    assert (pq.read_metadata("out.parquet").num_rows, pq.read_schema("out.parquet").types) == (0, [pa.binary()])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("out.parquet --hash n", "'n' is double, which --hash cannot take: a float"),
        ("out.parquet --hash s", "'s' is struct"),
        ("out.parquet --hash other", "no column 'other' among 'a', 'n', 's', 's.x'"),
        ("out.parquet --hash A_", "did you mean 'a'"),
        ("out.parquet --hash a --skip-rows 1", "not Parquet"),
        ("out.csv --hash a", "CSV cannot hold column 's'"),
        ("in.parquet --hash a", "input"),
        ("absent/out.parquet --hash a", "absent"),
    ],
)
def test_refusals(table, line, expected):
    write({"a": ["x"], "n": [1.0], "s": [{"x": "y"}]})
    assert expected in table.fails(f"in.parquet {line}")


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda data: data.replace(b"kept", b"kelp"), lambda data: b"PAR1\0" + data[5:]],
    ids=["cut", "changed", "header"],
)
def test_a_damaged_file_is_named(table, damage):
    write({"a": ["x"], "b": ["kept"]}, write_page_checksum=True)
    Path("in.parquet").write_bytes(damage(Path("in.parquet").read_bytes()))
    assert "in.parquet: " in table.fails("in.parquet out.parquet --hash a")


def test_no_wrong_bit_in_a_footer_gives_a_crash_or_a_traceback(table):
    """Arrow aborts the process when it is asked to describe some damaged columns."""
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    write({"a": ["x", None], "b": [[1], []], "t": pa.array([1, 2], "timestamp[ns]")}, **options)
    whole, chance, statuses = Path("in.parquet").read_bytes(), random.Random(1), set()
    for at in range(len(whole) - 8 - int.from_bytes(whole[-8:-4], "little"), len(whole)):
        Path("in.parquet").write_bytes(whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :])
        statuses.add(main(["table", "in.parquet", "out.parquet", "--hash", "a"]))
    assert statuses == {0, 1}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk(table):
    write({"a": [str(i) for i in range(1000)]})
    assert "No space left" in table.fails("in.parquet /dev/full --hash a")


def test_a_folder_keeps_its_layout_and_loses_its_summaries(table):
    names = ["_day=1/part-0.parquet", "_day=1/part-1", "_day=2/part-0.parquet"]
    for name in names:
        write({"a": [name, None]}, f"in/{name}")
    write({"a": ["secret"]}, "in/_metadata")
    Path("in/.part-0.crc").write_text("x")
    Path("out").mkdir(0o700)
    table("in out --hash a")
    assert sorted(str(path.relative_to("out")) for path in Path("out").rglob("*") if path.is_file()) == names
    assert all(read(f"out/{name}")["a"].to_pylist() == [hashed(name), None] for name in names)
    assert Path("out").stat().st_mode & 0o777 == 0o700
    assert sorted(os.listdir()) == ["aes.key", "hmac.key", "in", "out"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("in out --hash city", "partitioned by 'city'"),
        ("in out --hash b", "2.parquet: there is no column 'b'"),
        (f"in out --decrypt a {KEYED}", "2.parquet: row 1 of column 'a'"),
        ("in in --hash a", "is the input"),
        ("in in/out --hash a", "inside it"),
        ("in . --hash a", "already exists"),
        ("in aes.key --hash a", "already exists"),
        ("in out.csv --hash a", "Parquet to Parquet"),
        ("in absent/out --hash a", "no folder"),
        ("empty out --hash a", "no Parquet files"),
    ],
)
def test_refusals_of_folders(table, line, expected):
    write({"a": [sealed("x")], "b": ["y"], "city": ["Rome"]}, "in/city=Rome/1.parquet")
    write({"a": [bytes(30)], "city": ["Rome"]}, "in/city=Rome/2.parquet")
    Path("empty").mkdir()
    assert expected in table.fails(line)


def test_a_loop_or_a_pipe_in_a_folder_is_named_unless_it_is_hidden(table):
    write({"a": ["x"]}, "in/day=1/1.parquet")
    Path("in/day=1/up").symlink_to("..")
    assert "up is a link to a folder that holds it" in table.fails("in out --hash a")
    os.rename("in/day=1/up", "in/day=1/.up"), os.mkfifo("in/pipe")
    assert "in/pipe is a pipe" in table.fails("in out --hash a")
    os.rename("in/pipe", "in/_pipe")
    assert not table("in out --hash a") and os.listdir("out/day=1") == ["1.parquet"]


PEAK = """import sys; from lanecrypt._cli import main
assert main(sys.argv[1:]) == 0
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))"""


def peak_mib(line):
    command = [sys.executable, "-c", PEAK, "table", *line.split()]
    return int(subprocess.run(command, capture_output=True, check=True).stdout) >> 10


def repeats():
    return pa.DictionaryArray.from_arrays([0] * 100 + [1] * 3000, ["", "x" * 200_000])


def after_empty_rows(rows, empty, times):
    return pa.chunked_array([pa.repeat(pa.scalar(empty, rows.type), 980_000), *[rows] * times])


def long_texts():
    return after_empty_rows(pa.repeat("x" * 10_000, 1000), "", 60)


SMALL_UNTIL_DECODED = {
    "dictionary": (repeats, {}),
    "dictionary-in-a-list": (lambda: pa.ListArray.from_arrays(range(3101), repeats()), {}),
    "compressed": (long_texts, {"use_dictionary": False, "data_page_version": "1.0"}),
    "prefixes": (long_texts, {"use_dictionary": False, "column_encoding": {"v": "DELTA_BYTE_ARRAY"}}),
    "runs": (lambda: after_empty_rows(pa.array([[0] * 20_000] * 10), [], 200), {}),
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("kind", SMALL_UNTIL_DECODED)
def test_memory_stays_under_512_mib_when_late_rows_decode_large(table, kind):
    if "VmHWM" not in Path("/proc/self/status").read_text():
        pytest.skip("this kernel does not report peak memory")
    make, options = SMALL_UNTIL_DECODED[kind]
    values = make()
    write({"a": pa.repeat("x", len(values)), "v": values}, compression="zstd", store_schema=False, **options)
    assert peak_mib("in.parquet out.parquet --hash a") < 512
    assert pq.read_table("out.parquet", columns=["a"])["a"].to_pylist() == [hashed("x")] * len(values)


def test_many_hashed_columns_take_fewer_rows_at_a_time(table):
    write({f"c{i}": pa.repeat("", 20_000) for i in range(40)})
    table("in.parquet out.parquet", *(f"--hash=c{i}" for i in range(40)))
    assert read()["c39"].to_pylist() == [hashed("")] * 20_000
    assert pq.read_metadata("out.parquet").row_group(0).num_rows * 40 * 64 < 40 << 20


def test_long_lists_take_fewer_rows_at_a_time_only_if_they_are_hashed(table):
    write({"a": pa.repeat("", 600), "v": [[]] * 300 + [[0] * 1000] * 300})
    for name, most in ("v", 131), ("a", 600):
        table(f"in.parquet out.parquet --hash {name}")
        footer = pq.read_metadata("out.parquet")
        assert footer.num_rows == 600 and most // 2 < footer.row_group(footer.num_row_groups - 1).num_rows <= most


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("rows", "width"), [(6_000_000, 30), (22_000, 25_000)])
def test_memory_stays_under_512_mib(table, rows, width):
    values = pa.array(["x" * width, "y" * width]).take(pa.array([0, 1] * 500))
    write({"a": pa.chunked_array([values] * (rows // 1000))}, row_group_size=rows)
    for line in (
        "in.parquet sealed.csv --encrypt a",
        "sealed.csv plain.parquet --decrypt a",
        "plain.parquet sealed.parquet --encrypt a",
    ):
        assert peak_mib(f"{line} {KEYED}") < 512, line
    assert pq.read_metadata("sealed.parquet").num_rows == rows
    for name in "sealed.csv", "sealed.parquet":
        os.unlink(name)
