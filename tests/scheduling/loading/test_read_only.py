"""What a policy can read through the views, and that the built-in policies need nothing more."""

import pytest

from testbed.policy import Cluster, Container, EngineState, Function, Invoker, Queue, Request, cas
from testbed.scheduling.core.model import StemCell
from testbed.scheduling.loading.guard import guarded
from testbed.scheduling.loading.read_only import RENAMED, ReadOnlyView, target_of
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES
from tests.scheduling.rig import Rig
from tests.support.simulating import simulated

# The manual lists these, and they are kept compatible. Add a name to both or to neither.
PUBLIC_ATTRIBUTES = {
    Cluster: """now seed random invokers functions pending_queues has_constraints eligible
        eviction_order complete_victims best_launch best_launches in_flight reservations
        requests caller_of""",
    Function: """spec containers starting available shareable retired has_container_on
        is_provisioned""",
    Invoker: """spec engine free load containers available terminating pending_queues
        has_stem_cell_for provisioned_memory""",
    EngineState: "name launch_limit backlog launching",
    Queue: """function invoker waiting containers starting available shareable in_use demand needed
        free_slots wanted missing""",
    Container: """id function invoker queue phase reserved calls request launched_at started_at
        is_prewarm is_adopted
        ready_at last_used_at requests free_slots is_draining claimed_by""",
    Request: "id arrived_at ran_at function parent",
}

# The released names are written out, so that dropping one from `RENAMED` fails a test.
EARLIER_NAMES = {
    (Cluster, "line"): "pending_queues",
    (Cluster, "suitable"): "statically_feasible",
    (Container, "heir"): "claimed_by",
    (Function, "coming"): "starting",
    (Invoker, "in_use"): "memory_in_use",
    (Invoker, "leaving"): "terminating",
    (Invoker, "line"): "pending_queues",
    (Queue, "coming"): "starting",
    (Queue, "taken"): "in_use",
    (StemCell, "mould"): "pool_key",
} | RENAMED

AS_A_USERS_POLICY = """
from testbed.scheduling.loading.catalog import make_policy
def policy(): return make_policy({label!r})
"""
LABELS = [*BUILT_IN_POLICIES, "cas:keep=greedy-dual", "cas:keep=histogram"]


@pytest.fixture
def private_reads(monkeypatch):
    """Collects each attribute outside the public API that is read through a view."""
    reads = set()
    read = ReadOnlyView.__getattr__

    def record_and_read(view, name):
        kind = type(target_of(view))
        if kind in PUBLIC_ATTRIBUTES and name not in PUBLIC_ATTRIBUTES[kind].split():
            reads.add(f"{kind.__name__}.{name}")
        return read(view, name)

    monkeypatch.setattr(ReadOnlyView, "__getattr__", record_and_read)
    return reads


@pytest.mark.parametrize("workload", ["demo", "placement/preemption"])
@pytest.mark.parametrize("label", LABELS)
def test_a_built_in_policy_decides_the_same_through_views_and_reads_only_public_attributes(
    tmp_path, private_reads, label, workload
):
    path = tmp_path / "mine.py"
    path.write_text(AS_A_USERS_POLICY.format(label=label))
    _, expected = simulated(tmp_path, workload, label)
    _, rows = simulated(tmp_path, workload, str(path))
    assert rows == expected
    assert private_reads == set()


def views_given_to_a_policy():
    """A view of each kind of object, as a user's `scale` reaches them."""
    views = {}

    def scale(queue, cluster):
        for container in queue.containers:
            views[Cluster] = cluster
            views[Queue] = queue
            views[Function] = queue.function
            views[Container] = container
            views[Invoker] = container.invoker
            views[EngineState] = container.invoker.engine
        for request in queue.waiting:
            views[Request] = request
        for stem_cell in cluster.stem_cells.values():
            views[StemCell] = stem_cell
        return queue.demand

    rig = Rig(guarded(cas().replace(scale=scale)), stem_cells=1)
    rig.arrive()
    rig.arrive()
    assert rig.core.fault is None
    return views


@pytest.mark.parametrize("kind", PUBLIC_ATTRIBUTES)
def test_every_public_attribute_can_be_read(kind):
    view = views_given_to_a_policy()[kind]
    missing = [name for name in PUBLIC_ATTRIBUTES[kind].split() if not hasattr(view, name)]
    assert missing == []


@pytest.mark.parametrize(("kind", "earlier_name"), EARLIER_NAMES)
def test_an_earlier_name_gives_what_the_present_name_does(kind, earlier_name):
    views = views_given_to_a_policy()
    earlier = getattr(views[kind], earlier_name)
    present = getattr(views[kind], EARLIER_NAMES[kind, earlier_name])
    if earlier_name == "suitable":
        earlier = earlier(views[Function])
        present = present(views[Function])
    elif earlier_name == "complete_room":
        earlier = earlier(views[Function], views[Invoker], [])
        present = present(views[Function], views[Invoker], [])
    assert earlier == present
