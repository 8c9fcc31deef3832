"""Rows in ECB, CBC and CTR."""

from __future__ import annotations

from .._algorithms import openssl
from .._algorithms.block_modes import cipher as blocks
from .._algorithms.registry import Cipher
from .._interop.columns.sources import Packed
from .._layouts.rows import Rows
from .._layouts.survey import UNCHANGED, Resize, Survey
from .._messages import raw
from .batches import are_few_and_long, batches, keep_nulls
from .driver import Companions, RowJob


class BlockJob(RowJob):
    def __init__(self, cipher: Cipher, decrypt: bool, padded: bool) -> None:
        super().__init__(cipher, decrypt)
        self.padded = padded

    def resize(self) -> Resize:
        return Resize(self.cipher.block_size, self.cipher.block_size) if self.padded and not self.decrypt else UNCHANGED

    def transform(self, start: int, survey: Survey, companions: Companions) -> Packed:
        queue, unpadding = self.queue, self.padded and self.decrypt
        if unpadding:
            survey = self._without_padding(start, survey, companions)
        result = self.room(survey, companions)
        if self._is_one_message(survey, companions.keys):
            self._as_one_message(survey, companions.keys, result.rows)
        elif are_few_and_long(survey.rows.count, survey.longest) and not unpadding:
            for _, (source, sink, key, iv, _) in self.one_by_one(survey.rows, result.rows, companions):
                raw.block_message(queue, self.cipher, key, queue.read(iv), source, sink, self.decrypt)
        else:
            for batch in batches(queue, survey, [companions.ivs, companions.keys], [result.rows]):
                blocks.launch_rows(queue, self.cipher, "decrypt" if self.decrypt else "encrypt", batch, self.keys)
        return keep_nulls(queue, self.source, result, survey.rows.valid)

    def _without_padding(self, start: int, survey: Survey, companions: Companions) -> Survey:
        rows = survey.rows
        _, pads = self.source.library.empty((rows.count,))
        for batch in batches(self.queue, survey, [companions.ivs, companions.keys], [Rows.even(pads, rows.count, 1)]):
            blocks.launch_rows(self.queue, self.cipher, "measure", batch, self.keys)
        if (index := self.first_zero(pads, rows)) is not None:
            raise ValueError(f"in row {start + index}, {openssl.BAD_PADDING}")
        survey = Survey(self.queue, rows, Resize(trims=pads))
        survey.result_width = None  # Even with no rows, the result is the kind that sizes of their own give.
        return survey

    def _is_one_message(self, survey: Survey, keys: Rows) -> bool:
        """ECB sees no rows in dense ones, unless they have keys. DES can take a key for each block too."""
        rows = survey.rows
        keys_fit = not self.key.source or (rows.width == self.cipher.key_size == 8 and keys.dense)
        return self.cipher.mode == "ecb" and not self.padded and rows.dense and survey.total > 0 and keys_fit

    def _as_one_message(self, survey: Survey, keys: Rows, out: Rows) -> None:
        stream = blocks.BlockStream(self.queue, self.cipher, self.key.one, b"", self.decrypt)
        if not self.key.source:
            return stream.run(survey.rows.data, out.data)
        for batch in batches(self.queue, survey, [keys], [out], most_rows=out.count):
            stream.launch(batch.inputs[0].data, batch.outputs[0].data, batch.inputs[1].data)
