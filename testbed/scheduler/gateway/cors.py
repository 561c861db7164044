"""Lets a page of another origin use the gateway, once `AccessControl` has accepted that origin.

The gateway answers preflights itself. They carry no token, and a handler that ignores the method
would otherwise run twice. So the gateway also sets the CORS headers of the response that follows.
"""

from aiohttp import hdrs, web

from testbed.api.link.calls import Headers
from testbed.api.link.headers import text_to_header

PREFLIGHT_MAX_AGE_S = 600
# A browser refuses a response that has either of the first two twice.
REPLACED = {
    "access-control-allow-origin",
    "access-control-allow-credentials",
    "access-control-expose-headers",
}


def other_origin(request: web.BaseRequest) -> str | None:
    """Return the origin of the page that sent the request, unless it is the gateway's own."""
    origin = request.headers.get(hdrs.ORIGIN)
    if origin is None or origin == f"{request.scheme}://{request.headers.get(hdrs.HOST)}":
        return None
    return text_to_header(origin)


def is_preflight(request: web.BaseRequest) -> bool:
    is_options = request.method == hdrs.METH_OPTIONS
    return is_options and hdrs.ACCESS_CONTROL_REQUEST_METHOD in request.headers


def preflight_headers(request: web.BaseRequest, origin: str) -> Headers:
    """Allow whatever the page asks for."""
    method = request.headers[hdrs.ACCESS_CONTROL_REQUEST_METHOD]
    names = ", ".join(request.headers.getall(hdrs.ACCESS_CONTROL_REQUEST_HEADERS, []))
    return [
        *_allow(origin),
        ("Access-Control-Allow-Methods", text_to_header(method)),
        ("Access-Control-Allow-Headers", text_to_header(names)),
        ("Access-Control-Max-Age", str(PREFLIGHT_MAX_AGE_S)),
    ]


def readable_by(origin: str, headers: Headers) -> Headers:
    """Return a response's headers, with those that let the page read all of the response."""
    kept = [header for header in headers if header[0].lower() not in REPLACED]
    # With credentials a browser takes `*` literally, so every name is listed.
    names = ", ".join(dict.fromkeys(name for name, _ in kept))
    return [*kept, *_allow(origin), ("Access-Control-Expose-Headers", names)]


def _allow(origin: str) -> Headers:
    return [
        ("Access-Control-Allow-Origin", origin),
        ("Access-Control-Allow-Credentials", "true"),
        ("Vary", "Origin"),
    ]
