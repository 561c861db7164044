"""What a live run waits for besides its load: minimums, timers and async calls."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import msgspec

from testbed.api.client import POLL_INTERVAL_S, Client, WaitTimeoutError
from testbed.api.models import SETTLE_TIMEOUT_S, TimerRun
from testbed.api.status import FunctionStatus, Status
from testbed.loadgen.exchange import AdminAction
from testbed.util.text import plural
from testbed.workload.loader import Workload


@dataclass(frozen=True)
class RunTimers:
    """The workload's timers, which begin with the load and stop at its end."""

    functions: list[str]
    duration_s: float
    tail_s: float  # how long the load lasts beyond its last arrival

    @classmethod
    def of(cls, workload: Workload, duration_s: float, tail_s: float) -> Self | None:
        packages = workload.packages.values()
        timed = [package.name for package in packages if package.every_s or package.cron]
        return cls(timed, duration_s, tail_s) if timed else None

    def start_action(self) -> AdminAction:
        """Locust starts the timers, since only it knows when the load begins."""
        body = msgspec.json.encode(TimerRun(self.duration_s, self.functions))
        return AdminAction(0.0, "PUT", "/v1/timers", body)

    def stop(self, client: Client) -> None:
        client.start_timers(0, self.functions)


def wait_for_minimums(client: Client, workload: Workload) -> list[str]:
    """Wait for as long as more containers become ready. Return a note for each short minimum."""
    if not any(package.min_containers for package in workload.packages.values()):
        return []
    ready_before = -1
    status = client.status()
    while (ready := _ready_containers(status)) > ready_before:
        ready_before = ready
        try:
            status = client.wait_for_launches()
            break
        except WaitTimeoutError:
            status = client.status()
    return [
        f"The load began with {function.min_containers_ready:,} of {function.name}'s "
        f"{function.min_containers:,} min_containers ready; records.jsonl shows their launches."
        for function in status.functions
        if function.name in workload.packages and _is_short(function)
    ]


def wait_for_async_calls(client: Client, keep_reading: Callable[[], None]) -> None:
    """A queued or running call gets its timeout as extra time. A pending retry gets none."""
    began_at = time.monotonic()
    status = client.status()
    longest_run_s = max([function.timeout_s for function in status.functions], default=0)
    while status.scheduler.async_calls:
        is_working = status.scheduler.queued or status.scheduler.running
        limit_s = SETTLE_TIMEOUT_S + (longest_run_s if is_working else 0)
        waited_s = time.monotonic() - began_at
        if waited_s > limit_s:
            calls = plural(status.scheduler.async_calls, "async call")
            raise WaitTimeoutError(
                f"{calls} had not ended after {waited_s:,.0f} s, "
                "so the figures lack the attempts that were still to end"
            )
        time.sleep(POLL_INTERVAL_S)
        keep_reading()
        status = client.status()


def _ready_containers(status: Status) -> int:
    return sum(function.min_containers_ready for function in status.functions)


def _is_short(function: FunctionStatus) -> bool:
    return function.min_containers_ready < function.min_containers
