"""The `lanecrypt` command: its subcommands, and how a failure becomes one line and an exit status."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from .. import Error, __version__
from .bench import bench
from .ciphers import decrypt, encrypt, raw
from .common import warn, warn_of
from .fingerprint import fingerprint
from .keygen import keygen
from .machine import devices, selftest
from .rekey import rekey
from .standard_streams import standard_streams
from .sums import OrderedOptions, sum_files
from .tables.command import table

app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
app.command("sum", cls=OrderedOptions)(sum_files)
for command in keygen, encrypt, decrypt, rekey, table, fingerprint, bench, devices, selftest:
    app.command()(command)
app.add_typer(raw, name="raw")

_EXPECTED = Error, ValueError, TypeError, OSError, ImportError, MemoryError
_INTERRUPTED, _BROKEN_PIPE = 130, 141
"""What a shell reports for a program that SIGINT or SIGPIPE ended."""


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"lanecrypt {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Hash and encrypt files, tables and tensors on a CPU or a GPU."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    with standard_streams():
        return _reported([*(sys.argv[1:] if arguments is None else arguments)])


def _reported(arguments: list[str]) -> int:
    try:
        with _interrupted_by_sigterm():
            return _run(arguments)
    except KeyboardInterrupt:
        warn("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        return _BROKEN_PIPE
    except _EXPECTED as error:
        warn_of(error)
        return 1
    except Exception as error:
        # Usage errors come from click or from typer's private copy of it, so no one class names them.
        if not hasattr(error, "format_message"):
            raise
        context = getattr(error, "ctx", None)
        hint = f" (see `{context.command_path} --help`)" if context else ""
        warn(" ".join(error.format_message().split()) + hint)
        return 1


def _run(arguments: list[str]) -> int:
    group, status = typer.main.get_command(app), 0
    try:
        with group.make_context("lanecrypt", arguments or ["--help"]) as context:
            group.invoke(context)
    except typer.Exit as end:
        status = end.exit_code
    sys.stdout.flush()
    return status


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    """A polite kill then cleans up as Ctrl-C does."""
    try:
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    except ValueError:  # Only the main thread may handle signals.
        before = None
    try:
        yield
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)
