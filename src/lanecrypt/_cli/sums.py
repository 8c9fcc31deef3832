"""`sum`: writing and checking digest lists, as sha256sum and b3sum do."""

from __future__ import annotations

import hmac
import io
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from .._errors import explain
from .._files.digest_lists import Listed, Readable, escape, format_line, read_list
from .common import DeviceOption, progress, warn
from .digester import Digester, Outcome
from .inputs import Input, is_stream, refuse_key_as_input, size_of
from .keys import Identities, Keyring, PassphraseFile

_TOTALS = {
    "malformed": ("line is improperly formatted", "lines are improperly formatted"),
    "unreadable": ("listed file could not be read", "listed files could not be read"),
    "different": ("computed checksum did NOT match", "computed checksums did NOT match"),
}


class OrderedOptions(TyperCommand):
    """Notes the order of the options, since in coreutils a later one overrides an earlier one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args([*args])
        ctx.meta[__name__] = [parameter.name for parameter in given]
        return super().parse_args(ctx, args)


def _last_given(context: typer.Context, *names: str) -> str | None:
    return next((name for name in reversed(context.meta[__name__]) if name in names), None)


def sum_files(
    context: typer.Context,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE", help="With none, or for -, standard input.")
    ] = None,
    algorithm: Annotated[
        str,
        typer.Option(
            "-a",
            "--algorithm",
            metavar="NAME",
            help="md5, sha1, sha224, sha256, sha384, sha512, any of those as hmac-NAME, blake3 or parsha256[-tT-ivL].",
        ),
    ] = "sha256",
    key_file: Annotated[str | None, typer.Option(metavar="FILE", help="The key, in hex, for HMAC or BLAKE3.")] = None,
    identity: Identities = None,
    passphrase_file: PassphraseFile = None,
    check: Annotated[bool, typer.Option("-c", "--check", help="Verify the digests that the files list.")] = False,
    tag: Annotated[bool, typer.Option("--tag", help="Write lines as ALGORITHM (NAME) = HEX.")] = False,
    binary: Annotated[
        bool | None, typer.Option("--binary/--text", "-b/-t", help="Mark names with * or not. The digest is the same.")
    ] = None,
    zero: Annotated[bool, typer.Option("-z", "--zero", help="End lines with NUL, and escape nothing.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="With -c, print no OK lines.")] = False,
    status: Annotated[bool, typer.Option("--status", help="With -c, print no results.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="With -c, fail on malformed lines.")] = False,
    verbose: Annotated[bool, typer.Option("-w", "--warn", help="With -c, name each malformed line.")] = False,
    ignore_missing: Annotated[bool, typer.Option("--ignore-missing", help="With -c, skip absent files.")] = False,
    device: DeviceOption = None,
) -> None:
    """Print or check digests, as sha256sum and b3sum do."""
    if check and (tag or zero or binary is not None):
        raise ValueError("--tag, --binary, --text and --zero shape a new list, and cannot be used with -c")
    if not check and (quiet or status or strict or verbose or ignore_missing):
        raise ValueError("--quiet, --status, --strict, --warn and --ignore-missing can be used only with -c")
    if tag and not binary and _last_given(context, "tag", "binary") == "binary":
        raise ValueError("a --tag line cannot mark a file as text; leave out --text")
    names, keyring = files or ["-"], Keyring(identity, passphrase_file)
    key_files = [] if key_file is None else [key_file, *keyring.files]
    _refuse_key_stream(key_files, *names)
    digester = Digester(algorithm, _key_for(algorithm, key_file, keyring), device)
    emit = _print_text if sys.stdout.isatty() else _print_bytes
    if check:
        manner = _last_given(context, "quiet", "status", "verbose")
        checker = _Checker(digester, key_files, emit, manner, strict, ignore_missing)
        passed = [checker.check(name) for name in names]
    else:
        line = partial(format_line, algorithm=digester.engine.name, tag=tag, binary=bool(binary), zero=zero)
        passed = [*_list(digester, names, lambda entry: emit(line(entry)))]
    if not all(passed):
        raise typer.Exit(1)


def _key_for(algorithm: str, key_file: str | None, keyring: Keyring) -> bytes | None:
    if key_file is None and algorithm.lower().startswith("hmac-"):
        raise ValueError(f"{algorithm} needs --key-file")
    if key_file is None and keyring.files:
        raise ValueError("-i and --passphrase-file open an encrypted key file, so they need --key-file")
    return None if key_file is None else keyring.key(key_file)


def _refuse_key_stream(key_files: list[str], *names: str) -> None:
    """A key file on disk may be hashed like any other, as it is when `*` matches it."""
    for key_file in key_files:
        refuse_key_as_input(key_file, *filter(is_stream, names))


def _print_text(line: bytes) -> None:
    """On a terminal, only text is kept clear of the progress bar."""
    sys.stdout.write(line.decode(sys.getfilesystemencoding(), "replace"))


def _print_bytes(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def _list(digester: Digester, names: list[str], emit: Callable[[Listed], None]) -> Iterator[bool]:
    """Whether each file could be read."""
    total = None if "-" in names else sum(size_of(name) or 0 for name in names) or None
    with progress("sum", total) as advance, closing(digester.each(zip(names, names, strict=True), advance)) as results:
        for name, outcome in results:
            if isinstance(outcome, OSError):
                warn(f"{name}: {outcome.strerror}")
            else:
                emit(Listed(os.fsencode(name), outcome))
            yield not isinstance(outcome, OSError)


@dataclass
class _Checker:
    digester: Digester
    key_files: list[str]
    emit: Callable[[bytes], None]
    manner: str | None
    """How much is said: "status", "quiet", None or "verbose"."""
    strict: bool
    ignore_missing: bool

    @property
    def like_b3sum(self) -> bool:
        return self.digester.engine.name == "blake3"

    def check(self, name: str) -> bool:
        """Check one list, report on it, and say whether it passed."""
        counts: Counter[str] = Counter()
        try:
            file = io.BufferedReader(Input(name))
        except OSError as error:
            warn(explain(error))
            return False
        jobs = self._jobs(file, name, counts)
        with file, progress("check", None) as advance, closing(self.digester.each(jobs, advance)) as results:
            for entry, outcome in results:
                counts[self._judge(entry, outcome)] += 1
        return not counts["refused"] and self._conclude(name, counts)

    def _jobs(self, file: Readable, name: str, counts: Counter[str]) -> Iterator[tuple[str, Listed]]:
        engine = self.digester.engine
        try:
            for number, entry in read_list(file, engine.name, engine.digest_size):
                if entry and not (name == "-" and entry.name == b"-"):
                    _refuse_key_stream(self.key_files, os.fsdecode(entry.name))
                    yield os.fsdecode(entry.name), entry
                else:
                    counts["malformed"] += 1
                    if self.manner == "verbose":
                        warn(f"{name}: {number}: improperly formatted {engine.name.upper()} checksum line")
        except (OSError, ValueError) as error:
            counts["refused"] += 1
            warn(f"{name}: {error.strerror if isinstance(error, OSError) else error}")

    def _judge(self, entry: Listed, outcome: Outcome) -> str:
        if isinstance(outcome, FileNotFoundError) and self.ignore_missing:
            return "skipped"
        if isinstance(outcome, OSError):
            warn(f"{os.fsdecode(entry.name)}: {outcome.strerror}{_stray_white_space(entry.name)}")
            reason = f"({outcome.strerror} (os error {outcome.errno}))" if self.like_b3sum else "open or read"
            self._report(entry.name, f"FAILED {reason}")
            return "unreadable"
        if not hmac.compare_digest(outcome, entry.digest):
            self._report(entry.name, "FAILED")
            return "different"
        if self.manner != "quiet":
            self._report(entry.name, "OK")
        return "verified"

    def _report(self, name: bytes, verdict: str) -> None:
        if self.manner != "status":
            shown = b"".join(escape(name)) if b"\n" in name or self.like_b3sum else name
            self.emit(b"%s: %s\n" % (shown, verdict.encode()))

    def _conclude(self, name: str, counts: Counter[str]) -> bool:
        if counts.total() == counts["malformed"]:
            algorithm = self.digester.engine.name
            warn(f"{name}: no properly formatted checksum lines found (if they are not {algorithm}, give -a)")
            return False
        if self.manner != "status":
            for kind, wordings in _TOTALS.items():
                if counts[kind]:
                    warn(f"WARNING: {counts[kind]} {wordings[counts[kind] > 1]}")
            if self.ignore_missing and not counts["verified"]:
                warn(f"{name}: no file was verified")
        malformed = counts["malformed"] and (self.strict or self.like_b3sum)
        return bool(counts["verified"]) and not (malformed or counts["unreadable"] or counts["different"])


def _stray_white_space(name: bytes) -> str:
    """A hint at what an editor may have added to a name. It cannot be dropped, since names may hold it."""
    if b"\r" in name:
        return " (lines must end in LF or CRLF, not in CR alone)"
    return " (the white space around this name is part of it)" if name != name.strip() else ""
