"""How many cores the process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from math import ceil

# The files with the quota and the period, by the controller that a line of /proc/self/cgroup names: cgroup 2, and 1.
_QUOTA_FILES = {"": ("cpu.max",), "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}


def usable_cores(root: str = "/") -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for paths in _quota_files(root):
        with suppress(OSError):  # most groups have no quota
            quota, period = (word for path in paths for word in _read(path).split())
            if quota.isdigit():
                cores = min(cores, ceil(int(quota) / int(period)))
    return max(cores, 1)


def _quota_files(root: str) -> Iterator[list[str]]:
    """Those of the process's group and of all above it, any of which limits it. A container sees its own as the top."""
    groups = dict.fromkeys(_QUOTA_FILES, "")
    with suppress(OSError):
        for line in _read(os.path.join(root, "proc/self/cgroup")).splitlines():
            _, controllers, group = line.split(":", 2)
            groups.update(dict.fromkeys(groups.keys() & controllers.split(","), group))
    for controller, group in groups.items():
        steps = [step for step in group.split("/") if step]
        for depth in range(len(steps) + 1):
            folder = os.path.join(root, "sys/fs/cgroup", controller, *steps[:depth])
            yield [os.path.join(folder, name) for name in _QUOTA_FILES[controller]]


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())
