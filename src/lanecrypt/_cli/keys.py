"""The options that name keys, and what they come to. A secret comes from a file or the terminal, not an argument."""

from __future__ import annotations

import getpass
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

import typer

from .._files.key_files import MAX_SIZE, parse_key, text_of
from .._keysets import Keyset
from .._messages.cobblestone import KEY_SIZES
from .._messages.key_files import read_key_file, read_secret
from ..age import Identity, Passphrase, Recipient, read_identities, read_recipients
from .common import warn
from .inputs import refuse_key_as_input

KeyFile = Annotated[
    str | None, typer.Option("--key-file", metavar="FILE", help="A key in hex. It may be an age file, opened with -i.")
]
Identities = Annotated[
    list[str] | None,
    typer.Option("-i", "--identity", metavar="FILE", help="age identities, which open the input or a key file."),
]
PassphraseFile = Annotated[
    str | None,
    typer.Option(
        "--passphrase-file", metavar="FILE", help="Take a passphrase from its one line, not from the terminal."
    ),
]
Recipients = Annotated[
    list[str] | None, typer.Option("-r", "--recipient", metavar="age1...", help="Encrypt to this public key.")
]
RecipientFiles = Annotated[
    list[str] | None, typer.Option("-R", "--recipients-file", metavar="FILE", help="Encrypt to the public keys in it.")
]
WithPassphrase = Annotated[bool, typer.Option("-p", "--passphrase", help="Encrypt with a passphrase, and ask for it.")]
Armor = Annotated[bool, typer.Option("-a", "--armor", help="Write age as ASCII.")]


def _path(name: str) -> str:
    return "/dev/stdin" if name == "-" else name


def _typed(prompt: str, option: str) -> str:
    with warnings.catch_warnings(action="error", category=getpass.GetPassWarning):  # Or it would read standard input.
        try:
            return getpass.getpass(prompt)
        except (getpass.GetPassWarning, EOFError):
            raise ValueError(f"a passphrase is needed, and no terminal gave one; pass {option} FILE") from None


def _written(name: str) -> str:
    if not os.path.lexists(path := _path(name)):
        raise ValueError("there is no such passphrase file; the option takes a file's name, and not the passphrase")
    with open(path, "rb") as file:
        data = file.read(MAX_SIZE + 1)
    try:
        line, *rest = re.split(r"[\r\n]", text_of(data, "strict"))
    except UnicodeError:
        raise ValueError(f"{name}: a passphrase file is Unicode text, but this one is not") from None
    if len(data) > MAX_SIZE or "".join(rest).strip():
        raise ValueError(f"{name}: a passphrase file has one line, but this one has more")
    if line != line.strip():
        warn(f"{name}: the passphrase starts or ends with white space, which counts as part of it")
    return line


def new_passphrase(file: str | None, option: str = "--passphrase-file") -> Passphrase:
    if file is not None:
        return Passphrase(_written(file))
    passphrase = Passphrase(text := _typed("New passphrase: ", option))
    if _typed("The same again: ", option) != text:
        raise ValueError("the two passphrases differ")
    return passphrase


class _Asked(Passphrase):
    """Nobody is asked for it unless a file needs it, and then only once."""

    def __init__(self, file: str | None, purpose: str) -> None:
        super().__init__("not yet")
        self._file, self._prompt, self._known = file, f"Passphrase{purpose}: ", False

    def _bytes(self) -> bytes:
        if not self._known:
            text = _typed(self._prompt, "--passphrase-file") if self._file is None else _written(self._file)
            super().__init__(text)
            self._known = True
        return super()._bytes()


@dataclass
class Keyring:
    """`-i` and `--passphrase-file`. Until it is used it holds only paths, so it may travel to a cluster's workers."""

    identity_files: Sequence[str] | None = None
    passphrase_file: str | None = None
    _read: list[Identity] | None = field(default=None, init=False, repr=False)
    _from_file: _Asked | None = field(default=None, init=False, repr=False)

    @property
    def files(self) -> list[str]:
        return [*map(_path, filter(None, [*(self.identity_files or ()), self.passphrase_file]))]

    def absolute(self) -> Keyring:
        passphrase_file = self.passphrase_file and os.path.abspath(self.passphrase_file)
        return Keyring([*map(os.path.abspath, self.identity_files or ())], passphrase_file)

    def _passphrase(self, purpose: str) -> Passphrase:
        if self.passphrase_file is None:
            return _Asked(None, purpose)
        self._from_file = self._from_file or _Asked(self.passphrase_file, purpose)  # A pipe gives it only once.
        return self._from_file

    def new_passphrase(self) -> Passphrase:
        return new_passphrase(None) if self.passphrase_file is None else self._passphrase("")

    def identities(self) -> list[Identity]:
        if self._read is None:
            names = map(_path, self.identity_files or ())
            self._read = [x for name in names for x in read_identities(name, identity=self._passphrase(f" for {name}"))]
        return self._read

    def openers(self, purpose: str = "") -> list[Identity | Passphrase]:
        return [*self.identities(), self._passphrase(purpose)]

    def key(self, key_file: str) -> bytes:
        return read_key_file(key_file, self.openers(f" for {key_file}"))

    def key_or_keyset(self, key_file: str) -> bytes | Keyset:
        return read_secret(key_file, parse_key_or_keyset, self.openers(f" for {key_file}"))

    def sealing_key(self, key_file: str) -> bytes:
        if len(key := self.key(key_file)) not in KEY_SIZES:
            raise ValueError(f"{key_file}: a key has 32 or 64 hex digits, but this one has {2 * len(key)}")
        return key

    def reading_key(self, key_file: str | None, purpose: str = "") -> bytes | list[Identity | Passphrase]:
        return self.openers(purpose) if key_file is None else self.sealing_key(key_file)


def parse_key_or_keyset(data: bytes) -> bytes | Keyset:
    return Keyset.from_json(data) if "{" in text_of(data) else parse_key(data)


def recipients_of(texts: Sequence[str] | None, files: Sequence[str] | None) -> list[Recipient]:
    found = []
    for number, text in enumerate(texts or (), 1):
        try:
            found.append(Recipient(text))
        except ValueError as error:
            hint = "; for a file of them, use -R" if os.path.exists(text) else ""
            raise ValueError(f"-r number {number}: {error}{hint}") from None
    return found + [each for name in files or () for each in read_recipients(_path(name))]


def checked_files(inputs: Sequence[str], *files: str | Sequence[str] | None) -> list[str]:
    """The files that keys come from, none of which may be an input. In a list, "-" is standard input."""
    names = [name for each in files for name in ([each] if isinstance(each, str) else map(_path, each or ()))]
    for name in names:
        refuse_key_as_input(name, *inputs)
    return names


def only_one(what: str, options: dict[str, object]) -> None:
    if len(chosen := [name for name, given in options.items() if given]) > 1:
        raise ValueError(f"{chosen[0]} and {chosen[1]} each say how to encrypt {what}; choose one")
