"""Published answers for SHA-3 and its HMACs."""

from __future__ import annotations

from ..answers import Answer

_hex = bytes.fromhex

# NIST's examples for FIPS 202, of 1,600 bits.
_OF_A3 = {
    "sha3-224": "9376816aba503f72f96ce7eb65ac095deee3be4bf9bbc2a1cb7e11e0",
    "sha3-256": "79f38adec5c20307a98ef76e8324afbfd46cfd81b22e3973c65fa1bd9de31787",
    "sha3-384": "1881de2ca7e41ef95dc4732b8f5f002b189cc1e42b74168ed1732649ce1dbcdd76197a31fd55ee989f2d7050dd473e8f",
    "sha3-512": "e76dfad22084a8b1467fcf2ffa58361bec7628edf5f3fdc0e4805dc48caeeca8"
    "1b7c13c30adf52a3659584739a2df46be589c51ca1a4a8416df6545a1ce8ba00",
}

# The first of NIST's examples for HMAC with each, whose key counts up from 0 and is as long as the digest.
_OF_SAMPLE = {
    "hmac-sha3-224": "332cfd59347fdb8e576e77260be4aba2d6dc53117b3bfb52c6d18c04",
    "hmac-sha3-256": "4fe8e202c4f058e8dddc23d8c34e467343e23555e24fc2f025d598f558f67205",
    "hmac-sha3-384": "d588a3c51f3f2d906e8298c1199aa8ff6296218127f6b38a90b6afe2c5617725bc99987f79b22a557b6520db710b7f42",
    "hmac-sha3-512": "4efd629d6c71bf86162658f29943b1c308ce27cdfa6db0d9c3ce81763f9cbce5"
    "f7ebe9868031db1a8f8eb7b6b95e5c5e3f657a8996c86a2f6527e307f0213196",
}
_SAMPLE = b"Sample message for keylen<blocklen"

ANSWERS = [
    *(Answer(name, b"\xa3" * 200, _hex(digest)) for name, digest in _OF_A3.items()),
    *(Answer(name, _SAMPLE, _hex(mac), bytes(range(len(mac) // 2))) for name, mac in _OF_SAMPLE.items()),
]
