"""What crosses the wire between a scheduler, an invoker, a worker and their clients."""

import socket
import ssl
import subprocess
from contextlib import ExitStack, closing

import boto3
import httpx
import psutil
import pytest

from testbed.api.client import Client
from testbed.api.endpoint import Endpoint
from testbed.api.tls.trust import refusal_in
from testbed.sdk import Testbed
from tests.support.driver import alive, eventually, free_port, summary_of
from tests.support.wiretap import TAP_HOST, Wiretap

PLAIN_TOKEN = "a-token-of-this-test"
PASSWORD = "the-functions-password"
PAYLOAD = "a-private-payload"
# Given `again`, it calls itself, by way of its invoker's link.
ECHO = """
import json, os, urllib.request

def main(params):
    if params.pop("again", False):
        url = os.environ["TESTBED_URL"] + "/v1/functions/echo/invoke"
        return json.load(urllib.request.urlopen(url, json.dumps(params).encode()))
    return {"params": params, "password": os.environ["PASSWORD"]}
"""
WORKLOAD = f"""
functions: [{{name: f, code: f.py, network: none}}]
load:
  - {{function: f, pattern: periodic, every: 1s, duration: 1s, data: {{text: {PAYLOAD}}}}}
  - {{function: f, pattern: periodic, every: 1s, duration: 1s, http: {{path: /}}}}
"""


class TappedTestbed:
    """A scheduler and an invoker. All who reach the scheduler do so through a wiretap."""

    def __init__(self, cli, cleanup):
        self.cli = cli
        self._cleanup = cleanup
        self.ports = {name: free_port() for name in ("api", "gateway", "link", "workers")}
        self.tap = cleanup.enter_context(closing(Wiretap(list(self.ports.values()))))

    def spawn(self, *arguments, **environment):
        process = self._cleanup.enter_context(self.cli.spawn(*arguments, **environment))
        self._cleanup.callback(process.terminate)
        return process

    def start_scheduler(self, *options):
        api, gateway, link, _ = self.ports.values()
        ports = [f"--port={api}", f"--gateway-port={gateway}", f"--link-port={link}"]
        self.scheduler = self.spawn("scheduler", *ports, "--policy=cas", *options)
        assert any("serving on" in line for line in self.scheduler.stderr)

    def start_scheduler_with_tls(self):
        """Returns the join token that it prints."""
        self.start_scheduler("--tls", f"--advertise={TAP_HOST}")
        line = next(line for line in self.scheduler.stdout if "TESTBED_JOIN=" in line)
        return line.strip().removeprefix("export TESTBED_JOIN=")

    def start_invoker(self, endpoint, *options):
        self.client = self._cleanup.enter_context(Client.of(endpoint))
        self.invoker = self.spawn("invoker", *options)
        eventually(lambda: self.client.status().ready_invokers)

    def send_secrets(self, sdk):
        """Sends them over every port, and returns the run's summary and `env`'s variables."""
        cli = self.cli
        (cli.folder / "echo.py").write_text(ECHO)
        env = {"PASSWORD": PASSWORD}
        sdk.deploy("echo", cli.folder / "echo.py", env=env, network="none", concurrency=2)
        call = sdk.invoke("echo", {"text": PAYLOAD, "again": True})
        assert call.result == {"params": {"text": PAYLOAD}, "password": PASSWORD}

        variables = cli.json("env")
        header = f"Testbed-Token: {variables['TESTBED_TOKEN']}"
        url = f"{variables['TESTBED_GATEWAY_URL']}/fn/echo?text={PAYLOAD}"
        curl = ["curl", "--silent", "--show-error", "--noproxy", "*", "--header", header, url]
        assert PASSWORD in subprocess.check_output(curl, env=cli.environment | variables, text=True)

        (cli.folder / "f.py").write_text("def main(params): pass")
        (cli.folder / "w.yaml").write_text(WORKLOAD)
        port = self.ports["workers"]
        run = self.spawn("run", "w.yaml", "--existing", f"--listen=127.0.0.1:{port}", "--out=out")
        cli("worker", f"{TAP_HOST}:{port}")
        assert run.wait() == 0, run.stderr.read()
        summary = summary_of(cli.folder / "out")
        assert summary["requests"]["ok"] == 2
        return summary, variables

    def secrets_on_the_wire(self, token):
        secrets = {"token": token, "password": PASSWORD, "payload": PAYLOAD}
        found = {}
        for name, port in self.ports.items():
            carried = self.tap.bytes_on(port)
            assert carried, f"nothing used the port of the {name}"
            found[name] = {kind for kind, text in secrets.items() if text.encode() in carried}
        return found


@pytest.fixture
def tapped(cli, docker):
    with ExitStack() as cleanup:
        yield TappedTestbed(cli, cleanup)


def test_without_tls_the_secrets_can_be_read_on_the_wire(tapped, cli):
    url = f"http://{TAP_HOST}:{tapped.ports['api']}"
    cli.environment |= {"TESTBED_URL": url, "TESTBED_TOKEN": PLAIN_TOKEN}
    tapped.start_scheduler()
    tapped.start_invoker(Endpoint(url, PLAIN_TOKEN))
    with Testbed.connect(url, PLAIN_TOKEN) as sdk:
        summary, _ = tapped.send_secrets(sdk)
    assert not summary["provenance"]["tls"]
    for port in (tapped.ports["api"], tapped.ports["link"]):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            with pytest.raises(ssl.SSLError) as caught:
                ssl.create_default_context().wrap_socket(connection, server_hostname="127.0.0.1")
            assert "does not speak TLS" in str(refusal_in(caught.value, "it", is_pinned=False))
    everything = {"token", "password", "payload"}
    assert tapped.secrets_on_the_wire(PLAIN_TOKEN) == {
        "api": everything,
        "gateway": everything,
        "link": everything,
        "workers": {"payload"},
    }


def test_with_tls_none_can_and_the_join_token_outlasts_restarts(tapped, cli, monkeypatch):
    join_token = tapped.start_scheduler_with_tls()
    endpoint = Endpoint.from_join_token(join_token, "the output")
    tapped.start_invoker(endpoint, "--join", join_token)
    cli.environment["TESTBED_JOIN"] = join_token
    with Testbed.connect(join=join_token) as sdk:
        summary, variables = tapped.send_secrets(sdk)
    assert summary["provenance"]["tls"]
    assert_other_tools_work(variables, endpoint, monkeypatch)

    cli.client = tapped.client
    cli.kill_scheduler()
    assert tapped.client.invoke("echo").start in {"warm", "resumed"}

    scheduler = psutil.Process(tapped.client.status().scheduler.pid)
    tapped.scheduler.kill()
    eventually(lambda: not alive([scheduler]))
    assert tapped.start_scheduler_with_tls() == join_token
    eventually(lambda: tapped.client.status().ready_invokers)
    assert tapped.client.invoke("echo").start in {"warm", "resumed"}

    found = tapped.secrets_on_the_wire(endpoint.token)
    assert found == {"api": set(), "gateway": set(), "link": set(), "workers": set()}
    tapped.invoker.terminate()
    assert endpoint.token not in "".join(tapped.invoker.communicate())


def assert_other_tools_work(variables, endpoint, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    aws = boto3.Session().client("lambda", endpoint_url=variables["AWS_ENDPOINT_URL_LAMBDA"])
    assert PASSWORD.encode() in aws.invoke(FunctionName="echo")["Payload"].read()
    function_url = aws.create_function_url_config(FunctionName="echo", AuthType="NONE")
    assert function_url["FunctionUrl"].startswith(f"https://{TAP_HOST}:")

    with httpx.Client(base_url=endpoint.url, verify=endpoint.tls_context, trust_env=False) as http:
        # The first is served by the fast path, which then hands the connection over.
        for path in ("/v1/functions/echo/invoke", "/v1/functions/echo/invoke?unused"):
            assert http.post(path, headers={"Origin": endpoint.url}).status_code == 200
            other_origin = endpoint.url.replace("https", "http")
            assert http.post(path, headers={"Origin": other_origin}).status_code == 403
        assert "testbed_requests_total" in http.get("/metrics").text
