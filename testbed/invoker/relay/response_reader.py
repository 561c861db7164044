"""Reads one HTTP response from bytes as they arrive."""

from http import HTTPStatus

import httptools

from testbed.api.link.calls import Headers, ResponseHead
from testbed.api.link.headers import values_of

MAX_HEAD_BYTES = 2**16
MAX_STATUS = 599


class NotHttpError(Exception):
    pass


class ResponseReader:
    """Holds as much of the response as has arrived. The parser calls the `on_` methods."""

    def __init__(self, request_method: str) -> None:
        self.head: ResponseHead | None = None
        self.body = bytearray()
        self.is_complete = False
        self.leaves_connection_usable = False
        self._is_head_request = request_method == "HEAD"
        self._headers: Headers = []
        self._head_bytes = 0
        self._parser = httptools.HttpResponseParser(self)
        # Other proxies also take a bare line feed, which a server in a shell script may send.
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.leaves_connection_usable = False
            if not self.is_complete:
                is_upgrade = isinstance(error, httptools.HttpParserUpgrade)
                raise NotHttpError("it switched protocols" if is_upgrade else error) from None
        if self.head is None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                raise NotHttpError(f"its headers are over {MAX_HEAD_BYTES // 1024} KiB")
        elif self.head.status > MAX_STATUS:
            raise NotHttpError(f"there is no status {self.head.status}")

    def feed_end(self) -> None:
        """A response that does not state its length ends with its connection."""
        lengths = values_of(self._headers, "content-length")
        encodings = values_of(self._headers, "transfer-encoding")
        self.is_complete = self.head is not None and not lengths and not encodings

    def on_message_begin(self) -> None:
        self.leaves_connection_usable = False
        if self.head is None:
            self._headers = []  # Those so far were an interim response's.

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.head is None:  # Any later ones are trailers.
            self._headers.append((name.decode("latin-1"), value.decode("latin-1").strip(" \t")))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if self.head is None and status >= HTTPStatus.OK:
            self.head = ResponseHead(status, self._headers)
            # The parser would wait for a body, so this connection cannot be used again.
            self.is_complete = self._is_head_request

    def on_body(self, data: bytes) -> None:
        if not self.is_complete:
            self.body += data

    def on_message_complete(self) -> None:
        if self.head is not None and not self.is_complete:
            self.is_complete = True
            self.leaves_connection_usable = self._parser.should_keep_alive()
