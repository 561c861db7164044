"""The CPU and memory that the testbed's own processes use."""

import subprocess
import sys
import time
from collections.abc import Iterator

import psutil

from benchmarks.noop import NOOP, testbed_with_noop
from benchmarks.page import Section, table
from benchmarks.warm import CLIENTS, latencies_ms, port_of

IDLE_S = 20
SETTLED_MIN = 2
LOAD_MIN = 7
WAITING_SCRIPT = "import aiohttp.web, msgspec, uvloop, sys; sys.stdin.read()"
METHOD = f"""
    A supervisor, a scheduler and 4 invokers hold one idle container for {IDLE_S} s. Their baseline
    is one waiting Python process that has imported the scheduler's libraries. Then {CLIENTS}
    clients make warm calls for {LOAD_MIN} min, and the baseline is the scheduler itself after
    {SETTLED_MIN} min. It grows before that, while its buffer of records fills, and since a call
    that has queued stays in the heap of deadlines for the queue's timeout. Memory is resident.
"""


def measure() -> Iterator[str]:
    yield table(["", "Testbed", "Baseline"], [*_idle_rows(), _growth_row()])


def _idle_rows() -> list[list[str]]:
    with (
        subprocess.Popen([sys.executable, "-c", WAITING_SCRIPT], stdin=subprocess.PIPE) as waiting,
        testbed_with_noop() as client,
    ):
        client.invoke(NOOP.name)
        status = client.status()
        supervisor_pid = psutil.Process(status.scheduler.pid).ppid()
        pids = [supervisor_pid, status.scheduler.pid, *(invoker.pid for invoker in status.invokers)]
        ours = [psutil.Process(pid) for pid in pids]
        baseline = psutil.Process(waiting.pid)
        our_cpu, baseline_cpu = cores_used([ours, [baseline]], IDLE_S)
        largest_mb = max(_resident_mb(process) for process in ours)
        return [
            ["Idle CPU of all processes, of one core", f"{our_cpu:.1%}", f"{baseline_cpu:.1%}"],
            ["Largest idle process", f"{largest_mb:.0f} MB", f"{_resident_mb(baseline):.0f} MB"],
        ]


def _growth_row() -> list[str]:
    calls = 0
    resident = {}
    with testbed_with_noop() as client:
        scheduler = psutil.Process(client.status().scheduler.pid)
        began_at = time.monotonic()
        for minutes in (SETTLED_MIN, LOAD_MIN):
            while time.monotonic() < began_at + 60 * minutes:
                calls += len(latencies_ms(port_of(client), CLIENTS, seconds=1))
            resident[minutes] = f"{_resident_mb(scheduler):.1f} MB"
    return [f"The scheduler after {calls:,} calls", resident[LOAD_MIN], resident[SETTLED_MIN]]


def cores_used(groups: list[list[psutil.Process]], seconds: float) -> list[float]:
    """The mean number of cores that each group of processes keeps busy."""
    before_s = [_cpu_s(group) for group in groups]
    time.sleep(seconds)
    after_s = [_cpu_s(group) for group in groups]
    return [(after - before) / seconds for before, after in zip(before_s, after_s, strict=True)]


def _cpu_s(processes: list[psutil.Process]) -> float:
    times = [process.cpu_times() for process in processes]
    return sum(cpu.user + cpu.system for cpu in times)


def _resident_mb(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6


SECTION = Section("footprint", "CPU and memory", METHOD, "real", minutes=8, measure=measure)
