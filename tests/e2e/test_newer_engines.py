"""A first look at a current Docker and at Podman. `make test-engines` runs much more on them."""

import pytest

from testbed.invoker.engines.docker_daemon import find_daemon
from tests.support.driver import error_of, eventually
from tests.support.engines import NETWORK_PROBE, CurrentDocker, Podman

GREEDY = "def main(params):\n    kept = []\n    while True: kept.append(b'x' * 2**20)"


@pytest.mark.parametrize(
    ("engine", "product", "store"),
    [(CurrentDocker, "Docker", "containerd"), (Podman, "Podman", "overlay")],
)
def test_functions_are_built_confined_paused_and_removed(
    newer_packages, cli, workload_file, monkeypatch, engine, product, store
):
    with engine(newer_packages) as daemon:
        monkeypatch.setenv("DOCKER_HOST", daemon.endpoint)
        _, setup = find_daemon()
        assert (setup.traits.product, setup.traits.store) == (product, store)

        cluster = workload_file("cluster: {invokers: 1, pause_after: 0s}")
        started = cli.up(cluster, "--policy", "cas", DOCKER_HOST=daemon.endpoint)
        assert "Making a base image from this machine's Python" in started.stderr
        assert cli.client.status().invokers[0].engine.id == setup.info.id

        cli.deploy("offline", NETWORK_PROBE)
        assert cli.post("offline").json()["interfaces"] == ["lo"]
        eventually(lambda: daemon.api.containers(all=True)[0]["State"] == "paused")
        assert cli.post("offline").is_success

        cli.deploy("online", NETWORK_PROBE, network="bridge")
        assert cli.post("online").json()["host"]
        cli.deploy("greedy", GREEDY)
        assert error_of(cli.post("greedy")) == (502, "out_of_memory")

        cli("down")
        assert daemon.all_containers() == []
