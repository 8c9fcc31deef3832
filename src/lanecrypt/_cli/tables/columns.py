"""Carrying out a plan on batches of rows."""

from __future__ import annotations

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from ... import AuthenticationError, decrypt_rows, digest_rows, encrypt_rows
from ..._tables import base64_columns
from ..._tables.arrow_types import is_binary, plain, stored_as, value_type
from ..._tables.plaintext_types import ColumnType, opened_type, sealed_type
from ..._tables.table_metadata import metadata_after, notes_on
from .plan import TableKeys, TablePlan

_FIELD_ID = b"PARQUET:field_id"


class Converter:
    """Converts one table's batches, in order. The plan must have passed `check_columns` on the schema."""

    def __init__(
        self,
        plan: TablePlan,
        keys: TableKeys,
        schema: pa.Schema,
        annotations: Mapping[str, bytes],
        categories: Mapping[str, pa.Array | None],
    ) -> None:
        self._plan, self._keys, self._rows_done = plan, keys, 0
        self._types = types = {
            name: self._new_type(schema, name, annotations.get(name, b""), categories.get(name))
            for name in plan.actions
        }
        self._replaced = {name: _retyped(schema.field(name), kind) for name, kind in types.items()}
        metadata = metadata_after(schema, self._replaced.values(), {name: kind.notes for name, kind in types.items()})
        self.schema = pa.schema([self._replaced.get(field.name, field) for field in schema], metadata or None)
        self.annotations = {name: kind.annotation for name, kind in types.items()}
        """Parquet's annotation for each replaced column."""

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        fields = [self._replaced.get(field.name, field) for field in batch.schema]
        columns = [
            stored_as(self._column(plain(column), field), field, self._types[field.name].categories)
            if field.name in self._replaced
            else column
            for column, field in zip(batch.columns, fields, strict=True)
        ]
        self._rows_done += batch.num_rows
        return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))

    def _new_type(self, schema: pa.Schema, name: str, annotation: bytes, categories: pa.Array | None) -> ColumnType:
        match self._plan.actions[name]:
            case "hash" | "hmac":
                return ColumnType(pa.string())
            case "encrypt":
                return sealed_type(schema.field(name), annotation, notes_on(schema, name), categories, self._seal)
            case "decrypt":
                return ColumnType(pa.binary()) if self._plan.binary else opened_type(schema.field(name), self._open)

    def _seal(self, row: bytes, aad: bytes) -> bytes:
        return bytes(encrypt_rows([row], self._keys.cipher, aad=aad, device=self._plan.device)[0])

    def _open(self, row: bytes, aad: bytes) -> bytes:
        return bytes(decrypt_rows([row], self._keys.cipher, aad=aad, device=self._plan.device)[0])

    def _column(self, column: pa.Array, field: pa.Field) -> pa.Array:
        plan, keys = self._plan, self._keys
        match plan.actions[field.name]:
            case "hash":
                return digest_rows(column, plan.algorithm, hex=True, device=plan.device)
            case "hmac":
                return digest_rows(column, f"hmac-{plan.algorithm}", key=keys.hmac, hex=True, device=plan.device)
            case "encrypt":
                return encrypt_rows(column, keys.cipher, device=plan.device)
            case "decrypt":
                return self._decrypt(column, field)

    def _decrypt(self, column: pa.Array, field: pa.Field) -> pa.Array:
        key, device = self._keys.cipher, self._plan.device
        sealed = column if is_binary(column.type) else base64_columns.decode(column)
        opened = decrypt_rows(sealed, key, errors="null", text=not is_binary(value_type(field)), device=device)
        if opened.null_count == column.null_count:
            return opened
        # Each kind of failure has become a null, so the first new null is the first row that failed in any way.
        index = pc.index(pc.and_(column.is_valid(), opened.is_null()), True).as_py()
        place = f"row {self._rows_done + index + 1} of column {field.name!r}"
        if not sealed[index].is_valid:
            raise ValueError(f"{place} is not base64, so it is not ciphertext")
        if decrypt_rows(sealed.slice(index, 1), key, errors="null", device=device).null_count:
            message = f"{place} failed authentication: the key is wrong, or the value is not what was written"
            raise AuthenticationError(message, self._rows_done + index)
        raise ValueError(f"{place} decrypts to bytes that are not UTF-8 text; pass --binary to get them as they are")


def _retyped(field: pa.Field, kind: ColumnType) -> pa.Field:
    kept = {key: value for key, value in (field.metadata or {}).items() if key == _FIELD_ID}
    return pa.field(field.name, kind.arrow, field.nullable, kept | kind.metadata or None)
