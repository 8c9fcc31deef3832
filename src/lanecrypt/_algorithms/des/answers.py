"""Published answers for DES and triple DES."""

from __future__ import annotations

from ..answers import Answer

_hex = bytes.fromhex

# Plaintext, ciphertext, key and IV: FIPS 81, tables B1 and C1, and case 1 of NIST's multi-block tests for 3DES.
_NOW = b"Now is the time for all ".hex()
_DES = {
    "des-ecb": (_NOW, "3fa40e8a984d48156a271787ab8883f9893d51ec4b563b53", "0123456789abcdef"),
    "des-cbc": (_NOW, "e5c7cdde872bf27c43e934008c389c0f683788499a7c05f6", "0123456789abcdef", "1234567890abcdef"),
    "des-ede-ecb": (
        "a4619c433bbd6787c07c81728f9ac9fa",
        "9e06de155c483c6bcfd834dbc8bd5830",
        "259df16e7af804fe83b90e9bf7c7e557",
    ),
    "des-ede-cbc": (
        "bc225304d5a3a5c9918fc5006cbc40cc",
        "27f67dc87af7ddb4b68f63fa7c2d454a",
        "70a88fa1dfb9942fa77f40157ffef2ad",
        "ece08ce2fdc6ce80",
    ),
    "des-ede3-ecb": (
        "6b1540781b01ce1997adae102dbf3c5b",
        "4d0dc182d6e481ac4a3dc6ab6976ccae",
        "49e692290d2a5e46bace79b9648a4c5d491004c262dc9d49",
    ),
    "des-ede3-cbc": (
        "c689aee38a301bb316da75db36f110b5",
        "e9afaba5ec75ea1bbe65506655bb4ecb",
        "a49d7564199e97cb529d2c9d97bf2f98d35edf57ba1f7358",
        "c2e999cb6249023c",
    ),
}

ANSWERS = [Answer(name, *map(_hex, fields)) for name, fields in _DES.items()]
