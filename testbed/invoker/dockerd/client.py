"""docker-py's client, on the sockets that an `Endpoint` makes."""

from math import ceil
from typing import Any

from docker import APIClient
from docker.constants import DEFAULT_DOCKER_API_VERSION
from docker.errors import APIError, DockerException
from docker.transport.basehttpadapter import BaseHTTPAdapter
from urllib3.connection import HTTPConnection
from urllib3.connectionpool import HTTPConnectionPool

from testbed.invoker.dockerd.endpoint import Endpoint

# docker-py lets the errors of the requests library through, and those are OSErrors.
DOCKER_ERRORS = (DockerException, OSError)
DEFAULT_TIMEOUT_S = 60


class _Client(APIClient):
    """A client that sends no registry credentials with a build, since our builds pull nothing.

    docker-py would run every credential helper to collect them, and fail if any helper failed.
    """

    def _set_auth_headers(self, headers: object) -> None:
        pass


class _Connection(HTTPConnection):
    def __init__(self, *args: Any, endpoint: Endpoint, timeout_s: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._endpoint = endpoint
        self._timeout_s = timeout_s

    def connect(self) -> None:
        self.sock = self._endpoint.open_socket(self._timeout_s)
        if context := self._endpoint.tls_context:
            self.sock = context.wrap_socket(self.sock, server_hostname=self._endpoint.host)


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _Adapter(BaseHTTPAdapter):
    """Replaces docker-py's transports, whose SSH needs paramiko and whose TLS is not ours."""

    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        super().__init__()
        self._pool = _Pool("localhost", maxsize=10, endpoint=endpoint, timeout_s=timeout_s)

    def get_connection(self, url: object, proxies: object = None) -> HTTPConnectionPool:
        return self._pool

    def request_url(self, request: Any, proxies: object) -> str:
        return str(request.path_url)

    def close(self) -> None:
        self._pool.close()


def connect(
    endpoint: Endpoint, api_version: str, timeout_s: float = DEFAULT_TIMEOUT_S
) -> APIClient:
    # The URL only makes docker-py send its requests to the adapter that is replaced here.
    api = _Client("unix://", version=api_version, timeout=ceil(timeout_s) or 1)
    api.mount("http+docker://", _Adapter(endpoint, api.timeout))
    api.trust_env = False  # Looking for proxies and passwords would only slow each request.
    return api


def read_version(endpoint: Endpoint, timeout_s: float) -> dict[str, Any]:
    """Return the daemon's /version, which needs no version of the API."""
    with connect(endpoint, DEFAULT_DOCKER_API_VERSION, timeout_s) as api:
        return dict(api.version(api_version=False))


def describe_error(error: BaseException) -> str:
    """Return the daemon's own explanation, or else the innermost cause."""
    if isinstance(error, APIError) and error.explanation:
        return str(error.explanation)
    cause = root_cause(error)
    return getattr(cause, "strerror", None) or str(cause).strip()


def root_cause(error: BaseException) -> BaseException:
    context = None if error.__suppress_context__ else error.__context__
    # urllib3 keeps a TLS error as an argument of its own.
    wrapped = next((value for value in error.args if isinstance(value, BaseException)), None)
    cause = error.__cause__ or context or wrapped
    return root_cause(cause) if cause else error
