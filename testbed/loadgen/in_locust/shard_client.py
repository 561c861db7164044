"""Sends the calls of a schedule: parameters by the API, and HTTP requests by the gateway."""

from functools import partial
from ssl import SSLContext
from typing import Any

from locust.contrib.fasthttp import FastHttpSession, FastResponse
from locust.env import Environment

from testbed.api.endpoint import Endpoint
from testbed.api.models import TOKEN_HEADER
from testbed.functions.protocols import FUNCTION_PREFIX
from testbed.loadgen.exchange import ScheduledCall, Shard
from testbed.loadgen.in_locust.common import Verdict, ask_for_gateway_url, judge
from testbed.loadgen.in_locust.verification import fast_client_options
from testbed.workload.arrivals import HttpRequest


class ShardClient:
    """Holds a shard's payloads, and a pool of connections to each port that the shard needs."""

    def __init__(self, shard: Shard, environment: Environment, endpoint: Endpoint) -> None:
        self._params = shard.params
        open_session = partial(_open_session, shard, environment, endpoint.tls_context)
        self._api = open_session(endpoint.url, {"Authorization": f"Bearer {endpoint.token}"})
        if any(isinstance(params, HttpRequest) for params in shard.params):
            gateway_url = ask_for_gateway_url(endpoint)
            self._gateway = open_session(gateway_url, {TOKEN_HEADER: endpoint.token})

    def send(self, call: ScheduledCall) -> Verdict:
        params = self._params[call.params_index]
        if isinstance(params, HttpRequest):
            path = f"{FUNCTION_PREFIX}/{call.function}{params.path}"
            body = params.body or None
            response = self._gateway.request(
                params.method, path, call.function, body, headers=dict(params.headers)
            )
            return judge(response, by_gateway=True)
        path = f"/v1/functions/{call.function}/invoke{call.query}"
        return judge(self._api.post(path, params, name=call.function), by_gateway=False)


class _UndecodedResponse(FastResponse):
    """Nothing reads a function's body, and to decompress it would take time, or could fail."""

    def _content(self) -> bytes:
        response: Any = self._response  # Locust internals: `content` calls this method, once.
        body = bytes(response.read())
        response.release()
        return body


def _open_session(
    shard: Shard,
    environment: Environment,
    context: SSLContext | None,
    url: str,
    headers: dict[str, str],
) -> Any:
    # Locust internals: Locust normally builds this session for a `FastHttpUser`. It passes
    # the options after `user` on to geventhttpclient.
    session: Any = FastHttpSession(
        url,
        environment.events.request,
        user=None,
        concurrency=len(shard.calls) + 1,  # a smaller pool would be a hidden queue
        max_retries=0,
        connection_timeout=shard.timeout_s,
        network_timeout=shard.timeout_s,
        headers=headers,
        **fast_client_options(context),
    )
    # Each call is one request, and does not depend on any other. Locust's `allow_redirects` would
    # not do, since it changes the session for as long as a request lasts.
    session.client.redirect_response_codes = frozenset()
    session.client.cookiejar = None
    session.client.response_type = _UndecodedResponse
    return session
