"""Sends a client's requests, and turns each way in which they fail into a user-facing error."""

from contextlib import suppress
from http.client import HTTP_PORT
from string import punctuation
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from testbed.api import models
from testbed.api.endpoint import Endpoint
from testbed.api.tls.trust import TlsError, refusal_in, speaks_tls
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.system.home import url_from_environment
from testbed.util.errors import BadInputError, UnavailableError, UserFacingError

T = TypeVar("T")

TIMEOUT_S = 30.0
HUNG_UP = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)
BAD_INPUT_KINDS = {
    ErrorKind.BAD_REQUEST,
    ErrorKind.UNKNOWN_FUNCTION,
    ErrorKind.UNKNOWN_REQUEST,
    ErrorKind.RESULT_DROPPED,
    ErrorKind.TOO_LARGE,
    ErrorKind.BUILD_FAILED,
}


class Connection:
    """Holds a pool of HTTP connections to one scheduler."""

    def __init__(self, endpoint: Endpoint) -> None:
        endpoint.warn_if_in_clear()
        self.url = endpoint.url
        self._endpoint = endpoint
        token = endpoint.token
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {quote(token, safe=punctuation)}"} if token else {},
            timeout=TIMEOUT_S,
            # No cap on connections: all of a gang's calls must be sent before any is answered.
            limits=httpx.Limits(),
            trust_env=False,  # a proxy must not see the token
            # Without TLS there is nothing to verify, and loading certificates takes time.
            verify=endpoint.tls_context or False,
        )

    def close(self) -> None:
        self._http.close()

    def request(self, reply_type: type[T], method: str, path: str, **options: Any) -> T:
        response = self.send(method, path, **options)
        if not response.is_success:
            raise self.error_from(response)
        return self.decode(reply_type, response)

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            if method == "GET":
                # Retry once: a killed scheduler drops its connections, and its successor answers.
                with suppress(*HUNG_UP, httpx.ConnectError):
                    return self._http.request(method, self.url + path, **options)
            return self._http.request(method, self.url + path, **options)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            source = "TESTBED_URL: " if self.url == url_from_environment() else ""
            raise BadInputError(
                f"{source}{self.url!r} is not a URL like http://127.0.0.1:8640"
            ) from None
        except httpx.TransportError as error:
            raise self._why_it_failed(method, error) from None

    def _why_it_failed(self, method: str, error: httpx.TransportError) -> UnavailableError:
        endpoint = self._endpoint
        if refusal := refusal_in(error, self.url, is_pinned=bool(endpoint.fingerprint)):
            return refusal
        has_hung_up = isinstance(error, HUNG_UP)
        url = httpx.URL(self.url)
        if has_hung_up and not endpoint.uses_tls and speaks_tls(url.host, url.port or HTTP_PORT):
            return TlsError(
                f"the scheduler at {self.url} speaks only TLS; set TESTBED_JOIN to its join token "
                "and unset TESTBED_URL, or begin the URL with https://"
            )
        if method != "GET" and isinstance(error, httpx.ReadError | httpx.RemoteProtocolError):
            return UnavailableError(
                f"the scheduler at {self.url} hung up before it answered, as it does if it is "
                "killed; the request may have taken effect"
            )
        if endpoint.fingerprint:
            advice = "start it, or check the join token"
        elif self.url == url_from_environment():
            advice = "start it, or check TESTBED_URL"
        else:
            advice = "if it has stopped, `testbed up` starts it again with its functions"
        return UnavailableError(f"the scheduler at {self.url} does not answer ({error}); {advice}")

    def decode(self, reply_type: type[T], response: httpx.Response) -> T:
        try:
            return msgspec.json.decode(response.content, type=reply_type)
        except msgspec.DecodeError:
            raise UnavailableError(
                f"{self.url} does not answer like a testbed (HTTP {response.status_code})"
            ) from None

    def error_from(self, response: httpx.Response) -> UserFacingError:
        failure = self.decode(models.ErrorReply, response).error
        if failure.kind is ErrorKind.UNAUTHORIZED and not self._endpoint.token:
            return UnavailableError(
                f"{self.url} refused the token, which is empty; set TESTBED_TOKEN to the one "
                "that `testbed up` wrote to the file `token` in its TESTBED_HOME"
            )
        if failure.kind is ErrorKind.UNAUTHORIZED and self._endpoint.fingerprint:
            return UnavailableError(f"{self.url} has another secret now; get its new join token")
        if failure.kind is ErrorKind.UNAUTHORIZED:
            return UnavailableError(f"{self.url} refused the token; check TESTBED_TOKEN")
        if failure.kind is ErrorKind.UNKNOWN_ROUTE and httpx.URL(self.url).path != "/":
            return BadInputError(f"{self.url} is not a testbed's URL, which ends at the port")
        if failure.kind in BAD_INPUT_KINDS:
            return BadInputError(failure.message)
        return UnavailableError(failure.message)
