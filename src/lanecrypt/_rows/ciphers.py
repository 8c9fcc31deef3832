"""The row calls of the ciphers: `hazmat`'s raw ones, and the safe ones that draw a nonce for each row."""

from __future__ import annotations

from typing import Any

from .._algorithms import cipher_named
from .._algorithms.gcm.aead import BY_KEY_SIZE
from .._interop.columns.ragged import Ragged
from .._keys import fetched, key_memory
from .._public import public
from ..typing import Data, DeviceLike, KeyLike, Native, RowsLike
from .cipher_job import CipherJob
from .lazy import lazy_on_dask


def _raw_rows(
    rows: Any, name: str, key: Any, iv: Any, aad: Any, padding: Any, out: Any, device: Any, decrypt: bool
) -> Any:
    cipher = cipher_named(name)
    cipher.check_options(iv, aad, padding)
    return CipherJob(cipher, decrypt, padded=padding is not None).call(rows, key, iv, aad, out, device)


@public
@lazy_on_dask
def raw_encrypt_rows(
    rows: RowsLike, cipher: str, key: KeyLike | RowsLike, *, iv: RowsLike | None = None, aad: RowsLike | None = None,
    padding: str | None = None, out: Data | Ragged | None = None, device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """Encrypt each row in a raw mode. `key`, `iv` and `aad` are each one value, or rows matched by position."""
    return _raw_rows(rows, cipher, key, iv, aad, padding, out, device, False)


@public
@lazy_on_dask
def raw_decrypt_rows(
    rows: RowsLike, cipher: str, key: KeyLike | RowsLike, *, iv: RowsLike | None = None, aad: RowsLike | None = None,
    padding: str | None = None, out: Data | Ragged | None = None, device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """Decrypt each row in a raw mode. A wrong tag raises AuthenticationError, whose `index` is the row."""
    return _raw_rows(rows, cipher, key, iv, aad, padding, out, device, True)


def _sealed_rows(rows: Any, key: Any, aad: Any, device: Any, decrypt: bool, **options: bool) -> Any:
    if (size := key_memory(key := fetched(key)).size) not in BY_KEY_SIZE:
        hint = "if it is hex, decode it with bytes.fromhex()" if size in (48, 64) else "make one with generate_key()"
        raise ValueError(f"an AES key is 16, 24 or 32 bytes, but this one is {size}; {hint}")
    return CipherJob(BY_KEY_SIZE[size], decrypt, draws_nonces=True, **options).call(rows, key, None, aad, None, device)


@public
@lazy_on_dask
def encrypt_rows(
    rows: RowsLike, key: KeyLike, *, aad: RowsLike | None = None, device: DeviceLike | None = None
) -> Native:
    """Encrypt each row with AES-GCM, as a random 12-byte nonce, the ciphertext and a 16-byte tag.

    That is the layout of Spark's aes_encrypt. `aad` is one value or a row for each row, and must be given
    again to decrypt. Null stays null. One key may encrypt 2^32 rows in all its life.
    """
    return _sealed_rows(rows, key, aad, device, False)


@public
@lazy_on_dask
def decrypt_rows(
    rows: RowsLike, key: KeyLike, *, aad: RowsLike | None = None, errors: str = "raise", text: bool = False,
    device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """Decrypt what `encrypt_rows` wrote. With `text`, rows are checked to be UTF-8 and come back as strings.

    A row that fails raises AuthenticationError, whose `index` is the lowest such row. With errors="null" it
    becomes null instead.
    """
    if errors not in ("raise", "null"):
        raise ValueError('errors must be "raise" or "null"')
    return _sealed_rows(rows, key, aad, device, True, nullify=errors == "null", text=bool(text))
