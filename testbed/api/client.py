"""The client of the scheduler's HTTP API, which the command line and `testbed.sdk` both use."""

import time
from collections.abc import Callable, Iterable
from typing import Self

import msgspec

from testbed.api import models
from testbed.api.connection import TIMEOUT_S, Connection
from testbed.api.endpoint import Endpoint
from testbed.api.status import Status
from testbed.faults.spec import Fault
from testbed.functions.package import Package, check_name
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import Failure
from testbed.scheduling.core.records import MoveRecord, Record
from testbed.scheduling.core.specs import GangSpec, NodeAttributes
from testbed.util.errors import UnavailableError

POLL_INTERVAL_S = 0.05
LONG_POLL_S = 20.0


class WaitTimeoutError(UnavailableError):
    """The testbed still answers, but did not reach the awaited state in time."""


class InvokeResult(msgspec.Struct):
    """The reply to a call that the scheduler accepted, whether or not the call succeeded."""

    request_id: str
    start: str | None  # how its container started, or None if it reached no container
    cold_reason: str | None
    timings_ms: dict[str, float]  # by stage, as the scheduler measured them
    latency_ms: float  # as this client measured it
    result: bytes  # the function's JSON, or empty after a failure
    failure: Failure | None
    launches_are_emulated: bool = False

    @classmethod
    def of_async_call(cls, status: models.AsyncStatus) -> Self:
        """Describes the last attempt of a call that has ended. The latency is the scheduler's."""
        assert status.latency_ms is not None
        return cls(
            request_id=status.last_attempt,
            start=status.start,
            cold_reason=status.cold_reason,
            timings_ms=status.timings_ms,
            latency_ms=status.latency_ms,
            result=bytes(status.result),
            failure=status.error,
            launches_are_emulated=status.launches == "emulated",
        )


class Client:
    """A pool of connections to one scheduler. The errors that it raises are user-facing."""

    def __init__(self, url: str, token: str, fingerprint: str = "") -> None:
        self.url = url
        self.token = token
        self.endpoint = Endpoint(url, token, fingerprint)
        self._api = Connection(self.endpoint)

    @classmethod
    def of(cls, endpoint: Endpoint) -> Self:
        return cls(endpoint.url, endpoint.token, endpoint.fingerprint)

    @classmethod
    def from_environment(cls) -> Self:
        endpoint = Endpoint.from_environment()
        try:
            return cls.of(endpoint)
        except UnavailableError as error:
            if not Endpoint.is_join_address_replaced():
                raise
            # An earlier `testbed env` leaves its URL behind when a new join token is pasted.
            advice = "TESTBED_URL replaces the join token's address, so unset it if it is stale"
            raise type(error)(f"{error}. {advice}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._api.close()

    # Functions

    def deploy(self, package: Package) -> None:
        body = msgspec.json.encode(package)
        # There is no timeout, because the deployment may have to run pip.
        self._api.request(object, "PUT", _function_path(package.name), content=body, timeout=None)

    def deploy_after_trial(self, package: Package) -> models.TrialResult:
        """Deploys the package only if it loads in a container. If not, raises `BadInputError`."""
        path = f"{_function_path(package.name)}/trial"
        body = msgspec.json.encode(package)
        return self._api.request(models.TrialResult, "PUT", path, content=body, timeout=None)

    def deploy_changed(self, packages: Iterable[Package]) -> list[str]:
        """Deploys only new and changed packages, so that the rest keep their warm containers.

        Returns the names of the functions that were replaced.
        """
        functions = self.status().functions
        deployed = {function.name: (function.revision, function.trigger) for function in functions}
        replaced = []
        for package in packages:
            if (package.spec().revision, package.trigger) != deployed.get(package.name):
                self.deploy(package)
                if package.name in deployed:
                    replaced.append(package.name)
        return replaced

    def invoke(
        self, function: str, params: bytes = b"{}", gang: GangSpec | None = None
    ) -> InvokeResult:
        """Raises only if the scheduler rejects the call. A call that fails later is returned."""
        path = f"{_function_path(function)}/invoke{models.gang_query(gang)}"
        response = self._api.send("POST", path, content=params, timeout=None)
        headers = response.headers
        if models.REQUEST_ID_HEADER not in headers:
            raise self._api.error_from(response)
        failure = None
        if not response.is_success:
            failure = self._api.decode(models.ErrorReply, response).error
        return InvokeResult(
            request_id=headers[models.REQUEST_ID_HEADER],
            start=headers.get(models.START_HEADER),
            cold_reason=headers.get(models.COLD_REASON_HEADER),
            timings_ms=_parse_server_timing(headers[models.TIMING_HEADER]),
            latency_ms=response.elapsed.total_seconds() * 1e3,
            result=response.content if response.is_success else b"",
            failure=failure,
            launches_are_emulated=models.LAUNCHES_HEADER in headers,
        )

    def submit(self, function: str, params: bytes = b"{}", gang: GangSpec | None = None) -> str:
        """Makes an async call, and returns its id. Raises if the call is not accepted."""
        query = f"{models.gang_query(gang)}&" if gang else "?"
        path = f"{_function_path(function)}/invoke{query}async=true"
        return self._api.request(models.Accepted, "POST", path, content=params).id

    def result(self, request_id: str, wait_s: float = 0.0) -> models.AsyncStatus:
        """Returns an async call's state once it has ended, or after `wait_s`, which may be inf."""
        check_name("request", request_id)
        deadline = time.monotonic() + wait_s
        while True:
            left_s = max(0.0, deadline - time.monotonic())
            query = {"wait": f"{min(left_s, LONG_POLL_S):f}s"}
            path = f"/v1/requests/{request_id}"
            status = self._api.request(models.AsyncStatus, "GET", path, params=query)
            if status.has_ended or left_s <= LONG_POLL_S:
                return status

    def start_timers(self, duration_s: float | None, functions: list[str] | None = None) -> None:
        """Runs these functions' timers, or else all, for a load that begins now.

        With a duration of None they run until the next call of this, and 0 stops them. After
        the load, a testbed that does not hold its timers puts them back on the wall clock.
        """
        body = msgspec.json.encode(models.TimerRun(duration_s, functions))
        self._api.request(object, "PUT", "/v1/timers", content=body)

    def make_cold(self, function: str) -> None:
        """Removes the function's containers, and waits, since removals would slow a launch."""
        self._api.request(object, "DELETE", f"{_function_path(function)}/containers")
        removing = _containers_being_removed(self.status())
        self.wait_until(
            lambda status: not removing & _containers_being_removed(status),
            "containers were still being removed",
        )

    def delete(self, function: str) -> None:
        self._api.request(object, "DELETE", _function_path(function))

    # Changing the cluster

    def change_invoker(
        self, name: str, change: models.InvokerChange, force: bool = False
    ) -> NodeAttributes:
        check_name("invoker", name)
        path = f"/v1/invokers/{name}"
        body = msgspec.json.encode(change)
        return self._api.request(
            NodeAttributes, "PATCH", path, content=body, params={"force": force}
        )

    def rebalance(self, dry_run: bool) -> list[MoveRecord]:
        return self._api.request(
            list[MoveRecord], "POST", "/v1/rebalance", params={"dry_run": dry_run}
        )

    def inject(self, fault: Fault) -> None:
        body = msgspec.json.encode(fault, enc_hook=str)
        self._api.request(object, "POST", "/v1/faults", content=body)

    # Observing

    @property
    def dashboard_url(self) -> str:
        return f"{self.url}/?key={models.dashboard_key(self.token)}"

    def status(self, timeout_s: float = TIMEOUT_S) -> Status:
        return self._api.request(Status, "GET", "/v1/status", timeout=timeout_s)

    def live_view(self) -> models.LiveView:
        return self._api.request(models.LiveView, "GET", "/v1/live")

    def explanations(self, request_id: str | None, slowest: int) -> list[models.Explanation]:
        """Explains the request with this id or, given no id, the `slowest` requests."""
        query = {"slowest": slowest} if request_id is None else {"request": request_id}
        return self._api.request(list[models.Explanation], "GET", "/v1/stories", params=query)

    def logs(
        self, function: str | None = None, start: int = 0, masked: bool = False
    ) -> models.Page[models.LogLine]:
        query = {"function": function or "", "from": start, "masked": masked}
        return self._api.request(models.Page[models.LogLine], "GET", "/v1/logs", params=query)

    def records(self, start: int = 0) -> models.Page[Record]:
        return self._api.request(models.Page[Record], "GET", "/v1/records", params={"from": start})

    def lags_s(self, start: int) -> models.Page[float]:
        return self._api.request(models.Page[float], "GET", "/v1/lags", params={"from": start})

    def fill_pool(self, sizes: models.PoolSizes) -> None:
        self._api.request(object, "PUT", "/v1/pool", json=sizes, timeout=None)

    # Waiting

    def wait_until(
        self,
        condition: Callable[[Status], bool],
        otherwise: str = "the testbed had not settled",
    ) -> Status:
        """Polls until `condition` holds, or raises a `WaitTimeoutError` that says `otherwise`."""
        deadline = time.monotonic() + models.SETTLE_TIMEOUT_S
        while True:
            status = self.status()
            if condition(status):
                return status
            if time.monotonic() > deadline:
                raise WaitTimeoutError(f"{otherwise} after {models.SETTLE_TIMEOUT_S:g} s")
            time.sleep(POLL_INTERVAL_S)

    def wait_for_launches(self) -> Status:
        return self.wait_until(_no_container_is_launching, "containers were still starting")

    def wait_for_recovery(self) -> Status:
        """Waits out the faults that end by themselves, and ignores those that need a `restore`."""
        return self.wait_until(_no_timed_fault_remains, "a fault had not passed")


def _function_path(function: str) -> str:
    check_name("function", function)
    return f"/v1/functions/{function}"


def _parse_server_timing(header: str) -> dict[str, float]:
    """Parses a header such as "queue;dur=0.2, run;dur=11.5"."""
    timings_ms = {}
    for entry in header.split(", "):
        stage, _, milliseconds = entry.partition(";dur=")
        timings_ms[stage] = float(milliseconds)
    return timings_ms


def _no_container_is_launching(status: Status) -> bool:
    if status.emulation is not None and status.emulation.is_pool_filling:
        return False
    for function in status.functions:
        # The minimum of a function that cannot start would never be ready.
        if function.min_containers_ready < function.min_containers and not function.is_failing:
            return False
    return not any(invoker.launching for invoker in status.invokers)


def _containers_being_removed(status: Status) -> set[str]:
    containers = [container for invoker in status.invokers for container in invoker.containers]
    return {container.name for container in containers if container.state is Phase.REMOVING}


def _no_timed_fault_remains(status: Status) -> bool:
    return all(fault.ends_in_s is None for fault in status.faults)
