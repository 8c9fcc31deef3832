"""Listing devices, naming one, and the settings that replace the defaults."""

import re
import subprocess
import sys

import pytest

import lanecrypt as lc
import references
from lanecrypt import _runtime, hazmat
from lanecrypt._runtime import device as devices
from samples import arguments, noise

KEY = noise(16)
CALLS = {
    "digest": lambda **options: lc.digest(b"", "sha256", **options),
    "digest_rows": lambda **options: lc.digest_rows([], "sha256", **options),
    "hasher": lambda **options: lc.hasher("sha256", **options),
    "encrypt": lambda **options: lc.encrypt(b"", KEY, **options),
    "decrypt": lambda **options: lc.decrypt(bytes(72), KEY, **options),
    "encrypt_rows": lambda **options: lc.encrypt_rows([], KEY, **options),
    "decrypt_rows": lambda **options: lc.decrypt_rows([], KEY, **options),
    "hazmat": lambda **options: hazmat.encrypt(b"", "aes-128-ecb", KEY, **options),
    "hazmat_rows": lambda **options: hazmat.encrypt_rows([], "aes-128-ecb", KEY, **options),
}


@pytest.fixture
def used(monkeypatch):
    """The ids of the devices that have been given work."""
    ids = set()
    monkeypatch.setattr(devices, "OBSERVERS", [lambda queue: ids.add(queue.device.id)])
    return ids


def test_the_cpu_is_listed_first_and_each_device_has_an_id_and_a_name():
    devices = lc.devices()
    assert devices[0].id == "cpu" and len({device.id for device in devices}) == len(devices)
    assert all(re.fullmatch(r"cpu|(cuda|opencl):[0-9]+", device.id) and device.name for device in devices)


def test_a_named_device_does_the_work(device_name, used):
    listed = next(device for device in lc.devices() if device.id.startswith(device_name))
    for spelling in device_name, device_name.upper(), listed.id, listed:
        used.clear()
        assert lc.digest(b"abc", "blake3", device=spelling) == references.digest(b"abc", "blake3")
        assert listed.id in used


def test_a_torch_device_is_a_name():
    device = pytest.importorskip("torch").device("cpu")
    assert lc.digest(b"abc", "blake3", device=device) == references.digest(b"abc", "blake3")


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_an_absent_device_never_falls_back(call, monkeypatch):
    for name in "cuda:99", "opencl:99", "cpu:1", "tpu", "", "cuda:-1":
        with pytest.raises(lc.DeviceError):
            call(device=name)
    with pytest.raises(TypeError, match="device"):
        call(device=0)
    monkeypatch.setenv("LANECRYPT_DEVICE", "cuda:99")
    with pytest.raises(lc.DeviceError):
        call()


def test_small_host_data_stays_on_the_cpu(used):
    lc.digest(noise(1000), "blake3")
    lc.encrypt_rows([b"row"], KEY)
    assert used == {"cpu"}


def test_the_environment_replaces_the_default_but_not_the_argument(device_name, used, monkeypatch):
    monkeypatch.setenv("LANECRYPT_DEVICE", device_name)
    lc.digest(b"abc", "blake3", device="cpu")
    assert used == {"cpu"}
    lc.digest(b"abc", "blake3")
    assert _runtime.find(device_name).id in used


@pytest.mark.parametrize("threads", ["1", "2", "1000"])
def test_the_number_of_threads_changes_no_result(threads, monkeypatch):
    monkeypatch.setenv("LANECRYPT_THREADS", threads)
    message, options = noise(5_000_001), arguments("aes-128-ctr")
    assert hazmat.encrypt(message, "aes-128-ctr", **options) == references.encrypt(message, "aes-128-ctr", **options)


@pytest.mark.parametrize("threads", ["0", "-1", "many"])
def test_a_bad_number_of_threads_is_refused(threads, monkeypatch):
    monkeypatch.setenv("LANECRYPT_THREADS", threads)
    with pytest.raises(ValueError, match="LANECRYPT_THREADS"):
        lc.digest(bytes(5_000_000), "blake3")


def test_importing_loads_no_driver_compiler_or_framework():
    script = "import sys, lanecrypt; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"cuda.bindings", "pyopencl", "llvmlite", "torch", "jax", "cupy", "pyarrow", "dask"} & set(loaded)
