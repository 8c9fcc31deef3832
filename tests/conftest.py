import os
from functools import cache
from pathlib import Path

import pytest

import lanecrypt as lc
from array_libraries import LIBRARIES, ON_GPU
from paths import HAS_GPU, PATHS, back_end, device_for


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run huge inputs, and every algorithm on every path")


def pytest_configure(config):
    os.environ.pop("LANECRYPT_DEVICE", None)
    os.environ.setdefault("LANECRYPT_CACHE", str(config.rootpath / ".pytest_cache" / "kernels"))
    # Otherwise the first worker that touches JAX takes most of the GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Otherwise PoCL builds each kernel twice and vectorises it, which takes several times as long.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    os.environ.setdefault("POCL_WORK_GROUP_METHOD", "loops")


def _is_slow(item):
    return item.get_closest_marker("slow") or (not HAS_GPU and item.get_closest_marker("slow_without_gpu"))


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if _is_slow(item)])
        items[:] = [item for item in items if not _is_slow(item)]


def missing(what, reason):
    """Skip visibly, or fail if LANECRYPT_REQUIRE (a list such as "cuda,vectors") names what is missing."""
    required = os.environ.get("LANECRYPT_REQUIRE", "").split(",")
    (pytest.fail if what in required else pytest.skip)(f"{what}: {reason}")


@cache
def _back_ends_present():
    return {device.id.partition(":")[0] for device in lc.devices()}


def _require(kind):
    if kind not in _back_ends_present():
        missing(kind, "no such device here")
    return kind


@pytest.fixture(scope="session", params=["cpu", "opencl", "cuda"])
def device_name(request):
    """Each back end by its public name."""
    return _require(request.param)


@pytest.fixture(params=PATHS)
def device(request):
    """Each path of each back end, to pass as `device=`. `paths.on_paths` pairs them with algorithms."""
    _require(back_end(request.param))
    return device_for(request.param)


@pytest.fixture(scope="session")
def cuda():
    return _require("cuda")


@pytest.fixture(scope="session")
def opencl():
    return _require("opencl")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def to(request, torch):
    """Each place for PyTorch's tensors."""
    return _require(request.param)


@pytest.fixture
def library(request):
    """A kind of array, chosen with `array_libraries.in_libraries`."""
    if request.param in ON_GPU:
        _require("cuda")
    return LIBRARIES[request.param]()


@pytest.fixture(scope="session")
def vectors():
    """The folder of outside test vectors."""
    folder = Path(os.environ.get("LANECRYPT_VECTORS") or Path(__file__).parents[2] / "shared" / "vectors")
    if not folder.is_dir():
        missing("vectors", "set LANECRYPT_VECTORS to their folder")
    return folder
