"""`lanecrypt fingerprint`: the fingerprints of safetensors files, plain or encrypted."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from .._errors import DeviceError, Error, explain
from .._files.digest_lists import Listed, format_line
from .._files.key_files import read_key_file
from .._messages.cobblestone import Cobblestone
from .._models.fingerprints import Fingerprint, fingerprint_file
from .._models.stored import open_stored
from .._runtime.placement import named_device
from .common import DeviceOption, progress, warn
from .inputs import refuse_key_as_input


def fingerprint(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Safetensors files, plain or encrypted.")],
    key_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="The key of the encrypted files, in hex.")
    ] = None,
    context: Annotated[str, typer.Option(metavar="TEXT", help="The context that they were saved with.")] = "",
    tensors: Annotated[
        bool, typer.Option("--tensors", help="Also print a line for each tensor, as FILE:NAME.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each file instead.")] = False,
    device: DeviceOption = None,
) -> None:
    """Print a digest of the names, dtypes, shapes and values in each safetensors file."""
    if context and key_file is None:
        raise ValueError("--context is for encrypted files, and needs --key-file")
    refuse_key_as_input(key_file, *map(Path, files))
    secret = None if key_file is None else Cobblestone(read_key_file(key_file), os.fsencode(context))
    chosen, failed = named_device(device), False
    for name in files:
        try:
            with open_stored(name) as file, progress(name, os.fstat(file.fileno()).st_size) as advance:
                found = fingerprint_file(file, secret, chosen, advance)
        except DeviceError:
            raise
        except (Error, ValueError, OSError) as error:
            warn(explain(error) if getattr(error, "filename", None) else f"{name}: {explain(error)}")
            failed = True
            continue
        sys.stdout.buffer.write(f"{found.to_json()}\n".encode() if as_json else _lines(found, name, tensors))
        sys.stdout.buffer.flush()
    if failed:
        raise typer.Exit(1)


def _lines(found: Fingerprint, name: str, with_tensors: bool) -> bytes:
    label = os.fsencode(name)
    entries = [Listed(label, found.digest())]
    if with_tensors:
        for tensor, digest in sorted(found.tensors.items()):
            entries.append(Listed(label + b":" + tensor.encode(), bytes.fromhex(digest)))
    return b"".join(format_line(entry, "blake3") for entry in entries)
