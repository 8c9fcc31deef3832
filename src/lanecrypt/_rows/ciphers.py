"""The row calls of the ciphers: `hazmat`'s raw ones, and the safe ones, which need no IV."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from .._algorithms import cipher_named
from .._algorithms.cipher import Cipher
from .._algorithms.gcm import aead as gcm
from .._algorithms.siv import cipher as siv
from .._interop.columns.ragged import Ragged
from .._interop.columns.recognise import is_one_value, source_of
from .._interop.columns.restored import Restored
from .._interop.columns.sources import Source
from .._keys import Key, fetched, key_memory, refuse_age
from .._keysets import Keyset, entries_of
from .._layouts.survey import Survey
from .._public import public
from .._runtime import CPU
from ..typing import Data, DeviceLike, KeyLike, Native, RowsKey, RowsLike
from .cipher_job import CipherJob
from .keyset_jobs import KeysetOpener, KeysetSealer
from .lazy import lazily


def _raw_rows(
    rows: Any, name: str, key: Any, iv: Any, aad: Any, padding: Any, out: Any, device: Any, decrypt: bool
) -> Any:
    cipher = cipher_named(name)
    cipher.check_options(iv, aad, padding)
    return CipherJob(cipher, decrypt, padded=padding is not None).call(rows, key, iv, aad, out, device)


@public
@lazily
def raw_encrypt_rows(
    rows: RowsLike, cipher: str, key: KeyLike | RowsLike, *, iv: RowsLike | None = None, aad: RowsLike | None = None,
    padding: str | None = None, out: Data | Ragged | None = None, device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """Encrypt each row in a raw mode. `key`, `iv` and `aad` are each one value, or rows matched by position."""
    return _raw_rows(rows, cipher, key, iv, aad, padding, out, device, False)


@public
@lazily
def raw_decrypt_rows(
    rows: RowsLike, cipher: str, key: KeyLike | RowsLike, *, iv: RowsLike | None = None, aad: RowsLike | None = None,
    padding: str | None = None, out: Data | Ragged | None = None, device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """Decrypt each row in a raw mode. A wrong tag raises AuthenticationError, whose `index` is the row."""
    return _raw_rows(rows, cipher, key, iv, aad, padding, out, device, True)


_FAMILIES: dict[bool, Mapping[int, Cipher]] = {False: gcm.BY_KEY_SIZE, True: siv.BY_KEY_SIZE}


def _sealed_rows(
    rows: Source, key: Any, aad: Any, device: Any, deterministic: bool, decrypt: bool, **options: bool
) -> Any:
    job: CipherJob
    if isinstance(key := fetched(key), Keyset):
        if deterministic and not key.deterministic:
            raise ValueError("deterministic=True needs AES-SIV keys; see Keyset.generate(deterministic=True)")
        if key.deterministic and not (deterministic or decrypt):
            raise ValueError("this keyset's AES-SIV shows which rows are equal; pass deterministic=True to accept that")
        ciphers = _FAMILIES[key.deterministic]
        job = KeysetOpener(ciphers, key, **options) if decrypt else KeysetSealer(ciphers, key)
        key = entries_of(key)[0].key
    else:
        refuse_age(key)
        if key is None or isinstance(key, Key) or is_one_value(key, "key"):
            size: int | None = key_memory(key).size
        else:
            size = _first_size(key := source_of(key, "key"))
        job = CipherJob(_cipher_for(size, deterministic), decrypt, sealed=True, **options)
    return job.call(rows, key, None, aad, None, device)


def _first_size(keys: Source) -> int | None:
    with (keys.memory.device or CPU).queue(keys.memory) as queue:
        for start, stop in pairwise(keys.cuts()):
            rows = Survey(queue, keys.take(queue, start, stop), role="key").rows
            if (present := rows.present(queue) if rows.valid.size else np.ones(min(rows.count, 1), bool)).any():
                return int(rows[(first := int(present.argmax())) : first + 1].bounds(queue)[1][0])
    return None


def _cipher_for(size: int | None, deterministic: bool) -> Cipher:
    """With no key that is not null, any will do."""
    ciphers = _FAMILIES[deterministic]
    if cipher := ciphers.get(max(ciphers) if size is None else size):
        return cipher
    sizes, bits = ("an AES-SIV key is 64, 48 or 32", 512) if deterministic else ("an AES key is 16, 24 or 32", "")
    hint = f"make one with generate_key({bits})"
    if size in [2 * each for each in ciphers]:
        hint = "if it is hex, decode it with bytes.fromhex()"
        hint += "" if deterministic else ", and if it is for AES-SIV, pass deterministic=True"
    raise ValueError(f"{sizes} bytes, but this one is {size}; {hint}")


@public
@lazily
def encrypt_rows(
    rows: RowsLike, key: RowsKey, *, aad: RowsLike | None = None, deterministic: bool = False,
    device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """Encrypt each row with AES-GCM, as a random 12-byte nonce, the ciphertext and a 16-byte tag.

    That is the layout of Spark's aes_encrypt, and one key may encrypt 2^32 rows in all its life. With `deterministic`
    it is AES-SIV, which gives equal rows equal tokens. `key` is one key, a Keyset, or a key for each row. `aad` is one
    value or one for each row, and must be given again to decrypt. Null stays null.
    """
    return _sealed_rows(source_of(rows), key, aad, device, bool(deterministic), False)


@public
@lazily
def decrypt_rows(
    rows: RowsLike, key: RowsKey, *, aad: RowsLike | None = None, deterministic: bool = False, errors: str = "raise",
    text: bool = False, dtype: object = None, device: DeviceLike | None = None,
) -> Native:  # fmt: skip
    """Decrypt what `encrypt_rows` wrote: to bytes, to strings with `text`, or to values of `dtype`.

    A row that fails raises AuthenticationError, whose `index` is the lowest such row. With errors="null" it
    becomes null instead. A row whose key is null always does.
    """
    if errors not in ("raise", "null"):
        raise ValueError('errors must be "raise" or "null"')
    source, nullify = source_of(rows, "ciphertext"), errors == "null"
    if dtype is not None:
        source, text = Restored(source, dtype, nullify), False
    return _sealed_rows(source, key, aad, device, bool(deterministic), True, nullify=nullify, text=bool(text))
