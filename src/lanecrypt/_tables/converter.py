"""Carrying out a plan on the batches of one table. Any number of threads may convert at once."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from .arrow_types import is_ordered, plain, stored_as, value_type
from .cells import BadValue, Cells
from .fields import Column, Named, RowNumbers, element, rewrite, value_count, within_lists
from .keys import RowKey, TableKeys
from .parquet_tables import Leaves, ParquetReader
from .plaintext_types import ColumnType, opened_type, rotated_type, sealed_type
from .plan import Plan, Step
from .table_metadata import metadata_after, notes_on
from .targets import Targets

_FIELD_ID = b"PARQUET:field_id"


class _Aad(NamedTuple):
    """The column as it is read, which is to decrypt with, and as it is written."""

    read: pa.Array | None = None
    written: pa.Array | None = None

    def at(self, rows: RowNumbers) -> _Aad:
        return self if rows is None else _Aad(*(each if each is None else each.take(rows) for each in self))


class Converter:
    def __init__(
        self, plan: Plan, keys: TableKeys, targets: Targets, parquet: ParquetReader | None, to_csv: bool
    ) -> None:
        self._plan, self._keys, self._targets, self._cells = plan, keys, targets, Cells(plan, keys)
        self._parquet, self._to_csv = parquet, to_csv
        inputs = [each for path, each in targets.named.items() if any(x.action != "drop" for x in targets.steps[path])]
        inputs += [targets.aad] if targets.aad else []
        self._uuids = {each.path for each in inputs if parquet and parquet.is_uuid(each.leaves[0])}
        self._types = {
            step: self._new_type(step, targets.named[path])
            for path, steps in targets.steps.items()
            for step in steps
            if step.action != "drop"
        }
        fields = self.schema_for(targets.schema)
        notes = {step.into or step.name: kind.notes for step, kind in self._types.items()}
        replaced = [targets.named[path] for path in targets.replaced]
        self.schema = fields.with_metadata(metadata_after(targets.schema, fields, replaced, notes))
        self.leaves = self._leaves({each.leaves[0] for each in inputs})

    def schema_for(self, schema: pa.Schema) -> pa.Schema:
        """That of the results for batches of this one, which may have other types in the fields that pass through."""
        no_rows = [pa.nulls(0, each.type) for each in schema]
        return self.convert(pa.RecordBatch.from_arrays(no_rows, schema=schema)).schema

    def _leaves(self, inputs: set[int]) -> Leaves:
        """Goes along the source's leaves. Each result is a new one, after its field or in its place."""
        targets, origins, made, done = self._targets, list[int | None](), {}, 0
        for path, named in sorted(targets.named.items()):
            origins += range(done, named.leaves.start if path in targets.replaced else named.leaves.stop)
            for step in _in_order(targets.steps[path]):
                made[len(origins)] = step
                origins.append(None)
            done = named.leaves.stop
        origins += range(done, targets.fields[-1].leaves.stop)
        annotations = {leaf: found for leaf, step in made.items() if (found := self._types[step].annotation)}
        return Leaves(origins, annotations, inputs, {leaf for leaf, step in made.items() if step.action != "decrypt"})

    def _new_type(self, step: Step, named: Named) -> ColumnType:
        field, cells = element(named.field), self._cells
        match step.action:
            case "hash" | "hmac":
                return ColumnType(pa.string())
            case "decrypt":
                return ColumnType(pa.binary()) if self._plan.binary else opened_type(field, cells.open_record)
            case "rotate":
                return rotated_type(field, cells.rotate_record)
        field = field.with_type(pa.uuid()) if named.path in self._uuids else field
        annotation = self._parquet.footer.annotation(named.leaves[0]) if self._parquet else b""
        seal, notes = partial(cells.seal_record, self._key(step)), notes_on(self._targets.schema, named.name)
        return sealed_type(field, annotation, notes, self._categories(named), seal)

    def _categories(self, named: Named) -> pa.Array | None:
        """Those of an ordered column, which decryption needs to restore their order."""
        if not self._parquet or self._to_csv or not is_ordered(kind := element(named.field).type):
            return None
        if (found := self._parquet.categories(named.leaves[0], kind)) is None:
            self._plan.check_changes([named.name], "has too many categories to record, so it would lose their order")
        return found

    def _key(self, step: Step) -> RowKey:
        key = self._keys.token if step.action == "tokenize" else self._keys.cipher
        assert key
        return key

    def most_values(self, batch: pa.RecordBatch) -> int:
        """In one of the fields that have results."""
        paths = (path for path, steps in self._targets.steps.items() if _in_order(steps))
        return max((value_count(batch.column(path[0]), path[1:]) for path in paths), default=0)

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        aad = self._aad(batch)
        edits = {path: partial(self._edit, named, aad) for path, named in self._targets.named.items()}
        fields, arrays = zip(*rewrite(zip(batch.schema, batch.columns, strict=True), edits), strict=True)
        return pa.RecordBatch.from_arrays([*arrays], schema=pa.schema(fields))

    def _aad(self, batch: pa.RecordBatch) -> _Aad:
        if not (named := self._targets.aad):
            return _Aad()
        read, step = self._input(named, batch.column(named.path[0])), self._targets.replaced.get(named.path)
        if step and step.action in ("hash", "hmac"):
            return _Aad(read, self._cells.digest(read, step.action == "hmac"))
        return _Aad(read, read)

    def _input(self, named: Named, values: pa.Array) -> pa.Array:
        """Before version 21, pyarrow reads a UUID as its bytes."""
        values = plain(values)
        bare = named.path in self._uuids and values.type == pa.binary(16)
        return pa.ExtensionArray.from_storage(pa.uuid(), values) if bare else values

    def _edit(self, named: Named, aad: _Aad, field: pa.Field, array: pa.Array, rows: RowNumbers) -> list[Column]:
        made = [] if named.path in self._targets.replaced else [(field, array)]
        for step in _in_order(self._targets.steps[named.path]):
            result = within_lists(array, rows, partial(self._apply, step, named, aad))
            kept: Mapping[bytes, bytes] = field.metadata or {}
            metadata = {_FIELD_ID: kept[_FIELD_ID]} if _FIELD_ID in kept and step.into is None else {}
            name, metadata = step.into or field.name, metadata | self._types[step].metadata
            made.append((pa.field(name, result.type, field.nullable, metadata or None), result))
        return made

    def _apply(self, step: Step, named: Named, aad: _Aad, values: pa.Array, rows: RowNumbers) -> pa.Array:
        kind, cells, aad = self._types[step], self._cells, aad.at(rows)
        field, values = pa.field(named.name, kind.arrow), self._input(named, values)
        try:
            match step.action:
                case "hash" | "hmac":
                    result = cells.digest(values, step.action == "hmac")
                case "decrypt":
                    result, _ = cells.open(values, value_type(field), aad.read)
                case "rotate":
                    result = cells.rotate(values, *aad)
                case _:
                    result = cells.seal(values, self._key(step), aad.written)
        except BadValue as error:
            error.column, error.index = named.name, error.index if rows is None else int(rows[error.index])
            raise
        return stored_as(result, field, kind.categories)


def _in_order(steps: list[Step]) -> list[Step]:
    """Those of one field that have a result. One that replaces the field comes first."""
    return sorted((step for step in steps if step.action != "drop"), key=lambda step: step.into is not None)
