"""`lanecrypt table` on CSV, checked against Python's csv and base64 modules."""

import base64
import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from table_support import HMAC_KEY, HMAC_KEYED, KEY, KEYED, hashed, keyed, opened, sealed, table_fixture  # noqa: F401

pa = pytest.importorskip("pyarrow")

from lanecrypt._tables import (  # noqa: E402
    base64_columns,
    csv_reader,
    csv_text,
    csv_writer,
    streams,
)

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)
ROWS = [
    ["id", "email", "note"],
    ["007", "zoë@example.org", 'says "hi", twice; then\tleaves'],
    ["1.50", "", "two\nlines,\n,,\n\nand more"],
    ["NULL", "403", ""],
    ["", "NA", " € "],
]


def saved(rows=ROWS, delimiter=",", end="\n", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting).writerows(rows)
    return text.getvalue()


def write(content, name="in.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def read(name="out.csv", delimiter=","):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter, strict=True))


def b64(data):
    return base64.b64encode(data).decode()


@pytest.fixture(params=[7, 1 << 20], ids=["tiny-blocks", "one-block"])
def blocks(request, monkeypatch):
    monkeypatch.setattr(csv_text, "BLOCK_SIZE", request.param)
    monkeypatch.setattr(csv_reader, "_HEADER_SEARCH", max(request.param, 60))


SAVINGS = {
    "clean": (saved(), ""),
    "semicolons": (saved(delimiter=";"), ""),
    "tabs": (saved(delimiter="\t"), ""),
    "bars": (saved(delimiter="|"), ""),
    "carets": (saved(delimiter="^"), "--delimiter ^"),
    "named-tabs": (saved(delimiter="\t"), "--delimiter tab"),
    "crlf": (saved(end="\r\n"), ""),
    "cr": (saved(end="\r", quoting=csv.QUOTE_ALL), ""),
    "no-last-newline": (saved()[:-1], ""),
    "all-quoted": (saved(quoting=csv.QUOTE_ALL), ""),
    "bom": (saved().encode("utf-8-sig"), ""),
    "bom-and-name": (saved().encode("utf-8-sig"), "--encoding utf-8"),
    "utf-16": (saved(delimiter="\t", end="\r\n").encode("utf-16"), ""),
    "utf-16-be": (("\ufeff" + saved()).encode("utf-16-be"), ""),
    "utf-16-unmarked": (saved().encode("utf-16-le"), "--encoding utf-16-le"),
    "utf-32": (saved().encode("utf-32"), ""),
    "windows-1252": (saved().encode("cp1252"), "--encoding windows-1252"),
    "empty-rows": ("\n,,\n" + saved(ROWS[:2]) + "\n,,\r\n  \n" + saved(ROWS[2:]) + ",,\n\n", ""),
    "title": ("Customers\n\n" + saved(), ""),
    "padded-title": ('"Customers; all";;\n;;\n' + saved(delimiter=";"), ""),
    "sep-line": ("sep=;\r\n" + saved(delimiter=";", end="\r\n"), ""),
    "preamble": ('From,"shop\r\nDate,2024\r\n' + saved(), "--skip-rows 2"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_way_of_saving_gives_the_same_bytes(table, blocks, saving):
    content, options = SAVINGS[saving]
    write(content)
    messages = table(f"in.csv out.csv --hash email {options}")
    expected = [ROWS[0], *([id_, hashed(email or None), note] for id_, email, note in ROWS[1:])]
    assert Path("out.csv").read_bytes() == saved(expected).encode()
    assert ("title" in messages) if saving in ("title", "padded-title", "sep-line") else not messages


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("id,email\n1,a\n2,sëcret\n".encode("cp1252"), "", ["line 3", "--encoding"]),
        ("id,email\n1,secret\n".encode("utf-16-le"), "", ["--encoding utf-16-le"]),
        ("id,email\n1,secret\n".encode("utf-16")[:-1], "", ["line 2", "utf-16"]),
        ("id,email\n1,secret\n".encode("utf-16-le"), "--encoding utf-16", ["utf-16-le"]),
        ("id,email\n", "--encoding klingon", ["--encoding 'klingon'"]),
        ("id,email\n", "--encoding hex", ["--encoding 'hex'"]),
        (b"PK\3\4secret", "", ["workbook"]),
        ("", "", ["no header"]),
        ("1,secret\n2,secret\n", "", ["no column 'email'"]),
        ("id^email\n1^secret\n", "", ["no column 'email'", "--delimiter"]),
        ("id,email\n1,secret\n", "--delimiter ;", ["no column 'email'", "--delimiter"]),
        ("id,email\n", "--delimiter ab", ["--delimiter takes one"]),
        ("Title\nid,E-Mail\n1,secret\n", "", ["did you mean 'E-Mail'"]),
        ("id, email\n1, secret\n", "", ["--strip-spaces", "name the column ' email'"]),
        ("id,email \n1,secret \n", "", ["--strip-spaces"]),
        ("id,Email,EMAIL\n1,secret,2\n", "", ["could mean 'Email' or 'EMAIL'"]),
        ('{"id": 1, "email": "secret"}\n{"id": 2}\n', "", ["this is JSON Lines"]),
        ('[\n{"email": "secret"}]', "--no-header", ["this is JSON,"]),
        (b"\xfd7zXZ\0secret", "", ["compressed in a way"]),
        (b"age-encryption.org/v1\n-> secret", "", ["age file"]),
        ("email,email\nsecret,secret\n", "", ["2 columns are named 'email'"]),
        ("From,shop\nid,email\n1,secret\n", "", ["--skip-rows 1"]),
        ("Title\nMore\nid,email\n1,secret\n", "--skip-rows 1", ["--skip-rows 2"]),
        ("Sorted by,email\nemail,id\nsecret,1\n", "", ["--skip-rows 0 or --skip-rows 1"]),
        ("email\nemail;id\nsecret;1\n", "", ["--skip-rows 0 or --skip-rows 1"]),
        ("id,email\n1,secret\n", "--skip-rows 9", ["--skip-rows 9", "end of the file"]),
        ("name,email,id\nA,a,1\nSmith, J,secret,2\n", "", ["line 3", "4 cell", "has 3"]),
        ('id,name,email\r\n1,"a\r\nb",c\r\n\r\n2,secret\r\n', "", ["line 5", "2 cell"]),
        ("id,email\n1,a\n2;secret\n", "", ["line 3", "--delimiter"]),
        ('email,note\na,"open\nsecret,b\n', "", ["line 2", "never closed"]),
        ('email,note\na,"open\nsecret,"b"\n', "", ["line 2", "closing quote of cell 2"]),
        ('"id"x,email\n1,secret\n', "", ["header", "quote"]),
        ('email\t"note\nsecret\tb"\n', "", ["line 1", "another row", "cell 2"]),
        ('id,email,note\n1,a,"open\n2,secret,b\n"\n', "", ["line 2", "another row"]),
        ('email,note\na,"\nsecret,"\n', "", ["line 2", "another row"]),
        ('email, note\na,"open\nsecret, b"\n', "", ["line 2", "another row"]),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause_and_no_cell(table, blocks, content, options, expected):
    write(content)
    write("earlier", "out.csv")
    message = table.fails(f"in.csv out.csv --hash email {options}")
    assert all(part in message for part in ["in.csv", *expected]), message
    assert "cret" not in message


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("above", ["", "Staff\n", "Emials\n\n", "Staff{0}{0}\n", "A, b, c, d; e\n", "From{0}shop\n"])
@pytest.mark.parametrize(("typed", "meant"), [("emial", "Email"), ("di", "id"), ("postcod", "post_code")])
def test_a_misspelt_column_gets_a_suggestion_from_the_real_header(table, delimiter, above, typed, meant):
    above = above.format(delimiter)
    write(above + saved([["id", "Email", "post_code"], *[["1", "secret", "2,5"]] * 2], delimiter))
    line = len(above.splitlines()) + 1
    message = table.fails(f"in.csv out.csv --hash {typed}")
    assert message.endswith(f"no column {typed!r}; did you mean {meant!r}? (the header is line {line})\n")


@pytest.mark.parametrize("header", ["id;name", ";name"])
def test_an_unknown_column_is_blamed_on_the_real_header_and_no_cell_is_suggested(table, header):
    write(f"Emails\n{header}\n1;emily\n2;emil\n")
    message = table.fails("in.csv out.csv --hash email")
    assert "line 2 was read as a header of 2 column(s) split at ';'" in message and "emil" not in message


@pytest.mark.parametrize(("delimiter", "end"), [("\t", "\n"), (",", "\r\n"), (";", "\r"), ("|", "\n")])
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("between", [0, 2])
def test_stray_quotes_that_could_swallow_rows_need_an_option(table, blocks, delimiter, end, column, between):
    rows = [["id", "email", "note"], *([str(i), f"secret{i}", "text"] for i in range(4 + between))]
    rows[2][column], rows[-2][column] = '"' + rows[2][column], rows[-2][column] + '"'
    lines = [delimiter.join(row) + end for row in rows]
    write("".join([*lines[:2], end, *lines[2:]]))
    message = table.fails("in.csv out.csv --hash email")
    assert all(part in message for part in ["line 4 ", f"cell {column + 1};", "--quoting none", "--quoting rfc4180"])
    assert "cret" not in message
    quoted = [row for row in read("in.csv", delimiter) if row]
    for option, meant in ("none", rows), ("rfc4180", quoted):
        table(f"in.csv out.csv --hash email --quoting {option}")
        assert read() == [meant[0], *([id_, hashed(email), note] for id_, email, note in meant[1:])]


@pytest.mark.parametrize("note", ["Dear Ada,\nyes, please", "1 Main St\nRome, Italy", "1,5\nkg", '{\n"a": 1,\n"b": 2}'])
def test_prose_over_several_lines_is_not_taken_for_rows(table, note):
    write(saved([["email", "id", "note"], ["a", "1", note], ["b", "2", f"So, well, no\n{note}"]]))
    table("in.csv out.csv --hash email")
    assert read()[1] == [hashed("a"), "1", note]


def test_decryption_needs_no_option_for_a_cell_that_holds_rows(table):
    write(saved([["v", "note"], [b64(sealed("x")), "a\nb,c"]]))
    table(f"in.csv out.csv --decrypt v {KEYED}")
    assert read() == [["v", "note"], ["x", "a\nb,c"]]


def test_a_row_of_countless_cells_is_refused_at_its_start(table, monkeypatch):
    monkeypatch.setattr(csv_text, "BLOCK_SIZE", 1 << 20)
    commas = "," * (3 << 20)
    write(f"id,email\n{commas}\n1{commas}\n")
    assert "line 3 has over 1002 cell(s)" in table.fails("in.csv out.csv --hash email")
    write(f"email{commas}\n")
    assert "over 262144 columns" in table.fails("in.csv out.csv --hash email")


def test_an_open_quote_does_not_draw_in_the_whole_file(monkeypatch):
    monkeypatch.setattr(csv_reader, "LONGEST_ROW", 1 << 20)
    file = io.BytesIO(b'email,note\na,"open\n' + b"b,c\n" * (3 << 20))
    with pytest.raises(ValueError, match=r"line 2 .* never closed"):
        list(csv_reader.CsvReader(file, ["email"], csv_reader.CsvOptions()).parts(1000))
    assert file.tell() == csv_text.BLOCK_SIZE


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "no column is named"),
        ("--hash email --hash mail", "no column 'mail'"),
        (f"--hash email --encrypt email {KEYED}", "both --hash and --encrypt"),
        ("--encrypt email", "need --key-file"),
        (f"--hmac email {KEYED}", "needs --hmac-key-file"),
        (f"--hash email {HMAC_KEYED}", "--hash uses no key"),
        (f"--hmac email --encrypt id {KEYED} --hmac-key-file aes.key", "same key"),
        (f"--hmac email --encrypt id {KEYED} --hmac-key-file zero-filled.key", "same key"),
        ("--encrypt email --key-file zero-filled.key", "16, 24 or 32 bytes"),
        ("--encrypt email --key-file absent.key", "absent.key"),
        ("--hash email --algorithm sha257", "sha257"),
        ("--hash email --algorithm hmac-sha256", "plain hash"),
        (f"--hmac email {HMAC_KEYED} --algorithm blake3", "--hmac works over"),
        ("--hash email --quoting some", "--quoting takes rfc4180 or none"),
        ("--hash email --binary", "only to --decrypt"),
        ("--hash email --device cpu:7", "cpu:7"),
    ],
)
def test_bad_options_are_refused_even_with_no_rows(table, options, expected):
    write("id,email\n")
    write(KEY.hex().upper() + "00", "zero-filled.key")
    message = table.fails(f"in.csv out.csv {options}")
    assert expected in message
    assert KEY.hex() not in message.lower() and HMAC_KEY.hex() not in message


@pytest.mark.parametrize("output", ["in.csv", "link.csv", "aes.key"])
def test_the_output_may_not_be_an_input(table, output):
    write(saved())
    Path("link.csv").symlink_to("in.csv")
    assert "input" in table.fails(f"in.csv {output} --encrypt email {KEYED}")


def test_sha3_as_hashlib_spells_it(table):
    write(saved([["a", "b"], ["x", "y"]]))
    table(f"in.csv out.csv --hash a --hmac b --algorithm sha3_256 {HMAC_KEYED}")
    assert read("out.csv")[1] == [hashed("x", "sha3_256"), keyed("y", "sha3_256")]


def test_all_the_actions_at_once(table, device_name):
    write(saved([["a", "b", "c", "d"], ["x", "y", "zé", b64(sealed("w,"))], ["1", "", "", ""]]))
    actions = "--hash a --hash a --hmac b --encrypt c --decrypt d --algorithm SHA-1"
    table(f"in.csv out.tsv {actions} {KEYED} {HMAC_KEYED} --device {device_name}")
    _, (a, b, c, d), nulls = read("out.tsv", "\t")
    assert (a, b, d) == (hashed("x", "sha1"), keyed("y", "sha1"), "w,")
    assert opened(base64.b64decode(c, validate=True)) == "zé".encode()
    assert nulls == [hashed("1", "sha1"), "", "", ""]


@pytest.mark.parametrize("middle", ["middle.csv", "middle.parquet"])
def test_decryption_restores_the_file(table, middle):
    write(saved() + '"",,\n')
    table(f"in.csv {middle} --encrypt note --encrypt id {KEYED}")
    assert b"lines" not in Path(middle).read_bytes()
    table(f"{middle} out.csv --decrypt note --decrypt id {KEYED}")
    assert Path("out.csv").read_bytes() == Path("in.csv").read_bytes()


def test_one_column_and_no_rows(table):
    write('email\na\n""\nb;c\n')
    table("in.csv out.csv --hash email")
    assert read() == [["email"], [hashed("a")], [""], [hashed("b;c")]]
    write("id;email")
    table("in.csv out.csv --hash email")
    assert read() == [["id", "email"]]


def test_a_lookalike_column_is_pointed_out_and_other_repeats_pass(table):
    write("email,Email ,x,x,\na,b,1,2,\n")
    assert "'Email ' looks like 'email'" in table("in.csv out.csv --hash email")
    assert read() == [["email", "Email ", "x", "x", ""], [hashed("a"), "b", "1", "2", ""]]


def test_spark_ciphertext_in_base64_broken_by_crlf(table, vectors):
    cases = json.loads((vectors / "sql" / "spark.json").read_text())
    for key in {case["key"] for case in cases}:
        ours = [{name: bytes.fromhex(case[name]) for name in ("pt", "gcm")} for case in cases if case["key"] == key]
        write(key, "aes.key")
        write(saved([["v"], *([base64.encodebytes(case["gcm"]).decode().replace("\n", "\r\n")] for case in ours)]))
        table(f"in.csv out.csv --decrypt v --binary {KEYED}")
        assert read()[1:] == [[b64(case["pt"])] for case in ours]


@pytest.mark.parametrize(
    ("bad", "expected"),
    [
        (b64(bytes(40)), "failed authentication"),
        (b64(b"short"), "failed authentication"),
        ("a secret!", "is not base64"),
        (b64(sealed(b"secret\xff")), "decrypts to bytes that are not UTF-8 text; pass --binary"),
    ],
    ids=["forged", "short", "plain", "binary"],
)
def test_the_first_failing_row_is_numbered_in_the_whole_file(table, blocks, bad, expected):
    good = b64(sealed("fine"))
    write(saved([["id", "v"], *enumerate([good, "", good, good, bad, "?", b64(bytes(40))])]))
    message = table.fails(f"in.csv out.csv --decrypt v {KEYED}")
    assert f"row 5 of column 'v' {expected}" in message
    assert "secret" not in message


@pytest.mark.parametrize("ends", [("/dev/stdin", "/dev/stdout"), ("-", "-")])
def test_pipes(table, ends):
    command = [sys.executable, "-m", "lanecrypt", "table", *ends, "--hash", "b"]
    result = subprocess.run(command, input="a;b\n1;2\n", capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, f"a,b\n1,{hashed('2')}\n", "")


def test_parquet_in_a_pipe_is_named_as_such(table):
    write(saved())
    table("in.csv in.parquet --hash id")
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb") as pipe:
            pipe.write(Path("in.parquet").read_bytes())
        assert "through a pipe" in table.fails(f"/dev/fd/{reader} out.csv --hash email")


def test_a_file_named_dash_is_reached_by_its_path(table):
    write("a\n1\n")
    table("in.csv ./- --hash a")
    table("./- out.csv --hash a")
    assert read() == [["a"], [hashed(hashed("1"))]]


def test_a_folder_cannot_go_to_standard_output(table):
    Path("folder").mkdir()
    assert "not standard input or output" in table.fails("folder - --hash a")


@pytest.mark.parametrize("name", ["out.csv.xz", "out.XLSX", "out.xls", "out.zip", "out.parquet.zst", "out.json"])
def test_a_name_that_promises_another_format_is_refused(table, name):
    write(saved())
    assert f"{name}: the output is plain CSV or Parquet" in table.fails(f"in.csv {name} --hash email")


def test_without_pyarrow_the_error_names_the_extra(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "lanecrypt[columns]" in table.fails("in.csv out.csv --hash a")


def parse(text, block_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_text, "BLOCK_SIZE", block_size)
        patch.setattr(csv_reader, "_HEADER_SEARCH", 4)
        reader = csv_reader.CsvReader(io.BytesIO(text.encode()), ["k"], csv_reader.CsvOptions(",", quoting="rfc4180"))
        return [list(row.values()) for part in reader.parts(2) for batch in part.batches() for row in batch.to_pylist()]


CELLS = st.text('a,;"\r\n \té\ufeff\0\\', max_size=5)


@SEEDED
@given(st.lists(st.tuples(CELLS, CELLS)), st.integers(1, 40))
def test_any_cells_survive_writing_and_reading(rows, block_size):
    out, schema = io.BytesIO(), pa.schema({"k": pa.string(), "v": pa.string()})
    writer = csv_writer.CsvWriter(out, schema, ",", True, streams.Format("", None))
    writer.append(writer.encode(pa.record_batch([[k for k, _ in rows], [v for _, v in rows]], schema)))
    text = out.getvalue().decode()
    assert list(csv.reader(io.StringIO(text, newline=""), strict=True)) == [["k", "v"], *map(list, rows)]
    assert parse(text, block_size) == [[cell or None for cell in row] for row in rows]


@settings(SEEDED, max_examples=400)
@given(st.lists(st.sampled_from(["a", ",", '"', '""', "\n", "\r", "a,a\n", '"a","a"\r\n'])), st.integers(1, 40))
def test_any_text_is_read_as_the_csv_module_reads_it_or_refused(pieces, block_size):
    text = "k,v\n" + "".join(pieces)
    try:
        expected = list(csv.reader(io.StringIO(text, newline=""), strict=True))[1:]
    except csv.Error:
        expected = None
    try:
        rows = parse(text, block_size)
    except ValueError as error:
        assert "the row on line" in str(error)
        assert expected is None or any(len(row) not in (0, 2) for row in expected)
    else:
        assert [row for row in rows if any(row)] == [[cell or None for cell in row] for row in expected if any(row)]


@SEEDED
@given(st.lists(st.none() | st.binary(max_size=70)), st.integers(0, 3))
def test_base64_of_columns(values, start):
    texts = [None if value is None else b64(value) for value in values]
    wrapped = [None if value is None else base64.encodebytes(value).decode() for value in values]
    assert base64_columns.encode(pa.array(values, pa.binary())[start:]).to_pylist() == texts[start:]
    for column in texts, wrapped:
        assert base64_columns.decode(pa.array(column, pa.string())[start:]).to_pylist() == values[start:]


def test_malformed_base64_is_null_and_does_not_shift_its_neighbours():
    rows = ["QQ", "QQ=", "Q===", "QQ==QQ==", "====", "QQ-_", "QUJé", "QUI="]
    assert base64_columns.decode(pa.array(rows)).to_pylist() == [None] * 7 + [b"AB"]
