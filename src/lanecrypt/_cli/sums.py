"""`sum`: writing and checking digest lists, as sha256sum and b3sum do."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

import typer

from .._algorithms import HASHES, hash_named, with_hmac
from .._files.digest_lists import format_line
from .._files.folders import walk
from .checker import Checker, refuse_key_stream
from .common import DeviceOption, given_options, progress
from .digester import Digester, Source
from .inputs import size_of
from .keys import Identities, Keyring, PassphraseFile
from .report import Report

_OTHERS = [name for name, engine in HASHES.items() if not engine.keyed and name not in with_hmac()]
_ALGORITHMS = f"{', '.join(with_hmac())}, any of those as hmac-NAME, {', '.join(_OTHERS)} or parsha256-tT-ivL."


def _last_given(context: typer.Context, *names: str) -> str | None:
    """In coreutils, a later option overrides an earlier one."""
    return next((name for name in reversed(given_options(context)) if name in names), None)


def sum_files(
    context: typer.Context,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE", help="With none, or for -, standard input.")
    ] = None,
    algorithm: Annotated[str, typer.Option("-a", "--algorithm", metavar="NAME", help=_ALGORITHMS)] = "sha256",
    key_file: Annotated[str | None, typer.Option(metavar="FILE", help="The key, in hex, for HMAC or BLAKE3.")] = None,
    identity: Identities = None,
    passphrase_file: PassphraseFile = None,
    check: Annotated[bool, typer.Option("-c", "--check", help="Verify the digests that the files list.")] = False,
    recursive: Annotated[
        bool, typer.Option("-r", "--recursive", help="Walk folders, by default this one. With -c, as `--unlisted .`")
    ] = False,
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
    unlisted: Annotated[
        list[str] | None, typer.Option(metavar="FOLDER", help="With -c, fail on files here that no list names.")
    ] = None,
    device: DeviceOption = None,
) -> None:
    """Print or check digests, as sha256sum and b3sum do."""
    if check and (tag or zero or binary is not None):
        raise ValueError("--tag, --binary, --text and --zero shape a new list, and cannot be used with -c")
    if not check and (quiet or status or strict or verbose or ignore_missing):
        raise ValueError("--quiet, --status, --strict, --warn and --ignore-missing can be used only with -c")
    if unlisted and not check:
        raise ValueError("--unlisted can be used only with -c")
    if tag and not binary and _last_given(context, "tag", "binary") == "binary":
        raise ValueError("a --tag line cannot mark a file as text; leave out --text")
    names, keyring = files or ["." if recursive and not check else "-"], Keyring(identity, passphrase_file)
    key_files = [] if key_file is None else [key_file, *keyring.files]
    refuse_key_stream(key_files, *names)
    digester = Digester(algorithm, _key_for(algorithm, key_file, keyring), device)
    if check:
        manner = _last_given(context, "quiet", "status", "verbose")
        folders = unlisted or (["."] if recursive else [])
        passed = Checker(digester, key_files, manner, strict, ignore_missing, folders).check(names)
    else:
        passed = _list(digester, names, recursive, tag, bool(binary), zero)
    if not passed:
        raise typer.Exit(1)


def _key_for(algorithm: str, key_file: str | None, keyring: Keyring) -> bytes | None:
    if key_file is None and hash_named(algorithm).keyed:
        raise ValueError(f"{algorithm} needs --key-file")
    if key_file is None and keyring.files:
        raise ValueError("-i and --passphrase-file open an encrypted key file, so they need --key-file")
    return None if key_file is None else keyring.key(key_file)


def _list(digester: Digester, names: list[str], recursive: bool, tag: bool, binary: bool, zero: bool) -> bool:
    """Print a list, and say whether every file could be read."""
    report, algorithm, passed = Report(), digester.engine.name, True
    watched = bool(sys.stderr and sys.stderr.isatty())
    total = sum(size_of(name) or 0 for name in names) if watched and not recursive and "-" not in names else 0
    jobs = _walked(names, report) if recursive else zip(names, names, strict=True)
    with progress("sum", total or None) as advance, closing(digester.each(jobs, advance)) as runs:
        for run in runs:
            for name, outcome in run:
                if isinstance(outcome, bytes):
                    report.add(format_line((os.fsencode(name), outcome), algorithm, tag, binary, zero))
                else:
                    # A script gets the message of coreutils, word for word.
                    hinted = watched and isinstance(outcome, IsADirectoryError) and name != "-"
                    report.failure(name, outcome, " (give -r to hash the files in it)" * hinted)
                    passed = False
            report.flush()
    return passed


def _walked(names: list[str], report: Report) -> Iterator[tuple[str, Source]]:
    for name in names:
        if name != "-" and os.path.isdir(name):
            yield from report.without_itself(walk(name))
        elif name == "-" or not report.goes_to(name):
            yield name, name
