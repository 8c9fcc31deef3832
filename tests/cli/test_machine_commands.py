"""`lanecrypt devices`, `lanecrypt selftest`, and the tour that `make run` gives."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import lanecrypt as lc
import paths
import references
from lanecrypt import _runtime
from lanecrypt._algorithms import CIPHERS, HASHES
from lanecrypt._cli import main
from variants import variants_of

TOUR = Path(__file__).parents[2] / "examples" / "tour.py"


def test_devices_lists_each_device(capsys):
    assert main(["devices"]) == 0
    lines = capsys.readouterr().out.splitlines()
    for device in lc.devices():
        assert any(line.startswith(device.id) and device.name in line for line in lines)


def test_devices_lists_only_a_named_device_and_fails_without_it(capsys):
    assert main(["devices", "--device", "cpu"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["cpu"]
    assert main(["devices", "--device", "cpu:7"]) == 1
    assert "no cpu:7" in capsys.readouterr().err


def test_devices_says_why_a_back_end_is_missing(capsys, monkeypatch):
    def absent():
        raise lc.DeviceError("install the driver")

    monkeypatch.setitem(_runtime.BACK_ENDS, "cuda", absent)
    assert main(["devices"]) == 0
    assert "cuda      not available: install the driver" in capsys.readouterr().out


def test_every_algorithm_has_an_answer_that_other_code_agrees_with():
    hashes, ciphers = ([each for one in group.values() for each in one.answers] for group in (HASHES, CIPHERS))
    for each in hashes:
        assert references.digest(each.message, each.algorithm, each.key) == each.result
    for each in ciphers:
        assert references.encrypt(each.message, each.algorithm, each.key, each.iv, each.aad) == each.result
    covered = {each.algorithm.partition("-t16")[0] for each in hashes + ciphers}
    assert covered == {*paths.HASHES, *paths.CIPHERS, *paths.SIV}


def test_selftest_passes_on_the_cpu_with_kernels_that_the_secrecy_check_knows(capsys, monkeypatch):
    monkeypatch.setattr(_runtime.CPU, "kernels", {})  # Other tests register hashes of their own.
    assert main(["selftest", "--device", "cpu"]) == 0
    output = capsys.readouterr().out
    assert all(name in output for name in paths.HASHES + paths.CIPHERS) and "FAILED" not in output
    assert _runtime.CPU.kernels
    for function, variant in _runtime.CPU.kernels:
        assert variant in variants_of(function.__name__)


def test_selftest_takes_names_and_runs_on_every_device(capsys):
    assert main(["selftest", "SHA-256", "sha25?"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[:-1]]
    assert lines == [[device.id, "sha256", "ok"] for device in lc.devices()]
    assert main(["selftest", "sha3_256", "--device", "cpu"]) == 0


@pytest.mark.slow
def test_the_whole_selftest(device_name):
    assert main(["selftest", "--device", device_name]) == 0


def test_selftest_reports_a_wrong_answer_and_goes_on(capsys, monkeypatch):
    monkeypatch.setattr(HASHES["md5"], "answers", [replace(each, result=bytes(16)) for each in HASHES["md5"].answers])
    assert main(["selftest", "--device", "cpu", "md5", "sha256"]) == 1
    output, errors = capsys.readouterr()
    assert [line.split()[2] for line in output.splitlines()] == ["FAILED:", "ok"] and "1 of 2" in errors


@pytest.mark.parametrize(("arguments", "message"), [(["sha3"], "choose from md5"), (["--device", "tpu"], "no device")])
def test_selftest_refuses_unknown_names(capsys, arguments, message):
    assert main(["selftest", *arguments]) == 1
    assert message in capsys.readouterr().err


def tour(*arguments):
    return subprocess.run([sys.executable, TOUR, *arguments], capture_output=True, text=True, timeout=300)


def test_the_tour_finds_real_text_by_itself():
    done = tour()
    assert done.returncode == 0 and done.stdout.count("\nok ") == 3 and "GB/s" in done.stdout


@pytest.mark.parametrize(("content", "lines"), [(b"", 0), (b"one\r\n\n\xff and no end", 3)])
def test_the_tour_takes_any_file(tmp_path, content, lines):
    (tmp_path / "file").write_bytes(content)
    done = tour(tmp_path / "file")
    assert done.returncode == 0 and f"{len(content)} bytes in {lines} lines" in done.stdout


def test_the_tour_names_a_missing_file(tmp_path):
    done = tour(tmp_path / "absent")
    assert done.returncode == 1 and "absent" in done.stderr and "Traceback" not in done.stderr
