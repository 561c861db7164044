"""The summary of a run, which `run --json` prints and run.json holds."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field
from msgspec.structs import asdict

from testbed.faults.spec import Action
from testbed.platforms.catalog import LOCAL
from testbed.platforms.emulation import Launches, launches_on
from testbed.results.emulation import EmulationSummary
from testbed.results.lag import DEFAULT_LAG_BOUNDS, MAX_LAG_VARIABLE, LagBounds
from testbed.results.metrics import FAILED_REQUESTS, Distribution, Metrics
from testbed.results.provenance import Provenance
from testbed.results.recovery import FaultOutcome
from testbed.results.tally import CallCounts
from testbed.scheduling.core.outcomes import Origin
from testbed.scheduling.core.policy_runner import PLUGIN_FAILED, POLICY_FAILED
from testbed.scheduling.loading.catalog import PolicyChoice
from testbed.util.text import format_list, plural
from testbed.workload.loader import Workload
from testbed.workload.run_plan import RunPlan
from testbed.workload.schedule import end_of_load_s

if TYPE_CHECKING:  # It imports numpy, which reading a summary does not need.
    from testbed.results.aggregator import Aggregator

# Problems are recognised by how they start.
INTERRUPTED = "it was interrupted"
FELL_BEHIND = "Locust fell behind"
# A saved run on an existing testbed is recognised by this note, so it must not be reworded.
WAS_ALREADY_UP = "The testbed was already up, so its own cluster applied and it may have been warm."
NO_CONTAINERS = "The process engine runs no containers, so these are not Docker's costs."


class Expectation(Struct):
    """One line of the workload's `expect`, and whether the run met it."""

    figure: str  # the metric's name
    bound: str
    value: float | None
    met: bool


class Summary(Metrics, kw_only=True):
    """A run's metrics, with what ran and how far the metrics can be trusted.

    Any of the `problems` makes the run invalid. The `notes` are caveats, which do not.
    """

    format: Literal[1] = 1
    workload: str
    policy: str
    engine: str
    seed: int
    valid: bool
    problems: list[str]
    failure_examples: dict[str, str]
    expect: list[Expectation]
    notes: list[str]
    provenance: Provenance
    closed_loop: bool = False
    # Successful calls by function and then by invoker, if the workload has placement constraints.
    served_on: dict[str, dict[str, int]] = field(default_factory=dict)
    moves: dict[str, int] = field(default_factory=dict)  # by the descheduler's reason
    faults: list[FaultOutcome] = field(default_factory=list)
    platform: str = LOCAL
    launches: Launches | None = None
    engine_was_bottleneck: bool = False
    emulation: EmulationSummary | None = None
    server_times: bool = False  # No client timed the requests, so latency is the scheduler's.
    # These count the calls of every origin. They are empty if the load made all the calls.
    origins: dict[str, CallCounts] = field(default_factory=dict)
    functions: dict[str, CallCounts] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.launches = self.launches or launches_on(self.engine, self.platform)

    @property
    def meets_expectations(self) -> bool:
        return all(expectation.met for expectation in self.expect)

    @property
    def has_unexpected_failures(self) -> bool:
        is_bounded = any(expectation.figure == FAILED_REQUESTS for expectation in self.expect)
        return self.requests.failed > 0 and not is_bounded

    @property
    def passes(self) -> bool:
        return self.meets_expectations and not self.has_unexpected_failures

    @property
    def rules_out_more_runs(self) -> bool:
        """Whether the rest of a comparison or sweep would be pointless after this run."""
        causes = (INTERRUPTED, POLICY_FAILED, PLUGIN_FAILED)
        return any(problem.startswith(causes) for problem in self.problems)


def summarise(
    run: RunPlan,
    policy: PolicyChoice,
    aggregator: "Aggregator",
    problems: list[str],
    provenance: Provenance,
    sent_for_s: float = 0,
    lag_bounds: LagBounds = DEFAULT_LAG_BOUNDS,
    emulation: EmulationSummary | None = None,
) -> Summary:
    """Sum up a finished run. `sent_for_s` is how long a user's locustfile ran, if there was one."""
    workload = run.workload
    load_end_s = max(sent_for_s, end_of_load_s(workload, aggregator.last_arrival_s))
    metrics = aggregator.metrics(workload.file.warmup, load_end_s)
    problems = problems + lag_problems(metrics.lag_ms, provenance.workers, lag_bounds)
    if emulation is not None:
        problems += emulation.problems(lag_bounds)

    platform = workload.file.cluster.platform_name
    summary = summary_of(
        metrics, aggregator, workload.name, run.policy, platform, run.seed, provenance, problems
    )
    summary.expect = _expectations(workload, metrics)
    summary.notes += _missed_fault_notes(workload, aggregator)
    summary.notes += _realism_notes(run, aggregator.functions_called, provenance)
    summary.notes += _policy_notes(run, policy)
    summary.notes += lag_notes(metrics.lag_ms, lag_bounds)
    if emulation is not None:
        summary.emulation = emulation
        summary.notes += emulation.notes(lag_bounds)
    return summary


def summary_of(
    metrics: Metrics,
    aggregator: "Aggregator",
    name: str,
    policy: str,
    platform: str,
    seed: int,
    provenance: Provenance,
    problems: list[str],
) -> Summary:
    """The part of a summary that needs no workload and no load generator."""
    engine = aggregator.shared_engine
    was_bottleneck = engine is not None and engine.was_bottleneck(metrics.wait_ms.p95)
    notes: list[str] = []
    if was_bottleneck:
        notes += _bottleneck_notes(provenance)
    notes += _failure_notes(metrics, aggregator)

    origins = aggregator.tally.by_origin()
    has_internal_calls = any(origin != Origin.LOAD for origin in origins)
    if has_internal_calls:
        notes += _internal_call_notes(origins)

    return Summary(
        **asdict(metrics),
        workload=name,
        policy=policy,
        engine=provenance.engine.kind,
        seed=seed,
        valid=not problems,
        problems=problems,
        failure_examples=aggregator.failure_examples,
        expect=[],
        notes=notes,
        provenance=provenance,
        served_on=_served_on(aggregator),
        moves=dict(aggregator.moves),
        faults=aggregator.faults.outcomes(),
        platform=platform,
        engine_was_bottleneck=was_bottleneck,
        origins=origins if has_internal_calls else {},
        functions=aggregator.tally.by_function() if has_internal_calls else {},
    )


def _expectations(workload: Workload, metrics: Metrics) -> list[Expectation]:
    values = metrics.by_name()
    return [
        Expectation(name, workload.file.expect[name], values[name], bound.holds_for(values[name]))
        for name, bound in workload.expect.items()
    ]


def _served_on(aggregator: "Aggregator") -> dict[str, dict[str, int]]:
    served_on: dict[str, dict[str, int]] = {}
    for (function, invoker), calls in sorted(aggregator.successes_by_invoker.items()):
        calls_by_invoker = served_on.setdefault(function, {})
        calls_by_invoker[invoker] = calls
    return served_on


def lag_problems(
    lag_ms: Distribution, workers: int = 1, bounds: LagBounds = DEFAULT_LAG_BOUNDS
) -> list[str]:
    if bounds.allow(lag_ms):
        return []
    return [
        f"{FELL_BEHIND}: it sent requests {_how_late(lag_ms)} (the bounds are {bounds}); "
        f"try --workers {2 * workers} if there are cores to spare, or workers on other machines; "
        "or else lower the rate, give large bursts a `spread`, or close other programs"
    ]


def lag_notes(lag_ms: Distribution, bounds: LagBounds) -> list[str]:
    """A note, if the lag is within `bounds` but beyond the default bounds."""
    if not bounds.allow(lag_ms) or DEFAULT_LAG_BOUNDS.allow(lag_ms):
        return []
    return [
        f"Locust sent requests {_how_late(lag_ms)}, which passes only because "
        f"{MAX_LAG_VARIABLE} is set (the default bounds are {DEFAULT_LAG_BOUNDS})."
    ]


def _how_late(lag_ms: Distribution) -> str:
    return f"late by {lag_ms.p99:,.0f} ms at p99 and {lag_ms.max:,.0f} ms at most"


def _policy_notes(run: RunPlan, policy: PolicyChoice) -> list[str]:
    invokers = len(run.workload.file.cluster.all_invokers())
    return [f"Note that {note}." for note in policy.notes(invokers)]


def _failure_notes(metrics: Metrics, aggregator: "Aggregator") -> Iterator[str]:
    if metrics.requests.failed:
        yield "Latency and wait leave out failed requests, which flatters a run that has them."
    if aggregator.warmup_failures:
        requests = plural(aggregator.warmup_failures, "request")
        yield f"{requests} failed in the warm-up, which the figures leave out."


def _internal_call_notes(origins: dict[str, CallCounts]) -> Iterator[str]:
    yield (
        "Requests, latency and wait are the load's own, and a wait includes those on its chain's "
        "critical path. Starts, containers, memory and cost cover the calls of every origin."
    )
    failures = [
        f"{counts.failed:,} of {plural(counts.calls, 'call')} of origin {origin}"
        for origin, counts in origins.items()
        if counts.failed and origin != Origin.LOAD
    ]
    if failures:
        yield f"{format_list(failures)} failed, which `requests.failed` and `expect` leave out."


def _missed_fault_notes(workload: Workload, aggregator: "Aggregator") -> Iterator[str]:
    planned = sum(fault.action is not Action.RESTORE for fault in workload.file.faults or [])
    missed = planned - len(aggregator.faults.outcomes())
    if missed > 0:
        yield f"{missed} of {planned} faults never happened: the last reply came before their time."


def _realism_notes(run: RunPlan, called: set[str], provenance: Provenance) -> Iterator[str]:
    """The ways in which the run differs from real functions on a fresh Docker testbed."""
    workload = run.workload
    computing = {function.name for function in workload.file.functions if function.compute}
    sleeping = workload.synthetic_functions - computing
    if sleeping & called and not workload.recordings:
        yield "Synthetic functions sleep, so these figures leave out functions' CPU contention."
    for trace in workload.traces.values():
        yield from trace.notes
    if provenance.engine.kind == "sim":
        machines = "" if workload.platform_costs is None else "a machine for each invoker and "
        yield f"Simulated with {machines}{provenance.costs}"
        if called - workload.synthetic_functions:
            yield "No function's code ran: each took its stated `init` and `run`."
    elif provenance.costs is not None:
        yield f"Launches were emulated, with a machine for each invoker and {provenance.costs}"
        if called - workload.synthetic_functions:
            yield "Functions' code ran on this machine's cores, whatever the platform gives."
    elif provenance.engine.kind == "process":
        yield NO_CONTAINERS
    if not run.is_private:
        yield WAS_ALREADY_UP


def _bottleneck_notes(provenance: Provenance) -> Iterator[str]:
    yield (
        "The engine was the bottleneck: launches queued for the one engine that all invokers "
        "share, so the waits measure it. --platform hosts gives each invoker its own."
    )
    if provenance.costs is not None:
        yield (
            "Do not trust a simulation in which the engine is the bottleneck: a small error in its "
            "costs grows, and a live run's wait can be several times more or less."
        )
