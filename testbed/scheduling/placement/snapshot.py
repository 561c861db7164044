"""The cluster as arrays, which is what plug-ins read.

When a container changes, its invoker is marked stale. The invoker's entries are later counted
afresh from its containers, so nothing here can drift from the core. Only a launch in free memory
is simply added, since every placement brings one. A dry run lays assumed changes over the real
ones, so that the same plug-ins can judge a decision before it is made.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

import numpy as np

from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.model import Cluster, Container, Function, Invoker
from testbed.scheduling.core.specs import MEMORY
from testbed.scheduling.placement.node_table import UNLIMITED, IntArray, Mask, NodeTable
from testbed.scheduling.placement.topology_counts import (
    NO_CONTAINERS,
    ONE_LIVE,
    ContainerCount,
    TopologyCounts,
)

# On Python 3.11, a look-up on the enum is slow.
QUEUED = Phase.QUEUED
REMOVING = Phase.REMOVING

Launches = Counter[tuple[Function, tuple[Container, ...]]]  # how many, by function and victims
NO_LAUNCHES = Launches()


class ClusterSnapshot(NodeTable):
    """Adds what runs on each invoker to the `NodeTable` of what each invoker is."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.invokers)
        # Of each resource, what no container holds.
        self.free = {resource: amounts.copy() for resource, amounts in self.capacity.items()}
        # Of each resource, what is free or is held by a container that a launch may evict.
        self.room = {resource: amounts.copy() for resource, amounts in self.capacity.items()}
        # A memoryview reads and writes one entry several times faster than its array does.
        self._free_at = {resource: amounts.data for resource, amounts in self.free.items()}
        self._room_at = {resource: amounts.data for resource, amounts in self.room.items()}
        # The lowest priority on each invoker. A container that is being removed is below them all.
        self.lowest_priority = np.full(len(self.invokers), UNLIMITED)
        self.counts = TopologyCounts(self)
        self.version = 0  # rises with every change, so that callers can cache by it
        # For each stale invoker, the functions to add a container of, or None to count it afresh.
        self.stale: dict[Invoker, list[Function] | None] = {}
        self._least_free: dict[str, int] = {}  # a cache, by resource
        # The last function for which `fits_everywhere` was true. One placement asks several times.
        self._fits_everywhere: Function | None = None
        self._amounts: dict[Function, dict[str, int]] = {}
        # For each resource but memory, a cached look-up of what a function's container takes.
        self._amount_of = {
            resource: cache(partial(_amount_of, resource))
            for resource in self.capacity
            if resource != MEMORY
        }

        # What a dry run assumes.
        self._gone: set[Container] = set()
        self._victims: set[Container] = set()  # of the assumed launches
        self._taken: set[Container] = set()  # those victims, and the containers assumed busy
        self._launches: dict[Invoker, Launches] = {}

        for function in cluster.functions.values():
            self.counts.register(function)
            if function.provisioned is not None:
                self.counts.register(function.provisioned)
        by_position = {}
        for position, invoker in reversed(list(enumerate(self.invokers))):
            self._recount_resources(invoker)
            by_position[position] = self._count_containers(invoker)
        self.counts.fill(by_position)

    def amounts(self, function: Function) -> dict[str, int]:
        """What one container takes of each resource that some invoker has a limit on."""
        amounts = self._amounts.get(function)
        if amounts is None:
            wanted = {MEMORY: function.spec.memory, **function.spec.needs.amounts}
            amounts = {name: amount for name, amount in wanted.items() if name in self.capacity}
            self._amounts[function] = amounts
        return amounts

    def must_evict(self, function: Function, positions: IntArray | slice = slice(None)) -> Mask:
        """The invokers where too little is free for the function."""
        is_short = self.free[MEMORY][positions] < function.spec.memory
        for resource, amount in function.spec.needs.amounts.items():
            if resource in self.free:
                is_short |= self.free[resource][positions] < amount
        return is_short

    def fits_everywhere(self, function: Function) -> bool:
        """Whether every invoker has enough free. If so, no arrays need be compared."""
        if function is self._fits_everywhere:
            return True
        for resource, amount in self.amounts(function).items():
            if resource not in self._least_free:
                self._least_free[resource] = int(self.free[resource].min(initial=UNLIMITED))
            if self._least_free[resource] < amount:
                return False
        self._fits_everywhere = function
        return True

    def fits_in_free(self, function: Function, position: int) -> bool:
        """The opposite of `must_evict`, for one invoker."""
        if function is self._fits_everywhere:
            return True
        for resource, amount in self.amounts(function).items():
            if self._free_at[resource][position] < amount:
                return False
        return True

    def is_evictable(self, container: Container) -> bool:
        """Whether the container is idle or terminating, and nothing has claimed it."""
        invoker = container.invoker
        is_unused = container in invoker.available or container in invoker.terminating
        return is_unused and container not in self._taken and container not in self._gone

    def is_live(self, container: Container) -> bool:
        """False if the dry run assumes that the container is gone or evicted."""
        return container not in self._gone and container not in self._victims

    # Dry runs

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        """Whatever is assumed within this block is forgotten at its end. It cannot be nested."""
        try:
            yield
        finally:
            for invoker in self._launches:
                self.mark_stale(invoker)
            for container in self._gone | self._taken:
                self.mark_stale(container.invoker)
            self._gone.clear()
            self._victims.clear()
            self._taken.clear()
            self._launches.clear()

    def assume_launch(
        self, function: Function, invoker: Invoker, victims: Sequence[Container] = ()
    ) -> None:
        self._launches.setdefault(invoker, Counter())[function, tuple(victims)] += 1
        self._victims.update(victims)
        self._taken.update(victims)
        self.mark_stale(invoker)

    def undo_launch(self, function: Function, invoker: Invoker) -> None:
        """Undo an `assume_launch` that had no victims."""
        self._launches[invoker] -= Counter([(function, ())])
        self.mark_stale(invoker)

    def assume_busy(self, container: Container) -> None:
        self._taken.add(container)
        self.mark_stale(container.invoker)

    def assume_gone(self, container: Container) -> None:
        self._gone.add(container)
        self.mark_stale(container.invoker)

    def assume_back(self, container: Container) -> None:
        """Undo `assume_gone`."""
        self._gone.discard(container)
        self.mark_stale(container.invoker)

    # Keeping up to date

    def mark_stale(self, invoker: Invoker) -> None:
        self.stale[invoker] = None
        self.version += 1

    def mark_launched(self, invoker: Invoker, function: Function | None) -> None:
        """Note that a launch with no victims has been queued.

        With None for `function`, an earlier launch has only changed phase, so nothing is added.
        """
        added = self.stale.setdefault(invoker, [])
        if added is not None and function is not None:
            added.append(function)
        self.version += 1

    def refresh(self) -> None:
        self._fits_everywhere = None
        while self.stale:
            invoker, added = self.stale.popitem()
            if added is None:
                self._least_free.clear()
                self._recount_resources(invoker)
                self.counts.update(self.positions[invoker], self._count_containers(invoker))
            else:
                for function in added:
                    self._add_container(function, self.positions[invoker])

    def _add_container(self, function: Function, position: int) -> None:
        for resource, amount in self.amounts(function).items():
            free = self._free_at[resource][position] - amount
            self._free_at[resource][position] = free
            self._room_at[resource][position] -= amount
            if free < self._least_free.get(resource, free):
                self._least_free[resource] = free
        if function.priority < self.lowest_priority.item(position):
            self.lowest_priority[position] = function.priority
        self.counts.add_one(position, function)

    def _recount_resources(self, invoker: Invoker) -> None:
        held: dict[str, int] = defaultdict(int)
        evictable: dict[str, int] = defaultdict(int)
        held[MEMORY] = invoker.reserved
        # The function of each container that holds exactly what it requests.
        holding_their_own: list[Function] = []
        has_other_resources = len(self.capacity) > 1
        has_unused = invoker.available or invoker.terminating
        for container in invoker.containers:
            if container in self._gone:
                held[MEMORY] -= container.reserved
                continue
            if has_unused and self.is_evictable(container):
                evictable[MEMORY] += container.reserved
                if has_other_resources:
                    _add_amounts(evictable, container.function)
            # A victim's resources are counted with the launch that claims them.
            is_victim = container.claimed_by is not None or container in self._victims
            if is_victim or not has_other_resources:
                continue
            if container.phase is QUEUED and container.victims:
                _add_amounts(held, container.function, container.victims)
            else:
                holding_their_own.append(container.function)
        for resource, amount_of in self._amount_of.items():
            held[resource] += sum(map(amount_of, holding_their_own))
        for (function, victims), count in self._launches.get(invoker, NO_LAUNCHES).items():
            inherited = sum(victim.reserved for victim in victims)
            held[MEMORY] += count * max(0, function.spec.memory - inherited)
            _add_amounts(held, function, victims, count)

        position = self.positions[invoker]
        for resource, capacity in self.capacity.items():
            free = capacity.item(position) - held[resource]
            self._free_at[resource][position] = free
            self._room_at[resource][position] = free + evictable[resource]

    def _count_containers(self, invoker: Invoker) -> dict[Function, ContainerCount]:
        """Also sets the invoker's `lowest_priority`."""
        counts: dict[Function, ContainerCount] = {}
        lowest_priority = UNLIMITED
        for container in invoker.containers:
            if container in self._gone:
                continue
            function = container.function
            is_live = container.phase is not REMOVING and container not in self._victims
            if is_live and function not in counts:
                counts[function] = ONE_LIVE  # the usual case makes no object
            else:
                total, live = counts.get(function, NO_CONTAINERS)
                counts[function] = ContainerCount(total + 1, live + is_live)
            priority = function.priority if is_live else -UNLIMITED
            if priority < lowest_priority:
                lowest_priority = priority
        for (function, _), count in self._launches.get(invoker, NO_LAUNCHES).items():
            total, live = counts.get(function, NO_CONTAINERS)
            counts[function] = ContainerCount(total + count, live + count)

        self.lowest_priority[self.positions[invoker]] = lowest_priority
        return counts


def _amount_of(resource: str, function: Function) -> int:
    return function.spec.needs.amounts.get(resource, 0)


def _add_amounts(
    totals: dict[str, int], function: Function, victims: Collection[Container] = (), count: int = 1
) -> None:
    """Add what `count` containers hold besides memory.

    A launch starts only once its victims are gone. So until then it holds its own amount or
    theirs, whichever is more.
    """
    amounts = function.spec.needs.amounts
    if victims:
        inherited: dict[str, int] = defaultdict(int)
        for victim in victims:
            _add_amounts(inherited, victim.function)
        amounts = {
            resource: max(amounts.get(resource, 0), inherited[resource])
            for resource in amounts | inherited
        }
    for resource, amount in amounts.items():
        totals[resource] += count * amount
