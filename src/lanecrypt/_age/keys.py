"""Recipients, identities and passphrases. No repr or error shows a secret, or text that may be one."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NoReturn, Self, TypeAlias

from .._errors import NEEDS_IDENTITY, NEEDS_PASSPHRASE, AuthenticationError
from .._public import public
from . import bech32
from .header import MOST_STANZAS, Header, Stanza, damaged
from .wrapping import SECRET_SIZE, X25519, Hybrid, Scrypt

_KINDS: tuple[type[Hybrid | X25519], ...] = Hybrid, X25519
_AGES_LIMIT, _HIGHEST_WORK_FACTOR = 22, 30


def _parsed(text: object, secret: bool) -> tuple[type[Hybrid | X25519], bytes]:
    wanted = "an identity" if secret else "a recipient"
    if not isinstance(text, str):
        raise TypeError(f"{wanted} is given as its text, not as {type(text).__name__}")
    plain = text.strip().lower()
    for kind in _KINDS:
        prefix, size = (kind.secret_prefix, SECRET_SIZE) if secret else (kind.prefix, kind.public_size)
        if data := bech32.decode(plain, prefix, size):
            return kind, data
    by_plugin = plain.startswith("age-plugin-") or bech32.prefix_of(plain).removesuffix("1pq").startswith("age1")
    if by_plugin or re.match(r"(ssh|ecdsa|sk)-|-----begin (openssh|rsa) ", plain):
        found = "the key of an age plug-in" if by_plugin else "an SSH key"
        raise ValueError(f"this is {found}, which lanecrypt does not support; make a key with `lanecrypt keygen --age`")
    if plain.startswith("age-secret-key-" if secret else "age1"):
        raise ValueError(f"this is {wanted} with a wrong checksum; it was mistyped or cut short")
    if plain.startswith(("age-secret-key-", "age1")):
        found = "a recipient, which is public and cannot decrypt" if secret else "a secret key, and must not be shared"
        raise ValueError(f"{wanted} is wanted, but this is {found}")
    raise ValueError(f"{wanted} starts with {'AGE-SECRET-KEY-' if secret else 'age1'}, but this does not")


class Recipient:
    """A public key, `age1...` or post-quantum `age1pq1...`. Its `str` is that text."""

    __module__ = "lanecrypt.age"

    @public
    def __init__(self, text: str) -> None:
        kind, data = _parsed(text, secret=False)
        self._half, self._text = kind(data), text.strip().lower()

    @property
    def post_quantum(self) -> bool:
        return isinstance(self._half, Hybrid)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<lanecrypt.age.Recipient {self._text[:62]}{'...' * self.post_quantum}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipient) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._text,)


class _Secret:
    def __reduce__(self) -> NoReturn:
        name = type(self).__name__
        raise TypeError(f"an age {name} cannot be pickled or copied; give another process a function that reads it")


class Identity(_Secret):
    """A secret key, `AGE-SECRET-KEY-1...` or post-quantum `AGE-SECRET-KEY-PQ-1...`. Only `export` shows it."""

    __module__ = "lanecrypt.age"

    @public
    def __init__(self, text: str) -> None:
        kind, self._secret = _parsed(text, secret=True)
        self._pair = kind.of_secret(self._secret)
        self.recipient = Recipient(bech32.encode(kind.prefix, self._pair.public))

    @classmethod
    @public
    def generate(cls, post_quantum: bool = False) -> Self:
        """A new one, from the operating system's randomness."""
        return cls(bech32.encode((Hybrid if post_quantum else X25519).secret_prefix, os.urandom(SECRET_SIZE)))

    def export(self) -> str:
        """The secret text, as a line of an identity file holds it."""
        return bech32.encode(self._pair.secret_prefix, self._secret).upper()

    def __repr__(self) -> str:
        return repr(self.recipient).replace("Recipient", "Identity of", 1)


class Passphrase(_Secret):
    """Text, taken as UTF-8, which both encrypts and decrypts.

    scrypt takes 2^work_factor KiB of memory to write a file. A file that asks for over `max_work_factor` is refused.
    """

    __module__ = "lanecrypt.age"

    @public
    def __init__(self, text: str | bytes, *, work_factor: int = 18, max_work_factor: int = _AGES_LIMIT) -> None:
        if not isinstance(text, str | bytes):
            raise TypeError(f"a passphrase is text, not {type(text).__name__}")
        if not text:
            raise ValueError("the passphrase is empty")
        if isinstance(text, str) and re.search("[\ud800-\udfff]", text):
            raise ValueError("the passphrase has a lone surrogate, so it has no UTF-8")
        for name, factor in ("work_factor", work_factor), ("max_work_factor", max_work_factor):
            if type(factor) is not int or not 1 <= factor <= _HIGHEST_WORK_FACTOR:
                raise ValueError(f"{name} is a whole number from 1 to {_HIGHEST_WORK_FACTOR}")
        if work_factor > max(max_work_factor, _AGES_LIMIT):
            raise ValueError(f"age opens a work factor of at most {_AGES_LIMIT}; for more, raise max_work_factor too")
        self._text = text.encode() if isinstance(text, str) else text
        self._work_factor, self._max_work_factor = work_factor, max_work_factor

    def _bytes(self) -> bytes:
        """It is asked for only once a file is known to need it."""
        return self._text

    def __repr__(self) -> str:
        return "<lanecrypt.age.Passphrase>"


AgeKey: TypeAlias = Recipient | Identity | Passphrase


def check_writers(keys: Sequence[AgeKey]) -> Sequence[Recipient] | Passphrase:
    """Those whom a file may be written to together. An identity stands for its recipient."""
    recipients = [*dict.fromkeys(each.recipient if isinstance(each, Identity) else each for each in keys)]
    if isinstance(recipients[0], Passphrase) and len(recipients) == 1:
        return recipients[0]
    public_keys = [each for each in recipients if isinstance(each, Recipient)]
    if len(public_keys) < len(recipients):
        raise ValueError("a file with a passphrase can have no other passphrase or recipient")
    if len({each.post_quantum for each in public_keys}) > 1:
        raise ValueError("post-quantum and classical recipients cannot share a file, which is as weak as its weakest")
    if len(public_keys) > MOST_STANZAS:
        raise ValueError(f"a file has at most {MOST_STANZAS} recipients; encrypt a key file to each group instead")
    return public_keys


def wrapped_size(keys: Sequence[Recipient] | Passphrase) -> int:
    if isinstance(keys, Passphrase):
        return Scrypt.stanza_size + len(str(keys._work_factor))
    return len(keys) * keys[0]._half.stanza_size


def wrap(keys: Sequence[Recipient] | Passphrase, file_key: bytes) -> list[Stanza]:
    if isinstance(keys, Passphrase):
        return [Scrypt.fresh(keys._work_factor).wrap(keys._bytes(), file_key)]
    return [each._half.wrap(file_key) for each in keys]


def unwrap(keys: Sequence[AgeKey], header: Header) -> bytes:
    """The file key, once the header is verified under it."""
    stanzas = header.stanzas
    if all(stanza.kind != Scrypt.kind for stanza in stanzas):
        file_key = _by_identity([each for each in keys if isinstance(each, Identity)], stanzas)
    elif len(stanzas) > 1:
        raise damaged("a passphrase's stanza is not alone")
    else:
        file_key = _by_passphrase([each for each in keys if isinstance(each, Passphrase)], stanzas[0])
    header.verify(file_key)
    return file_key


def _by_identity(identities: Sequence[Identity], stanzas: Sequence[Stanza]) -> bytes:
    for identity in identities:
        for stanza in stanzas:
            if stanza.kind == identity._pair.kind and (file_key := identity._pair.unwrap(stanza)):
                return file_key
    if all(stanza.kind not in (X25519.kind, Hybrid.kind) for stanza in stanzas):
        raise AuthenticationError("this age file is only for SSH keys or plug-ins, which lanecrypt does not support")
    raise AuthenticationError("no identity matches any of the file's recipients" if identities else NEEDS_IDENTITY)


def _by_passphrase(passphrases: Sequence[Passphrase], stanza: Stanza) -> bytes:
    for each in passphrases:
        if file_key := Scrypt.of_stanza(stanza, each._max_work_factor).unwrap(each._bytes(), stanza):
            return file_key
    raise AuthenticationError("the passphrase is wrong" if passphrases else NEEDS_PASSPHRASE)
