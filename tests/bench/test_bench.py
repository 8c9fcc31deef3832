"""`lanecrypt bench`: that it runs each kind of case, and that it believes no wrong result."""

import json
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import lanecrypt as lc
import real_age
from lanecrypt import hazmat
from lanecrypt._bench import catalogue, plain, rows, run, startup
from lanecrypt._bench.job import Case, Job, Peer, Setting
from lanecrypt._bench.stock import Home, Stock, read
from lanecrypt._cli import main
from lanecrypt._cli.bench import parse_size
from lanecrypt._runtime import CPU, find
from lanecrypt._runtime import device as devices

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
    fingerprint fingerprint/small load_tensors save_tensors fingerprint/one fingerprint/transposed
    fingerprint/transposed-f32 sha256/100 encrypt/file decrypt/file encrypt_rows/4KiB decrypt_rows/64KiB
    encrypt_rows/64KiB-uneven decrypt_rows/4KiB-uneven chacha20-poly1305 chacha20-poly1305/decrypt
    chacha20-poly1305/strings encrypt/age decrypt/age-2
"""


@pytest.mark.parametrize("case", EACH_KIND.split())
def test_each_kind_of_case_is_timed_beside_a_peer(bench, case):
    for result in bench(case, "-d", "cpu", "-s", "1,100KB", "--no-limits")["results"]:
        if result["skipped"]:
            pytest.skip(result["skipped"])
        assert result["call"]["bytes_per_second"] == result["call"]["size"] / result["call"]["seconds"]
        assert result["verified_against"] and bool(result["peers"]) == (case != "fingerprint/one")
        for peer in result["peers"]:
            assert peer["ratio"] == result["call"]["bytes_per_second"] / peer["rate"]["bytes_per_second"]
        assert result["parts"]["delegated"] == (case in ("sha256", "aes-128-cbc")) == (result["kernels"] is None)


@pytest.mark.xdist_group("transformers")
def test_whole_models_are_timed_beside_their_peers(bench, to):
    pytest.importorskip("transformers"), pytest.importorskip("accelerate")
    data = "host" if to == "cpu" else "resident"
    results = bench("models", "-d", "auto", "--data", data, "-s", "100KB", "--no-limits")["results"]
    assert [bool(each["verified_against"] and each["peers"]) for each in results] == [True] * 8


def test_the_command_is_timed_beside_ages(bench):
    real_age.program()
    (result,) = bench("decrypt/age-command", "-d", "auto", "-s", "100KB", "--no-limits")["results"]
    assert result["verified_against"] and [peer["name"] for peer in result["peers"]] == ["age"]


@pytest.mark.slow
def test_every_case_runs(bench, device_name):
    assert len(bench("*", "-d", device_name, "-s", "50KB", "--no-peers")["results"]) == len(catalogue.CASES)


@pytest.mark.parametrize("device_name", ["opencl", "cuda"], indirect=True)
@pytest.mark.slow_without_gpu
def test_a_gpu_is_timed_on_host_and_resident_data(bench, device_name):
    report = bench("aes-128-ctr", "sha256/strings", "-d", device_name, "-s", "300KB", "--data", "host,resident")
    on_host, resident = report["results"][:2]
    assert on_host["parts"]["transfer"] > 0 == resident["parts"]["transfer"]
    assert all(each["parts"]["ran_on"] == f"{device_name}:0" for each in report["results"])
    assert all(rate > 0 for rate in report["devices"][0]["limits"].values())
    assert resident["peers"][0]["name"] == "copy_" != on_host["peers"][0]["name"]


@pytest.mark.parametrize(
    ("case", "limit"),
    [
        ("latency", "copy_"),
        ("bus", "pinned copy"),
        ("*crypt_rows/64KiB*", "lc.encrypt"),
        ("fingerprint/transposed*", ".contiguous()"),
        ("load_tensors", "plain threaded read to the GPU"),
        ("save_tensors", "plain write"),
    ],
)
def test_resident_data_is_timed_beside_its_limit_with_no_device_named(bench, cuda, case, limit):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("PyTorch has no CUDA")
    results = bench(case, "-d", "auto", "--data", "resident", "-s", "300KB")["results"]
    assert {each["peers"][0]["name"] for each in results} == {limit}


def test_the_bus_is_skipped_without_a_gpu(bench):
    assert all("needs resident data" in each["skipped"] for each in bench("bus", "-d", "auto")["results"])


@pytest.mark.parametrize("device_name", ["cpu", "cuda"], indirect=True)
def test_a_plain_read_gets_the_whole_file(device_name, tmp_path):
    home = Home(Stock(), find(device_name))
    if home.resident and home.framework != "torch":
        pytest.skip("PyTorch has no CUDA")
    (tmp_path / "file").write_bytes(data := home.stock.noise(9 * MIB + 1).tobytes())
    with ExitStack() as cleanup:
        for make in plain.reads(Setting(len(data), home, None, cleanup), tmp_path / "file", keep=True):
            assert read(make().call()) == data


def test_the_fastest_peer_of_one_name_counts():
    peers = [lambda pause=pause: Peer("nap", lambda: time.sleep(pause), 1) for pause in (0.1, 0.001, 0.1)]
    case = Case("case", "", lambda setting: Job(int, lambda result: True, "nothing", 1, peers=peers))
    (peer,) = run.Bench(0, True).measure(run.Measurement(case, 1, CPU, CPU)).peers
    assert peer.rate.seconds < 0.1


def test_deleting_the_earlier_file_is_not_timed(bench, monkeypatch):
    unlink = Path.unlink

    def slowly(path, **options):
        time.sleep(0.3 * (path.name == "saved" and path.exists()))
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", slowly)
    (result,) = bench("save_tensors", "-d", "auto", "-s", "1KB")["results"]
    assert max(result["call"]["seconds"], result["peers"][0]["rate"]["seconds"]) < 0.3


def test_uneven_rows_stay_within_half_of_their_width():
    sizes = np.diff(rows.ragged_offsets(Setting(MIB, Home(Stock(), CPU), None, ExitStack()), "4096-uneven"))
    assert 2048 <= sizes.min() < sizes.max() <= 6144 and MIB - 6144 < sizes.sum() <= MIB and (sizes % 2).any()


def test_a_device_can_do_without_a_feature(bench, monkeypatch):
    targets = set()
    monkeypatch.setattr(devices, "OBSERVERS", [lambda queue: targets.add(queue.device.target)])
    bench("aes-128-ctr", "--without", "aes")
    assert any("aes" not in each.features for each in targets)
    assert main(["bench", "--without", "tables"]) == 1


def test_short_bytes_are_marked_as_delegated(bench):
    results = bench("aes-128-gcm/decrypt", "encrypt", "-d", "auto", "-s", "64,1MB", "--data", "bytes")["results"]
    assert [each["parts"]["delegated"] for each in results] == [True, False] * 2


def test_starting_a_process(bench):
    (result,) = bench("startup", "-d", "cpu", "--no-limits")["results"]
    assert result["call"]["seconds"] > 0.01 and result["parts"] is None


@pytest.mark.slow_without_gpu
def test_the_first_calls_on_tensors(bench):
    pytest.importorskip("torch")
    (result,) = bench("startup/tensors", "-d", "auto", "-s", "4KiB")["results"]
    assert result["call"]["seconds"] > 0.01 and result["call"]["rows"] == 4


@pytest.mark.parametrize(
    ("program", "error"),
    [("import pickle, sys; pickle.dump((1.0, {}), sys.stdout.buffer)", "differs"), ("1 / 0", "ZeroDivisionError")],
)
def test_a_new_process_that_goes_wrong_gets_no_figure(bench, monkeypatch, program, error):
    pytest.importorskip("torch")
    monkeypatch.setattr(startup, "_TENSORS", program)
    assert error in bench("startup/tensors", "-d", "auto", status=1)["results"][0]["error"]


def test_serial_cases_are_capped_on_a_gpu(device_name):
    device = find(device_name)
    sizes = [each.size for each in run.plan(catalogue.chosen(["serial"]), [2048 * MIB], [device], [])]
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
    if isinstance(result, lc.Fingerprint):
        return lc.Fingerprint("0" * 64, result.tensors)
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
        ("chacha20-poly1305", hazmat, "encrypt"),
        ("chacha20-poly1305/4096", hazmat, "encrypt_rows"),
        ("encrypt", lc, "encrypt"),
        ("encrypt/age", lc, "encrypt"),
        ("decrypt/age-2", lc, "decrypt"),
        ("decrypt/128", lc, "decrypt"),
        ("encrypt_rows", lc, "encrypt_rows"),
        ("decrypt_rows", lc, "decrypt_rows"),
        ("encrypt_rows/64KiB", lc, "encrypt_rows"),
        ("decrypt_rows/2MiB-uneven", lc, "decrypt_rows"),
        ("fingerprint/one", lc, "fingerprint"),
        ("fingerprint/transposed", lc, "fingerprint"),
    ],
)
def test_a_wrong_result_gets_no_figure_and_the_rest_go_on(bench, monkeypatch, case, module, call):
    honest = getattr(module, call)
    monkeypatch.setattr(module, call, lambda *arguments, **options: spoiled(honest(*arguments, **options)))
    other = "aes-128-ctr" if module is lc else "blake3"
    wrong, right = bench(case, other, "-d", "cpu", "-s", "1MB", "--no-peers", "--no-limits", status=1)["results"]
    assert "differs" in wrong["error"] and wrong["call"] is None and right["call"]


@pytest.mark.parametrize(
    ("case", "call", "spoil"),
    [
        ("encrypt/file", "encrypt_stream", lambda source: (source.read(1), source)[1]),
        ("save_tensors", "save_tensors", lambda tensors: {name: -each for name, each in tensors.items()}),
        ("sha256/100", "digest_rows", lambda column: column[::-1]),
    ],
)
def test_a_result_for_other_data_gets_no_figure(bench, monkeypatch, case, call, spoil):
    honest = getattr(lc, call)
    monkeypatch.setattr(lc, call, lambda data, *arguments, **options: honest(spoil(data), *arguments, **options))
    assert "differs" in bench(case, "-d", "auto", "-s", "100KB", status=1)["results"][0]["error"]


def test_a_stream_that_writes_nothing_gets_no_figure(bench, monkeypatch):
    monkeypatch.setattr(lc, "decrypt_stream", lambda *arguments, **options: None)
    assert "differs" in bench("decrypt/file", "-d", "auto", "-s", "100KB", status=1)["results"][0]["error"]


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
