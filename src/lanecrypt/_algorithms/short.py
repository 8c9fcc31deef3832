"""Short `bytes` messages in AES on the CPU. Launching our kernels would take longer than OpenSSL's whole answer."""

from __future__ import annotations

from .._errors import AuthenticationError
from .._first_use import library
from .._runtime.placement import named_device
from . import openssl
from .registry import Cipher

_LONGEST = 4096


def applies(data: object, out: object, device: object) -> bool:
    if type(data) is not bytes or len(data) > _LONGEST or out is not None:
        return False
    named = named_device(device)
    return named is None or named.delegates


def gcm(key: bytes, iv: bytes, aad: bytes | None, data: bytes, decrypt: bool, complaint: str = "") -> bytes:
    aead = openssl.aes_gcm()
    try:
        result: bytes = aead(key).decrypt(iv, data, aad) if decrypt else aead(key).encrypt(iv, data, aad)
    except library("cryptography.exceptions").InvalidTag:
        raise AuthenticationError(complaint) from None
    return result


def blocks(cipher: Cipher, key: bytes, iv: bytes, data: bytes, decrypt: bool, padded: bool) -> bytes:
    if padded and not decrypt:
        data += openssl.padding_for(len(data), cipher.block_size)
    result: bytes = openssl.start(cipher, key, iv, decrypt).update(data)
    return openssl.unpad(result, cipher.block_size) if padded and decrypt else result
