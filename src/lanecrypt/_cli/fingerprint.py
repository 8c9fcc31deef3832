"""`lanecrypt fingerprint`: the fingerprints of safetensors files, plain or encrypted."""

from __future__ import annotations

import os
import sys
from typing import Annotated

import typer

from .._errors import NEEDS_KEY, DeviceError, Error
from .._files.digest_lists import Listed, format_line
from .._files.locations import reading
from .._messages.formats import reader_for
from .._models.fingerprints import Fingerprint, fingerprint_file
from .._runtime.placement import named_device
from .common import DeviceOption, progress, warn_of
from .inputs import size_of
from .keys import Identities, KeyFile, Keyring, PassphraseFile, checked_files

_NOT_PLAIN = "this is not a plain safetensors file; if it is an encrypted one, it needs its key"


def fingerprint(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Safetensors files, plain or encrypted.")],
    key_file: KeyFile = None,
    identity: Identities = None,
    passphrase_file: PassphraseFile = None,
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
    keyring = Keyring(identity, passphrase_file)
    checked_files([f"./{name}" if name == "-" else name for name in files], key_file, keyring.files)
    format_ = reader_for(keyring.openers() if key_file is None else keyring.key(key_file), os.fsencode(context))
    chosen, failed = named_device(device), False
    for name in files:
        try:
            with reading(name, pipes=False) as file, progress(name, size_of(name)) as advance:
                found = fingerprint_file(file, format_, chosen, advance)
        except DeviceError:
            raise
        except (Error, ValueError, OSError) as error:
            warn_of(ValueError(_NOT_PLAIN) if str(error) == NEEDS_KEY else error, name)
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
