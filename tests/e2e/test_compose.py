"""compose.yaml and its images, built with no registry, under each Compose on this machine."""

import os
import re
import secrets
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path, PurePosixPath

import pytest

from testbed.api.client import Client
from testbed.invoker.engines.docker import DockerEngine
from testbed.invoker.images.archive import archive_of
from testbed.util.bundled import RUNTIMES, WORKLOADS
from testbed.util.errors import UnavailableError
from tests.conftest import lacking
from tests.e2e.test_chains import FORWARDING_SERVER
from tests.support.driver import containers_of, eventually, free_port
from tests.support.services import kill_scheduler_in

CHECKOUT = Path(__file__).parents[2]
# MORE_COMPOSES may name other versions' programs, with colons between them.
COMMANDS = ["docker compose", "docker-compose", *os.environ.get("MORE_COMPOSES", "").split(":")]

LOCUST_PACKAGES = {"locust", "gevent", "geventhttpclient", "flask", "werkzeug", "pyzmq", "pytest"}
PLOTTING_PACKAGES = {"matplotlib", "plotly"}
LIST_PACKAGES = """
from importlib.metadata import distributions

for package in distributions():
    print(package.name.lower())
"""
LIST_RUNTIMES = """
from testbed.util.bundled import RUNTIMES

for path in RUNTIMES.glob("*/*.*"):
    print(path.relative_to(RUNTIMES))
"""


def is_installed(command):
    words = shlex.split(command)
    if not words or not shutil.which(words[0]):
        return False
    return subprocess.run([*words, "version"], capture_output=True).returncode == 0


INSTALLED_COMMANDS = [command for command in COMMANDS if is_installed(command)]


class Compose:
    """Runs a Compose program on a project of its own, with every profile turned on."""

    def __init__(self, command, environment, docker):
        self._project = f"testbedtest{secrets.token_hex(4)}"
        self._command = [*shlex.split(command), "-p", self._project]
        self._command += ["--profile=locust", "--profile=prometheus"]
        self._environment = environment
        self._docker = docker

    def __call__(self, *arguments, succeeds=True, **environment):
        result = subprocess.run(
            [*self._command, *arguments],
            cwd=CHECKOUT,
            env=self._environment | environment,
            capture_output=True,
            text=True,
        )
        assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
        return result

    def containers(self, service=None):
        labels = [f"com.docker.compose.project={self._project}"]
        if service:
            labels.append(f"com.docker.compose.service={service}")
        return self._docker.containers(filters={"label": labels})

    def count_healthy(self):
        return sum("(healthy)" in container["Status"] for container in self.containers())

    def url_of(self, service, inner_port):
        ports = self.containers(service)[0]["Ports"]
        assert {port["IP"] for port in ports} == {"127.0.0.1"}
        [port] = [port for port in ports if port["PrivatePort"] == inner_port]
        return f"http://127.0.0.1:{port['PublicPort']}"

    def words_printed(self, service, script):
        container = self.containers(service)[0]
        execution = self._docker.exec_create(container, ["python3", "-c", script])
        return set(self._docker.exec_start(execution).decode().split())


@pytest.fixture(scope="module")
def prometheus_image(docker):
    """An image of this machine's Prometheus and shell, since the official one needs a registry."""
    files = {}
    for program in ("prometheus", "promtool", "sh"):
        path = shutil.which(program)
        if path is None:
            lacking(f"{program} is not installed")
        files[PurePosixPath("/bin", program)] = Path(path).resolve()
    linked = subprocess.run(["ldd", *files.values()], capture_output=True, text=True).stdout
    for library in re.findall(r"(/\S+) \(0x", linked):
        files[PurePosixPath(library)] = Path(library)

    image = f"testbed-test-prometheus-{secrets.token_hex(4)}"
    with archive_of(files) as archive:
        docker.import_image_from_data(archive, image)
    yield image
    docker.remove_image(image)


def assert_only_locusts_image_has_locust(compose):
    for service in ("scheduler", "invoker"):
        packages = compose.words_printed(service, LIST_PACKAGES)
        assert "testbed" in packages
        assert packages & (LOCUST_PACKAGES | PLOTTING_PACKAGES) == set()
    assert compose.words_printed("locust", LIST_PACKAGES) >= LOCUST_PACKAGES


def assert_the_gateway_serves_with_the_token(cli, token):
    hello = f"{cli.json('status')['gateway_url']}/fn/hello?name=you"
    assert cli.http.get(hello).status_code == 401
    assert cli.http.get(hello, headers={"Testbed-Token": token}).json() == {"greeting": "Hello you"}


def assert_a_web_server_calls_a_function_without_the_token(cli, token):
    (cli.folder / "server.py").write_text(FORWARDING_SERVER)
    cli("deploy", "server", "server.py", "--command", "python server.py", "--network", "none")
    response = cli.http.post(
        f"{cli.json('status')['gateway_url']}/fn/server/",
        headers={"Testbed-Token": token},
        json={"path": "/v1/functions/hello/invoke", "data": {"name": "server"}},
    )
    assert response.json() == {"greeting": "Hello server"}


def assert_locusts_web_ui_sends_load(cli, locust_url):
    def totals_of_several_calls():
        totals = cli.http.get(f"{locust_url}/stats/requests").json()["stats"][-1]
        return totals if totals["num_requests"] > 5 else None

    form = {"user_count": 1, "spawn_rate": 1, "host": "http://scheduler:8640"}
    cli.http.post(f"{locust_url}/swarm", data=form)
    totals = eventually(totals_of_several_calls)
    cli.http.get(f"{locust_url}/stop")
    assert totals["num_failures"] == 0


def assert_prometheus_scrapes_with_the_token(cli, prometheus_url):
    assert cli.http.get(f"{cli.url}/metrics").status_code == 401
    query = f"{prometheus_url}/api/v1/query?query=testbed_requests_total"
    series = eventually(lambda: cli.http.get(query).json()["data"]["result"])
    labels = [(entry["metric"]["function"], entry["metric"]["outcome"]) for entry in series]
    assert ("hello", "ok") in labels


def assert_containers_outlive_a_kill(client, compose, docker, with_supervisor):
    def has_restarted():
        with suppress(UnavailableError):
            status = client.status()
            has_invokers = len(status.ready_invokers) == 3
            return has_invokers and status.scheduler.restarts > before.restarts

    client.invoke("hello")
    before = client.status().scheduler
    [container] = compose.containers("scheduler")
    kill_scheduler_in(docker, container, before.pid, with_supervisor)
    eventually(has_restarted)
    assert client.invoke("hello").start in {"warm", "resumed"}


@pytest.mark.parametrize("command", INSTALLED_COMMANDS or [None])
def test_the_stack_serves_scales_and_leaves_nothing(cli, docker, prometheus_image, command):
    if command is None:
        lacking("Docker Compose is not installed")
    token = f"{secrets.token_urlsafe()}+/="
    cli.environment |= {
        "TESTBED_TOKEN": token,
        "TESTBED_BASE_IMAGE": DockerEngine.prepare(print).base,
        "TESTBED_PROMETHEUS_IMAGE": prometheus_image,
        "TESTBED_PORT": str(free_port()),
        "TESTBED_GATEWAY_PORT": str(free_port()),
        "TESTBED_LOCUST_PORT": "0",
        "TESTBED_PROMETHEUS_PORT": "0",
    }
    compose = Compose(command, cli.environment, docker)
    assert "openssl rand" in compose("config", succeeds=False, TESTBED_TOKEN="").stderr

    try:
        compose("up", "--detach", "--build", "--scale", "invoker=3")
        eventually(lambda: compose.count_healthy() == 6)
        cli.url = compose.url_of("scheduler", 8640)
        cli.environment["TESTBED_URL"] = cli.url
        assert len(cli.json("status")["invokers"]) == 3
        cli("deploy", "hello", WORKLOADS / "functions/hello.py")
        assert "Hello world" in cli("invoke", "hello").stdout
        assert cli.post("hello").status_code == 401
        assert cli.http.get(f"{cli.url}/healthz").is_success

        assert_the_gateway_serves_with_the_token(cli, token)
        assert_a_web_server_calls_a_function_without_the_token(cli, token)
        runtime_files = {str(path.relative_to(RUNTIMES)) for path in RUNTIMES.glob("*/*.*")}
        assert compose.words_printed("invoker", LIST_RUNTIMES) == runtime_files
        assert_only_locusts_image_has_locust(compose)
        assert_locusts_web_ui_sends_load(cli, compose.url_of("locust", 8089))
        assert_prometheus_scrapes_with_the_token(cli, compose.url_of("prometheus", 9090))

        client = Client(cli.url, token)
        assert_containers_outlive_a_kill(client, compose, docker, with_supervisor=False)
        assert_containers_outlive_a_kill(client, compose, docker, with_supervisor=True)

        # A killed invoker cannot remove its containers, so the other invokers must.
        status = client.status()
        busiest = max(status.invokers, key=lambda invoker: len(invoker.containers))
        assert busiest.containers
        docker.kill(busiest.name)
    finally:
        compose("down", "--volumes")
    assert containers_of(docker, status.id) == []
    assert compose.containers() == []
