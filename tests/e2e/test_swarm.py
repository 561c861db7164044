"""stack.yaml, and then TLS, on three private daemons that share no network and no image."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from testbed.invoker.engines.docker import DockerEngine
from tests.support.driver import (
    GATED,
    Driver,
    containers_of,
    eventually,
    open_gate,
    rows_of,
    summary_of,
)
from tests.support.engines import Network, PrivateDaemon
from tests.support.services import kill_scheduler_in
from tests.support.wheels import write_wheel

CHECKOUT = Path(__file__).parents[2]
GREETER = """
import time, greeting

def main(params):
    print(greeting.WORD)
    time.sleep(0.5)
"""
# The one call of `gate` keeps the run going until the test has cut a node off.
WORKLOAD = """
functions:
  - {name: greeter, code: greeter, memory: 128Mi, network: none}
  - name: gate
    code: gate.py
    memory: 64Mi
    network: none
    timeout: 10m
    scheduling: {nodeSelector: {kubernetes.io/hostname: MANAGER}}
load:
  - {function: gate, pattern: periodic, every: 1s, duration: 1s}
  - {function: greeter, pattern: bursts, size: 9, spread: 200ms, every: 1s, duration: 15s}
"""
GREETER_CALLS = 9 * 15
GREETERS_PER_INVOKER = 3
INVOKER_MEMORY = f"{GREETERS_PER_INVOKER * 128 + 64}Mi"
STATUS_PAUSE_S = 1.5  # Running `testbed status` over and over would take a whole core.
CLOCK_A_DAY_AHEAD = ["unshare", "--time", "--monotonic=86400", "--fork"]


def docker_command(*arguments, **options):
    command = ["docker", *map(str, arguments)]
    return subprocess.check_output(command, text=True, **options)


def docker_on(node, *arguments, **options):
    return docker_command(f"--host={node.endpoint}", *arguments, **options)


@pytest.fixture
def swarm(root, docker):
    """The network of a swarm of three nodes, of which the first is the manager."""
    with ExitStack() as stack:
        nodes = [stack.enter_context(PrivateDaemon()) for _ in range(3)]
        network = stack.enter_context(Network(nodes))
        manager, *workers = nodes
        address = network.addresses[manager]
        docker_on(manager, "swarm", "init", "--advertise-addr", address)
        join_token = docker_on(manager, "swarm", "join-token", "--quiet", "worker").strip()
        for node in workers:
            docker_on(node, "swarm", "join", "--token", join_token, address)
        yield network
        for node in reversed(nodes):  # or each daemon would wait for its peers as it stops
            docker_on(node, "swarm", "leave", "--force")


@pytest.fixture
def index_url(swarm, tmp_path):
    """A package index on the manager's host, with one package."""
    manager, address = next(iter(swarm.addresses.items()))
    write_wheel(tmp_path / "index/greeting", "greeting", "WORD = 'hello'")
    command = [*manager.enter, sys.executable, "-m", "http.server", "--bind", address, "8000"]
    with subprocess.Popen(command, cwd=tmp_path / "index", stderr=subprocess.DEVNULL) as server:
        yield f"http://{address}:8000"
        server.terminate()


def load_images(nodes, base, folder):
    """Builds the services' image, and gives it and the base to each node, with no registry."""
    build_arguments = [f"--build-arg=BASE={base}", "--build-arg=PIP_INDEX_URL"]
    docker_command("build", "--quiet", *build_arguments, "--tag=testbed-services", CHECKOUT)
    archive = folder / "images.tar"
    docker_command("save", "--output", archive, "testbed-services", base)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda node: docker_on(node, "load", "--input", archive), nodes))
    archive.unlink()


def deploy_stack(manager, settings, *files):
    options = [f"--compose-file={CHECKOUT / file}" for file in files]
    command = ["stack", "deploy", "--resolve-image=never", *options, "testbed"]
    docker_on(manager, *command, env=os.environ | settings)


def write_workload(folder, manager):
    (folder / "greeter").mkdir()
    (folder / "greeter/main.py").write_text(GREETER)
    (folder / "greeter/requirements.txt").write_text("greeting")
    (folder / "gate.py").write_text(GATED)
    (folder / "w.yaml").write_text(WORKLOAD.replace("MANAGER", manager.name))


def cli_on(node, cli, prefix=()):
    """The `testbed` command, run on the node's host."""
    driver = Driver(cli.folder)
    driver.environment = cli.environment
    driver.command = [*node.enter, *prefix, *cli.command]
    return driver


def ready_invokers(cli):
    """The status of each ready invoker, by name. There are none until the scheduler answers."""
    time.sleep(STATUS_PAUSE_S)
    printed, _ = cli.spawn("status", "--json").communicate()
    if not printed:
        return {}
    invokers = json.loads(printed)["invokers"]
    return {invoker["name"]: invoker for invoker in invokers if invoker["state"] == "ready"}


def invokers_with_several_greeters(cli):
    names = set()
    for name, invoker in ready_invokers(cli).items():
        started = [
            container
            for container in invoker["containers"]
            if container["function"] == "greeter"
            and container["state"] in {"busy", "idle", "paused"}
        ]
        if len(started) > 1:
            names.add(name)
    return names


def assert_only_the_lost_nodes_calls_failed(folder, names, lost_name):
    rows = [row for row in rows_of(folder) if row["function"] == "greeter"]
    assert len(rows) == GREETER_CALLS
    assert len({row["id"] for row in rows}) == GREETER_CALLS
    outcomes = Counter(row["outcome"] for row in rows)
    assert outcomes.keys() <= {"ok", "invoker_lost"}
    assert outcomes["invoker_lost"] <= GREETERS_PER_INVOKER
    assert {row["invoker"] for row in rows if row["outcome"] == "ok"} == names
    assert {row["invoker"] for row in rows if row["outcome"] != "ok"} <= {lost_name}
    greetings = (folder / "functions.log").read_text().count("hello")
    assert outcomes["ok"] <= greetings <= GREETER_CALLS


def assert_containers_outlive_a_kill(cli, manager, names, with_supervisor):
    cli("invoke", "greeter")
    before = cli.json("status")["scheduler"]
    service = {"label": "com.docker.swarm.service.name=testbed_scheduler"}
    [container] = manager.api.containers(filters=service)
    kill_scheduler_in(manager.api, container, before["pid"], with_supervisor)
    eventually(lambda: ready_invokers(cli).keys() == names)
    assert cli.json("status")["scheduler"]["restarts"] == before["restarts"] + 1
    assert re.search("warm|resumed", cli("invoke", "greeter").stderr)


def test_a_burst_spreads_over_three_hosts_and_outlasts_the_loss_of_one(cli, swarm, index_url):
    nodes = list(swarm.addresses)
    manager, second, third = nodes
    names = {node.name for node in nodes}
    address = swarm.addresses[manager]
    base = DockerEngine.prepare(print).base
    load_images(nodes, base, cli.folder)

    credentials = cli.folder / "credentials"
    token_file = cli.folder / "old-token"
    token_file.write_text(secrets.token_hex(32) + "\n")
    settings = {
        "TESTBED_BASE_IMAGE": base,
        "TESTBED_DOCKER_SOCKET": "/mnt/docker.sock",
        "TESTBED_INVOKER_MEMORY": INVOKER_MEMORY,
        "TESTBED_POLICY": "cas",
        "TESTBED_TOKEN_FILE": str(token_file),
        "TESTBED_ADVERTISE": address,
        "TESTBED_CREDENTIALS": str(credentials),
        "PIP_INDEX_URL": index_url,
        "PIP_TRUSTED_HOST": address,
    }
    deploy_stack(manager, settings, "stack.yaml")
    manager_cli = cli_on(manager, cli)
    cli.environment["TESTBED_URL"] = f"http://{address}:8640"
    cli.environment["TESTBED_TOKEN_FILE"] = str(token_file)
    eventually(lambda: ready_invokers(manager_cli).keys() == names)
    assert "unencrypted" in cli_on(second, cli)("status").stderr

    # TLS is added to the running stack, as docs/deployment.md says.
    credentials.mkdir()
    shutil.copy(token_file, credentials / "token")
    del cli.environment["TESTBED_URL"], cli.environment["TESTBED_TOKEN_FILE"]
    cli("credentials", credentials, "--advertise", address)
    deploy_stack(manager, settings, "stack.yaml", "stack.tls.yaml")
    cli.environment["TESTBED_JOIN_FILE"] = str(credentials / "join-token")
    eventually(lambda: ready_invokers(manager_cli).keys() == names)
    status = manager_cli.json("status")
    assert len({invoker["engine"]["id"] for invoker in status["invokers"]}) == 3
    assert status["gateway_url"] == f"https://{address}:8650"
    shown = docker_on(manager, "service", "inspect", "testbed_scheduler", "testbed_invoker")
    shown += docker_on(manager, "service", "logs", "testbed_scheduler", stderr=subprocess.STDOUT)
    assert "The join token" in shown
    for secret in ("token", "join-token"):
        assert (credentials / secret).read_text().strip() not in shown

    write_workload(cli.folder, manager)
    options = ["--existing", "--workers=2", f"--listen={address}", "--out=out"]
    run = manager_cli.spawn("run", "w.yaml", *options)
    workers = [
        manager_cli.spawn("worker", address),
        cli_on(second, cli, CLOCK_A_DAY_AHEAD).spawn("worker", address),
    ]
    try:
        eventually(lambda: invokers_with_several_greeters(manager_cli) == names)
        swarm.unplug(third)
        eventually(lambda: ready_invokers(manager_cli).keys() == names - {third.name})
        swarm.plug_in(third)
        eventually(lambda: ready_invokers(manager_cli).keys() == names)
        for container in manager.api.containers(filters={"label": "testbed.function=gate"}):
            open_gate(manager.api, container["Id"])
        printed = "".join(run.communicate())
        assert [worker.wait() for worker in workers] == [0, 0]
    finally:
        for process in (run, *workers):
            process.terminate()
            process.communicate()

    summary = summary_of(cli.folder / "out")
    assert summary["problems"] == [f"{third.name} was lost"], printed
    assert len(summary["provenance"]["other_engines"]) == 2
    assert summary["lag_ms"]["max"] < 60_000, "a worker's clock must not show as lag"
    assert_only_the_lost_nodes_calls_failed(cli.folder / "out", names, third.name)

    assert_containers_outlive_a_kill(manager_cli, manager, names, with_supervisor=False)
    assert_containers_outlive_a_kill(manager_cli, manager, names, with_supervisor=True)

    docker_on(manager, "stack", "rm", "testbed")
    eventually(lambda: not any(containers_of(node.api, status["id"]) for node in nodes))
