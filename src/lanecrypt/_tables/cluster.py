"""Converting Parquet files on a Dask cluster, each as one task."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from .._errors import Error
from .._files.atomic import sync_file, sync_name
from .._files.folders import Place
from .._rows.lazy import portable
from .files import convert_parquet
from .keys import GivenKeys
from .plan import Plan
from .pump import Advance

_CONNECT_SECONDS = 10
_SHARED = "IN, OUT and the key files must have the same paths on every worker"


class Job(NamedTuple):
    source: Place
    target: Place
    rows: int


def convert_on_cluster(
    jobs: Sequence[Job], output: Place, plan: Plan, keys: GivenKeys, address: str, sync: bool, advance: Advance,
    say: Callable[[str], None],
) -> set[str]:  # fmt: skip
    """Returns any warnings about the keys. `output` is the one target, or the folder that holds them all."""
    if not find_spec("distributed"):
        raise ImportError("--scheduler needs Dask; pip install 'lanecrypt[dask]'")
    from distributed import Client, KilledWorker, as_completed

    sent, salt, tags, warnings = GivenKeys(*map(_sendable, vars(keys).values())), os.urandom(32), set(), set[str]()
    with (
        _attempts_beside(output) if isinstance(output, Path) else nullcontext() as attempts,
        Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client,
    ):
        if not client.nthreads():
            say(f"waiting for a worker to join {address}")
        sources = [job.source.absolute() if isinstance(job.source, Path) else job.source for job in jobs]
        places = [attempts or job.target for job in jobs]
        futures = client.map(convert_on_worker, sources, places, plan=plan, given=sent, salt=salt, pure=False)
        job_of = dict(zip(futures, jobs, strict=True))
        for future in as_completed(futures, loop=client.loop):
            source, target, rows = job_of[future]
            try:
                attempt, tag, about_keys = future.result()
            except KilledWorker:
                raise Error(f"{source}: several workers died while converting it; see their logs") from None
            except CancelledError:
                raise Error(f"the scheduler at {address} was lost, or cancelled the work") from None
            tags.add(tag)
            if len(tags) > 1:
                raise Error("the workers' key files hold different keys, so no one key would fit the output")
            if isinstance(target, Path):
                _accept(attempt, target, sync)
            warnings.update(about_keys)
            advance(rows)
    return warnings


def convert_on_worker(
    source: Place, place: Place, plan: Plan, given: GivenKeys, salt: bytes
) -> tuple[Place, bytes, list[str]]:
    """Returns the file that it wrote, a tag of the keys that it read, and any warnings about them.

    On a disk each attempt has a name of its own, so what a lost worker left is never taken for a result.
    """
    attempt = place / os.urandom(16).hex() if isinstance(place, Path) else place
    try:
        convert_parquet(source, attempt, plan, keys := given.read(plan), lambda rows: None)
    except FileNotFoundError as error:
        raise Error(f"a worker cannot find {error.filename}; {_SHARED}") from None
    return attempt, keys.tag(salt), keys.warnings


def _sendable(key: object) -> object:
    return key if key is None or callable(key) else portable(key, "key", "Dask")


@contextmanager
def _attempts_beside(target: Path) -> Iterator[Path]:
    """A hidden folder for the workers to write in. It is removed with whatever is left."""
    folder = Path(tempfile.mkdtemp(".part", ".lanecrypt-", target.parent))
    try:
        # Workers may run as another user, so they get the access that they have to the output's own folder.
        shutil.copymode(target.parent, folder)
        yield folder
    finally:
        # Under another name, the folder can gain no file from a worker that is still running.
        with suppress(OSError):
            folder = folder.rename(folder.with_suffix(".removed"))
        shutil.rmtree(folder, ignore_errors=True)


def _accept(attempt: Path, target: Path, sync: bool) -> None:
    """An earlier file passes on its permissions."""
    if target.exists():
        shutil.copymode(target, attempt)
    if sync:
        sync_file(attempt)
    os.replace(attempt, target)
    if sync:
        sync_name(target)
