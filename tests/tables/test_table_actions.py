"""`lanecrypt table` on typed and nested columns, with tokens, new columns, `aad` and keysets."""

import json
import uuid
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

import lanecrypt as lc
from lanecrypt._cli import main
from table_support import (  # noqa: F401
    HMAC_KEYED,
    KEY,
    KEYED,
    TOKEN_KEY,
    hashed,
    keyed,
    opened,
    table_fixture,
    token,
)

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

TOKENS = "--token-key-file token.key"
TYPED = """select * from (values
    (1001, true, date '0044-03-15 (BC)', -0.00000005::decimal(18, 10), 1.5::decimal(30, 2), uuid '{}',
     '{{"a": 1}}'::json, interval 2 month),
    (null, null, null, null, null, null, null, null)) t(id, active, born, paid, owed, uuid, json, span)"""
TYPED_NAMES = ["id", "active", "born", "paid", "owed", "uuid", "json"]


@pytest.fixture(autouse=True)
def token_key(table):
    Path("token.key").write_text(TOKEN_KEY.hex())


@pytest.fixture
def duckdb():
    duckdb = pytest.importorskip("duckdb")
    duckdb.sql(f"copy ({TYPED.format(uuid.UUID(int=10**38))}) to 'in.parquet'")
    return duckdb


def write(columns, name="in.parquet"):
    pq.write_table(pa.table(columns), name)


def read(name="out.parquet"):
    return pq.ParquetFile(name).read()


def each(option, names=TYPED_NAMES):
    return " ".join(f"{option} {name}" for name in names)


def test_typed_columns_have_duckdbs_pseudonyms_from_parquet_and_from_either_csv(table, duckdb):
    duckdb.sql("copy (select * exclude span from 'in.parquet') to 'theirs.csv'")
    table("in.parquet ours.csv --drop span")
    assert Path("ours.csv").read_text().splitlines()[:2] == Path("theirs.csv").read_text().splitlines()[:2]
    expected = duckdb.sql("select sha256(columns(* exclude span)::varchar) from 'in.parquet'").fetchall()
    for source in "in.parquet", "ours.csv":
        table(f"{source} out.parquet {each('--hash')}")
        assert duckdb.sql(f"select {', '.join(TYPED_NAMES)} from 'out.parquet'").fetchall() == expected


@pytest.mark.parametrize("action", ["--encrypt", "--tokenize"])
def test_decryption_restores_every_type(table, duckdb, action):
    table(f"in.parquet sealed.parquet {each(action)} {KEYED} {TOKENS}")
    first = read("sealed.parquet")["id"][0].as_py()
    assert first == token("1001") if action == "--tokenize" else opened(first) == b"1001"
    table(f"sealed.parquet out.parquet {each('--decrypt')} {KEYED} {TOKENS}")
    made, given = (duckdb.sql(f"select typeof(columns(*)), columns(*)::text from '{x}.parquet'") for x in ("out", "in"))
    assert made.fetchall() == given.fetchall()


def test_a_column_that_is_only_read_keeps_its_type_beside_one_that_arrow_lacks(table, duckdb):
    options = " ".join(f"--hash {name} --into {name}_hash" for name in TYPED_NAMES[1:])
    table(f"in.parquet out.parquet --drop id {options} --encrypt json --aad-column paid {KEYED}")
    kept = "active, born, paid, owed, uuid, span"
    made, given = (
        duckdb.sql(f"select typeof(columns(*)), columns(*)::text from (select {kept} from '{x}.parquet')")
        for x in ("out", "in")
    )
    assert made.fetchall() == given.fetchall()
    assert read()["paid_hash"][0].as_py() == hashed("-0.0000000500")
    assert opened(read()["json"][0].as_py(), b"-0.0000000500") == b'{"a": 1}'


def test_a_uuid_that_arrow_reads_as_its_bytes(table, duckdb, monkeypatch):
    """As before pyarrow 21."""
    real = pq.ParquetFile
    if int(pa.__version__.split(".")[0]) >= 21:
        monkeypatch.setattr(
            pq, "ParquetFile", lambda *given, **more: real(*given, **more, arrow_extensions_enabled=False)
        )
    table(f"in.parquet out.parquet --hash uuid --into x --encrypt uuid {KEYED}")
    assert read()["x"][0].as_py() == hashed(str(uuid.UUID(int=10**38)))
    table(f"out.parquet back.parquet --decrypt uuid {KEYED}")
    assert duckdb.sql("select uuid from 'back.parquet'").fetchall()[0] == (uuid.UUID(int=10**38),)


def test_pandas_gets_its_integers_back_and_loses_what_is_dropped(table):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"id": pd.array([2**62 + 1, None]), "born": [date.min, None], "n": [1, 2], "gone": ["a", "b"]})
    frame.set_index("gone").to_parquet("in.parquet")
    table(f"in.parquet sealed.parquet {each('--tokenize', ['id', 'born', 'n'])} --drop gone --key-file token.key")
    assert pd.read_parquet("sealed.parquet").id[0] == token(str(2**62 + 1))
    assert b"gone" not in Path("sealed.parquet").read_bytes()
    table(f"sealed.parquet out.parquet {each('--decrypt', ['id', 'born', 'n'])} --key-file token.key")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame.drop(columns="gone"))


ADDRESS = pa.struct([pa.field("street", pa.string(), nullable=False), ("zip", pa.int32())])
NESTED = pa.schema({
    "id": pa.int64(), "address": ADDRESS, "past": pa.large_list(ADDRESS), "phones": pa.list_(pa.list_(pa.string())),
    "tags": pa.map_(pa.string(), pa.decimal128(5, 2)), "pair": pa.list_(pa.int8(), 2),
})  # fmt: skip
PEOPLE = [
    {"id": 1, "address": {"street": "Via Roma", "zip": 100}, "past": [None, {"street": "Elm", "zip": None}],
     "phones": [["555", None], None, []], "tags": [("a", Decimal("1.50")), ("b", None)], "pair": [1, None]},
    {"id": 2, "address": None, "past": None, "phones": None, "tags": None, "pair": [3, 4]},
    {"id": 3, "address": {"street": "", "zip": None}, "past": [{"street": "Oak", "zip": 7}], "phones": [["556"]],
     "tags": [], "pair": [5, 6]},
]  # fmt: skip
FIELDS = ["address.street", "past.street", "past.zip", "phones", "tags.value", "pair"]


@pytest.fixture
def nested():
    pq.write_table(pa.Table.from_pylist(PEOPLE, NESTED), "in.parquet")


def test_fields_inside_structs_lists_and_maps(table, nested):
    table(f"in.parquet out.parquet {each('--hash', FIELDS)} --drop address.zip")
    first, second, _ = read().to_pylist()
    assert first == {
        "id": 1, "address": {"street": hashed("Via Roma")}, "past": [None, {"street": hashed("Elm"), "zip": None}],
        "phones": [[hashed("555"), None], None, []], "tags": [("a", hashed("1.50")), ("b", None)],
        "pair": [hashed("1"), None],
    }  # fmt: skip
    assert second == PEOPLE[1] | {"pair": [hashed("3"), hashed("4")]}


@pytest.mark.parametrize("rows", [slice(None), slice(1, 2), slice(0)], ids=["all", "nulls", "none"])
def test_nested_fields_are_tied_to_their_row_and_come_back(table, rows):
    pq.write_table(pa.Table.from_pylist(PEOPLE[rows], NESTED), "in.parquet")
    table(f"in.parquet sealed.parquet {each('--encrypt', FIELDS)} --aad-column id {KEYED}")
    if rows == slice(None):
        assert opened(read("sealed.parquet")["past"][2][0]["street"].as_py(), b"3") == b"Oak"
    table(f"sealed.parquet out.parquet {each('--decrypt', FIELDS)} --aad-column id {KEYED}")
    assert read().equals(read("in.parquet"))


def test_a_bad_nested_value_is_named_by_its_row(table, nested):
    table(f"in.parquet sealed.parquet --encrypt past.street --encrypt address.street --aad-column id {KEYED}")
    pq.write_table(read("sealed.parquet").set_column(0, "id", [[1, 2, 4]]), "moved.parquet")
    for name in "past.street", "address.street":
        message = table.fails(f"moved.parquet out.parquet --decrypt {name} --aad-column id {KEYED}")
        assert f"row 3 of column {name!r} failed authentication" in message
    table(f"in.parquet sealed.parquet --encrypt past.street --tokenize address.zip --aad-column id {KEYED} {TOKENS}")
    assert read("sealed.parquet")["address"][0]["zip"].as_py() == token("100")
    table(f"sealed.parquet out.parquet --decrypt past.street --decrypt address.zip --aad-column id {KEYED} {TOKENS}")
    assert read().equals(read("in.parquet"))


def test_a_field_after_a_null_struct_has_the_aad_of_its_own_row(table):
    write({"id": [1, 2], "past": [[None, {"street": "Oak"}], [{"street": "Elm"}]]})
    table(f"in.parquet out.parquet --encrypt past.street --aad-column id {KEYED}")
    assert opened(read()["past"][0][1]["street"].as_py(), b"1") == b"Oak"


def test_a_field_with_the_name_of_a_protected_one_is_pointed_out(table):
    write({"email": ["a"], "contact": [{"Email": "a", "x": "b"}], "old": [[{"email": "a"}]], "old.email": ["c"]})
    warnings = table("in.parquet out.parquet --hash email")
    assert "'contact.Email' looks like 'email'" in warnings and "'old.email' looks like 'email'" in warnings
    assert "'email' looks like 'contact.Email'" in table("in.parquet out.parquet --hash CONTACT.email --drop old")
    assert not table("in.parquet out.parquet --hash email --drop contact --drop old")
    table("in.parquet out.parquet --hash old.email")
    assert read().to_pylist()[0]["old.email"] == hashed("c")


def test_a_result_goes_to_a_new_column_beside_its_source(table, nested):
    line = f"--hmac id --into id_hash --tokenize id --hash address.zip --into z {HMAC_KEYED} --key-file token.key"
    assert table(f"in.parquet out.parquet {line}").count("\n") == 1
    first = read().to_pylist()[0]
    address = {"street": "Via Roma", "zip": 100, "z": hashed("100")}
    assert [*first.items()][:3] == [("id", token("1")), ("id_hash", keyed("1")), ("address", address)]
    assert "unchanged, beside 'x'" in table("in.parquet out.parquet --hash id --into x")
    assert not table("in.parquet out.parquet --hash id --into x --drop id")
    assert read().column_names[:2] == ["x", "address"]


def test_tokens_join_across_formats_and_decrypt_beside_ciphertext(table):
    write({"id": [1001, None], "phone": ["555", "556"]})
    Path("in.csv").write_text("id,phone\n1001,555\n,556\n")
    for source in "in.parquet", "in.csv":
        table(f"{source} sealed.csv --tokenize id --encrypt phone {KEYED} {TOKENS}")
        table(f"{source} out.parquet --tokenize id {TOKENS}")
        assert read()["id"].to_pylist() == [token("1001"), None]
        table(f"sealed.csv back.csv --decrypt id --decrypt phone {KEYED} {TOKENS}")
        assert Path("back.csv").read_text() == Path("in.csv").read_text()


def test_the_aad_is_its_column_as_it_is_written(table):
    Path("in.csv").write_text("id,phone\n1,555\n2,556\n")
    table(f"in.csv sealed.parquet --hmac id --encrypt phone --aad-column id {KEYED} {HMAC_KEYED}")
    assert opened(read("sealed.parquet")["phone"][1].as_py(), keyed("2").encode()) == b"556"
    table(f"sealed.parquet out.parquet --decrypt phone --aad-column id --drop id {KEYED}")
    assert read().to_pydict() == {"phone": ["555", "556"]}
    assert "--aad-column is wrong" in table.fails(f"sealed.parquet out.parquet --decrypt phone {KEYED}")
    Path("in.csv").write_text('id,phone\n1,555\n,""\n"",\n,556\n')
    assert "row 4 of column 'phone' cannot be" in table.fails(f"in.csv o.csv --encrypt phone --aad-column id {KEYED}")


def test_text_is_trimmed_and_lowered_for_a_hash_alone(table):
    write({"a": ["\u00a0 ZoË@X.org\t", None], "b": [b" A ", None], "c": [" A ", None]})
    table(f"in.parquet out.parquet --hash a --hash b --encrypt c --trim --lower {KEYED}")
    a, b, c = read().to_pylist()[0].values()
    assert (a, b, opened(c)) == (hashed("zoë@x.org"), hashed(b" A "), b" A ")
    table("in.parquet out.parquet --hash a --trim")
    assert read()["a"][0].as_py() == hashed("ZoË@X.org")


@pytest.mark.parametrize(("action", "first"), [("--encrypt", "aes.key"), ("--tokenize", "token.key")])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_column_moves_to_the_newest_key(table, action, first, suffix):
    rank = pa.DictionaryArray.from_arrays(pa.array([1, None], "int8"), ["low", "high"], ordered=True)
    write({"id": [1, 2], "born": [date.max, None], "rank": rank})
    names, aad = ["born", "rank"], "--aad-column id" * (action == "--encrypt")
    table(f"in.parquet 1.{suffix} {each(action, names)} {aad} --key-file {first}")
    assert "name of a key file is empty" in table.fails(f"1.{suffix} 2.{suffix} --rotate born --key-file=")
    assert "needs a keyset" in table.fails(f"1.{suffix} 2.{suffix} --rotate born --key-file {first}")
    assert (
        main(["keygen", "--rotate", first, "-o", "2.json"])
        == main(["keygen", "--rotate", "2.json", "-o", "3.json"])
        == 0
    )
    for number in 2, 3:
        table(f"{number - 1}.{suffix} {number}.{suffix} {each('--rotate', names)} {aad} --key-file {number}.json")
    newest = lc.Keyset.read("3.json")
    Path("only.json").write_text(newest.without(newest.ids[0]).without(newest.ids[1]).to_json())
    table(f"3.{suffix} out.parquet {each('--decrypt', names)} {aad} --key-file only.json")
    assert read().equals(read("in.parquet")) if suffix == "parquet" else read()["born"][0].as_py() == "9999-12-31"
    message = table.fails(f"2.{suffix} out.parquet --decrypt born {aad} --key-file only.json")
    assert (
        f"row 1 of column 'born' failed authentication: the value names the unknown key id {newest.ids[1]}" in message
    )


def test_keygen_makes_keys_for_tokens_and_keysets(table, capfd):
    ada = lc.age.Identity.generate()
    Path("ada").write_text(ada.export())
    for line in "--bits 512 -o a", "--keyset -o b", f"--keyset --bits 512 -r {ada.recipient} -o c":
        assert main(["keygen", *line.split()]) == 0
    assert len(bytes.fromhex(Path("a").read_text())) == 64 and not lc.Keyset.read("b").deterministic
    assert main(["keygen", "--rotate", "c", "-i", "ada", "-r", str(ada.recipient), "-o", "d"]) == 0
    old, new = (lc.Keyset.read(name, identity=ada) for name in "cd")
    assert new.deterministic and new.ids == (old.primary_id, new.primary_id)
    for line, cause in (
        ("--rotate c -i ada -o e", "in the clear"), ("--rotate b -o b", "never overwrites"),
        ("--keyset --bits 128 -o e", "256 bits"), ("--keyset --age", "not for an identity"),
    ):  # fmt: skip
        assert main(["keygen", *line.split()]) == 1 and cause in capfd.readouterr().err
    write({"a": ["x"]})
    table("in.parquet out.parquet --tokenize a --key-file d -i ada")
    assert lc.decrypt_rows(read()["a"], new).to_pylist() == [b"x"]


def test_a_value_that_its_recorded_type_cannot_hold(table):
    write({"n": pa.array([1, 2], "int8")})
    table(f"in.parquet sealed.parquet --encrypt n {KEYED}")
    given = read("sealed.parquet")
    values = pa.array([given["n"][0].as_py(), *lc.encrypt_rows(["31337"], KEY)])
    pq.write_table(given.set_column(0, given.schema.field(0), values), "sealed.parquet")
    message = table.fails(f"sealed.parquet out.parquet --decrypt n {KEYED}")
    assert "row 2 of column 'n' decrypts to bytes that are not a value of int8" in message and "31337" not in message


def test_sparks_schema_follows_new_and_dropped_columns(table):
    fields = [{"name": name, "type": "long", "nullable": True, "metadata": {}} for name in "abc"]
    name = b"org.apache.spark.sql.parquet.row.metadata"
    described = {name: json.dumps({"type": "struct", "fields": fields})}
    pq.write_table(pa.table({"a": [1], "b": [2], "c": [3]}, metadata=described), "in.parquet")
    table("in.parquet out.parquet --hash a --into x --drop b")
    made = json.loads(pq.read_metadata("out.parquet").metadata[name])["fields"]
    assert [(each["name"], each["type"]) for each in made] == [("a", "long"), ("x", "string"), ("c", "long")]
    pq.write_table(pa.table({"a": [{"y": 1}], "b": [2], "c": [3]}, metadata=described), "in.parquet")
    table("in.parquet out.parquet --hash a.y --into x")
    assert name not in pq.read_metadata("out.parquet").metadata


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--hash address", "name each field in it, such as 'address.street'"),
        ("--hash address.stret", "did you mean 'address.street'"),
        ("--hash address.street --drop address", "lies in 'address', which is dropped"),
        ("--drop address.street --drop address.zip", "drop the struct itself"),
        ("--drop tags.value", "a map has one key and one value"),
        ("--hash id --drop ID", "both --hash and --drop"),
        ("--hash id --into phones", "already a column 'phones'"),
        ("--hash id --into x --hash pair --into x", "already a column 'x'"),
        ("--into x --hash id", "--into follows an action"),
        ("--drop id --into x", "--into follows an action"),
        (f"--decrypt id {KEYED}", "ciphertext is binary or base64"),
        (f"--encrypt pair --aad-column phones {KEYED}", "'phones' is nested"),
        (f"--encrypt pair --aad-column id --drop id {KEYED}", "needed to decrypt"),
        (f"--tokenize pair --aad-column id {TOKENS}", "tokens must join"),
        (f"--tokenize id --lower {TOKENS}", "only to --hash and --hmac"),
        ("--tokenize id", "needs --token-key-file"),
        (f"--tokenize id {KEYED}", "512 bits"),
        ("--tokenize id --token-key-file aes.key", "512 bits"),
        ("--encrypt id --key-file token.key", "holds a key for tokens"),
        (f"--tokenize id --hmac pair {TOKENS} --hmac-key-file token.key", "same key"),
        ("--encrypt id --key-file broken.json", "broken.json: the keyset has no list of keys"),
        ("--hash id --keep-delimiter", "not Parquet"),
    ],
)
def test_refusals(table, nested, options, expected):
    Path("broken.json").write_text("{}")
    assert expected in table.fails(f"in.parquet out.parquet {options}")
