"""kube-scheduler's choice of invoker. docs/placement.md has the filters and the scores."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from testbed.scheduling.core.model import Cluster, Queue
from testbed.scheduling.core.policy import Binding, Plan, Policy
from testbed.scheduling.core.turns import worth_trying
from testbed.scheduling.policies.parts.keep import KEEP_ALIVE, LeastRecentlyUsed
from testbed.scheduling.policies.parts.scale import one_per_request
from testbed.util.quantities import Duration

MIN_INVOKERS_SCORED = 100  # whatever the percentage

Scoring = Literal["least-allocated", "most-allocated"]
Percentage = Annotated[int, Meta(ge=1, le=100)]


def kubernetes(
    scoring: Scoring | None = None,
    percentage_of_nodes_to_score: Percentage | None = None,
    keep_alive: Duration = KEEP_ALIVE,
) -> Policy:
    """kube-scheduler's: a container for each request, on the invoker that scores highest."""
    profile: dict[str, object] = {}
    if scoring is not None:
        profile["scoring"] = scoring
    if percentage_of_nodes_to_score is not None:
        profile["percentage_of_nodes_to_score"] = percentage_of_nodes_to_score
    return Policy(
        route=None,
        bind=Binding.LATE,
        scale=one_per_request,
        place=place,
        keep=LeastRecentlyUsed(keep_alive),
        profile=profile,
    )


def place(queues: Sequence[Queue], cluster: Cluster) -> Plan:
    for queue in worth_trying(queues):
        launch = cluster.best_launch(queue)
        if launch is not None:
            return [launch]
    return []
