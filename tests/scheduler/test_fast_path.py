"""The fast path must answer every request as aiohttp alone does."""

import asyncio
import re
from contextlib import asynccontextmanager, suppress
from contextvars import copy_context

import pytest
from aiohttp import web

from testbed.functions.package import Package
from testbed.scheduler import bodies
from testbed.scheduler.callers import Caller, current_caller
from testbed.scheduler.fast_path import server as fast_path
from testbed.scheduler.server import HTTP_OPTIONS
from testbed.scheduling.core.outcomes import ErrorKind, Failure, Origin
from testbed.scheduling.core.records import RequestRecord
from tests.scheduler.fakes import TOKEN

CODE = {"main.py": b"def main(params):\n    return params\n"}
VARYING_HEADERS = re.compile(rb"(?i)^(server-timing|[\w-]*request-id|testbed-start): .*")


def call(*headers, body=b'{"a":1}', target="f/invoke", version="1.1", host="localhost", size=None):
    lines = [f"POST /v1/functions/{target} HTTP/{version}", *headers]
    if host:
        lines.append(f"Host: {host}")
    if size != "":
        lines.append(f"Content-Length: {size or len(body)}")
    return "\r\n".join([*lines, "", ""]).encode() + body


PLAIN = call()
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
LAST = HEALTH.replace(b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n")
CHUNKS = b"2\r\n{}\r\n0\r\n\r\n"
LARGE = call(body=b'{"a":"%s"}' % (b"x" * 100_000))
# Each case has its packets, and how many of its calls the fast path takes.
CASES = {
    "plain": ([PLAIN], 1),
    "repeated": ([PLAIN, call(body=b'{"b":2}'), call(body=b'{"c":33}')], 3),
    "no body": ([call(body=b"", size="")], 1),
    "keep-alive": ([call("connection: Keep-Alive")], 1),
    "own origin": ([call("Origin: http://localhost")], 1),
    "split body": ([PLAIN[:-7], PLAIN[-7:-3], PLAIN[-3:]], 1),
    "split head": ([PLAIN[:9], PLAIN[9:50], PLAIN[50:]], 0),
    "pipelined": ([PLAIN + call(body=b'{"b":2}') + HEALTH + PLAIN], 1),
    "pipelined and large": ([PLAIN + LARGE * 3], 1),
    "blank line after": ([PLAIN + b"\r\n", PLAIN], 1),
    "another route between": ([PLAIN, HEALTH, PLAIN], 1),
    "bad after good": ([PLAIN, call(body=b'{"a":1]')], 1),
    "foreign after good": ([PLAIN, call("Origin: http://example.com")], 1),
    "chunked": ([call("Transfer-Encoding: chunked", body=CHUNKS, size="")], 0),
    "chunked with a length": ([call("Transfer-Encoding: chunked", body=CHUNKS)], 0),
    "expect": ([call("Expect: 100-continue")[:-7], PLAIN[-7:]], 0),
    "HTTP/1.0": ([call(version="1.0")], 0),
    "close": ([call("Connection: close")], 0),
    "upgrade": ([call("Connection: upgrade", "Upgrade: h2c")], 0),
    "false encoding": ([call("Content-Encoding: gzip")], 0),
    "two lengths": ([call("Content-Length: 7")], 0),
    "signed length": ([call(size="+7")], 0),
    "two hosts": ([call("host: example.com")], 0),
    "no host": ([call(host="")], 0),
    "foreign host": ([call(host="example.com")], 0),
    "folded header": ([call("A: b", " c")], 0),
    "bare line feed": ([call("A: b\nC: d")], 0),
    "control character": ([call("A: b\x01")], 0),
    "not ASCII": ([call("A: é")], 0),
    "long header": ([call("A: " + "b" * 9000)], 0),
    "many headers": ([call(*(f"A{number}: b" for number in range(200)))], 0),
    "query": ([call(target="f/invoke?x=1")], 0),
    "escaped name": ([call(target="%66/invoke")], 0),
    "unknown function": ([call(target="g/invoke")], 0),
    "not an object": ([call(body=b"[]")], 0),
    "large": ([LARGE], 0),
}


@pytest.fixture(autouse=True)
def _warm_function(api):
    api.deploy(Package("f", CODE))
    api("POST /v1/functions/f/invoke")


@asynccontextmanager
async def connected(server):
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    reader, writer = await asyncio.open_connection(*runner.addresses[0])
    try:
        async with asyncio.timeout(10):
            yield reader, writer
    finally:
        writer.close()
        await runner.cleanup()


def fast_server(api):
    return fast_path.FastPathServer(api.routes.handle, api.scheduler, api.access, **HTTP_OPTIONS)


async def read_until_closed(reader):
    """A server that closes with a packet still unread resets the connection, after its reply."""
    received = b""
    with suppress(ConnectionResetError):
        while block := await reader.read(2**16):
            received += block
    return received


async def transcript(server, packets):
    async with connected(server) as (reader, writer):
        received = asyncio.create_task(read_until_closed(reader))
        for packet in [*packets, LAST]:
            if not received.done():
                writer.write(packet)
                await asyncio.wait([received], timeout=0.01)
        lines = (await received).split(b"\r\n")
    return [
        VARYING_HEADERS.sub(rb"\1", line)
        for line in lines
        if not line.startswith((b"Server:", b"Date:"))
    ]


def compare(api, packets):
    """Return the transcript, and how many calls never reached aiohttp."""
    slow = api.runner.run(_with_server(lambda: web.Server(api.routes.handle), packets))
    submitted = []
    with pytest.MonkeyPatch.context() as patch:
        submit = fast_path.FastConnection._submit
        patch.setattr(
            fast_path.FastConnection, "_submit", lambda *args: submitted.append(submit(*args))
        )
        fast = api.runner.run(_with_server(lambda: fast_server(api), packets))
    assert fast == slow
    assert api.scheduler.bodies._held_bytes == 0
    return fast, len(submitted)


async def _with_server(make_server, packets):
    return await transcript(make_server(), packets)


@pytest.mark.parametrize("case", CASES)
def test_both_paths_answer_alike(api, case):
    packets, expected_fast_calls = CASES[case]
    lines, fast_calls = compare(api, packets)
    assert lines[0].startswith(b"HTTP/1.")
    assert fast_calls == expected_fast_calls


@pytest.mark.parametrize(("token", "status"), [(TOKEN, b"200"), ("wrong", b"401"), ("", b"401")])
def test_beyond_loopback_each_call_needs_the_token(api, token, status):
    api.restart(listens_on_loopback=False)
    api("POST /v1/functions/f/invoke")
    packets = [call(f"Authorization: Bearer {secret}") for secret in (TOKEN, token)]
    lines, fast_calls = compare(api, packets)
    assert re.findall(rb"HTTP/1.1 (\d+)", b"".join(lines))[:2] == [b"200", status]
    assert fast_calls == 1 + (token == TOKEN)


def test_a_failed_call_is_answered_alike(api):
    api.invoker.failure = Failure(ErrorKind.FUNCTION_ERROR, "é")
    lines, fast_calls = compare(api, [PLAIN, PLAIN])
    assert (lines[0], fast_calls) == (b"HTTP/1.1 502 Bad Gateway", 2)


def test_a_call_that_the_core_refuses_at_once_is_answered_alike(api):
    api.deploy(Package("f", CODE, reserved_concurrency=0))
    lines, fast_calls = compare(api, [PLAIN, PLAIN])
    assert (lines[0], fast_calls) == (b"HTTP/1.1 429 Too Many Requests", 2)


def test_the_budget_for_bodies_holds(api, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_HELD_BYTES", 3)
    lines, fast_calls = compare(api, [PLAIN])
    assert (lines[0], fast_calls) == (b"HTTP/1.1 429 Too Many Requests", 0)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


def test_a_caller_that_hangs_up_leaves_the_queue(api):
    async def hang_up():
        api.invoker.close()
        cluster = api.scheduler.core.cluster
        async with connected(fast_server(api)) as (_, writer):
            writer.write(PLAIN)
            await until(lambda: cluster.queued == 1)
            writer.close()
            await until(lambda: cluster.queued == 0)

    api.runner.run(hang_up())
    records = api.scheduler.records.read(0).entries
    last_request = [record for record in records if isinstance(record, RequestRecord)][-1]
    assert last_request.failure.kind is ErrorKind.ABANDONED
    assert api.scheduler.bodies._held_bytes == 0


def test_an_idle_connection_goes_to_aiohttp_and_still_works(api, monkeypatch):
    monkeypatch.setattr(fast_path, "IDLE_CHECK_S", 0.001)

    async def call_late():
        server = fast_server(api)
        async with connected(server) as (reader, writer):
            await until(lambda: server.connections)
            writer.write(PLAIN)
            return await reader.readline()

    assert api.runner.run(call_late()) == b"HTTP/1.1 200 OK\r\n"


def test_a_connection_does_not_inherit_the_caller_whose_event_answered_it(api):
    """The core's timer, for one, keeps the context of the function's call that set it."""
    api.restart(listens_on_loopback=False)

    def shut_down_as_a_function():
        current_caller.set(Caller(Origin.FUNCTION))
        api.scheduler.shut_down()

    async def pipeline():
        api.invoker.close()
        async with connected(fast_server(api)) as (reader, writer):
            writer.write(call(f"Authorization: Bearer {TOKEN}") + PLAIN + LAST)
            await until(lambda: api.scheduler.core.cluster.queued == 1)
            copy_context().run(shut_down_as_a_function)
            return await reader.read()

    statuses = re.findall(rb"HTTP/1.1 (\d+)", api.runner.run(pipeline()))
    assert statuses == [b"503", b"401", b"200"]
