"""aiohttp's router, with an access check and the allowed query keys for each route.

It is used without a `web.Application`, which would add a tenth to the work of a warm call.
"""

import re
from collections.abc import Awaitable, Callable, Collection
from http import HTTPStatus
from typing import NamedTuple, cast

from aiohttp import hdrs, web

from testbed.scheduler import queries
from testbed.scheduler.responses import RefusedError
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.util.errors import did_you_mean
from testbed.util.text import format_list

ENCODED_SLASH = re.compile("%2F", re.IGNORECASE)
# aiohttp's own pattern for a variable refuses braces and empty names. A handler can explain
# what is wrong with such a name, which a missing route could not.
NAME_VARIABLE = "{name:[^/]*}"

AccessCheck = Callable[[web.BaseRequest], None]
# A handler takes the request, and the path's variables as keywords.
Handler = Callable[..., Awaitable[web.StreamResponse]]


class WrongMethodError(RefusedError):
    def __init__(self, request: web.BaseRequest, allowed: Collection[str]) -> None:
        self.allowed = sorted(allowed)
        methods = format_list(self.allowed, word="or")
        message = f"{request.path} takes {methods}, not {request.method}"
        super().__init__(ErrorKind.UNKNOWN_ROUTE, message)

    def mark(self, response: web.Response) -> web.Response:
        """Give an API's own error response the status 405 and an Allow header."""
        response.set_status(HTTPStatus.METHOD_NOT_ALLOWED)
        response.headers[hdrs.ALLOW] = ", ".join(self.allowed)
        return response


class _Rules(NamedTuple):
    check_access: AccessCheck
    query_keys: Collection[str] | None  # None allows any


class Router:
    """Holds the routes. A request that matches none gets a 404 only if `default_check` passes."""

    def __init__(self, default_check: AccessCheck) -> None:
        self._dispatcher = web.UrlDispatcher()
        self._rules: dict[web.AbstractRoute, _Rules] = {}
        self._default_check = default_check

    def add(
        self,
        method: str,
        path: str,
        check: AccessCheck,
        handler: Handler,
        query: Collection[str] | None = (),
    ) -> None:
        """A route for GET serves HEAD too."""
        resource = self._dispatcher.add_resource(path.replace("{name}", NAME_VARIABLE))
        methods = [method, hdrs.METH_HEAD] if method == hdrs.METH_GET else [method]
        for served_method in methods:
            route = resource.add_route(served_method, handler)
            self._rules[route] = _Rules(check, query)

    async def dispatch(self, request: web.BaseRequest) -> web.StreamResponse:
        match = await self._resolve(request)
        mismatch = match.http_exception
        if mismatch is not None:
            self._default_check(request)
            if isinstance(mismatch, web.HTTPMethodNotAllowed):
                raise WrongMethodError(request, mismatch.allowed_methods)
            paths = dict.fromkeys(resource.canonical for resource in self._dispatcher.resources())
            raise RefusedError(ErrorKind.UNKNOWN_ROUTE, did_you_mean("path", request.path, paths))

        rules = self._rules[match.route]
        rules.check_access(request)
        if rules.query_keys is not None:
            queries.check_keys(request.query, rules.query_keys)
        handler: Handler = match.handler
        return await handler(request, **match)

    async def _resolve(self, request: web.BaseRequest) -> web.UrlMappingMatchInfo:
        # An encoded slash separates segments too, so a name never contains a slash.
        path = ENCODED_SLASH.sub("/", request.rel_url.raw_path)
        decoded = request.clone(rel_url=request.rel_url.with_path(path, encoded=True))
        # The dispatcher reads only the method and the URL, which a `BaseRequest` has.
        return await self._dispatcher.resolve(cast(web.Request, decoded))
