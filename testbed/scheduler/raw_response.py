"""A response that is sent exactly as it is given."""

from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from time import time

from aiohttp import HttpVersion10, hdrs, web
from aiohttp.abc import AbstractStreamWriter

from testbed.api.link.calls import Headers
from testbed.api.link.headers import BODILESS_STATUSES, values_of

REASONS = {status.value: status.phrase for status in HTTPStatus}


class RawResponse(web.StreamResponse):
    """Adds only Content-Length, Connection and a missing Date.

    aiohttp's own responses add a Content-Type and a Server, and can send only UTF-8 in a header.
    They also take longer, which matters for a warm call.
    """

    def __init__(self, status: int, header_list: Headers, content: bytes = b"") -> None:
        super().__init__(status=status)
        self.header_list = header_list
        self._content = content
        self._stays_open = False

    @property
    def keep_alive(self) -> bool:
        return self._stays_open

    async def prepare(self, request: web.BaseRequest) -> AbstractStreamWriter:
        """Send the whole response, in one write."""
        # After a refusal, the caller may or may not send the rest of its body.
        self._stays_open = request.keep_alive and request.content.is_eof()
        has_body = request.method != hdrs.METH_HEAD and self.status not in BODILESS_STATUSES

        status = self.status
        lines = [f"HTTP/1.1 {status:d} {REASONS.get(status, '')}"]
        lines += [f"{name}: {value}" for name, value in self.header_list]
        if not values_of(self.header_list, "date"):
            lines.append(f"Date: {_http_date(int(time()))}")
        if has_body:
            lines.append(f"Content-Length: {len(self._content)}")
        if not self._stays_open:
            lines.append("Connection: close")
        elif request.version == HttpVersion10:
            lines.append("Connection: keep-alive")
        head = ("\r\n".join(lines) + "\r\n\r\n").encode("latin-1")

        await request.writer.write(head + self._content if has_body else head)
        return request.writer

    async def write_eof(self, data: bytes = b"") -> None:
        """`prepare` has sent everything."""


def encode_kept_alive(status: int, headers: dict[str, str], content: bytes) -> bytes:
    """Return a whole response with a body, for an HTTP/1.1 connection that stays open."""
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    head = (
        f"HTTP/1.1 {status} {REASONS.get(status, '')}\r\n{lines}"
        f"Date: {_http_date(int(time()))}\r\nContent-Length: {len(content)}\r\n\r\n"
    )
    return head.encode("latin-1") + content


@lru_cache(maxsize=1)
def _http_date(second: int) -> str:
    return formatdate(second, usegmt=True)
