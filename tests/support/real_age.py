"""The `age` command, by its authors, as the reference for that format."""

import fcntl
import os
import shutil
import subprocess
import termios
from pathlib import Path
from tempfile import NamedTemporaryFile

import pytest

from conftest import missing
from lanecrypt import age
from lanecrypt._age import bech32
from samples import noise

ALICE, BOB, EVE = (age.Identity(bech32.encode("age-secret-key-", noise(32, seed))) for seed in range(3))
QUICK = age.Passphrase("correct horse", work_factor=4)
CHUNK, STRIDE = 65536, 65552


def program(name="age", post_quantum=False):
    """Version 1.3 or later has post-quantum keys. LANECRYPT_AGE_PQ names the folder of one."""
    folder = os.environ.get("LANECRYPT_AGE_PQ", "") if post_quantum else None
    return shutil.which(name, path=folder) or missing("age-pq" if post_quantum else "age", "not installed")


def call(*arguments, stdin=b"", name="age", post_quantum=False):
    done = subprocess.run([program(name, post_quantum), *map(str, arguments)], input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def seal(data, *recipients, armor=False):
    options = [part for each in recipients for part in ("-r", each)] + ["-a"] * armor
    return call(*options, stdin=data, post_quantum=recipients[0].post_quantum)


def unseal(data, identity):
    with NamedTemporaryFile("w") as file:
        Path(file.name).write_text(identity.export())
        return call("-d", "-i", file.name, stdin=bytes(data), post_quantum=identity.recipient.post_quantum)


def at_a_terminal(command, *answers):
    """Run a command, and type a line after each prompt. It returns the exit status and all that the terminal showed."""
    ours, theirs = os.openpty()
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
    )  # fmt: skip
    os.close(theirs)
    shown, left = b"", list(answers)
    try:
        while part := os.read(ours, 4096):
            shown += part
            if part.endswith(b": ") and b"lanecrypt: " not in part:
                if not left:
                    process.kill()
                    pytest.fail(f"it asked for more: {shown}")
                while termios.tcgetattr(ours)[3] & termios.ECHO:  # age turns the echo off after its prompt.
                    pass
                os.write(ours, left.pop(0).encode() + b"\n")
    except OSError:  # The other end is closed.
        pass
    os.close(ours)
    assert not left, shown
    return process.wait(), shown
