"""Running lanecrypt's command line, and the programs that it replaces."""

import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest

from conftest import missing
from lanecrypt._cli import main

LANECRYPT = [sys.executable, "-m", "lanecrypt"]


class Result(NamedTuple):
    status: int
    out: bytes
    err: bytes

    def failed_with(self, words):
        """Whether this is a failure that was told in one line."""
        return self.status == 1 and self.err.count(b"\n") == 1 and words.encode() in self.err


@pytest.fixture
def run(tmp_path, tmp_path_factory, monkeypatch, capfdbinary):
    """Runs a command in this process, in an empty folder. The first argument is split at its spaces."""
    monkeypatch.chdir(tmp_path)
    given = tmp_path_factory.mktemp("stdin") / "data"

    def run(line, *more, stdin=b""):
        given.write_bytes(stdin)
        with given.open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return Result(main([*line.split(), *more]), *capfdbinary.readouterr())

    return run


def tool(line, *more, stdin=b""):
    """Runs another program."""
    name, *arguments = line.split()
    if not shutil.which(name):
        missing(name, "not installed")
    done = subprocess.run([name, *arguments, *more], input=stdin, capture_output=True, timeout=60)
    return Result(done.returncode, done.stdout, done.stderr)
