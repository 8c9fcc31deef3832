"""The hashes and ciphers by name. Each has a folder, with its kernels, its host side and its known answers."""

from __future__ import annotations

import re
from functools import lru_cache

from .aes.cipher import CIPHERS as AES_MODES
from .blake3.engine import BLAKE3
from .chacha.aead import CHACHA20_POLY1305
from .cipher import Cipher
from .des.cipher import CIPHERS as DES_MODES
from .engine import Engine
from .gcm.aead import CIPHERS as GCM
from .merkle_damgard.engine import ENGINES as MERKLE_DAMGARD
from .parsha.engine import PARSHA256
from .sha3.engine import ENGINES as SHA3
from .siv.cipher import CIPHERS as SIV

HASHES: dict[str, Engine] = {}
CIPHERS: dict[str, Cipher] = {}


def register(*algorithms: Engine | Cipher) -> None:
    """Make each work in every call and command, and on every device."""
    for each in algorithms:
        if isinstance(each, Engine):
            HASHES[each.title] = each
        else:
            CIPHERS[each.name] = each


register(*MERKLE_DAMGARD, *SHA3, BLAKE3, PARSHA256, *AES_MODES, *GCM, *SIV, CHACHA20_POLY1305, *DES_MODES)


def _quoted(name: str) -> str:
    """Arguments in the wrong order could put a key here."""
    return repr(name) if len(name) < 32 and not re.search("[0-9a-fA-F]{16}", name) else "of that name"


def hash_named(name: str) -> Engine:
    if not isinstance(name, str):
        raise TypeError(f'algorithm must be a name such as "sha256", not {type(name).__name__}')
    return HASHES.get(name) or _parse_hash(name)


def respelled(name: str) -> str:
    """SHA-256 as sha256, and hashlib's sha3_256 as sha3-256."""
    return re.sub(r"sha-(?=[0-9])", "sha", name.lower()).replace("sha3_", "sha3-")


@lru_cache(256)
def _parse_hash(name: str) -> Engine:
    for engine in HASHES.values():
        if found := engine.named(respelled(name)):
            return found
    raise ValueError(f"there is no algorithm {_quoted(name)}; choose from {', '.join(HASHES)}, or parsha256-tT-ivL")


def with_hmac() -> list[str]:
    """The hashes that have one, which is called hmac-NAME."""
    return [name for name in HASHES if f"hmac-{name}" in HASHES]


def cipher_named(name: str) -> Cipher:
    if not isinstance(name, str):
        raise TypeError(f'cipher must be a name such as "aes-256-ctr", not {type(name).__name__}')
    if cipher := CIPHERS.get(name) or CIPHERS.get(name.lower()):
        return cipher
    raise ValueError(f"there is no cipher {_quoted(name)}; choose from {', '.join(CIPHERS)}")
