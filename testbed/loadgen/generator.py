"""Starts and stops a run's Locust process, and reads back what that process sent."""

import subprocess
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec

from testbed.api.endpoint import Endpoint
from testbed.api.models import gang_query
from testbed.faults.spec import Action
from testbed.loadgen.exchange import (
    EVENTS_FILE,
    PLAN_FILE,
    SAMPLES_FILE,
    AdminAction,
    ClientSample,
    ClosedLoopEvent,
    LoadPlan,
    RequestAccepted,
    RequestRejected,
    RequestSent,
    ScheduledCall,
    Shard,
    SuiteEnded,
    SuitePlan,
)
from testbed.loadgen.workers import JOIN_TIMEOUT_S, Workers, open_loop_popen_arguments
from testbed.util.files import write_atomically
from testbed.workload.arrivals import Arrival, HttpRequest
from testbed.workload.locust_suite import (
    MAX_LENGTH_S,
    LocustSuite,
    kill_process_group,
    why_locust_stopped,
)
from testbed.workload.schema import TimedChange, TimedFault

CLOSED_LOOP_MODULE = "testbed.loadgen.in_locust.closed_loop"


@dataclass(frozen=True)
class Target:
    """The testbed that the load is sent to."""

    endpoint: Endpoint
    timeout_s: float  # how long a reply may take
    gateway_url: str = ""
    routes: dict[str, str] = field(default_factory=dict)  # the function of each route


@dataclass
class LoadResult:
    """What Locust sent and saw. Only a user's locustfile gives the last three."""

    schedule: list[Arrival]
    samples: list[ClientSample]
    rejections: list[RequestRejected] = field(default_factory=list)
    ended: SuiteEnded | None = None
    accepted_positions: set[int] = field(default_factory=set)  # of each 4xx that it expected


def admin_action_for(entry: TimedChange | TimedFault) -> AdminAction:
    """Turn an entry of a workload's timetable into the HTTP request that carries it out."""
    at_s = float(entry.at)
    body = msgspec.json.encode(entry.untimed(), enc_hook=str)
    if isinstance(entry, TimedChange):
        return AdminAction(at_s, "PATCH", f"/v1/invokers/{entry.invoker}?force=true", body)
    kills_scheduler = entry.action is Action.KILL_SCHEDULER
    return AdminAction(at_s, "POST", "/v1/faults", body, kills_scheduler)


class LoadGenerator(ABC):
    """A Locust process, and the scratch folder that it shares with the run.

    Entering the context starts Locust, which exits by itself once the load is sent. Leaving the
    context kills Locust if it is still running.
    """

    length_s: float
    request_count: int | None  # the number of requests, if that is known beforehand
    start_timeout_s = 60.0  # the time that Locust may take besides the load itself

    def __init__(self, plan: LoadPlan | SuitePlan, target: Target, folder: Path) -> None:
        write_atomically(folder / PLAN_FILE, msgspec.msgpack.encode(plan))
        self.target = target
        self.log = folder / "locust.log"
        self._folder = folder

    @abstractmethod
    def read_result(self) -> LoadResult:
        """Read what Locust has recorded, even if it was stopped early."""

    @abstractmethod
    def _popen_arguments(self) -> dict[str, Any]: ...

    def __enter__(self) -> Self:
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                **self._popen_arguments(),
                stdin=subprocess.PIPE,  # Locust exits when this closes, should the run be killed
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that Locust and its workers form one process group
            )
        return self

    def __exit__(self, *_: object) -> None:
        kill_process_group(self._process)

    @property
    def exit_code(self) -> int | None:
        """Locust's exit code, or None while it is running."""
        return self._process.poll()

    def describe_length(self) -> str:
        return f"{self.length_s:,.0f} s"

    def failure_reason(self) -> str:
        return why_locust_stopped(self.log.read_text(errors="replace"))

    def _read_json_lines(self, name: str, line_type: Any) -> list[Any]:
        path = self._folder / name
        if not path.exists():
            return []
        # Locust may have been killed in the middle of a line.
        whole_lines, _, _ = path.read_bytes().rpartition(b"\n")
        return msgspec.json.Decoder(line_type).decode_lines(whole_lines)


class ScheduleGenerator(LoadGenerator):
    """Sends a schedule in an open loop, from one worker or several."""

    def __init__(
        self,
        schedule: list[Arrival],
        admin_actions: list[AdminAction],
        target: Target,
        workers: Workers,
        folder: Path,
    ) -> None:
        plan = LoadPlan(_as_shard(schedule, target.timeout_s), workers.count, admin_actions)
        super().__init__(plan, target, folder)
        self.length_s = schedule[-1].at_s
        self.request_count = len(schedule)
        if workers.listen:
            self.start_timeout_s += JOIN_TIMEOUT_S
        self._schedule = schedule
        self._workers = workers

    def read_result(self) -> LoadResult:
        return LoadResult(self._schedule, self._read_json_lines(SAMPLES_FILE, ClientSample))

    def _popen_arguments(self) -> dict[str, Any]:
        options = self._workers.master_options()
        return open_loop_popen_arguments(options, self.target.endpoint, self._folder)


class SuiteGenerator(LoadGenerator):
    """Runs a user's own locustfile, and rebuilds a schedule from what its users sent."""

    def __init__(
        self,
        suite: LocustSuite,
        seed: int,
        admin_actions: list[AdminAction],
        target: Target,
        folder: Path,
    ) -> None:
        info = suite.info
        plan = SuitePlan(
            endpoint=target.endpoint,
            gateway_url=target.gateway_url,
            routes=target.routes,
            seed=seed,
            timeout_s=target.timeout_s,
            stop_after_s=info.length_s if info.must_be_stopped else MAX_LENGTH_S,
            admin_actions=admin_actions,
        )
        super().__init__(plan, target, folder)
        self.length_s = info.expected_length_s or info.length_s
        # The suite may outlast its expected length, and its users may then finish their tasks.
        self.start_timeout_s += info.length_s - self.length_s + info.stop_timeout_s
        self.request_count = None
        self._suite = suite

    def describe_length(self) -> str:
        if self._suite.info.expected_length_s:
            return super().describe_length()
        return "until the locustfile ends"

    def read_result(self) -> LoadResult:
        events = self._read_json_lines(EVENTS_FILE, ClosedLoopEvent)
        result = LoadResult(schedule=[], samples=self._read_json_lines(SAMPLES_FILE, ClientSample))
        for event in events:
            match event:
                case RequestSent():
                    result.schedule.append(Arrival(event.at_s, event.function, http=event.http))
                case RequestAccepted():
                    result.accepted_positions.add(event.position)
                case RequestRejected():
                    result.rejections.append(event)
                case SuiteEnded() if result.ended is None:
                    result.ended = event
        return result

    def _popen_arguments(self) -> dict[str, Any]:
        return self._suite.popen_arguments(
            CLOSED_LOOP_MODULE, self._folder, self.target.endpoint.url
        )


def _as_shard(schedule: list[Arrival], timeout_s: float) -> Shard:
    params: list[bytes | HttpRequest] = []
    indexes: dict[bytes | int, int] = {}
    calls = []
    for position, arrival in enumerate(schedule):
        # Arrivals share their entry's requests, which cannot be hashed.
        key = id(arrival.http) if arrival.http else arrival.params
        if key not in indexes:
            indexes[key] = len(params)
            params.append(arrival.http or arrival.params)
        query = gang_query(arrival.gang)
        calls.append(ScheduledCall(position, arrival.at_s, arrival.function, indexes[key], query))
    return Shard(timeout_s, params, calls)
