"""How large a burst, and how large a cluster, this machine can emulate."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.commands import (
    COMMAND,
    describe_validity,
    median_of,
    run_testbed,
    write_workload,
)
from benchmarks.noop import docker_engine
from benchmarks.page import Section, table
from testbed.api.client import Client
from testbed.invoker.engines.docker import DockerEngine
from testbed.local.processes import find_processes, stop_processes
from testbed.report.text.numbers import format_number
from testbed.results.folder import RUN_FILE, choose_folder, read_document
from testbed.results.summary import Summary
from testbed.scheduling.core.lifecycle import BUSY, IDLE
from testbed.system.child_process import DAEMON_MODULES, SUPERVISOR_MODULE

SEEDS = (1, 2, 3)
CONTAINERS_PER_INVOKER = 10
BURST_INVOKERS = 20
MANY_INVOKERS = 100
BURST_METRICS = {"cold_starts": "Cold starts", "wait_ms.p95": "p95 wait (ms)"}
POLL_S = 0.25
LEFTOVER_TIMEOUT_S = 20
GIB = 2**30

BURST_METHOD = f"""
    {BURST_INVOKERS * CONTAINERS_PER_INVOKER} calls arrive at one instant, on {BURST_INVOKERS}
    `hosts` invokers under `cas`. Each runs for 4 s, so each needs a container. Each value is the
    median of {len(SEEDS)} seeds.
"""
SIZE_METHOD = f"""
    `testbed up` starts {MANY_INVOKERS} `hosts` invokers, and a run then fills each with
    {CONTAINERS_PER_INVOKER} containers of a synthetic function, over 16 s. Times count from the
    start of `up`. Memory is the fall in what the machine has available, so it includes Docker and
    Locust.
    Each of three repeats ends in another way, and the processes and Docker containers that are
    left {LEFTOVER_TIMEOUT_S} s later are counted.
"""


def _one_burst(path: Path, invokers: int, spread: str, run: str) -> Path:
    size = invokers * CONTAINERS_PER_INVOKER
    burst = {"pattern": "bursts", "size": size, "spread": spread, "every": "1m", "duration": "30s"}
    return write_workload(
        path,
        cluster={"platform": "hosts", "invokers": invokers, "memory": "1280Mi"},
        policy="cas",
        functions=[{"name": "f", "memory": "128Mi", "init": "250ms", "run": run}],
        load=[{"function": "f", **burst}],
    )


def measure_burst() -> Iterator[str]:
    folder = choose_folder(None, "emulated-burst")
    workload = _one_burst(folder / "burst.yaml", BURST_INVOKERS, spread="0s", run="4s")

    def run(seed: int, *options: str) -> Summary:
        out = folder / f"seed{seed}{''.join(options)}"
        run_testbed("run", workload, f"--seed={seed}", *options, f"--out={out}", check=False)
        return read_document(out / RUN_FILE, Summary)

    emulated = [run(seed) for seed in SEEDS]
    simulated = [run(seed, "--sim") for seed in SEEDS]
    rows = [
        [title, *(format_number(median_of(runs, metric)) for runs in (emulated, simulated))]
        for metric, title in BURST_METRICS.items()
    ]
    yield table(["", "Emulated", "Simulated"], rows)
    yield describe_validity(emulated)


class LargeCluster(NamedTuple):
    up_s: float
    full_s: float
    up_gib: float
    full_gib: float
    leftovers: int


def measure_size() -> Iterator[str]:
    folder = choose_folder(None, "emulated-size")
    workload = _one_burst(folder / "large.yaml", MANY_INVOKERS, spread="16s", run="20s")
    endings = {
        "`down`": lambda _: run_testbed("down"),
        "SIGKILL to the supervisor": _kill_supervisor,
        "SIGKILL to every process, and any command": _kill_everything,
    }
    repeats = [
        _fill_and_end(workload, folder / str(number), ending)
        for number, ending in enumerate(endings.values())
    ]
    up_s, full_s, up_gib, full_gib, _ = map(median, zip(*repeats, strict=True))
    rows = [
        ["Every invoker is ready", f"{up_s:.1f}", f"{up_gib:.1f}"],
        ["Every container is ready", f"{full_s:.1f}", f"{full_gib:.1f}"],
    ]
    yield table(["Median", "After (s)", "Memory (GiB)"], rows)
    rows = [[name, str(repeat.leftovers)] for name, repeat in zip(endings, repeats, strict=True)]
    yield table(["After", "Left"], rows)
    runs = [read_document(path, Summary) for path in folder.glob(f"*/{RUN_FILE}")]
    yield describe_validity(runs)


def _fill_and_end(workload: Path, out: Path, end: Callable[[str], None]) -> LargeCluster:
    available = psutil.virtual_memory().available
    began = time.monotonic()

    def usage() -> tuple[float, float]:
        return time.monotonic() - began, (available - psutil.virtual_memory().available) / GIB

    run_testbed("up", workload, "--port=0")
    up_s, up_gib = usage()
    try:
        command = [*COMMAND, "run", str(workload), "--existing", f"--out={out}"]
        with (
            Client.from_environment() as client,
            subprocess.Popen(command, stdout=sys.stderr) as load,
        ):
            testbed_id = client.status().id
            while _ready_containers(client) < MANY_INVOKERS * CONTAINERS_PER_INVOKER:
                if load.poll() is not None:
                    raise RuntimeError("the run ended before the cluster was full")
                time.sleep(POLL_S)
            full_s, full_gib = usage()
        end(testbed_id)
        deadline = time.monotonic() + LEFTOVER_TIMEOUT_S
        while _count_leftovers(testbed_id) and time.monotonic() < deadline:
            time.sleep(POLL_S)
        return LargeCluster(up_s, full_s, up_gib, full_gib, _count_leftovers(testbed_id))
    finally:
        run_testbed("down")


def _ready_containers(client: Client) -> int:
    invokers = client.status().invokers
    phases = [container.state for invoker in invokers for container in invoker.containers]
    return sum(phase in (IDLE, BUSY) for phase in phases)


def _processes(testbed_id: str) -> list[psutil.Process]:
    return [process for module in DAEMON_MODULES for process in find_processes(module, testbed_id)]


def _kill_supervisor(testbed_id: str) -> None:
    [supervisor] = find_processes(SUPERVISOR_MODULE, testbed_id)
    supervisor.kill()


def _kill_everything(testbed_id: str) -> None:
    processes = _processes(testbed_id)
    for process in processes:
        process.suspend()
    for process in reversed(processes):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    stop_processes(processes)  # This waits for them to die.
    run_testbed("status", check=False)


def _count_leftovers(testbed_id: str) -> int:
    containers = DockerEngine(docker_engine(), testbed_id).containers()
    return len(containers) + len(_processes(testbed_id))


BURST = Section(
    "emulated-burst",
    "An emulated burst",
    BURST_METHOD,
    "emulated",
    minutes=1,
    measure=measure_burst,
)
SIZE = Section(
    "emulated-size",
    "A large emulated cluster",
    SIZE_METHOD,
    "emulated",
    minutes=3,
    measure=measure_size,
)
