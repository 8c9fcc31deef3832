"""`lanecrypt fingerprint`: the fingerprints of safetensors files and folders, plain or encrypted."""

from __future__ import annotations

import os
import sys
from typing import Annotated

import typer

from .._errors import DeviceError, Error
from .._files.digest_lists import Listed, format_line
from .._files.key_files import text_of
from .._files.locations import reading
from .._messages.formats import reader_for
from .._messages.stored import PlainFile
from .._models.casting import float_named
from .._models.file_fingerprints import fingerprint_path
from .._models.fingerprints import Fingerprint
from .._runtime.placement import named_device
from .common import DeviceOption, printable, progress, utf8, warn_of
from .inputs import size_of
from .keys import Identities, KeyFile, Keyring, PassphraseFile, checked_files

_MOST_JSON = 256 << 20


def fingerprint(
    files: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Safetensors files or folders, plain or encrypted.")
    ],
    key_file: KeyFile = None,
    identity: Identities = None,
    passphrase_file: PassphraseFile = None,
    context: Annotated[str, typer.Option(metavar="TEXT", help="The context that they were saved with.")] = "",
    inside: Annotated[str, typer.Option(metavar="PATH", help="In a folder, the subfolder or file to take.")] = "",
    dtype: Annotated[str | None, typer.Option(metavar="NAME", help="Cast floating tensors, as to bfloat16.")] = None,
    tensors: Annotated[
        bool, typer.Option("--tensors", help="Also print a line for each tensor, as PATH:NAME.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each instead.")] = False,
    details: Annotated[bool, typer.Option("--details", help="Put dtypes and shapes in the JSON.")] = False,
    diff: Annotated[
        bool, typer.Option("--diff", help="Compare two, and say why each tensor differs. Either may be NAME.json.")
    ] = False,
    device: DeviceOption = None,
) -> None:
    """Print a digest of the names, dtypes, shapes and values in each model, or compare two."""
    if context and key_file is None:
        raise ValueError("--context is for encrypted files, and needs --key-file")
    if details and not as_json:
        raise ValueError("--details needs --json")
    if diff and (len(files) != 2 or tensors or as_json):
        raise ValueError("--diff takes exactly two paths, and neither --tensors nor --json")
    keyring = Keyring(identity, passphrase_file)
    checked_files([f"./{name}" if name == "-" else name for name in files], key_file, keyring.files)
    key = keyring.openers() if key_file is None else keyring.key(key_file)
    reader_for(key, b"")  # A bad key is one error, and not one for each file.
    cast, chosen, compared, failed = dtype and float_named(dtype), named_device(device), [], False
    for name in files:
        try:
            with progress(name, size_of(name)) as advance:
                if diff and name.lower().endswith(".json"):
                    found = _recorded(name)
                else:
                    found = fingerprint_path(name, key, utf8(context), inside, cast, chosen, advance)
        except DeviceError:
            raise
        except (Error, ValueError, OSError) as error:
            warn_of(error, name)
            failed = True
            continue
        if diff:
            compared.append(found)
        else:
            _print(f"{found.to_json(details=details)}\n".encode() if as_json else _lines(found, name, tensors))
    if failed:
        raise typer.Exit(1)
    if diff and (reasons := compared[0].explain(compared[1])):
        _print("".join(f"{reason:7}  {printable(name)}\n" for name, reason in reasons.items()).encode())
        raise typer.Exit(1)


def _recorded(name: str) -> Fingerprint:
    with reading(name, pipes=False) as file:
        return Fingerprint.from_json(text_of(PlainFile(file).read(range(_MOST_JSON))))


def _print(lines: bytes) -> None:
    sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()


def _lines(found: Fingerprint, name: str, with_tensors: bool) -> bytes:
    label = os.fsencode(name)
    entries = [Listed(label, found.digest())]
    if with_tensors:
        for tensor, digest in sorted(found.tensors.items()):
            entries.append(Listed(label + b":" + tensor.encode(), bytes.fromhex(digest)))
    return b"".join(format_line(entry, "blake3") for entry in entries)
