"""`lanecrypt table`: the options of `tables.transform`, with keys that come from files."""

import logging
import os
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from io import BufferedReader
from itertools import combinations
from typing import Annotated, Any, Self

import typer

from .._files.atomic import refuse_overwriting
from .._files.descriptors import standard_descriptor
from .._keysets import Keyset
from .._tables.plan import Action, Plan, Step
from .common import DeviceOption, SyncOption, given_options, progress, warn
from .inputs import Input, is_stream, refuse_key_as_input
from .keys import Identities, Keyring, PassphraseFile

_ACTIONS: dict[str, Action] = {
    "hashed": "hash", "keyed": "hmac", "encrypted": "encrypt", "tokenized": "tokenize", "decrypted": "decrypt",
    "rotated": "rotate", "dropped": "drop",
}  # fmt: skip


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Names = list[str] | None


def table(
    context: typer.Context,
    source_name: Annotated[
        str, typer.Argument(metavar="IN", help="A CSV or Parquet file, a folder of Parquet, a URL, or - for a pipe.")
    ],
    target_name: Annotated[
        str, typer.Argument(metavar="OUT", help="Its suffix picks the format: .csv, .tsv, .csv.gz, .csv.zst, .parquet.")
    ],
    hashed: Annotated[
        Names, _option("--hash", "COLUMN", "Replace by its hex digest. Guessable values stay guessable.")
    ] = None,
    keyed: Annotated[Names, _option("--hmac", "COLUMN", "Replace by its hex HMAC.")] = None,
    encrypted: Annotated[Names, _option("--encrypt", "COLUMN", "Encrypt with AES-GCM, as Spark's aes_encrypt.")] = None,
    tokenized: Annotated[Names, _option("--tokenize", "COLUMN", "Encrypt with AES-SIV: equal values join.")] = None,
    decrypted: Annotated[Names, _option("--decrypt", "COLUMN", "Undo --encrypt, --tokenize or aes_encrypt.")] = None,
    rotated: Annotated[Names, _option("--rotate", "COLUMN", "Move to the primary key of its keyset.")] = None,
    dropped: Annotated[Names, _option("--drop", "COLUMN", "Leave out.")] = None,
    into: Annotated[Names, _option("--into", "NAME", "Put the result of the action before in a new column.")] = None,
    aad_column: Annotated[
        str | None, _option("--aad-column", "COLUMN", "Tie each encrypted value to this column's, such as an id.")
    ] = None,
    algorithm: Annotated[str, _option("--algorithm", "NAME", "The hash for --hash and --hmac.")] = "sha256",
    trim: Annotated[bool, _flag("--trim", "Take the white space off both ends of a text before hashing it.")] = False,
    lower: Annotated[bool, _flag("--lower", "Put a text in lower case before hashing it.")] = False,
    key_file: Annotated[str | None, _option("--key-file", "FILE", "The hex key or the keyset to encrypt with.")] = None,
    token_key_file: Annotated[
        str | None, _option("--token-key-file", "FILE", "That for tokens, of 512 bits, if --key-file has another.")
    ] = None,
    hmac_key_file: Annotated[str | None, _option("--hmac-key-file", "FILE", "Another hex key, for --hmac.")] = None,
    identity: Identities = None,
    passphrase_file: PassphraseFile = None,
    binary: Annotated[bool, _flag("--binary", "Decrypt to bytes: binary in Parquet, base64 in CSV.")] = False,
    allow_changes: Annotated[
        bool, _flag("--allow-changes", "Go on even if another column cannot keep its type or precision.")
    ] = False,
    no_header: Annotated[bool, _flag("--no-header", "The CSV has none, and its columns are named 1, 2, ...")] = False,
    delimiter: Annotated[
        str | None, _option("--delimiter", "CHAR", "What separates the input's cells, if not one of , ; | or tab.")
    ] = None,
    keep_delimiter: Annotated[bool, _flag("--keep-delimiter", "Write CSV with the input's delimiter.")] = False,
    strip_spaces: Annotated[bool, _flag("--strip-spaces", "Ignore the spaces around the input's cells.")] = False,
    encoding: Annotated[
        str | None, _option("--encoding", "NAME", "The CSV input's encoding, if not UTF-8 and not marked by a BOM.")
    ] = None,
    skip_rows: Annotated[
        int | None, typer.Option("--skip-rows", metavar="N", min=0, help="The number of lines above the CSV header.")
    ] = None,
    quoting: Annotated[
        str | None,
        _option("--quoting", "STYLE", "rfc4180 if quotes enclose the input's cells, none if they are just characters."),
    ] = None,
    scheduler: Annotated[
        str | None,
        _option("--scheduler", "ADDRESS", "Run Parquet on this Dask cluster, whose workers open every path."),
    ] = None,
    sync: SyncOption = False,
    device: DeviceOption = None,
) -> None:
    """Hash, pseudonymise, encrypt or decrypt columns of a Parquet or CSV table.

    Give an option once for each column, or for a field such as address.street. Others pass through unchanged.
    """
    if not find_spec("pyarrow"):
        raise ImportError("the table command needs pyarrow; pip install 'lanecrypt[columns]'")
    from .._tables.csv_reader import CsvOptions
    from .._tables.keys import GivenKeys
    from .._tables.transform import run

    plan = Plan(_steps(context), aad_column, algorithm, trim, lower, binary, allow_changes, device)
    options = CsvOptions(delimiter, encoding, skip_rows, quoting, not no_header, strip_spaces, keep_delimiter)
    source = "/dev/stdin" if source_name == "-" else source_name
    target = "/dev/stdout" if target_name == "-" else target_name
    keyring, files = Keyring(identity, passphrase_file), (key_file, token_key_file, hmac_key_file)
    if "" in files:
        raise ValueError("the name of a key file is empty; is a variable unset?")
    _check_key_files([*filter(None, files), *keyring.files], source, target, scheduler)
    keys = GivenKeys(*(file and _KeyFile.of(file, keyring, scheduler is not None) for file in files))
    bar = partial(progress, os.path.basename(source.rstrip("/")).partition("?")[0])
    logging.disable()  # Dask would log tracebacks beside the one line that this command prints.
    try:
        outcome = run(_source(source), target, plan, keys, options, scheduler, sync, bar, warn)
    finally:
        logging.disable(logging.NOTSET)
    for warning in outcome.warnings:
        warn(warning)


def _steps(context: typer.Context) -> list[Step]:
    """In the order given, since --into belongs to the action before it."""
    values, steps = {name: iter(context.params[name] or ()) for name in (*_ACTIONS, "into")}, list[Step]()
    for option in given_options(context):
        if option in _ACTIONS:
            steps.append(Step(_ACTIONS[option], next(values[option])))
        elif option == "into":
            if not steps or steps[-1].into is not None or steps[-1].action == "drop":
                raise ValueError("--into follows an action with a result, as in --hmac email --into email_id")
            if (name := next(values[option])) != steps[-1].name:
                steps[-1] = steps[-1]._replace(into=name)
    return steps


def _source(name: str) -> object:
    if standard_descriptor(name) != 0:
        return name
    (file := Input("-")).name = name
    return BufferedReader(file)


@dataclass(frozen=True)
class _KeyFile:
    """Calling it reads the key. Until then it holds only paths, so it may travel to a cluster's workers."""

    path: str
    keyring: Keyring
    travels: bool

    @classmethod
    def of(cls, path: str, keyring: Keyring, travels: bool) -> Self:
        return cls(os.path.abspath(path), keyring.absolute(), True) if travels else cls(path, keyring, False)

    def __call__(self) -> bytes | Keyset:
        return (replace(self.keyring) if self.travels else self.keyring).key_or_keyset(self.path)


def _check_key_files(key_files: list[str], source: str, target: str, scheduler: str | None) -> None:
    streams = [path for path in key_files if is_stream(path)]
    if streams and scheduler is not None:
        raise ValueError(f"with --scheduler each worker reads the key, so {streams[0]} must be a file that they share")
    for one, other in combinations(streams, 2):
        if os.path.samefile(one, other):
            raise ValueError(f"{one} cannot give both keys; give each a file or a pipe of its own")
    for path in key_files:
        refuse_key_as_input(path, source)
    if os.path.isfile(target):
        refuse_overwriting(target, os.stat(target), *key_files)
