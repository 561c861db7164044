"""The rate at which Locust's workers fall behind, and a run would be invalid."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from time import sleep
from typing import cast

from benchmarks.noop import NOOP, testbed_with_noop
from benchmarks.page import Section, table
from benchmarks.warm import CLIENTS, WARM_UP_S, latencies_ms, port_of
from testbed.api.endpoint import Endpoint
from testbed.loadgen.generator import ScheduleGenerator, Target
from testbed.loadgen.workers import Workers
from testbed.results.metrics import Distribution
from testbed.results.summary import lag_problems
from testbed.system.child_process import ChildProcess
from testbed.system.daemon import run_as_child
from testbed.workload.arrivals import Arrival

RATES = (250, 500, 750, 1000, 1500, 2000, 2500, 3000, 4000, 5000, 6000, 8000, 10_000, 15_000)
LENGTH_S = 5
TRIES = 3
TIMEOUT_S = 60
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


METHOD = f"""
    The rate of {LENGTH_S} s of Poisson arrivals rises in steps, until most of {TRIES} tries break
    the [bound on lag](experiments.md#when-a-run-is-valid). The senders share the cores with what
    they call.
"""


def measure() -> Iterator[str]:
    rows = []
    with _sink() as url:
        for workers in (1, 2):
            rates = _find_limit(Target(Endpoint(url, "none"), TIMEOUT_S), workers)
            rows.append(["A server that answers at once", str(workers), *rates])
    with testbed_with_noop() as client:
        latencies_ms(port_of(client), CLIENTS, WARM_UP_S)
        rates = _find_limit(Target(client.endpoint, TIMEOUT_S), workers=1)
        rows.append(["A testbed", "1", *rates])
    yield table(["Sending to", "Workers", "Keep up at", "Fall behind at"], rows)


def _find_limit(target: Target, workers: int) -> list[str]:
    """The last rate at which the workers kept up, and the first at which they did not."""
    highest = 0
    for rate in RATES:
        successes = sum(_keeps_up(target, workers, rate, seed) for seed in range(TRIES))
        if successes < TRIES / 2:
            return [f"{highest:,}/s", f"{rate:,}/s"]
        highest = rate
    return [f"{highest:,}/s", "-"]


def _keeps_up(target: Target, workers: int, rate: int, seed: int) -> bool:
    random = Random(seed)
    times = accumulate(random.expovariate(rate) for _ in range(rate * LENGTH_S))
    schedule = [Arrival(at_s, NOOP.name) for at_s in times]
    with (
        TemporaryDirectory() as folder,
        ScheduleGenerator(schedule, [], target, Workers(workers), Path(folder)) as generator,
    ):
        while generator.exit_code is None:
            sleep(0.2)
        samples = generator.read_result().samples
    lag_ms = Distribution.of(1e3 * (sample.lag_s or 0) for sample in samples)
    return len(samples) == len(schedule) and not lag_problems(lag_ms)


@contextmanager
def _sink() -> Iterator[str]:
    """A server that answers at once, so that what is measured is the sender."""
    with TemporaryDirectory() as logs, socket.create_server(("127.0.0.1", 0)) as http:
        child = ChildProcess(__name__, "sink", http.fileno(), Path(logs, "sink"), [http.fileno()])
        try:
            yield f"http://127.0.0.1:{http.getsockname()[1]}"
        finally:
            child.process.terminate()
            child.process.communicate()


class Sink(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._transport.write(REPLY * data.count(b"}"))  # Each request's body ends with one brace.


async def _serve(descriptor: int, stop: asyncio.Event) -> None:
    listener = socket.socket(fileno=descriptor)
    await asyncio.get_running_loop().create_server(Sink, sock=listener, backlog=4096)
    await stop.wait()


SECTION = Section("workers", "Locust workers", METHOD, "real", minutes=6, measure=measure)

if __name__ == "__main__":
    run_as_child(int, _serve)
