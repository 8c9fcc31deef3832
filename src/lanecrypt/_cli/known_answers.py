"""Published answers for every hash and cipher, which `lanecrypt selftest` asks for."""

from __future__ import annotations

from dataclasses import dataclass

from .._algorithms.parsha.engine import KNOWN_ANSWERS as _PARSHA

_hex = bytes.fromhex


@dataclass(frozen=True)
class Answer:
    algorithm: str
    message: bytes
    result: bytes
    key: bytes | None = None
    iv: bytes | None = None
    aad: bytes | None = None


# RFC 1321, appendix A.5, and NIST's examples for FIPS 180-4.
_OF_ABC = {
    "md5": "900150983cd24fb0d6963f7d28e17f72",
    "sha1": "a9993e364706816aba3e25717850c26c9cd0d89d",
    "sha224": "23097d223405d8228642a477bda255b32aadbce4bda0b3f7e36c9da7",
    "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    "sha384": "cb00753f45a35e8bb5a03d699ac65007272c32ab0eded1631a8b605a43ff5bed8086072ba1e7cc2358baeca134c825a7",
    "sha512": "ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a"
    "2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
}

# Test case 2 of RFC 2202 and of RFC 4231.
_OF_JEFE = {
    "hmac-md5": "750c783e6ab0b503eaa86e310a5db738",
    "hmac-sha1": "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79",
    "hmac-sha224": "a30e01098bc6dbbf45690f3a7e9e6d0f8bbea2a39e6148008fd05e44",
    "hmac-sha256": "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
    "hmac-sha384": "af45d2e376484031617f78d2b58a6b1b9c7ef464f5a01b47e42ec3736322445e8e2240ca5e69e2c78b3239ecfab21649",
    "hmac-sha512": "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea250554"
    "9758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737",
}

# The BLAKE3 team's vectors for 1,025 bytes, by key.
_BLAKE3 = {
    None: "d00278ae47eb27b34faecf67b4fe263f82d5412916c1ffd97c8cb7fb814b8444",
    b"whats the Elvish word for friend": "357dc55de0c7e382c900fd6e320acc04146be01db6a8ce7210b7189bd664ea69",
}

HASHES = [
    *(Answer(name, b"abc", _hex(digest)) for name, digest in _OF_ABC.items()),
    *(Answer(name, b"what do ya want for nothing?", _hex(mac), b"Jefe") for name, mac in _OF_JEFE.items()),
    *(Answer("blake3", bytes(i % 251 for i in range(1025)), _hex(digest), key) for key, digest in _BLAKE3.items()),
    # The paper's message is too short for any height above 3 to matter.
    *(Answer(f"parsha256-t16-iv{bits}", b"abcdefgh" * 128, _hex(digest)) for bits, digest in _PARSHA.items()),
]

# SP 800-38A, appendix F: the first two blocks.
_AES_PLAIN = _hex("6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51")
_AES_IVS = {"ecb": None, "cbc": bytes(range(16)), "ctr": bytes(range(240, 256))}
_AES_KEYS = {
    "aes-128": "2b7e151628aed2a6abf7158809cf4f3c",
    "aes-192": "8e73b0f7da0e6452c810f32b809079e562f8ead2522c6b7b",
    "aes-256": "603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4",
}
_AES = {
    "aes-128-ecb": "3ad77bb40d7a3660a89ecaf32466ef97f5d3d58503b9699de785895a96fdbaaf",
    "aes-128-cbc": "7649abac8119b246cee98e9b12e9197d5086cb9b507219ee95db113a917678b2",
    "aes-128-ctr": "874d6191b620e3261bef6864990db6ce9806f66b7970fdff8617187bb9fffdff",
    "aes-192-ecb": "bd334f1d6e45f25ff712a214571fa5cc974104846d0ad3ad7734ecb3ecee4eef",
    "aes-192-cbc": "4f021db243bc633d7178183a9fa071e8b4d9ada9ad7dedf4e5e738763f69145a",
    "aes-192-ctr": "1abc932417521ca24f2b0459fe7e6e0b090339ec0aa6faefd5ccc2c6f4ce8e94",
    "aes-256-ecb": "f3eed1bdb5d2a03c064b5a7e3db181f8591ccb10d410ed26dc5ba74a31362870",
    "aes-256-cbc": "f58c4c04d6e5f1ba779eabfb5f7bfbd69cfc4e967edb808d679f777bc6702c7d",
    "aes-256-ctr": "601ec313775789a5b7a7f504bbf3d228f443e3ca4d62b59aca84e990cacaf5c5",
}

# Test cases 4, 10 and 16 of McGrew and Viega's specification of GCM.
_GCM_PLAIN = _hex(
    "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
    "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39"
)
_GCM_KEY, _GCM_IV = _hex("feffe9928665731c6d6a8f9467308308" * 2), _hex("cafebabefacedbaddecaf888")
_GCM_AAD = _hex("feedfacedeadbeeffeedfacedeadbeefabaddad2")
_GCM = {
    "aes-128-gcm": "42831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e"
    "21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e0915bc94fbc"
    "3221a5db94fae95ae7121a47",
    "aes-192-gcm": "3980ca0b3c00e841eb06fac4872a2757859e1ceaa6efd984628593b40ca1e19c"
    "7d773d00c144c525ac619d18c84a3f4718e2448b2fe324d9ccda27102519498e"
    "80f1478f37ba55bd6d27618c",
    "aes-256-gcm": "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"
    "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f66276fc6ece"
    "0f4e1768cddf8853bb2d551b",
}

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

CIPHERS = [
    *(
        Answer(name, _AES_PLAIN, _hex(text), _hex(_AES_KEYS[name[:7]]), _AES_IVS[name[8:]])
        for name, text in _AES.items()
    ),
    *(
        Answer(name, _GCM_PLAIN, _hex(text), _GCM_KEY[: int(name[4:7]) // 8], _GCM_IV, _GCM_AAD)
        for name, text in _GCM.items()
    ),
    *(Answer(name, *map(_hex, fields)) for name, fields in _DES.items()),
]
