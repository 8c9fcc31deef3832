"""OpenSSL as one more implementation of a cipher, and the choice of when it does the work.

Whatever loads a part of the cryptography package here also rehearses it, for the reason that `_pyca` gives.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._errors import AuthenticationError
from .._first_use import library, once, once_property
from .._pyca import whole_aead
from .._runtime import CPU, NOTHING, Device, Memory, Queue
from .._runtime.placement import named_device
from .cipher import Chunks, Cipher, CipherState, KeyedCipher, kept_apart

BAD_PADDING = "the PKCS#7 padding is bad; the key, IV or cipher is wrong, or the data is damaged"
_SHORT, _LONGEST_IV = 4096, 128
_STEP = 1 << 24
"""Some versions of cryptography take less than 2 GiB in a call."""
_STEP_IN_PLACE = 1 << 18
_BLOCK = bytes(16)


def implementation(
    cipher: Cipher, device: Device, decrypt: bool, iv_size: int = 0, short: bool = False
) -> Cipher | OpenSsl:
    """For one message on a CPU, OpenSSL takes a chain and `short` work."""
    if not (device.delegates and cipher.openssl and cipher.openssl.streams) or iv_size > _LONGEST_IV:
        return cipher
    return cipher.openssl if (short or cipher.is_serial(decrypt)) and cipher.openssl.suits(device) else cipher


def at_once(
    cipher: Cipher, data: bytes, out: object, device: object, iv: bytes | None = None, aad: object = None
) -> OpenSsl | None:
    """OpenSSL, if these are short bytes for the CPU. A launch would take longer than its whole answer."""
    openssl, plain_aad = cipher.openssl, aad is None or (type(aad) is bytes and len(aad) <= 1 << 16)
    if len(data) > _SHORT or out is not None or not plain_aad or (iv and len(iv) > _LONGEST_IV):
        return None
    chosen = named_device(device) or CPU
    return openssl if openssl and openssl.timing_safe and chosen.delegates and openssl.suits(chosen) else None


class OpenSsl:
    """`algorithm` makes the cryptography package's object for a key, and `mode` is that package's name for a mode.

    `aead` names its class that seals or opens a whole message. Without a mode, that is all that it can do.
    Without the CPU features that it `needs` it would look secrets up in tables, so it is given nothing.
    """

    def __init__(
        self, algorithm: Callable[[Any], Any] = bytes, mode: str = "", iv_size: int = 0, timing_safe: bool = True,
        aead: str = "", needs: frozenset[str] = frozenset(),
    ) -> None:  # fmt: skip
        self._algorithm, self._mode, self._iv_size, self.timing_safe = algorithm, mode, iv_size, timing_safe
        self._aead, self.streams, self._needs = aead, bool(mode), needs

    def suits(self, device: Device) -> bool:
        return not self._needs or self._needs <= device.target.features

    @once_property
    def _parts(self) -> tuple[Any, Any]:
        from cryptography.hazmat.primitives.ciphers import Cipher, modes

        mode = getattr(modes, self._mode) if self._iv_size else lambda _: getattr(modes, self._mode)()
        rehearsal = Cipher(self._algorithm(_BLOCK), mode(_BLOCK[: self._iv_size]))
        encryptor, decryptor = rehearsal.encryptor(), rehearsal.decryptor()
        for context in encryptor, decryptor:
            context.update_into(memoryview(_BLOCK), memoryview(bytearray(32)))
        if self._aead:
            _State(decryptor).verify(CPU.queue(), _BLOCK)
        return Cipher, mode

    def context(self, key: Any, iv: bytes, decrypt: bool) -> Any:
        """One of the cryptography package's. `key` is a buffer."""
        cipher, mode = self._parts
        both = cipher(self._algorithm(key), mode(iv))
        return both.decryptor() if decrypt else both.encryptor()

    def whole(self, key: Any) -> Any:
        """The cryptography package's AEAD under a key."""
        return whole_aead(self._aead)(key)

    def keyed(self, queue: Queue, key: Memory, decrypt: bool) -> KeyedCipher:
        return _Keyed(self, key, decrypt)

    def run(self, key: Any, iv: bytes, aad: bytes | None, data: bytes, decrypt: bool, complaint: str = "") -> bytes:
        """A whole message with its tag, or else an AuthenticationError."""
        if not self._aead:
            return bytes(self.context(key, iv, decrypt).update(data))
        aead = self.whole(key)
        try:
            result: bytes = aead.decrypt(iv, data, aad) if decrypt else aead.encrypt(iv, data, aad)
        except library("cryptography.exceptions").InvalidTag:
            raise AuthenticationError(complaint) from None
        return result

    def encrypt(self, key: bytes, iv: bytes, message: bytes, aad: bytes | None = None) -> bytes:
        """For known-answer checks."""
        return self.run(key, iv, aad, message, False)


class _Keyed(KeyedCipher):
    def __init__(self, openssl: OpenSsl, key: Memory, decrypt: bool) -> None:
        self.openssl, self.key, self.decrypt = openssl, key, decrypt

    def start(self, queue: Queue, iv: bytes, aad: Memory, size: int) -> CipherState:
        context = self.openssl.context(self.key.view(), iv, self.decrypt)
        if aad.size:
            context.authenticate_additional_data(aad.view())
        return _State(context)

    def chunks(self, queue: Queue, base_nonce: bytes, chunks: Chunks, source: Memory, sink: Memory) -> bool:
        plain, sealed = (sink, source) if self.decrypt else (source, sink)
        for i in range(chunks.count):
            text, rest = plain[i * chunks.size :][: chunks.size], sealed[i * (chunks.size + len(_BLOCK)) :]
            body, tag = rest[: text.size], rest[text.size :][: len(_BLOCK)]
            state = self.start(queue, chunks.nonce(i, base_nonce), NOTHING, text.size)
            state.update(queue, *((body, text) if self.decrypt else (text, body)))
            if not self.decrypt:
                queue.write(tag, state.tag(queue))
            elif not state.verify(queue, queue.read(tag)):
                return False
        return True


class _State(CipherState):
    def __init__(self, context: Any) -> None:
        self.context = context

    def update(self, queue: Queue, source: Memory, sink: Memory) -> None:
        """`update_into` wants separate memory, with room to spare, so the last 32 bytes or so go through `update`."""
        body = max(source.size - 16, 0) // 16 * 16
        for at, given in kept_apart(queue, source[:body], sink, _STEP_IN_PLACE, _STEP):
            self.context.update_into(given.view(), sink[at : at + given.size + 16].view())
        sink[body:].view()[:] = self.context.update(bytes(source[body:].view()))

    def tag(self, queue: Queue) -> bytes:
        self.context.finalize()
        return bytes(self.context.tag)

    def verify(self, queue: Queue, tag: bytes) -> bool:
        try:
            self.context.finalize_with_tag(tag)
        except library("cryptography.exceptions").InvalidTag:
            return False
        return True


@once
def _pkcs7() -> Any:
    from cryptography.hazmat.primitives.padding import PKCS7

    rehearsal = PKCS7(128).unpadder()
    rehearsal.update(padding_for(0, 16))
    rehearsal.finalize()
    return PKCS7


def padding_for(size: int, block_size: int) -> bytes:
    count = block_size - size % block_size
    return bytes([count] * count)


def unpad(blocks: bytes, block_size: int) -> bytes:
    """The check takes constant time, which Python's own comparisons would not."""
    unpadder = _pkcs7()(8 * block_size).unpadder()
    try:
        return bytes(unpadder.update(blocks) + unpadder.finalize())
    except ValueError:
        raise ValueError(BAD_PADDING) from None
