"""Converting a Parquet dataset file by file, here or on a Dask cluster."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from pathlib import Path

from ... import Error
from ..._files.atomic import refuse_overwriting, sync_file, sync_name
from ..._files.descriptors import names_descriptor
from ..._tables import datasets, parquet_tables
from ..._tables.csv_tables import CsvOptions
from ..._tables.parquet_tables import ParquetReader
from ..common import progress, warn
from .files import CSV_DELIMITERS, blamed_on, pump, refuse_csv_options
from .plan import TableKeys, TablePlan

_CONNECT_SECONDS = 10
_SHARED = "IN, OUT and the key files must have the same paths on every worker"

Drafts = Generator[tuple[Path, Path, list[str]], None, None]
"""Each input file with its converted draft and any warnings about the keys, as they are finished."""


def convert_dataset(
    source: Path, target: Path, plan: TablePlan, options: CsvOptions, scheduler: str | None, sync: bool
) -> None:
    """The output has the input's layout, and appears only when every file is done."""
    source.stat()
    _check_request(source, target, plan, options)
    rows, warnings = _survey(source, plan)
    target = target.resolve()
    with datasets.workspace(target) as folder, progress(source.name, sum(rows.values()), "rows") as advance:
        finished = folder / "finished"
        drafts = (
            _here(rows, folder, plan, advance)
            if scheduler is None
            else _on_cluster(rows, folder, plan, advance, scheduler)
        )
        with closing(drafts):
            for file, draft, about_keys in drafts:
                warnings.update(about_keys)
                datasets.move(draft, finished / file.relative_to(source))
        if sync:
            _sync_tree(finished)
        datasets.publish(finished, target)
        if sync:
            sync_name(target)
    for warning in sorted(warnings):
        warn(warning)


def _sync_tree(root: Path) -> None:
    for path in root, *root.rglob("*"):
        if path.is_file():
            sync_file(path)
        sync_name(path)


def _check_request(source: Path, target: Path, plan: TablePlan, options: CsvOptions) -> None:
    if CSV_DELIMITERS.keys() & {source.suffix.lower(), target.suffix.lower()}:
        raise ValueError("a folder or --scheduler converts Parquet to Parquet; CSV goes one file at a time, locally")
    if names_descriptor(source) or names_descriptor(target):
        raise ValueError("a folder or --scheduler needs names for IN and OUT, not standard input or output")
    refuse_csv_options(options)
    if source.is_dir():
        datasets.check_target(source, target)
    elif target.is_file():
        refuse_overwriting(str(target), target.stat(), source, *plan.key_files)
    elif target.exists():
        raise ValueError(f"{target} is not a file, but the input is one")


def _survey(source: Path, plan: TablePlan) -> tuple[dict[Path, int], set[str]]:
    """Check every file's columns before any work starts. Returns each file's number of rows, and warnings."""
    rows, warnings = {}, set()
    for file in datasets.data_files(source) if source.is_dir() else [source]:
        for name in datasets.partition_columns(file.relative_to(source)):
            if name in plan.actions:
                raise ValueError(
                    f"the dataset is partitioned by {name!r}, so its values would stay readable in the folders' "
                    "names; write it again without that partitioning first"
                )
        with blamed_on(file):
            schema, rows[file] = parquet_tables.outline(file)
            warnings.update(plan.check_columns(schema))
    if not rows:
        raise ValueError(f"{source} holds no Parquet files")
    return rows, warnings


def _draft(source: Path, folder: Path, plan: TablePlan, keys: TableKeys, advance: Callable[[int], None]) -> Path:
    """Each attempt has a name of its own, so what a lost worker left behind is never taken for a result."""
    draft = folder / os.urandom(16).hex()
    with source.open("rb") as file, draft.open("xb") as out, blamed_on(source):
        reader = ParquetReader(file)
        plan.check_columns(reader.schema)
        pump(reader, out, None, plan, keys, advance)
    return draft


def _here(rows: dict[Path, int], folder: Path, plan: TablePlan, advance: Callable[[int], None]) -> Drafts:
    keys = plan.read_keys()
    for file in rows:
        yield file, _draft(file, folder, plan, keys, advance), keys.warnings


def convert_on_worker(source: Path, folder: Path, plan: TablePlan, salt: bytes) -> tuple[Path, bytes, list[str]]:
    """The draft, a tag of the keys that this worker read, and any warnings about them."""
    try:
        keys = plan.read_keys()
        return _draft(source, folder, plan, keys, lambda rows: None), keys.tag(salt), keys.warnings
    except FileNotFoundError as error:
        raise Error(f"a worker cannot find {error.filename}; {_SHARED}") from None


def _on_cluster(
    rows: dict[Path, int], folder: Path, plan: TablePlan, advance: Callable[[int], None], address: str
) -> Drafts:
    from distributed import Client, KilledWorker, as_completed

    plan, salt, tags = plan.absolute(), os.urandom(32), set()
    with _no_logging(), Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        if not client.nthreads():
            warn(f"waiting for a worker to join {address}")
        paths = [file.absolute() for file in rows]
        futures = client.map(convert_on_worker, paths, folder=folder, plan=plan, salt=salt, pure=False)
        files = dict(zip(futures, rows, strict=True))
        for future in as_completed(futures, loop=client.loop):
            try:
                draft, tag, warnings = future.result()
            except KilledWorker:
                raise Error(f"{files[future]}: several workers died while converting it; see their logs") from None
            except CancelledError:
                raise Error(f"the scheduler at {address} was lost, or cancelled the work") from None
            tags.add(tag)
            if len(tags) > 1:
                raise Error("the workers' key files hold different keys, so no one key would fit the output")
            advance(rows[files[future]])
            yield files[future], draft, warnings


@contextmanager
def _no_logging() -> Iterator[None]:
    """Dask would log tracebacks beside the one line that this command prints."""
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
