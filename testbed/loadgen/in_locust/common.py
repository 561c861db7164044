"""What the open loop and the closed loop share."""

import os
import sys
from contextlib import suppress
from http import HTTPStatus
from time import perf_counter
from typing import Any, NamedTuple, NoReturn

import gevent
import msgspec
import requests
from gevent.select import select

from testbed.api.endpoint import Endpoint
from testbed.api.models import ERROR_HEADER, REQUEST_ID_HEADER, ErrorReply
from testbed.loadgen.exchange import NO_REPLY, OK, AdminAction
from testbed.loadgen.in_locust.verification import verify_adapter_with
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.workload.locust_suite import FATAL_PREFIX

ADMIN_TIMEOUT_S = 30
RESTART_POLL_S = 0.05
STDIN_FD = 0


class Verdict(NamedTuple):
    """What a response says of its request. The fields are the last of a `ClientSample`."""

    request: str | None
    outcome: str
    status: int = 0
    refusal: str = ""


def judge(response: Any, by_gateway: bool) -> Verdict:
    """Read a Locust response. After a connection error, its headers and content may be None."""
    headers = response.headers or {}
    request_id = headers.get(REQUEST_ID_HEADER)
    status = response.status_code
    if by_gateway and request_id and ERROR_HEADER not in headers:  # the function's own reply
        has_failed = status >= HTTPStatus.INTERNAL_SERVER_ERROR
        return Verdict(request_id, ErrorKind.FUNCTION_ERROR if has_failed else OK, status)
    if HTTPStatus.OK <= status < HTTPStatus.BAD_REQUEST:
        return Verdict(request_id, OK)
    try:
        failure = msgspec.json.decode(response.content or b"", type=ErrorReply).error
    except msgspec.DecodeError:
        return Verdict(request_id, headers.get(ERROR_HEADER, NO_REPLY))  # HEAD gets no body
    return Verdict(request_id, failure.kind, refusal="" if request_id else failure.message)


def ask_for_gateway_url(endpoint: Endpoint) -> str:
    """Each worker asks for itself, since machines may know the testbed by different names."""
    reply = _admin_session(endpoint).get(f"{endpoint.url}/v1/status", timeout=ADMIN_TIMEOUT_S)
    reply.raise_for_status()
    return str(reply.json()["gateway_url"])


def send_admin_actions(actions: list[AdminAction], endpoint: Endpoint) -> None:
    """Send each action at its time, counted from this call. A failed action ends the run.

    The actions are sent from Locust's process so that they share the load's clock. They use a
    plain session, since Locust's own clients would count them as load.
    """
    started_at = perf_counter()
    url = endpoint.url
    session = _admin_session(endpoint)
    for action in actions:
        gevent.sleep(max(0.0, started_at + action.at_s - perf_counter()))
        try:
            restarts = _restart_count(session, url) if action.kills_scheduler else None
            reply = session.request(
                action.method, url + action.path, data=action.body, timeout=ADMIN_TIMEOUT_S
            )
            problem = "" if reply.ok else reply.text
            if reply.ok and restarts is not None:
                _wait_for_restart(session, url, restarts)
        except requests.RequestException as error:
            problem = str(error)
        if problem:
            abort(f"{action.path} failed at {action.at_s:g}s: {problem}")


def _restart_count(session: requests.Session, url: str) -> int:
    reply = session.get(f"{url}/v1/status", timeout=ADMIN_TIMEOUT_S)
    reply.raise_for_status()
    return int(reply.json()["scheduler"]["restarts"])


def _wait_for_restart(session: requests.Session, url: str, restarts_before: int) -> None:
    """The scheduler answers for a moment before it dies, and would take the next action with it."""
    deadline = perf_counter() + ADMIN_TIMEOUT_S
    while perf_counter() < deadline:
        gevent.sleep(RESTART_POLL_S)
        with suppress(requests.ConnectionError):
            if _restart_count(session, url) > restarts_before:
                return
    abort(f"the scheduler was not back {ADMIN_TIMEOUT_S} s after it was killed")


def _admin_session(endpoint: Endpoint) -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # a proxy must not see the token
    session.headers["Authorization"] = f"Bearer {endpoint.token}"
    if endpoint.tls_context:
        verify_adapter_with(session.get_adapter(endpoint.url), endpoint.tls_context)
    return session


def abort(problem: str) -> NoReturn:
    """Exit at once, from any greenlet, and leave the reason in the log for the run to find."""
    print(f"{FATAL_PREFIX}{problem}", file=sys.stderr, flush=True)
    os._exit(1)


def exit_with_parent() -> None:
    """Wait until the parent process is gone, and then exit.

    This uses gevent's `select`. A user's LOCUST_SKIP_MONKEY_PATCH leaves the standard one
    unpatched, and that would block every greenlet.
    """
    select([STDIN_FD], [], [])  # the parent never writes, so readable means closed
    os._exit(1)
