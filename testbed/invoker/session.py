"""The boundary between a container's lifecycle and the protocol that the container speaks.

`ContainerProxy` has the lifecycle, and is the `SessionListener`. A protocol is a `Session`, which
turns loads and calls into bytes for the container's input, and its output into events.
"""

from collections.abc import Mapping
from typing import Protocol

from testbed.api.link.calls import ResponseHead
from testbed.api.link.messages import Invoke
from testbed.functions.package import Package
from testbed.scheduling.core.outcomes import Failure


class SessionListener(Protocol):
    def booted(self) -> None:
        """The container has started, and can be given a function."""

    def loaded(self) -> None:
        """The function is ready for calls."""

    def replied(
        self,
        request: str,
        run_s: float,
        result: bytes,
        failure: Failure | None,
        http: ResponseHead | None = None,
    ) -> None:
        """A call has ended, and the container can take another."""

    def tunnel_from_function(self, connection: int, data: bytes) -> None:
        """The function has sent bytes to its TESTBED_URL. No bytes mean that it has hung up."""

    def failed(self, failure: Failure) -> None:
        """The container can serve no more calls."""


class Session(Protocol):
    def load(self, package: Package, variables: Mapping[str, str]) -> None: ...

    def call(self, call: Invoke) -> None:
        """Begin a call, which is in the function's own form: an event or an HTTP request."""

    def undelivered_requests(self) -> list[str]:
        """Return the unanswered calls that have certainly not reached the function."""

    def tunnel_to_function(self, connection: int, data: bytes) -> None:
        """Answer on a connection to TESTBED_URL. No bytes close it."""

    def data_received(self, data: bytes) -> None:
        """Take the container's standard output. This raises `ProtocolError` for a bad frame."""
