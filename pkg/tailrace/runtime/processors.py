"""How many cores the process may use."""

import os
from math import ceil

# A container's quota and period, in cgroup 2 and in cgroup 1.
_QUOTA_FILES = (
    ("/sys/fs/cgroup/cpu.max",),
    ("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for paths in _QUOTA_FILES:
        if all(os.access(path, os.R_OK) for path in paths):
            quota, period = (word for path in paths for word in _words(path))
            if quota.isdigit():
                cores = min(cores, ceil(int(quota) / int(period)))
    return max(cores, 1)


def _words(path: str) -> list[bytes]:
    with open(path, "rb") as file:
        return file.read().split()
