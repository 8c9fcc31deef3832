"""`lanecrypt keygen`: data keys, and age's identities."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import typer

from .._files.key_files import write_key_file
from .._files.remote import is_url
from .._keys import generate_key
from .._messages.sealing import encrypt
from ..age import Identity
from .keys import (
    Armor,
    Keyring,
    PassphraseFile,
    RecipientFiles,
    Recipients,
    WithPassphrase,
    new_passphrase,
    only_one,
    recipients_of,
)


def keygen(
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="FILE", help="It must not exist yet. A data key needs one.")
    ] = None,
    bits: Annotated[int | None, typer.Option(help="Of a data key: 128, or by default 256.")] = None,
    age: Annotated[bool, typer.Option("--age", help="Make an age identity, and show its public key.")] = False,
    post_quantum: Annotated[bool, typer.Option("--pq", help="Make a post-quantum identity, for age 1.3 on.")] = False,
    public: Annotated[
        str | None, typer.Option("-y", metavar="FILE", help="Make nothing: print the public keys of these identities.")
    ] = None,
    recipient: Recipients = None, recipients_file: RecipientFiles = None, passphrase: WithPassphrase = False,
    passphrase_file: PassphraseFile = None, armor: Armor = False,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Has no effect: keys come from the operating system.")
    ] = None,
) -> None:  # fmt: skip
    """Write a new random key in hex, or an age identity, to a file that only you can read.

    With -r, -R or -p the file is encrypted from the start.
    """
    to_file, to_keys = output not in (None, "-"), bool(recipient or recipients_file)
    if to_file and os.path.lexists(output or ""):
        raise ValueError(f"{output} already exists, and keygen never overwrites")
    if is_url(output or ""):
        raise ValueError("keygen writes only to a local file, since a store could not refuse to overwrite")
    if public is not None:
        if age or post_quantum or bits or to_keys or passphrase or armor:
            raise ValueError("-y makes no key, so it takes only -o and --passphrase-file")
        identities = Keyring([public], passphrase_file).identities()
        return _write(output, "".join(f"{each.recipient}\n" for each in identities).encode())
    only_one("the new key", _r=to_keys, _p=(asks := passphrase or passphrase_file is not None))
    if armor and not (to_keys or asks):
        raise ValueError("-a is for a key that is encrypted, with -r, -R or -p")
    identity = Identity.generate(post_quantum) if age or post_quantum else None
    if identity and bits is not None:
        raise ValueError("--bits is for a data key, and not for an identity")
    if not to_file and not (armor or (identity and not to_keys and not asks)):
        raise ValueError("keygen writes only to a file; give its name to -o")
    text = _identity_file(identity) if identity else f"{generate_key(256 if bits is None else bits).hex()}\n"
    key = new_passphrase(passphrase_file) if asks else recipients_of(recipient, recipients_file)
    _write(output, encrypt(text.encode(), key, armor=armor, device="cpu") if key else text.encode())
    if identity and sys.stderr and (to_file or armor or not sys.stdout.isatty()):
        with suppress(OSError):
            print(f"Public key: {identity.recipient}", file=sys.stderr)


def _identity_file(identity: Identity) -> str:
    created = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return f"# created: {created}\n# public key: {identity.recipient}\n{identity.export()}\n"


def _write(output: str | None, contents: bytes) -> None:
    if output is None or output == "-":
        sys.stdout.buffer.write(contents)
    else:
        write_key_file(output, contents)
