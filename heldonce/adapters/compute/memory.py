"""How much memory this process may use."""

import os
import resource
from contextlib import suppress
from pathlib import Path

# By the controllers that /proc/self/cgroup names: none in version 2.
_LIMIT_FILES = {
    "": "sys/fs/cgroup/{}/memory.max",
    "memory": "sys/fs/cgroup/memory/{}/memory.limit_in_bytes",
}


def memory_limit(root: Path = Path("/")) -> int:
    """Return the machine's memory, or the least limit of this process's control groups."""
    found = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers not in _LIMIT_FILES:
            continue
        # In a container the group's own folder is mounted as the top one.
        for each in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # no such file, or the word `max`
                place = _LIMIT_FILES[controllers].format(each)
                found.append(int((root / place).read_text()))
    return min(found)


def memory_to_fill() -> int:
    """Return that limit, or the one on this process's address space if it is lower."""
    own = (resource.getrlimit(each)[0] for each in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min(memory_limit(), *(each if each > 0 else 2**63 for each in own))
