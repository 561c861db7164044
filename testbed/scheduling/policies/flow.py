"""Batch placement by min-cost flow (Gog et al., 2016). docs/placement.md has the details."""

from collections.abc import Sequence
from importlib import import_module
from math import inf

from testbed.scheduling.core.model import Cluster, Queue
from testbed.scheduling.core.policy import Plan, Policy
from testbed.scheduling.policies.kubernetes import kubernetes
from testbed.scheduling.policies.parts.keep import KEEP_ALIVE
from testbed.scheduling.policies.parts.scale import containers_for, count_arrived_by
from testbed.util.quantities import Duration

ROUNDING_S = 1e-9


def flow(every: Duration = Duration(0.05), keep_alive: Duration = KEEP_ALIVE) -> Policy:
    """The launches of each 50 ms, placed together by min-cost flow on `kubernetes`' scores."""
    try:
        # The import is slow, and must not delay the first batch.
        import_module("ortools.graph.python.min_cost_flow")
    except ImportError:
        raise ImportError(
            "the policy flow needs OR-Tools: pip install ortools "
            "(if pip finds no version, install testbed with an older Python)"
        ) from None
    batcher = RequestBatcher(every)
    base = kubernetes(keep_alive=keep_alive)
    return base.replace(
        scale=batcher.scale, rescale_at=batcher.rescale_at, place=place, counts_slots=True
    )


def place(queues: Sequence[Queue], cluster: Cluster) -> Plan:
    return cluster.best_launches(queues)


class RequestBatcher:
    """Asks for a request's container only once the request's batch has closed.

    A batch opens with its first request, and takes every function's requests until it closes.
    """

    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._opened_at = -inf
        self._closed_at = -inf

    def scale(self, queue: Queue, cluster: Cluster) -> int:
        window_has_passed = self._opened_at <= cluster.now - self._window_s + ROUNDING_S
        if self._is_open and window_has_passed:
            self._closed_at = self._opened_at + self._window_s
        due = count_arrived_by(queue, self._closed_at)
        if due < len(queue.waiting) and not self._is_open:
            self._opened_at = cluster.now
        not_due = len(queue.waiting) - due
        return max(queue.in_use, containers_for(queue.demand - not_due, queue))

    def rescale_at(self, queue: Queue, cluster: Cluster) -> float:
        if queue.wanted < queue.needed:
            return self._opened_at + self._window_s
        return inf

    @property
    def _is_open(self) -> bool:
        return self._opened_at > self._closed_at
