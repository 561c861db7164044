"""A scheduler's URL, token and certificate fingerprint, which the environment can give."""

import os
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self
from urllib.parse import urlsplit

from testbed.api.tls.cleartext import warn_if_sent_in_clear
from testbed.api.tls.join_token import JoinToken, check_is_no_join_token
from testbed.api.tls.trust import CA_FILE_VARIABLES, client_context, fetch_anchor
from testbed.system.home import (
    JOIN_VARIABLE,
    NO_JOIN_TOKEN,
    has_join_token,
    locate_testbed,
    secret_from_environment,
    url_from_environment,
)
from testbed.util.errors import BadInputError

HTTPS = "https://"


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str = field(repr=False)
    fingerprint: str = ""  # from a join token; without one, the usual authorities are trusted

    @classmethod
    def from_join_token(cls, text: str, source: str) -> Self:
        join_token = JoinToken.parse(text, source)
        return cls(HTTPS + join_token.address, join_token.secret, join_token.fingerprint)

    @classmethod
    def from_environment(cls) -> Self:
        """The testbed of TESTBED_JOIN, or else of TESTBED_URL, or else the one that is up."""
        url = url_from_environment()
        check_is_no_join_token(url, "TESTBED_URL")
        if not has_join_token():
            url, token = locate_testbed()
            check_is_no_join_token(token, "TESTBED_TOKEN")
            return cls(url, token)
        joined = cls._joined()
        # The URL may be another way to the same scheduler, which its certificate will show.
        endpoint = cls(url or joined.url, joined.token, joined.fingerprint)
        if not endpoint.uses_tls:
            raise BadInputError(
                f"TESTBED_JOIN is for {joined.url}, but TESTBED_URL is {url}, which has no TLS; "
                "unset one of them"
            )
        return endpoint

    @classmethod
    def is_join_address_replaced(cls) -> bool:
        return has_join_token() and url_from_environment() not in ("", cls._joined().url)

    @classmethod
    def _joined(cls) -> Self:
        is_in_file = not os.environ.get(JOIN_VARIABLE)
        source = f"the text in {JOIN_VARIABLE}_FILE" if is_in_file else JOIN_VARIABLE
        return cls.from_join_token(secret_from_environment(JOIN_VARIABLE), source)

    @property
    def uses_tls(self) -> bool:
        return self.url.lower().startswith(HTTPS)

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @cached_property
    def anchor(self) -> str:
        """The pinned certificate, fetched from the scheduler, or "" without a fingerprint."""
        return fetch_anchor(self._address, self.fingerprint) if self.fingerprint else ""

    @cached_property
    def tls_context(self) -> ssl.SSLContext | None:
        return client_context(self.anchor) if self.uses_tls else None

    def warn_if_in_clear(self) -> None:
        with suppress(ValueError):  # The first request will say what is wrong with the URL.
            if self.url.lower().startswith("http://"):
                warn_if_sent_in_clear(self.host)

    def variables(self) -> dict[str, str]:
        """The variables from which `from_environment` makes this endpoint."""
        variables = {"TESTBED_URL": self.url, "TESTBED_TOKEN": self.token}
        if self.fingerprint:
            join_token = JoinToken(self._address, self.token, self.fingerprint)
            return variables | {JOIN_VARIABLE: join_token.encode()}
        # Another testbed's join token would take precedence.
        return variables | {name: "" for name in NO_JOIN_TOKEN if os.environ.get(name)}

    def variables_in_another_folder(self) -> dict[str, str]:
        """As `variables`, with absolute CA paths for a process in another working directory."""
        names = [name for name in CA_FILE_VARIABLES if os.environ.get(name)]
        paths = {name: os.path.abspath(os.environ[name]) for name in names}  # noqa: PTH100
        return self.variables() | paths

    @property
    def _address(self) -> str:
        address, _, _ = self.url[len(HTTPS) :].partition("/")
        return address
