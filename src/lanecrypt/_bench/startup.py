"""The cases for the time from starting Python to a first result."""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

from .job import Case, Job, Setting

_PROGRAM = "import lanecrypt; print(lanecrypt.digest_rows([b'abc'], 'sha256', hex=True, device={!r})[0])"


def cases() -> Iterator[Case]:
    yield Case("startup", "a new process hashes one row, from a warm cache", partial(_start, True), 3, host_only=True)
    yield Case("startup/cold", "the same, compiling its kernels", partial(_start, False), 3, host_only=True)


def _start(warm: bool, setting: Setting) -> Job:
    command = [sys.executable, "-c", _PROGRAM.format(setting.device and setting.device.id)]

    def call() -> str:
        with TemporaryDirectory(prefix="lanecrypt-bench-") as empty:
            environment = {**os.environ, **({} if warm else {"LANECRYPT_CACHE": empty})}
            return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout.strip()

    return Job(
        call, lambda result: bool(result == hashlib.sha256(b"abc").hexdigest()), "hashlib", 3, in_this_process=False
    )
