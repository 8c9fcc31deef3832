"""Rows in GCM, with the caller's IVs or each behind a nonce of its own."""

from __future__ import annotations

import os
from dataclasses import replace

from .._algorithms.block_modes import cipher as blocks
from .._algorithms.gcm import aead as gcm
from .._algorithms.gcm import lanes as gcm_lanes
from .._algorithms.gcm.kernels import NONCE_SIZE, TAG_SIZE
from .._algorithms.registry import CIPHERS, Cipher
from .._errors import AuthenticationError
from .._interop.columns.sources import Packed
from .._layouts.rows import Rows
from .._layouts.survey import Resize, Survey
from .._messages import raw
from .._runtime import NOTHING, Memory, Queue, of_bytes
from .batches import are_few_and_long, batches, keep_nulls
from .driver import Companions, RowJob


class GcmJob(RowJob):
    def __init__(
        self, cipher: Cipher, decrypt: bool, *, draws_nonces: bool = False, nullify: bool = False, text: bool = False
    ) -> None:
        super().__init__(cipher, decrypt)
        self.draws_nonces, self.nullify, self.text = draws_nonces, nullify, text
        self.header = NONCE_SIZE * draws_nonces

    def resize(self) -> Resize:
        return Resize(shrink=self.header + TAG_SIZE) if self.decrypt else Resize(self.header + TAG_SIZE)

    def transform(self, start: int, survey: Survey, companions: Companions) -> Packed:
        result, rows = self.room(survey, companions), survey.rows
        if not self.decrypt:
            self._seal(survey, companions, result.rows)
            return keep_nulls(self.queue, self.source, result, rows.valid)
        valid, verdicts = self.source.library.empty((rows.count,), "bool")
        try:
            if not self._open(survey, companions, result.rows, verdicts) and not self.nullify:
                index = start + (self.first_zero(verdicts, rows) or 0)
                raise AuthenticationError(f"in row {index}, {raw.BAD_TAG}", index)
            if self.text and not self._keep_text(result.rows, verdicts) and not self.nullify:
                index = start + (self.first_zero(verdicts, rows) or 0)
                raise ValueError(f"row {index} is authentic but is not UTF-8; decrypt it with text=False")
        except BaseException:
            self.queue.wipe(result.rows.data)
            raise
        return replace(result, valid=valid if self.nullify or rows.valid.size else None)

    def _seal(self, survey: Survey, companions: Companions, out: Rows) -> None:
        queue, header = self.queue, self.header
        if are_few_and_long(out.count, survey.longest):
            companions = replace(companions, ivs=_nonces(queue, out.count)) if header else companions
            for _, (source, sink, key, iv, aad) in self.one_by_one(survey.rows, out, companions):
                queue.copy(sink[:header], iv[:header])
                raw.gcm_message(queue, key, iv, aad, source, sink[header:], False)
            return
        for batch in batches(queue, survey, [companions.ivs, companions.aads, companions.keys], [out]):
            if header:
                batch.inputs[1] = _nonces(queue, batch.count)
            gcm_lanes.launch_rows(queue, self.cipher.key_size, batch, header, NOTHING, self.keys)

    def _open(self, survey: Survey, companions: Companions, out: Rows, verdicts: Memory) -> bool:
        """Whether every row is authentic. Those that are not are zeroed."""
        queue, header = self.queue, self.header
        if are_few_and_long(out.count, survey.longest):
            good: dict[int, bool] = {}
            for i, (source, sink, key, iv, aad) in self.one_by_one(survey.rows, out, companions):
                nonce, whole = of_bytes(queue.read(source[:header])) if header else iv, source.size >= header + TAG_SIZE
                good[i] = whole and raw.gcm_message(queue, key, nonce, aad, source[header:], sink, True)
            queue.write(verdicts, bytes(good.get(i, False) for i in range(out.count)))
            return all(good.values())
        failed, others = (
            gcm.new_flag(queue),
            [survey.rows if header else companions.ivs, companions.aads, companions.keys],
        )
        for batch in batches(queue, survey, others, [out, Rows.even(verdicts, out.count, 1)]):
            gcm_lanes.launch_rows(queue, self.cipher.key_size, batch, header, failed, self.keys)
        return not gcm.is_set(queue, failed)

    def _keep_text(self, out: Rows, verdicts: Memory) -> bool:
        """Whether every row is UTF-8. Those that are not are zeroed."""
        with self.queue.at(out.data) as home:
            failed = gcm.new_flag(home)
            gcm_lanes.check_utf8(home, out, verdicts, failed)
            return not gcm.is_set(home, failed)


def _nonces(queue: Queue, count: int) -> Rows:
    """AES-256-CTR output under a key that is drawn here and then forgotten, so no fork can repeat it."""
    queue.refuse_capture("each replay would repeat its nonces")
    memory = queue.scratch(NONCE_SIZE * count)
    queue.fill(memory)
    blocks.BlockStream(queue, CIPHERS["aes-256-ctr"], of_bytes(os.urandom(32)), bytes(16), False).run(memory, memory)
    return Rows.even(memory, count, NONCE_SIZE)
