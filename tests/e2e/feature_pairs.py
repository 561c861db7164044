"""Each protocol works with each feature, or is refused clearly. `make test-pairs` runs this file.

Every case runs on a local testbed, with stem cells, on a platform and under Compose.
"""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from testbed.api.client import Client
from testbed.functions.recipe import Recipe
from testbed.invoker.engines.docker import DockerEngine
from testbed.invoker.engines.docker_daemon import find_daemon
from testbed.invoker.images.build import ImageBuilder
from tests.conftest import lacking
from tests.e2e.test_compose import INSTALLED_COMMANDS, Compose
from tests.support.driver import Driver, containers_of, error_of, eventually, free_port

# Each of these waits until `meet` calls have begun in its container, and returns their number.
FUNCTIONS = Path(__file__).with_name("protocols")
PROTOCOLS = {
    "python": [FUNCTIONS / "plain.py"],
    "node": [FUNCTIONS / "plain.js"],
    "python-handler": [FUNCTIONS / "plain.py", "--handler", "plain.handler"],
    "node-handler": [FUNCTIONS / "plain.js", "--handler", "plain.handler"],
    "web-server": [FUNCTIONS, "--command", "python server.py"],
    "custom-runtime": [FUNCTIONS, "--protocol", "lambda"],
}
LOCAL_OPTIONS = {
    "local": [],
    "stem-cells": ["--stem-cells", 1],
    "platform": ["--platform", "hosts"],
}
WARM = {"warm", "resumed"}
NEVER = 10**6


@contextmanager
def serve_locally(cli, options):
    cli.up("--invokers", 2, *options)
    try:
        yield
    finally:
        cli.take_down()


@contextmanager
def serve_under_compose(cli, docker):
    if not INSTALLED_COMMANDS:
        lacking("Docker Compose is not installed")
    token = secrets.token_hex()
    port = free_port()
    cli.url = f"http://127.0.0.1:{port}"
    cli.client = Client(cli.url, token)
    cli.http.headers["Authorization"] = f"Bearer {token}"
    cli.environment |= {
        "TESTBED_URL": cli.url,
        "TESTBED_TOKEN": token,
        "TESTBED_BASE_IMAGE": DockerEngine.prepare(print).base,
        "TESTBED_PORT": str(port),
        "TESTBED_GATEWAY_PORT": str(free_port()),
    }
    compose = Compose(INSTALLED_COMMANDS[0], cli.environment, docker)
    try:
        compose("up", "--detach", "--build", "scheduler", "invoker")
        eventually(lambda: compose.count_healthy() == 3)
        yield
    finally:
        compose("down", "--volumes")


@pytest.fixture(scope="module", params=[*LOCAL_OPTIONS, "compose"])
def testbed(request, docker, tmp_path_factory):
    cli = Driver(tmp_path_factory.mktemp("pairs"))
    cli.kind = request.param
    if cli.kind == "compose":
        serving = serve_under_compose(cli, docker)
    else:
        serving = serve_locally(cli, LOCAL_OPTIONS[cli.kind])
    with serving:
        testbed_id = cli.client.status().id
        yield cli
    assert containers_of(docker, testbed_id) == []


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture(scope="module")
def node_base(docker):
    """Compose's invokers have no `node` to make a base from, and there may be no registry."""
    api, setup = find_daemon()
    with api:
        return ImageBuilder(api, setup.traits, Recipe("node"), {}, print).build().base


@pytest.fixture
def deploy(testbed, protocol, node_base):
    """Deploys the function `f`, and deletes it after the test."""

    def deploy_with(*flags, code=0):
        arguments = [*PROTOCOLS[protocol], "--network", "none", *flags]
        if testbed.kind == "compose" and protocol.startswith("node"):
            arguments += ["--image", node_base]
        return testbed("deploy", "f", *arguments, code=code)

    yield deploy_with
    if testbed.client.status().functions:
        testbed("delete", "f")
    eventually(lambda: not testbed.containers("f"))


def start_of_a_call(testbed):
    response = testbed.post("f", {"meet": 1})
    assert response.status_code == 200, response.text
    return response.headers["Testbed-Start"]


def invokers_of_containers(testbed):
    return sorted(
        invoker.name
        for invoker in testbed.client.status().invokers
        for container in invoker.containers
        if container.function == "f"
    )


def test_calls_share_a_container(testbed, deploy, protocol):
    flags = ["--concurrency", 3, "--max-containers", 1]
    if protocol == "custom-runtime":
        assert "one call at a time" in deploy(*flags, code=2).stderr
        return
    deploy(*flags)
    with ThreadPoolExecutor(3) as threads:
        responses = threads.map(testbed.post, ["f"] * 3, [{"meet": 3}] * 3)
        assert [response.json() for response in responses] == [3, 3, 3]


def test_only_the_first_call_waits_for_a_container(testbed, deploy):
    deploy()
    testbed.client.wait_for_launches()
    assert start_of_a_call(testbed) == ("prewarmed" if testbed.kind == "stem-cells" else "cold")
    assert start_of_a_call(testbed) in WARM


def test_a_minimum_is_spread_and_is_kept_after_its_containers_are_killed(testbed, deploy):
    rule = {
        "labelSelector": {"matchLabels": {"app": "f"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}}
    (testbed.folder / "apart.json").write_text(json.dumps({"affinity": apart}))
    every_invoker = sorted(invoker.name for invoker in testbed.client.status().invokers)

    deploy("--min-containers", 2, "--label", "app=f", "--scheduling", "apart.json")
    assert invokers_of_containers(testbed) == every_invoker
    assert start_of_a_call(testbed) == "warm"

    killed = {container.name for container in testbed.containers("f")}
    testbed("fault", "kill-containers", "--function", "f")
    eventually(lambda: len({each.name for each in testbed.containers("f", "idle")} - killed) == 2)
    assert invokers_of_containers(testbed) == every_invoker
    assert start_of_a_call(testbed) == "warm"


def test_a_call_fails_if_its_container_is_killed_and_the_next_works(testbed, deploy):
    deploy()
    with ThreadPoolExecutor(1) as threads:
        response = threads.submit(testbed.post, "f", {"meet": NEVER})
        eventually(lambda: testbed.containers("f", "busy"))
        testbed("fault", "kill-containers", "--function", "f")
        assert error_of(response.result()) == (502, "crashed")
    assert start_of_a_call(testbed) not in WARM


def test_a_call_times_out_and_the_next_works(testbed, deploy):
    deploy("--timeout", "2s")
    assert error_of(testbed.post("f", {"meet": NEVER})) == (504, "timeout")
    assert start_of_a_call(testbed) not in WARM


def test_a_container_keeps_its_state_when_the_scheduler_is_killed(testbed, deploy):
    deploy("--min-containers", 1)
    assert testbed.post("f", {"meet": 1}).json() == 1
    restarts = testbed.client.status().scheduler.restarts
    testbed("fault", "kill-scheduler")
    eventually(lambda: testbed.client.status().scheduler.restarts > restarts)
    assert testbed.post("f", {"meet": 1}).json() == 2


def test_a_minimum_leaves_a_drained_invoker(testbed, deploy):
    deploy("--min-containers", 1)
    [drained] = invokers_of_containers(testbed)
    testbed("drain", drained)
    eventually(lambda: testbed.containers("f", "idle"))
    assert drained not in invokers_of_containers(testbed)
    assert start_of_a_call(testbed) == "warm"
    testbed("uncordon", drained)
