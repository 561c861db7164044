"""`testbed place`: loads a snapshot of a cluster into a real core, and asks where a call goes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from testbed.experiments.snapshot_file import (
    SnapshotContainer,
    SnapshotFile,
    SnapshotInvoker,
    read_snapshot,
    snapshot_notes,
)
from testbed.scheduling.core import events
from testbed.scheduling.core.model import Cluster, Function, Queue
from testbed.scheduling.core.pod_spec import DEFAULT_PROFILE
from testbed.scheduling.core.policy import Policy
from testbed.scheduling.core.records import ContainerRecord, Record
from testbed.scheduling.core.specs import FunctionSpec, InvokerSpec, Limits
from testbed.scheduling.core.state_machine import Core
from testbed.scheduling.loading.catalog import make_policy, resolve_path
from testbed.scheduling.placement.config import PlacementConfig
from testbed.scheduling.placement.framework import Framework
from testbed.scheduling.placement.placer import Placer
from testbed.scheduling.placement.profiles import is_scorer
from testbed.scheduling.placement.settings import Profile
from testbed.util.constants import DEFAULT_SEED
from testbed.util.errors import BadInputError, UnavailableError
from testbed.util.text import format_list
from testbed.workload.schema import FunctionEntry, PlacementKeys

DEFAULT_MAX_CONTAINERS = 110  # on one invoker, as in Kubernetes
FUNCTION_TIMEOUT_S = 60
# Some policies decide only on a tick, so the core gets this much simulated time to launch.
DECISION_TIMEOUT_S = 3.0
TIMER_STEP_S = 0.05
# The reasons of the launches that are chosen by their scores.
SCORED_REASONS = {"scored highest", "min-cost flow"}


class PlacementAnswer(Struct):
    """What `place --json` prints."""

    function: str
    policy: str
    chosen: str | None
    feasible: list[str]
    rejected: dict[str, list[str]]  # the reasons, by invoker
    scores: dict[str, dict[str, int]]  # by plug-in, then by invoker
    weights: dict[str, int]  # by plug-in
    victims: dict[str, list[str]]  # the containers that preemption would remove, by invoker
    why_nowhere: str | None
    scored: bool = False  # whether the scores decided which invoker was chosen
    notes: list[str] = []


def place(path: Path) -> PlacementAnswer:
    snapshot = read_snapshot(path)
    try:
        cluster = _SnapshotCluster(snapshot, path.parent.absolute())
    except BadInputError as error:
        raise BadInputError(f"{path}: {error}") from None
    answer = cluster.explain()  # This must come first, since the call changes the cluster.
    launch = cluster.call_function()
    if cluster.core.fault:
        raise UnavailableError(cluster.core.fault.message)
    if launch is not None:
        answer.chosen = launch.invoker
        answer.scored = launch.reason in SCORED_REASONS
    if answer.feasible and launch is None:
        answer.notes.append(
            f"{answer.policy} launched nothing in {DECISION_TIMEOUT_S:g} s, although there is room."
        )
    elif answer.feasible and not answer.scored:
        answer.notes.append(
            f"{answer.policy} chose by its own rule, so scores, `scoring` and `weights` "
            "played no part. `policy: kubernetes` uses them."
        )
    return answer


class _SnapshotCluster:
    """Holds a scheduler core that has been told of a snapshot's invokers and containers.

    Any container may have its own labels and size, so each is deployed as a separate function.
    """

    def __init__(self, snapshot: SnapshotFile, folder: Path) -> None:
        self._snapshot = snapshot
        self._records: list[Record] = []
        self._container_names: dict[str, str] = {}  # by the function that stands for the container
        rules = _rules_for(snapshot, folder)
        policy = _policy_for(snapshot, folder)
        self._policy_scoring = (policy.profile or {}).get("scoring")
        self.core = Core(policy, Limits(), DEFAULT_SEED, self._records.append, rules)
        self._load_snapshot()

    def explain(self) -> PlacementAnswer:
        """Filter and score the invokers, without choosing one."""
        placer = self.core.cluster.enable_placement()
        assert isinstance(placer, Placer)
        framework = placer.framework
        function = self.core.cluster.functions[self._snapshot.function.name]
        filter_result = framework.filter_now(function)

        feasible: dict[str, int] = {}  # each invoker's position in the framework's arrays
        rejected: dict[str, list[str]] = {}
        for invoker in self.core.cluster.invokers.values():
            position = framework.snapshot.positions[invoker]
            if filter_result.feasible[position]:
                feasible[invoker.spec.name] = position
            else:
                rejected[invoker.spec.name] = list(filter_result.reasons_at(position))

        victims: dict[str, list[str]] = {}
        if not feasible:
            for invoker, containers in placer.preemptions(function):
                victims[invoker.spec.name] = [
                    self._container_names[container.function.spec.name] for container in containers
                ]

        scorers = [plugin for plugin in framework.plugins(function) if is_scorer(plugin)]
        return PlacementAnswer(
            function=function.spec.name,
            policy=self._snapshot.policy,
            chosen=None,
            feasible=list(feasible),
            rejected=rejected,
            scores=_scores(function, framework, feasible),
            weights={scorer.name: scorer.weight for scorer in scorers},
            victims=victims,
            why_nowhere=placer.why_nowhere(function),
            notes=[*snapshot_notes(self._snapshot), *self._notes(framework)],
        )

    def _notes(self, framework: Framework) -> Iterator[str]:
        scoring = self._snapshot.scoring
        if scoring and self._policy_scoring not in (None, scoring):
            yield f"The policy's `scoring` replaces the snapshot's {scoring}."
        for resource, free in framework.snapshot.free.items():
            names = [
                framework.snapshot.invokers[position].spec.name
                for position in np.flatnonzero(free < 0)
            ]
            if names:
                yield f"The containers on {format_list(names)} exceed the capacity for {resource}."

    def call_function(self) -> ContainerRecord | None:
        """Send the core a request, and return the record of the container that it launches."""
        name = self._snapshot.function.name
        self.core.handle(events.RequestArrived("asked", name), 0.0)
        for now in np.arange(0, DECISION_TIMEOUT_S, TIMER_STEP_S).tolist():
            for record in self._records:
                if isinstance(record, ContainerRecord) and record.function == name:
                    return record
            self._records.clear()
            self.core.handle(events.TimerFired(), now)
        return None

    def _load_snapshot(self) -> None:
        self._deploy(self._snapshot.function, self._snapshot.function.name)
        found_events = []
        for entry in self._snapshot.invokers:
            for invoker in entry.expand():
                self._join(invoker)
                for container in invoker.containers:
                    function = self._deploy_for(container)
                    request = function if container.state == "busy" else None
                    found = events.ContainerFound(
                        invoker.name, function, container.started, request
                    )
                    found_events.append(found)
        for found in found_events:
            self.core.handle(found, 0.0)

    def _join(self, invoker: SnapshotInvoker) -> None:
        if invoker.name in self.core.cluster.invokers:
            raise BadInputError(f"there are two invokers named {invoker.name!r}")
        max_containers = invoker.max_containers
        if max_containers is None:
            max_containers = DEFAULT_MAX_CONTAINERS
        attributes = replace(invoker.attributes(), max_containers=max_containers)
        spec = InvokerSpec(
            invoker.name, int(invoker.memory), engine="snapshot", launch_limit=1, traits=attributes
        )
        self.core.handle(events.InvokerJoined(spec), 0.0)

    def _deploy_for(self, container: SnapshotContainer) -> str:
        """Deploy a function to stand for the container, and return the function's name."""
        # This is longer than the name of the function to place, so the two cannot be the same.
        function = f"{self._snapshot.function.name}: container {len(self._container_names) + 1}"
        self._container_names[function] = container.name
        self._deploy(container, function)
        return function

    def _deploy(self, entry: FunctionEntry, name: str) -> None:
        spec = FunctionSpec(
            name,
            revision="",
            memory=int(entry.memory),
            timeout_s=FUNCTION_TIMEOUT_S,
            needs=entry.requirements(),
            base=entry.image or "",
        )
        self.core.handle(events.FunctionDeployed(spec), 0.0)


def _rules_for(snapshot: SnapshotFile, folder: Path) -> PlacementConfig:
    rules = snapshot.placement_config()
    if snapshot.scoring:
        profile = rules.profiles.get(DEFAULT_PROFILE, Profile())
        profile = replace(profile, scoring=snapshot.scoring)
        rules = replace(rules, profiles=rules.profiles | {DEFAULT_PROFILE: profile})
    rules = rules.with_resolved_paths(folder)
    # The snapshot's descheduler is left out, since it could move the containers.
    rules = replace(rules, descheduler=PlacementKeys().placement_config().descheduler)
    # An unknown profile is bad input, but a broken namespace rule is part of the answer.
    without_namespaces = replace(rules, namespaces={})
    without_namespaces.check(snapshot.function.name, snapshot.function.requirements())
    return rules


def _policy_for(snapshot: SnapshotFile, folder: Path) -> Policy:
    """The snapshot's policy, changed so that it scales only the function that is being placed."""
    policy = make_policy(resolve_path(snapshot.policy, folder))

    def scale(queue: Queue, cluster: Cluster) -> int:
        if queue.function.spec.name == snapshot.function.name:
            return policy.scale(queue, cluster)
        return len(queue.containers)

    return policy.replace(scale=scale)


def _scores(
    function: Function, framework: Framework, feasible: dict[str, int]
) -> dict[str, dict[str, int]]:
    positions = np.array(list(feasible.values()), np.int64)
    scores_by_plugin = framework.scores(function, positions) if feasible else {}
    scores = {}
    for plugin in framework.plugins(function):
        if is_scorer(plugin):
            plugin_scores = scores_by_plugin.get(plugin, np.zeros_like(positions))
            scores[plugin.name] = dict(zip(feasible, plugin_scores.tolist(), strict=True))
    return scores
