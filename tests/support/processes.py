"""Running a program in an interpreter of its own."""

import os
import subprocess
import sys
import textwrap


def python(program, *arguments, **environment):
    """What it printed. It must succeed with no complaint. A variable of the environment that is None is unset."""
    settings = {name: value for name, value in (os.environ | environment).items() if value is not None}
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(program), *arguments]
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
