"""Each kind of function through the gateway, with real containers, a shell and a browser."""

import json
import re
import shlex
import subprocess

import pytest

from testbed.api.link.calls import MAX_BODY_BYTES
from tests.support.browser import chromium
from tests.support.driver import error_of, free_port

MAIN = """
def main(params):
    if "raise" in params:
        raise ValueError("asked to")
    if "page" in params:
        return {"statusCode": 200, "headers": {"Content-Type": "text/html"}, "body": "<p>a page"}
    return {"name": params.get("name"), "method": params["__http"]["method"]}
"""
HANDLER = """
def handler(event, context):
    headers = {"Request": context.aws_request_id, "Event": event["requestContext"]["requestId"]}
    body = {"body": event["body"], "isBase64Encoded": event["isBase64Encoded"]}
    return {"statusCode": 201, "headers": headers, "cookies": event["cookies"], **body}
"""
SERVER = """
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Echo(BaseHTTPRequestHandler):
    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(int(self.headers.get("Status", 200)))
        self.send_header("Path", self.path)
        self.send_header("Access-Control-Allow-Origin", "*")
        self.end_headers()
        self.wfile.write(body * int(self.headers.get("Times", 1)))

ThreadingHTTPServer(("", int(os.environ["PORT"])), Echo).serve_forever()
"""
LARGEST_BODY = bytes(range(256)) * (MAX_BODY_BYTES // 256)


@pytest.fixture(scope="module")
def cli(module_cli):
    cli = module_cli
    cli.gateway_port = free_port()
    cli.started = cli.up("--invokers", 1, "--gateway-port", cli.gateway_port)
    cli.deploy("main", MAIN)
    (cli.folder / "app.py").write_text(HANDLER)
    cli("deploy", "handler", "app.py", "--handler", "app.handler", "--network", "none")
    (cli.folder / "server.py").write_text(SERVER)
    settings = ["--route", "/items", "--concurrency", 2, "--network", "none"]
    cli("deploy", "server", "server.py", "--command", "python3 server.py", *settings)
    return cli


def test_up_status_and_env_say_where_the_gateway_is(cli):
    url = f"http://127.0.0.1:{cli.gateway_port}"
    assert f"Gateway: {url}\n" in cli.started.stdout
    status = cli("status").stdout
    assert f"Gateway: {url}\n" in status
    assert "server: protocol http; routes /items; concurrency 2\n" in status
    assert "main:" not in status

    token = cli.home.token()
    variables = cli.json("env")
    assert cli.json("env", TESTBED_URL=cli.url, TESTBED_TOKEN="from an earlier up") == variables
    assert variables == {
        "TESTBED_URL": cli.url,
        "TESTBED_TOKEN": token,
        "TESTBED_GATEWAY_URL": url,
        "AWS_ENDPOINT_URL_LAMBDA": cli.url,
        "AWS_ACCESS_KEY_ID": token,
        "AWS_SECRET_ACCESS_KEY": "unused",
        "AWS_DEFAULT_REGION": "us-east-1",
        "WHISK_APIHOST": cli.url,
        "WHISK_AUTH": f"testbed:{token}",
    }
    script = f'eval "$({shlex.join(cli.command)} env)"; printenv {" ".join(variables)}'
    printed = subprocess.check_output(["sh", "-c", script], env=cli.environment, text=True)
    assert printed.splitlines() == list(variables.values())


def test_main_takes_a_query_and_its_call_can_be_explained(cli):
    response = cli.http.get(f"{cli.gateway_url}/fn/main?name=you")
    assert response.json() == {"name": "you", "method": "GET"}
    [explanation] = cli.client.explanations(response.headers["Testbed-Request-Id"], 1)
    assert "main" in explanation.headline
    container = re.search(r"\bc\d+", explanation.parts["The choice"])[0]
    [explanation] = cli.client.explanations(container, 1)
    assert explanation.headline.startswith(f"{container} is a container of main")
    assert error_of(cli.http.get(f"{cli.gateway_url}/fn/main?raise")) == (502, "function_error")


def test_a_lambda_handler_takes_and_returns_the_largest_body(cli):
    url = f"{cli.gateway_url}/fn/handler"
    response = cli.http.put(url, content=LARGEST_BODY, headers={"Cookie": "a=1; b=2"})
    assert response.status_code == 201, response.text
    assert response.content == LARGEST_BODY
    assert response.headers.get_list("Set-Cookie") == ["a=1", "b=2"]
    assert response.headers["Request"] == response.headers["Event"]


def test_a_web_server_answers_for_itself_up_to_the_limit(cli):
    url = f"{cli.gateway_url}/items/a%2Fb?c"
    too_large = cli.http.put(url, content=LARGEST_BODY, headers={"Times": "2"})
    assert error_of(too_large) == (502, "result_too_large")
    response = cli.http.put(url, content=LARGEST_BODY, headers={"Status": "503"})
    assert (response.status_code, response.headers["Path"]) == (503, "/items/a%2Fb?c")
    assert response.content == LARGEST_BODY
    assert not {"content-type", "testbed-error"} & response.headers.keys()
    assert "status 501" in cli.post("server").json()["error"]["message"]


def test_a_page_of_another_loopback_origin_can_call_it_but_not_the_api(cli):
    call = """async url => {
        const options = {method: "PUT", credentials: "include", headers: {Times: "2"}, body: "a"};
        const response = await fetch(url, options);
        return [await response.text(), response.headers.has("Testbed-Start")];
    }"""
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"http://localhost:{cli.gateway_port}/fn/main?page")
        assert page.evaluate(call, f"{cli.gateway_url}/items") == ["aa", True]
        metrics = json.dumps(f"{cli.url}/metrics")
        assert page.evaluate(f"fetch({metrics}).then(() => 'read', () => 'refused')") == "refused"
