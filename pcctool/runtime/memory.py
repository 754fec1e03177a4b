"""How much memory this process may have."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

_UNKNOWN = 1 << 40
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit() -> int:
    """Return, in bytes, the least of the machine's memory, the limits of its cgroups and `ulimit -v`."""
    if sys.platform == "win32":
        return _UNKNOWN
    import resource

    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_cgroup_limits()]
    return min(limits if address_space == resource.RLIM_INFINITY else [*limits, address_space])


def _cgroup_limits() -> Iterator[int]:
    """Yield the limit of the process's group and of each above it, under either version of cgroups."""
    try:
        lines = _OWN_CGROUPS.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, name = (_CGROUP_ROOT / "memory", "memory.limit_in_bytes") if controllers else (_CGROUP_ROOT, "memory.max")
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # not visible in this container, or "max"
                yield int((root / folder / name).read_text())
