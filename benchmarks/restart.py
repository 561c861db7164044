"""How soon a killed scheduler answers again, and with how many of its containers."""

import time
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from benchmarks.noop import NOOP, testbed_with_noop
from benchmarks.page import Section, table
from benchmarks.warm import CLIENTS, latencies_ms, port_of
from testbed.api.client import Client
from testbed.api.link.liveness import TICK_S
from testbed.scheduler.state.history import RECORDS_KEPT
from testbed.scheduling.core.outcomes import COLD_STARTS

KILLS = 5
FUNCTIONS = 36
MEMORY = 64 * 2**20
KEEP_ALIVE_S = 600
POLL_S = 0.001
METHOD = f"""
    A local testbed has 4 invokers, and a container for each of {FUNCTIONS} functions. Its scheduler
    gets SIGKILL, and a call is sent as soon as the process has gone. The time runs from the signal
    to that call's answer. Each row has {KILLS} kills. Before the second, calls fill the history
    with the {RECORDS_KEPT:,} records that a new scheduler reads. The baseline is the first call of
    each function, which is a cold start, with the calls made one after another.
"""


class Restart(NamedTuple):
    answered_s: float
    is_warm: bool
    containers: int  # before the kill
    adopted: int


def measure() -> Iterator[str]:
    names = [f"f{number}" for number in range(FUNCTIONS)]
    with testbed_with_noop() as client:
        for name in names:
            client.deploy(replace(NOOP, name=name, memory=MEMORY, keep_alive_s=KEEP_ALIVE_S))
        cold_s = sum(client.invoke(name).latency_ms for name in names) / 1e3
        rows = [_row("Short", [_kill_and_call(client, name) for name in names[:KILLS]])]

        while client.status().scheduler.next_record < RECORDS_KEPT:
            latencies_ms(port_of(client), CLIENTS, seconds=1)
        client.delete(NOOP.name)
        rows.append(_row("Full", [_kill_and_call(client, name) for name in names[:KILLS]]))
    yield table(["History", "Median (s)", "Slowest (s)", "Warm calls", "Containers adopted"], rows)
    yield f"Baseline: starting the {FUNCTIONS} containers anew takes {cold_s:.1f} s."


def _kill_and_call(client: Client, function: str) -> Restart:
    time.sleep(2 * TICK_S)  # The history reaches the disk at a tick.
    before = _container_ids(client)
    scheduler = psutil.Process(client.status().scheduler.pid)
    killed_at = time.perf_counter()
    scheduler.kill()
    while scheduler.is_running():
        time.sleep(POLL_S)
    call = client.invoke(function)
    answered_s = time.perf_counter() - killed_at
    is_warm = call.failure is None and call.start not in COLD_STARTS
    return Restart(answered_s, is_warm, len(before), len(before & _container_ids(client)))


def _container_ids(client: Client) -> set[str]:
    return {
        container.id
        for invoker in client.status().invokers
        for container in invoker.containers
        if container.function != NOOP.name
    }


def _row(title: str, restarts: list[Restart]) -> list[str]:
    times_s = [restart.answered_s for restart in restarts]
    warm = sum(restart.is_warm for restart in restarts)
    adopted = sum(restart.adopted for restart in restarts)
    containers = sum(restart.containers for restart in restarts)
    return [
        title,
        f"{median(times_s):.2f}",
        f"{max(times_s):.2f}",
        f"{warm} of {len(restarts)}",
        f"{adopted} of {containers}",
    ]


SECTION = Section("restart", "A scheduler's restart", METHOD, "real", minutes=1, measure=measure)
