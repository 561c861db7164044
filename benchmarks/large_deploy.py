"""How long a warm call can take while a large function is deployed."""

import http.client
import multiprocessing
import random
from collections.abc import Iterator
from multiprocessing.connection import Connection
from statistics import median
from time import perf_counter

import msgspec

from benchmarks.noop import NOOP, testbed_with_noop
from benchmarks.page import Section, table
from benchmarks.warm import latencies_ms, port_of
from testbed.api.client import Client
from testbed.functions.code import Code, zip_code
from testbed.functions.package import NO_NETWORK, Package

CODE_MIB = 30
ROUNDS = 3
SLICE_S = 0.1

METHOD = f"""
    One client calls a function that does nothing, while another process deploys a function with
    {CODE_MIB} MiB of random bytes through each API, {ROUNDS} times. Each deploy has its longest
    warm call, and the table has the median and the worst of those. A trial also loads the code in a
    container, on the one invoker that serves the calls.
"""

Upload = tuple[str, str, bytes]  # the method, the path and the body


def measure() -> Iterator[str]:
    rows = []
    with testbed_with_noop(invokers=1) as client:
        latencies_ms(port_of(client), 1, 0.5)
        quiet_ms = [max(latencies_ms(port_of(client), 1, 0.5)) for _ in range(ROUNDS)]
        rows.append(["No deploy", "", *_median_and_worst(quiet_ms)])
        for api, uploads in _uploads().items():
            rounds = [_deploy_during_calls(client, upload) for upload in uploads]
            seconds, longest_ms = zip(*rounds, strict=True)
            rows.append([api, f"{median(seconds):.1f} s", *_median_and_worst(list(longest_ms))])
    yield table(["API", "Deploy", "Longest call, median", "Longest call, worst"], rows)


def _median_and_worst(times_ms: list[float]) -> list[str]:
    return [f"{median(times_ms):.0f} ms", f"{max(times_ms):.0f} ms"]


def _uploads() -> dict[str, list[Upload]]:
    encode = msgspec.json.encode
    files = NOOP.files | {"data": random.Random(0).randbytes(CODE_MIB * 2**20)}
    archive = zip_code(Code(files | {"__main__.py": files["main.py"]}))
    package = encode(Package("large", files, network=NO_NETWORK))
    settings = {"FunctionName": "on-lambda", "Runtime": "python3.11", "Handler": "main.main"}
    creation = encode(settings | {"Code": {"ZipFile": archive}})
    update = ("PUT", "/2015-03-31/functions/on-lambda/code", encode({"ZipFile": archive}))
    action = encode({"exec": {"kind": "python:default", "code": archive}})
    return {
        "testbed": [("PUT", "/v1/functions/large", package)] * ROUNDS,
        "testbed, with a trial": [("PUT", "/v1/functions/large/trial", package)] * ROUNDS,
        "Lambda": [("POST", "/2015-03-31/functions", creation), *[update] * (ROUNDS - 1)],
        "OpenWhisk": [("PUT", "/api/v1/namespaces/_/actions/a?overwrite=true", action)] * ROUNDS,
    }


def _deploy_during_calls(client: Client, upload: Upload) -> tuple[float, float]:
    """Return the deploy's seconds, and the longest call's milliseconds."""
    receiver, sender = multiprocessing.Pipe()
    deployer = multiprocessing.get_context("fork").Process(
        target=_deploy, args=(client, upload, sender)
    )
    deployer.start()
    latencies = []
    while deployer.is_alive():
        latencies += latencies_ms(port_of(client), 1, SLICE_S)
    assert deployer.exitcode == 0, "the deploy failed"
    return receiver.recv(), max(latencies)


def _deploy(client: Client, upload: Upload, seconds: Connection) -> None:
    method, path, body = upload
    connection = http.client.HTTPConnection("127.0.0.1", port_of(client), timeout=60)
    began = perf_counter()
    connection.request(method, path, body, {"Authorization": f"Bearer {client.token}"})
    response = connection.getresponse()
    assert response.status < http.HTTPStatus.MULTIPLE_CHOICES, response.read()
    seconds.send(perf_counter() - began)


SECTION = Section(
    "large-deploy", "Calls during a large deploy", METHOD, "real", minutes=1, measure=measure
)
