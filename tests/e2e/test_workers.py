"""A schedule that is split over Locust's workers. test_swarm.py has workers on other hosts."""

import subprocess

import psutil
import pytest

from testbed.api.endpoint import Endpoint
from testbed.loadgen.workers import Address, open_loop_popen_arguments, worker_options
from tests.support.driver import alive, eventually, private_testbed_of, rows_of, summary_of

FORTY_CALLS = """
cluster: {invokers: 1}
functions: [{name: f, code: f.py, network: none}]
load: [{function: f, pattern: periodic, every: 25ms, duration: 1s, data: numbers.jsonl}]
"""
LONG = """
cluster: {invokers: 1}
functions: [{name: f}]
load: [{function: f, pattern: periodic, every: 100ms, duration: 120s}]
"""


def free_address():
    return Address("127.0.0.1", 0).check_free()


def test_each_request_is_sent_once_and_the_samples_are_merged(cli, docker, workload_file):
    path = workload_file(
        FORTY_CALLS,
        f_py="def main(params): print('got', params['n'])",
        numbers_jsonl="".join(f'{{"n": {number}}}\n' for number in range(40)),
    )
    summary = cli.json("run", path, "--workers", 3, "--out", "out")
    assert summary["requests"] == {"scheduled": 40, "ok": 40, "failed": 0}
    assert summary["provenance"]["workers"] == 3
    printed = (cli.folder / "out/functions.log").read_text().splitlines()
    assert sorted(int(line.split()[-1]) for line in printed) == list(range(40))
    assert len({row["id"] for row in rows_of(cli.folder / "out")}) == 40


def test_a_lost_worker_makes_the_run_invalid_and_its_shard_is_not_sent_again(
    cli, docker, workload_file
):
    run = cli.spawn("run", workload_file(LONG), "--workers", 2, "--out", "out")
    eventually(private_testbed_of(cli).answered)
    command = psutil.Process(run.pid)
    descendants = command.children(recursive=True)
    [master] = [child for child in command.children() if "locust" in child.cmdline()]
    worker, _ = master.children()
    worker.kill()

    _, errors = run.communicate()
    assert "was lost" in errors
    assert run.returncode == 3
    summary = summary_of(cli.folder / "out")
    assert not summary["valid"]
    assert summary["failures"]["cut_short"] > 600
    eventually(lambda: not alive(descendants))


def test_a_worker_whose_run_is_killed_says_so(cli, docker, workload_file):
    cli.up("--invokers", 1)
    free = free_address()
    address = f"{free.host}:{free.port}"
    run = cli.spawn("run", workload_file(LONG), "--existing", f"--listen={address}")
    worker = cli.spawn("worker", address)
    assert worker.stdout.readline() == "Sending 1,200 requests\n"
    run.kill()
    _, run_errors = run.communicate()
    _, worker_errors = worker.communicate()
    assert f"`testbed worker {address}`" in run_errors
    assert "the run went away" in worker_errors
    assert worker.returncode == 3


def test_a_worker_without_the_token_is_given_no_shard(cli, docker, workload_file):
    cli.up("--invokers", 1)
    address = free_address()
    listen = f"--listen={address.host}:{address.port}"
    run = cli.spawn("run", workload_file(LONG), "--existing", listen, "--out=out")
    # `testbed worker` checks its token before it starts Locust, so Locust is started directly.
    endpoint = Endpoint(cli.url, "another")
    worker = open_loop_popen_arguments(worker_options(address, 1), endpoint, cli.folder)
    with subprocess.Popen(**worker, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL):
        _, errors = run.communicate()
    assert "has another testbed's token" in errors
    assert run.returncode == 3
    assert cli.containers("f") == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run quick --sim --workers 2", "uses no Locust"),
        ("run quick --listen 127.0.0.1", "add --existing"),
        ("run quick --existing --listen 127.0.0.1:port", "is not an address"),
        ("worker 127.0.0.1/run", "is not an address"),
    ],
)
def test_what_workers_cannot_do_is_refused(cli, arguments, cause):
    assert cause in cli(*arguments.split(), code=2).stderr
