"""What a soak observes, which `judge` then checks against the promises."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import psutil
from msgspec import Struct

from testbed.results.recovery import FaultOutcome
from testbed.results.summary import Summary

SCHEDULER = "scheduler"


class ProcessUsage(Struct):
    """What one process uses while the testbed is idle after a round."""

    memory: int  # resident bytes
    threads: int
    descriptors: int
    pid: int = 0

    @classmethod
    def of(cls, pid: int) -> Self:
        process = psutil.Process(pid)
        return cls(process.memory_info().rss, process.num_threads(), process.num_fds(), pid)


class Stored(Struct):
    """How much the scheduler has had to keep by the end of a round, and the disk that it uses."""

    records: int
    async_results: int
    activations: int
    disk_bytes: int


class Restarts(Struct):
    """What became of the kills of the scheduler."""

    injected: int = 0
    from_outside: int = 0
    # The time from each injected kill until the next scheduler had loaded its state.
    down_s: list[float] = []
    ready_containers: int = 0  # at the injected kills, added up
    adopted_containers: int = 0


@dataclass(slots=True)
class AsyncOutcome:
    """What was read back for one accepted call."""

    number: int
    request_id: str
    state: str  # as the API gives it, or "missing"
    attempts: int = 1
    result_number: int | None = None  # A function returns the number of its call.
    has_changed: bool = False  # between two readings
    is_event: bool = False  # Lambda retries these.
    activation_state: str | None = None  # as OpenWhisk's API gives it, for a call through that


@dataclass
class Evidence:
    """Everything that a soak observed."""

    rounds: list[Summary] = field(default_factory=list)
    executions: Counter[int] = field(default_factory=Counter)  # by the call's number
    successes: set[int] = field(default_factory=set)  # of the calls that someone waited for
    unexplained_failures: list[str] = field(default_factory=list)
    async_outcomes: list[AsyncOutcome] = field(default_factory=list)
    async_refusals: list[str] = field(default_factory=list)
    async_calls_cut_off: int = 0  # before their 202
    restarts: Restarts = field(default_factory=Restarts)
    leftovers: list[str] = field(default_factory=list)
    usage: dict[str, list[ProcessUsage]] = field(default_factory=dict)  # by process, then by round
    stored: list[Stored] = field(default_factory=list)  # by round

    @property
    def faults(self) -> list[FaultOutcome]:
        return [fault for run in self.rounds for fault in run.faults]
