"""Converting a Parquet dataset file by file, here or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from .._files.atomic import refuse_overwriting
from .._files.descriptors import names_descriptor
from .._files.folders import Place, make_folder, new_folder, place_of, renamed_to
from .._files.locations import is_name
from . import dataset_folders as folders
from .cluster import Job, convert_on_cluster
from .column_names import loosely
from .csv_reader import CsvOptions
from .files import Outcome, Progress, blamed_on, convert_parquet
from .keys import GivenKeys
from .parquet_tables import outline
from .plan import Plan
from .streams import CSV_DELIMITERS, format_of, name_of, opened, output_format
from .targets import Targets


def convert_dataset(
    source_name: object, target_name: object, of_folder: bool, plan: Plan, keys: GivenKeys, options: CsvOptions,
    scheduler: str | None, sync: bool, progress: Progress, say: Callable[[str], None],
) -> Outcome:  # fmt: skip
    """The output has the input's layout. A lone file, which only a cluster brings here, has the relative path ""."""
    source, target = _checked(source_name, target_name, of_folder, options)
    rows, warnings = _survey(source, folders.data_files(source) if of_folder else [""], plan)
    with _output(source, target, rows, sync) as out, progress(total := sum(rows.values()), "rows") as advance:
        jobs = [Job(source / name, out / name, rows[name]) for name in rows]
        if scheduler is None:
            warnings.update((read := keys.read(plan)).warnings)
            for job in jobs:
                convert_parquet(job.source, job.target, plan, read, advance)
        else:
            warnings |= convert_on_cluster(jobs, out, plan, keys, scheduler, sync and not of_folder, advance, say)
    return Outcome(total, sorted(warnings))


@contextmanager
def _output(source: Place, target: Place, names: Collection[str], sync: bool) -> Iterator[Place]:
    """Where these files are to be written. A folder on a disk appears only when all of them are done."""
    if "" in names:
        yield target.resolve() if isinstance(target, Path) else target
        return
    with renamed_to(target, sync) if isinstance(target, Path) else new_folder(target, source) as draft:
        draft.names.update(names)
        for folder in {name.rpartition("/")[0] for name in names}:
            make_folder(draft.place / folder)
        yield draft.place


def _checked(source_name: object, target_name: object, of_folder: bool, options: CsvOptions) -> tuple[Place, Place]:
    if not all(is_name(each) and not names_descriptor(name_of(each)) for each in (source_name, target_name)):
        raise ValueError("a folder or --scheduler needs names for IN and OUT, not standard input or output")
    source, target = place_of(source_name), place_of(target_name)
    if not of_folder:  # It may be absent, and that is the first thing to say.
        source.stat() if isinstance(source, Path) else source.details()
    made = format_of(target) if of_folder else output_format(target)
    if CSV_DELIMITERS.keys() & {format_of(source).suffix, made.suffix} or (made.codec and not of_folder):
        raise ValueError("a folder or --scheduler converts Parquet to Parquet; CSV goes one file at a time, locally")
    options.refuse_for_parquet()
    if not isinstance(target, Path):
        if str(source) == str(target):
            raise ValueError(f"{target} is both an input and the output; write to another place")
    elif not (real := target.resolve()).parent.is_dir():
        raise ValueError(f"there is no folder {real.parent} to write {real.name} in")
    elif of_folder:
        folders.check_target(source, target)
    elif target.is_file():
        refuse_overwriting(str(target), target.stat(), *([source] if isinstance(source, Path) else []))
    elif target.exists():
        raise ValueError(f"{target} is not a file, but the input is one")
    return source, target


def _survey(source: Place, names: list[str], plan: Plan) -> tuple[dict[str, int], set[str]]:
    """Check every file's columns before any work starts. Returns each file's number of rows, and warnings."""
    rows, warnings = {}, set[str]()
    for name in names:
        for column in folders.partition_columns(name):
            if any(loosely(step.name) == loosely(column) for step in plan.steps):
                raise ValueError(
                    f"the dataset is partitioned by {column!r}, so its values would stay readable in the folders' "
                    "names; write it again without that partitioning first"
                )
        with opened(source / name) as file, blamed_on(source / name):
            schema, rows[name] = outline(file)
            warnings.update(Targets(plan, schema).warnings())
    if not rows:
        raise ValueError(f"{source} holds no Parquet files")
    return rows, warnings
