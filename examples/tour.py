"""Hash the lines of a file, encrypt it and decrypt it on the best device, and check the results.

python examples/tour.py [FILE]
"""

import hashlib
import os
import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

import lanecrypt as lc

T = TypeVar("T")
CHECKED_LINES = 1_000_000
"""hashlib takes about a second for this many. Of a longer file, it checks an even sample."""


def best_device() -> tuple[str, str]:
    """The one that LANECRYPT_DEVICE names, or else a CUDA GPU, or else the CPU."""
    names = {device.id: device.name for device in lc.devices()}
    chosen = os.environ.get("LANECRYPT_DEVICE") or ("cuda:0" if "cuda:0" in names else "cpu")
    return chosen, names.get(chosen) or names.get(f"{chosen}:0", chosen)


def default_input() -> tuple[str, bytes]:
    """Real text that every machine has: the modules of Python's own library, end to end."""
    folder = Path(sysconfig.get_path("stdlib"))
    modules = [path for pattern in ("*.py", "*/*.py") for path in sorted(folder.glob(pattern))]
    return f"the modules in {folder}", b"".join(path.read_bytes() for path in modules if path.is_file())


def lines_of(data: bytes) -> lc.Ragged:
    """The lines with their endings, as rows that share the file's bytes."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    unfinished = [len(data)] if data and not data.endswith(b"\n") else []
    return lc.Ragged(data, np.concatenate([[0], ends, np.array(unfinished, np.int64)]))


def timed(label: str, call: Callable[[], T], size: int, lines: int | None = None) -> T:
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    per_line = "" if lines is None else f"{lines / seconds / 1e6:10.1f} M lines/s"
    print(f"{label:28}{size / seconds / 1e9:7.2f} GB/s{per_line}")
    return result


def warm(label: str, call: Callable[[], T], size: int, lines: int | None = None) -> T:
    """The first call compiles kernels or loads them from the cache, so the second is the one to time."""
    call()
    return timed(label, call, size, lines)


def tour(title: str, data: bytes) -> bool:
    (device, name), lines = best_device(), lines_of(data)
    print(f"{title}: {len(data):,} bytes in {len(lines):,} lines\non {device} ({name})\n")

    digests = warm(
        "SHA-256 of each line", lambda: lc.digest_rows(lines, "sha256", device=device), len(data), len(lines)
    )
    step = len(lines) // CHECKED_LINES + 1
    sample = [data[start:stop] for start, stop in zip(lines.offsets[:-1:step], lines.offsets[1::step], strict=True)]
    expected = timed(
        "  a loop over hashlib",
        lambda: [hashlib.sha256(line).digest() for line in sample],
        sum(map(len, sample)),
        len(sample),
    )

    key = lc.generate_key()
    sealed = warm("encrypt (AES-256-GCM)", lambda: lc.encrypt(data, key, device=device), len(data))
    opened = warm("decrypt and authenticate", lambda: lc.decrypt(sealed, key, device=device), len(data))

    verdicts = {
        f"{len(sample):,} digests equal hashlib's": digests[::step].tobytes() == b"".join(expected),
        "the decrypted bytes equal the input": opened == data,
        "a ciphertext with one bit changed is refused": is_refused(sealed, key, device),
    }
    print("", *(f"{'ok' if passed else 'FAILED':8}{claim}" for claim, passed in verdicts.items()), sep="\n")
    if device != "cpu":
        print("\nThese rates include crossing the bus. `lanecrypt bench` times data that is already on the GPU.")
    return all(verdicts.values())


def is_refused(sealed: bytes, key: bytes, device: str) -> bool:
    damaged = bytearray(sealed)
    damaged[-1] ^= 1
    try:
        lc.decrypt(damaged, key, device=device)
    except lc.AuthenticationError:
        return True
    return False


def main(arguments: list[str]) -> int | str:
    if len(arguments) > 1:
        return "usage: tour.py [FILE]"
    try:
        title, data = (arguments[0], Path(arguments[0]).read_bytes()) if arguments else default_input()
        return 0 if tour(title, data) else 1
    except (OSError, lc.Error) as error:
        return f"tour.py: {error}"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
