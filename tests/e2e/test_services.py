"""`testbed scheduler` and `testbed invoker`, as a supervisor runs them."""

import re

import psutil

from testbed.api.client import Client
from tests.support.driver import alive, containers_of, eventually

TOKEN = "a-token-of-this-test"


def test_an_invoker_joins_by_url_and_removes_only_a_dead_invokers_containers(cli, docker):
    assert "TESTBED_TOKEN" in cli("scheduler", code=2).stderr
    cli.environment["TESTBED_TOKEN"] = TOKEN
    services = {"scheduler": cli.spawn("scheduler", "--port", 0, "--policy", "cas", "--seed", 7)}

    def start_invoker(name):
        services[name] = cli.spawn("invoker", "--name", name, "--memory", "256Mi")
        eventually(lambda: name in cli.client.status().ready_invokers)

    def container_owners():
        containers = containers_of(docker, testbed_id)
        return sorted(container["Labels"]["testbed.invoker"] for container in containers)

    try:
        port = re.search(r"port (\d+)", services["scheduler"].stderr.readline())[1]
        cli.url = f"http://127.0.0.1:{port}"
        cli.environment["TESTBED_URL"] = cli.url
        cli.client = Client(cli.url, TOKEN)
        testbed_id = cli.client.status().id
        assert cli.client.status().scheduler.seed == 7
        assert "a scheduler uses" in cli("scheduler", "--port", 0, code=2).stderr
        assert "refused the token" in cli("invoker", code=3, TESTBED_TOKEN="other").stderr

        # An invoker has room for one container, so each gets one.
        for name in ("killed", "survivor"):
            start_invoker(name)
            cli.deploy(name, "def main(params): return 1")
            cli.post(name)

        # The command restarts a killed scheduler, and whoever runs the command restarts that.
        cli.kill_scheduler()
        assert cli.post("survivor").headers["Testbed-Start"] in {"warm", "resumed"}
        scheduler = psutil.Process(cli.client.status().scheduler.pid)
        services["scheduler"].kill()
        services["scheduler"].communicate()
        eventually(lambda: not alive([scheduler]))
        services["scheduler"] = cli.spawn("scheduler", "--port", port, "--policy", "cas")
        eventually(lambda: "serving on" in services["scheduler"].stderr.readline())
        eventually(lambda: len(cli.client.status().ready_invokers) == 2)
        assert cli.post("survivor").headers["Testbed-Start"] in {"warm", "resumed"}
        assert "has joined already" in cli("invoker", "--name", "survivor", code=2).stderr

        services["killed"].kill()
        eventually(lambda: "killed" not in cli.client.status().ready_invokers)
        assert container_owners() == ["killed", "survivor"]
        start_invoker("newcomer")
        assert container_owners() == ["survivor"]
    finally:
        for process in services.values():
            process.terminate()
            process.communicate()
    assert container_owners() == []
