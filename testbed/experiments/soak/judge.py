"""Judges whether the evidence from a soak shows that the testbed keeps its promises."""

from collections import Counter
from statistics import median
from typing import Literal

from msgspec import Struct, field

from testbed.experiments.soak.evidence import AsyncOutcome, Evidence, ProcessUsage, Restarts, Stored
from testbed.experiments.soak.leaks import disk_problems, growth_problems
from testbed.results.recovery import FaultOutcome
from testbed.results.summary import FELL_BEHIND
from testbed.util.text import format_list, plural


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
    stored: list[Stored] = []
    restarts: Restarts = field(default_factory=Restarts)


def judge(evidence: Evidence, seed: int) -> Soak:
    promises = [
        _every_request_has_one_outcome(evidence),
        _every_async_call_has_one_outcome(evidence),
        _no_request_ran_twice(evidence),
        _only_faults_fail_requests(evidence),
        _recovers_from_every_fault(evidence),
        _scheduler_comes_back(evidence),
        _nothing_is_left(evidence),
        _usage_is_flat(evidence),
        _disk_is_bounded(evidence),
    ]
    return Soak(
        seed=seed,
        passes=all(promise.kept for promise in promises),
        promises=promises,
        usage=evidence.usage,
        faults=evidence.faults,
        stored=evidence.stored,
        restarts=evidence.restarts,
    )


def _every_request_has_one_outcome(evidence: Evidence) -> Promise:
    problems = []
    for run in evidence.rounds:
        # A late load generator spoils only the latencies, which a soak does not judge.
        problems += [problem for problem in run.problems if not problem.startswith(FELL_BEHIND)]
    sent = sum(run.requests.scheduled for run in evidence.rounds)
    failed = sum(run.requests.failed for run in evidence.rounds)
    counts = f"{sent:,} sent, {sent - failed:,} ok, {failed:,} failed"
    return Promise(
        "Every request has one outcome", kept=not problems, finding="; ".join([counts, *problems])
    )


def _every_async_call_has_one_outcome(evidence: Evidence) -> Promise:
    outcomes = evidence.async_outcomes
    problems = [
        f"{outcome.request_id} {problem}"
        for outcome in outcomes
        if (problem := _problem_with(outcome, evidence.executions[outcome.number]))
    ]
    uses = Counter(outcome.request_id for outcome in outcomes)
    problems += [f"{request} names {count} calls" for request, count in uses.items() if count > 1]
    states = Counter(outcome.state for outcome in outcomes)
    finding = (
        f"{len(outcomes):,} accepted, {states['ok']:,} ok, {states['failed']:,} failed; "
        f"{evidence.async_calls_cut_off:,} were cut off before their 202"
    )
    if problems:
        finding += f"; {format_list(problems)}"
    return Promise(
        "Every async call has one outcome", kept=bool(outcomes) and not problems, finding=finding
    )


def _problem_with(outcome: AsyncOutcome, executions: int) -> str | None:
    if outcome.state not in ("ok", "failed"):
        return f"is {outcome.state}"
    if outcome.has_changed:
        return "changed its outcome"
    if outcome.activation_state not in (None, outcome.state):
        return f"is {outcome.state}, and its activation is {outcome.activation_state}"
    if outcome.attempts > 1 and not outcome.is_event:
        return "was retried"
    if outcome.state == "ok" and not executions:
        return "succeeded without running"
    if outcome.state == "ok" and outcome.result_number != outcome.number:
        return "has another call's result"
    return None


def _no_request_ran_twice(evidence: Evidence) -> Promise:
    """Each attempt of a Lambda event may run once, as on Lambda."""
    executions = evidence.executions
    events = [outcome for outcome in evidence.async_outcomes if outcome.is_event]
    attempts = {event.number: event.attempts for event in events}
    repeated = sum(count > attempts.get(number, 1) for number, count in executions.items())
    retried = sum(1 < executions[number] <= count for number, count in attempts.items())
    never_ran = len(evidence.successes - executions.keys())
    return Promise(
        "None ran twice",
        kept=not repeated and not never_ran,
        finding=f"{executions.total():,} executions, {repeated:,} repeated, "
        f"{never_ran:,} successes without one; {plural(retried, 'Lambda event')} ran again "
        "as a recorded retry",
    )


def _only_faults_fail_requests(evidence: Evidence) -> Promise:
    unexplained = evidence.unexplained_failures + evidence.async_refusals
    finding = f"{len(unexplained):,} failed at other times"
    if unexplained:
        finding += f": {format_list(unexplained)}"
    return Promise("Only faults fail requests", kept=not unexplained, finding=finding)


def _scheduler_comes_back(evidence: Evidence) -> Promise:
    restarts = evidence.restarts
    down_s = restarts.down_s or [0.0]
    return Promise(
        "A killed scheduler comes back, and adopts containers",
        kept=restarts.injected > 0 and restarts.adopted_containers > 0,
        finding=f"{plural(restarts.injected, 'injected kill')}, and {restarts.from_outside:,} from "
        f"outside; after the injected, it was back in a median of {median(down_s):.2f} s and at "
        f"most {max(down_s):.2f} s, with {restarts.adopted_containers:,} of "
        f"{restarts.ready_containers:,} ready containers",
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
    problems = list(growth_problems(evidence))
    return Promise(
        "Memory, threads and descriptors are flat",
        kept=not problems,
        finding="; ".join(problems)
        or "from the first round's end to the last's, or for the scheduler until it was killed",
    )


def _disk_is_bounded(evidence: Evidence) -> Promise:
    problems = list(disk_problems(evidence))
    sizes = ", ".join(f"{stored.disk_bytes / 2**20:.1f}" for stored in evidence.stored)
    return Promise(
        "The state on disk is bounded",
        kept=not problems,
        finding="; ".join([f"{sizes} MiB after each round", *problems]),
    )
