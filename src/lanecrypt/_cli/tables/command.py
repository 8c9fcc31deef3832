"""The `table` command's options."""

from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import typer

from ..._files.descriptors import names_descriptor
from ..common import DeviceOption, SyncOption
from ..inputs import is_stream, refuse_key_as_input
from ..keys import Identities, Keyring, PassphraseFile

_UNWRITTEN_SUFFIXES = {
    ".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip", ".7z", ".tar", ".tgz", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods",
    ".json", ".jsonl", ".ndjson", ".xml", ".arrow", ".feather", ".orc", ".avro",
}  # fmt: skip


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


def table(
    source_name: Annotated[
        str, typer.Argument(metavar="IN", help="A CSV or Parquet file, a folder of Parquet files, or - for a pipe.")
    ],
    target_name: Annotated[
        str,
        typer.Argument(metavar="OUT", help="The suffix .csv, .tsv or .parquet picks the format. - is standard output."),
    ],
    hashed: Annotated[
        list[str] | None, _option("--hash", "COLUMN", "Replace by its hex digest. Guessable values stay guessable.")
    ] = None,
    keyed: Annotated[list[str] | None, _option("--hmac", "COLUMN", "Replace by its hex HMAC.")] = None,
    encrypted: Annotated[
        list[str] | None, _option("--encrypt", "COLUMN", "Encrypt with AES-GCM, as Spark's aes_encrypt does.")
    ] = None,
    decrypted: Annotated[list[str] | None, _option("--decrypt", "COLUMN", "Undo --encrypt or aes_encrypt.")] = None,
    algorithm: Annotated[str, _option("--algorithm", "NAME", "The hash for --hash and --hmac.")] = "sha256",
    key_file: Annotated[Path | None, _option("--key-file", "FILE", "The hex key to encrypt and decrypt with.")] = None,
    hmac_key_file: Annotated[Path | None, _option("--hmac-key-file", "FILE", "Another hex key, for --hmac.")] = None,
    identity: Identities = None,
    passphrase_file: PassphraseFile = None,
    binary: Annotated[
        bool, typer.Option("--binary", help="Decrypt to bytes, not text: binary in Parquet, base64 in CSV.")
    ] = False,
    allow_changes: Annotated[
        bool, typer.Option("--allow-changes", help="Go on even if another column cannot keep its type or precision.")
    ] = False,
    delimiter: Annotated[
        str | None, _option("--delimiter", "CHAR", "What separates the input's cells, if not one of , ; | or tab.")
    ] = None,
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

    Give an option once for each column. Other columns pass through unchanged.
    """
    if scheduler is not None and not (find_spec("distributed") and find_spec("pyarrow")):
        raise ImportError("--scheduler needs Dask and pyarrow; pip install 'lanecrypt[dask]'")
    if not find_spec("pyarrow"):
        raise ImportError("the table command needs pyarrow; pip install 'lanecrypt[columns]'")
    from ..._tables.csv_tables import CsvOptions
    from .datasets import convert_dataset
    from .files import convert_file
    from .plan import TablePlan, actions_for

    actions = actions_for({"hash": hashed, "hmac": keyed, "encrypt": encrypted, "decrypt": decrypted})
    keyring = Keyring(identity, passphrase_file)
    plan = TablePlan(actions, algorithm, key_file, hmac_key_file, binary, device, allow_changes, keyring)
    source = Path("/dev/stdin" if source_name == "-" else source_name)
    target = Path("/dev/stdout" if target_name == "-" else target_name)
    is_folder = source.is_dir() and not names_descriptor(source)
    if not is_folder and target.suffix.lower() in _UNWRITTEN_SUFFIXES:
        raise ValueError(f"{target}: the output is plain CSV or Parquet, not {target.suffix}; name it .csv or .parquet")
    _check_key_files(plan.key_files, source, scheduler)
    options = CsvOptions(delimiter, encoding, skip_rows, quoting)
    if is_folder or scheduler is not None:
        convert_dataset(source, target, plan, options, scheduler, sync)
    else:
        convert_file(source, target, plan, options, sync)


def _check_key_files(key_files: list[Path], source: Path, scheduler: str | None) -> None:
    streams = [path for path in key_files if is_stream(path)]
    if streams and scheduler is not None:
        raise ValueError(f"with --scheduler each worker reads the key, so {streams[0]} must be a file that they share")
    for one, other in combinations(streams, 2):
        if one.samefile(other):
            raise ValueError(f"{one} cannot give both keys; give each a file or a pipe of its own")
    for path in key_files:
        refuse_key_as_input(path, source)
