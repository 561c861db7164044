"""A Docker daemon that is slow, hangs, restarts or is forbidden."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testbed.invoker.engines.docker_daemon import find_daemon
from tests.support.driver import SLEEPER, TIMEOUT_S, containers_of, error_of, eventually
from tests.support.engines import PrivateDaemon, Proxy


@pytest.fixture
def proxy(docker, tmp_path_factory):
    _, engine = find_daemon()
    path = tmp_path_factory.mktemp("p") / "sock"  # a socket's path must be short
    with Proxy(path, engine.endpoint.url) as proxy:
        yield proxy


def test_a_slow_create_holds_up_no_other_call(proxy, cli, workload_file):
    cluster = workload_file("cluster: {invokers: 1, pause_after: 1h}")
    cli.up(cluster, "--policy", "cas", DOCKER_HOST=proxy.endpoint)
    cli.deploy("warm", SLEEPER)
    cli.deploy("slow", SLEEPER)
    cli.post("warm")

    gate = proxy.hold_next_create()
    with ThreadPoolExecutor() as callers:
        slow_call = callers.submit(cli.post, "slow")
        assert proxy.is_holding.wait(TIMEOUT_S)
        assert cli.post("warm").headers["Testbed-Start"] == "warm"
        assert not slow_call.done()
        gate.set()
        assert slow_call.result().headers["Testbed-Start"] == "cold"


def test_a_create_that_hangs_times_out_and_its_late_container_is_removed(
    proxy, cli, docker, workload_file
):
    cluster = workload_file("cluster: {invokers: 1, launch_timeout: 6s}")
    cli.up(cluster, "--policy", "cas", DOCKER_HOST=proxy.endpoint)
    cli.deploy("warm", SLEEPER)
    cli.deploy("hung", SLEEPER)
    # On a busy machine an ordinary launch can time out too, so these calls are retried.
    eventually(lambda: cli.post("warm").is_success)
    [function] = [function for function in cli.client.status().functions if function.name == "warm"]

    gate = proxy.hold_next_create()
    assert error_of(cli.post("hung")) == (502, "init_failed")
    eventually(lambda: cli.client.status().invokers[0].reserved == function.memory)
    assert cli.post("warm").headers["Testbed-Start"] != "cold", "the invoker's heartbeats went on"

    gate.set()
    assert proxy.has_let_through.wait(TIMEOUT_S)
    eventually(lambda: cli.post("hung").is_success)
    eventually(lambda: cli.agrees_with(docker))
    assert len(containers_of(docker, cli.home.testbed_id())) == 2


def test_after_the_daemon_restarts_the_testbed_serves_again_by_itself(root, docker, cli):
    with PrivateDaemon() as daemon, ThreadPoolExecutor() as callers:
        # The new daemon has no image yet. Building one must not need a credential helper.
        (cli.folder / "config.json").write_text('{"credsStore": "uninstalled"}')
        cli.up("--invokers", 1, DOCKER_HOST=daemon.endpoint, DOCKER_CONFIG=str(cli.folder))
        cli.deploy("sleeper", SLEEPER, timeout_s=600)
        call = callers.submit(cli.post, "sleeper", {"s": 600})
        eventually(lambda: cli.client.status().scheduler.running)

        daemon.stop()
        assert error_of(call.result()) == (502, "crashed")
        response = cli.post("sleeper")
        assert error_of(response) == (502, "init_failed")
        assert "engine failed" in response.text

        daemon.start()
        assert cli.post("sleeper").is_success
        eventually(lambda: cli.agrees_with(daemon.api))
        cli("down")
        assert daemon.api.containers(all=True) == []


def test_no_permission_on_the_socket_is_one_line_with_the_way_out(proxy, cli):
    Path(proxy.server_address).chmod(0)
    if os.geteuid() == 0:  # root ignores a file's mode until it drops its capabilities
        cli.command = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", *cli.command]
    [line] = cli("up", code=3, DOCKER_HOST=proxy.endpoint).stderr.splitlines()
    assert "no permission to use Docker" in line
    assert "`docker` group" in line
