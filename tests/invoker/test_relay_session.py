"""The invoker's end of the relay, with the test playing the relay and the function's program."""

import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtimes.relay import relay as relay_program
from testbed.api.link.calls import CallOptions, RequestHead
from testbed.api.link.frames import FrameReader, ProtocolError, frame
from testbed.api.link.messages import Invoke
from testbed.functions.package import Package
from testbed.functions.protocols import CallProtocol
from testbed.invoker.relay import link
from testbed.invoker.relay.client_connection import WAIT_FOR_EXIT_S
from testbed.invoker.relay.session import RelaySession
from testbed.invoker.relay.web_server import WRONG_PORT_AFTER_S
from tests.support.virtual_time import advance, in_virtual_time

SERVER = Package(
    "f", {"a": b""}, protocol=CallProtocol.HTTP, command="serve -p ${PORT:-1} '$OTHER x'"
)
BOOTSTRAP = Package("f", {"bootstrap": b""}, protocol=CallProtocol.LAMBDA)
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"
NEXT = b"GET /2018-06-01/runtime/invocation/next HTTP/1.1\r\nHost: x\r\n\r\n"
TUNNEL_PORT = 0x9000
# Port 8000 on every address, Docker's DNS, a connection that is not listening, and the tunnel.
SOCKET_TABLE = b"""\
   0: 00000000:1F40 00000000:0000 0A 00000000:00000000
   1: 0B00007F:9C41 00000000:0000 0A 00000000:00000000
   2: 0100007F:1F41 0100007F:1F40 01 00000000:00000000
   3: 0100007F:9000 00000000:0000 0A 00000000:00000000
"""


class FakeRelay:
    """Holds the frames that a session has sent, and what it has told its listener."""

    def __init__(self, package):
        self.sent = []
        self.heard = []
        self.session = RelaySession(self._write, self, is_isolated=True)
        self.say(link.HELLO)
        self.session.load(package, {})
        self.say(link.PORT, TUNNEL_PORT)
        self.say(link.PORT, 8080)

    def say(self, kind, number=0, body=b""):
        self.session.data_received(frame(kind, link.NUMBER.pack(number) + body))

    def bodies(self, kind):
        return [payload[link.NUMBER.size :] for sent, payload in self.sent if sent == kind]

    def get(self, request="r1", body=b""):
        head = RequestHead("GET", "/a?b=c", [("Host", "h")], "127.0.0.1")
        self.session.call(Invoke("c1", request, body, options=CallOptions(100, head)))

    def post(self, path, body):
        head = f"POST /2018-06-01/runtime/{path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
        self.say(link.DATA, 2, f"{head}\r\n\r\n".encode() + body)
        return int(self.bodies(link.DATA)[-1].split()[1])

    def _write(self, data):
        self.sent += FrameReader(len(data)).feed(data)

    def booted(self):
        pass

    def loaded(self):
        self.heard.append("loaded")

    def replied(self, request, run_s, result, failure, http=None):
        self.heard.append((request, result, failure and failure.message, http))

    def failed(self, failure):
        self.heard.append(f"{failure.kind}: {failure.message}")


def listening_server():
    relay = FakeRelay(SERVER)
    relay.say(link.READY)
    assert relay.heard.pop() == "loaded"
    return relay


def called_bootstrap():
    relay = FakeRelay(BOOTSTRAP)
    relay.say(link.ACCEPTED, 2)
    relay.say(link.DATA, 2, NEXT)
    assert relay.heard.pop() == "loaded"
    relay.session.call(Invoke("c1", "r1", b"[1]", uuid="u1"))
    return relay


@in_virtual_time
async def test_the_command_is_split_and_only_known_variables_are_expanded():
    assert FakeRelay(SERVER).bodies(link.START) == [b"serve\0-p\x008080\0$OTHER x\0"]


@in_virtual_time
async def test_a_server_on_another_port_is_named_before_its_timeout():
    relay = FakeRelay(SERVER)
    await advance(WRONG_PORT_AFTER_S)
    assert relay.bodies(link.LIST_SOCKETS) == [b""]
    relay.say(link.SOCKETS, body=SOCKET_TABLE)
    [failure] = relay.heard
    assert failure.startswith("init_failed: f listens on 0.0.0.0:8000, but not on 127.0.0.1:8080")


@in_virtual_time
async def test_a_server_that_never_listens_has_its_whole_timeout():
    relay = FakeRelay(SERVER)
    await advance(WRONG_PORT_AFTER_S)
    relay.say(link.SOCKETS)
    assert relay.heard == []
    await advance(SERVER.timeout_s - WRONG_PORT_AFTER_S - 0.1)
    relay.say(link.SOCKETS)
    [failure] = relay.heard
    assert failure.startswith("init_failed: f did not listen on port 8080")


@pytest.mark.parametrize(
    "response",
    [
        OK,
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK,
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n\r\n",
        b"HTTP/1.1 200 OK\nContent-Length: 2\n\nhi",
        b"HTTP/1.0 200 OK\r\nConnection: close\r\n\r\nhi",
    ],
)
@in_virtual_time
async def test_every_way_to_frame_a_body_gives_the_same_reply(response):
    relay = listening_server()
    relay.get()
    for byte in response:
        relay.say(link.DATA, 1, bytes([byte]))
    relay.say(link.CLOSE, 1)
    [(request, body, failure, head)] = relay.heard
    assert (request, body, failure, head.status) == ("r1", b"hi", None, 200)


@pytest.mark.parametrize(("after_response", "connections"), [(b"", 1), (OK, 2)])
@in_virtual_time
async def test_a_connection_is_used_again_unless_it_has_said_too_much(after_response, connections):
    relay = listening_server()
    relay.get("r1")
    relay.say(link.DATA, 1, OK + after_response)
    relay.get("r2")
    assert len(relay.bodies(link.CONNECT)) == connections
    assert [reply[0] for reply in relay.heard] == ["r1"]


@in_virtual_time
async def test_a_body_that_the_server_may_not_have_read_never_precedes_another_call():
    relay = listening_server()
    relay.get("r1", body=b"GET /mine HTTP/1.1\r\n\r\n")
    relay.say(link.DATA, 1, OK)
    relay.get("r2")
    relay.say(link.DATA, 1, OK)
    assert [reply[0] for reply in relay.heard] == ["r1"]


@in_virtual_time
async def test_no_connection_is_left_idle_while_another_call_waits():
    relay = listening_server()
    relay.get("r1")
    relay.get("r2")
    relay.say(link.DATA, 1, OK)
    assert relay.bodies(link.CLOSE) == [b""]


@in_virtual_time
async def test_calls_at_once_have_a_connection_each_and_end_in_any_order():
    relay = listening_server()
    relay.get("r1")
    relay.get("r2")
    relay.say(link.DATA, 3, OK)
    relay.say(link.DATA, 1, OK.replace(b"hi", b"ho"))
    assert [reply[:2] for reply in relay.heard] == [("r2", b"hi"), ("r1", b"ho")]


@in_virtual_time
async def test_a_server_that_refuses_a_connection_has_crashed():
    relay = listening_server()
    relay.get()
    relay.say(link.REFUSED, 1)
    await advance(WAIT_FOR_EXIT_S)
    assert relay.heard == ["crashed: f has stopped listening"]
    assert relay.session.undelivered_requests() == ["r1"]


@pytest.mark.parametrize("ending", [link.CLOSE, link.REFUSED])
@in_virtual_time
async def test_a_servers_exit_is_left_to_the_engine_to_report_however_long_that_takes(ending):
    relay = listening_server()
    relay.get()
    relay.say(ending, 1)
    relay.say(link.EXITED)
    await advance(10 * WAIT_FOR_EXIT_S)
    assert relay.heard == []


def test_the_relay_says_that_its_program_has_exited(tmp_path):
    command = [sys.executable, relay_program.__file__, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, start_new_session=True, **pipes) as process:
        link.RelayLink(process.stdin.write).start(["sh", "-c", "exit 3"], {})
        frames = FrameReader(link.MAX_PAYLOAD_BYTES).feed(process.stdout.read())
        assert [kind for kind, _ in frames] == [link.HELLO, link.EXITED]
        assert process.wait() == 3


@given(st.lists(st.sampled_from(OK.splitlines(keepends=True)) | st.binary(min_size=1), max_size=6))
def test_whatever_a_server_sends_its_call_has_one_outcome(chunks):
    @in_virtual_time
    async def play():
        relay = listening_server()
        relay.get()
        for chunk in chunks:
            relay.say(link.DATA, 1, chunk)
        relay.say(link.CLOSE, 1)
        await advance(WAIT_FOR_EXIT_S)
        assert [reply[0] for reply in relay.heard] == ["r1"]

    play()


def test_a_runtime_cannot_answer_another_call_or_answer_twice():
    relay = called_bootstrap()
    assert relay.bodies(link.DATA)[-1].endswith(b"\r\n\r\n[1]")
    assert relay.post("invocation/u0/response", b"0") == 400
    assert relay.post("init/error", b"{}") == 403
    assert relay.post("invocation/u1/response", b"1") == 202
    assert relay.post("invocation/u1/response", b"2") == 400
    assert relay.heard == [("r1", b"1", None, None)]


def test_a_call_is_undelivered_until_the_runtime_asks_for_it():
    relay = called_bootstrap()
    assert relay.session.undelivered_requests() == []
    relay.post("invocation/u1/response", b"1")
    relay.session.call(Invoke("c1", "r2", b"[2]", uuid="u2"))
    assert relay.session.undelivered_requests() == ["r2"]


def test_an_error_in_plain_text_becomes_a_document():
    relay = called_bootstrap()
    relay.post("invocation/u1/error", b"no disk")
    [(_, document, message, _)] = relay.heard
    assert message == "Runtime.Unknown: no disk"
    assert json.loads(document) == {"errorType": "Runtime.Unknown", "errorMessage": "no disk"}


def test_a_call_is_never_handed_over_twice():
    relay = called_bootstrap()
    relay.say(link.DATA, 2, NEXT)
    assert relay.heard == ["crashed: f asked for its next call without answering this one"]


frames = st.tuples(
    st.sampled_from(b"HPRQAIUBZ?"), st.integers(0, 4), st.sampled_from([OK, NEXT]) | st.binary()
)


@given(st.sampled_from([listening_server, called_bootstrap]), st.lists(frames, max_size=8))
def test_any_frames_raise_only_a_protocol_error_and_load_nothing_again(make_relay, said):
    @in_virtual_time
    async def play():
        relay = make_relay()
        with suppress(ProtocolError):
            for kind, number, body in said:
                relay.say(kind, number, body)
        assert "loaded" not in relay.heard

    play()
