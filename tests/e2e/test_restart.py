"""What a killed scheduler's successor takes over, on Docker."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from testbed.functions.entry import PYTHON_ENTRY
from testbed.functions.package import NO_NETWORK, Package
from testbed.scheduler.store import FunctionStore
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.scheduling.core.records import RequestRecord, RestartRecord
from testbed.scheduling.core.specs import Requirements
from tests.support.driver import alive, containers_of, eventually, kill_at_once, open_gate

CLUSTER = "cluster: {invokers: 2, memory: 2Gi, pause_after: 1s}\npolicy: cas"
COUNTER = """
calls = 0
def main(params):
    global calls
    calls += 1
    return calls
"""
# Its reply says how many calls its container has begun, so a call that ran twice would show.
GATED_COUNTER = """
import os, time
calls = 0
def main(params):
    global calls
    calls += 1
    open("/tmp/begun", "w").close()
    while not os.path.exists("/tmp/gate"):
        time.sleep(0.05)
    open("/tmp/ended", "w").close()
    return calls
"""
WAIT_FOR_FILE = """
import os, sys, time
while not os.path.exists(sys.argv[1]):
    time.sleep(0.05)
"""
WAIT_S = 60


@pytest.fixture(scope="module")
def testbed(module_cli):
    (module_cli.folder / "cluster.yaml").write_text(CLUSTER)
    module_cli.up("cluster.yaml")
    return module_cli


def container_of(testbed, function, state=None):
    [container] = eventually(lambda: testbed.containers(function, state))
    return container


def records_of(testbed, record_type):
    return [record for record in testbed.client.records().entries if type(record) is record_type]


def wait_for_file(docker, container_id, path):
    docker.exec_start(docker.exec_create(container_id, ["python3", "-c", WAIT_FOR_FILE, path]))


def traits_of(status):
    return {invoker.name: invoker.traits for invoker in status.invokers}


def function_in(status, name):
    [function] = [function for function in status.functions if function.name == name]
    return function


def test_idle_and_paused_containers_are_adopted_and_an_outdated_one_is_removed(testbed, docker):
    testbed.deploy("idle", COUNTER, min_containers=1)  # A minimum's containers are never paused.
    idle = container_of(testbed, "idle", "idle")
    for name in ("paused", "outdated"):
        testbed.deploy(name, COUNTER)
    ids = [testbed.client.invoke(name).request_id for name in ("idle", "paused", "outdated")]
    paused = container_of(testbed, "paused", "paused")
    outdated = container_of(testbed, "outdated", "paused")
    # This is what a kill leaves if it comes just after a deploy has been stored.
    files = {PYTHON_ENTRY: b"def main(params): return 'new'"}
    FunctionStore(testbed.home.functions).save(Package("outdated", files, network=NO_NETWORK))

    testbed.kill_scheduler()
    assert container_of(testbed, "idle", "idle").id == idle.id
    assert container_of(testbed, "paused", "paused").id == paused.id
    calls = [testbed.client.invoke(name) for name in ("idle", "paused", "outdated")]
    assert [call.start for call in calls] == ["warm", "resumed", "cold"]
    assert [json.loads(call.result) for call in calls] == [2, 2, "new"]
    assert len({*ids, *(call.request_id for call in calls)}) == 6
    assert container_of(testbed, "outdated").name not in {idle.name, paused.name, outdated.name}
    eventually(lambda: testbed.agrees_with(docker))
    kept = containers_of(docker, testbed.home.testbed_id())
    assert outdated.id not in {container["Id"] for container in kept}
    assert records_of(testbed, RestartRecord)[-1].reason == "scheduler was killed by signal 9"


def test_each_async_call_ends_once_whatever_stage_it_had_reached(testbed, docker):
    requests = {}
    containers = {}
    for name in ("running", "replied", "crashed"):
        testbed.deploy(name, GATED_COUNTER, needs=Requirements(max_containers=1))
        requests[name] = testbed.client.submit(name)
        containers[name] = container_of(testbed, name, "busy").id
        wait_for_file(docker, containers[name], "/tmp/begun")
    requests["queued"] = testbed.client.submit("running")

    scheduler = testbed.processes()[0]
    scheduler.suspend()  # It must not hear what happens next.
    open_gate(docker, containers["replied"])
    wait_for_file(docker, containers["replied"], "/tmp/ended")
    docker.kill(containers["crashed"])
    scheduler.kill()
    eventually(lambda: not alive([scheduler]))

    assert testbed.client.result(requests["running"]).state == "running"
    assert testbed.client.result(requests["queued"]).state == "queued"
    open_gate(docker, containers["running"])
    ended = {name: testbed.client.result(request, WAIT_S) for name, request in requests.items()}
    assert ended.pop("crashed").error.kind is ErrorKind.CRASHED
    results = {name: json.loads(bytes(status.result)) for name, status in ended.items()}
    assert results == {"running": 1, "replied": 1, "queued": 2}
    recorded = Counter(record.request for record in records_of(testbed, RequestRecord))
    assert [recorded[request] for request in requests.values()] == [1] * 4

    assert testbed.kill_scheduler().scheduler.async_calls == 0
    assert testbed.client.result(requests["queued"]) == ended["queued"]


def test_an_async_call_whose_invoker_dies_too_is_lost_and_not_run_again(testbed, docker):
    testbed.deploy("lost", GATED_COUNTER)
    request = testbed.client.submit("lost")
    wait_for_file(docker, container_of(testbed, "lost", "busy").id, "/tmp/begun")
    kill_at_once(testbed.processes())

    assert testbed.client.result(request, WAIT_S).error.kind is ErrorKind.SCHEDULER_LOST
    eventually(lambda: len(testbed.client.status().ready_invokers) == 2)
    assert testbed.containers("lost") == []
    eventually(lambda: testbed.agrees_with(docker))


def test_cordons_labels_taints_minimums_and_timers_survive(testbed):
    testbed("cordon", "invoker-0")
    testbed("label", "invoker-1", "disk=ssd")
    testbed("taint", "invoker-1", "spot=true:PreferNoSchedule")
    testbed.deploy("hourly", COUNTER, every_s=3600, min_containers=1)
    testbed.deploy("often", COUNTER, every_s=0.2)
    container_of(testbed, "hourly", "idle")
    before = testbed.client.status()

    assert "was back after" in testbed("fault", "kill-scheduler").stdout
    after = testbed.client.status()
    assert after.scheduler.restarts == before.scheduler.restarts + 1
    assert traits_of(after) == traits_of(before)
    assert all(traits.taints for traits in traits_of(after).values())
    assert function_in(after, "hourly").min_containers_ready == 1
    assert (
        function_in(after, "hourly").timer_due_in_s < function_in(before, "hourly").timer_due_in_s
    )

    def timer_has_fired():
        calls = [call for call in records_of(testbed, RequestRecord) if call.function == "often"]
        return any(call.arrived_at > after.scheduler.now and not call.failure for call in calls)

    eventually(timer_has_fired)


def test_a_scheduler_that_keeps_crashing_stops_the_testbed_and_says_why(cli, docker):
    policy = cli.folder / "mine.py"
    policy.write_text("from testbed.policy import cas\ndef policy(): return cas()")
    up = cli.spawn("up", "--foreground", "--invokers", 1, "--port", 0, "--policy", policy)
    assert up.stdout.readline().startswith("The testbed is up")
    cli.connect()
    cli.deploy("f", COUNTER)
    cli.post("f")
    scheduler, invoker = cli.processes()
    policy.write_text("not Python")
    scheduler.kill()

    _, stderr = up.communicate()
    assert up.returncode == 3
    assert stderr.startswith("error: scheduler exited: cannot load the policy")
    assert alive([invoker]) == []
    assert containers_of(docker, cli.home.testbed_id()) == []


def test_up_refuses_a_newer_or_damaged_state_and_down_clears_it(cli):
    arguments = ["up", "--engine", "process", "--invokers", 1, "--port", 0]
    cli.home.state.mkdir(parents=True)
    path = cli.home.state / "state.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    assert f"scheduler exited: {path} has format 99" in cli(*arguments, code=3).stderr

    path.write_bytes(b"damaged" * 1000)
    assert "if it is damaged, delete its folder" in cli(*arguments, code=3).stderr
    assert path.read_bytes() == b"damaged" * 1000
    cli("down")
    assert not cli.home.state.exists()
