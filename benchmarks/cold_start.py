"""A function's first call: on a new container, on a stem cell, and after a redeploy."""

import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from docker import APIClient
from msgspec.structs import replace

from benchmarks.noop import NOOP, docker_engine, testbed_with_noop
from benchmarks.page import Section, table
from testbed.api.client import Client
from testbed.functions.package import NO_NETWORK, Package
from testbed.invoker.dockerd.client import connect
from testbed.invoker.engines.docker import DockerEngine, remove_container
from testbed.scheduling.core.outcomes import Start
from testbed.scheduling.core.specs import DEFAULT_NETWORK
from testbed.util.bundled import WORKLOADS

ROUNDS = 20
REST_S = 0.5  # lets the engine remove the last container, and replace a stem cell
METHOD = f"""
    Each time is a whole first call of a function that does nothing, as the median of {ROUNDS}. A
    bare launch is docker-py creating, attaching to and starting the same image with the same
    options, until the runtime's first byte. A redeploy is the whole `testbed deploy` of changed
    code that needs numpy, to 4 invokers.
"""


def measure() -> Iterator[str]:
    rows = [
        _cold_start_row(),
        _stem_cell_row(NO_NETWORK),
        _stem_cell_row(DEFAULT_NETWORK),
        ["Redeploy", "", f"{_redeploy_ms():,.0f} ms", "", ""],
    ]
    yield table(["", "Baseline", "Time", "Baseline's time", "Ratio"], rows, text_columns=2)


def _row(title: str, baseline: str, times_ms: list[float], baseline_ms: list[float]) -> list[str]:
    ratio = median(times_ms) / median(baseline_ms)
    cells = [f"{median(times_ms):,.0f} ms", f"{median(baseline_ms):,.0f} ms", f"{ratio:.2f}"]
    return [title, baseline, *cells]


def _cold_start_row() -> list[str]:
    engine = docker_engine()
    docker = DockerEngine(engine, secrets.token_hex(6))
    options = docker.container_options("bare", NOOP.container_spec)
    options["image"] = engine.image
    cold_ms = []
    bare_ms = []
    with connect(engine.endpoint, engine.api_version) as api, testbed_with_noop() as client:
        for _ in range(ROUNDS):
            cold_ms.append(first_call_ms(client, NOOP, Start.COLD))
            bare_ms.append(bare_launch_ms(api, options))
    return _row("Cold start, network `none`", "A bare launch", cold_ms, bare_ms)


def _stem_cell_row(network: str) -> list[str]:
    function = replace(NOOP, network=network)
    prewarmed_ms = []
    cold_ms = []
    with testbed_with_noop() as plain, testbed_with_noop(stem_cells=1) as with_stem_cells:
        for _ in range(ROUNDS):
            prewarmed_ms.append(first_call_ms(with_stem_cells, function, Start.PREWARMED))
            cold_ms.append(first_call_ms(plain, function, Start.COLD))
    return _row(f"Stem cell, network `{network}`", "A cold start", prewarmed_ms, cold_ms)


def first_call_ms(client: Client, function: Package, expected_start: Start) -> float:
    client.deploy(function)  # A redeploy removes the function's container.
    client.wait_for_launches()
    time.sleep(REST_S)
    began = time.perf_counter()
    call = client.invoke(function.name)
    elapsed_s = time.perf_counter() - began
    assert call.failure is None, call
    assert call.start == expected_start, call
    client.wait_for_launches()
    return elapsed_s * 1e3


def bare_launch_ms(api: APIClient, options: dict[str, Any]) -> float:
    time.sleep(REST_S)
    began = time.perf_counter()
    container = api.create_container(**options)["Id"]
    try:
        with api.attach_socket(container, {"stdin": 1, "stdout": 1, "stream": 1}) as stdio:
            api.start(container)
            first_byte = stdio.read(1)
            assert first_byte
            return (time.perf_counter() - began) * 1e3
    finally:
        remove_container(api, container)


def _redeploy_ms() -> float:
    with TemporaryDirectory() as scratch, testbed_with_noop() as client:
        folder = shutil.copytree(WORKLOADS / "functions" / "fit_line", Path(scratch, "code"))
        command = [sys.executable, "-m", "testbed", "deploy", "fit", str(folder)]
        environment = os.environ | {"TESTBED_URL": client.url, "TESTBED_TOKEN": client.token}
        times_s = []
        for revision in range(ROUNDS + 1):
            (folder / "main.py").write_text(f"import numpy\ndef main(params): return {revision}")
            began = time.perf_counter()
            subprocess.run(command, env=environment, check=True, capture_output=True)
            times_s.append(time.perf_counter() - began)
            call = client.invoke("fit")
            assert call.result == str(revision).encode()
    return median(times_s[1:]) * 1e3  # The first deploy installs numpy.


SECTION = Section("cold", "Cold starts", METHOD, "real", minutes=2, measure=measure)
