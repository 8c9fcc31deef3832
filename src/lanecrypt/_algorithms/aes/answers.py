"""Published answers for AES in ECB, CBC and CTR."""

from __future__ import annotations

from ..answers import Answer

_hex = bytes.fromhex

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

ANSWERS = [
    Answer(name, _AES_PLAIN, _hex(text), _hex(_AES_KEYS[name[:7]]), _AES_IVS[name[8:]]) for name, text in _AES.items()
]
