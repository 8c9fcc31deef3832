"""The cases for the time that a new process takes to get its first result."""

from __future__ import annotations

import hashlib
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any

from .clocks import Lap
from .hashes import Reference
from .job import KEY, MIB, Case, Job, Setting
from .tensors import random_weights, size_of, tensor_digest

_ONE_ROW = "import lanecrypt; print(lanecrypt.digest_rows([b'abc'], 'sha256', hex=True, device={!r})[0])"
_TENSORS = """
import os, pickle, sys, time
import torch, lanecrypt as lc

weights, path, key, to, device = pickle.load(sys.stdin.buffer)
tensors = {name: torch.tensor(values, device=to) for name, values in weights.items()}
if to != "cpu":
    torch.cuda.synchronize(to)
start = time.perf_counter()
fingerprint = lc.fingerprint(tensors, device=device)
lc.save_tensors(tensors, path, key, device=device)
loaded = lc.load_tensors(path, key, framework="torch", to=to, device=device)
if to != "cpu":
    torch.cuda.synchronize(to)
seconds = time.perf_counter() - start
os.remove(path)
found = {name: (fingerprint.tensors[name], each.cpu().numpy().tobytes()) for name, each in loaded.items()}
pickle.dump((seconds, found), sys.stdout.buffer)
"""


def cases() -> Iterator[Case]:
    yield Case("startup", "a new process hashes one row, from a warm cache", partial(_row, True), 3, host_only=True)
    yield Case("startup/cold", "the same, compiling its kernels", partial(_row, False), 3, host_only=True)
    yield Case("startup/tensors", "a first fingerprint, save and load, compiling their kernels", _tensors, MIB)


def _python(program: str, warm: bool, given: bytes = b"") -> bytes:
    with TemporaryDirectory(prefix="lanecrypt-bench-") as empty:
        # NVRTC has a cache of its own, which an earlier run would have filled.
        caches = {} if warm else {"LANECRYPT_CACHE": empty, "CUDA_CACHE_PATH": os.path.join(empty, "cuda")}
        done = subprocess.run(
            [sys.executable, "-c", program], input=given, env=os.environ | caches, capture_output=True
        )
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ChildProcessError(f"the new process ended with status {done.returncode}: {last_line}")
    return done.stdout


def _row(warm: bool, setting: Setting) -> Job:
    call = partial(_python, _ONE_ROW.format(setting.device and setting.device.id), warm)
    expected = hashlib.sha256(b"abc").hexdigest().encode()
    return Job(call, lambda result: bool(result.strip() == expected), "hashlib", 3, in_this_process=False)


def _tensors(setting: Setting) -> Job:
    home, blake3 = setting.home, Reference("blake3")
    if not (home.framework == "torch" if home.resident else find_spec("torch")):
        raise ImportError(f"this case needs PyTorch on {home.device.id}")
    weights = random_weights(setting, {f"tensor.{i}": (max(setting.size // 512, 1), 64) for i in range(4)})
    given = weights, setting.folder() / "sealed", KEY, home.device.id, setting.device and setting.device.id

    def call() -> Lap:
        return Lap(*pickle.loads(_python(_TENSORS, False, pickle.dumps(given))))

    def is_right(result: Any) -> bool:
        return bool(result == {name: (tensor_digest(blake3, each), each.tobytes()) for name, each in weights.items()})

    return Job(call, is_right, blake3.name, size_of(weights), len(weights), in_this_process=False)
