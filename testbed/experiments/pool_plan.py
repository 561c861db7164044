"""Works out how many containers an emulated run will have at once, to size the pool for them."""

import io
import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from math import ceil
from operator import attrgetter

from msgspec import structs

from testbed.faults.spec import Action
from testbed.functions.pooled_minimums import check_pool_holds
from testbed.functions.synthetic import pooled_spec
from testbed.local.footprint import Footprint
from testbed.platforms.costs import Costs
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.records import ContainerRecord, Record
from testbed.scheduling.loading.catalog import make_policy
from testbed.sim.simulation import Simulation
from testbed.util.constants import MAX_POOLED_CONTAINERS, MIN_POOLED_CONTAINERS
from testbed.util.errors import BadInputError
from testbed.workload.function_times import check_times_are_stated
from testbed.workload.loader import Workload
from testbed.workload.run_plan import RunPlan
from testbed.workload.schedule import draw_arrivals

# A live run differs a little from its simulation, and the pool grows when it is 80% full.
HEADROOM = 1.5
# With no simulation, this many Docker containers are split between the functions. One that has
# `max_containers` gets that many instead.
UNSIMULATED_CONTAINERS = 96


@dataclass(frozen=True)
class PoolPlan:
    sizes: dict[str, int]  # how many runtimes to make room for, by function
    peak: int  # the most emulated containers at once

    def footprint(self, workload: Workload, has_pool: bool) -> Footprint:
        if has_pool:
            check_pool_holds_minimums(workload)
        invokers = workload.file.cluster.all_invokers()
        smallest_function = min(
            (package.memory for package in workload.packages.values()), default=1
        )
        room = max(invoker.memory for invoker in invokers) // smallest_function
        pooled_containers = _docker_containers(self.sizes, workload) if has_pool else 0
        return Footprint(len(invokers), self.peak, pooled_containers, room)


def plan_pool(run: RunPlan, costs: Costs) -> PoolPlan:
    workload = run.workload
    try:
        check_times_are_stated(workload)
    except BadInputError:
        return _plan_by_room(workload)
    peaks = _simulate(run, costs)
    bare_sizes = {name: peaks.by_function[name] for name in workload.packages}
    sizes = {name: ceil(size * HEADROOM) for name, size in bare_sizes.items()}
    has_room = _docker_containers(sizes, workload) <= MAX_POOLED_CONTAINERS
    return PoolPlan(sizes if has_room else bare_sizes, peaks.total)


def check_pool_holds_minimums(workload: Workload) -> None:
    provisioned = [package for package in workload.packages.values() if package.min_containers]
    if provisioned:
        provisioned.sort(key=attrgetter("min_containers"))
        check_pool_holds(provisioned[-1], others=provisioned[:-1])


def _docker_containers(sizes: dict[str, int], workload: Workload) -> int:
    by_spec: dict[object, float] = defaultdict(float)
    for function, size in sizes.items():
        spec = pooled_spec(workload.packages[function])
        by_spec[spec.key] += size / spec.runtimes_per_container
    return sum(max(MIN_POOLED_CONTAINERS, ceil(share)) for share in by_spec.values())


def _plan_by_room(workload: Workload) -> PoolPlan:
    invokers = workload.file.cluster.all_invokers()
    sizes = {}
    for name, package in workload.packages.items():
        room = sum(invoker.memory // package.memory for invoker in invokers)
        share = UNSIMULATED_CONTAINERS / len(workload.packages)
        cap = ceil(share * pooled_spec(package).runtimes_per_container)
        sizes[name] = min(room, package.needs.max_containers or package.min_containers + cap)
    return PoolPlan(sizes, sum(sizes.values()))


class _Peaks:
    """Holds the most containers that have had a runtime at once, in all and by function."""

    def __init__(self) -> None:
        self.total = 0
        self.by_function = Counter[str]()
        self._functions: dict[str, str] = {}  # of the containers that exist now
        self._counts = Counter[str]()

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if type(record) is not ContainerRecord or not record.function:
                continue
            if record.phase is Phase.GONE:
                if self._functions.pop(record.container, None):
                    self._counts[record.function] -= 1
            elif record.phase is not Phase.QUEUED and record.container not in self._functions:
                self._count_launch(record.container, record.function)

    def _count_launch(self, container: str, function: str) -> None:
        self._functions[container] = function
        self._counts[function] += 1
        self.by_function[function] = max(self.by_function[function], self._counts[function])
        self.total = max(self.total, len(self._functions))


def _simulate(run: RunPlan, costs: Costs) -> _Peaks:
    """A policy that fails here will fail in the run too, which reports it."""
    peaks = _Peaks()
    random.seed(run.seed)
    workload = _without_scheduler_kills(run.workload)
    arrivals = draw_arrivals(workload, run.seed)
    with redirect_stdout(io.StringIO()):  # A policy may print.
        simulation = Simulation(workload, make_policy(run.policy), run.seed, costs)
        simulation.run(arrivals, lambda records, _: peaks.add(records))
    return peaks


def _without_scheduler_kills(workload: Workload) -> Workload:
    """The simulator has no scheduler to kill. The pool grows if a restart needs more of it."""
    faults = workload.file.faults or []
    others = [fault for fault in faults if fault.action is not Action.KILL_SCHEDULER]
    return replace(workload, file=structs.replace(workload.file, faults=others))
