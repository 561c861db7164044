"""Makes the request that a function gets from the one that the gateway got, as a proxy does."""

from string import punctuation
from urllib.parse import quote

from aiohttp import hdrs, web

from testbed.api.link.calls import Headers, RequestHead
from testbed.api.link.headers import end_to_end, text_to_header
from testbed.api.models import TOKEN_HEADER
from testbed.scheduler.access import AccessControl
from testbed.scheduler.gateway.route_table import Destination
from testbed.scheduler.responses import RefusedError
from testbed.scheduling.core.outcomes import ErrorKind

DEFAULT_PORTS = {"http": "80", "https": "443"}
# A caller's own values for these are not passed on.
WITHHELD = {
    TOKEN_HEADER.lower(),
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-prefix",
    "x-forwarded-proto",
}


def check_can_forward(request: web.BaseRequest) -> None:
    headers = request.headers
    if request.method == hdrs.METH_CONNECT:
        message = "the gateway is not a proxy, and opens no tunnels; send it the request itself"
    elif "websocket" in headers.get(hdrs.UPGRADE, "").lower():
        message = "the gateway does not support WebSockets; a call is one request and its response"
    elif hdrs.HOST not in headers:
        message = "the request needs a Host header"
    else:
        return
    raise RefusedError(ErrorKind.BAD_REQUEST, message)


def target_of(request: web.BaseRequest) -> str:
    """Return the path and the query as they were sent. Only bytes past ASCII get encoded."""
    target = request.raw_path
    if not target.startswith("/"):  # A client of a proxy sends a whole URL.
        target = request.rel_url.raw_path_qs
    if target.isascii():
        return target
    return quote(target, safe=punctuation, errors="surrogateescape")


def forwarded_request(
    request: web.BaseRequest, destination: Destination, access: AccessControl
) -> RequestHead:
    received = [(name.decode(), value.decode("latin-1")) for name, value in request.raw_headers]
    headers: Headers = []
    earlier_hops = []
    earlier_addresses = []
    for name, value in end_to_end(received, keep="host"):
        key = name.lower()
        if key == "forwarded":
            earlier_hops.append(value)
        elif key == "x-forwarded-for":
            earlier_addresses.append(value)
        elif key in WITHHELD or (key == "authorization" and access.is_token_in(value)):
            continue
        else:
            headers.append((name, value))

    address = request.remote or "unknown"
    host = text_to_header(request.headers[hdrs.HOST])
    this_hop = f"for={address};host={_quoted(host)};proto={request.scheme}"
    headers += [
        ("Forwarded", ", ".join([*earlier_hops, this_hop])),
        ("X-Forwarded-For", ", ".join([*earlier_addresses, address])),
        ("X-Forwarded-Host", host),
        ("X-Forwarded-Port", _port_of(host) or DEFAULT_PORTS[request.scheme]),
        ("X-Forwarded-Proto", request.scheme),
    ]
    if destination.prefix:
        headers.append(("X-Forwarded-Prefix", destination.prefix))
    return RequestHead(request.method, destination.target, headers, address)


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def _port_of(host: str) -> str:
    _, colon, port = host.rpartition(":")
    return port if colon and port.isdecimal() else ""
