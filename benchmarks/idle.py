"""A testbed with nothing to do, beside a Python process that only imports its libraries."""

import subprocess
import sys
import time
from collections.abc import Iterator

import psutil

from benchmarks.finding import Finding
from benchmarks.noop import NOOP, testbed_with_noop
from testbed.invoker.engines import EngineSetup

IDLE_S = 20
WAITER = "import aiohttp.web, msgspec, uvloop, sys; sys.stdin.read()"


def measure(engine: EngineSetup) -> Iterator[Finding]:
    with (
        subprocess.Popen([sys.executable, "-c", WAITER], stdin=subprocess.PIPE) as waiter,
        testbed_with_noop(engine) as client,
    ):
        client.invoke(NOOP.name)
        status = client.status()
        pids = [status.scheduler.pid, *(invoker.pid for invoker in status.invokers)]
        sides = [[psutil.Process(pid) for pid in pids], [psutil.Process(waiter.pid)]]
        cpu, cpu_floor = cores_used(sides, IDLE_S)
        mb, mb_floor = (max(each.memory_info().rss for each in side) / 1e6 for side in sides)
    yield Finding("Idle CPU, all 5 processes", f"{cpu:.1%}", f"{cpu_floor:.1%}", "2%", cpu < 0.02)
    yield Finding("Largest process", f"{mb:.0f} MB", f"{mb_floor:.0f} MB", "80 MB", mb < 80)


def cores_used(groups: list[list[psutil.Process]], seconds: float) -> list[float]:
    before = [_cpu_s(group) for group in groups]
    time.sleep(seconds)
    return [(_cpu_s(it) - was) / seconds for it, was in zip(groups, before, strict=True)]


def _cpu_s(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)
