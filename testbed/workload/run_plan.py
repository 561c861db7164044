"""Plans a run of a workload. Anything wrong with the run is refused before it starts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from testbed.api.status import Status
from testbed.platforms.catalog import BUILT_IN_PLATFORMS, built_in_costs_file
from testbed.platforms.costs import Costs, read_costs
from testbed.platforms.emulation import Emulation
from testbed.scheduling.loading.catalog import choose_policy, make_policy, resolve_path, split_label
from testbed.scheduling.loading.sources import is_file
from testbed.scheduling.placement.config import PlacementConfig
from testbed.util.errors import BadInputError, UnavailableError
from testbed.util.quantities import Duration
from testbed.workload.loader import Workload
from testbed.workload.machines import emulation_of
from testbed.workload.minimums import check_minimums
from testbed.workload.schedule import draw_arrivals
from testbed.workload.schema import DEFAULT_LIMITS, ClusterEntry, InvokerEntry


@dataclass(frozen=True)
class RunPlan:
    """One run: a workload under one policy and one seed."""

    workload: Workload  # with the policy and the cluster that really apply
    seed: int
    is_private: bool = True  # False on a testbed that is already up

    @property
    def policy(self) -> str:
        return self.workload.file.policy


def plan_run(workload: Workload, policy: str, seed: int) -> RunPlan:
    """Check and plan a run on a private testbed, or in the simulator."""
    check_runs(workload, [policy], [seed])
    return plan_checked_run(workload, policy, seed)


def plan_checked_run(workload: Workload, policy: str, seed: int) -> RunPlan:
    """Plan a run that has already passed `check_runs`."""
    return RunPlan(_with_keys(workload, policy=policy), seed)


def check_runs(workload: Workload, policies: Iterable[str], seeds: Iterable[int]) -> None:
    """Refuse a policy that does not load, and a run that sends nothing after its warm-up."""
    policies = list(policies)
    for policy in policies:
        make_policy(policy)
    _check_set_policy_runs(workload, policies)
    check_minimums(workload)
    _check_costs_have_prices(workload)
    warmup_s = workload.file.warmup
    if workload.suite:
        length_s = workload.suite.info.length_s
        if length_s <= warmup_s:
            raise BadInputError(f"the locustfile ends after {length_s:g}s, within the warm-up")
        return
    for seed in seeds:
        if not any(arrival.at_s >= warmup_s for arrival in draw_arrivals(workload, seed)):
            when = " after its warm-up" if warmup_s else ""
            empty_traces = [trace for trace in workload.traces.values() if trace.size == 0]
            advice = " ".join(note for trace in empty_traces for note in trace.notes)
            advice = f"{advice} Add calls to the trace." if advice else "see its `load`"
            raise BadInputError(f"{workload.name} sends no request{when}; {advice}")


def plan_run_on_existing(
    status: Status, workload: Workload, policy: str | None, seed: int
) -> RunPlan:
    """Check and plan a run on a testbed that is already up, with its policy and its cluster."""
    if workload.origins.flags_within("policy"):
        policy = policy or workload.file.policy
    _check_same_policy(status, policy)
    _check_same_platform(status, workload)
    _check_same_placement_config(status, workload)
    _check_no_function_is_replaced(status, workload)
    local_invokers = [invoker.name for invoker in status.invokers if invoker.is_local]
    for fault in workload.file.faults or []:
        fault.check(status.ready_invokers, workload.packages, local_invokers)
    workload = _with_keys(workload, cluster=running_cluster(status))
    if status.emulation is not None:
        costs = describe_machines(workload.file.cluster, status.emulation.model)
        workload = replace(workload, platform_costs=costs)
    plan = plan_run(workload, status.policy, seed)
    return replace(plan, is_private=False)


def policy_was_edited(status: Status) -> bool:
    """Whether the testbed's policy is a file that has changed since the testbed loaded it."""
    name, _ = split_label(status.policy)
    if not is_file(name):
        return False
    return choose_policy(status.policy).digest() != status.scheduler.policy_digest


def _check_set_policy_runs(workload: Workload, policies: list[str]) -> None:
    """Refuse a `--set policy=...` that names none of the policies that will run."""
    # A sweep adds the varied parameter to the end of the policy's label.
    named = workload.file.policy
    extended = (f"{named}:", f"{named},")
    is_run = any(policy == named or policy.startswith(extended) for policy in policies)
    for flag in workload.origins.flags_within("policy"):
        if not is_run:
            raise BadInputError(f"{flag} has no effect, since other flags name the policy")


def _check_costs_have_prices(workload: Workload) -> None:
    for metric in workload.expect:
        if "_usd" in metric and workload.file.prices is None:
            where = workload.origins.describe(("expect", metric))
            raise BadInputError(f"{where}: a run has no {metric} without `prices`; add them")


def _check_same_policy(status: Status, policy: str | None) -> None:
    if policy is not None and resolve_path(policy, Path.cwd()) != status.policy:
        raise BadInputError(f"the testbed that is up runs {status.policy}, not {policy}")
    if policy_was_edited(status):
        raise BadInputError(
            f"{status.policy} has changed since `testbed up`; run `testbed down`, then `testbed up`"
        )


def _check_same_platform(status: Status, workload: Workload) -> None:
    """A workload that names no platform takes the testbed's."""
    cluster = workload.file.cluster
    if cluster.platform is None or cluster.platform == status.platform:
        return
    wanted = emulation_of(cluster, workload.platform_costs)
    running = status.emulation
    if not (wanted and running and wanted.costs.is_same_model(running.model.costs)):
        raise BadInputError(
            f"the testbed that is up is on the platform {status.platform}, not {cluster.platform}; "
            "give --platform to `up`"
        )


def describe_machines(cluster: ClusterEntry, emulation: Emulation) -> Costs:
    """Give a cluster the machines that a running testbed emulates. Return its platform's costs."""
    cluster.platform = emulation.platform
    costs = emulation.costs
    if emulation.platform in BUILT_IN_PLATFORMS:
        costs = read_costs(built_in_costs_file(emulation.platform))
    if emulation.costs.launch != costs.launch:
        cluster.launch = Duration(emulation.costs.launch.ms / 1e3)
    for invoker in cluster.listed_invokers:
        machine = emulation.machines[invoker.name]
        invoker.cores = None if machine.cores == costs.cores else machine.cores
        invoker.speed = None if machine.speed == 1 else machine.speed
    return costs


def _check_same_placement_config(status: Status, workload: Workload) -> None:
    has_rules = workload.placement_config != PlacementConfig()
    if has_rules and workload.placement_config.digest() != status.scheduler.rules_digest:
        raise BadInputError(
            f"{workload.name} has placement rules that the testbed lacks; give the file to `up`"
        )


def _check_no_function_is_replaced(status: Status, workload: Workload) -> None:
    for deployed in status.functions:
        package = workload.packages.get(deployed.name)
        if package and package.spec().revision != deployed.revision:
            raise BadInputError(
                f"the testbed has another function named {deployed.name}, which this run would "
                f"replace; `testbed delete {deployed.name}` lets it"
            )


def running_cluster(status: Status) -> ClusterEntry:
    """Describe a running testbed as a workload's `cluster` section."""
    invokers = [
        InvokerEntry.from_attributes(invoker.name, invoker.memory, invoker.traits)
        for invoker in status.ready_invokers.values()
    ]
    if not invokers:
        raise UnavailableError("the testbed has no invoker just now; see `testbed status`")
    limits = status.scheduler.limits
    # The default is written as None, so the digest matches that of a file that omits the key.
    has_default_timeout = limits.launch_timeout_s == DEFAULT_LIMITS.launch_timeout_s
    return ClusterEntry(
        invokers=invokers,
        launch_limit=status.scheduler.launch_limit,
        queue_length=limits.queue_length,
        queue_timeout=Duration(limits.queue_timeout_s),
        pause_after=Duration(limits.pause_after_s),
        stem_cells=limits.stem_cells,
        launch_timeout=None if has_default_timeout else Duration(limits.launch_timeout_s),
    )


def _with_keys(workload: Workload, **keys: object) -> Workload:
    """Copy a workload, with some top-level keys of its file replaced."""
    file = msgspec.structs.replace(workload.file, **keys)
    return replace(workload, file=file)
