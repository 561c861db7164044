"""Locust's clients verify the scheduler, and its master admits only workers with the token."""

import os
import subprocess
import sys

import pytest

from testbed.loadgen.generator import ScheduleGenerator, Target
from testbed.loadgen.workers import Workers
from testbed.workload.arrivals import Arrival
from tests.loadgen.test_generator import run_suite, run_until_locust_exits
from tests.support.certificates import Certificate
from tests.support.tls_server import serving

ROOT = Certificate("root")
# Neither client is told to verify anything.
CARELESS_SUITE = """
from locust import FastHttpUser, task
from locust.clients import HttpSession

class Careless(FastHttpUser):
    @task
    def call(self):
        self.client.post("/v1/functions/fast/invoke")
        session = HttpSession(self.host, self.environment.events.request, self)
        session.post("/v1/functions/slow/invoke", verify=False)
        self.environment.runner.quit()
"""
FUNCTION_USER = """
from locust import task
from testbed.locust import FunctionUser

class Once(FunctionUser):
    @task
    def call(self):
        self.invoke("f")
        self.environment.runner.quit()
"""
# Three workers are refused in turn, and then the master reads its first message.
WORKERS = """
import locust, gevent
from locust.rpc import Message, zmqrpc
from zmq import EVENT_HANDSHAKE_FAILED_AUTH as REFUSED_KEY
from testbed.loadgen.in_locust import curve

curve.abort = lambda problem: gevent.sleep(60)
open_socket = zmqrpc.BaseSocket.__init__

def worker(name, token):
    zmqrpc.BaseSocket.__init__ = open_socket
    if token:
        curve.encrypt_worker_links(token)
    link = zmqrpc.Client("127.0.0.1", master.port, name)
    link.send(Message("hello", None, name))
    return link

curve.encrypt_worker_links("token")
master = zmqrpc.Server("127.0.0.1", 0)
refusals = master.socket.get_monitor_socket(curve.HANDSHAKE_FAILURES)
for name, token in [("plain", ""), ("stranger", "another")]:
    link = worker(name, token)
    refusals.recv_multipart()
# This one has learnt the master's public key, but has a key pair of its own.
derive = curve.KeyPair.derive
curve.KeyPair.derive = lambda token, role: derive("token" if role == "master" else token, role)
intruder = worker("intruder", "another")
while curve.parse_monitor_message(refusals.recv_multipart())["event"] != REFUSED_KEY:
    pass
member = worker("member", "token")
print("arrived:", master.recv_from_client()[0])
"""


@pytest.fixture(params=[True, False], ids=["scheduler", "impostor"])
def is_genuine(request):
    return request.param


@pytest.fixture
def server(is_genuine):
    """An impostor can show the anchor, which is public, but has no certificate from it."""
    issuer = ROOT if is_genuine else Certificate("stranger")
    with serving(issuer.issue(), ROOT) as server:
        yield server


@pytest.mark.parametrize("is_genuine", [False])  # tests/e2e has the genuine case
def test_a_schedule_is_not_sent_to_an_impostor(server, tmp_path):
    target = Target(server.pinned_to(ROOT), timeout_s=60)
    generator = ScheduleGenerator([Arrival(0, "f")], [], target, Workers(), tmp_path)
    run_until_locust_exits(generator)
    assert [sample.outcome for sample in generator.read_result().samples] == ["no_reply"]
    assert not server.has_seen_the_secret


def test_a_locustfile_reaches_only_the_scheduler(server, is_genuine, tmp_path):
    target = Target(server.pinned_to(ROOT), timeout_s=60)
    result, _ = run_suite(CARELESS_SUITE, target, tmp_path, "--run-time=1h")
    assert [sample.outcome == "ok" for sample in result.samples] == [is_genuine] * 2
    assert server.has_seen_the_secret == is_genuine


def test_function_user_needs_only_the_join_token(server, is_genuine, tmp_path):
    (tmp_path / "suite.py").write_text(FUNCTION_USER)
    join_token = server.pinned_to(ROOT).variables()["TESTBED_JOIN"]
    command = [sys.executable, "-m", "locust", "--headless", "-f", tmp_path / "suite.py"]
    environment = os.environ | {"TESTBED_JOIN": join_token}
    locust = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert server.has_seen_the_secret == is_genuine, locust.stderr
    assert ("CERTIFICATE_VERIFY_FAILED" in locust.stderr) != is_genuine


def test_the_master_hears_only_a_worker_with_its_token():
    printed = subprocess.check_output([sys.executable, "-c", WORKERS], text=True, timeout=120)
    assert "arrived: member" in printed
