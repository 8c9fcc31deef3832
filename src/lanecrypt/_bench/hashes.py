"""The cases for `digest` and `digest_rows`."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import lanecrypt as lc

from .._algorithms import HASHES
from .._runtime.threads import thread_count
from .job import KEY, MIB, Case, Job, Peer, Setting, samples
from .limit_kernels import STEPS
from .limits import LOGIC
from .plain import copies
from .rows import SHAPES, Table, ragged_offsets, row_of, table

_POLARS_HASH = {
    "md5": ("nchash", "md5"),
    "sha1": ("nchash", "sha1"),
    **{f"sha{bits}": ("chash", f"sha2_{bits}") for bits in (224, 256, 384, 512)},
    **{f"sha3-{bits}": ("chash", f"sha3_{bits}") for bits in (224, 256, 384, 512)},
    "hmac-sha256": ("chash", "hmac_sha256"),
    "blake3": ("chash", "blake3"),
}
_KECCAK_GATES = 24 * 180
"""On 32-bit halves, a round has 80 for theta, 48 for rho, 50 for chi and 2 for iota."""


def cases() -> Iterator[Case]:
    for name, engine in HASHES.items():
        yield Case(name, "one message", partial(_message, name), largest_on_gpu=16 * MIB if engine.serial else None)
        for shape, about in SHAPES.items():
            yield Case(f"{name}/{shape}", about, partial(_rows, name, shape))
        about = "a Polars or Arrow column of 10 to 40 characters a row, to hex"
        yield Case(f"{name}/column", about, partial(_column, name), largest=256 * MIB, host_only=True)
    yield Case("sha256/int64", "a Polars column of ids of 10 to 19 digits, to hex", _ids, 256 * MIB, host_only=True)
    yield Case("sha256/100", "100 such rows of an Arrow array, to hex", _hundred, largest=1, host_only=True)


class Reference:
    """Another implementation of a hash. Where none is installed, our own `hasher` on the CPU has to do."""

    def __init__(self, algorithm: str) -> None:
        self.key = KEY if HASHES[algorithm].keyed else None
        plain = algorithm.removeprefix("hmac-").replace("sha3-", "sha3_")
        self.digest: Any
        if self.key:
            self.name, self.digest = "hmac", lambda data: hmac.digest(KEY, data, plain)
        elif plain in hashlib.algorithms_guaranteed:
            new = getattr(hashlib, plain)
            self.name, self.digest = "hashlib", lambda data: new(data).digest()
        elif plain == "blake3" and find_spec("blake3"):
            from blake3 import blake3

            threads = thread_count()
            self.name = "blake3"
            self.digest = lambda data: blake3(data, max_threads=threads if len(data) >= MIB else 1).digest()
        else:
            self.name, self.digest = "lanecrypt's hasher on the CPU", partial(_in_pieces, plain)
        self.is_outside = not self.name.startswith("lanecrypt")


def _in_pieces(algorithm: str, data: Any) -> bytes:
    """Uneven pieces take another path through our code than one call does."""
    hasher = lc.hasher(algorithm, device="cpu")
    hasher.update(data[: len(data) // 3])
    hasher.update(data[len(data) // 3 :])
    return hasher.digest()


def _message(algorithm: str, setting: Setting) -> Job:
    reference, size, stock = Reference(algorithm), setting.size, setting.home.stock
    data, on_host = setting.home.noise(size), stock.noise(size).data

    def peer() -> Peer:
        # A hash that nobody else offers is shown beside the one that it was meant to replace.
        other = reference if reference.is_outside else Reference("sha256")
        threaded = other.name == "blake3" and size >= MIB
        part = on_host[: (256 if threaded else 64) * MIB]
        name = other.name if other is reference else "hashlib's SHA-256"
        return Peer(name, partial(other.digest, part), len(part), threads=thread_count() if threaded else 1)

    return Job(
        lambda: lc.digest(data, algorithm, key=reference.key, device=setting.device),
        lambda result: bool(result == stock.once((algorithm, size), partial(reference.digest, on_host))),
        reference.name,
        size,
        peers=[*copies(setting, size), peer],
    )


def _loop(reference: Reference, given: Table) -> Peer:
    messages, digest = given.first_few(), reference.digest
    return Peer(f"{reference.name} loop", lambda: list(map(digest, messages)), sum(map(len, messages)), len(messages))


def _keccak_gates(algorithm: str, setting: Setting, given: Table) -> Peer:
    """As many logic instructions as the rows' permutations need, and nothing else."""
    engine, offsets, turns = HASHES[algorithm], given.offsets, 64
    if isinstance(offsets, range):
        whole_blocks = given.count * (offsets.step // engine.block_size)
    else:
        whole_blocks = int((np.diff(offsets) // engine.block_size).sum())
    threads = -(-_KECCAK_GATES * (whole_blocks + given.count * (1 + engine.keyed)) // (turns * STEPS))
    queue = setting.cleanup.enter_context(setting.home.device.queue())
    call = partial(LOGIC.launch, queue, threads, 0, turns=turns, out=queue.scratch(4 * threads))
    return Peer("its gates alone", call, given.data.size, given.count, waits=True)


def _rows(algorithm: str, shape: str, setting: Setting) -> Job:
    reference, given, width = Reference(algorithm), table(setting, shape), HASHES[algorithm].digest_size
    out = setting.home.room(given.count, width)
    peers = copies(setting, given.data.size) + [partial(_loop, reference, given)] * reference.is_outside
    if "sha3-" in algorithm and "ptx" in setting.home.device.target.features:
        peers.append(partial(_keccak_gates, algorithm, setting, given))

    def is_right(result: Any) -> bool:
        indices = samples(given.count)
        return [row_of(result, i) for i in indices] == list(map(reference.digest, given.pick(indices)))

    return Job(
        lambda: lc.digest_rows(given.rows, algorithm, key=reference.key, out=out, device=setting.device),
        is_right,
        reference.name,
        given.data.size,
        given.count,
        peers,
    )


def text_column(setting: Setting) -> Table:
    try:
        import pyarrow as pa
    except ImportError:
        raise ImportError("a column needs pyarrow; pip install 'lanecrypt[columns]'") from None
    offsets = ragged_offsets(setting, "strings")
    text: Any = setting.home.stock.noise(int(offsets[-1])) & 63
    text += ord("0")
    column = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))
    return Table(column, text, offsets)


def _polars_hash(algorithm: str, given: Table) -> Peer:
    import polars
    import polars_hash

    space, function = _POLARS_HASH[algorithm]
    arguments = {"key": KEY.decode("latin-1")} if HASHES[algorithm].keyed else {}
    expression = getattr(getattr(polars_hash.col("text"), space), function)(**arguments)
    count = min(given.count, 2_000_000)
    # Only the streaming engine shares one column among its threads.
    query = given.rows.head(count).to_frame().lazy().cast(polars.String).select(expression)
    size, threads = int(given.offsets[count]), polars.thread_pool_size()
    return Peer("polars-hash", lambda: query.collect(engine="streaming"), size, count, threads)


def _column(algorithm: str, setting: Setting) -> Job:
    reference, given = Reference(algorithm), text_column(setting)
    if find_spec("polars"):
        import polars

        given = replace(given, rows=polars.Series("text", given.rows))
    peers = [partial(_polars_hash, algorithm, given)] * (algorithm in _POLARS_HASH)
    return _to_hex(algorithm, setting, given, *peers, *[partial(_loop, reference, given)] * reference.is_outside)


def _ids(setting: Setting) -> Job:
    import polars
    import pyarrow as pa

    ids = (10 ** np.random.default_rng(0).uniform(9, 18.9, setting.size // 15 + 1)).astype(np.int64)
    _, offsets, text = pa.array(ids).cast(pa.large_string()).buffers()
    ends = np.frombuffer(offsets, np.int64, len(ids) + 1)
    given = Table(polars.Series("text", ids), np.frombuffer(text, np.uint8, ends[-1]), ends)
    return _to_hex("sha256", setting, given, partial(_polars_hash, "sha256", given))


def _hundred(setting: Setting) -> Job:
    many = text_column(replace(setting, size=100 * 40))
    column, size = many.rows[:100].cast("string"), int(many.offsets[100])
    loop = Peer("hashlib loop", lambda: [hashlib.sha256(x.encode()).hexdigest() for x in column.to_pylist()], size, 100)
    return _to_hex("sha256", setting, Table(column, many.data[:size], many.offsets[:101]), lambda: loop)


def _to_hex(algorithm: str, setting: Setting, given: Table, *peers: Callable[[], Peer]) -> Job:
    reference = Reference(algorithm)

    def is_right(result: Any) -> bool:
        indices = samples(given.count)
        expected = [reference.digest(message).hex() for message in given.pick(indices)]
        return len(result) == given.count and [str(result[i]) for i in indices] == expected

    call = partial(lc.digest_rows, given.rows, algorithm, key=reference.key, hex=True, device=setting.device)
    return Job(call, is_right, reference.name, given.data.size, given.count, peers)
