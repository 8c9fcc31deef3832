"""Carrying out a plan on batches of rows."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from .. import AuthenticationError, decrypt_rows, digest_rows, encrypt_rows
from .._formats import base64_columns
from .._formats.arrow_types import BINARY_TYPES, TEXT_TYPES, is_binary, plain, value_type
from .._formats.parquet_tables import metadata_after
from .table_plan import Keys, Plan

_FIELD_ID = b"PARQUET:field_id"
_PLAINTEXT_TYPE = b"lanecrypt.plaintext_type"
"""The key under which an encrypted column's metadata holds the type that decryption restores."""
_RESTORED = {str(kind).encode(): kind for kind in (*TEXT_TYPES, *BINARY_TYPES)}


class Converter:
    """Converts one table's batches, in order. The plan must have passed `check_columns` on the schema."""

    def __init__(self, plan: Plan, keys: Keys, schema: pa.Schema) -> None:
        self._plan, self._keys, self._rows_done = plan, keys, 0
        replaced = {name: self._replace(schema.field(name)) for name in plan.actions}
        fields = [replaced.get(field.name, field) for field in schema]
        self.schema = pa.schema(fields, metadata_after(schema, replaced.values()) or None)

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [
            self._column(plain(column), field).cast(field.type) if field.name in self._plan.actions else column
            for column, field in zip(batch.columns, self.schema, strict=True)
        ]
        self._rows_done += batch.num_rows
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _replace(self, field: pa.Field) -> pa.Field:
        """The old metadata is dropped, since it can list the column's values, as that of a Polars Enum does."""
        old, kind, action = field.metadata or {}, pa.string(), self._plan.actions[field.name]
        metadata = {_FIELD_ID: old[_FIELD_ID]} if _FIELD_ID in old else {}
        if action == "encrypt":
            kind, original = pa.binary(), str(value_type(field)).encode()
            metadata[_PLAINTEXT_TYPE] = original if original in _RESTORED else b"binary"
        elif action == "decrypt":
            kind = pa.binary() if self._plan.binary else _RESTORED.get(old.get(_PLAINTEXT_TYPE, b""), kind)
        return pa.field(field.name, kind, field.nullable, metadata or None)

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
        opened = decrypt_rows(sealed, key, errors="null", text=not is_binary(field.type), device=device)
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
