"""Sends a soak's async calls through each API, and reads every outcome back twice."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from itertools import cycle
from json import JSONDecodeError
from threading import Event
from typing import Any, NamedTuple

import httpx

from testbed.api.models import REQUEST_ID_HEADER
from testbed.experiments.soak.counter import Acceptance, Reports
from testbed.experiments.soak.evidence import AsyncOutcome, Evidence
from testbed.experiments.soak.functions import ACTION, CHAIN, LAMBDA, MEDIUM, WEB, params_for

CALL_INTERVAL_S = 0.08
RUN_MS = 50
READ_INTERVAL_S = 0.5
# By then the scheduler may have restarted, and the result is still far from being dropped.
READ_AGAIN_AFTER_S = 30.0
END_TIMEOUT_S = 120.0
OPENWHISK = "/api/v1/namespaces/_"
READ_ATTEMPTS = 5


class Route(NamedTuple):
    function: str
    path: str
    headers: dict[str, str] | None = None


ROUTES = [
    Route(MEDIUM, f"/v1/functions/{MEDIUM}/invoke?async=true"),
    Route(
        LAMBDA, f"/2015-03-31/functions/{LAMBDA}/invocations", {"X-Amz-Invocation-Type": "Event"}
    ),
    Route(ACTION, f"{OPENWHISK}/actions/{ACTION}"),
    Route(CHAIN, f"/v1/functions/{CHAIN}/invoke?async=true"),
    Route(WEB, f"/v1/functions/{WEB}/invoke?async=true"),
]


@dataclass
class WatchedCall:
    acceptance: Acceptance
    since: float  # when it was accepted, and later when its outcome was first read
    first_reading: Any = None


class AsyncCalls:
    """Holds the accepted calls whose outcomes have not yet been read twice."""

    def __init__(
        self, http: httpx.Client, numbers: Iterator[int], reports: Reports, evidence: Evidence
    ) -> None:
        self._http = http
        self._numbers = numbers
        self._acceptances = reports.acceptances
        self._evidence = evidence
        self._request_ids: dict[int, str] = {}  # by number; a call may be reported twice
        self._unfinished: list[WatchedCall] = []
        self._read_once = deque[WatchedCall]()

    @contextmanager
    def sending(self, duration_s: float) -> Iterator[None]:
        """Send calls and read outcomes in the background, for at most as long as the block."""
        stop = Event()
        with ThreadPoolExecutor() as threads:
            tasks = [threads.submit(self._send, duration_s, stop), threads.submit(self._read, stop)]
            try:
                yield
            finally:
                stop.set()
        for task in tasks:
            task.result()

    def read_the_rest(self) -> None:
        """Wait for every call to end. The last to end may accept more calls, as a chain does."""
        while self._unfinished or not self._acceptances.empty():
            self._read_unfinished()
            time.sleep(READ_INTERVAL_S if self._unfinished else 0)
        self._read_again(after_s=0)

    def _send(self, duration_s: float, stop: Event) -> None:
        deadline = time.monotonic() + duration_s
        for route in cycle(ROUTES):
            if stop.wait(CALL_INTERVAL_S) or time.monotonic() > deadline:
                return
            number = next(self._numbers)
            params = params_for(route.function, number, RUN_MS) | {"is_async": True}
            try:
                reply = self._http.post(route.path, json=params, headers=route.headers)
            except httpx.TransportError:
                self._evidence.async_calls_cut_off += 1
                continue
            if reply.status_code != HTTPStatus.ACCEPTED:
                self._evidence.async_refusals.append(f"{route.function}: {reply.text}")
                continue
            activation_id = reply.json()["activationId"] if route.function == ACTION else None
            request_id = reply.headers[REQUEST_ID_HEADER]
            self._acceptances.put(Acceptance(number, request_id, activation_id))

    def _read(self, stop: Event) -> None:
        while not stop.wait(READ_INTERVAL_S):
            self._read_unfinished()
            self._read_again(READ_AGAIN_AFTER_S)

    def _take_acceptances(self) -> None:
        while not self._acceptances.empty():
            acceptance = self._acceptances.get()
            if self._request_ids.get(acceptance.number) != acceptance.request_id:
                self._request_ids[acceptance.number] = acceptance.request_id
                self._unfinished.append(WatchedCall(acceptance, time.monotonic()))

    def _read_unfinished(self) -> None:
        self._take_acceptances()
        calls = self._unfinished
        self._unfinished = []
        for call in calls:
            status = self._get(f"/v1/requests/{call.acceptance.request_id}")
            is_unfinished = status.get("state") in ("queued", "running")
            if is_unfinished and time.monotonic() - call.since < END_TIMEOUT_S:
                self._unfinished.append(call)
                continue
            call.first_reading = (status, self._activation(call.acceptance))
            call.since = time.monotonic()
            self._read_once.append(call)

    def _read_again(self, after_s: float) -> None:
        while self._read_once and time.monotonic() - self._read_once[0].since >= after_s:
            call = self._read_once.popleft()
            number, request_id, activation_id = call.acceptance
            reading = (self._get(f"/v1/requests/{request_id}"), self._activation(call.acceptance))
            status, activation = call.first_reading
            outcome = AsyncOutcome(
                number=number,
                request_id=request_id,
                state=status.get("state", "missing"),
                attempts=status.get("attempts", 1),
                result_number=status.get("result", {}).get("call"),
                has_changed=reading != call.first_reading,
                is_event=status.get("function") == LAMBDA,
            )
            if activation_id is not None:
                states = {True: "ok", False: "failed", None: "missing"}
                outcome.activation_state = states[activation.get("success")]
            self._evidence.async_outcomes.append(outcome)

    def _activation(self, acceptance: Acceptance) -> Any:
        if acceptance.activation_id is None:
            return None
        return self._get(f"{OPENWHISK}/activations/{acceptance.activation_id}/result")

    def _get(self, path: str) -> Any:
        """A killed scheduler closes its connections, and a new one waits for the next.

        An outcome that cannot be read is returned empty, and so is judged to be missing.
        """
        for _ in range(READ_ATTEMPTS):
            with suppress(httpx.TransportError, JSONDecodeError):
                return self._http.get(path).json()
        return {}
