"""Counts of containers in each topology domain, for affinity, spreading and quotas.

Scanning every container for each placement would be too slow. So a count is set up when a plug-in
first asks for it, and from then on is adjusted as containers come and go.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.scheduling.core.model import Function
from testbed.scheduling.core.pod_spec import PodTerm
from testbed.scheduling.placement.node_table import Domains, IntArray, Mask, NodeTable
from testbed.scheduling.placement.selectors import FunctionGroup, Label, group_of

REPELS = 0  # stands in for the weight of a required anti-affinity term, which has none
REQUIRED_AFFINITY_WEIGHT = 1  # as in kube-scheduler


class ContainerCount(NamedTuple):
    """How many containers one function has on one invoker."""

    total: int
    live: int  # those that are not being removed


NO_CONTAINERS = ContainerCount(0, 0)
ONE_LIVE = ContainerCount(1, 1)


class DomainCounts:
    """How many containers of some functions are in each domain of one label.

    By hostname there are thousands of domains, and few have any. So the counts are kept in a dict,
    and become an array only for a plug-in that asks how many there are.
    """

    def __init__(self, domains: Domains, live_only: bool, within: Mask | None = None) -> None:
        """`within` is the invokers that count. By default, it is all that have the label."""
        self.domains = domains
        # A container that is being removed still repels, but it neither attracts nor spreads.
        self.live_only = live_only
        self.is_occupied: Mask = np.zeros(len(domains.values), np.bool_)  # by domain
        self.total = 0
        self._counts: dict[int, int] = {}  # by domain
        self._array: NDArray[np.int32] | None = None
        # A memoryview reads and writes one entry several times faster than its array does.
        self._is_counted = (domains.has_key if within is None else within).data
        self._domain_of = domains.of_invoker.data
        self._is_occupied = self.is_occupied.data

    @property
    def by_domain(self) -> NDArray[np.int32]:
        if self._array is None:
            self._array = np.zeros(len(self.domains.values), np.int32)
            self._array[list(self._counts)] = list(self._counts.values())
        return self._array

    def add(self, position: int, change: ContainerCount) -> None:
        if self._is_counted[position]:
            amount = change.live if self.live_only else change.total
            domain = self._domain_of[position]
            count = self._counts[domain] = self._counts.get(domain, 0) + amount
            self._is_occupied[domain] = count > 0
            self.total += amount
            if self._array is not None:
                self._array[domain] = count

    def add_all(self, by_position: dict[int, ContainerCount]) -> None:
        """Like `add` for each entry, in one loop, since a new snapshot counts every container."""
        is_counted, domain_of, counts = self._is_counted, self._domain_of, self._counts
        is_occupied = self._is_occupied
        live_only = self.live_only
        total = self.total
        for position, change in by_position.items():
            amount = change.live if live_only else change.total
            if amount and is_counted[position]:
                domain = domain_of[position]
                counts[domain] = counts.get(domain, 0) + amount
                is_occupied[domain] = True
                total += amount
        self.total = total
        self._array = None

    def at(self, positions: IntArray | slice = slice(None)) -> NDArray[np.int32]:
        """For each invoker, the count in its domain."""
        return self.by_domain[self.domains.of_invoker[positions]]


class TopologyCounts:
    """Answers two questions: where are a group's containers, and whose terms select a function?"""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self.by_function: dict[Function, dict[int, ContainerCount]] = {}  # then by position
        self.by_namespace: Counter[str] = Counter()
        self.by_name: Counter[str] = Counter()  # over all deployments of the function
        self.has_weighted_terms = False  # some function has a term that counts towards scores
        self._by_position: dict[int, dict[Function, ContainerCount]] = defaultdict(dict)

        # The counts of each group's containers, and of the containers that have each term.
        self._member_counts: dict[Hashable, DomainCounts] = {}
        self._owner_counts: dict[Hashable, DomainCounts] = {}
        # All the counts that include each function's containers.
        self._counted_in: dict[Function, list[DomainCounts]] = {}

        # These are indexed by label, so that a function is not matched against every group. A
        # function is under each of its labels and under None. A group is under its `index_label`.
        self._functions: dict[Label | None, list[Function]] = defaultdict(list)
        self._groups: dict[Label | None, list[tuple[FunctionGroup, DomainCounts]]]
        self._groups = defaultdict(list)
        self._terms: dict[Label | None, list[tuple[FunctionGroup, int, DomainCounts]]]
        self._terms = defaultdict(list)
        self._terms_selecting: dict[Function, list[tuple[int, DomainCounts]]] = {}  # a cache

    # Questions

    def members(
        self, group: FunctionGroup, key: str, live_only: bool, within: Mask | None = None
    ) -> DomainCounts:
        """The group's containers, by the domains of the label `key`.

        `within` is told apart by its identity, so it must be a mask that the table remembers.
        """
        identity = (group, key, live_only, id(within))
        counts = self._member_counts.get(identity)
        if counts is None:
            counts = DomainCounts(self._table.domains(key), live_only, within)
            self._member_counts[identity] = counts
            self._groups[group.index_label].append((group, counts))
            for function in self.functions_in(group):
                self._counted_in[function].append(counts)
                counts.add_all(self.by_function[function])
        return counts

    def functions_in(self, group: FunctionGroup) -> list[Function]:
        candidates = self._functions[group.index_label]
        return [function for function in candidates if group.includes(function.spec.needs)]

    def terms_selecting(self, function: Function) -> list[tuple[int, DomainCounts]]:
        """Each affinity term that selects the function, as its weight and its owners' counts."""
        if not self._owner_counts:
            return []
        terms = self._terms_selecting.get(function)
        if terms is None:
            terms = []
            for label in _index_labels(function):
                for group, weight, owners in self._terms.get(label, ()):
                    if group.includes(function.spec.needs):
                        terms.append((weight, owners))
            self._terms_selecting[function] = terms
        return terms

    # Keeping up to date

    def register(self, function: Function) -> None:
        if function in self._counted_in:
            return
        counted_in = [
            self._owners_of(term, weight, function) for term, weight in _weighted_terms(function)
        ]
        for label in _index_labels(function):
            self._functions[label].append(function)
            for group, counts in self._groups.get(label, ()):
                if group.includes(function.spec.needs):
                    counted_in.append(counts)
        self._counted_in[function] = counted_in
        self.by_function[function] = {}

    def fill(self, by_position: dict[int, dict[Function, ContainerCount]]) -> None:
        """Take the first counts of every invoker. This is quicker than `update` for each."""
        self._by_position.update(by_position)
        for position, counts in by_position.items():
            for function, count in counts.items():
                if function not in self.by_function:
                    self.register(function)
                self.by_function[function][position] = count
        for function, positions in self.by_function.items():
            if not positions:
                continue
            total = sum([count.total for count in positions.values()])
            self.by_namespace[function.spec.needs.namespace] += total
            self.by_name[function.spec.name] += total
            for domain_counts in self._counted_in[function]:
                domain_counts.add_all(positions)

    def update(self, position: int, after: dict[Function, ContainerCount]) -> None:
        """Take one invoker's new counts, and pass the differences on."""
        before = self._by_position[position]
        self._by_position[position] = after
        if before == after:
            return
        for function in before | after:
            old = before.get(function, NO_CONTAINERS)
            new = after.get(function, NO_CONTAINERS)
            if old != new:
                self._apply(position, function, old, new)

    def add_one(self, position: int, function: Function) -> None:
        """Count a new container."""
        counts = self._by_position[position]
        old = counts.get(function, NO_CONTAINERS)
        counts[function] = ContainerCount(old.total + 1, old.live + 1) if old.total else ONE_LIVE
        self._apply(position, function, old, counts[function])

    def _apply(
        self, position: int, function: Function, old: ContainerCount, new: ContainerCount
    ) -> None:
        if function not in self._counted_in:
            self.register(function)
        change = ContainerCount(new.total - old.total, new.live - old.live) if old.total else new
        self.by_namespace[function.spec.needs.namespace] += change.total
        self.by_name[function.spec.name] += change.total
        for counts in self._counted_in[function]:
            counts.add(position, change)
        if new.total:
            self.by_function[function][position] = new
        else:
            del self.by_function[function][position]

    def _owners_of(self, term: PodTerm, weight: int, owner: Function) -> DomainCounts:
        """The counts of containers that have this term. Functions with equal terms share them."""
        group = group_of([term], owner.spec.needs)
        identity = (group, term.topology_key, weight)
        if identity not in self._owner_counts:
            domains = self._table.domains(term.topology_key)
            owners = DomainCounts(domains, live_only=weight != REPELS)
            self._owner_counts[identity] = owners
            self._terms[group.index_label].append((group, weight, owners))
            self._terms_selecting.clear()
            self.has_weighted_terms |= weight != REPELS
        return self._owner_counts[identity]


def preferred_terms(function: Function) -> list[tuple[PodTerm, int]]:
    """The function's preferred terms and their weights, which are negative for anti-affinity."""
    affinity = function.spec.needs.scheduling.affinity
    terms = []
    for preference in affinity.pod_affinity.preferred:
        terms.append((preference.pod_affinity_term, preference.weight))
    for preference in affinity.pod_anti_affinity.preferred:
        terms.append((preference.pod_affinity_term, -preference.weight))
    return terms


def _weighted_terms(function: Function) -> list[tuple[PodTerm, int]]:
    affinity = function.spec.needs.scheduling.affinity
    repelling = [(term, REPELS) for term in affinity.pod_anti_affinity.required]
    attracting = [(term, REQUIRED_AFFINITY_WEIGHT) for term in affinity.pod_affinity.required]
    return repelling + attracting + preferred_terms(function)


def _index_labels(function: Function) -> list[Label | None]:
    return [None, *function.spec.needs.labels.items()]
