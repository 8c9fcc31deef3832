"""`lanecrypt table --scheduler` on a local cluster of worker processes."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

import lanecrypt as lc
from real_age import ALICE
from table_support import HMAC_KEY, HMAC_KEYED, KEY, KEYED, hashed, keyed, opened, table_fixture  # noqa: F401

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
distributed = pytest.importorskip("distributed")

from lanecrypt._cli.keys import Keyring  # noqa: E402
from lanecrypt._tables import cluster as table_cluster  # noqa: E402

pytestmark = pytest.mark.xdist_group("table-cluster")
NAMES = [f"day={i % 2}/{i}.parquet" for i in range(8)]
LOCAL = {
    "host": "127.0.0.1",
    "silence_logs": 100,
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **LOCAL) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(client, table):
    """The option that names the cluster, with a dataset in `in`."""
    for name in NAMES:
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"a": [name, None], "b": [name, None]}), Path("in", name))
    client.wait_for_workers(2, timeout=60)
    return f"--scheduler {client.scheduler.address}"


def column(path, name):
    return pq.ParquetFile(path).read()[name].to_pylist()


def test_only_the_workers_read_the_keys(table, cluster, monkeypatch):
    monkeypatch.setattr(Keyring, "key_or_keyset", lambda *_: pytest.fail("the client read a key"))
    assert not table(f"in out --hmac a --encrypt b {KEYED} {HMAC_KEYED} {cluster}")
    for name in NAMES:
        assert column(f"out/{name}", "a") == [keyed(name), None]
        assert [opened(value) for value in column(f"out/{name}", "b")] == [name.encode(), None]


def test_transform_leaves_the_callers_logging_alone(client, cluster):
    logging.disable(logging.DEBUG)
    try:
        lc.tables.transform("in", "out", hash="a", scheduler=client.scheduler.address)
        assert logging.root.manager.disable == logging.DEBUG
    finally:
        logging.disable(logging.NOTSET)


def test_the_workers_open_an_encrypted_key_file(table, cluster):
    Path("identity").write_text(ALICE.export())
    Path("key.age").write_bytes(lc.encrypt(KEY.hex().encode(), ALICE))
    assert not table(f"in out --encrypt b --key-file key.age -i identity {cluster}")
    assert opened(column(f"out/{NAMES[0]}", "b")[0]) == NAMES[0].encode()


def test_a_short_hmac_key_on_the_workers_is_warned_of_once(table, cluster):
    Path("hmac.key").write_text("ab" * 15)
    assert table(f"in out --hmac a {HMAC_KEYED} {cluster}").count("only 15 byte") == 1


def test_the_workers_keep_a_type_that_arrow_lacks(table, cluster):
    duckdb = pytest.importorskip("duckdb")
    duckdb.sql("copy (select 'x' a, interval 2 month span) to 'in.parquet'")
    table(f"in.parquet out.parquet --hash a {cluster}")
    assert duckdb.sql("select a, span::text from 'out.parquet'").fetchall() == [(hashed("x"), "2 months")]


def test_one_file(table, cluster):
    table(f"in/{NAMES[0]} out.parquet --hash a {cluster}")
    assert column("out.parquet", "a") == [hashed(NAMES[0]), None]
    assert "input" in table.fails(f"out.parquet out.parquet --hash a {cluster}")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--encrypt a --key-file absent.key", "a worker cannot find"),
        (f"--encrypt a --hmac b {KEYED} --hmac-key-file aes.key", "same key"),
        (f"--decrypt a {KEYED}", "row 1 of column 'a' is not base64"),
        ("--hash a --device cpu:7", "cpu:7"),
    ],
)
def test_a_failure_on_a_worker_leaves_nothing(table, cluster, options, expected):
    assert expected in table.fails(f"in out {options} {cluster}")


def test_the_real_command_fails_in_one_line(table, cluster):
    command = [sys.executable, "-m", "lanecrypt", "table", *f"in out --decrypt a {KEYED} {cluster}".split()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr


def test_workers_whose_keys_differ_are_caught(table, cluster, monkeypatch):
    def with_another_key_for_one_file(source, folder, plan, given, salt):
        from lanecrypt._tables.cluster import convert_on_worker

        return convert_on_worker(
            source, folder, plan, replace(given, key=bytes(32)) if source.stem == "5" else given, salt
        )

    monkeypatch.setattr(table_cluster, "convert_on_worker", with_another_key_for_one_file)
    message = table.fails(f"in out --encrypt a {KEYED} {cluster}")
    assert "different keys" in message
    assert KEY.hex() not in message and HMAC_KEY.hex() not in message


def test_a_worker_killed_midway_costs_nothing(table, cluster, monkeypatch):
    mark = Path("killed").absolute()

    def dying_once(source, folder, **arguments):
        from lanecrypt._tables.cluster import convert_on_worker

        draft, *rest = convert_on_worker(source, folder, **arguments)
        if source.stem == "3" and not mark.exists():
            mark.touch()
            os.truncate(draft, 10)
            os.kill(os.getpid(), signal.SIGKILL)
        return draft, *rest

    monkeypatch.setattr(table_cluster, "convert_on_worker", dying_once)
    table(f"in out --hash a {cluster}")
    assert sorted(os.listdir()) == ["aes.key", "hmac.key", "in", "killed", "out"]
    assert sorted(str(path.relative_to("out")) for path in Path("out").rglob("*") if path.is_file()) == sorted(NAMES)
    assert all(column(f"out/{name}", "a") == [hashed(name), None] for name in NAMES)


def test_no_scheduler_at_the_address(table, monkeypatch):
    monkeypatch.setattr(table_cluster, "_CONNECT_SECONDS", 0.3)
    pq.write_table(pa.table({"a": ["x"]}), "in.parquet")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        assert address in table.fails(f"in.parquet out.parquet --hash a --scheduler {address}")


@pytest.mark.slow
def test_a_scheduler_lost_midway_is_one_line(table):
    pq.write_table(pa.table({"a": ["x"]}), "in.parquet")
    command = [sys.executable, "-m", "lanecrypt", "table", "in.parquet", "out.parquet", "--hash", "a", "--scheduler"]
    with distributed.LocalCluster(n_workers=0, **LOCAL) as idle:
        process = subprocess.Popen([*command, idle.scheduler_address], stderr=subprocess.PIPE, text=True)
        assert "waiting for a worker" in process.stderr.readline()
        while not idle.scheduler.tasks and process.poll() is None:
            time.sleep(0.05)
    _, message = process.communicate(timeout=120)
    assert (process.returncode, message.count("\n")) == (1, 1), message
    assert sorted(os.listdir()) == ["aes.key", "hmac.key", "in.parquet"]
