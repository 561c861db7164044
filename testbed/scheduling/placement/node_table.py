"""The invokers' attributes as arrays. They hold until an invoker joins, leaves or is changed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import zip_longest
from operator import eq
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from testbed.scheduling.core.model import Invoker
from testbed.scheduling.core.pod_spec import Taint
from testbed.scheduling.core.specs import CONTAINERS, CPU, MEMORY

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
UNLIMITED = 2**55  # larger than any amount, yet safe to multiply by 100 in 64 bits
FEW_DOMAINS = 8  # With no more than this many, `spread` can cache its answer for every mask.
NOT_CACHED: Any = object()

T = TypeVar("T")
Mask = NDArray[np.bool_]  # True or False for each invoker
IntArray = NDArray[np.int64]


class Domains(NamedTuple):
    """The invokers, grouped by their value of one label. Each group is a topology domain."""

    values: list[str | None]  # the last is None, for the invokers that lack the label
    of_invoker: IntArray  # each invoker's domain, as an index into `values`
    has_key: Mask


class NodeTable:
    """Every array has one entry for each of `invokers`. An invoker's index is its *position*."""

    def __init__(self, invokers: Mapping[str, Invoker]) -> None:
        self.invokers = _interleave_zones(invokers)
        self.positions = {invoker: position for position, invoker in enumerate(self.invokers)}
        self.everyone: Mask = np.ones(len(self.invokers), np.bool_)
        # For memory, and for each other resource that some invoker has a limit on.
        self.capacity = _capacities(self.invokers)
        set_aside = np.array([invoker.provisioned_memory for invoker in self.invokers], np.int64)
        self.on_demand_memory = self.capacity[MEMORY] - set_aside
        # The invokers that have each taint.
        self.taints: dict[Taint, Mask] = defaultdict(lambda: ~self.everyone)
        for position, invoker in enumerate(self.invokers):
            for taint in invoker.spec.traits.taints:
                self.taints[taint][position] = True
        self._cache: dict[Hashable, Any] = {}

    def remember(self, key: Hashable, work: Callable[[], T]) -> T:
        """The answer of `work`, which is kept until the invokers change."""
        answer: T = self._cache.get(key, NOT_CACHED)
        if answer is NOT_CACHED:
            answer = self._cache[key] = work()
        return answer

    def where(self, test: Callable[[Invoker], object]) -> Mask:
        """The invokers that pass a test. This calls it for each, so `remember` the answer."""
        return np.array([bool(test(invoker)) for invoker in self.invokers], np.bool_)

    def labelled(self, key: str, test: Callable[[str | None], bool]) -> Mask:
        """The invokers whose label passes a test. It gets each value once, and None for absence."""
        domains = self.domains(key)
        passes = np.array([test(value) for value in domains.values], np.bool_)
        return passes[domains.of_invoker]

    def with_labels(self, labels: Mapping[str, str]) -> Mask:
        return self.all_of(self.labelled(key, partial(eq, value)) for key, value in labels.items())

    def all_of(self, masks: Iterable[Mask]) -> Mask:
        result = self.everyone.copy()
        for mask in masks:
            result &= mask
        return result

    def any_of(self, masks: Iterable[Mask]) -> Mask:
        result = ~self.everyone
        for mask in masks:
            result |= mask
        return result

    def domains(self, key: str) -> Domains:
        return self.remember((Domains, key), lambda: self._find_domains(key))

    def spread(self, domains: Domains, by_domain: Mask) -> Mask:
        """Turn a mask of domains into a mask of invokers. It may be shared, so do not change it."""
        if len(domains.values) > len(self.invokers):  # each invoker is a domain, as by hostname
            return by_domain[:-1].copy()
        if len(domains.values) > FEW_DOMAINS:
            return by_domain[domains.of_invoker]
        key = (id(domains), by_domain.tobytes())
        return self.remember(key, lambda: by_domain[domains.of_invoker])

    def _find_domains(self, key: str) -> Domains:
        labels = [_label_of(invoker, key) for invoker in self.invokers]
        distinct = dict.fromkeys(label for label in labels if label is not None)
        values = [*distinct, None]
        indexes = {value: index for index, value in enumerate(values)}
        of_invoker = np.array([indexes[label] for label in labels], np.int64)
        return Domains(values, of_invoker, has_key=of_invoker != indexes[None])


def _interleave_zones(invokers: Mapping[str, Invoker]) -> list[Invoker]:
    """One invoker from each zone in turn, so that a sample of neighbours covers every zone."""
    zones: dict[str | None, list[Invoker]] = defaultdict(list)
    for _, invoker in sorted(invokers.items()):
        zones[_label_of(invoker, ZONE)].append(invoker)
    interleaved: list[Invoker] = []
    for one_of_each in zip_longest(*zones.values()):
        interleaved += (invoker for invoker in one_of_each if invoker is not None)
    return interleaved


def _label_of(invoker: Invoker, key: str) -> str | None:
    default = invoker.spec.name if key == HOSTNAME else None
    return invoker.spec.traits.labels.get(key, default)


def _capacities(invokers: list[Invoker]) -> dict[str, IntArray]:
    capacity = {MEMORY: np.zeros(len(invokers), np.int64)}
    for position, invoker in enumerate(invokers):
        for resource, limit in _stated_limits(invoker).items():
            if resource not in capacity:
                # An invoker that states nothing has unlimited CPU and containers, but no GPU.
                unstated = UNLIMITED if resource in (CPU, CONTAINERS) else 0
                capacity[resource] = np.full(len(invokers), unstated, np.int64)
            capacity[resource][position] = limit
    return capacity


def _stated_limits(invoker: Invoker) -> dict[str, int]:
    attributes = invoker.spec.traits
    limits = {MEMORY: invoker.spec.memory}
    if attributes.cpu is not None:
        limits[CPU] = attributes.cpu
    if attributes.max_containers is not None:
        limits[CONTAINERS] = attributes.max_containers
    return limits | attributes.resources
