"""`lanecrypt table` keeps the Parquet types and values of other columns, and decryption restores a column's type.

DuckDB, Polars, pandas and pyarrow write the files and judge the results.
"""

import base64
import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from table_support import KEY, KEYED, hashed, sealed, table_fixture  # noqa: F401

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
duckdb = pytest.importorskip("duckdb")

needs_new_types = pytest.mark.skipif(
    int(pa.__version__.split(".")[0]) < 21, reason="this pyarrow cannot open VARIANT or GEOMETRY"
)
CRS = {"type": "GeographicCRS", "name": "ETRS89", "id": {"authority": "EPSG", "code": 4258}}
POINT = bytes.fromhex("0101000000000000000000f03f0000000000000040")


def described(name, columns="* exclude (id)"):
    """The types and values that DuckDB sees."""
    query = f"select {columns} from '{name}'"
    return duckdb.sql(f"describe {query}").fetchall(), duckdb.sql(f"select columns(*)::text from ({query})").fetchall()


def stored(name):
    """Each leaf's type, as the schema and as the first row group give it. The first is left out."""
    leaves = [
        (leaf.physical_type, max(leaf.length, 0), leaf.logical_type.to_json(), leaf.max_definition_level)
        for leaf in pq.read_metadata(name).schema
    ]
    return leaves[1:], duckdb.sql(f"select type from parquet_metadata('{name}') where row_group_id = 0").fetchall()[1:]


def assert_kept(before="in.parquet", after="out.parquet"):
    assert stored(after) == stored(before)
    assert described(after) == described(before)
    assert pq.read_table(after).drop_columns("id").equals(pq.read_table(before).drop_columns("id"))


def edit_footer(old, new, name="in.parquet"):
    """For the types that none of these libraries writes."""
    data = Path(name).read_bytes()
    size = int.from_bytes(data[-8:-4], "little")
    footer = data[-8 - size : -8]
    assert old in footer
    footer = footer.replace(old, new)
    Path(name).write_bytes(data[: -8 - size] + footer + len(footer).to_bytes(4, "little") + b"PAR1")


def annotate(column, converted, logical):
    """Turn a STRING into another type, given by its numbers in parquet.thrift."""
    name = column.encode()
    edit_footer(name + b"\x25\x00\x4c\x1c", name + bytes([0x25, 2 * converted, 0x4C, logical << 4 | 0xC]))


SQL = {
    "interval": "interval (i) month + interval 2 day, [interval (i) second], {'a': interval (i) day, 'b': i}",
    "times": "timetz '12:00:00+00', time '01:02:03', map {i: timetz '01:00:00+00'}, date '9999-12-31'",
    "timestamps": ", ".join(f"'2024-02-01 01:02:03'::timestamp{kind}" for kind in ("", "tz", "_s", "_ms", "_ns")),
    "decimals": ", ".join(f"(i - 1.5)::decimal({digits}, 1)" for digits in (4, 9, 18, 20, 38)),
    "integers": "i::utinyint, i::usmallint, (4294967295 - i)::uinteger, i::ubigint, i::tinyint, i::int, null",
    "others": "'{}'::json, '5e1f0c1a-0000-4000-8000-000000000001'::uuid, 'a'::enum('a'), 'a'::blob, i > 0, [[i], []]",
    "variant": pytest.param("i::variant, {'a': i, 'b': 1.5}::variant, [i]::variant", marks=needs_new_types),
}


@pytest.mark.parametrize("columns", SQL.values(), ids=SQL)
def test_duckdbs_types_pass_through(table, columns):
    duckdb.sql(f"copy (select 'x' id, {columns} from range(3) t(i) union all by name select 'y' id) to 'in.parquet'")
    assert not table("in.parquet out.parquet --hash id")
    assert_kept()


@pytest.mark.parametrize("options", [{}, {"store_schema": False}, {"store_decimal_as_integer": True}], ids=str)
def test_arrows_types_pass_through(table, options):
    times = [pa.timestamp(unit, zone) for unit in ("s", "ms", "us", "ns") for zone in (None, "Asia/Tokyo")]
    kinds = [*times, pa.time32("ms"), pa.time64("ns"), pa.duration("s"), pa.uint32(), pa.uint64(), pa.date32()]
    columns = {str(kind): pa.array([1, None], kind) for kind in kinds}
    columns |= {f"d{digits}": pa.array([Decimal(-1), None], pa.decimal128(digits, 1)) for digits in (3, 12, 30)}
    columns |= {"half": np.array([1.5, -2], "f2"), "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2))}
    pq.write_table(pa.table({"id": ["x", "y"], **columns}), "in.parquet", **options)
    assert not table("in.parquet out.parquet --hash id")
    assert_kept()


def test_polars_reads_back_its_own_types_and_metadata(table):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"id": ["x"], "time": [datetime.time(1)], "span": [datetime.timedelta(1)], "raw": [b"x"]})
    kinds = [pl.Decimal(5, 1), pl.Decimal(15, 1), pl.Decimal(25, 1), pl.Enum(["2", "1"]), pl.Categorical]
    frame = frame.with_columns(pl.lit("1").cast(kind).alias(f"c{i}") for i, kind in enumerate(kinds))
    frame.write_parquet("in.parquet", metadata={"owner": "me"})
    table("in.parquet out.parquet --hash id")
    assert_kept()
    result = pl.read_parquet("out.parquet").drop("id")
    assert result.schema == frame.drop("id").schema and result.equals(frame.drop("id"))
    assert pl.read_parquet_metadata("out.parquet")["owner"] == "me"


def test_statistics_never_hide_a_row(table):
    values = ", ".join(f"(i - 1)::decimal({digits}, 1) d{digits}" for digits in (9, 20))
    duckdb.sql(f"copy (select 'x' id, {values} from range(3) t(i)) to 'in.parquet'")
    table("in.parquet out.parquet --hash id")
    for column in "d9", "d20":
        for value in -1, 0, 1:
            found = pq.read_table("out.parquet", filters=[(column, "=", Decimal(value))])
            assert found[column].to_pylist() == [value]
    assert pq.read_metadata("out.parquet").row_group(0).column(1).statistics.min_raw == -10
    assert not pq.read_metadata("out.parquet").row_group(0).column(2).is_stats_set


def write_int96(name, wanted, rows=1):
    fine = pa.array(1_600_000_000_987_654_321 + np.arange(rows), pa.timestamp("ns"))
    far = pa.array([datetime.datetime(9999, 12, 31)] * rows)
    columns = {"id": ["x"] * rows, "fine": fine, "far": far, "both": pa.StructArray.from_arrays([fine, far], "ab")}
    Path(name).parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns).select(wanted), name, use_deprecated_int96_timestamps=True, store_schema=False)


def test_int96_keeps_nanoseconds_beside_far_dates(table):
    write_int96("in/1.parquet", ["id", "fine", "far", "both"], 120_000)  # Too many for a dictionary.
    table("in out --hash id")
    assert stored("out/1.parquet") == stored("in/1.parquet")
    assert described("out/1.parquet", "min(far), max(fine)") == described("in/1.parquet", "min(far), max(fine)")
    for unit in "ns", "us":
        before, after = (pq.read_table(name, coerce_int96_timestamp_unit=unit) for name in ("in", "out"))
        assert after.drop_columns("id").equals(before.drop_columns("id"))


def test_a_timestamp_beside_int96_stays_as_it_is(table):
    columns = {"id": ["x"], "old": [datetime.datetime(2024, 1, 1)], "new": [5]}
    pq.write_table(pa.table(columns), "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    edit_footer(b"\x18\x03new\x00", b"\x18\x03new\x25\x12\x00")  # TIMESTAMP_MILLIS
    table("in.parquet out.parquet --hash id")
    assert_kept()


def test_int96_to_csv_loses_digits_only_with_leave(table):
    write_int96("in.parquet", ["id", "fine", "far"])
    message = table.fails("in.parquet out.csv --hash id")
    assert "'fine' would lose its nanoseconds" in message and "--allow-changes" in message
    table("in.parquet out.csv --hash id --allow-changes")
    assert Path("out.csv").read_text().endswith(",2020-09-13 12:26:40.987654,9999-12-31 00:00:00.000000\n")
    write_int96("in.parquet", ["id", "fine"])
    table("in.parquet out.csv --hash id")
    assert Path("out.csv").read_text().endswith(",2020-09-13 12:26:40.987654321\n")


def write_list():
    kind = pa.list_(pa.field("element", pa.int32(), False))
    pq.write_table(pa.table({"id": ["x"], "keys": pa.array([[1, 2]], kind)}), "in.parquet", store_schema=False)


def test_a_list_in_the_old_layout_is_still_a_list(table):
    write_list()
    edit_footer(b"\x35\x04\x18\x04list\x15\x02\x00\x15\x02\x25\x00", b"\x15\x02\x25\x04")  # The leaf itself repeats.
    edit_footer(b"\x19\x5c", b"\x19\x4c")
    table("in.parquet out.parquet --hash id")
    assert_kept()


@pytest.mark.parametrize("ends", ["in/1.parquet out.parquet", "in out"])
def test_a_type_that_cannot_be_kept_is_refused_by_name(table, ends):
    write_list()
    edit_footer(b"keys\x15\x02\x15\x06\x4c\x3c", b"keys\x15\x02\x15\x02\x4c\x2c")  # A MAP with no values.
    Path("in").mkdir()
    Path("in.parquet").rename("in/1.parquet")
    message = table.fails(f"{ends} --hash id")
    assert "1.parquet: column 'keys' cannot" in message and "--allow-changes" in message
    table(f"{ends} --hash id --allow-changes")
    assert pq.read_table(ends.split()[1]).to_pydict() == {"id": [hashed("x")], "keys": [[1, 2]]}


def round_trip(table, column):
    table(f"in.parquet sealed.parquet --encrypt {column} {KEYED}")
    assert described("sealed.parquet", column)[0][0][1] == "BLOB"
    table(f"sealed.parquet out.parquet --decrypt {column} {KEYED}")


@pytest.mark.parametrize("numbers", [(4, 4), (20, 13)], ids=["enum", "bson"])
def test_annotated_bytes_pass_through_and_are_restored(table, numbers):
    pq.write_table(pa.table({"id": ["x"], "doc": ["y"]}), "in.parquet", store_schema=False)
    annotate("doc", *numbers)
    assert pq.read_metadata("in.parquet").schema.column(1).logical_type.type in ("ENUM", "BSON")
    table("in.parquet passed.parquet --hash id")
    table(f"in.parquet sealed.parquet --encrypt doc {KEYED}")
    table(f"sealed.parquet out.parquet --decrypt doc {KEYED}")
    for name in "passed.parquet", "out.parquet":
        assert pq.read_metadata(name).schema.column(1).equals(pq.read_metadata("in.parquet").schema.column(1))
        assert pq.read_table(name)["doc"].to_pylist() == [b"y"]


@pytest.mark.parametrize(
    "values",
    [pa.array([b"ab", None], pa.binary(2)), pa.nulls(2), pa.array([b"\xff", None]).dictionary_encode()],
    ids=lambda values: str(values.type),
)
def test_decryption_restores_an_arrow_type_through_two_layers(table, values):
    pq.write_table(pa.table({"id": ["x", "y"], "v": values}), "plain.parquet")
    table(f"plain.parquet in.parquet --encrypt v {KEYED}")
    round_trip(table, "v")
    table(f"out.parquet back.parquet --decrypt v {KEYED}")
    assert_kept("plain.parquet", "back.parquet")


def test_decryption_restores_an_interval(table):
    duckdb.sql("copy (select 'x' id, interval 3 month v) to 'in.parquet'")
    round_trip(table, "v")
    assert_kept()


def test_decryption_restores_pandas_types(table):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": pd.array(["x", None], "string"), "b": pd.Categorical(["secret", None])})
    frame.to_parquet("in.parquet")
    table(f"in.parquet sealed.parquet --encrypt a --encrypt b {KEYED}")
    assert "secret" not in pq.read_schema("sealed.parquet").to_string(truncate_metadata=False)
    table(f"sealed.parquet out.parquet --decrypt a --decrypt b {KEYED}")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame)


LEVELS = ["secret-low", "secret-unused", "secret-high"]
LEVELLED = ["secret-high", None, "secret-high", "secret-low"]


def write_ordered(*dictionaries):
    """A row group for each dictionary, with a row for each of its values."""
    columns = [
        pa.DictionaryArray.from_arrays(pa.array(range(len(each)), pa.int8()), each, ordered=True)
        for each in dictionaries
    ]
    with pq.ParquetWriter("in.parquet", pa.schema({"v": columns[0].type})) as writer:
        for column in columns:
            writer.write(pa.table({"v": column}))


@pytest.mark.parametrize("group_rows", [1, 4])
def test_decryption_restores_ordered_categories(table, group_rows):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"v": pd.Categorical(LEVELLED, LEVELS, ordered=True)})
    frame.to_parquet("in.parquet", row_group_size=group_rows)
    round_trip(table, "v")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame)


@pytest.mark.parametrize("values", [LEVELLED, [None], []], ids=["values", "null", "empty"])
def test_decryption_restores_a_polars_enum(table, values):
    pl = pytest.importorskip("polars")
    pl.DataFrame({"v": pl.Series(values, dtype=pl.Enum(LEVELS))}).write_parquet("in.parquet")
    round_trip(table, "v")
    column = pl.read_parquet("out.parquet")["v"]
    assert (column.dtype, column.to_list()) == (pl.Enum(LEVELS), values)


def test_categories_are_recorded_only_encrypted(table):
    write_ordered(LEVELS[:2], LEVELS[1:])
    table(f"in.parquet sealed.parquet --encrypt v {KEYED}")
    record, name = pq.read_schema("sealed.parquet").field("v").metadata, b"lanecrypt.plaintext_categories"
    row = base64.b64decode(record[name])
    public = base64.b64decode(json.loads(record[b"lanecrypt.plaintext_details"])["arrow"])
    assert b"secret" not in row + public + b"".join(record.values()) + Path("sealed.parquet").read_bytes()
    (empty,) = pa.ipc.open_stream(AESGCM(KEY).decrypt(row[:12], row[12:], name))
    assert (empty.num_rows, empty[0].dictionary.to_pylist()) == (0, LEVELS)
    assert "categories of column 'v' failed auth" in table.fails(
        "sealed.parquet o.parquet --decrypt v --key-file hmac.key"
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [({}, "not among its recorded categories"), ({b"lanecrypt.plaintext_categories": b"A"}, "record is damaged")],
    ids=["stranger", "damaged"],
)
def test_categories_that_do_not_fit_do_not_lock_the_data_in(table, damage, message):
    write_ordered(LEVELS)
    table(f"in.parquet sealed.parquet --encrypt v {KEYED}")
    field = pq.read_schema("sealed.parquet").field("v")
    pq.write_table(pa.table([[sealed("x")]], pa.schema([field.with_metadata(field.metadata | damage)])), "in.parquet")
    assert message in table.fails(f"in.parquet out.parquet --decrypt v {KEYED}")
    table(f"in.parquet out.parquet --decrypt v --binary {KEYED}")
    assert pq.read_table("out.parquet")["v"].to_pylist() == [b"x"]


def test_too_many_categories_lose_their_order_only_with_leave(table):
    write_ordered([letter * (3 << 20) for letter in "abc"])
    assert "'v' has too many categories" in table.fails(f"in.parquet sealed.parquet --encrypt v {KEYED}")
    table(f"in.parquet sealed.csv --encrypt v {KEYED}")
    table(f"in.parquet sealed.parquet --encrypt v --allow-changes {KEYED}")
    table(f"sealed.parquet out.parquet --decrypt v {KEYED}")
    assert pq.read_table("out.parquet")["v"].to_pylist() == pq.read_table("in.parquet")["v"].to_pylist()


def test_more_categories_than_the_indices_can_count(table):
    write_ordered([f"a{number}" for number in range(100)], [f"b{number}" for number in range(29)])
    if pq.read_schema("in.parquet").field("v").type.index_type != pa.int8():
        pytest.skip("this pyarrow reads all indices as int32")
    assert "'v' has too many categories" in table.fails(f"in.parquet sealed.parquet --encrypt v {KEYED}")


@pytest.mark.parametrize("details", ["{", "[]", '{"arrow": "AAAA"}'])
def test_a_damaged_record_of_the_type_does_not_lock_the_data_in(table, details):
    field = pa.field("v", pa.binary(), metadata={"lanecrypt.plaintext_details": details})
    pq.write_table(pa.table([[sealed("x")]], pa.schema([field])), "in.parquet")
    assert "'v' is damaged; pass --binary" in table.fails(f"in.parquet out.parquet --decrypt v {KEYED}")
    table(f"in.parquet out.parquet --decrypt v --binary {KEYED}")
    assert pq.read_table("out.parquet")["v"].to_pylist() == [b"x"]


def noted(name, key):
    return json.loads(pq.read_metadata(name).metadata.get(key.encode(), "null"))


@pytest.mark.parametrize("version", ["V1", pytest.param("V2", marks=needs_new_types)])
def test_geometry_keeps_its_coordinate_system(table, version):
    point = f"st_setcrs('POINT(1 2)'::geometry, '{json.dumps(CRS)}')"
    duckdb.sql(f"copy (select 'x' id, {point} place) to 'in.parquet' (geoparquet_version '{version}')")
    assert "4258" in str(described("in.parquet"))
    table("in.parquet passed.parquet --hash id")
    assert_kept(after="passed.parquet")
    assert noted("passed.parquet", "geo") == noted("in.parquet", "geo")
    round_trip(table, "place")
    assert_kept()


def test_the_bounds_of_a_protected_geometry_are_dropped_or_pointed_out(table):
    work = {"encoding": "WKB", "geometry_types": [], "crs": CRS}
    home = work | {"bbox": [1.25, 2, 1.25, 2], "covering": {"bbox": {"xmin": ["box", "xmin"]}}}
    geo = {"version": "1.1.0", "primary_column": "home", "columns": {"home": home, "work": work}}
    columns = {"id": ["x"], "home": [POINT], "work": [POINT], "box": [{"xmin": 1}]}
    pq.write_table(pa.table(columns, metadata={"geo": json.dumps(geo), "crs": json.dumps(CRS)}), "in.parquet")
    assert "'box' shows where each 'home' lies" in table(f"in.parquet out.parquet --encrypt home --hash id {KEYED}")
    assert noted("out.parquet", "geo") == geo | {"primary_column": "work", "columns": {"work": work}}
    assert noted("out.parquet", "crs") == CRS
    assert "1.25" not in str(pq.read_schema("out.parquet").field("home").metadata)
    table(f"out.parquet back.parquet --decrypt home {KEYED}")
    assert noted("back.parquet", "geo") == geo | {"columns": {"home": work, "work": work}}


def test_sparks_schema_keeps_the_types_that_only_it_holds(table):
    key = "org.apache.spark.sql.parquet.row.metadata"
    id_ = {"name": "id", "type": "string", "nullable": True, "metadata": {"ml_attr": {"vals": ["secret"]}}}
    age = {"name": "age", "type": "interval year", "nullable": True, "metadata": {"comment": "rounded"}}
    metadata = {key: json.dumps({"type": "struct", "fields": [id_, age]})}
    pq.write_table(pa.table({"id": ["secret"], "age": pa.array([12], pa.int32())}, metadata=metadata), "in.parquet")
    table(f"in.parquet out.parquet --encrypt id {KEYED}")
    assert noted("out.parquet", key) == {"type": "struct", "fields": [id_ | {"type": "binary", "metadata": {}}, age]}
