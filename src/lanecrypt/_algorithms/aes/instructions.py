"""AES on the instructions that x86 and Arm have for it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence

from ..._ir.words import Value, Word, intrinsic, join, word
from ..._kernels.access import zeros
from .core import Aes, RoundKeys, fit

_UNSHIFT_ROWS = [(i - 4 * (i % 4)) % 16 for i in range(16)]


class _Instructions(Aes):
    registers = 8

    @abstractmethod
    def _last_round(self, blocks: Word) -> Word:
        """SubBytes and ShiftRows."""

    def _sub_words(self, columns: Value) -> Value:
        blocks = word(columns).repeat(max(4 // word(columns).lanes, 1))
        return self._last_round(blocks.view(8).rearrange(_UNSHIFT_ROWS).view(32))[: word(columns).lanes]


class X86(_Instructions):
    def __init__(self, key_size: int, decrypt: bool, register: int) -> None:
        super().__init__(key_size, decrypt)
        self.register = register

    def _step(self, step: str, state: Word, key: Word) -> Word:
        size = min(self.register, state.size)
        name = f"x86.aesni.{step}" + {16: "", 32: ".256", 64: ".512"}[size]
        pairs = zip(state.split(size // 4), key.split(size // 4), strict=True)
        return join([intrinsic(name, x.view(64), k.view(64)).view(32) for x, k in pairs])

    def _round(self, state: Word, key: Word, last: bool) -> Word:
        return self._step(("aesdec" if self.decrypt else "aesenc") + "last" * last, state, key)

    def _last_round(self, blocks: Word) -> Word:
        return self._step("aesenclast", blocks, zeros(blocks.size))


class Arm(_Instructions):
    """Arm's instructions add the round key first and mix last, so the keys fall one step earlier."""

    @staticmethod
    def _step(step: str, *args: Word) -> Word:
        blocks = zip(*[arg.split(4) for arg in args], strict=True)
        return join([intrinsic(f"aarch64.crypto.{step}", *[x.view(8) for x in each]).view(32) for each in blocks])

    def apply(self, vectors: Sequence[Word], keys: RoundKeys) -> list[Word]:
        substitute, mix = ("aesd", "aesimc") if self.decrypt else ("aese", "aesmc")
        state = list(vectors)
        for round_ in range(self.rounds - 1):
            key = fit(keys(round_), state[0])
            state = [self._step(mix, self._step(substitute, vector, key)) for vector in state]
        key, last = (fit(keys(round_), state[0]) for round_ in (self.rounds - 1, self.rounds))
        return [self._step(substitute, vector, key) ^ last for vector in state]

    def _last_round(self, blocks: Word) -> Word:
        return self._step("aese", blocks, zeros(blocks.size))
