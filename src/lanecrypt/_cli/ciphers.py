"""`keygen`, `encrypt`, `decrypt` and `raw`."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Annotated, BinaryIO

import typer

from .._algorithms import cipher_named
from .._algorithms.cipher import Cipher
from .._files.atomic import atomic_output, refuse_overwriting
from .._files.key_files import read_key_file, write_key_file
from .._keys import generate_key
from .._messages.cobblestone import KEY_SIZES
from .._messages.raw import raw_stream
from .._messages.sealing import decrypt_stream, encrypt_stream
from .common import DeviceOption, SyncOption, progress
from .inputs import Input, refuse_key_as_input, size_of, widen_pipe

InPath = Annotated[str, typer.Argument(metavar="IN", show_default=False, help="By default, standard input.")]
OutPath = Annotated[
    str | None,
    typer.Option("-o", "--output", metavar="OUT", help="It appears only when complete. By default, standard output."),
]
KeyFile = Annotated[str, typer.Option("--key-file", metavar="FILE", help="A file that holds the key in hex.")]
Context = Annotated[
    str, typer.Option("--context", metavar="TEXT", help="Text that is not stored, and must be the same to decrypt.")
]
CipherName = Annotated[
    str,
    typer.Option("--cipher", metavar="NAME", help="aes-{128,192,256}-{ecb,cbc,ctr} or des[-ede,-ede3]-{ecb,cbc}."),
]
Iv = Annotated[str | None, typer.Option("--iv", metavar="HEX", help="One block. Required in CBC and CTR.")]
NoPad = Annotated[bool, typer.Option("--no-pad", help="No PKCS#7 padding in ECB and CBC.")]

raw = typer.Typer(help="AES and DES with no authentication. The bytes are those of `openssl enc -K -iv`.")


def keygen(
    output: Annotated[str, typer.Option("-o", "--output", metavar="FILE", help="It must not exist yet.")],
    bits: Annotated[int, typer.Option(help="128 or 256.")] = 256,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Has no effect: keys come from the operating system.")
    ] = None,
) -> None:
    """Write a new random key to a file. It is in hex, and only you can read it."""
    if output == "-":
        raise ValueError("keygen writes only to a file; give its name to -o")
    try:
        write_key_file(output, generate_key(bits))
    except FileExistsError:
        raise ValueError(f"{output} already exists, and keygen never overwrites") from None


def encrypt(
    key_file: KeyFile, source: InPath = "-", output: OutPath = None, context: Context = "",
    sync: SyncOption = False, device: DeviceOption = None,
) -> None:  # fmt: skip
    """Encrypt and authenticate a file or a pipe. The format is Cobblestone."""
    key = _sealing_key(key_file, source)
    _refuse_terminal(output)
    with _ends("encrypt", source, output, key_file, sync) as ends:
        encrypt_stream(*ends, key, context=_utf8(context), device=device)


def decrypt(
    key_file: KeyFile, source: InPath = "-", output: OutPath = None, context: Context = "",
    sync: SyncOption = False, device: DeviceOption = None,
) -> None:  # fmt: skip
    """Decrypt what `encrypt` wrote. Only verified data is ever written."""
    key = _sealing_key(key_file, source)
    with _ends("decrypt", source, output, key_file, sync) as ends:
        decrypt_stream(*ends, key, context=_utf8(context), device=device)


@raw.command("encrypt")
def raw_encrypt(
    cipher: CipherName, key_file: KeyFile, source: InPath = "-", output: OutPath = None, iv: Iv = None,
    no_pad: NoPad = False, sync: SyncOption = False, device: DeviceOption = None,
) -> None:  # fmt: skip
    """Encrypt in a raw mode. Never use an IV twice with one key."""
    chosen, key, vector = _raw_arguments(cipher, key_file, iv, source)
    _refuse_terminal(output)
    with _ends("encrypt", source, output, key_file, sync) as ends:
        raw_stream(*ends, chosen, key, vector, decrypt=False, padded=not no_pad, device=device)


@raw.command("decrypt")
def raw_decrypt(
    cipher: CipherName, key_file: KeyFile, source: InPath = "-", output: OutPath = None, iv: Iv = None,
    no_pad: NoPad = False, sync: SyncOption = False, device: DeviceOption = None,
) -> None:  # fmt: skip
    """Decrypt in a raw mode. A wrong key or a changed input may go unnoticed."""
    chosen, key, vector = _raw_arguments(cipher, key_file, iv, source)
    with _ends("decrypt", source, output, key_file, sync) as ends:
        raw_stream(*ends, chosen, key, vector, decrypt=True, padded=not no_pad, device=device)


def _sealing_key(key_file: str, source: str) -> bytes:
    refuse_key_as_input(key_file, source)
    key = read_key_file(key_file)
    if len(key) not in KEY_SIZES:
        raise ValueError(f"{key_file}: a key has 32 or 64 hex digits, but this one has {2 * len(key)}")
    return key


def _raw_arguments(name: str, key_file: str, iv: str | None, source: str) -> tuple[Cipher, bytes, bytes]:
    cipher = cipher_named(name)
    if cipher.tag_size:
        raise ValueError(
            f"{cipher.name} cannot be verified while it streams; use `lanecrypt encrypt` or `lanecrypt decrypt`"
        )
    if not cipher.iv_size:
        if iv is not None:
            raise ValueError(f"{cipher.name} takes no --iv")
    elif not re.fullmatch("[0-9a-fA-F]{2}" * cipher.iv_size, iv or ""):
        raise ValueError(f"{cipher.name} needs --iv with exactly {2 * cipher.iv_size} hex digits")
    refuse_key_as_input(key_file, source)
    key = read_key_file(key_file)
    if len(key) != cipher.key_size:
        raise ValueError(f"{key_file}: a key for {cipher.name} is {cipher.key_size} bytes, but this one is {len(key)}")
    return cipher, key, bytes.fromhex(iv or "")


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _refuse_terminal(output: str | None) -> None:
    if output is None and sys.stdout.isatty():
        raise ValueError("ciphertext is binary and standard output is a terminal; give -o OUT, or redirect it")


@contextmanager
def _ends(
    description: str, source: str, output: str | None, key_file: str, sync: bool
) -> Iterator[tuple[Input, BinaryIO]]:
    """The open input and output, with a progress bar unless it would be drawn over the output."""
    with (
        Input(source) as reader,
        _open_output(output, reader.fileno(), key_file, sync=sync) as writer,
        progress(description, size_of(source)) as advance,
    ):
        reader.advance = None if writer.isatty() else advance
        widen_pipe(writer)
        try:
            yield reader, writer
        except OSError as error:
            if error.strerror and not error.filename:  # An Input names itself, so this was a write.
                error.filename = "standard output" if output in (None, "-") else output
            raise


def _open_output(name: str | None, *inputs: str | int, sync: bool) -> AbstractContextManager[BinaryIO]:
    if name is not None and name != "-":
        return atomic_output(name, *inputs, sync=sync)
    if sync:
        raise ValueError("--sync needs a file to write to; give its name to -o")
    with suppress(io.UnsupportedOperation):
        refuse_overwriting("standard output", os.fstat(sys.stdout.fileno()), *inputs)
    return nullcontext(sys.stdout.buffer)
