"""What must be true after every event. Checking scans the whole cluster, so it is for tests."""

from collections import Counter
from collections.abc import Collection, Iterable
from math import inf

from testbed.scheduling.core.chains.lineage import MAX_DEPTH
from testbed.scheduling.core.lifecycle import AVAILABLE, LIVE, NOT_READY, Phase
from testbed.scheduling.core.model import Cluster, Container, EngineState, Function, Invoker, Queue
from testbed.scheduling.core.pending import PendingQueues
from testbed.scheduling.core.specs import STEM_CELL_MEMORY


def check_invariants(cluster: Cluster) -> None:
    containers = list(cluster.containers.values())
    # A retired function or a closed queue can be reached only through its containers.
    functions = set(cluster.functions.values())
    functions.update(container.function for container in containers)
    functions.update([function.provisioned for function in functions if function.provisioned])
    queues = {container.queue for container in containers}
    for function in functions:
        queues.update(function.queues.values())

    for function in functions:
        own = [container for container in containers if container.function is function]
        _check_indexes(function, own)
        _check_minimum(function)
    for queue in queues:
        own = [container for container in containers if container.queue is queue]
        _check_indexes(queue, [container for container in own if not container.is_draining])
        _check_queue(queue, cluster)
    for container in containers:
        _check_container(container, cluster)
    for invoker in cluster.invokers.values():
        _check_invoker(invoker, cluster, queues)
        _check_stem_cells(invoker, cluster)
        _check_lines(invoker.pending_queues)
    for engine in cluster.engines.values():
        _check_engine(engine, cluster)
    _check_lines(cluster.pending_queues)
    _check_requests(cluster, queues)
    _check_chains(cluster)
    assert cluster.reserved == sum(invoker.memory_in_use for invoker in cluster.invokers.values())


def _in_phases(containers: Iterable[Container], phases: Collection[Phase]) -> set[Container]:
    return {container for container in containers if container.phase in phases}


def _check_indexes(owner: Function | Queue, own: list[Container]) -> None:
    assert set(owner.containers) == _in_phases(own, LIVE)
    assert set(owner.starting) == _in_phases(own, NOT_READY)
    assert set(owner.available) == _in_phases(own, AVAILABLE)
    with_room = [container for container in own if container.free_slots]
    not_draining = [container for container in with_room if not container.is_draining]
    assert set(owner.shareable) == _in_phases(not_draining, [Phase.BUSY])


def _check_minimum(function: Function) -> None:
    if function.is_provisioned:
        assert not any(queue.waiting for queue in function.queues.values())
        assert not _in_phases(function.containers, [Phase.PAUSED])
        assert all(container.claimed_by is None for container in function.staying)
        return
    provisioned = function.provisioned
    assert (provisioned is not None) == (function.spec.min_containers > 0 and not function.retired)
    if provisioned is not None and (provisioned.available or provisioned.shareable):
        is_waiting = any(queue.waiting for queue in function.queues.values())
        assert not is_waiting, "a request waits beside a free slot of its minimum"


def _check_queue(queue: Queue, cluster: Cluster) -> None:
    assert queue.in_use == sum(bool(container.requests) for container in queue.containers)
    assert queue.slots_in_use == sum(len(container.requests) for container in queue.containers)
    if queue.can_serve:
        rivals = queue.invoker.pending_queues if queue.invoker else {}
        is_behind = any(rival.missing > 0 and rival.rank() <= queue.rank() for rival in rivals)
        assert is_behind, "a request waits beside a free slot, and behind nobody"
    arrivals = [request.arrived_at for request in queue.waiting]
    assert arrivals == sorted(arrivals)
    pending_since = queue.uncovered_since if queue.is_pending else None
    assert (queue.invoker or cluster).pending_queues.get(queue) == pending_since


def _check_lines(pending: PendingQueues[Queue]) -> None:
    for memory, line in pending.lines.items():
        assert line == sorted(line)
        assert {queue.function.spec.memory for _, _, queue in line} == {memory}
    turns = [turn for line in pending.lines.values() for turn in line]
    assert sorted(turns) == sorted(pending.turns.values())
    assert {queue: since for since, _, queue in turns} == pending


def _check_container(container: Container, cluster: Cluster) -> None:
    memory = container.function.spec.memory
    assert cluster.invokers[container.invoker.spec.name] is container.invoker
    assert container.queue.invoker in (None, container.invoker)
    assert all(victim.claimed_by is container for victim in container.victims)
    if container.phase is Phase.QUEUED:
        assert container.reserved + sum(victim.reserved for victim in container.victims) >= memory
    else:
        assert container.reserved == memory
        assert not container.victims
    if container.claimed_by is not None:
        assert container.is_leaving
    if container.phase in AVAILABLE and not container.function.is_provisioned:
        _check_keep_alive(container)
    _check_calls(container)
    if container.function.retired:
        assert container.phase in (Phase.BUSY, Phase.REMOVING)


def _check_keep_alive(container: Container) -> None:
    keep_alive_s = container.function.spec.keep_alive_s
    if keep_alive_s is not None and not container.evict_after_call:
        assert container.expires_at == container.last_used_at + keep_alive_s


def _check_calls(container: Container) -> None:
    is_busy = container.phase is Phase.BUSY
    assert container.free_slots >= 0
    if container.phase not in NOT_READY:
        assert bool(container.requests) == is_busy
    if container.is_draining:
        assert container.evict_after_call
        assert container.free_slots > 0
    for request in container.requests:
        assert request.container is container
        assert (request.start is not None) == is_busy
        if is_busy:
            assert (request.times_out_at == inf) == request.awaits_gang


def _check_invoker(invoker: Invoker, cluster: Cluster, queues: set[Queue]) -> None:
    own = {container for container in cluster.containers.values() if container.invoker is invoker}
    assert set(invoker.containers) == own
    on_demand = [container for container in own if not container.function.is_provisioned]
    assert set(invoker.available) == _in_phases(on_demand, AVAILABLE)
    assert invoker.provisioned_memory <= invoker.spec.memory
    unclaimed = [container for container in own if container.claimed_by is None]
    assert set(invoker.terminating) == _in_phases(unclaimed, [Phase.REMOVING])
    assert invoker.reserved == sum(container.reserved for container in own)
    assert invoker.reserved <= invoker.spec.memory
    waiting = sum(len(queue.waiting) for queue in queues if queue.invoker is invoker)
    attached = sum(len(container.requests) for container in own)
    assert invoker.load == waiting + attached


def _check_stem_cells(invoker: Invoker, cluster: Cluster) -> None:
    own = [cell for cell in cluster.stem_cells.values() if cell.invoker is invoker]
    assert list(invoker.stem_cells) == own
    assert invoker.stem_memory == len(own) * STEM_CELL_MEMORY
    begun = [container for container in invoker.containers if container.phase is not Phase.QUEUED]
    memory_of_begun = sum(container.reserved for container in begun)
    assert memory_of_begun + invoker.stem_memory <= invoker.spec.memory
    if invoker.overcommit > 0:
        assert any(cell.phase is Phase.REMOVING for cell in own)


def _check_engine(engine: EngineState, cluster: Cluster) -> None:
    containers = cluster.containers.values()
    own = [container for container in containers if container.invoker.engine is engine]
    without_victims = [container for container in own if not container.victims]
    assert set(engine.backlog) == _in_phases(without_victims, [Phase.QUEUED])
    assert _in_phases(own, [Phase.STARTING]) <= set(engine.launching)
    # Taking over a stem cell creates nothing, so it may go beyond the limit.
    takeovers = sum(
        isinstance(launch, Container) and launch.was_stem_cell for launch in engine.launching
    )
    assert len(engine.launching) - takeovers <= engine.launch_limit

    # Nothing waits without a reason.
    if len(engine.launching) < engine.launch_limit:
        for container in engine.backlog:
            is_rate_limited = container.invoker.next_launch_at >= cluster.now
            assert is_rate_limited or container.invoker.overcommit > 0
    if not engine.backlog and not engine.launching:
        assert all(cell.invoker.next_launch_at >= cluster.now for cell in engine.stem_backlog)


def _check_requests(cluster: Cluster, queues: set[Queue]) -> None:
    places = Counter(list(cluster.parked))
    for queue in queues:
        places.update(queue.waiting)
    for container in cluster.containers.values():
        places.update(list(container.requests))
    for request in cluster.requests.values():
        if request.awaits_gang and not request.container:
            places[request] += 1
    assert places == Counter(cluster.requests.values()), "each request is in exactly one place"
    assert cluster.in_flight == Counter(request.function for request in places)
    assert cluster.queued == sum(request.start is None for request in places)


def _check_chains(cluster: Cluster) -> None:
    for request in cluster.requests.values():
        assert request.lineage is None or request.lineage.depth <= MAX_DEPTH
        parent = cluster.waiting_parent(request)
        if parent is not None:
            assert parent.has_waited
            assert request.lineage is not None
            assert request.lineage.parent is parent.lineage
