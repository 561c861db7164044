"""Recognises the head of a plain call: HTTP/1.1, kept alive, with a small body of known length."""

import re
from dataclasses import dataclass

import httptools
from multidict import CIMultiDict

HEAD_END = b"\r\n\r\n"
# A target with a query or an escape does not match.
REQUEST_LINE = re.compile(rb"POST /v1/functions/([A-Za-z0-9][\w.-]*)/invoke HTTP/1\.1\r\n")
# These are well inside the limits of aiohttp and of the route.
MAX_HEAD_BYTES = 4096
MAX_HEADERS = 64
MAX_BODY_BYTES = 2**16
# These change how a request is read or answered.
SPECIAL_HEADERS = (
    "Content-Encoding",
    "Expect",
    "Proxy-Connection",
    "Sec-WebSocket-Key1",
    "Transfer-Encoding",
    "Upgrade",
)


@dataclass(frozen=True, slots=True)
class CallHead:
    raw: bytes
    function: str
    headers: CIMultiDict[str]
    request_bytes: int  # of the head and the body


def read_call_head(data: bytes) -> CallHead | None:
    """Return None unless `data` begins with the whole head of a plain call."""
    request_line = REQUEST_LINE.match(data)
    if request_line is None:
        return None
    end = data.find(HEAD_END, 0, MAX_HEAD_BYTES)
    if end < 0:
        return None
    raw = data[: end + len(HEAD_END)]
    headers = _parse_headers(raw)
    if headers is None or not _are_plain(headers):
        return None
    body_bytes = int(headers.get("Content-Length", 0))
    if body_bytes > MAX_BODY_BYTES:
        return None
    return CallHead(raw, request_line[1].decode(), headers, len(raw) + body_bytes)


class _HeaderCollector:
    def __init__(self) -> None:
        self.headers = CIMultiDict[str]()

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.add(name.decode("ascii"), value.decode("ascii"))


def _parse_headers(head: bytes) -> CIMultiDict[str] | None:
    collector = _HeaderCollector()
    try:
        httptools.HttpRequestParser(collector).feed_data(head)
    except (httptools.HttpParserError, httptools.HttpParserUpgrade):
        return None
    return collector.headers


def _are_plain(headers: CIMultiDict[str]) -> bool:
    distinct_names = {name.lower() for name in headers}
    return (
        len(distinct_names) == len(headers) <= MAX_HEADERS
        and "Host" in headers
        and headers.get("Connection", "keep-alive").lower() == "keep-alive"
        and not any(name in headers for name in SPECIAL_HEADERS)
        and all(value == value.strip() for value in headers.values())
    )
