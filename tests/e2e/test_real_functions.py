"""Functions as people write them: with requirements, variables and a database."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from ipaddress import ip_network

import pytest

from testbed.util.bundled import WORKLOADS
from tests.conftest import lacking
from tests.support.driver import containers_of, eventually
from tests.support.wheels import write_wheel

USES_TINY = "import tiny\ndef main(params): return [tiny.VALUE, {edition}]"
ONE_CALL = "load: [{function: f, pattern: periodic, every: 1s, duration: 1s}]"
LEAKS_ITS_VARIABLES = """
import os
def main(params):
    values = [os.environ[name] for name in ("INLINE", "FROM_FILE", "EXPORTED")]
    print(*values)
    raise ValueError(values)
"""
WITH_VARIABLES = """
functions:
  - {name: f, code: ., env: {INLINE: value-of-inline, EXPORTED: }, env_file: own.env}
  - {name: g, code: .}
"""
SLOW_TO_LOAD = """
import time
time.sleep(0.2)
def main(params):
    print("{word}")
    return 1
"""


def write_tiny(project, value):
    """The random comment makes it a requirement that has never been installed before."""
    return write_wheel(project / "vendor", "tiny", f"VALUE = {value!r} # {secrets.token_hex()}")


@pytest.fixture
def project(tmp_path):
    """A function's folder. Its requirements.txt is as a Windows editor would save it."""
    folder = tmp_path / "project"
    wheel = write_tiny(folder, "first")
    (folder / "base.txt").write_text(f"./vendor/{wheel.name}\nnowhere; sys_platform == 'win32'")
    (folder / "requirements.txt").write_bytes(b"\xef\xbb\xbf-r base.txt  # shared\r\n")
    (folder / "main.py").write_text(USES_TINY.format(edition=1))
    return folder


@pytest.fixture
def images_to_remove(docker):
    images = set()
    yield images
    for image in images:
        docker.remove_image(image, force=True)


@pytest.fixture
def network(docker):
    name = f"testbed-test-{secrets.token_hex(4)}"
    docker.create_network(name)
    yield name
    docker.remove_network(name)


@pytest.fixture
def redis_port(docker, tmp_path):
    """The port of a Redis that listens on this host's address on Docker's default bridge."""
    if shutil.which("redis-server") is None:
        lacking("redis-server is not installed")
    subnet = docker.inspect_network("bridge")["IPAM"]["Config"][0]["Subnet"]
    address = str(ip_network(subnet)[1])
    if os.environ.get("TESTS_HAVE_OWN_NETWORK"):  # Podman's bridge exists only while it is in use.
        address = "0.0.0.0"
    with socket.create_server((address, 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with suppress(OSError), socket.create_connection((address, port)):
            return True

    command = ["redis-server", "--bind", address, "--port", str(port), "--requirepass", "hunter22"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(is_up)
            yield port
        finally:
            server.kill()


def count_installs(cli):
    return sum(log.read_text().count("Installing req") for log in cli.home.logs.iterdir())


@pytest.mark.parametrize("engine", ["docker", "process"])
def test_requirements_are_installed_again_only_when_they_change(
    docker, images_to_remove, cli, project, engine
):
    cli.environment["XDG_CACHE_HOME"] = str(cli.folder / "cache")
    cli.up("--invokers", 2, "--engine", engine)
    deploy = ["deploy", "f", project]

    def deploy_and_call():
        cli(*deploy)
        result = cli.post("f").json()
        if engine == "docker":
            newest = max(cli.containers("f"), key=lambda container: int(container.name[1:]))
            images_to_remove.add(docker.inspect_container(newest.id)["Config"]["Image"])
        return result

    assert deploy_and_call() == ["first", 1]
    assert count_installs(cli) == 1
    (project / "main.py").write_text(USES_TINY.format(edition=2))
    assert deploy_and_call() == ["first", 2]
    assert count_installs(cli) == 1
    write_tiny(project, "second")
    assert deploy_and_call() == ["second", 2]
    assert count_installs(cli) == 2

    (project / "base.txt").write_text("--no-index\nno-such-package==9")
    assert "No matching distribution found for no-such-package==9" in cli(*deploy, code=2).stderr
    assert cli.post("f").json() == ["second", 2], "a failed deploy leaves the function as it was"

    cli("down")
    assert containers_of(docker, cli.home.testbed_id()) == []
    cli.up("--invokers", 1, "--engine", engine)
    assert cli.post("f").json() == ["second", 2]


def test_a_slow_deploy_does_not_replace_one_that_began_later(cli, project):
    cli.up("--invokers", 1, "--engine", "process", XDG_CACHE_HOME=str(cli.folder / "cache"))
    slow_deploy = cli.spawn("deploy", "f", project)
    eventually(lambda: count_installs(cli))
    cli.deploy("f", "def main(params): return 'later'")
    slow_deploy.communicate()
    assert cli.post("f").json() == "later"


def test_a_run_stops_at_pips_error_before_it_measures(cli, docker, project, workload_file):
    (project / "base.txt").write_text("--no-index\nno-such-package")
    path = workload_file("functions: [{name: f, code: project}]\n" + ONE_CALL)
    assert "no-such-package" in cli("run", path, "--out", "out", code=2).stderr
    assert not (cli.folder / "out").exists()


def test_a_python_version_is_looked_for_on_the_path(cli):
    python = cli.folder / "bin/python3.99"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\ntouch "$0.used"\nexec "{sys.executable}" "$@"')
    python.chmod(0o755)
    search_path = f"{python.parent}:{cli.environment['PATH']}"
    cli.up("--engine", "process", "--invokers", 1, PATH=search_path)
    (cli.folder / "f.py").write_text("def main(_): return 1")
    cli("deploy", "f", "f.py", "--python", "3.99")
    assert cli.post("f").json() == 1
    assert python.with_name("python3.99.used").exists()
    refusal = cli("deploy", "f", "f.py", "--python", "3.98", code=2)
    assert "python3.98 is not on the path" in refusal.stderr


def test_an_image_that_cannot_be_pulled_is_named(cli, docker):
    cli.up("--invokers", 1)
    image = "127.0.0.1:1/nothing"
    refusal = cli("deploy", "f", WORKLOADS / "functions/hello.py", "--image", image, code=2)
    assert f"{image} must be" in refusal.stderr
    assert cli.client.status().functions == []


def test_a_function_reaches_a_redis_on_the_host(network, cli, redis_port):
    cli.up("--invokers", 1)
    url = f"redis://:hunter22@host.docker.internal:{redis_port}"
    (cli.folder / "settings").write_text(f'# the database\r\nexport REDIS_URL="{url}"\r\n')
    deploy = ["deploy", "visits", WORKLOADS / "functions/visits", "--env-file", "settings"]
    cli(*deploy, "--network", "bridge")
    assert cli.post("visits").json() == {"visits": 1}
    cli(*deploy, "--network", network)
    assert cli.post("visits").json() == {"visits": 2}
    cli(*deploy, "--network", "none")
    assert "ConnectionError" in cli("invoke", "visits", code=1).stderr
    assert "hunter22" not in cli("status", "--json").stdout


def test_no_value_of_a_variable_reaches_a_run_folder(cli, docker):
    code = cli.folder / "code"
    code.mkdir()
    (code / "own.env").write_text("FROM_FILE=value-of-file")
    (code / "main.py").write_text(LEAKS_ITS_VARIABLES)
    (code / "w.yaml").write_text(WITH_VARIABLES + ONE_CALL)
    out = cli.folder / "out"
    result = cli("run", code / "w.yaml", "--out", out, "--json", code=1, EXPORTED="value-of-shell")

    for path in out.rglob("*"):
        if path.is_file():
            assert b"value-of" not in path.read_bytes(), path
    assert "${INLINE} ${FROM_FILE} ${EXPORTED}" in (out / "functions.log").read_text()
    assert "${INLINE}" in json.loads(result.stdout)["failure_examples"]["function_error"]
    assert "EXPORTED has no value" in cli("run", out, code=2).stderr


def test_invoke_cold_shows_a_cold_call_beside_a_warm_one_and_logs_follow(cli, docker):
    cli.up("--invokers", 1)
    cli.deploy("slow", SLOW_TO_LOAD.format(word="before"))
    cli.post("slow")
    follower = cli.spawn("logs", "slow", "--follow")
    try:
        assert "| before" in follower.stdout.readline()
        result = cli("invoke", "slow", "--cold")
        assert result.stdout == "1\n"
        rows = [line.replace(",", "").split() for line in result.stderr.splitlines()]
        table = {row[0]: row[1:] for row in rows if row}
        assert table["Milliseconds"] == ["cold", "warm"]
        cold_init_ms, warm_init_ms = map(float, table["Initialisation"])
        cold_launch_ms, warm_launch_ms = map(float, table["Launch"])
        assert cold_init_ms >= 200
        assert cold_launch_ms > 0
        assert warm_init_ms == 0
        assert warm_launch_ms == 0

        cli.deploy("slow", SLOW_TO_LOAD.format(word="after"))
        cli.post("slow")
        words = [follower.stdout.readline().split()[-1] for _ in range(3)]
        assert words == ["before", "before", "after"]
    finally:
        follower.kill()
        follower.communicate()


def test_invoke_cold_times_a_function_that_answers_with_an_error(cli, docker):
    cli.up("--invokers", 1)
    cli.deploy("refuses", "def main(params): raise ValueError('no such page')")
    printed = cli("invoke", "refuses", "--cold", code=1).stderr
    assert "The cold start cost" in printed
    assert "no such page" in printed
    assert "redeployed" not in printed
