"""Parts of the cryptography package, loaded on first use.

It sets up each of them under a lock of its own, which a fork would leave held. So whatever loads a part also rehearses
it, which a fork waits for.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

from ._first_use import library, once


@once
def whole_aead(name: str) -> Any:
    """A class that seals or opens a whole message in one call."""
    kind, nonce = getattr(library("cryptography.hazmat.primitives.ciphers.aead"), name), bytes(12)
    rehearsal = kind(bytes(32))
    with suppress(library("cryptography.exceptions").InvalidTag):
        rehearsal.decrypt(nonce, rehearsal.encrypt(nonce, nonce, None), nonce)
    return kind


@once
def x25519() -> Any:
    module = library("cryptography.hazmat.primitives.asymmetric.x25519")
    public = module.X25519PrivateKey.from_private_bytes(bytes(32)).public_key().public_bytes_raw()
    module.X25519PrivateKey.generate().exchange(module.X25519PublicKey.from_public_bytes(public))
    return module


@once
def scrypt() -> Any:
    kind = library("cryptography.hazmat.primitives.kdf.scrypt").Scrypt
    kind(b"", 32, 2, 1, 1).derive(b"")
    return kind


class Hybrid(NamedTuple):
    """HPKE with MLKEM768-X25519, HKDF-SHA256 and ChaCha20-Poly1305, and the modules that make its keys."""

    suite: Any
    hpke: Any
    mlkem: Any


@once
def hybrid() -> Hybrid:
    try:
        from cryptography.hazmat.primitives import hpke
        from cryptography.hazmat.primitives.asymmetric import mlkem

        suite = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)
    except (ImportError, AttributeError):
        raise ImportError("post-quantum keys need a newer cryptography; pip install 'cryptography>=51'") from None
    lattice = mlkem.MLKEM768PrivateKey.from_seed_bytes(bytes(64))
    mlkem.MLKEM768PublicKey.from_public_bytes(lattice.public_key().public_bytes_raw())
    rehearsal = hpke.MLKEM768X25519PrivateKey(lattice, x25519().X25519PrivateKey.generate())
    suite.decrypt(suite.encrypt(b"", rehearsal.public_key()), rehearsal)
    return Hybrid(suite, hpke, mlkem)
