import os
from pathlib import Path

import pytest

import lanecrypt as lc


def missing(what, reason):
    """Skip visibly, or fail if LANECRYPT_REQUIRE (a list such as "cuda,vectors") names what is missing."""
    required = os.environ.get("LANECRYPT_REQUIRE", "").split(",")
    (pytest.fail if what in required else pytest.skip)(f"{what}: {reason}")


@pytest.fixture(scope="session", params=["cpu", "opencl", "cuda"])
def device_name(request):
    """Each back end by its public name."""
    if not any(device.id.startswith(request.param) for device in lc.devices()):
        missing(request.param, "no such device here")
    return request.param


@pytest.fixture(scope="session")
def cuda():
    if not any(device.id.startswith("cuda") for device in lc.devices()):
        missing("cuda", "no such device here")
    return "cuda"


@pytest.fixture(scope="session")
def vectors():
    """The folder of outside test vectors."""
    folder = Path(os.environ.get("LANECRYPT_VECTORS") or Path(__file__).parents[2] / "shared" / "vectors")
    if not folder.is_dir():
        missing("vectors", "set LANECRYPT_VECTORS to their folder")
    return folder
