"""`tables.transform`, which `lanecrypt table` also runs."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from typing import TypeAlias

from .._errors import Error
from .._files.descriptors import names_descriptor
from .._files.folders import is_folder
from .._keys import Key
from .._keysets import Keyset
from .._public import public
from .._runtime import find
from ..typing import Data, DeviceLike, KeyLike, PathLike, Readable, Writable
from .csv_reader import CsvOptions
from .datasets import convert_dataset
from .files import Outcome, Progress, convert_file, no_progress
from .keys import GivenKeys
from .plan import Action, Columns, Plan, steps_for
from .streams import name_of

_RowKey: TypeAlias = Data | Key | Keyset | Callable[[], Data | Key | Keyset]
_OPTIONS = "hash hmac encrypt tokenize decrypt rotate drop aad-column algorithm delimiter encoding skip-rows quoting"
_FLAGS = "trim lower binary allow-changes strip-spaces keep-delimiter"
_SPELLINGS = {
    **{name: name.replace("-", "_") + "=" for name in (*_OPTIONS.split(), "scheduler")},
    **{name: name.replace("-", "_") + "=True" for name in _FLAGS.split()},
    **{f"{name}-file": name.replace("-", "_") + "=" for name in ("key", "token-key", "hmac-key")},
    "no-header": "header=False",
}


@public
def transform(
    source: PathLike | Readable, target: PathLike | Writable, *, hash: Columns = (), hmac: Columns = (),
    encrypt: Columns = (), tokenize: Columns = (), decrypt: Columns = (), rotate: Columns = (), drop: Columns = (),
    key: _RowKey | None = None, token_key: _RowKey | None = None, hmac_key: KeyLike | None = None,
    aad_column: str | None = None, algorithm: str = "sha256", trim: bool = False, lower: bool = False,
    binary: bool = False, allow_changes: bool = False, header: bool = True, delimiter: str | None = None,
    encoding: str | None = None, skip_rows: int | None = None, quoting: str | None = None, strip_spaces: bool = False,
    keep_delimiter: bool = False, scheduler: str | None = None, sync: bool = False, device: DeviceLike | None = None,
) -> int:  # fmt: skip
    """Stream a CSV or Parquet table, or a folder of Parquet, changing the named columns. Returns the number of rows.

    Each action takes names, or a mapping from a name to that of a new column for its result. The arguments are those
    of `lanecrypt table`.
    """
    columns: dict[Action, Columns] = {
        "hash": hash, "hmac": hmac, "encrypt": encrypt, "tokenize": tokenize, "decrypt": decrypt, "rotate": rotate,
        "drop": drop,
    }  # fmt: skip
    named = device if device is None or isinstance(device, str) else find(device).id
    try:
        plan = Plan(steps_for(columns), aad_column, algorithm, trim, lower, binary, allow_changes, named)
        options = CsvOptions(delimiter, encoding, skip_rows, quoting, header, strip_spaces, keep_delimiter)
        outcome = run(source, target, plan, GivenKeys(key, token_key, hmac_key), options, scheduler, sync)
    except (Error, TypeError, ValueError) as error:
        if type(error).__module__ in ("builtins", "lanecrypt") and len(error.args) == 1:
            error.args = (_for_python(str(error)),)
        raise
    for note in outcome.warnings:
        warnings.warn(_for_python(note), stacklevel=3)
    return outcome.rows


def run(
    source: object, target: object, plan: Plan, keys: GivenKeys, options: CsvOptions, scheduler: str | None, sync: bool,
    progress: Progress = no_progress, say: Callable[[str], None] = warnings.warn,
) -> Outcome:  # fmt: skip
    """`say` is for what cannot wait until the end."""
    keys.check(plan)
    of_folder = is_folder(source) and not names_descriptor(name_of(source))
    if of_folder or scheduler is not None:
        return convert_dataset(source, target, of_folder, plan, keys, options, scheduler, sync, progress, say)
    return convert_file(source, target, plan, keys.read(plan), options, sync, progress)


def _for_python(message: str) -> str:
    """Messages name the command's options. A value that follows one stays beside its argument."""
    message = re.sub(r"`lanecrypt keygen (--bits (\d+) )?-o FILE`", r"generate_key(\2)", message)
    message = message.replace("`lanecrypt keygen --rotate FILE`", "Keyset.from_key(key).rotated()")

    def spelled(option: re.Match[str]) -> str:
        if not (argument := _SPELLINGS.get(option[1])):
            return option[0]
        return argument + (option[2] if option[2].isdecimal() else repr(option[2])) if option[2] else argument

    return re.sub(r"(?<![\w'])--([a-z-]+)(?: (\d+|none|rfc4180|utf-16-[lb]e)\b)?", spelled, message)
