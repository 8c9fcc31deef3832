"""`lanecrypt rekey`."""

from __future__ import annotations

from typing import Annotated

import typer

from .._errors import DeviceError, Error
from .._folders.rekey import change_keys
from .common import Context, DeviceOption, progress, utf8, warn_of
from .inputs import size_of
from .keys import (
    Identities,
    KeyFile,
    Keyring,
    PassphraseFile,
    RecipientFiles,
    Recipients,
    WithPassphrase,
    checked_files,
    new_passphrase,
    only_one,
    recipients_of,
)


def rekey(
    files: Annotated[list[str], typer.Argument(metavar="PATH...", help="Encrypted files or folders, or their URLs.")],
    key_file: KeyFile = None, identity: Identities = None, passphrase_file: PassphraseFile = None,
    context: Context = "", recipient: Recipients = None, recipients_file: RecipientFiles = None,
    passphrase: WithPassphrase = False,
    new_key_file: Annotated[str | None, typer.Option(metavar="FILE", help="Encrypt under this key.")] = None,
    new_passphrase_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Encrypt with the passphrase in it.")
    ] = None,
    new_context: Annotated[str | None, typer.Option(metavar="TEXT", help="By default, the same --context.")] = None,
    armor: Annotated[
        bool | None, typer.Option("--armor/--no-armor", "-a", help="By default, an age file keeps its form.")
    ] = None,
    reencrypt: Annotated[
        bool, typer.Option("--reencrypt", help="From age to age, or in a folder, encrypt the data anew too.")
    ] = False,
    device: DeviceOption = None,
) -> None:  # fmt: skip
    """Replace each encrypted file, or a folder's key file, with one for other keys. No plaintext is written.

    The old key is --key-file, -i or a passphrase. The new one is --new-key-file, -r, -R or -p.
    """
    to_keys, asks = bool(recipient or recipients_file), passphrase or new_passphrase_file is not None
    only_one("the new file", {"--new-key-file": new_key_file, "-r": to_keys, "-p": asks})
    if not (new_key_file or to_keys or asks):
        raise ValueError("rekey needs the new key: --new-key-file FILE, -r RECIPIENT, -R FILE or -p")
    if "-" in files:
        raise ValueError("rekey replaces a file, so it cannot take standard input")
    keyring = Keyring(identity, passphrase_file)
    checked_files(
        files, key_file, new_key_file, keyring.files, new_passphrase_file and [new_passphrase_file], recipients_file
    )
    old = keyring.reading_key(key_file, " that opens it now")
    if new_key_file:
        new: object = keyring.sealing_key(new_key_file)
    else:
        new = recipients_of(recipient, recipients_file) or new_passphrase(new_passphrase_file, "--new-passphrase-file")
    contexts, failed = (utf8(context), None if new_context is None else utf8(new_context)), False
    for name in files:
        try:
            with progress(name, size_of(name)) as advance:
                change_keys(name, old, new, *contexts, armor, reencrypt, device, advance)
        except DeviceError:
            raise
        except (Error, ValueError, OSError) as error:
            warn_of(error, name)
            failed = True
    if failed:
        raise typer.Exit(1)
