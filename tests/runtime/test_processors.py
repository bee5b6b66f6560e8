import os

import pytest

from tailrace.runtime.processors import usable_cores

SERVICE = "system.slice/app.service"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        (f"0::/{SERVICE}", {f"{SERVICE}/cpu.max": "250000 100000", "system.slice/cpu.max": "max 100000"}, 3),
        (f"0::/{SERVICE}", {f"{SERVICE}/cpu.max": "800000 100000", "system.slice/cpu.max": "200000 100000"}, 2),
        ("0::/outside/the/container", {"cpu.max": "50000 100000"}, 1),
        ("3:cpuset:/\n2:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "400000", "cpu/a/cpu.cfs_period_us": "100000"}, 4),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_the_least_quota_of_the_groups_counts(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert usable_cores(str(tmp_path)) == cores
