"""Real Locust processes against a stub of the testbed's HTTP API, so no Docker is needed."""

import json
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Event, Thread

import pytest

from testbed.api.endpoint import Endpoint
from testbed.api.models import REQUEST_ID_HEADER
from testbed.loadgen.exchange import AdminAction
from testbed.loadgen.generator import ScheduleGenerator, SuiteGenerator, Target
from testbed.loadgen.workers import Workers
from testbed.workload.arrivals import Arrival
from testbed.workload.locust_suite import LocustSuite
from testbed.workload.schema import LocustEntry

pytestmark = pytest.mark.slow

TOKEN = "secret"
LOCUSTFILE = """
from locust import {user}, task

class Caller({user}):
    @task
    def call(self):
        self.client.post("/v1/functions/accepted/invoke")
        with self.client.post("/v1/functions/rejected/invoke", catch_response=True) as response:
            response.failure("wrong greeting")
        self.client.post("/healthz")
        self.environment.runner.quit()
"""
IMPATIENT_LOCUSTFILE = """
import sys, gevent, requests
from locust import *

HELD = "/v1/functions/held/invoke"
events.request.add_listener(lambda name, exception, **_: print("saw", name, bool(exception)))

class Caller(FastHttpUser):
    @task
    def call(self):
        gevent.spawn(self.quit_during_a_call)
        self.client.post(HELD, name="abandoned")

    def quit_during_a_call(self):
        requests.get(f"{self.host}/await")
        with gevent.Timeout(0.1):
            self.client.post(HELD, name="interrupted")
        HttpUser.host = self.host
        HttpUser(self.environment).client.post(HELD, name="impatient", timeout=0.01)
        self.environment.runner.quit()

@events.quitting.add_listener
def release_and_exit(environment, **_):
    requests.get(f"{environment.host}/release")
    sys.exit(5)
"""
ENDLESS_LOCUSTFILE = """
from locust import *

events.test_stop.add_listener(lambda **_: print("saw test_stop"))

class Idle(User):
    wait_time = constant(3600)
    tasks = [lambda _: None]

class Flat(LoadTestShape):
    def tick(self): return 1, 1
"""


class StubHandler(BaseHTTPRequestHandler):
    """Refuses faults and requests without the token, and answers everything else.

    A call to the function `held` is answered only after GET /release. GET /await returns once such
    a call has arrived.
    """

    def do_GET(self):
        if self.path == "/release":
            self.server.is_released.set()
        self.server.is_holding.wait()
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        if "/held/" in self.path:
            self.server.is_holding.set()
            self.server.is_released.wait()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.bodies.append(body)
        has_token = self.headers["Authorization"] == f"Bearer {TOKEN}"
        is_accepted = has_token and self.path != "/v1/faults"
        reply = b"{}" if is_accepted else b"refused"
        self.send_response(200 if is_accepted else 403)
        self.send_header(REQUEST_ID_HEADER, f"r{next(self.server.request_numbers)}")
        self.send_header("Content-Length", str(len(reply)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), StubHandler) as server:
        server.bodies = []
        server.is_holding = Event()
        server.is_released = Event()
        server.request_numbers = count(1)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.is_holding.set()
        server.is_released.set()
        server.shutdown()


@pytest.fixture
def target(server):
    return Target(Endpoint(f"http://127.0.0.1:{server.server_port}", TOKEN), timeout_s=60)


def run_until_locust_exits(generator):
    with generator:
        while generator.exit_code is None:
            time.sleep(0.05)


@pytest.mark.parametrize("worker_count", [1, 2])
def test_each_call_of_a_schedule_is_sent_once(server, target, tmp_path, worker_count):
    schedule = [Arrival(number / 100, "f", b'{"n":%d}' % (number % 3)) for number in range(5)]
    generator = ScheduleGenerator(schedule, [], target, Workers(worker_count), tmp_path)
    run_until_locust_exits(generator)

    samples = generator.read_result().samples
    assert generator.exit_code == 0
    assert sorted(sample.position for sample in samples) == [0, 1, 2, 3, 4]
    assert sorted(sample.request for sample in samples) == ["r1", "r2", "r3", "r4", "r5"]
    assert {sample.outcome for sample in samples} == {"ok"}
    assert sorted(json.loads(body)["n"] for body in server.bodies) == [0, 0, 1, 1, 2]


def test_a_refused_admin_action_ends_the_run_with_the_reason(target, tmp_path):
    schedule = [Arrival(3600, "f")]
    fault = AdminAction(0, "POST", "/v1/faults", b"{}")
    generator = ScheduleGenerator(schedule, [fault], target, Workers(), tmp_path)
    run_until_locust_exits(generator)

    assert generator.exit_code == 1
    assert generator.failure_reason() == "/v1/faults failed at 0s: refused"


@pytest.mark.parametrize("user", ["HttpUser", "FastHttpUser"])
def test_a_locustfiles_calls_and_rejections_are_recorded(target, tmp_path, user):
    result, _ = run_suite(LOCUSTFILE.format(user=user), target, tmp_path, "--run-time=1h")

    assert [arrival.function for arrival in result.schedule] == ["accepted", "rejected"]
    assert [sample.outcome for sample in result.samples] == ["ok", "ok"]
    [rejection] = result.rejections
    assert rejection.request == "r2"
    assert "wrong greeting" in rejection.message
    assert result.ended.other_requests == 1


def run_suite(source, target, folder, *options):
    """Returns what was recorded, and what the suite printed after the word "saw"."""
    (folder / "suite.py").write_text(source)
    suite = LocustSuite.from_entry(LocustEntry("suite.py", list(options)), folder)
    generator = SuiteGenerator(suite, 1, [], target, folder)
    run_until_locust_exits(generator)
    log = generator.log.read_text()
    assert generator.exit_code == 0, log
    seen = [line.removeprefix("saw ") for line in log.splitlines() if line.startswith("saw ")]
    return generator.read_result(), seen


def test_a_call_fails_if_the_suite_gives_up_but_is_waited_for_if_locust_stops(target, tmp_path):
    result, seen = run_suite(IMPATIENT_LOCUSTFILE, target, tmp_path)

    outcomes = {sample.position: sample.outcome for sample in result.samples}
    assert outcomes == {0: "ok", 1: "locust_failure", 2: "locust_failure"}
    assert seen == ["interrupted True", "impatient True"]  # as in plain Locust
    assert result.ended.abandoned_requests == 1
    assert result.ended.exit_code == 5


def test_an_endless_shape_is_stopped_once_at_the_run_time(target, tmp_path):
    result, seen = run_suite(ENDLESS_LOCUSTFILE, target, tmp_path, "--run-time=1s")

    assert result.ended.stopped_after_s == 1
    assert seen == ["test_stop"]


def test_the_runs_own_process_does_not_import_locust():
    code = (
        "import sys, testbed.loadgen.generator, testbed.workload.run_plan; "
        "print('locust' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
