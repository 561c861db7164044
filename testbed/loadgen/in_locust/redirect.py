"""Makes sure that a suite which names a production host still loads only the testbed."""

from collections.abc import MutableMapping
from typing import Any
from urllib.parse import urlsplit

from locust.clients import HttpSession, absolute_http_url_regexp
from locust.contrib.fasthttp import FastHttpSession
from locust.env import Environment

from testbed.api.models import TOKEN_HEADER
from testbed.functions.protocols import FUNCTION_PREFIX
from testbed.loadgen.destinations import INVOKE_PATH, Destination, Destinations
from testbed.loadgen.exchange import SuitePlan

API_PREFIX = "/v1/"


class Redirector:
    """Holds the testbed's URLs and token, and the other hosts that the suite has named."""

    def __init__(self, plan: SuitePlan) -> None:
        self.other_hosts: set[str] = set()
        self.tls_context = plan.endpoint.tls_context
        self._api_url = plan.endpoint.url
        self._gateway_url = plan.gateway_url
        self._own_hosts = {urlsplit(url).netloc for url in (plan.endpoint.url, plan.gateway_url)}
        self._token = plan.endpoint.token
        self._destinations = Destinations(plan.routes)

    def install(self) -> None:
        def build_url(session: Any, url: str | bytes) -> str:
            text = url.decode() if isinstance(url, bytes) else url
            return self._url_for(session.base_url or "", text)

        # Locust internals: both sessions get the URL of every request from `_build_url`.
        for session in (HttpSession, FastHttpSession):
            session._build_url = build_url  # type: ignore[method-assign, assignment]

    def replace_hosts(self, environment: Environment) -> None:
        """Replace --host, or else each class's `host`, where the suite's own code can read it."""
        options: Any = environment.parsed_options
        if not options.host:
            hosts = {user: self._host_for(user.host) for user in environment.user_classes}
            for user, host in hosts.items():
                user.host = host
            if set(hosts.values()) != {self._host_for(None)}:
                return  # Locust would give --host to every class, and so lose their paths.
        options.host = self._host_for(options.host)
        environment.host = options.host

    def destination_of(self, url: str, was_on_gateway: bool = False) -> Destination:
        """A function's redirect stays on the gateway, since the API would be sent the token."""
        path = urlsplit(url).path or "/"
        if was_on_gateway:
            return Destination(True, self._destinations.function_on_gateway(path))
        return self._destinations.of(path)

    def url_at(self, destination: Destination, url: str) -> str:
        self._note_host(url)
        origin = self._gateway_url if destination.is_gateway else self._api_url
        return origin + _path_and_query(url)

    def authorize(self, destination: Destination, headers: MutableMapping[str, str]) -> None:
        """A function gets the suite's own credentials. The API gets the token in their place."""
        if destination.is_gateway:
            headers[TOKEN_HEADER] = self._token
            self._replace_hosts_in(headers)
        else:
            headers["Authorization"] = f"Bearer {self._token}"

    def _replace_hosts_in(self, headers: MutableMapping[str, str]) -> None:
        """A suite recorded in a browser names its site here, which the gateway would refuse."""
        if headers.get("Host") in self.other_hosts:
            del headers["Host"]
        for name in ("Origin", "Referer"):
            page = urlsplit(str(headers.get(name, "")))
            if page.netloc in self.other_hosts:
                headers[name] = self._gateway_url + page._replace(scheme="", netloc="").geturl()

    def _host_for(self, host: object) -> str:
        if not isinstance(host, str):
            host = ""
        self._note_host(host)
        path = self._path_of(host)
        leads_to_gateway = self._destinations.has_routes or path.startswith(FUNCTION_PREFIX)
        if leads_to_gateway:
            return _with_credentials_of(host, self._gateway_url) + path
        return self._api_url + path

    def _path_of(self, host: str) -> str:
        """Return a host's path if it can lead to a function, as /v1/functions does."""
        path = urlsplit(host).path
        is_ours = f"{path}/".startswith((API_PREFIX, f"{FUNCTION_PREFIX}/"))
        return path if is_ours or self._destinations.has_routes else ""

    def _url_for(self, host: str, url: str) -> str:
        if absolute_http_url_regexp.match(url):
            host = url
            path = _path_and_query(url)
        elif INVOKE_PATH.fullmatch(url.partition("?")[0]):
            path = url
        else:
            path = self._path_of(host) + url
        self._note_host(host)
        path = f"/{path.lstrip('/')}"
        if self._destinations.of(urlsplit(path).path).is_gateway:
            return _with_credentials_of(host, self._gateway_url) + path
        return self._api_url + path

    def _note_host(self, url: str) -> None:
        _, _, host = urlsplit(url).netloc.rpartition("@")  # without any password
        if host and host not in self._own_hosts:
            self.other_hosts.add(host)


def _path_and_query(url: str) -> str:
    parts = urlsplit(url)
    path = parts.path or "/"
    return f"{path}?{parts.query}" if parts.query else path


def _with_credentials_of(source: str, url: str) -> str:
    """Locust turns a user and a password in a URL into basic authentication."""
    credentials, at_sign, _ = urlsplit(source).netloc.rpartition("@")
    return url.replace("://", f"://{credentials}{at_sign}", 1)
