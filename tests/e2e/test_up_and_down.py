"""Starting and stopping a local testbed, and what is left when that goes wrong."""

import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from testbed.faults.spec import Action, Fault
from testbed.util.quantities import Duration
from tests.support.driver import (
    SLEEPER,
    Driver,
    alive,
    containers_of,
    error_of,
    eventually,
    kill_at_once,
)


def test_down_during_a_burst_answers_everyone_and_leaves_nothing(cli, docker):
    assert "Engine: docker at " in cli.up("--invokers", 2).stdout
    cli.deploy("sleeper", SLEEPER, timeout_s=600)
    processes = [cli.supervisor(), *cli.processes()]
    assert len({process.pid for process in processes}) == 4
    with ThreadPoolExecutor(12) as callers:
        calls = [callers.submit(cli.post, "sleeper", {"s": 600}) for _ in range(12)]
        eventually(lambda: cli.unanswered() == 12)
        eventually(lambda: cli.client.status().scheduler.running)
        cli("down")
        assert {error_of(call.result()) for call in calls} == {(503, "shutting_down")}
    assert alive(processes) == []
    assert containers_of(docker, cli.home.testbed_id()) == []
    assert not cli.home.state.exists()
    assert "No testbed is up" in cli("down").stdout
    assert "testbed up" in cli("status", code=3).stderr


def test_after_everything_is_killed_status_says_so_and_up_brings_the_functions_back(
    cli, docker, workload_file
):
    cli.up(workload_file("cluster: {invokers: 1, pause_after: 0s}\nfunctions: [{name: f}]"))
    cli.post("f")
    testbed_id = cli.home.testbed_id()
    # A paused container cannot notice that its invoker has gone, so it is left behind.
    eventually(lambda: containers_of(docker, testbed_id)[0]["State"] == "paused")
    cli("cordon", "invoker-0")
    kill_at_once([cli.supervisor(), *cli.processes()])
    assert len(containers_of(docker, testbed_id)) == 1

    assert "scheduler was killed" in cli("status", code=3).stderr
    assert containers_of(docker, testbed_id) == []
    cli.up("--invokers", 1)
    assert error_of(cli.post("f")) == (503, "unschedulable")
    cli("uncordon", "invoker-0")
    assert cli.post("f").status_code == 200


def test_down_while_the_scheduler_is_kept_down_leaves_nothing(cli, docker, workload_file):
    cli.up(workload_file("cluster: {invokers: 1, pause_after: 0s}\nfunctions: [{name: f}]"))
    cli.post("f")
    supervisor = cli.supervisor()
    scheduler, invoker = cli.processes()
    cli.client.inject(Fault(action=Action.KILL_SCHEDULER, lasts=Duration.parse("20s")))
    eventually(lambda: not alive([scheduler]))
    cli("down")
    assert alive([supervisor, invoker]) == []
    assert containers_of(docker, cli.home.testbed_id()) == []
    assert not cli.home.state.exists()


def test_two_homes_never_touch_each_other(cli, docker, tmp_path_factory):
    other = Driver(tmp_path_factory.mktemp("other"))
    try:
        for testbed in (cli, other):
            testbed.up("--invokers", 1)
            testbed.deploy("sleeper", SLEEPER)
            testbed.post("sleeper")
    finally:
        other.take_down()
    assert cli.post("sleeper").headers["Testbed-Start"] != "cold"

    status = other.json("status", TESTBED_URL=cli.url, TESTBED_TOKEN=cli.home.token())
    assert status["id"] == cli.home.testbed_id()
    assert "refused the token" in other("status", code=3, TESTBED_URL=cli.url).stderr


def test_ctrl_c_takes_a_foreground_testbed_down(cli, docker):
    up = cli.spawn("up", "examples", "--foreground", "--port", 0)
    assert up.stdout.readline().startswith("The testbed is up")
    cli("invoke", "hello")
    up.send_signal(signal.SIGINT)
    assert up.wait() == 0
    assert cli.home.running() is None
    assert containers_of(docker, cli.home.testbed_id()) == []


def test_up_twice_at_once_starts_one_testbed(cli):
    arguments = ["up", "--engine", "process", "--invokers", 1, "--port", 0]
    commands = [cli.spawn(*arguments), cli.spawn(*arguments)]
    outputs = [command.communicate()[0] for command in commands]
    assert sum("already up" in output for output in outputs) == 1
    assert "other settings" in cli(*arguments, "--policy", "ch-p2c", code=2).stderr


def test_a_port_in_use_is_refused(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = cli("up", "--engine", "process", "--port", listener.getsockname()[1], code=2)
    assert "already in use" in result.stderr
    assert cli.home.running() is None


def test_a_child_that_dies_during_up_shows_its_own_error(cli):
    cli.home.create()
    cli.home.functions.touch()  # a file, where the scheduler needs a folder
    result = cli("up", "--engine", "process", "--port", 0, code=3)
    assert "did not start: scheduler exited: " in result.stderr
    assert "File exists" in result.stderr
    assert cli.home.running() is None


def test_a_recycled_pid_is_never_signalled(cli):
    cli.up("--engine", "process", "--invokers", 1)
    running = cli.home.running()
    cli("down")
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as unrelated:
        cli.home.mark_running(msgspec.structs.replace(running, pid=unrelated.pid))
        cli("down")
        assert unrelated.poll() is None


@pytest.mark.parametrize("command", ["up", "doctor", "run demo"])
@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"DOCKER_HOST": "unix://{folder}/none.sock"}, "no Docker daemon answers"),
        ({"DOCKER_HOST": "", "DOCKER_CONTEXT": "misspelt"}, "context 'misspelt' does not exist"),
    ],
)
def test_no_engine_is_one_line_and_exit_3(cli, command, environment, message):
    environment = {name: value.format(folder=cli.folder) for name, value in environment.items()}
    [line] = cli(*command.split(), code=3, **environment).stderr.splitlines()
    assert message in line
    assert not (cli.folder / "testbed-runs").exists()


def test_up_with_a_workload_says_which_function_it_replaces(cli, docker, workload_file):
    path = workload_file("cluster: {invokers: 1}\nfunctions: [{name: f}, {name: g}]")
    first = cli.up(path)
    assert "Functions: f and g" in first.stdout
    assert "replaced" not in first.stderr
    cli.deploy("f", SLEEPER)
    assert cli.up(path).stderr.count("has replaced the function f") == 1
