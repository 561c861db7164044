"""Warm calls, beside a path with the same hops and no scheduler."""

import asyncio
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import uvloop

from benchmarks import bare_path
from benchmarks.noop import NOOP, docker_engine, testbed_with_noop
from benchmarks.page import Section, table
from testbed.api.client import Client
from testbed.invoker.engines import EngineSetup
from testbed.system.child_process import ChildProcess
from testbed.util.percentiles import nearest_rank

CLIENTS = 8
ROUNDS = 9
ROUND_S = 2.0
WARM_UP_S = 4.0
POLICIES = ("adaptive", "cas")
REQUEST = (
    f"POST /v1/functions/{NOOP.name}/invoke HTTP/1.1\r\n"
    "Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"
).encode()
CONTENT_LENGTH = re.compile(rb"Content-Length: (\d+)")


METHOD = f"""
    Keep-alive clients on raw sockets call a function that does nothing. `adaptive` weighs each
    call, and `cas` does not, so the gap between the two is the policy's own cost. Each
    value is the median of {ROUNDS} rounds of {ROUND_S:.0f} s. The baseline,
    `benchmarks/bare_path.py`, has the same hops but no scheduler, and the two take turns. It reads
    HTTP with aiohttp, which the testbed skips for a plain call. It has one process where the
    testbed has four invokers. The clients share the cores with everything that they call.
"""


class WarmRound(NamedTuple):
    p50_ms: float  # with one client
    p99_ms: float
    calls_per_s: float  # with `CLIENTS` clients


def measure() -> Iterator[str]:
    rows = [[f"`{policy}`", *row] for policy in POLICIES for row in _measure_policy(policy)]
    yield table(["Policy", "Metric", "Testbed", "Baseline", "Ratio"], rows, text_columns=2)


def _measure_policy(policy: str) -> list[list[str]]:
    ours = []
    bare = []
    with testbed_with_noop(policy=policy) as client, _bare_path(docker_engine()) as bare_port:
        latencies_ms(port_of(client), CLIENTS, WARM_UP_S)
        latencies_ms(bare_port, CLIENTS, WARM_UP_S)
        for _ in range(ROUNDS):
            ours.append(warm_round(port_of(client)))
            bare.append(warm_round(bare_port))
    return rows_of(ours, bare)


def rows_of(rounds: list[WarmRound], baseline_rounds: list[WarmRound]) -> list[list[str]]:
    """For each metric: its median, the baseline's median, and their ratio."""
    rows = []
    for title, field, template in [
        ("Warm call, p50", "p50_ms", "{:.2f} ms"),
        ("Warm call, p99", "p99_ms", "{:.2f} ms"),
        (f"Calls a second, {CLIENTS} clients", "calls_per_s", "{:,.0f}"),
    ]:
        value = median(getattr(result, field) for result in rounds)
        baseline = median(getattr(result, field) for result in baseline_rounds)
        cells = [template.format(value), template.format(baseline), f"{value / baseline:.2f}"]
        rows.append([title, *cells])
    return rows


def port_of(client: Client) -> int:
    return int(client.url.rpartition(":")[2])


def warm_round(port: int) -> WarmRound:
    one_client = sorted(latencies_ms(port, 1, ROUND_S))
    calls_per_s = len(latencies_ms(port, CLIENTS, ROUND_S)) / ROUND_S
    return WarmRound(nearest_rank(one_client, 50), nearest_rank(one_client, 99), calls_per_s)


def latencies_ms(port: int, clients: int, seconds: float, request: bytes = REQUEST) -> list[float]:
    """Each client waits for its reply. Raw sockets leave the most CPU for the server."""
    latencies = []

    async def client(until: float) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (began := perf_counter()) < until:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            length = CONTENT_LENGTH.search(head)
            assert head.startswith(b"HTTP/1.1 200"), head
            assert length, head
            body = await reader.readexactly(int(length[1]))
            assert body == b"{}"
            latencies.append((perf_counter() - began) * 1e3)
        writer.close()

    async def all_clients() -> None:
        until = perf_counter() + seconds
        calls = asyncio.gather(*(client(until) for _ in range(clients)))
        await asyncio.wait_for(calls, seconds + 60)

    uvloop.run(all_clients())
    return latencies


@contextmanager
def _bare_path(engine: EngineSetup) -> Iterator[int]:
    with (
        TemporaryDirectory() as logs,
        socket.create_server(("127.0.0.1", 0)) as http,
        socket.create_server(("127.0.0.1", 0)) as rendezvous,
        socket.create_connection(rendezvous.getsockname()) as front_link,
        rendezvous.accept()[0] as back_link,
    ):
        front = bare_path.Settings(front_link.fileno(), http.fileno(), engine)
        back = bare_path.Settings(back_link.fileno(), None, engine)
        sockets = [http.fileno(), front_link.fileno(), back_link.fileno()]
        children = [
            ChildProcess(bare_path.__name__, name, settings, Path(logs, name), sockets)
            for name, settings in {"front": front, "back": back}.items()
        ]
        try:
            yield http.getsockname()[1]
        finally:
            for child in children:
                child.process.terminate()
                child.process.communicate()


SECTION = Section("warm", "Warm calls", METHOD, "real", minutes=3, measure=measure)
