"""Records each request that the users of a locustfile send.

`Recorder` wraps Locust's two HTTP clients, and writes a sample for each request. A redirect that a
client follows is another request. A locustfile may reject a reply afterwards, by calling
`response.failure` or by raising an exception, and the recorder writes that down as an event.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import gevent
import locust
import msgspec
from gevent.pool import Group
from locust.clients import HttpSession
from locust.contrib.fasthttp import FastHttpSession
from locust.user.task import DefaultTaskSet, TaskSet

from testbed.loadgen.destinations import Destination
from testbed.loadgen.exchange import (
    EVENTS_FILE,
    LOCUST_FAILURE,
    NO_REPLY,
    OK,
    SAMPLES_FILE,
    ClientSample,
    ClosedLoopEvent,
    RequestAccepted,
    RequestRejected,
    RequestSent,
    SuiteEnded,
    is_client_error,
)
from testbed.loadgen.in_locust.common import Verdict, judge
from testbed.loadgen.in_locust.redirect import Redirector
from testbed.loadgen.in_locust.transport import Send, intercept_exchanges
from testbed.workload.arrivals import HttpRequest

MAX_MESSAGE_CHARS = 10_000
NO_DESTINATION = Destination(is_gateway=False, function="")
NO_VERDICT = Verdict(None, NO_REPLY)


@dataclass
class RecordedRequest:
    """One request and its reply, which the locustfile may yet reject."""

    sent_at: float
    destination: Destination = NO_DESTINATION
    http: HttpRequest | None = None
    position: int | None = None  # in the schedule; None while it is not part of the results
    is_sent: bool = False
    is_accepted: bool = False  # it got a 4xx, which the locustfile called a success
    response: Any = None  # held only until the request is recorded
    latency_s: float = 0.0
    verdict: Verdict = NO_VERDICT


class Recorder:
    """Holds the files of samples and events, and the requests in flight.

    Every call to a function is part of the results. Any other request is only counted, unless it
    fails or is rejected.
    """

    def __init__(self, folder: Path, redirector: Redirector, final_event: SuiteEnded) -> None:
        self.started_at: float | None = None  # when the test first started
        self._in_flight = Group()
        self._is_draining = False
        self._redirector = redirector
        self._final_event = final_event
        self._samples_file = (folder / SAMPLES_FILE).open("wb", buffering=0)
        self._events_file = (folder / EVENTS_FILE).open("wb", buffering=0)
        self._positions = count()
        # For each user's greenlet, the latest request of the task that the user is running.
        self._latest_request: WeakKeyDictionary[object, RecordedRequest] = WeakKeyDictionary()
        # For each greenlet that sends, the request that it is sending.
        self._sending: dict[object, RecordedRequest] = {}

    def install(self) -> None:
        # Locust internals: this method of both sessions uses the network, and does nothing else.
        # So the suite's listeners still run in its user's greenlet, and may raise there.
        session: Any
        for session in (HttpSession, FastHttpSession):
            session._send_request_safe_mode = self._wrap_send(session._send_request_safe_mode)
        intercept_exchanges(self._exchange, self._redirector.tls_context)
        FastHttpSession.request = _reading_the_body(FastHttpSession.request)  # type: ignore[method-assign]
        # Locust internals: every task runs through `execute_task` of one of these two classes.
        # No event marks the start of a task.
        for tasks in (TaskSet, DefaultTaskSet):
            tasks.execute_task = self._wrap_task(tasks.execute_task)  # type: ignore[method-assign]
        events: Any = locust.events
        events.request.add_listener(self._on_request)
        events.user_error.add_listener(self._on_user_error)

    def test_time_s(self, moment: float) -> float:
        """How far into the test a moment is. Anything before the test counts as its start."""
        return 0.0 if self.started_at is None else max(0.0, moment - self.started_at)

    def write_event(self, event: ClosedLoopEvent) -> None:
        self._events_file.write(msgspec.json.encode(event) + b"\n")

    def drain(self, timeout_s: float) -> None:
        """Wait for the requests in flight, and let no more be sent."""
        self._is_draining = True
        self._in_flight.join(timeout_s)

    # The patches.

    def _wrap_send(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def send_request(session: Any, method: str, url: str, **options: Any) -> Any:
            if self._is_draining:
                raise gevent.GreenletExit  # a suite that calls `sys.exit` leaves its users running
            must_read_body = options.pop("must_read_body", False)

            def send() -> Any:
                response = original(session, method, url, **options)
                if must_read_body:
                    _ = response.content
                return response

            # Locust kills its users when it stops, which would lose the slowest requests. A
            # request in a greenlet of its own survives that.
            sender = self._in_flight.spawn(self._send_and_record, send, method, url)
            response, recorded = self._wait_for(sender)
            self._latest_request[gevent.getcurrent()] = recorded
            if isinstance(response, BaseException):
                raise response
            response.testbed_request = recorded
            return response

        return send_request

    def _wait_for(self, sender: Any) -> Any:
        try:
            return sender.get()
        except gevent.GreenletExit:
            self._final_event.abandoned_requests += 1
            raise
        except gevent.Timeout as timeout:
            # The suite's own timeout must interrupt the client, which may catch it.
            if not sender.gr_frame:  # the sender has not begun, or has already finished
                sender.kill()
                raise
            sender.kill(timeout)
            return sender.get()

    def _wrap_task(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def execute_task(*args: Any) -> Any:
            # An exception in this task must not reject the request of an earlier task.
            self._latest_request.pop(gevent.getcurrent(), None)
            return original(*args)

        return execute_task

    # Recording.

    def _send_and_record(
        self, send: Callable[[], Any], method: str, url: str
    ) -> tuple[Any, RecordedRequest]:
        """Return the response, or the exception for the user's own greenlet to raise."""
        sender = gevent.getcurrent()
        self._sending[sender] = self._begin(method, url)
        try:
            response = send()
            request = self._sending[sender]
            request.verdict = judge(response, request.destination.is_gateway)
        except (Exception, gevent.Timeout) as error:
            response = error
        request = self._sending.pop(sender)
        self._finish(request, cause=getattr(response, "error", None) or response)
        return response, request

    def _exchange(self, method: str, url: str, headers: Any, send: Send) -> Any:
        """Send a request to the testbed: the suite's own, or a redirect or a retry after it."""
        sender = gevent.getcurrent()
        request = self._sending.get(sender)
        if request is None:  # the suite has bypassed `request`, and so Locust's statistics too
            request = RecordedRequest(0.0, self._redirector.destination_of(url))
        elif request.is_sent:
            was_on_gateway = request.destination.is_gateway
            if request.response is not None:
                request.verdict = judge(request.response, was_on_gateway)
            self._finish(request, cause=ConnectionError("no reply, so the client tried again"))
            request = self._sending[sender] = self._begin(method, url, was_on_gateway)
        request.is_sent = True
        self._redirector.authorize(request.destination, headers)
        request.response = send(self._redirector.url_at(request.destination, url))
        return request.response

    def _begin(
        self, method: str | bytes, url: str, was_on_gateway: bool = False
    ) -> RecordedRequest:
        destination = self._redirector.destination_of(url, was_on_gateway)
        request = RecordedRequest(perf_counter(), destination)
        if destination.is_gateway or not destination.function:
            method = method.decode() if isinstance(method, bytes) else method
            request.http = HttpRequest(method.upper(), _as_utf8(urlsplit(url).path))
        if destination.function:
            self._add_to_schedule(request)
        return request

    def _finish(self, request: RecordedRequest, cause: object) -> None:
        """`cause` says why there was no reply, if there was none."""
        request.latency_s = perf_counter() - request.sent_at
        request.response = None
        outcome = request.verdict.outcome
        if outcome == NO_REPLY:  # the locustfile's own timeout may have expired, for example
            self._write_sample(request, LOCUST_FAILURE)
            self._reject(request, cause)
        elif request.position is not None or outcome != OK:
            self._write_sample(request, outcome)
        else:
            self._final_event.other_requests += 1

    def _reject(self, request: RecordedRequest, cause: object) -> None:
        # If the reply itself was an error, that error stands as the outcome.
        verdict = request.verdict
        is_client_error_standing = is_client_error(verdict.status) and not request.is_accepted
        if verdict.outcome in (OK, NO_REPLY) and not is_client_error_standing:
            self.write_event(RequestRejected(verdict.request, _describe_error(cause)))
        if request.position is None:  # it called no function, so it has no sample yet
            self._write_sample(request, LOCUST_FAILURE)

    def _accept(self, request: RecordedRequest) -> None:
        if request.verdict.outcome != OK:
            self._final_event.accepted_failures += 1
        elif is_client_error(request.verdict.status) and request.position is not None:
            request.is_accepted = True
            self.write_event(RequestAccepted(request.position))

    def _add_to_schedule(self, request: RecordedRequest) -> int:
        """Record that a request was sent, and return its position."""
        at_s = self.test_time_s(request.sent_at)
        self.write_event(RequestSent(at_s, request.destination.function, request.http))
        request.position = next(self._positions)
        return request.position

    def _write_sample(self, request: RecordedRequest, outcome: str) -> None:
        position = self._add_to_schedule(request) if request.position is None else request.position
        verdict = request.verdict._replace(outcome=outcome)
        sample = ClientSample(position, None, request.latency_s, *verdict)
        self._samples_file.write(msgspec.json.encode(sample) + b"\n")

    # Locust's events.

    def _on_request(
        self, exception: object = None, response: Any = None, response_time: Any = None, **_: Any
    ) -> None:
        """Under `catch_response`, this fires after the locustfile has checked the response."""
        recorded = getattr(response, "testbed_request", None)
        if not isinstance(recorded, RecordedRequest):
            self._on_custom_request(exception, latency_s=float(response_time or 0) / 1000)
        elif exception:
            self._reject(recorded, exception)
        else:
            self._accept(recorded)

    def _on_custom_request(self, exception: object, latency_s: float) -> None:
        """The suite has reported a request from a client of its own."""
        self._final_event.custom_requests += 1
        if exception:
            sent_at = perf_counter() - latency_s
            request = RecordedRequest(sent_at, latency_s=latency_s, verdict=Verdict(None, OK))
            self._reject(request, exception)

    def _on_user_error(self, exception: Exception, **_: Any) -> None:
        """A task that raises after a reply is taken to have rejected that reply."""
        # Locust internals: this event fires in the greenlet of the user whose task raised.
        recorded = self._latest_request.pop(gevent.getcurrent(), None)
        if recorded:
            self._reject(recorded, exception)
        else:
            self._final_event.stray_error = _describe_error(exception)


def _reading_the_body(original: Callable[..., Any]) -> Callable[..., Any]:
    """Make the latency that a `FastHttpSession` records include the body, unless it is streamed."""

    @wraps(original)
    def request(*args: Any, **options: Any) -> Any:
        # Locust internals: `request` passes on an option that it does not know, but not `stream`.
        return original(*args, **options, must_read_body=not options.get("stream"))

    return request


def _describe_error(error: object) -> str:
    return _as_utf8(f"{type(error).__name__}: {error}")


def _as_utf8(text: str) -> str:
    """JSON cannot hold a lone surrogate."""
    return text[:MAX_MESSAGE_CHARS].encode(errors="replace").decode()
