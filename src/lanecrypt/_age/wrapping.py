"""The three ways to wrap a file key in a stanza. Unwrapping gives None for a stanza that is somebody else's."""

from __future__ import annotations

import hashlib
import os
import re
from typing import Any

from .. import _pyca
from .._errors import AuthenticationError
from .._first_use import library
from .header import Stanza, damaged, from_base64, hkdf, to_base64

FILE_KEY_SIZE, SECRET_SIZE = 16, 32
_BODY_SIZE, _POINT_SIZE, _SALT_SIZE = 32, 32, 16


def _seal(wrapping_key: bytes, file_key: bytes) -> bytes:
    return bytes(_pyca.whole_aead("ChaCha20Poly1305")(wrapping_key).encrypt(bytes(12), file_key, None))


def _open(wrapping_key: bytes, body: bytes) -> bytes | None:
    try:
        return bytes(_pyca.whole_aead("ChaCha20Poly1305")(wrapping_key).decrypt(bytes(12), body, None))
    except library("cryptography.exceptions").InvalidTag:
        return None


def _first_argument(stanza: Stanza, count: int, what: str, size: int) -> bytes:
    """Of a stanza that must have `count` arguments, and a file key as its body."""
    kind = stanza.kind.decode()
    if len(stanza.arguments) != count:
        raise damaged(f"a stanza of type {kind} has {len(stanza.arguments)} arguments, not {count}")
    if len(stanza.body) != _BODY_SIZE:
        raise damaged(f"a stanza of type {kind} has a body of {len(stanza.body)} bytes, not {_BODY_SIZE}")
    return from_base64(stanza.arguments[0], what, size)


def _shared_secret(private: Any, point: bytes) -> bytes | None:
    """None for a point of low order, with which anyone knows the secret."""
    try:
        return bytes(private.exchange(_pyca.x25519().X25519PublicKey.from_public_bytes(point)))
    except ValueError:
        return None


class X25519:
    """A key pair, or with no `private` half, a public key."""

    kind, public_size, stanza_size = b"X25519", _POINT_SIZE, 98
    prefix, secret_prefix = "age", "age-secret-key-"
    _INFO = b"age-encryption.org/v1/X25519"

    def __init__(self, public: bytes, private: Any = None) -> None:
        self.public, self._private = public, private

    @classmethod
    def of_secret(cls, secret: bytes) -> X25519:
        private = _pyca.x25519().X25519PrivateKey.from_private_bytes(secret)
        return cls(private.public_key().public_bytes_raw(), private)

    def wrap(self, file_key: bytes) -> Stanza:
        ephemeral = self.of_secret(os.urandom(SECRET_SIZE))
        if (secret := _shared_secret(ephemeral._private, self.public)) is None:
            raise ValueError("a recipient is a point of low order, which is nobody's public key")
        body = _seal(hkdf(secret, ephemeral.public + self.public, self._INFO), file_key)
        return Stanza(self.kind, [to_base64(ephemeral.public)], body)

    def unwrap(self, stanza: Stanza) -> bytes | None:
        share = _first_argument(stanza, 1, "an X25519 share", _POINT_SIZE)
        if (secret := _shared_secret(self._private, share)) is None:
            raise damaged("an X25519 share is a point of low order")
        return _open(hkdf(secret, share + self.public, self._INFO), stanza.body)


class Hybrid:
    """The same for ML-KEM-768 and X25519 together, through HPKE. Each key and share has its X25519 part last."""

    kind, public_size, stanza_size = b"mlkem768x25519", 1184 + _POINT_SIZE, 1557
    prefix, secret_prefix = "age1pq", "age-secret-key-pq-"
    _INFO, _SHARE_SIZE = b"age-encryption.org/mlkem768x25519", 1088 + _POINT_SIZE

    def __init__(self, public: bytes, private: Any = None) -> None:
        self.public, self._private = public, private

    @classmethod
    def of_secret(cls, secret: bytes) -> Hybrid:
        (_, hpke, mlkem), seeds = _pyca.hybrid(), hashlib.shake_256(secret).digest(64 + SECRET_SIZE)
        lattice = mlkem.MLKEM768PrivateKey.from_seed_bytes(seeds[:64])
        curve = _pyca.x25519().X25519PrivateKey.from_private_bytes(seeds[64:])
        public = b"".join(each.public_key().public_bytes_raw() for each in (lattice, curve))
        return cls(public, hpke.MLKEM768X25519PrivateKey(lattice, curve))

    def wrap(self, file_key: bytes) -> Stanza:
        suite, hpke, mlkem = _pyca.hybrid()
        try:
            lattice = mlkem.MLKEM768PublicKey.from_public_bytes(self.public[:-_POINT_SIZE])
            curve = _pyca.x25519().X25519PublicKey.from_public_bytes(self.public[-_POINT_SIZE:])
            sealed = suite.encrypt(file_key, hpke.MLKEM768X25519PublicKey(lattice, curve), info=self._INFO)
        except ValueError:
            raise ValueError("a post-quantum recipient is not a valid public key") from None
        return Stanza(self.kind, [to_base64(sealed[: self._SHARE_SIZE])], sealed[self._SHARE_SIZE :])

    def unwrap(self, stanza: Stanza) -> bytes | None:
        share = _first_argument(stanza, 1, "a post-quantum share", self._SHARE_SIZE)
        try:
            return bytes(_pyca.hybrid().suite.decrypt(share + stanza.body, self._private, info=self._INFO))
        except library("cryptography.exceptions").InvalidTag:
            # HPKE has one error for both.
            if _shared_secret(_pyca.x25519().X25519PrivateKey.generate(), share[-_POINT_SIZE:]) is None:
                raise damaged("a post-quantum share has a point of low order") from None
            return None


class Scrypt:
    """It takes 2^work_factor KiB of memory."""

    kind, stanza_size = b"scrypt", 78
    """The size leaves out the digits of the work factor."""

    def __init__(self, salt: bytes, work_factor: int) -> None:
        self.salt, self.work_factor = salt, work_factor

    @classmethod
    def fresh(cls, work_factor: int) -> Scrypt:
        return cls(os.urandom(_SALT_SIZE), work_factor)

    @classmethod
    def of_stanza(cls, stanza: Stanza, most: int) -> Scrypt:
        salt, digits = _first_argument(stanza, 2, "scrypt's salt", _SALT_SIZE), stanza.arguments[1]
        if not re.fullmatch(rb"[1-9][0-9]{0,8}", digits):
            raise damaged("scrypt's work factor is not a small, positive decimal number")
        if int(digits) > most:
            raise AuthenticationError(f"the file asks for a scrypt work factor of {int(digits)}; the limit is {most}")
        return cls(salt, int(digits))

    def _key(self, passphrase: bytes) -> bytes:
        salt = b"age-encryption.org/v1/scrypt" + self.salt
        return bytes(_pyca.scrypt()(salt, length=32, n=2**self.work_factor, r=8, p=1).derive(passphrase))

    def wrap(self, passphrase: bytes, file_key: bytes) -> Stanza:
        return Stanza(
            self.kind, [to_base64(self.salt), b"%d" % self.work_factor], _seal(self._key(passphrase), file_key)
        )

    def unwrap(self, passphrase: bytes, stanza: Stanza) -> bytes | None:
        return _open(self._key(passphrase), stanza.body)
