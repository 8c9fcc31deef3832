"""Every case, and choosing among them by name."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

from .._algorithms import respelled
from . import age, ciphers, commands, hashes, models, sealing, startup, tensors
from .job import Case

_MODULES = hashes, ciphers, sealing, age, tensors, models, commands, startup
CASES = {case.name: case for module in _MODULES for case in module.cases()}

GROUPS = {
    "quick": "sha256 sha256/55 blake3 aes-256-ctr encrypt decrypt encrypt_rows",
    "ciphers": "aes-128-ctr aes-256-ctr aes-128-ecb aes-128-ecb/decrypt aes-128-cbc/decrypt aes-128-gcm aes-256-gcm "
    "chacha20-poly1305 encrypt decrypt encrypt/age decrypt/age des-ede3-ecb des-ede3-cbc/decrypt des-ecb/keys",
    "hashes": "blake3 parsha256 sha1/55 sha256/55 sha256/4096 sha512/4096 sha3-256/4096 sha256/strings "
    "sha256/log-uniform",
    "columns": "sha256/column sha256/int64 hmac-sha256/column *crypt_rows *crypt_rows/deterministic *crypt_rows/keyset",
    "commands": "table/* sum/tree",
    "tensors": "fingerprint fingerprint/small fingerprint/transposed* load_tensors save_tensors",
    "models": "safe_open* load_into load from_pretrained checkpoint/* diverged",
    "latency": "aes-128-ctr sha256/55 encrypt decrypt blake3 sha256 fingerprint/one",
    "age": "*crypt/age *crypt/age-2",
    "bus": "encrypt/to-host decrypt/from-host",
    "wide-rows": "*crypt_rows/*iB *crypt_rows/*iB-uneven",
    "files": "encrypt/file decrypt/file load_tensors save_tensors",
    "serial": "sha1 sha256 aes-128-cbc des-ede3-cbc",
}


def chosen(names: Iterable[str]) -> list[Case]:
    """Each name is that of a case or a group, or a pattern with wildcards."""
    found: dict[str, Case] = {}
    for name in names:
        for pattern in GROUPS.get(name.lower(), respelled(name)).split():
            matches = {each: case for each, case in CASES.items() if fnmatchcase(each.lower(), pattern.lower())}
            if not matches:
                raise ValueError(f"there is no case {name!r}; `lanecrypt bench --list` shows them all")
            found |= matches
    return list(found.values())
