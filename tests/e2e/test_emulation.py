"""Live testbeds on a platform: real code in pooled Docker containers, with emulated launches."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from testbed.functions.package import Package
from testbed.functions.synthetic import synthetic_code
from testbed.local.processes import find_processes
from testbed.pool.container import STANDBY_RUNTIMES
from testbed.system.child_process import POOL_MODULE
from tests.support.driver import (
    alive,
    containers_of,
    error_of,
    eventually,
    rows_of,
    starts_counted,
)

MIB = 2**20
CLUSTER = "cluster: {platform: hosts, invokers: 2, launch: 100ms, pause_after: 300ms}\npolicy: cas"

# Each leaves a file and a process behind, and tells what it found of an earlier container's.
PYTHON = """
import os, subprocess
calls = 0
def main(params):
    global calls
    calls += 1
    if "allocate" in params:
        return len(b"x" * params["allocate"])
    found = subprocess.getoutput(params["look"])
    subprocess.run(params["litter"], shell=True)
    print("heard")
    return {"calls": calls, "found": found, "echo": params.get("echo")}
"""
NODE = """
const { execSync } = require("node:child_process");
let calls = 0;
exports.main = (params) => {
  calls += 1;
  if (params.allocate) return Buffer.alloc(params.allocate, 1).length;
  const found = execSync(params.look, { encoding: "utf8" }).trim();
  execSync(params.litter, { stdio: "ignore" });
  console.log("heard");
  return { calls, found, echo: params.echo ?? null };
};
"""
FILES = {"python": {"main.py": PYTHON.encode()}, "node": {"main.js": NODE.encode()}}
LITTER = {
    "look": "ls /tmp /dev/shm | grep litter; cat /proc/*/comm 2>/dev/null | grep sleep; true",
    "litter": "touch /tmp/litter /dev/shm/litter; setsid sleep 600 >/dev/null 2>&1 &",
}
BURST = """
cluster: {platform: hosts, invokers: 3, memory: 512Mi, launch: 400ms, stem_cells: 1}
policy: cas
functions:
  - {name: waits, memory: 64Mi, init: 50ms, run: 100ms}
  - {name: computes, memory: 64Mi, compute: 100ms}
  - {name: own, memory: 64Mi, code: f.py, init: 10ms, run: 1ms, network: none, max_containers: 2}
load:
  - {function: waits, pattern: bursts, size: 12, every: 1m, duration: 1s}
  - {function: computes, pattern: bursts, size: 4, every: 1m, duration: 1s}
  - {function: own, pattern: bursts, size: 4, every: 1m, duration: 1s}
"""


@pytest.fixture(scope="module")
def testbed(module_cli):
    (module_cli.folder / "cluster.yaml").write_text(CLUSTER)
    assert "with emulated launches" in module_cli.up("cluster.yaml").stdout
    return module_cli


def pooled(testbed, docker, function):
    containers = containers_of(docker, testbed.home.testbed_id())
    return {entry["Id"] for entry in containers if entry["Labels"]["testbed.function"] == function}


@pytest.mark.parametrize("language", FILES)
def test_each_launch_is_a_fresh_process_in_a_container_that_is_kept(testbed, docker, language):
    testbed.client.deploy(Package(language, FILES[language], memory=96 * MIB, network="none"))
    kept = pooled(testbed, docker, language)
    assert len(kept) == 2
    assert docker.inspect_container(min(kept))["HostConfig"]["Memory"] == 96 * MIB

    used = []
    for _ in range(3):  # One of the two containers must serve again.
        cold = testbed.post(language, LITTER | {"echo": "é" * 300_000})
        assert cold.json() == {"calls": 1, "found": "", "echo": "é" * 300_000}
        assert float(re.search(r"launch;dur=([\d.]+)", cold.headers["Server-Timing"])[1]) > 50
        assert cold.headers["Testbed-Launches"] == "emulated"
        [container] = eventually(lambda: testbed.containers(language, "paused"))
        used.append(container.id)
        resumed = testbed.post(language, LITTER)
        assert resumed.json()["calls"] == 2
        assert resumed.json()["found"].split() == ["litter", "litter", "sleep"]
        testbed.client.make_cold(language)
    assert set(used) <= kept == pooled(testbed, docker, language)
    assert "heard" in testbed.client.logs(language).entries[0].text

    assert error_of(testbed.post(language, {"allocate": 256 * MIB})) == (502, "out_of_memory")
    assert testbed.post(language, {"allocate": 5}).json() == 5
    testbed.client.delete(language)
    eventually(lambda: not pooled(testbed, docker, language))


def test_a_pool_that_runs_pool_misses_for_real_and_says_so(testbed):
    sleeps = "import time\ndef main(_): time.sleep(600)"
    testbed.deploy("many", sleeps, memory=32 * MIB)
    with ThreadPoolExecutor(5) as callers:
        for _ in range(5):
            callers.submit(testbed.post, "many")
        eventually(lambda: len(testbed.containers("many", "busy")) == 5)
        assert len({container.id for container in testbed.containers("many")}) == 5
        testbed("fault", "kill-containers", "--function", "many")
    assert testbed.client.status().emulation.pool_misses > 0
    testbed.client.delete("many")


def test_a_synthetic_function_takes_a_runtime_on_standby_which_is_then_replaced(testbed, docker):
    testbed.client.deploy(Package("synthetic", synthetic_code(0, 0), network="none"))
    shared = pooled(testbed, docker, "")

    def runtimes():
        """The pids of the launchers' children. Docker's init starts each launcher."""
        processes = [row for container in shared for row in docker.top(container)["Processes"]]
        launchers = {row[1] for row in processes if "launcher.py" in row[-1]}
        parents = {row[2] for row in processes}
        return launchers - parents

    on_standby = STANDBY_RUNTIMES * len(shared)
    eventually(lambda: len(runtimes()) == on_standby)
    before = runtimes()
    assert testbed.post("synthetic").json() == {}
    eventually(lambda: len(runtimes()) == on_standby + 1)

    # The runtime that served the call is the one that a removal kills.
    testbed.client.make_cold("synthetic")
    eventually(lambda: len(runtimes()) == on_standby)
    assert len(before - runtimes()) == 1
    testbed.client.delete("synthetic")


def test_a_killed_invokers_runtimes_die_and_a_killed_docker_container_is_replaced(testbed, docker):
    testbed.deploy("survivor", "def main(_): return 'fine'")
    testbed.post("survivor")
    [container] = testbed.containers("survivor")
    idle_processes = len(docker.top(container.id)["Processes"]) - 1
    for invoker in testbed.processes()[1:]:
        invoker.kill()
    eventually(lambda: len(docker.top(container.id)["Processes"]) == idle_processes)
    eventually(lambda: testbed.post("survivor").is_success)

    [container] = testbed.containers("survivor")
    docker.kill(container.id)
    eventually(lambda: not testbed.containers("survivor"))
    assert testbed.post("survivor").json() == "fine"
    eventually(lambda: container.id not in pooled(testbed, docker, "survivor"))


def test_a_launch_that_docker_refuses_fails_its_call_with_the_cause(testbed):
    testbed.deploy("stranded", "def main(_): ...", network="no-such-network")
    response = testbed.post("stranded")
    assert error_of(response) == (502, "init_failed")
    assert "no-such-network" in response.text
    testbed.client.delete("stranded")


def test_a_run_on_the_testbed_that_is_up_takes_its_platform(testbed):
    (testbed.folder / "one.yaml").write_text(
        "functions: [{name: f}]\nload: [{function: f, pattern: periodic, every: 1s, duration: 1s}]"
    )
    refusal = testbed("run", "one.yaml", "--existing", "--platform", "pods", code=2)
    assert "is on the platform hosts, not pods" in refusal.stderr
    summary = testbed.json("run", "one.yaml", "--existing", "--out", "existing")
    assert (summary["platform"], summary["launches"]) == ("hosts", "emulated")
    assert "launch: 100ms" in (testbed.folder / "existing/workload.yaml").read_text()


def test_a_runtime_and_the_pool_outlive_a_killed_scheduler(testbed, docker):
    testbed.deploy("counter", PYTHON)
    nothing = {"look": "true", "litter": "true"}
    assert testbed.post("counter", nothing).json()["calls"] == 1
    kept = pooled(testbed, docker, "counter")
    testbed.kill_scheduler()
    assert testbed.post("counter", nothing).json()["calls"] == 2
    assert kept <= pooled(testbed, docker, "counter")


def test_nothing_is_left_when_the_supervisor_is_killed(testbed, docker):
    testbed_id = testbed.home.testbed_id()
    processes = [*testbed.processes(), *find_processes(POOL_MODULE, testbed_id)]
    testbed.supervisor().kill()
    eventually(lambda: not alive(processes))
    assert containers_of(docker, testbed_id) == []


def test_a_run_has_many_emulated_containers_in_a_few_of_dockers(cli, docker, workload_file):
    workload = workload_file(BURST, f_py="def main(params): ...")
    with starts_counted(docker) as starts:
        summary = cli.json("run", workload, "--out", "out")
    testbed_id = summary["provenance"]["testbed_id"]
    assert (summary["engine"], summary["launches"]) == ("docker", "emulated")
    assert summary["requests"] == {"scheduled": 20, "ok": 20, "failed": 0}
    assert summary["emulation"]["pool_misses"] == 0
    assert summary["emulation"]["docker_containers"] == starts[testbed_id]
    assert summary["containers_created"] > starts[testbed_id]
    assert containers_of(docker, testbed_id) == []

    rows = rows_of(cli.folder / "out")
    assert {"cold", "prewarmed"} <= {row["start"] for row in rows}
    assert min(float(row["run_ms"]) for row in rows if row["function"] == "computes") >= 99
    assert json.loads((cli.folder / "out/costs.json").read_text())["launch"]["ms"] == 400
    assert "emulated launches" in (cli.folder / "out/report.html").read_text()
