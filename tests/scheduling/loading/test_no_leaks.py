"""Nothing that a policy or a plug-in can reach lets it change the core."""

import copy
import json
from contextlib import suppress
from enum import Enum
from random import Random

import msgspec
import numpy as np
import pytest

from testbed.plugins import Plugin
from testbed.policy import cas, kubernetes
from testbed.scheduling.core.errors import IllegalDecisionError
from testbed.scheduling.core.frozen import FrozenDict, FrozenList
from testbed.scheduling.loading.guard import guarded
from testbed.scheduling.loading.read_only import READ_ONLY_METHODS, ReadOnlyView, target_of
from testbed.scheduling.placement import profiles
from testbed.scheduling.placement.config import PlacementConfig
from testbed.scheduling.placement.fleet_view import MASK_METHODS
from testbed.scheduling.placement.settings import Profile
from testbed.util.errors import BadInputError
from tests.scheduling.placement.pods import HOST, ZONE, near, spread, taint
from tests.scheduling.rig import Rig

SCALARS = (str, bytes, int, float, Enum, np.generic, type(None))


def calls_of(view, cluster, fleet):
    """Arguments for each method that a view allows."""
    function = cluster.functions["g"]
    invoker = cluster.invokers["i0"]
    queue = function.queues[None]
    container = next(iter(invoker.containers))
    calls = {
        "best_launch": [queue],
        "best_launches": [[queue]],
        "caller_of": [next(iter(cluster.requests.values()))],
        "complete_victims": [function, invoker, []],
        "labelled": [ZONE, bool],
        "with_labels": [{ZONE: "a"}],
        "domains": [ZONE],
        "eviction_order": [invoker],
        "has_container_on": [invoker],
    }
    for name in ("eligible", "statically_feasible", "has_stem_cell_for", "amounts", "must_evict"):
        calls[name] = [function]
    calls |= {name: [container] for name in ("is_evictable", "is_live", "count")}
    calls |= {name: [[fleet.everyone]] for name in ("all_of", "any_of")}
    calls |= {name: [] for name in ("items", "keys", "values")}
    assert calls.keys() | {"get", "index"} == READ_ONLY_METHODS | MASK_METHODS
    if isinstance(view, dict) and view:
        calls["get"] = [next(iter(view))]
    return calls


def reach(roots, children_of):
    """Every object that can be reached from the roots, by its id."""
    found = {}
    todo = list(roots)
    while todo:
        value = todo.pop()
        if not isinstance(value, SCALARS) and id(value) not in found:
            found[id(value)] = value
            todo += children_of(value)
    return found


def contents(value):
    """An object's items and public attributes, other than its methods."""
    if isinstance(value, np.ndarray | Random):
        return []
    if isinstance(value, dict):
        return [*value, *(value[key] for key in value)]
    if hasattr(value.__class__, "__iter__"):
        return list(value)
    target = target_of(value)
    names = [name for name in dir(target) if not name.startswith("_")]
    return [getattr(value, name) for name in names if not callable(getattr(target, name))]


def is_read_only(value):
    if isinstance(value, np.ndarray):
        return not value.flags.writeable
    if issubclass(type(value), msgspec.Struct):
        return value.__struct_config__.frozen
    return isinstance(value, ReadOnlyView | FrozenDict | FrozenList | tuple)


def rig_with_plugin(monkeypatch, plugin, policy="kubernetes", **options):
    monkeypatch.setattr(profiles, "read_plugins", lambda path: [plugin])
    rules = PlacementConfig(profiles={"default-scheduler": Profile(plugins="mine.py")})
    return Rig(policy, rules=rules, **options)


@pytest.mark.flow
def test_nothing_mutable_of_the_cores_can_be_reached(monkeypatch):
    handed = {}  # the latest arguments of each part

    def spy(name, part):
        def remember_and_call(*arguments):
            handed[name] = arguments
            return part(*arguments)

        return remember_and_call

    class Spy(Plugin):
        exclude = staticmethod(spy("exclude", lambda *_: []))
        filter = staticmethod(spy("filter", lambda *_: []))
        score = staticmethod(spy("score", lambda *_: None))

    base = kubernetes()
    policy = base.replace(
        scale=spy("scale", base.scale),
        place=spy("place", base.place),
        urgency=spy("urgency", lambda *_: 0),
        observers=[spy("observer", lambda _: None)],
    )
    rig = rig_with_plugin(monkeypatch, Spy(), guarded(policy), slots=2, stem_cells=1)
    rig.change("i0", labels={ZONE: "a"}, taints=[taint("t", "PreferNoSchedule")])
    rig.deploy("f", labels={"app": "f"}, scheduling=near("f", HOST) | spread("f", ZONE))
    rig.call("f")
    rig.occupy("g")
    rig.join("i1", taints=[taint("t")])
    assert len(handed) == 7
    cluster = handed["scale"][1]
    function, fleet, _ = handed["score"]
    assert cluster.best_launch(cluster.functions["g"].queues[None]).victims
    rig.cluster.functions["g"].queues[None].wanted += 1  # so that `best_launches` gives one too
    called = set()
    answers = []

    def contents_and_answers(value):
        children = contents(value)
        if isinstance(value, ReadOnlyView):
            for name, arguments in calls_of(value, cluster, fleet).items():
                if hasattr(value._target, name):
                    with suppress(IllegalDecisionError):
                        answers.append(getattr(value, name)(*arguments))
                        called.add(name)
        return children

    reachable = reach(handed.values(), contents_and_answers)
    reachable |= reach(answers, contents)
    assert called >= (READ_ONLY_METHODS | MASK_METHODS) - {"index"}

    of_the_core = reach([rig.cluster, fleet._target, rig.records], contents)
    del of_the_core[id(rig.cluster.random)]  # The policy is meant to draw from it.
    arrays = [value for value in of_the_core.values() if isinstance(value, np.ndarray)]

    def belongs_to_the_core(value):
        if isinstance(value, np.ndarray):
            return any(np.shares_memory(value, array) for array in arrays)
        return id(value) in of_the_core

    mutable = [value for value in reachable.values() if not is_read_only(value)]
    assert [value for value in mutable if belongs_to_the_core(value)] == []
    assert id(function.spec.needs.labels) in reachable


@pytest.mark.parametrize(
    "statement",
    [
        "invoker.spec.traits.labels['x'] = 'y'",
        "invoker.spec.traits.taints.append(None)",
        "function.spec.needs.labels.update(a='b')",
        "function.spec.needs.amounts.clear()",
        "function.spec.needs.scheduling.tolerations.clear()",
        "cluster.best_launch(queue).invoker.load = 0",
        "cluster.best_launch(queue).queue.waiting.clear()",
        "cluster.placement.invokers_changed()",
    ],
)
def test_a_policy_that_changes_the_state_is_at_fault(statement):
    def scale(queue, cluster):
        names = {"function": queue.function, "invoker": cluster.invokers["i0"]}
        exec(statement, names | {"queue": queue, "cluster": cluster})
        return queue.demand

    rig = Rig(guarded(cas().replace(scale=scale)))
    rig.arrive()
    assert isinstance(rig.core.fault.error, IllegalDecisionError)
    assert rig.cluster.invokers["i0"].spec.traits.labels == {}


@pytest.mark.parametrize(
    "statement",
    [
        "fleet.invokers[0].spec.traits.labels['x'] = 'y'",
        "fleet.invokers.reverse()",
        "fleet.free['memory'] -= 1",
        "fleet.everyone[0] = False",
        "fleet.where(lambda invoker: invoker.available.clear())",
        "fleet.assume_launch(function, fleet.invokers[0])",
        "function.failing = True",
    ],
)
def test_a_plug_in_that_changes_the_state_is_named(monkeypatch, statement):
    class Meddler(Plugin):
        def score(self, function, fleet, candidates):
            exec(statement, {"function": function, "fleet": fleet})

    rig = rig_with_plugin(monkeypatch, Meddler())
    rig.arrive()
    assert rig.core.fault.message.startswith(f"a placement plug-in failed in Meddler at {__file__}")


def test_a_file_of_plug_ins_that_does_not_load_is_not_called_a_policy(tmp_path):
    (tmp_path / "mine.py").write_text("1 / 0")
    config = PlacementConfig(profiles={"default-scheduler": Profile(plugins="mine.py")})
    with pytest.raises(BadInputError, match=r"cannot load the plug-ins: .*mine.py:1: ZeroDivision"):
        config.with_resolved_paths(tmp_path)


def test_frozen_labels_read_and_copy_like_any_dict():
    rig = Rig()
    rig.change("i0", labels={"disk": "ssd"})
    labels = rig.cluster.invokers["i0"].spec.traits.labels
    assert json.dumps(labels) == '{"disk": "ssd"}'
    for duplicate in (labels.copy(), labels | {}, copy.copy(labels), copy.deepcopy(labels)):
        duplicate["disk"] = "hdd"
    assert labels == {"disk": "ssd"}
