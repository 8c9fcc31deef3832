"""The names of the hashes and ciphers."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from .._primitives import md5, parsha, sha1, sha2
from .blake3.engine import Blake3
from .block_modes.kernels import Family, Mode
from .engine import Engine
from .merkle_damgard.engine import MerkleDamgard
from .parsha.engine import Parsha256

_CHAINS = md5.MD5, sha1.SHA1, sha2.SHA224, sha2.SHA256, sha2.SHA384, sha2.SHA512

HASHES: dict[str, Engine] = {
    **{each.name: each for each in (MerkleDamgard(chain, keyed) for keyed in (False, True) for chain in _CHAINS)},
    "blake3": Blake3(),
    "parsha256": Parsha256(parsha.Parsha(16, 256)),
}


@dataclass(frozen=True)
class Cipher:
    name: str
    family: Family
    key_size: int
    mode: Mode

    @property
    def block_size(self) -> int:
        return 16 if self.family == "aes" else 8

    @property
    def cost(self) -> int:
        """A CPU's time for a byte, where AES-CTR takes 1."""
        return (3 if self.key_size == 8 else 8) if self.family == "des" else 2 if self.mode == "gcm" else 1


_AES_MODES: tuple[Mode, ...] = "ecb", "cbc", "ctr", "gcm"
_DES_KEY_SIZES = {"des": 8, "des-ede": 16, "des-ede3": 24}
CIPHERS = {
    cipher.name: cipher
    for cipher in (
        *(Cipher(f"aes-{8 * size}-{mode}", "aes", size, mode) for size in (16, 24, 32) for mode in _AES_MODES),
        *(
            Cipher(f"{name}-{mode}", "des", size, mode)
            for name, size in _DES_KEY_SIZES.items()
            for mode in _AES_MODES[:2]
        ),
    )
}


def _quoted(name: str) -> str:
    """Arguments in the wrong order could put a key here."""
    return repr(name) if len(name) < 32 and not re.search("[0-9a-fA-F]{16}", name) else "of that name"


def hash_named(name: str) -> Engine:
    if not isinstance(name, str):
        raise TypeError(f'algorithm must be a name such as "sha256", not {type(name).__name__}')
    return HASHES.get(name) or _parse_hash(name)


@lru_cache(256)
def _parse_hash(name: str) -> Engine:
    plain = re.sub(r"sha-(?=[0-9])", "sha", name.lower())
    if plain in HASHES:
        return HASHES[plain]
    if match := re.fullmatch(r"parsha256-t([0-9]{1,9})-iv([0-9]{1,9})", plain):
        height, iv_bits = map(int, match.groups())
        if not 1 <= height <= parsha.MAX_HEIGHT or iv_bits not in parsha.IV_BITS:
            raise ValueError(f"PARSHA-256 has heights 1 to 20 and IVs of 0, 128 or 256 bits, so there is no {name!r}")
        return Parsha256(parsha.Parsha(height, iv_bits))
    raise ValueError(f"there is no algorithm {_quoted(name)}; choose from {', '.join(HASHES)}, or parsha256-tT-ivL")


def cipher_named(name: str) -> Cipher:
    if not isinstance(name, str):
        raise TypeError(f'cipher must be a name such as "aes-256-ctr", not {type(name).__name__}')
    if cipher := CIPHERS.get(name) or CIPHERS.get(name.lower()):
        return cipher
    raise ValueError(f"there is no cipher {_quoted(name)}; choose from {', '.join(CIPHERS)}")
