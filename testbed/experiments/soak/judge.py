"""Judges whether the evidence from a soak shows that the testbed keeps its promises."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, Self

import psutil
from msgspec import Struct

from testbed.invoker.engines.docker import THREADS
from testbed.results.recovery import FaultOutcome
from testbed.results.summary import FELL_BEHIND, Summary
from testbed.scheduler.state.history import RECORDS_KEPT

MAX_MEMORY_GROWTH = 1.2
TRANSIENT_DESCRIPTORS = 4  # For example, an invoker may be reading /proc.
RECORD_BYTES = 400  # The scheduler's history of records grows by this much until it is full.


class ProcessUsage(Struct):
    """What one process uses while the testbed is idle after a round."""

    memory: int  # resident bytes
    threads: int
    descriptors: int

    @classmethod
    def of(cls, pid: int) -> Self:
        process = psutil.Process(pid)
        return cls(process.memory_info().rss, process.num_threads(), process.num_fds())


class Promise(Struct):
    """One thing that the testbed guarantees, and what the soak found about it."""

    title: str
    kept: bool
    finding: str


class Soak(Struct, kw_only=True):
    """What `soak --json` prints and soak.json holds."""

    format: Literal[1] = 1
    seed: int
    passes: bool
    promises: list[Promise]
    usage: dict[str, list[ProcessUsage]]
    faults: list[FaultOutcome]


@dataclass
class Evidence:
    """Everything that a soak observed."""

    rounds: list[Summary] = field(default_factory=list)
    ran_twice: int = 0
    executions: int = 0
    succeeded_without_running: int = 0
    leftovers: list[str] = field(default_factory=list)
    usage: dict[str, list[ProcessUsage]] = field(default_factory=dict)  # by process, then by round
    record_counts: list[int] = field(default_factory=list)  # the scheduler's, after each round

    @property
    def faults(self) -> list[FaultOutcome]:
        return [fault for run in self.rounds for fault in run.faults]

    @property
    def failed_requests(self) -> int:
        return sum(run.requests.failed for run in self.rounds)


def judge(evidence: Evidence, seed: int) -> Soak:
    promises = [
        _every_request_has_one_outcome(evidence),
        _no_request_ran_twice(evidence),
        _only_faults_fail_requests(evidence),
        _recovers_from_every_fault(evidence),
        _nothing_is_left(evidence),
        _usage_is_flat(evidence),
    ]
    passes = all(promise.kept for promise in promises)
    return Soak(
        seed=seed, passes=passes, promises=promises, usage=evidence.usage, faults=evidence.faults
    )


def _every_request_has_one_outcome(evidence: Evidence) -> Promise:
    problems = []
    for run in evidence.rounds:
        # A late load generator spoils only the latencies, which a soak does not judge.
        problems += [problem for problem in run.problems if not problem.startswith(FELL_BEHIND)]
    sent = sum(run.requests.scheduled for run in evidence.rounds)
    failed = evidence.failed_requests
    counts = f"{sent:,} sent, {sent - failed:,} ok, {failed:,} failed"
    return Promise(
        "Every request has one outcome", kept=not problems, finding="; ".join([counts, *problems])
    )


def _no_request_ran_twice(evidence: Evidence) -> Promise:
    return Promise(
        "None ran twice",
        kept=not evidence.ran_twice and not evidence.succeeded_without_running,
        finding=f"{evidence.executions:,} executions, {evidence.ran_twice:,} repeated, "
        f"{evidence.succeeded_without_running:,} successes without one",
    )


def _only_faults_fail_requests(evidence: Evidence) -> Promise:
    during_faults = sum(fault.failed for fault in evidence.faults)
    unexplained = max(0, evidence.failed_requests - during_faults)
    return Promise(
        "Only faults fail requests",
        kept=not unexplained,
        finding=f"{unexplained:,} failed at other times",
    )


def _recovers_from_every_fault(evidence: Evidence) -> Promise:
    faults = evidence.faults
    recoveries_s = [fault.recovered_s for fault in faults if fault.recovered_s is not None]
    slowest_notice_s = max((fault.noticed_s or 0 for fault in faults), default=0)
    return Promise(
        "It recovers from every fault",
        kept=bool(faults) and len(recoveries_s) == len(faults),
        finding=f"{len(recoveries_s)} of {len(faults)}, "
        f"the slowest in {max(recoveries_s, default=0):.1f} s; "
        f"lost invokers were noticed within {slowest_notice_s:.1f} s",
    )


def _nothing_is_left(evidence: Evidence) -> Promise:
    return Promise(
        "Nothing is left",
        kept=not evidence.leftovers,
        finding="; ".join(evidence.leftovers) or "no container, process or reserved memory",
    )


def _usage_is_flat(evidence: Evidence) -> Promise:
    problems = list(_growth_problems(evidence))
    return Promise(
        "Memory, threads and descriptors are flat",
        kept=not problems,
        finding="; ".join(problems) or "from the first round's end to the last's",
    )


def _growth_problems(evidence: Evidence) -> Iterator[str]:
    counts = evidence.record_counts
    if len(counts) < 2:
        yield "too few rounds ended to tell"
        return
    records_added = min(counts[-1], RECORDS_KEPT) - min(counts[0], RECORDS_KEPT)
    for name, usage_by_round in evidence.usage.items():
        first = usage_by_round[0]
        last = usage_by_round[-1]
        max_memory = first.memory * MAX_MEMORY_GROWTH
        max_threads = first.threads
        if name == "scheduler":
            max_memory += records_added * RECORD_BYTES
        else:
            max_threads += THREADS  # An invoker starts the threads of its pool as it needs them.
        if last.memory > max_memory:
            yield f"{name}'s memory grew"
        if last.threads > max_threads:
            yield f"{name}'s threads grew"
        if last.descriptors > first.descriptors + TRANSIENT_DESCRIPTORS:
            yield f"{name}'s descriptors grew"
