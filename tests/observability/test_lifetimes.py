"""The index of a function's containers finds what a scan of them all would."""

from random import Random

from testbed.observability.history import ContainerHistory
from testbed.observability.lifetimes import Lifetimes
from testbed.scheduling.core.lifecycle import Phase


def container(launched_at, removed_at=None, reason=""):
    history = ContainerHistory("c", "f", "i0", [Phase.QUEUED])
    history.times.append(launched_at)
    if removed_at is not None:
        history.phases.append(Phase.REMOVING)
        history.times.append(removed_at)
        history.removed_at = removed_at
        history.removal_reason = reason
    return history


def test_it_agrees_with_a_scan():
    random = Random(1)
    containers = [container(0)]
    for launched_at in sorted(random.choices(range(200), k=300)):
        removed_at = launched_at + random.choice([0, 1, 2, 50])
        containers.append(container(launched_at, removed_at, random.choice(["evicted", "expired"])))
    lifetimes = Lifetimes(containers)

    for time in range(-1, 260):
        alive = [one for one in containers if one.times[0] <= time + 1 and one.removed_at >= time]
        assert list(lifetimes.overlapping(time, time + 1)) == alive
        for reason in (None, "evicted"):
            gone = [one for one in containers if one.removed_at <= time]
            gone = [one for one in gone if reason in (None, one.removal_reason)]
            last = max(gone, key=lambda one: one.removed_at, default=None)
            assert lifetimes.last_removed(time, reason) is last
