"""What `table` was asked to do, and the checks that keep a column from leaving unprotected."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import pyarrow as pa

from ... import digest_rows
from ..._tables.arrow_types import TEXT_TYPES, is_binary, value_type
from ..._tables.column_names import lookalikes, no_such_column
from ..._tables.table_metadata import bounding_boxes, index_copies
from ..keys import Keyring

Action = Literal["hash", "hmac", "encrypt", "decrypt"]
_SOUND_HMAC_KEY = 16


def actions_for(columns: Mapping[Action, Sequence[str] | None]) -> dict[str, Action]:
    actions: dict[str, Action] = {}
    for action, names in columns.items():
        for name in names or ():
            if actions.setdefault(name, action) != action:
                raise ValueError(f"column {name!r} is named under both --{actions[name]} and --{action}; choose one")
    if not actions:
        raise ValueError("no column is named; pass --hash, --hmac, --encrypt or --decrypt COLUMN")
    return actions


@dataclass(frozen=True, repr=False)
class TableKeys:
    """A key that the plan does not use is empty."""

    cipher: bytes
    hmac: bytes

    @property
    def warnings(self) -> list[str]:
        if not 0 < len(self.hmac) < _SOUND_HMAC_KEY:
            return []
        return [
            f"the HMAC key has only {len(self.hmac)} byte(s), and whoever guesses it can test values against the "
            f"pseudonyms; use {_SOUND_HMAC_KEY} or more, as `lanecrypt keygen -o FILE` makes"
        ]

    def tag(self, salt: bytes) -> bytes:
        """A value that shows whether two machines hold the same keys, and does not give them away."""
        return hashlib.sha256(salt + bytes([len(self.cipher)]) + self.cipher + self.hmac).digest()


@dataclass(frozen=True)
class TablePlan:
    """It holds the paths of keys, never keys, so it may travel to a cluster's workers."""

    actions: Mapping[str, Action]
    algorithm: str
    key_file: Path | None
    hmac_key_file: Path | None
    binary: bool
    device: str | None
    allow_changes: bool
    keyring: Keyring = field(default_factory=Keyring)

    def __post_init__(self) -> None:
        if self._uses("encrypt", "decrypt") and not self.key_file:
            raise ValueError("--encrypt and --decrypt need --key-file; make one with `lanecrypt keygen -o FILE`")
        if self._uses("hmac") and not self.hmac_key_file:
            raise ValueError("--hmac needs --hmac-key-file; make one with `lanecrypt keygen -o FILE`")
        if self._uses("hash") and self.key_files and not self._uses("hmac", "encrypt", "decrypt"):
            raise ValueError("--hash uses no key; for a keyed hash, pass --hmac COLUMN with --hmac-key-file")
        if self.binary and not self._uses("decrypt"):
            raise ValueError("--binary applies only to --decrypt")
        if self.algorithm.lower().startswith("hmac"):
            raise ValueError("--algorithm names a plain hash, such as sha256; --hmac makes an HMAC of it")
        if self._uses("hmac") and self.algorithm.lower().startswith(("blake3", "parsha")):
            raise ValueError("--hmac works over md5, sha1, sha224, sha256, sha384 or sha512")

    @property
    def key_files(self) -> list[Path]:
        return [path for path in (self.key_file, self.hmac_key_file, *map(Path, self.keyring.files)) if path]

    def absolute(self) -> TablePlan:
        """The same for a process in any other folder."""
        key_file, hmac_key_file = (path and path.absolute() for path in (self.key_file, self.hmac_key_file))
        return replace(self, key_file=key_file, hmac_key_file=hmac_key_file, keyring=self.keyring.absolute())

    @property
    def protects(self) -> bool:
        return self._uses("hash", "hmac", "encrypt")

    def read_keys(self) -> TableKeys:
        """The keys, tried on no rows so that a wrong size, algorithm or device fails even for an empty table."""
        keyring = replace(self.keyring)  # What it reads stays out of the plan.
        keys = TableKeys(*(keyring.key(path) if path else b"" for path in (self.key_file, self.hmac_key_file)))
        # HMAC fills a short key with zeros, so trailing zeros do not make it another key.
        if keys.cipher and keys.hmac and keys.cipher.rstrip(b"\0") == keys.hmac.rstrip(b"\0"):
            raise ValueError("--key-file and --hmac-key-file hold the same key, but a key must serve one purpose")
        if len(keys.cipher) not in (0, 16, 24, 32):
            raise ValueError(f"{self.key_file}: an AES key is 16, 24 or 32 bytes, but this one is {len(keys.cipher)}")
        digest_rows([], self.algorithm, device=self.device)
        return keys

    def check_columns(self, schema: pa.Schema) -> list[str]:
        """Raise unless each name means exactly one text or binary column. Returns warnings."""
        names, warnings = schema.names, []
        for name, action in self.actions.items():
            if copies := [copy for copy in index_copies(schema, name) if copy not in self.actions]:
                raise ValueError(f"pandas also stored {name!r} as the index; add --{action} {copies[0]}")
            if name not in names:
                raise ValueError(no_such_column(name, names))
            if names.count(name) > 1:
                raise ValueError(f"{names.count(name)} columns are named {name!r}; give each a name of its own")
            kind = value_type(schema.field(name))
            if kind not in TEXT_TYPES and not is_binary(kind):
                raise ValueError(
                    f"column {name!r} is {kind}, but --{action} takes text or binary; cast it to a string first, "
                    "since engines disagree on the bytes of other types"
                )
            others = (other for other in lookalikes(name, names) if other not in self.actions)
            warnings += [f"column {other!r} looks like {name!r}, but passes through unchanged" for other in others]
            boxes = bounding_boxes(schema, name) if action != "decrypt" else []
            warnings += [
                f"column {box!r} shows where each {name!r} lies, but passes through unchanged" for box in boxes
            ]
        return warnings

    def check_changes(self, columns: Sequence[str], fate: str) -> None:
        """Raise unless the user accepts what would happen to these columns, which no option asked for."""
        if columns and not self.allow_changes:
            others = f" (likewise {', '.join(map(repr, columns[1:]))})" if columns[1:] else ""
            raise ValueError(f"column {columns[0]!r} {fate}{others}; pass --allow-changes to accept that")

    def _uses(self, *actions: Action) -> bool:
        return any(action in actions for action in self.actions.values())
