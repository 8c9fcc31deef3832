"""`lanecrypt keygen`: data keys, keysets, and age's identities."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, NoReturn

import typer

from .._files.key_files import write_key_file
from .._files.remote import is_url
from .._keys import generate_key
from .._keysets import Keyset
from .._messages.key_files import read_secret
from .._messages.sealing import encrypt
from ..age import Identity
from .keys import (
    Armor,
    Identities,
    Keyring,
    PassphraseFile,
    RecipientFiles,
    Recipients,
    WithPassphrase,
    only_one,
    parse_key_or_keyset,
    recipients_of,
)


def keygen(
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="FILE", help="It must not exist yet. A data key needs one.")
    ] = None,
    bits: Annotated[int | None, typer.Option(help="Of a data key: 128, by default 256, or 512 for tokens.")] = None,
    keyset: Annotated[bool, typer.Option("--keyset", help="Make a Tink keyset, for the columns of tables.")] = False,
    rotate: Annotated[
        str | None, typer.Option(metavar="FILE", help="Make a keyset of this key or keyset, and a new primary key.")
    ] = None,
    identity_files: Identities = None,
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
    """Write a new random key in hex, a keyset or an age identity, to a file that only you can read.

    With -r, -R or -p the file is encrypted from the start.
    """
    to_file, to_keys = output not in (None, "-"), bool(recipient or recipients_file)
    if to_file and os.path.lexists(output or ""):
        raise ValueError(f"{output} already exists, and keygen never overwrites")
    if is_url(output or ""):
        raise ValueError("keygen writes only to a local file, since a store could not refuse to overwrite")
    if public is not None:
        if age or post_quantum or bits or keyset or rotate or to_keys or passphrase or armor:
            raise ValueError("-y makes no key, so it takes only -o and --passphrase-file")
        identities = Keyring([public], passphrase_file).identities()
        return _write(output, "".join(f"{each.recipient}\n" for each in identities).encode())
    asks = passphrase or passphrase_file is not None
    only_one("the new key", {"-r": to_keys, "-p": asks})
    if identity_files and rotate is None:
        raise ValueError("-i opens the file of --rotate; to encrypt the new key, pass -r or -R")
    if armor and not (to_keys or asks):
        raise ValueError("-a is for a key that is encrypted, with -r, -R or -p")
    identity = Identity.generate(post_quantum) if age or post_quantum else None
    if identity and (bits is not None or keyset or rotate):
        option = "--keyset" if keyset else "--rotate" if rotate else "--bits"
        raise ValueError(f"{option} is for a data key, and not for an identity")
    if not to_file and not (armor or (identity and not to_keys and not asks)):
        raise ValueError("keygen writes only to a file; give its name to -o")
    keyring = Keyring(identity_files, passphrase_file)
    if keyset or rotate is not None:
        text = _keyset(bits, rotate, keyring, to_keys or asks).to_json() + "\n"
    else:
        text = _identity_file(identity) if identity else f"{generate_key(256 if bits is None else bits).hex()}\n"
    key = keyring.new_passphrase() if asks else recipients_of(recipient, recipients_file)
    _write(output, encrypt(text.encode(), key, armor=armor, device="cpu") if key else text.encode())
    if identity and sys.stderr and (to_file or armor or not sys.stdout.isatty()):
        with suppress(OSError):
            print(f"Public key: {identity.recipient}", file=sys.stderr)


def _keyset(bits: int | None, old_file: str | None, keyring: Keyring, encrypted: bool) -> Keyset:
    if old_file is None:
        if bits not in (None, 256, 512):
            raise ValueError("a new keyset has a key of 256 bits, or of 512 for tokens")
        return Keyset.generate(deterministic=bits == 512)
    if bits is not None:
        raise ValueError("--rotate makes a key of the same kind, so it takes no --bits")
    old = keyring.key_or_keyset(old_file) if encrypted else read_secret(old_file, parse_key_or_keyset, _refuse_opening)
    return (old if isinstance(old, Keyset) else Keyset.from_key(old)).rotated()


def _refuse_opening() -> NoReturn:
    """It stands for the identity, which only an encrypted file asks for."""
    raise ValueError("the old key would be written in the clear; encrypt the new keyset with -r, -R or -p")


def _identity_file(identity: Identity) -> str:
    created = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return f"# created: {created}\n# public key: {identity.recipient}\n{identity.export()}\n"


def _write(output: str | None, contents: bytes) -> None:
    if output is None or output == "-":
        sys.stdout.buffer.write(contents)
    else:
        write_key_file(output, contents)
