"""What the gateway and the relay add to a web server."""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

import psutil

from benchmarks.cold_start import ROUNDS as LAUNCHES
from benchmarks.cold_start import bare_launch_ms, first_call_ms
from benchmarks.noop import docker_engine, testbed_with_noop
from benchmarks.page import Section, table
from benchmarks.warm import REQUEST, ROUND_S, ROUNDS, latencies_ms, port_of
from testbed.api.client import Client
from testbed.functions.package import NO_NETWORK, Package
from testbed.functions.protocols import CallProtocol
from testbed.invoker.dockerd.client import connect
from testbed.invoker.engines.docker import DockerEngine
from testbed.scheduling.core.outcomes import Start

SERVER_SOURCE = """\
import os, socket
listener = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
print("listening", flush=True)
while True:
    connection, _ = listener.accept()
    while connection.recv(65536):
        connection.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\n{}")
"""
SERVER = Package(
    "server",
    {"server.py": SERVER_SOURCE.encode()},
    network=NO_NETWORK,
    protocol=CallProtocol.HTTP,
    command="python server.py",
)
GATEWAY_REQUEST = REQUEST.replace(b"/v1/functions/noop/invoke", b"/fn/server/")
METHOD = f"""
    The server is a Python loop on a raw socket, so that its own time hides nothing. Warm calls are
    timed as [above](#warm-calls), with one client, and the three paths take turns. Each launch is
    the median of {LAUNCHES}, and its baseline is docker-py starting the same image without the
    relay, until the first byte of output. Memory leaves out the files that the relay maps.
"""


def measure() -> Iterator[str]:
    with testbed_with_noop() as client:
        client.deploy(SERVER)
        rows = [_warm_row(client), *_launch_rows(client)]
        memory_mib = _relay_memory(client) / 2**20
    yield table(["", "Baseline", "Time", "Baseline's time", "Ratio"], rows, text_columns=2)
    yield f"The relay takes {memory_mib:.1f} MiB of its function's memory."


def _warm_row(client: Client) -> list[str]:
    gateway_port = int(client.status().gateway_url.rpartition(":")[2])
    added_ms = []
    own_route_ms = []
    with _server_outside() as server_port:
        for _ in range(ROUNDS + 1):
            through_gateway = median(latencies_ms(gateway_port, 1, ROUND_S, GATEWAY_REQUEST))
            added_ms.append(through_gateway - median(latencies_ms(server_port, 1, ROUND_S)))
            own_route_ms.append(median(latencies_ms(port_of(client), 1, ROUND_S)))
    title = "A warm call by the gateway, less the server's own time"
    return _row(title, "A warm call by testbed's route", added_ms[1:], own_route_ms[1:], digits=2)


def _launch_rows(client: Client) -> list[list[str]]:
    setup = docker_engine()
    engine = DockerEngine(setup, secrets.token_hex(6))
    relay = engine.container_options("bare", SERVER.container_spec)
    relay["image"] = engine.build(SERVER.recipe, print)
    echo = relay | {"entrypoint": ["echo"]}
    server = relay | {"entrypoint": ["python", "-c", SERVER_SOURCE], "environment": {"PORT": 8080}}
    relay_ms, echo_ms, cold_ms, server_ms = [], [], [], []
    with connect(setup.endpoint, setup.api_version) as api:
        for _ in range(LAUNCHES):
            relay_ms.append(bare_launch_ms(api, relay))
            echo_ms.append(bare_launch_ms(api, echo))
            cold_ms.append(first_call_ms(client, SERVER, Start.COLD))
            server_ms.append(bare_launch_ms(api, server))
    return [
        _row("Launching the relay", "Launching `echo`", relay_ms, echo_ms),
        _row("The server's whole first call", "Launching the server", cold_ms, server_ms),
    ]


def _row(
    title: str, baseline: str, times_ms: list[float], baseline_ms: list[float], digits: int = 0
) -> list[str]:
    cells = [f"{median(values):,.{digits}f} ms" for values in (times_ms, baseline_ms)]
    return [title, baseline, *cells, f"{median(times_ms) / median(baseline_ms):.2f}"]


def _relay_memory(client: Client) -> int:
    if sys.platform != "linux":
        raise OSError("only on Linux are a container's processes on this machine")
    containers = [each for invoker in client.status().invokers for each in invoker.containers]
    [container] = [each for each in containers if each.function == SERVER.name]
    setup = docker_engine()
    with connect(setup.endpoint, setup.api_version) as api:
        init = psutil.Process(api.inspect_container(container.id)["State"]["Pid"])
    [relay] = init.children()
    return sum(mapping.anonymous for mapping in relay.memory_maps())


@contextmanager
def _server_outside() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-c", SERVER_SOURCE]
    environment = os.environ | {"PORT": str(port)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        server.stdout.readline()
        try:
            yield port
        finally:
            server.kill()


SECTION = Section("web-servers", "Web servers", METHOD, "real", minutes=3, measure=measure)
