"""The sections of an operator's placement settings, as a workload file gives them."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct, ValidationError, convert
from msgspec.structs import asdict

from testbed.scheduling.core.pod_spec import Key, Labels, Positive
from testbed.scheduling.core.specs import Amount, Requirements
from testbed.scheduling.policies.kubernetes import Percentage, Scoring
from testbed.util.errors import BadInputError, did_you_mean
from testbed.util.quantities import Duration, Size

MAX_WEIGHT = 10**6
MIN_DESCHEDULING_PERIOD_S = 0.1


class Profile(Struct, frozen=True, omit_defaults=True):
    """A set of plug-ins and weights, which a function chooses by its `schedulerName`."""

    scoring: Scoring = "least-allocated"
    weights: dict[str, Annotated[int, Meta(ge=0, le=MAX_WEIGHT)]] = {}  # by the scorer's name
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: str | None = None  # the path of a Python file with further plug-ins

    def overridden_by(self, policy_profile: Mapping[str, object]) -> "Profile":
        fields = asdict(self)
        for key in policy_profile:
            if key not in fields:
                raise BadInputError(f"the policy's profile: {did_you_mean('key', key, fields)}")
        try:
            return convert(fields | dict(policy_profile), Profile)
        except ValidationError as error:
            raise BadInputError(f"the policy's profile: {error}") from None


class Namespace(Struct, frozen=True, omit_defaults=True):
    """The rules for one namespace's functions. None means that there is no such rule."""

    max_priority: int | None = None
    tolerations: list[Key] | None = None  # the keys of the taints that they may tolerate
    anti_affinity_keys: list[Key] | None = None  # the topology keys that they may use
    node_selector: Labels = {}  # added to each function's own
    reserved: Labels = {}  # invokers with these labels are closed to other namespaces
    max_containers: Amount | None = None  # for all its functions together

    def rule_broken_by(self, requirements: Requirements) -> str | None:
        scheduling = requirements.scheduling
        if self.max_priority is not None and scheduling.priority > self.max_priority:
            return f"max_priority: {scheduling.priority} is above {self.max_priority}"
        if self.tolerations is not None:
            for toleration in scheduling.tolerations:
                if toleration.key not in self.tolerations:
                    return f"tolerations: {toleration.key or 'every taint'} may not be tolerated"
        if self.anti_affinity_keys is not None:
            for term in scheduling.affinity.pod_anti_affinity.terms:
                if term.topology_key not in self.anti_affinity_keys:
                    return f"anti_affinity_keys: {term.topology_key} is not one of them"
        for key, value in self.node_selector.items():
            if scheduling.node_selector.get(key, value) != value:
                return f"node_selector: {key} must be {value}"
        return None


class Descheduling(Struct, frozen=True, omit_defaults=True):
    """When the descheduler runs, and how much it moves."""

    every: Duration | None = None  # None means only when a user asks
    dry_run: bool = False
    max_moves: Positive = 5  # in one pass
    under_used_percent: Percentage = 20  # of an invoker's memory
    over_used_percent: Percentage = 80

    def __post_init__(self) -> None:
        if self.every is not None and self.every < MIN_DESCHEDULING_PERIOD_S:
            raise ValueError("`every` must be at least 100ms")
        if self.under_used_percent > self.over_used_percent:
            raise ValueError("under_used_percent must not be above over_used_percent")


class Pressure(Struct, frozen=True, omit_defaults=True):
    """The thresholds beyond which an invoker's host is under pressure, and gets a taint."""

    memory_available: Size = Size.parse("100Mi")
    disk_free: Size = Size.parse("1Gi")
    processes: Positive = 30_000
    hold: Duration = Duration(300)  # how long the taint outlasts its cause
