"""Published answers for AES-GCM."""

from __future__ import annotations

from ..answers import Answer

_hex = bytes.fromhex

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

ANSWERS = [
    Answer(name, _GCM_PLAIN, _hex(text), _GCM_KEY[: int(name[4:7]) // 8], _GCM_IV, _GCM_AAD)
    for name, text in _GCM.items()
]
