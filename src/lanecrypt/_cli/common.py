"""What the commands share: options, messages and the progress bar."""

from __future__ import annotations

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from .._errors import NEEDS_AGE_KEY, NEEDS_IDENTITY, NEEDS_KEY, explain
from .._files.remote import shown

if TYPE_CHECKING:
    from rich.progress import Progress

DeviceOption = Annotated[
    str | None, typer.Option("--device", metavar="NAME", help="Where to compute: cpu, cuda[:N] or opencl[:N].")
]
SyncOption = Annotated[
    bool, typer.Option("--sync", help="Wait for the disk, so that a power cut leaves the earlier output or the new.")
]
Context = Annotated[
    str, typer.Option("--context", metavar="TEXT", help="Text that is not stored, and must be the same to decrypt.")
]

_OPTION_FOR = {
    NEEDS_IDENTITY: "pass -i FILE",
    NEEDS_AGE_KEY: "leave out --key-file, and pass -i FILE unless it has a passphrase",
    NEEDS_KEY: "pass --key-file FILE",
}

PATIENCE = 0.5
"""A job that ends within this many seconds shows no progress bar."""


class OrderedOptions(TyperCommand):
    """A command that notes the order of its options, for `given_options`."""

    def make_parser(self, ctx: Any) -> Any:
        parser: Any = super().make_parser(ctx)
        parse = parser.parse_args

        def noting(args: list[str]) -> Any:
            _, _, ctx.meta[__name__] = parsed = parse(args)
            return parsed

        parser.parse_args = noting
        return parser


def given_options(context: typer.Context) -> list[str]:
    """The name of each one's parameter, as often as it was given."""
    return [parameter.name for parameter in context.meta[__name__]]


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def warn_of(error: BaseException, file: str | None = None) -> None:
    """With the file that it concerns, unless it names one, and the option that a key of another kind needs."""
    line = explain(error)
    if not (
        file is None or getattr(error, "filename", None) or re.match(f"{re.escape(shown(file).rstrip('/'))}[/:]", line)
    ):
        line = f"{shown(file)}: {line}"
    warn(line + "".join(f"; {advice}" for ending, advice in _OPTION_FOR.items() if line.endswith(ending)))


def printable(text: str) -> str:
    """With no character that a terminal would act on."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def warn(message: str) -> None:
    """One line on standard error. It is lost if that is closed."""
    message = re.sub(r"(?i)(?<=AGE-SECRET-KEY-)[\w-]{8,}", "...", message)  # It may have been given as any argument.
    if sys.stderr:  # Given None, print writes to standard output.
        with suppress(OSError):
            print(f"lanecrypt: {printable(message)}", file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: int | None, unit: str = "bytes") -> Iterator[Callable[[int], None]]:
    """Yields `advance(amount)`, which any thread may call. A long job gets a bar if standard error is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda amount: None
        return
    lock, due, done = threading.Lock(), time.monotonic() + PATIENCE, 0
    bar: Progress | None = None

    def advance(amount: int) -> None:
        nonlocal bar, done
        with lock:
            done += amount
            if bar:
                bar.update(bar.task_ids[0], completed=done)
            elif time.monotonic() >= due:
                bar = _new_bar(unit)
                bar.add_task(shown(description), total=total, completed=done)
                bar.start()

    try:
        yield advance
    finally:
        if bar:
            bar.stop()


def _new_bar(unit: str) -> Progress:
    """While it shows, text printed to the terminal goes above it."""
    from rich import progress as bars
    from rich.console import Console

    in_bytes = bars.DownloadColumn(), bars.TransferSpeedColumn()
    amounts = in_bytes if unit == "bytes" else (bars.MofNCompleteColumn(), bars.TextColumn(unit))
    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        *amounts,
        bars.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
