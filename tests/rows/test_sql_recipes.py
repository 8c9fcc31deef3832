"""The manual's recipes, run as printed, against what Spark, MySQL and PostgreSQL stored."""

import base64
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import lanecrypt as lc
from lanecrypt import hazmat

pa = pytest.importorskip("pyarrow")


@pytest.fixture(scope="module")
def recipes():
    manual = (Path(__file__).parents[2] / "docs" / "formats.md").read_text(encoding="utf-8")
    section = manual.partition("\n## SQL engines\n")[2].partition("\n## ")[0]
    blocks, names = re.findall(r"```python\n(.*?)```", section, re.DOTALL), {}
    assert blocks
    for block in blocks:
        exec(block, names)
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def spark(vectors):
    """For each key, the columns of its cases, with a null at the end."""
    cases = json.loads((vectors / "sql" / "spark.json").read_text())
    tables = {
        bytes.fromhex(key): {
            field: [*(bytes.fromhex(case[field]) for case in cases if case["key"] == key), None] for field in cases[0]
        }
        for key in {case["key"] for case in cases}
    }
    assert sorted(map(len, tables)) == [16, 24, 32]
    return tables.items()


def stored_by(vectors, engine):
    cases = [case for case in json.loads((vectors / "sql" / "mysql_postgres.json").read_text()) if case["db"] == engine]
    assert len(cases) > 10
    for case in cases:
        key, iv, plain, stored = (case.get(name) and bytes.fromhex(case[name]) for name in ("key", "iv", "pt", "ct"))
        yield case["mode"], key, iv, [plain, None], [stored, None]


def test_spark_gcm_needs_no_recipe(spark):
    for key, rows in spark:
        plain, with_aad = rows["pt"], rows["gcm_zero_iv_aad_is_ascii_aad"]
        assert lc.decrypt_rows(pa.array(rows["gcm"]), key).to_pylist() == plain
        assert lc.decrypt_rows(pa.array(with_aad), key, aad=b"aad").to_pylist() == plain
        assert lc.decrypt_rows(pa.array(with_aad), key, errors="null").null_count == len(plain)
        ours = lc.encrypt_rows(pa.array(plain), key).to_pylist()
        assert [row and AESGCM(key).decrypt(row[:12], row[12:], None) for row in ours] == plain
        ivs = pa.array([bytes(12)] * len(plain))
        bodies = hazmat.encrypt_rows(pa.array(plain), f"aes-{8 * len(key)}-gcm", key, iv=ivs, aad=b"aad")
        assert bodies.to_pylist() == [row and row[12:] for row in with_aad]


def test_spark_ecb(recipes, spark):
    for key, rows in spark:
        assert recipes.spark_ecb_encrypt(pa.array(rows["pt"]), key).to_pylist() == rows["ecb"]
        assert recipes.spark_ecb_decrypt(pa.array(rows["ecb"]), key).to_pylist() == rows["pt"]


@pytest.mark.parametrize("column", [pa.array, lambda rows: pa.chunked_array([rows[:1], rows[1:]], pa.binary())])
def test_spark_cbc(recipes, spark, column):
    for key, rows in spark:
        assert recipes.spark_cbc_decrypt(column(rows["cbc"]), key).to_pylist() == rows["pt"]
        *ours, null = recipes.spark_cbc_encrypt(column(rows["pt"]), key).to_pylist()
        assert null is None
        assert len({row[:16] for row in ours}) == len(ours)
        for row, plain in zip(ours, rows["pt"], strict=False):
            pad = 16 - len(plain) % 16
            decryptor = Cipher(algorithms.AES(key), modes.CBC(row[:16])).decryptor()
            assert decryptor.update(row[16:]) == plain + bytes([pad]) * pad


def test_base64_broken_by_crlf(recipes, spark):
    broken = 0
    for key, rows in spark:
        texts = [row and base64.encodebytes(row).decode().strip().replace("\n", "\r\n") for row in rows["gcm"]]
        broken += sum("\r\n" in text for text in texts[:-1])
        assert lc.decrypt_rows(recipes.spark_unbase64(pa.array(texts)), key).to_pylist() == rows["pt"]
    assert broken


def test_mysql(recipes, vectors):
    for mode, key, iv, plain, stored in stored_by(vectors, "mysql"):
        assert recipes.mysql_encrypt(pa.array(plain), key, mode, iv).to_pylist() == stored
        assert recipes.mysql_decrypt(pa.array(stored), key, mode, iv).to_pylist() == plain


def test_pgcrypto(recipes, vectors):
    for kind, key, _, plain, stored in stored_by(vectors, "pg"):
        assert recipes.pgcrypto_encrypt(pa.array(plain), key, kind).to_pylist() == stored
        assert recipes.pgcrypto_decrypt(pa.array(stored), key, kind).to_pylist() == plain
