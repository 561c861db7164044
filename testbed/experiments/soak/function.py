"""The code of every function that a soak deploys, with an entry point for each protocol.

Each call is reported to the counter before anything else. Every cold start pays for the imports, so
a module that few of the functions need is imported where it is used.
"""

from __future__ import annotations

import json
import os
import socket
import sys
import time
from functools import cache

TYPE_CHECKING = False  # This avoids importing `typing`.
if TYPE_CHECKING:
    from typing import Any

    Params = dict[str, Any]

UUID_NUMBER_DIGITS = 12  # Lambda's id for a call ends in the number of the testbed's own.


@cache
def _connect_to_counter() -> socket.socket:
    return socket.create_connection(("host.docker.internal", int(os.environ["COUNTER_PORT"])))


def _report(event: str, number: int, request_id: str = "-") -> None:
    counter = _connect_to_counter()
    counter.sendall(f"{event} {number} {request_id}\n".encode())
    if not counter.recv(1):
        raise ConnectionError("the counter has gone")


def main(params: Params) -> Params:
    """Testbed's own protocol, and OpenWhisk's."""
    number = params["call"]
    _report("ran", number)
    time.sleep(params["ms"] / 1000)
    if child := params.get("child"):
        if _call(child, number + 1, query=""):
            _report("succeeded", number + 1)
        if accepted := _call(child, number + 2, query="?async=true"):
            _report("accepted", number + 2, accepted["id"])
    return params


def _call(function: str, number: int, query: str) -> Any:
    """Return None if the call fails. The soak judges that failure by the call's own record."""
    from http.client import HTTPException
    from urllib.request import urlopen

    url = f"{os.environ['TESTBED_URL']}/v1/functions/{function}/invoke{query}"
    try:
        with urlopen(url, json.dumps({"call": number, "ms": 20}).encode()) as reply:
            return json.load(reply)
    except (OSError, HTTPException):
        return None


def handler(event: Params, context: Any) -> Params:
    """A Lambda handler. It reports an async call's id, as the 202 may not have reached a caller."""
    request_number = int(context.aws_request_id[-UUID_NUMBER_DIGITS:])
    if event.get("detail-type") == "Scheduled Event":
        event = {"call": -request_number, "ms": 0, "is_async": True}
    if event.get("is_async"):
        _report("accepted", event["call"], f"r{request_number}")
    return main(event)


def serve_http() -> None:
    from http.server import BaseHTTPRequestHandler
    from socketserver import TCPServer

    class CallHandler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            params = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps(main(params)).encode()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    TCPServer(("127.0.0.1", int(os.environ["PORT"])), CallHandler).serve_forever()


def serve_as_custom_runtime() -> None:
    from urllib.request import urlopen

    url = f"http://{os.environ['AWS_LAMBDA_RUNTIME_API']}/2018-06-01/runtime/invocation"
    while True:
        with urlopen(f"{url}/next") as call:
            request_id = call.headers["Lambda-Runtime-Aws-Request-Id"]
            params = json.load(call)
        urlopen(f"{url}/{request_id}/response", json.dumps(main(params)).encode()).close()


if __name__ == "__main__":
    servers = {"http": serve_http, "custom-runtime": serve_as_custom_runtime}
    serve = servers[sys.argv[1]]
    serve()
