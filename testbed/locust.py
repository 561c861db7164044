"""A Locust user for a running testbed.

    from testbed.locust import FunctionUser

    class Hello(FunctionUser):
        function = "hello"

Import this module only in a locustfile: it imports Locust, which monkey-patches the process.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from typing import Any

import msgspec
from locust import FastHttpUser
from locust.contrib.fasthttp import ResponseContextManager
from locust.env import Environment
from locust.exception import CatchResponseError, StopTest

from testbed.api.endpoint import Endpoint
from testbed.api.models import START_HEADER, ErrorReply
from testbed.loadgen.in_locust.verification import fast_client_options
from testbed.system.home import has_join_token, token_from_environment
from testbed.util.errors import UnavailableError, UserFacingError

__all__ = ["FunctionUser"]

_FUNCTION_KEY = "testbed_function"  # in a request's context, which marks a call by `invoke`


def _default_host() -> str | None:
    try:
        return Endpoint.from_environment().url
    except UnavailableError:
        return None


@cache
def _endpoint_at(host: str) -> Endpoint:
    """The endpoint for a host, with the token from the environment if that host may have it.

    Locust's web UI can change the host. So if the environment names a testbed, no other host gets
    the token.
    """
    if has_join_token():
        joined = Endpoint.from_environment()
        return joined if joined.url == host else Endpoint(host, "")
    trusted_host = os.environ.get("TESTBED_URL", host).rstrip("/")
    return Endpoint(host, token_from_environment() if host == trusted_host else "")


class FunctionUser(FastHttpUser):
    """Calls `function` with `data` over and over, unless the subclass has tasks of its own."""

    abstract = True
    host = _default_host()
    network_timeout = 300.0  # a call that is queued and then runs may outlast Locust's 60 s

    function: str | None = None
    data: Mapping[str, Any] | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Locust internals: Locust's metaclass has collected the @task methods in `tasks` by now.
        if not cls.tasks and cls.function:
            cls.tasks = [lambda user: user.invoke(user.function, user.data)]

    def __init__(self, environment: Environment) -> None:
        if not self.host:
            environment.process_exit_code = UnavailableError.exit_code
            raise StopTest("no testbed is up; start one with `testbed up`, or give --host")
        self.host = self.host.rstrip("/")
        endpoint = _endpoint_at(self.host)
        self._token = endpoint.token
        if self._token:
            endpoint.warn_if_in_clear()
            self._verify_peer(endpoint, environment)
        super().__init__(environment)
        # Locust internals: the session reports each request through `request_event.fire`. Only
        # the reply tells the kind of start, and Locust has no hook that renames a request by then.
        self.client.request_event = _RenamingRequestEvent(environment.events.request)

    def _verify_peer(self, endpoint: Endpoint, environment: Environment) -> None:
        """Locust verifies no certificate by default, and would send the token to anyone."""
        if self.ssl_context_factory:
            return  # The subclass says whom it trusts.
        try:
            vars(self).update(fast_client_options(endpoint.tls_context))
        except UserFacingError as error:
            environment.process_exit_code = error.exit_code
            raise StopTest(str(error)) from None

    def invoke(
        self, function: str, data: Mapping[str, Any] | None = None, *, catch_response: bool = False
    ) -> ResponseContextManager:
        """Call a function. Locust lists it as `name (cold)`, `name (warm)` or `name (resumed)`."""
        headers = {"Content-Type": "application/json"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        return self.client.post(
            f"/v1/functions/{function}/invoke",
            msgspec.json.encode(data or {}).decode(),
            headers=headers,
            catch_response=catch_response,
            context={_FUNCTION_KEY: function},
        )


class _RenamingRequestEvent:
    """Wraps Locust's request event, to name each call by its function and its kind of start."""

    def __init__(self, request_event: Any) -> None:
        self._request_event = request_event

    def fire(self, **request: Any) -> None:
        function = request["context"].get(_FUNCTION_KEY)
        if function:
            response = request["response"]
            headers = response.headers or {}
            start = headers.get(START_HEADER, "not started")
            request["name"] = f"{function} ({start})"
            if request["exception"] is not None and response.status_code >= HTTPStatus.BAD_REQUEST:
                # The testbed's own account of the error says more than a status code.
                with suppress(msgspec.DecodeError):
                    failure = msgspec.json.decode(response.content, type=ErrorReply).error
                    request["exception"] = CatchResponseError(f"{failure.kind}: {failure.message}")
        self._request_event.fire(**request)
