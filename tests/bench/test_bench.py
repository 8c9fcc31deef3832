"""`lanecrypt bench`: that it runs each kind of case, and that it believes no wrong result."""

import json
import time

import numpy as np
import pytest

import lanecrypt as lc
from lanecrypt import hazmat
from lanecrypt._bench import catalogue, run
from lanecrypt._cli import main
from lanecrypt._cli.bench import parse_size
from lanecrypt._runtime import CPU, find

MIB = 1 << 20


@pytest.fixture
def bench(capsys):
    def report(*arguments, status=0):
        assert main(["bench", *arguments, "--seconds", "0", "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return report


EACH_KIND = """
    sha256 blake3 parsha256 hmac-sha256/55 sha256/strings sha256/log-uniform sha256/column aes-128-ctr aes-128-cbc
    aes-128-cbc/decrypt aes-128-gcm aes-128-gcm/decrypt des-ecb/keys encrypt decrypt/128 encrypt_rows decrypt_rows
    fingerprint fingerprint/small load_tensors
"""


@pytest.mark.parametrize("case", EACH_KIND.split())
def test_each_kind_of_case_is_timed_beside_a_peer(bench, case):
    for result in bench(case, "-d", "cpu", "-s", "1,100KB", "--no-limits")["results"]:
        if result["skipped"]:
            pytest.skip(result["skipped"])
        assert result["call"]["bytes_per_second"] == result["call"]["size"] / result["call"]["seconds"]
        assert result["verified_against"] and result["peers"]
        assert result["parts"]["delegated"] == (case in ("sha256", "aes-128-cbc")) == (result["kernels"] is None)


@pytest.mark.slow
def test_every_case_runs(bench, device_name):
    assert len(bench("*", "-d", device_name, "-s", "50KB", "--no-peers")["results"]) == len(catalogue.CASES)


@pytest.mark.parametrize("device_name", ["opencl", "cuda"], indirect=True)
def test_a_gpu_is_timed_on_host_and_resident_data(bench, device_name):
    report = bench("aes-128-ctr", "sha256/strings", "-d", device_name, "-s", "300KB", "--data", "host,resident")
    on_host, resident = report["results"][:2]
    assert on_host["parts"]["transfer"] > 0 == resident["parts"]["transfer"]
    assert all(each["parts"]["ran_on"] == f"{device_name}:0" for each in report["results"])
    assert all(rate > 0 for rate in report["devices"][0]["limits"].values())


def test_short_bytes_are_marked_as_delegated(bench):
    results = bench("aes-128-gcm/decrypt", "encrypt", "-d", "auto", "-s", "64,1MB", "--data", "bytes")["results"]
    assert [each["parts"]["delegated"] for each in results] == [True, False] * 2


def test_starting_a_process(bench):
    (result,) = bench("startup", "-d", "cpu", "--no-limits")["results"]
    assert result["call"]["seconds"] > 0.01 and result["parts"] is None


def test_serial_cases_are_capped_on_a_gpu(device_name):
    device = find(device_name)
    sizes = [trial.size for trial in run.plan(catalogue.chosen(["serial"]), [2048 * MIB], [device], [])]
    assert max(sizes) == (16 * MIB if device.target.gpu else 2048 * MIB)


def test_the_time_is_that_of_the_public_call(bench, monkeypatch):
    digest = lc.digest
    monkeypatch.setattr(
        lc, "digest", lambda *arguments, **options: (time.sleep(0.05), digest(*arguments, **options))[1]
    )
    (result,) = bench("blake3", "-d", "auto", "-s", "1KB", "--no-peers")["results"]
    assert result["call"]["seconds"] >= 0.05 and result["parts"]["ran_on"] == CPU.id


def spoiled(result):
    if isinstance(result, bytes):
        return bytes(len(result))
    (result.data if isinstance(result, lc.Ragged) else result).reshape(-1)[-1] ^= np.uint8(1)
    return result


@pytest.mark.parametrize(
    ("case", "module", "call"),
    [
        ("blake3", lc, "digest"),
        ("sha256/55", lc, "digest_rows"),
        ("aes-128-ctr", hazmat, "encrypt"),
        ("aes-128-gcm", hazmat, "encrypt"),
        ("aes-128-cbc/decrypt", hazmat, "decrypt"),
        ("des-ecb/keys", hazmat, "encrypt_rows"),
        ("encrypt", lc, "encrypt"),
        ("decrypt/128", lc, "decrypt"),
        ("encrypt_rows", lc, "encrypt_rows"),
        ("decrypt_rows", lc, "decrypt_rows"),
    ],
)
def test_a_wrong_result_gets_no_figure_and_the_rest_go_on(bench, monkeypatch, case, module, call):
    honest = getattr(module, call)
    monkeypatch.setattr(module, call, lambda *arguments, **options: spoiled(honest(*arguments, **options)))
    other = "aes-128-ctr" if module is lc else "blake3"
    wrong, right = bench(case, other, "-d", "cpu", "-s", "1MB", "--no-peers", "--no-limits", status=1)["results"]
    assert "differs" in wrong["error"] and wrong["call"] is None and right["call"]


def test_the_table_marks_delegated_figures(capsys, monkeypatch):
    for name in "LANECRYPT_THREADS", "POLARS_MAX_THREADS":
        monkeypatch.setenv(name, "2")
    assert main(["bench", "sha256", "blake3", "-d", "cpu", "-s", "1KB", "--seconds", "0", "--threads", "1"]) == 0
    output = capsys.readouterr().out
    devices = [line.split()[1] for line in output.splitlines() if line.startswith(("sha256", "blake3"))]
    assert devices == ["cpu*", "cpu"] and "delegated to OpenSSL" in output and ", 1 thread " in output


def test_the_list_has_every_case_and_group(capsys):
    assert main(["bench", "--list"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert catalogue.chosen(names) == [*catalogue.CASES.values()]


def test_sizes():
    sizes = {"64": 64, "1KB": 1000, "1k": 1024, "1.5 MiB": 3 << 19, "2GiB": 1 << 31, "13.5gb": 13_500_000_000}
    assert {text: parse_size(text) for text in sizes} == sizes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sha3"], "--list"),
        (["-s", "0"], "a size is"),
        (["-s", "lots"], "a size is"),
        (["-d", "tpu"], "no device"),
        (["--data", "disk"], "host, resident"),
    ],
)
def test_bad_arguments(capsys, arguments, message):
    assert main(["bench", *arguments]) == 1
    assert message in capsys.readouterr().err
