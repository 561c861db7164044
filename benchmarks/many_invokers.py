"""One scheduler with 200 invokers, beside one with 4."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

import psutil

from benchmarks.footprint import cores_used
from benchmarks.noop import testbed_with_noop
from benchmarks.page import Section, table
from benchmarks.warm import (
    CLIENTS,
    WARM_UP_S,
    WarmRound,
    latencies_ms,
    port_of,
    rows_of,
    warm_round,
)
from testbed.api.client import Client

FEW = 4
MANY = 200
ROUNDS = 9
IDLE_S = 4.0
WAKE_S = 1.0
METHOD = f"""
    Every invoker is a real process, and all share the machine with the scheduler and the clients.
    The two testbeds take {ROUNDS} turns each, and the one that waits is frozen. Warm calls are
    timed as [above](#warm-calls). Invokers wake twice a second, which lengthens the tail when
    {MANY} share a few cores. This needs 10 GB of memory.
"""


class MeasuredTestbed:
    """A testbed's processes, and what was measured in each of its turns."""

    def __init__(self, client: Client) -> None:
        status = client.status()
        self._port = port_of(client)
        self._scheduler = psutil.Process(status.scheduler.pid)
        self._supervisor = psutil.Process(self._scheduler.ppid())
        self._invokers = [psutil.Process(invoker.pid) for invoker in status.invokers]
        self.warm_rounds: list[WarmRound] = []
        self.scheduler_cpu: list[float] = []
        self.invoker_cpu: list[float] = []

    def freeze(self) -> None:
        for process in (self._supervisor, self._scheduler, *self._invokers):
            process.suspend()

    def thaw(self) -> None:
        for process in (*self._invokers, self._scheduler, self._supervisor):
            process.resume()

    def take_turn(self) -> None:
        self.thaw()
        time.sleep(WAKE_S)
        scheduler_cpu, invokers_cpu = cores_used([[self._scheduler], self._invokers], IDLE_S)
        self.scheduler_cpu.append(scheduler_cpu)
        self.invoker_cpu.append(invokers_cpu / len(self._invokers))
        latencies_ms(self._port, CLIENTS, WAKE_S)  # This resumes any paused containers.
        self.warm_rounds.append(warm_round(self._port))
        self.freeze()


def measure() -> Iterator[str]:
    with _frozen_testbed(FEW) as small, _frozen_testbed(MANY) as large:
        for _ in range(ROUNDS):
            small.take_turn()
            large.take_turn()
    both = [large, small]
    rows = rows_of(large.warm_rounds, small.warm_rounds)
    scheduler_cpu = [f"{median(testbed.scheduler_cpu):.1%}" for testbed in both]
    invoker_cpu = [f"{median(testbed.invoker_cpu):.2%}" for testbed in both]
    rows.append(["Idle scheduler, of one core", *scheduler_cpu, ""])
    rows.append(["Each idle invoker", *invoker_cpu, ""])
    yield table(["", f"{MANY} invokers", f"{FEW} invokers", "Ratio"], rows)


@contextmanager
def _frozen_testbed(invokers: int) -> Iterator[MeasuredTestbed]:
    with testbed_with_noop(invokers=invokers) as client:
        latencies_ms(port_of(client), CLIENTS, WARM_UP_S)
        testbed = MeasuredTestbed(client)
        try:
            testbed.freeze()
            yield testbed
        finally:
            testbed.thaw()
        assert len(client.status().ready_invokers) == invokers


SECTION = Section("invokers", "Many invokers", METHOD, "real", minutes=6, measure=measure)
