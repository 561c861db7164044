"""Drives a testbed as a user does, through the `testbed` command and HTTP."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psutil

from testbed.api.client import Client
from testbed.functions.entry import PYTHON_ENTRY
from testbed.functions.package import NO_NETWORK, Package
from testbed.system.home import Home

SLEEPER = "import time\ndef main(params): time.sleep(params.get('s', 0))"
# Its calls block until `open_gate`, so a test can act while one runs, however slow the machine.
GATED = """
import os, time
def main(params):
    while not os.path.exists("/tmp/gate"):
        time.sleep(0.05)
    time.sleep(params.get("s", 0))
    return "through the gate"
"""

# A busy machine makes the load generator late, which must not invalidate a test's run.
MAX_LAG = "5m"
# How long to wait for something that must happen. Only a failing test waits this long.
TIMEOUT_S = 120
POLL_INTERVAL_S = 0.05


class Driver:
    """Runs `testbed` commands in one folder, which also holds their home.

    After `up`, `url` and `client` lead to the running testbed.
    """

    def __init__(self, folder):
        self.folder = folder
        self.home = Home(folder / "home")
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("TESTBED_")
        }
        self.environment["TESTBED_HOME"] = str(self.home.path)
        self.environment["TESTBED_MAX_LAG"] = MAX_LAG
        self.environment["TMPDIR"] = str(folder)
        self.command = [sys.executable, "-m", "testbed"]
        # Every URL is plain HTTP, and loading the certificates would slow each test.
        self.http = httpx.Client(trust_env=False, timeout=TIMEOUT_S, verify=False)

    def spawn(self, *arguments, **environment):
        """Starts a command without waiting for it. Keywords are environment variables."""
        return subprocess.Popen(
            [*self.command, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment | environment,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def __call__(self, *arguments, code=0, stdin="", **environment):
        """Runs a command, which must exit with `code` and print no traceback."""
        process = self.spawn(*arguments, **environment)
        stdout, stderr = process.communicate(stdin)
        assert process.returncode == code, stdout + stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def json(self, *arguments, **options):
        result = self(*arguments, "--json", **options)
        return json.loads(result.stdout)

    def up(self, *arguments, **environment):
        result = self("up", "--port", 0, *arguments, **environment)
        self.connect()
        return result

    def connect(self):
        self.url = self.home.running().url
        self.client = Client(self.url, self.home.token())

    def take_down(self):
        if self.home.running():
            self("down")

    def deploy(self, name, source, **settings):
        settings.setdefault("network", NO_NETWORK)
        self.client.deploy(Package(name, {PYTHON_ENTRY: source.encode()}, **settings))

    def post(self, function, params=None, **options):
        return self.http.post(f"{self.url}/v1/functions/{function}/invoke", json=params, **options)

    @property
    def gateway_url(self):
        return self.client.status().gateway_url

    def containers(self, function, state=None):
        """The function's containers, as the scheduler lists them. `None` gives the stem cells."""
        return [
            container
            for container in _containers_in(self.client.status())
            if container.function == function and state in (None, container.state)
        ]

    def unanswered(self):
        """How many requests are queued or running."""
        scheduler = self.client.status().scheduler
        return scheduler.queued + scheduler.running

    def answered(self):
        """How many requests have had their answer."""
        lines = self.http.get(f"{self.url}/metrics").text.splitlines()
        counters = [line for line in lines if line.startswith("testbed_requests_total")]
        return sum(float(line.split()[-1]) for line in counters)

    def agrees_with(self, docker):
        """Whether the scheduler lists just the engine's containers, and reserves just theirs."""
        status = self.client.status()
        listed = _containers_in(status)
        listed_ids = Counter(container.id for container in listed)
        engine_ids = Counter(container["Id"] for container in containers_of(docker, status.id))
        if listed_ids != engine_ids:
            return False
        memory = {function.name: function.memory for function in status.functions}
        needed = sum(memory[container.function] for container in listed)
        return needed == sum(invoker.reserved for invoker in status.invokers)

    def processes(self):
        """The scheduler's process, and then the invokers'."""
        status = self.client.status()
        return [psutil.Process(service.pid) for service in (status.scheduler, *status.invokers)]

    def supervisor(self):
        return psutil.Process(self.home.running().pid)

    def kill_scheduler(self):
        """Sends SIGKILL, and returns the status that the next scheduler gives."""
        scheduler = psutil.Process(self.client.status().scheduler.pid)
        scheduler.kill()
        eventually(lambda: not alive([scheduler]))
        return self.client.status()


def _containers_in(status):
    return [container for invoker in status.invokers for container in invoker.containers]


def eventually(condition, timeout_s=TIMEOUT_S):
    """Calls `condition` until it returns something true, and returns that."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was not met in {timeout_s} s"
        time.sleep(POLL_INTERVAL_S)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def alive(processes):
    return [process for process in processes if _is_alive(process)]


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:  # it ended between the two questions
        return False


def kill_at_once(processes):
    """Suspends every process before killing any, so that none can clean up after another."""
    for process in reversed(processes):
        process.suspend()
    for process in reversed(processes):
        process.kill()
    eventually(lambda: not alive(processes))


def containers_of(docker, testbed_id):
    return docker.containers(all=True, filters={"label": f"testbed.id={testbed_id}"})


def open_gate(docker, container_id):
    """Lets the calls of a `GATED` function finish in this container."""
    execution = docker.exec_create(container_id, ["python3", "-c", "open('/tmp/gate', 'w')"])
    docker.exec_start(execution, detach=True)


def private_testbed_of(cli):
    """Waits for the testbed that a `testbed run` starts for itself, and returns a driver for it."""
    [note] = eventually(lambda: list(cli.home.scratch.glob("*/running.json")))
    driver = Driver(cli.folder)
    driver.home = Home(note.parent)
    driver.connect()
    return driver


@contextmanager
def starts_counted(docker):
    """Yields a counter. After the block, it holds the engine's container starts by testbed id."""
    starts = Counter()
    filters = {"event": "start", "label": "testbed.id"}
    stream = docker.events(since=time.time(), filters=filters, decode=True)
    with ThreadPoolExecutor() as threads:
        events = threads.submit(list, stream)
        try:
            yield starts
        finally:
            stream.close()
    for event in events.result():
        starts[event["Actor"]["Attributes"]["testbed.id"]] += 1


def rows_of(folder):
    """The rows of a run folder's `requests.csv`."""
    with (folder / "requests.csv").open() as file:
        return list(csv.DictReader(file))


def summary_of(folder):
    """A run folder's `run.json`."""
    return json.loads((folder / "run.json").read_text())


def error_of(response):
    return response.status_code, response.json()["error"]["kind"]
