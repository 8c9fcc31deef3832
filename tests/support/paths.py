"""The ways that a call can be computed, and which algorithms each way changes.

Every key size, mode and direction is a kernel of its own, and compiling them is most of the suite's time. So a
path with a `sample` runs only those algorithms by default, and the others with --slow. A machine with no GPU
gets smaller samples, since it often has few cores, and PoCL takes seconds over each kernel.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import pytest

from lanecrypt import _runtime

HAS_GPU = shutil.which("nvidia-smi") is not None

CHAINS = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512", "sha3-224", "sha3-256", "sha3-384", "sha3-512"]
HMACS = [f"hmac-{name}" for name in CHAINS]
HASHES = [*CHAINS, *HMACS, "blake3", "parsha256"]


def aes(*modes):
    return [f"aes-{bits}-{mode}" for mode in modes for bits in (128, 192, 256)]


def des(*modes):
    return [f"{name}-{mode}" for mode in modes for name in ("des", "des-ede", "des-ede3")]


PADDED = aes("ecb", "cbc") + des("ecb", "cbc")
UNAUTHENTICATED = PADDED + aes("ctr")
GCM = aes("gcm")
SIV = aes("siv")
CHACHA = "chacha20-poly1305"
AEADS = [*GCM, CHACHA]
CIPHERS = UNAUTHENTICATED + AEADS


def _is_aes(name, rows):
    return name.startswith("aes")


def _is_aes_message(name, rows):
    return name.startswith("aes") and not rows


def _may_be_delegated(name, rows):
    return not rows and name in CHAINS + HMACS + aes("ecb", "cbc", "ctr") + AEADS + des("cbc")


def _uses_sha_instructions(name, rows):
    return name.endswith(("sha224", "sha256"))


@dataclass(frozen=True)
class Path:
    changes: Callable[[str, bool], bool] = lambda name, rows: True
    """Whether it matters to an algorithm, for one message or for rows."""
    sample: str = ""
    needs: str = ""
    without: tuple[str, ...] = ()
    """The starts of the features that it lacks."""
    claims: tuple[str, ...] = ()
    """Features that it pretends to have. They bear on timing alone."""
    vector_bits: int = 0
    shared_size: int = 0
    delegates: bool = False


_VAES = "vaes", "vpclmulqdq"
_AVX512 = "avx512", "avx10", "evex512", "amx"
_AVX = *_AVX512, *_VAES, "avx", "fma", "f16c", "xop", "sha512", "sm3", "sm4"
_AES = *_VAES, "aes", "pclmul", "crypto", "sve2-aes", "sve-aes"
_LANES = "md5 sha1 sha256 hmac-sha512 blake3 parsha256 aes-128-ctr aes-192-cbc aes-256-gcm des-ecb"
_LANES += f" {CHACHA} aes-256-siv sha3-256"
_AES_SAMPLE = "aes-128-ctr aes-192-cbc aes-256-gcm aes-256-siv"
_TABLE_SAMPLES = {48: "aes-128-ctr" + " aes-256-gcm" * HAS_GPU, 64: "aes-192-cbc", 227: "aes-128-ctr aes-256-gcm"}
"""By KiB of shared memory. The most has bitsliced warps beside the tables."""

PATHS = {
    "cpu": Path(delegates=True),
    "cpu-own": Path(_may_be_delegated),
    "cpu-avx512": Path(sample=f"{_LANES} des-ede3-cbc", needs="avx512bw"),
    "cpu-avx2": Path(sample=_LANES, needs="avx2", without=_AVX512, vector_bits=256),
    "cpu-128": Path(sample=_LANES, without=_AVX, vector_bits=128),
    "cpu-novaes": Path(_is_aes, "aes-128-ctr aes-256-gcm aes-256-siv", needs="vaes", without=_VAES),
    "cpu-noifma": Path(lambda name, rows: name == CHACHA, needs="avx512ifma", without=("avx512ifma",)),
    "cpu-nosha": Path(_uses_sha_instructions, "sha256 hmac-sha224 parsha256", without=("sha", "crypto")),
    "cpu-noaes": Path(_is_aes, _AES_SAMPLE, without=_AES),
    "opencl": Path(sample=_LANES if HAS_GPU else f"sha256 blake3 aes-128-ctr aes-192-cbc aes-256-gcm {CHACHA}"),
    **{
        f"opencl-{size}k": Path(_is_aes_message, sample, claims=("banks",), shared_size=size << 10)
        for size, sample in _TABLE_SAMPLES.items()
    },
    "opencl-portable": Path(_is_aes, _AES_SAMPLE, needs="ptx", without=("ptx", "banks")),
    "cuda": Path(),
    "cuda-bitsliced": Path(_is_aes, _AES_SAMPLE, without=("banks", "clmad")),
    "cuda-noclmad": Path(lambda name, rows: name in GCM, needs="clmad", without=("clmad",)),
    **{f"cuda-{size}k": Path(_is_aes_message, shared_size=size << 10) for size in (48, 64, 99)},
}
BACK_ENDS = ["cpu", "opencl", "cuda"]
CPU_PATHS = [name for name in PATHS if name.startswith("cpu")]


def back_end(path):
    return path.partition("-")[0]


@cache
def device_for(name):
    """What to pass as `device=`. The back end must be present."""
    if name in BACK_ENDS:
        return name
    path, base = PATHS[name], _runtime.find(back_end(name))
    if path.needs and path.needs not in base.target.features:
        pytest.skip(f"{base.id} has no {path.needs}")
    if path.shared_size > base.target.shared_size:
        pytest.skip(f"{base.id} has less than {path.shared_size >> 10} KiB of shared memory")
    device = base.restricted(
        features=frozenset(each for each in {*base.target.features, *path.claims} if not each.startswith(path.without)),
        vector_bits=path.vector_bits or base.target.vector_bits,
        shared_size=path.shared_size or base.target.shared_size,
    )
    device.delegates = path.delegates
    if device.target == base.target:
        device.kernels = base.kernels
    return device


def on_paths(names, *, rows=False, paths=PATHS):
    """Give a test `device` and `name`: each algorithm with each path that changes it."""
    cases = []
    for path in paths:
        for name in filter(lambda name: PATHS[path].changes(name, rows), names):
            # One worker takes all tests of an algorithm on a back end, so no two compile the same kernel.
            marks = [pytest.mark.xdist_group(f"{back_end(path)}-{name.removeprefix('hmac-')}")]
            if PATHS[path].sample and name not in PATHS[path].sample.split():
                marks.append(pytest.mark.slow)
            if path == "opencl" and rows and name in aes("cbc", "gcm"):  # Each has many variants.
                marks.append(pytest.mark.slow_without_gpu)
            if name in SIV and path != "cpu":
                marks.append(pytest.mark.slow_without_gpu)
            cases.append(pytest.param(path, name, marks=marks, id=f"{path}-{name}"))
    return pytest.mark.parametrize(("device", "name"), cases, indirect=["device"])


def on_back_ends(names, rows=False):
    """Like `on_paths`, for behaviour that does not depend on the instructions in use."""
    return on_paths(names, rows=rows, paths=BACK_ENDS)


def rarely_on_pocl(test):
    """Give a test `device_name`, but with no GPU leave OpenCL to --slow."""
    names = ["cpu", pytest.param("opencl", marks=pytest.mark.slow_without_gpu), "cuda"]
    return pytest.mark.parametrize("device_name", names, indirect=True)(test)


def on_host_and_in(*resident, pocl=True):
    """Host arrays on each back end, and arrays of these libraries on their GPU. Without `pocl`, as `rarely_on_pocl`."""
    rare = [] if pocl else [pytest.mark.slow_without_gpu]
    on_host = [pytest.param(name, "numpy", marks=rare * (name == "opencl")) for name in BACK_ENDS]
    on_gpu = [pytest.param("cuda", name, marks=pytest.mark.xdist_group(name)) for name in resident]
    return pytest.mark.parametrize(("device", "library"), [*on_host, *on_gpu], indirect=True)
