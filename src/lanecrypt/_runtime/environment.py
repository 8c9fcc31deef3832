"""What the process is given: its settings, and cores."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


_stored = cache(os.environ.encodekey)


def setting(name: str) -> str:
    """An environment variable, or "". Asking os.environ for an absent one takes as long as launching a kernel."""
    return os.environ[name] if _stored(name) in getattr(os.environ, "_data", ()) else ""


def usable_cores() -> int:
    """In a container, the process may be able to keep far fewer busy than it can see."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(visible, _quota() or visible)


@cache
def _quota() -> int | None:
    """The tightest limit on CPU time among the process's control groups and those above them, in whole cores."""
    limits = []
    for group, names in _groups():
        with suppress(OSError, ValueError):  # A group with no limit has no such file, or says "max" or -1.
            quota, period = map(int, " ".join((group / name).read_text() for name in names).split())
            limits.append(-(-quota // period))
    return min((limit for limit in limits if limit > 0), default=None)


def _groups() -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Each folder, with the files that hold its quota and period. A container may see its own group as the root."""
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
                yield from ((_GROUPS / controllers / folder, names) for folder in (own, *own.parents))
