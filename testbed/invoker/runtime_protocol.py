"""The protocol of testbed's own runtimes. docs/contributing.md specifies its frames."""

from collections.abc import Callable, Mapping
from enum import Enum
from struct import Struct

import msgspec

from testbed.api.link.calls import CallOptions
from testbed.api.link.frames import FrameReader, ProtocolError, frame
from testbed.api.link.messages import Invoke
from testbed.functions.aws import function_arn
from testbed.functions.package import Package
from testbed.functions.protocols import CallProtocol
from testbed.invoker.code_frames import code_frames
from testbed.invoker.engines import PIDS_LIMIT
from testbed.invoker.environment import url_variables
from testbed.invoker.session import SessionListener
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.util.constants import MIB

# To the runtime, after those of `code_frames`
LOAD = ord("L")  # the function's settings; the runtime then imports the files sent so far
CALL = ord("C")  # CALL_HEADER, the call's context, and its event

# From the runtime. Every payload begins with REPLY_HEADER.
HELLO = ord("H")  # The runtime has started.
READY = ord("R")  # The function has loaded.
INIT_FAILED = ord("I")  # why the function could not be loaded
RESULT = ord("O")  # the function's result, as JSON
RAISED = ord("E")  # the error that the function raised
FAILED = ord("F")  # an error as the function's protocol reports it, a zero byte, and its message
TOO_LARGE = ord("T")  # the size of a result that is over the limit
NO_MEMORY = ord("M")  # An allocation failed.
CRASHED = ord("X")  # why the runtime is about to exit

# Both ways: a connection's number in place of a call's, and bytes to or from TESTBED_URL
TUNNEL = ord("B")

CONNECTION_NUMBER = Struct(">Q")
CALL_HEADER = Struct(">QII")  # the call's number, the limit on its result, and its context's length
REPLY_HEADER = Struct(">QQ")  # the call's number, and the function's run time in nanoseconds
RESULT_SIZE = Struct(">Q")
MAX_MESSAGE_BYTES = MIB
# A response's body comes inside JSON, where one byte can take six. The seventh is for its headers.
JSON_BYTES_PER_BODY_BYTE = 7
MAX_CALL_THREADS = PIDS_LIMIT - 56  # The rest are for the function's own threads and processes.

# These frames end a call, and leave the container able to serve the next.
REPLIES = {RESULT, RAISED, FAILED, TOO_LARGE}
FATAL_ERRORS = {
    INIT_FAILED: ErrorKind.INIT_FAILED,
    NO_MEMORY: ErrorKind.OUT_OF_MEMORY,
    CRASHED: ErrorKind.CRASHED,
}


class Phase(Enum):
    BOOTING = "booting"
    EMPTY = "waiting for its function"
    LOADING = "loading"
    IDLE = "idle"
    CALLED = "running a call"


class RuntimeSession:
    """A `Session` with one of testbed's runtimes. It holds the phase and the running calls.

    The function shares a process with the runtime, so no frame is trusted to come in its turn.
    """

    def __init__(self, write: Callable[[bytes], None], listener: SessionListener) -> None:
        self._write = write
        self._listener = listener
        self._frames = FrameReader(REPLY_HEADER.size + MAX_MESSAGE_BYTES)
        self._phase = Phase.BOOTING
        self._package: Package | None = None
        self._last_call_number = 0
        self._running: dict[int, Invoke] = {}  # by number

    def load(self, package: Package, variables: Mapping[str, str]) -> None:
        self._phase = Phase.LOADING
        self._package = package
        for data in code_frames(package.code, variables):
            self._write(data)
        self._write(load_frame(package))

    def call(self, call: Invoke) -> None:
        assert self._package is not None
        self._phase = Phase.CALLED
        self._last_call_number += 1
        self._running[self._last_call_number] = call
        limit = _result_limit(call.options)
        largest_reply = REPLY_HEADER.size + limit + MAX_MESSAGE_BYTES
        self._frames.max_payload_bytes = max(self._frames.max_payload_bytes, largest_reply)
        context = _context_of(call, self._package)
        header = CALL_HEADER.pack(self._last_call_number, limit, len(context))
        self._write(frame(CALL, header + context + call.payload))

    def undelivered_requests(self) -> list[str]:
        return []  # A runtime does not say when it has read a call.

    def tunnel_to_function(self, connection: int, data: bytes) -> None:
        self._write(frame(TUNNEL, CONNECTION_NUMBER.pack(connection) + data))

    def data_received(self, data: bytes) -> None:
        for kind, payload in self._frames.feed(data):
            if len(payload) < REPLY_HEADER.size:
                raise ProtocolError("a frame is too short")
            call_number, run_ns = REPLY_HEADER.unpack_from(payload)
            body = payload[REPLY_HEADER.size :]
            if kind in REPLIES:
                self._reply_received(kind, call_number, run_ns / 1e9, body)
            elif kind == TUNNEL and self._package is not None:
                self._listener.tunnel_from_function(call_number, body)
            elif kind == HELLO:
                self._advance(kind, Phase.BOOTING, Phase.EMPTY)
                self._listener.booted()
            elif kind == READY:
                self._advance(kind, Phase.LOADING, Phase.IDLE)
                self._listener.loaded()
            elif kind in FATAL_ERRORS:
                self._listener.failed(Failure(FATAL_ERRORS[kind], body.decode(errors="replace")))
            else:
                raise ProtocolError(f"no frame is of kind {kind}")

    def _reply_received(self, kind: int, call_number: int, run_s: float, body: bytes) -> None:
        if self._phase is not Phase.CALLED:
            raise self._out_of_turn(kind)
        if call_number not in self._running:
            raise ProtocolError("a reply is for another call")
        call = self._running.pop(call_number)
        if not self._running:
            self._phase = Phase.IDLE
        result, failure = _read_reply(kind, body, call.options)
        self._listener.replied(call.request, run_s, result, failure)

    def _advance(self, kind: int, expected: Phase, following: Phase) -> None:
        if self._phase is not expected:
            raise self._out_of_turn(kind)
        self._phase = following

    def _out_of_turn(self, kind: int) -> ProtocolError:
        return ProtocolError(f"a frame {chr(kind)} came while it was {self._phase.value}")


def load_frame(package: Package) -> bytes:
    settings = {
        "protocol": package.protocol,
        "handler": package.handler,
        "concurrency": package.concurrency,
        "max_threads": MAX_CALL_THREADS,
        "url_variables": url_variables(package),
    }
    return frame(LOAD, msgspec.json.encode(settings))


def _context_of(call: Invoke, package: Package) -> bytes:
    """Return what another platform tells a function about its call.

    It has a timeout and no deadline, since the engine's clock may not be this machine's.
    """
    if package.protocol is CallProtocol.TESTBED:
        return b""
    context = {"id": call.uuid, "timeout_ms": round(package.timeout_s * 1000)}
    if package.protocol is CallProtocol.LAMBDA:
        digits = call.uuid.replace("-", "")
        context |= {
            "arn": function_arn(package.name),
            "trace_id": f"Root=1-{digits[:8]}-{digits[8:]};Parent={digits[16:]};Sampled=0",
            "client_context": call.options.client_context,
        }
    return msgspec.json.encode(context)


def _result_limit(options: CallOptions) -> int:
    """The limit of an HTTP call is on the response's body, which `translation` checks."""
    if options.http is None:
        return options.max_result_bytes
    return options.max_result_bytes * JSON_BYTES_PER_BODY_BYTE


def _read_reply(kind: int, body: bytes, options: CallOptions) -> tuple[bytes, Failure | None]:
    """Return the call's result and its failure."""
    if kind == TOO_LARGE:
        if len(body) != RESULT_SIZE.size:
            raise ProtocolError("a frame T holds no size")
        [size] = RESULT_SIZE.unpack(body)
        message = f"the result has {size:,} bytes, over {options.max_result_bytes / MIB:g} MiB"
        return b"", Failure(ErrorKind.RESULT_TOO_LARGE, message)
    if kind == RAISED:
        return b"", _function_error(body)
    result, failure = body, None
    if kind == FAILED:
        result, _, description = body.partition(b"\0")
        failure = _function_error(description)
    if len(result) > _result_limit(options):
        raise ProtocolError("a result is over its call's limit")
    return result, failure


def _function_error(message: bytes) -> Failure:
    return Failure(ErrorKind.FUNCTION_ERROR, message.decode(errors="replace"))
