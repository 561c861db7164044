"""Decides who may use the API and the gateway. Whoever can deploy can run code."""

import re
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from hmac import compare_digest
from typing import Protocol

from aiohttp.web import BaseRequest

from testbed.api.models import TOKEN_HEADER, dashboard_key
from testbed.scheduler.callers import current_caller
from testbed.scheduler.responses import RefusedError
from testbed.scheduling.core.outcomes import ErrorKind, Origin

LOOPBACK_HOST = re.compile(r"(127(\.[0-9]{1,3}){3}|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
AWS_CREDENTIAL = re.compile(r"Credential=(?P<key>\S+)/[0-9]{8}/")
PAGE_URL = re.compile(r"https?://(?P<host>[^/?#]*)")
WHERE_THE_TOKEN_IS = (
    "each `testbed up` writes a new one to the file `token` in TESTBED_HOME, "
    "`testbed scheduler` takes it from TESTBED_TOKEN, and `testbed env` reads it from a join token"
)


class HasHeaders(Protocol):
    @property
    def headers(self) -> Mapping[str, str]: ...


def matches_secret(offered: str, secret: str) -> bool:
    """Compare in constant time, so that timing reveals nothing about the secret."""
    return compare_digest(offered.encode(errors="replace"), secret.encode())


@dataclass(frozen=True, slots=True)
class AccessControl:
    """Holds the testbed's token. Each check raises `RefusedError` if a request fails it."""

    token: str
    listens_on_loopback: bool
    scheme: str = "http"

    def allow_anyone(self, request: BaseRequest) -> None:
        pass

    def check_admin(self, request: HasHeaders) -> None:
        """Require the token."""
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            advice = f"send the token as Authorization: Bearer TOKEN; {WHERE_THE_TOKEN_IS}"
            raise RefusedError(ErrorKind.UNAUTHORIZED, advice)
        self.check_token(offered.strip(" "))

    def check_token(self, offered: str) -> None:
        """Require `offered` to be the token, however the request carried it."""
        if not matches_secret(offered, self.token):
            advice = f"that is not this testbed's token; {WHERE_THE_TOKEN_IS}"
            raise RefusedError(ErrorKind.UNAUTHORIZED, advice)

    def trusts_caller(self) -> bool:
        """A call needs the token only if it could come from another machine."""
        return self.listens_on_loopback or current_caller.get().origin is Origin.FUNCTION

    def check_caller(self, request: HasHeaders) -> None:
        if not self.trusts_caller():
            self.check_admin(request)

    def check_viewer(self, request: BaseRequest) -> None:
        """Require the token, or the read-only key that is in the dashboard's address."""
        if "Authorization" in request.headers:
            self.check_admin(request)
        elif not matches_secret(request.query.get("key", ""), dashboard_key(self.token)):
            advice = "open the dashboard's full address, which `testbed status` prints"
            raise RefusedError(ErrorKind.UNAUTHORIZED, advice)

    def check_same_origin(self, request: HasHeaders) -> None:
        """Keep out web pages, which can reach loopback but cannot forge Host or Origin.

        Beyond loopback a testbed can have any host name, and the token keeps pages out instead.
        """
        headers = request.headers
        host = headers.get("Host", "")
        self._check_host(host)
        if "Origin" in headers and headers["Origin"] != f"{self.scheme}://{host}":
            raise RefusedError(ErrorKind.FORBIDDEN, "pages of other origins may not use it")

    def check_local_page(self, request: BaseRequest) -> None:
        """Keep out every web page except those on loopback, and the gateway's own."""
        self._check_host(request.headers.get("Host", ""))
        if _is_from_foreign_page(request.headers):
            message = (
                "the request's Origin, Referer or Sec-Fetch-Site shows a page of another site; "
                "only a page on localhost or 127.0.0.1 may use the gateway"
            )
            raise RefusedError(ErrorKind.FORBIDDEN, message)

    def check_gateway_caller(self, request: BaseRequest) -> None:
        """As `check_caller`, but the token may have its own header."""
        if self.trusts_caller():
            return
        headers = request.headers
        if TOKEN_HEADER in headers:
            self.check_token(headers[TOKEN_HEADER])
        elif not any(map(self.is_token_in, headers.getall("Authorization", []))):
            advice = f"send this testbed's token as {TOKEN_HEADER}: TOKEN; {WHERE_THE_TOKEN_IS}"
            raise RefusedError(ErrorKind.UNAUTHORIZED, advice)

    def is_token_in(self, authorization: str) -> bool:
        """Whether an Authorization header holds the token, in any form that `testbed env` gives."""
        return matches_secret(_secret_in(authorization), self.token)

    def _check_host(self, host: str) -> None:
        if self.listens_on_loopback and not _is_loopback(host):
            raise RefusedError(ErrorKind.FORBIDDEN, "address the testbed as 127.0.0.1 or localhost")


def _is_from_foreign_page(headers: Mapping[str, str]) -> bool:
    """Whether a web page on another site made the request.

    A link or an image sends no Origin, and a page can withhold its address altogether. The browser
    still says in Sec-Fetch-Site how the page relates to the gateway.
    """
    page = PAGE_URL.match(headers.get("Origin") or headers.get("Referer", ""))
    if page:
        return page["host"] != headers.get("Host") and not _is_loopback(page["host"])
    relation = headers.get("Sec-Fetch-Site")
    if "Origin" in headers:  # It is `null`, as from a file, a sandbox or a form with no referrer.
        return relation not in ("same-origin", "same-site")
    return relation == "cross-site"


def _secret_in(authorization: str) -> str:
    """Return a bearer token, the password of HTTP Basic, or the access key of an AWS signature."""
    scheme, _, credentials = authorization.partition(" ")
    credentials = credentials.strip(" ")
    if scheme.lower() == "basic":
        try:
            return b64decode(credentials).decode().partition(":")[2]
        except ValueError:
            return ""
    signature = AWS_CREDENTIAL.match(credentials)
    return signature["key"] if signature else credentials


@lru_cache(maxsize=8)
def _is_loopback(host: str) -> bool:
    return bool(LOOPBACK_HOST.fullmatch(host))
