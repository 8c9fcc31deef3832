"""Answers from code that lanecrypt does not use. It delegates to hashlib and cryptography, so these are others."""

import importlib
import re

import blake3
from Crypto.Cipher import AES, DES, DES3, ChaCha20_Poly1305
from Crypto.Hash import HMAC
from Crypto.Util.Padding import pad

import parsha_reference


def digest(data, name, key=None):
    if name == "blake3":
        return blake3.blake3(data, key=key).digest()
    if name.startswith("parsha256"):
        height, iv_bits = map(int, re.findall(r"-[a-z]+([0-9]+)", name) or (16, 256))
        return parsha_reference.digest(bytes(data), height, iv_bits)
    module = importlib.import_module("Crypto.Hash." + name.removeprefix("hmac-").upper().replace("-", "_"))
    return (HMAC.new(key, data, module) if name.startswith("hmac-") else module.new(data)).digest()


def digests(messages, name, key=None):
    return [None if message is None else digest(message, name, key) for message in messages]


def encrypt(data, name, key, iv=None, aad=None, padding=None):
    if name == "chacha20-poly1305":
        cipher = ChaCha20_Poly1305.new(key=key, nonce=iv)
        cipher.update(aad or b"")
        return b"".join(cipher.encrypt_and_digest(data))
    if name.endswith("siv"):
        return b"".join(AES.new(key, AES.MODE_SIV).update(aad or b"").encrypt_and_digest(data)[::-1])
    family, mode = AES if name.startswith("aes") else DES if len(key) == 8 else DES3, name[-3:]
    if mode == "gcm":
        return b"".join(AES.new(key, AES.MODE_GCM, nonce=iv).update(aad or b"").encrypt_and_digest(data))
    options = {"ecb": {}, "cbc": {"iv": iv}, "ctr": {"nonce": b"", "initial_value": iv}}[mode]
    cipher = family.new(key, getattr(family, f"MODE_{mode.upper()}"), **options)
    return cipher.encrypt(pad(data, family.block_size) if padding else data)


def encrypt_rows(messages, name, key, iv=None, aad=None, padding=None):
    """`key`, `iv` and `aad` are each one value or a list."""
    columns = [each if isinstance(each, list) else [each] * len(messages) for each in (key, iv, aad)]
    return [
        None if message is None else encrypt(message, name, *companions, padding)
        for message, *companions in zip(messages, *columns, strict=True)
    ]


def open_row(row, key, aad=b""):
    """Decrypt a nonce, a ciphertext and a tag."""
    if row is None:
        return None
    return AES.new(key, AES.MODE_GCM, nonce=row[:12]).update(aad).decrypt_and_verify(row[12:-16], row[-16:])


def _cobblestone(role, data, key, context):
    from cryptography import cobblestone

    stream = getattr(cobblestone, f"Cobblestone{8 * len(key)}{role}")(key, context)
    return stream.update(data) + stream.finalize()


def seal(data, key, context=b""):
    return _cobblestone("Encryptor", data, key, context)


def unseal(data, key, context=b""):
    return _cobblestone("Decryptor", data, key, context)
