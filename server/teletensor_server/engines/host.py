"""What this machine, or the container around the server, allows."""

import math
import os
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


def _numbers(*files: Path) -> list[int]:
    """The numbers in the control group's files; none if it sets no limit there."""
    try:
        words = " ".join(file.read_text() for file in files).split()
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


def total_memory(cgroup: Path = CGROUP) -> int:
    physical: int = psutil.virtual_memory().total
    return min([physical, *_numbers(cgroup / "memory.max"), *_numbers(cgroup / "memory/memory.limit_in_bytes")])


def usable_cpus(cgroup: Path = CGROUP) -> int:
    """The libraries count the host's cores, and would thrash under a container's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    old = (cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us")
    quota = _numbers(cgroup / "cpu.max") or _numbers(*old)
    return min(cpus, math.ceil(quota[0] / quota[1])) if quota else cpus
