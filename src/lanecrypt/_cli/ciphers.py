"""`encrypt`, `decrypt` and `raw`."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Annotated, Any

import typer

from .._algorithms import cipher_named
from .._files.atomic import refuse_overwriting
from .._files.folders import is_folder
from .._files.locations import writing
from .._folders.copying import open_folder, seal_folder
from .._messages.raw import raw_stream
from .._messages.sealing import decrypt_stream, encrypt_stream
from .common import Context, DeviceOption, SyncOption, progress, utf8
from .inputs import open_input, size_of, widen_pipe
from .keys import (
    Armor,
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

InPath = Annotated[
    str, typer.Argument(metavar="IN", show_default=False, help="A file or a URL, or else standard input.")
]
InPathOrFolder = Annotated[
    str, typer.Argument(metavar="IN", show_default=False, help="A file, a folder or a URL, or else standard input.")
]
OutPath = Annotated[
    str | None,
    typer.Option("-o", "--output", metavar="OUT", help="It appears only when complete. By default, standard output."),
]
RawKeyFile = Annotated[str, typer.Option("--key-file", metavar="FILE", help="A key in hex, or an age file of one.")]
CipherName = Annotated[
    str,
    typer.Option("--cipher", metavar="NAME", help="aes-{128,192,256}-{ecb,cbc,ctr} or des[-ede,-ede3]-{ecb,cbc}."),
]
Iv = Annotated[str | None, typer.Option("--iv", metavar="HEX", help="One block. Required in CBC and CTR.")]
NoPad = Annotated[bool, typer.Option("--no-pad", help="No PKCS#7 padding in ECB and CBC.")]

raw = typer.Typer(help="AES and DES with no authentication. The bytes are those of `openssl enc -K -iv`.")


def encrypt(
    source: InPathOrFolder = "-", output: OutPath = None, key_file: KeyFile = None, recipient: Recipients = None,
    recipients_file: RecipientFiles = None, passphrase: WithPassphrase = False, passphrase_file: PassphraseFile = None,
    identity: Identities = None, armor: Armor = False, context: Context = "", sync: SyncOption = False,
    device: DeviceOption = None,
) -> None:  # fmt: skip
    """Encrypt and authenticate a file, a folder or a pipe: as Cobblestone under a key file, or else as age.

    Without --key-file, -i adds the public keys of its identities to the recipients.
    """
    keyring, to_keys = Keyring(identity, passphrase_file), recipient or recipients_file or (identity and not key_file)
    asks = passphrase or (passphrase_file is not None and not (key_file or identity))
    only_one("it", {"--key-file": key_file, "-r": to_keys, "-p": asks})
    if not (key_file or to_keys or asks):
        raise ValueError("encrypt needs a key: --key-file FILE, -r RECIPIENT, -R FILE or -p")
    files = checked_files([source], key_file, keyring.files, recipients_file)
    if of_folder := source != "-" and is_folder(source):
        _check_for_folder(output, armor)
    elif not armor:
        _refuse_terminal(output)
    if key_file:
        key: Any = keyring.sealing_key(key_file)
    else:
        key = [*recipients_of(recipient, recipients_file), *keyring.identities()] or new_passphrase(passphrase_file)
    if of_folder:
        with progress("encrypt", None) as advance:
            return seal_folder(source, str(output), key, utf8(context), device, sync, advance)
    with _ends("encrypt", source, output, files, sync) as ends:
        encrypt_stream(*ends, key, context=utf8(context), armor=armor, device=device)


def decrypt(
    source: InPathOrFolder = "-", output: OutPath = None, key_file: KeyFile = None, identity: Identities = None,
    passphrase_file: PassphraseFile = None, context: Context = "", sync: SyncOption = False,
    device: DeviceOption = None,
) -> None:  # fmt: skip
    """Decrypt what `encrypt` or age wrote. Only verified data is ever written. A passphrase is asked for if needed."""
    keyring = Keyring(identity, passphrase_file)
    files, key = checked_files([source], key_file, keyring.files), keyring.reading_key(key_file)
    if context and key_file is None:
        raise ValueError("--context is for files under a key, and needs --key-file")
    if source != "-" and is_folder(source):
        _check_for_folder(output)
        with progress("decrypt", None) as advance:
            return open_folder(source, str(output), key, None, utf8(context), device, sync, advance)
    with _ends("decrypt", source, output, files, sync) as ends:
        decrypt_stream(*ends, key, context=utf8(context), device=device)


def _check_for_folder(output: str | None, armor: bool = False) -> None:
    if output in (None, "-"):
        raise ValueError("the input is a folder, so the output is one too; name it with -o")
    if armor:
        raise ValueError("-a is for a single file, and the input is a folder")


@raw.command("decrypt", help="Decrypt in a raw mode. A wrong key or a changed input may go unnoticed.")
@raw.command("encrypt", help="Encrypt in a raw mode. Never use an IV twice with one key.")
def run_raw(
    command: typer.Context, name: CipherName, key_file: RawKeyFile, source: InPath = "-", output: OutPath = None,
    iv: Iv = None, no_pad: NoPad = False, identity: Identities = None, passphrase_file: PassphraseFile = None,
    sync: SyncOption = False, device: DeviceOption = None,
) -> None:  # fmt: skip
    verb, cipher, keyring = str(command.info_name), cipher_named(name), Keyring(identity, passphrase_file)
    if cipher.tag_size:
        raise ValueError(
            f"{cipher.name} cannot be verified while it streams; use `lanecrypt encrypt` or `lanecrypt decrypt`"
        )
    if not cipher.iv_size:
        if iv is not None:
            raise ValueError(f"{cipher.name} takes no --iv")
    elif not re.fullmatch("[0-9a-fA-F]{2}" * cipher.iv_size, iv or ""):
        raise ValueError(f"{cipher.name} needs --iv with exactly {2 * cipher.iv_size} hex digits")
    files, key = checked_files([source], key_file, keyring.files), keyring.key(key_file)
    if len(key) != cipher.key_size:
        raise ValueError(f"{key_file}: a key for {cipher.name} is {cipher.key_size} bytes, but this one is {len(key)}")
    if verb == "encrypt":
        _refuse_terminal(output)
    with _ends(verb, source, output, files, sync) as ends:
        vector = bytes.fromhex(iv or "")
        raw_stream(*ends, cipher, key, vector, decrypt=verb == "decrypt", padded=not no_pad, device=device)


def _refuse_terminal(output: str | None) -> None:
    if output is None and sys.stdout.isatty():
        raise ValueError("ciphertext is binary and standard output is a terminal; give -o OUT, or redirect it")


@contextmanager
def _ends(description: str, source: str, output: str | None, keys: list[str], sync: bool) -> Iterator[tuple[Any, Any]]:
    """The open input and output, with a progress bar unless it would be drawn over the output."""
    with (
        open_input(source) as reader,
        _open_output(output, reader, keys, sync) as writer,
        progress(description, getattr(reader, "size", None) or size_of(source)) as advance,
    ):
        reader.advance = None if writer.isatty() else advance
        widen_pipe(writer)
        try:
            yield reader, writer
        except OSError as error:
            if error.strerror and not error.filename:  # An input names itself, so this was a write.
                error.filename = "standard output" if output in (None, "-") else output
            raise


def _open_output(name: str | None, source: Any, keys: list[str], sync: bool) -> AbstractContextManager[Any]:
    if name is not None and name != "-":
        return writing(name, "the output", source, *keys, sync=sync)
    if sync:
        raise ValueError("--sync needs a file to write to; give its name to -o")
    with suppress(io.UnsupportedOperation):
        inputs = [source.fileno()] if isinstance(source, io.FileIO) else []
        refuse_overwriting("standard output", os.fstat(sys.stdout.fileno()), *inputs, *keys)
    return nullcontext(sys.stdout.buffer)
