"""The snapshot follows launches without counting afresh, and still agrees with a new one."""

from random import Random

from benchmarks.large_cluster import apart_and_spread, large_cluster
from testbed.scheduling.placement.node_table import ZONE
from testbed.scheduling.placement.snapshot import ClusterSnapshot
from testbed.scheduling.placement.topology_counts import ContainerCount, DomainCounts
from tests.scheduling.rig import Rig


def contents(snapshot):
    arrays = [*snapshot.free.values(), *snapshot.room.values(), snapshot.lowest_priority]
    counts = snapshot.counts
    return [array.tolist() for array in arrays], counts.by_function, +counts.by_name


def test_it_agrees_with_a_new_one_after_every_event():
    rig = Rig("kubernetes", invokers=3, slots=4)
    rig.change("i0", cpu=1000, max_containers=3)
    rig.deploy("g", 256, cpu=400)
    rig.deploy("h", 64, scheduling={"priority": 3})

    def check(commands):
        snapshot = rig.cluster.placement.framework.snapshot
        assert contents(snapshot) == contents(ClusterSnapshot(rig.cluster))
        for function in rig.cluster.functions.values():
            assert snapshot.fits_everywhere(function) != snapshot.must_evict(function).any()

    rig.check = check
    random = Random(1)
    for _ in range(40):
        for _ in range(random.choice([1, 1, 4])):
            rig.arrive(random.choice("fgh"))
        rig.settle(random.choice([0, 0.1, 15]))
        for request in list(rig.cluster.requests.values()):
            if request.start and random.random() < 0.7:
                rig.finish(request.container.id, request=request.id)
    assert any(getattr(record, "reason", "") == "evicted" for record in rig.records)


def test_a_placement_in_free_memory_counts_no_invoker_afresh(monkeypatch):
    bench = large_cluster("kubernetes", 120, apart_and_spread)
    bench.call("f0")
    monkeypatch.delattr(ClusterSnapshot, "_count_containers")
    for function in ["f0", "f1", "f2"]:
        bench.call(function)
    assert len(bench.created) == 4


def test_counts_by_domain_are_the_same_whenever_they_are_first_read():
    snapshot = ClusterSnapshot(large_cluster("kubernetes", 6, None).core.cluster)
    read_first, read_last = (DomainCounts(snapshot.domains(ZONE), True) for _ in range(2))
    assert not read_first.by_domain.any()
    for counts in (read_first, read_last):
        counts.add(0, ContainerCount(1, 1))
        counts.add_all({1: ContainerCount(3, 2), 3: ContainerCount(1, 1)})
        assert counts.is_occupied.tolist() == [True, True, False, False]
    assert read_first.by_domain.tolist() == [2, 2, 0, 0]
    for counts in (read_first, read_last):
        counts.add(1, ContainerCount(-2, -2))
        assert counts.by_domain.tolist() == [2, 0, 0, 0]
        assert counts.is_occupied.tolist() == [True, False, False, False]
        assert counts.total == 2
