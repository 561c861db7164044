"""Intercepts each HTTP exchange of Locust's two clients, below their cookies and redirects.

One call of `self.client.get` may follow redirects, and each of them is another call to a function.
So this is where a request gets the testbed's address and token. Only a copy of the request is
changed, and the suite and its client go on seeing their own.
"""

from collections.abc import Callable
from copy import copy
from ssl import SSLContext
from typing import Any, Protocol

from locust.clients import HttpSession
from locust.contrib.fasthttp import LocustUserAgent

from testbed.loadgen.in_locust.verification import fast_client_options, verify_adapter_with

Send = Callable[[str], Any]  # sends the request to a URL, and returns the response


class Interceptor(Protocol):
    def __call__(self, method: str, url: str, headers: Any, send: Send) -> Any:
        """Return the response that `send` gives. The headers may be changed before that."""


def intercept_exchanges(interceptor: Interceptor, context: SSLContext | None) -> None:
    """If `context` is given, it alone verifies the server, whatever the suite itself trusts."""
    get_adapter = HttpSession.get_adapter
    # Locust internals: this method sends one request, and follows no redirect.
    urlopen: Any = LocustUserAgent._urlopen

    def get_intercepted_adapter(session: HttpSession, url: str) -> Any:
        adapter = get_adapter(session, url)
        if context:
            verify_adapter_with(adapter, context)
        return _InterceptedAdapter(adapter, interceptor)

    def intercepted_urlopen(agent: LocustUserAgent, request: Any) -> Any:
        outgoing = copy(request)
        outgoing.headers = request.headers.copy()

        def send(url: str) -> Any:
            outgoing.set_url(url)
            if context:
                # Locust internals: the pool makes a client for each host from these arguments.
                agent.clientpool.client_args |= fast_client_options(context)
                agent.clientpool.client_args["ssl_options"] = {
                    "server_hostname": outgoing.url_split.host  # not the suite's Host header
                }
            return urlopen(agent, outgoing)

        response = interceptor(request.method, request.url, outgoing.headers, send)
        response.request = request
        return response

    HttpSession.get_adapter = get_intercepted_adapter  # type: ignore[method-assign, assignment]
    LocustUserAgent._urlopen = intercepted_urlopen  # type: ignore[method-assign]


class _InterceptedAdapter:
    """Wraps a transport adapter of `requests`, which may be one that the suite has mounted."""

    def __init__(self, adapter: Any, interceptor: Interceptor) -> None:
        self._adapter = adapter
        self._interceptor = interceptor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)

    def send(self, request: Any, **options: Any) -> Any:
        outgoing = copy(request)
        outgoing.headers = request.headers.copy()
        options["proxies"] = {}  # a proxy must not see the token

        def send(url: str) -> Any:
            outgoing.url = url
            return self._adapter.send(outgoing, **options)

        response = self._interceptor(request.method, request.url, outgoing.headers, send)
        response.request = request
        response.url = request.url
        return response
