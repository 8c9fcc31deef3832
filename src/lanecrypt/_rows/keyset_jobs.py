"""The row calls under a keyset. A value is the prefix of its key, if that has one, and then a sealed row."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._algorithms.batch import Batch
from .._algorithms.cipher import Cipher, KeyedCipher
from .._interop.columns.packed import Packed
from .._keys import key_memory
from .._keysets import PREFIX_SIZE, Entry, Keyset, entries_of
from .._layouts.rows import Rows
from .._runtime import NOTHING, Memory, Queue, of_array
from . import prefixes
from .batches import room_beside
from .cipher_job import CipherJob, rejected
from .driver import Row

_MOST_ROWS = 1 << 22


class KeysetSealer(CipherJob):
    def __init__(self, ciphers: Mapping[int, Cipher], keyset: Keyset) -> None:
        self.primary = entries_of(keyset)[0]
        super().__init__(ciphers[key_memory(self.primary.key).size], False, sealed=True)
        self.resize = replace(self.resize, grow=self.resize.grow + len(self.primary.prefix))
        self.most_rows = _MOST_ROWS

    def in_lanes(self, queue: Queue, batch: Batch) -> None:
        if self.primary.prefix:
            batch.out = prefixes.bodies(queue, batch.out, self.primary.prefix)
        super().in_lanes(queue, batch)

    def as_message(self, queue: Queue, host: Queue, row: Row) -> bool:
        prefix = self.primary.prefix
        queue.write(row["out"][: len(prefix)], prefix)
        return super().as_message(queue, host, {**row, "out": row["out"][len(prefix) :]})


class _Again(Exception):
    """Some rows that failed have been given another key."""


class KeysetOpener(CipherJob):
    """Each row has a slot, which is its key's place among those with a prefix and then the bare ones, which have none.

    As in Tink, a row that its prefix does not open is tried under each bare key, in case it matched by chance.
    """

    def __init__(self, ciphers: Mapping[int, Cipher], keyset: Keyset, *, nullify: bool, text: bool) -> None:
        self.ciphers, self.entries = ciphers, entries_of(keyset)
        self.usable = sorted((each for each in self.entries if each.status == "ENABLED"), key=lambda x: not x.prefix)
        self.prefixes, self.keys = [each.prefix for each in self.usable if each.prefix], [*map(_key, self.usable)]
        super().__init__(ciphers[_key(self.entries[0]).size], True, sealed=True, nullify=nullify, text=text)
        self.most_rows, self.overhead = _MOST_ROWS, self.resize.shrink
        self.opened: dict[int, KeyedCipher] = {}

    def results(self, queue: Queue, start: int, rows: Rows) -> Packed:
        self.bare_slot, bare = len(self.prefixes), len(self.prefixes) < len(self.usable)
        self.slots = Rows.even(room_beside(queue, rows, 2 * rows.count), rows.count, 2)
        trims = room_beside(queue, rows, rows.count) if bare else NOTHING
        self.resize = replace(self.resize, shrink=self.overhead + PREFIX_SIZE * (not bare), trims=trims)
        self.in_use = prefixes.match(queue, rows, self.prefixes, self.slots.data, trims) if rows.count else []
        while True:
            try:
                return super().results(queue, start, rows)
            except _Again:
                pass

    def key_column(self, keys: Rows) -> tuple[Rows, bool]:
        return self.slots, len(self.in_use) > 1

    def in_lanes(self, queue: Queue, batch: Batch) -> None:
        queue.wipe(batch.verdicts.data)
        slots = np.frombuffer(queue.read(batch.keys.data), "<u2") if len(self.in_use) > 1 else None
        prefixed = replace(batch, rows=prefixes.bodies(queue, batch.rows)) if self.prefixes else batch
        authentic = True
        for slot in self.in_use:
            some = prefixed if slot < len(self.prefixes) else batch
            if slots is not None:
                if not (order := np.flatnonzero(slots == slot).astype("<u4")).size:
                    continue
                some = some.only(queue.local(of_array(order)))
            authentic &= slot < len(self.usable) and self._keyed_for(queue, slot).rows(queue, some, self.header)
        self.settle(queue, batch, authentic)

    def _keyed_for(self, queue: Queue, slot: int) -> KeyedCipher:
        if slot not in self.opened:
            self.opened[slot] = self.ciphers[self.keys[slot].size].keyed(queue, self.keys[slot], True)
        return self.opened[slot]

    def as_message(self, queue: Queue, host: Queue, row: Row) -> bool:
        if (slot := int.from_bytes(queue.read(row["keys"]), "little")) == len(self.usable):
            queue.wipe(row["out"])
            return False
        key, body = self.keys[slot], row["rows"][len(self.usable[slot].prefix) :]
        return self.under_key(queue, host, {**row, "rows": body}, self.ciphers[key.size], key)

    def on_forgery(self, queue: Queue, rows: Rows, verdicts: Memory) -> None:
        """Give the rows that failed the next key with no prefix. Every such key is tried, the first one last."""
        if not self.resize.trims.size or self.bare_slot < 0:
            return
        self.bare_slot = self.bare_slot + 1 if self.bare_slot + 1 < len(self.usable) else -1
        slots = np.frombuffer(queue.read(self.slots.data), "<u2").copy()
        trims, failed = np.frombuffer(queue.read(self.resize.trims), np.uint8).copy(), rejected(queue, verdicts, rows)
        slots[failed], trims[failed] = max(self.bare_slot, len(self.prefixes)), 0
        queue.copy(self.slots.data, of_array(slots))
        queue.copy(self.resize.trims, of_array(trims))
        self.in_use = np.unique(slots[rows.present(queue)]).tolist()
        raise _Again

    def complaint(self, queue: Queue, row: Memory) -> str:
        start = queue.read(row[:PREFIX_SIZE])
        if entry := next((each for each in self.entries if each.prefix and each.prefix == start), None):
            if entry.status == "ENABLED":
                return super().complaint(queue, row)
            return f"the value is under key {entry.id}, which is {entry.status.lower()} in the keyset"
        named = len(start) == PREFIX_SIZE and start[0] <= 1
        unknown = f"names the unknown key id {int.from_bytes(start[1:])}" if named else "does not start with a key id"
        if len(self.prefixes) < len(self.usable):
            return f"the value {unknown}, and no key without a prefix opens it"
        return f"the value {unknown}" + ("" if named else "; if a plain key encrypted it, see Keyset.from_key")


def _key(entry: Entry) -> Memory:
    return key_memory(entry.key)
