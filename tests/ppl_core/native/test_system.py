import os
import sys
from pathlib import Path

import pytest

from ppl_core.native import system

GIB = 2**30
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A function that lays out /proc and /sys/fs/cgroup for a node of 64 cores and 500 GiB."""
    monkeypatch.setattr(system, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(system, "_CGROUP", tmp_path / "cgroup")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))

    def write(files):
        meminfo = f"MemTotal: {512 * 2**20} kB\nMemAvailable: {500 * 2**20} kB\n"
        for name, text in {"proc/meminfo": meminfo, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


V1 = "5:memory:/slurm/job\n4:cpu,cpuacct:/slurm/job\n1:name=systemd:/a:b"
LAYOUTS = {
    "no cgroups": ({}, 64, 500),
    "v2, unlimited": (
        {"proc/self/cgroup": "0::/", "cgroup/cpu.max": "max 100000", "cgroup/memory.max": "max"},
        64,
        500,
    ),
    "v2, limited by an ancestor": (
        {
            "proc/self/cgroup": "0::/job/step/task",
            "cgroup/job/step/task/cpu.max": "800000 100000",
            "cgroup/job/step/task/memory.max": "max",
            "cgroup/job/cpu.max": "150000 100000",
            "cgroup/job/memory.max": 4 * GIB,
            "cgroup/job/memory.current": 3 * GIB,
            "cgroup/job/memory.stat": f"anon {GIB}\ninactive_file {GIB}\nactive_file {GIB}",
        },
        2,
        3,
    ),
    "v1, unlimited": (
        {
            "proc/self/cgroup": V1,
            "cgroup/cpu/slurm/job/cpu.cfs_quota_us": -1,
            "cgroup/cpu/slurm/job/cpu.cfs_period_us": 100000,
            "cgroup/memory/slurm/job/memory.limit_in_bytes": 2**63 - 4096,
        },
        64,
        500,
    ),
    "v1, in a container that sees its group as the root": (
        {
            "proc/self/cgroup": V1,
            "cgroup/cpu/cpu.cfs_quota_us": 10000,
            "cgroup/cpu/cpu.cfs_period_us": 100000,
            "cgroup/memory/memory.limit_in_bytes": 4 * GIB,
            "cgroup/memory/memory.usage_in_bytes": 3 * GIB,
            "cgroup/memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {GIB}",
        },
        1,
        2,
    ),
}


@linux
@pytest.mark.parametrize("layout", LAYOUTS)
def test_limits_follow_the_cgroup(machine, layout):
    files, cores, gibibytes = LAYOUTS[layout]
    machine(files)
    assert (system.available_cores(), system.available_memory()) == (cores, gibibytes * GIB)


@linux
@pytest.mark.parametrize(("limit", "counter"), [("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")])
def test_memory_follows_the_ulimit(limit, counter):
    import resource

    kind, status = getattr(resource, limit), Path("/proc/self/status").read_text()
    used, before = 1024 * int(status.split(f"{counter}:")[1].split()[0]), resource.getrlimit(kind)
    try:
        resource.setrlimit(kind, (used + GIB // 4, before[1]))
        available, with_children = system.available_memory(), system.physical_memory_left()
    finally:
        resource.setrlimit(kind, before)
    assert GIB // 8 < available < GIB // 3 < with_children


@linux
def test_cores_follow_the_affinity():
    allowed = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {min(allowed)})
        assert system.available_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_this_machine_has_cores_and_memory():
    assert 1 <= system.available_cores() <= os.cpu_count()
    assert 2**20 < system.available_memory() < 2**50


@linux
def test_target_follows_the_instruction_set_and_not_the_clock(machine):
    def identity(flags, megahertz):
        machine({"proc/cpuinfo": f"processor\t: 0\ncpu MHz\t\t: {megahertz}\nflags\t\t: {flags}"})
        return system.target_identity.__wrapped__()

    assert identity("avx2", 800) == identity("avx2", 3000) != identity("avx2 avx512f", 3000)
