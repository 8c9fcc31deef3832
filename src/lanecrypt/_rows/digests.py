"""Hashing rows: most in lanes, and the few that are far too long for a lane one at a time."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from .._algorithms.engine import Engine, spelled
from .._layouts.rows import Rows
from .._layouts.survey import Survey
from .._runtime import Device, Memory, Queue, of_array
from .._runtime.threads import in_parallel
from .batches import are_few_and_long, batches

_TOO_LONG_FOR_A_LANE = 2 << 20


def write_digests(
    queue: Queue,
    engine: Engine,
    key: Memory | None,
    as_hex: bool,
    survey: Survey,
    out: Rows,
    chains: Device | None = None,
) -> None:
    """Hash the surveyed rows into dense rows, wherever each are. Long rows go to `chains`, if that is given."""
    rows, limit = survey.rows, 0 if are_few_and_long(out.count, survey.longest) else _TOO_LONG_FOR_A_LANE
    if survey.longest <= limit:
        return _in_lanes(queue, engine, key, as_hex, survey, out)
    starts, sizes = rows.bounds(queue)
    long = sizes > limit if limit else np.ones(rows.count, bool)
    if not are_few_and_long(int(long.sum()), survey.longest):
        return _in_lanes(queue, engine, key, as_hex, survey, out)
    if limit:
        valid = of_array(rows.present(queue) & ~long)
        if rows.data.device:
            valid, on_host = rows.data.device.keep(rows.count), valid
            queue.copy(valid, on_host)
        _in_lanes(queue, engine, key, as_hex, Survey(queue, replace(rows, valid=valid)), out)
    indices = np.flatnonzero(long).tolist()
    messages = [rows.data[int(starts[i]) :][: int(sizes[i])] for i in indices]
    for i, digest in zip(indices, _singly(chains or queue.device, engine, key, messages), strict=True):
        queue.write(out[i : i + 1].data, spelled([digest], as_hex))


def _in_lanes(queue: Queue, engine: Engine, key: Memory | None, as_hex: bool, survey: Survey, out: Rows) -> None:
    needs_no_scratch = engine.serial and not survey.uneven
    for batch in batches(queue, survey, [], [out], most_rows=1 << 26 if needs_no_scratch else 1 << 22):
        engine.rows(queue, batch, survey, key, as_hex)


def _singly(device: Device, engine: Engine, key: Memory | None, messages: list[Memory]) -> list[bytes]:
    digests = [b""] * len(messages)
    hash_one = partial(_hash_one, device, engine, key, messages, digests)
    if engine.serial and device.space is messages[0].device is None:
        in_parallel(hash_one, len(messages))
    else:
        for i in range(len(messages)):
            hash_one(i)
    return digests


def _hash_one(
    device: Device, engine: Engine, key: Memory | None, messages: list[Memory], digests: list[bytes], i: int
) -> None:
    with device.queue(messages[i]) as queue:
        digests[i] = engine.digest(queue, messages[i], key)
