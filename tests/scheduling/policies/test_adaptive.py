"""Each rule of `adaptive` on a small case, and then the whole policy on generated workloads."""

import json
from itertools import pairwise
from statistics import median

import msgspec
import pytest

from benchmarks.generated import FAMILIES, generate
from testbed.policy import Prewarm, adaptive
from testbed.scheduling.core import events
from testbed.scheduling.core.commands import Create, Remove
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.scheduling.core.records import ContainerRecord, Record
from testbed.scheduling.policies.parts.keep import KEEP_ALIVE
from tests.scheduling.rig import Rig
from tests.support.simulating import simulated


def serve(rig, function, run_s, calls=1):
    for _ in range(calls):
        container = rig.occupy(function)
        rig.wait(run_s)
        rig.finish(container, run_s)


def launches(rig, function="f"):
    creates = [command for command in rig.commands if isinstance(command, Create)]
    return sum(create.function == function for create in creates)


@pytest.fixture
def simulate(tmp_path, workload_file):
    def run(memory, functions, load, policy="adaptive", invokers=1):
        """`functions` maps each name to its memory and run time."""
        described = [
            {"name": name, "memory": size, "init": "100ms", "run": run}
            for name, (size, run) in functions.items()
        ]
        cluster = {"invokers": invokers, "memory": memory}
        text = json.dumps({"cluster": cluster, "functions": described, "load": load})
        return simulated(tmp_path, workload_file(text), policy)

    return run


def poisson(function, rate, duration_s, start_s=0):
    times = {"duration": f"{duration_s}s", "start": f"{start_s}s"}
    return {"function": function, "pattern": "poisson", "rate": rate, **times}


def bursts(function, size, every_s, duration_s, start_s=0):
    times = {"every": f"{every_s}s", "duration": f"{duration_s}s", "start": f"{start_s}s"}
    return {"function": function, "pattern": "bursts", "size": size, **times}


def waits_ms(rows, function, from_s=0):
    return [
        float(row["wait_ms"])
        for row in rows
        if row["function"] == function and float(row["intended_s"]) >= from_s
    ]


def test_a_prewarm_from_a_users_hook_expires_if_it_is_never_called():
    def prewarm_g(request, cluster):
        return [Prewarm(cluster.functions["g"])]

    rig = Rig(adaptive().replace(on_arrival=prewarm_g))
    rig.arrive("f")
    rig.settle(1)
    assert rig.cluster.functions["g"].containers
    rig.settle(KEEP_ALIVE)
    assert not rig.cluster.functions["g"].containers


def test_nothing_is_launched_for_a_function_before_its_first_call():
    rig = Rig("adaptive", slots=20)
    assert rig.wait(1000) == []
    serve(rig, "f", 0.1, calls=20)
    rig.wait(1000)
    assert launches(rig, "g") + launches(rig, "h") == 0


def test_a_first_container_goes_ahead_of_another_functions_fifth():
    rig = Rig("adaptive", slots=9, launch_limit=1)
    serve(rig, "f", 5)
    for _ in range(5):
        rig.arrive("f")
    rig.arrive("g")
    assert [create.function for create in rig.start("c2")] == ["g"]


def test_a_queue_that_drains_before_a_launch_would_be_ready_gets_none(simulate):
    load = [
        poisson("f", rate=1, duration_s=5),
        bursts("f", size=3, every_s=9, duration_s=1, start_s=6),
    ]
    summary, _ = simulate("2Gi", {"f": ("128Mi", "1ms")}, load)
    assert summary.containers_created == 1


@pytest.mark.parametrize(("label", "containers"), [("adaptive", 2), ("adaptive:by_age=false", 1)])
def test_a_call_that_has_outlasted_the_short_ones_is_a_long_one(label, containers):
    rig = Rig(label)
    serve(rig, "f", 0.001, calls=60)
    serve(rig, "f", 3)
    serve(rig, "f", 0.001, calls=20)
    rig.wait(2)
    rig.occupy("f")
    rig.wait(0.3)
    rig.arrive("f")
    assert launches(rig) == containers


def test_free_memory_is_filled_for_the_next_burst(simulate):
    def later_wait_ms(policy):
        _, rows = simulate(
            "2Gi",
            {"f": ("128Mi", "50ms")},
            [bursts("f", size=10, every_s=8, duration_s=30)],
            policy,
        )
        return max(waits_ms(rows, "f", from_s=16))

    assert later_wait_ms("adaptive") < 30
    assert later_wait_ms("adaptive:spares=false") > 40


def test_spares_go_and_stay_gone_once_the_calls_stop(simulate):
    load = [
        bursts("f", size=10, every_s=10, duration_s=30),
        bursts("g", size=1, every_s=1, duration_s=1, start_s=30_000),
    ]
    functions = {"f": ("128Mi", "100ms"), "g": ("128Mi", "1ms")}
    summary, _ = simulate("2Gi", functions, load)
    assert summary.containers_created <= 10 + 1
    assert summary.memory_gib_s < 30_000 / 8 / 2, "half of one container for all that time"


@pytest.mark.parametrize(
    ("policy", "start"),
    [("adaptive:prewarm=false", "resumed"), ("adaptive:prewarm=false,keep=lru", "cold")],
)
def test_a_functions_sixth_container_is_evicted_before_anothers_last(simulate, policy, start):
    functions = dict.fromkeys("fgh", ("128Mi", "400ms"))
    load = [
        bursts("g", size=1, every_s=12, duration_s=49),
        bursts("f", size=6, every_s=3, duration_s=7, start_s=37),
        bursts("h", size=1, every_s=1, duration_s=1, start_s=46),
    ]
    summary, rows = simulate("896Mi", functions, load, policy)
    assert summary.evictions > 0
    assert rows[-1]["start"] == start


@pytest.fixture
def take_turns(simulate):
    """Runs three functions whose bursts come in turn, on too little memory for all of them."""
    functions = dict.fromkeys("fgh", ("128Mi", "100ms"))
    load = [
        bursts(name, size=20, every_s=6, duration_s=60, start_s=2 * turn)
        for turn, name in enumerate("fgh")
    ]
    return lambda policy: simulate("768Mi", functions, load, policy)


def test_the_eviction_penalty_trades_waiting_for_containers(take_turns):
    with_penalty, _ = take_turns("adaptive:eviction_penalty=20s")
    without_penalty, _ = take_turns("adaptive:eviction_penalty=0s")
    assert with_penalty.containers_created < without_penalty.containers_created / 2


def test_patience_is_an_alias_of_the_eviction_penalty(take_turns, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from testbed.policy import adaptive\ndef policy(): return adaptive(patience=0)"
    )
    _, expected = take_turns("adaptive:eviction_penalty=0s")
    _, from_label = take_turns("adaptive:patience=0s")
    _, from_python = take_turns(str(path))
    assert from_label == expected
    assert from_python == expected


def test_a_surge_of_slow_calls_gets_containers_at_once(simulate):
    functions = {f"f{number}": ("256Mi", "10ms") for number in range(16)}
    functions = {"slow": ("32Mi", "10s")} | functions
    load = [
        poisson("slow", rate=3, duration_s=60, start_s=60),
        poisson("f0", rate=20, duration_s=120),
    ]
    load += [
        bursts(f"f{number}", size=1, every_s=45, duration_s=120, start_s=number)
        for number in range(1, 16)
    ]

    def total_wait_ms(policy):
        _, rows = simulate("4Gi", functions, load, policy)
        return sum(waits_ms(rows, "slow"))

    assert total_wait_ms("adaptive") < total_wait_ms("adaptive:look_ahead=false") / 1.5


def test_functions_that_have_stopped_give_up_their_memory(simulate):
    functions = dict.fromkeys(["old", "new"], ("128Mi", "200ms"))
    _, rows = simulate(
        "1Gi",
        functions,
        [
            poisson("old", rate=15, duration_s=60),
            poisson("new", rate=15, duration_s=60, start_s=60),
        ],
    )
    waits = sorted(waits_ms(rows, "new", from_s=75))
    assert waits[int(0.9 * len(waits))] < 10


def test_a_large_function_is_not_starved_by_a_small_one_that_never_rests(simulate):
    functions = {"hog": ("128Mi", "200ms"), "large": ("512Mi", "50ms")}
    load = [
        poisson("hog", rate=19, duration_s=100),
        bursts("large", size=1, every_s=30, duration_s=60, start_s=10),
    ]
    summary, rows = simulate("512Mi", functions, load)
    assert summary.requests.failed == 0
    assert max(waits_ms(rows, "large")) < 10_000


def test_a_function_is_not_starved_by_another_whose_requests_are_timing_out(simulate):
    functions = dict.fromkeys(["swamped", "other"], ("128Mi", "200ms"))
    load = [
        poisson("swamped", rate=15, duration_s=200),
        bursts("other", size=1, every_s=30, duration_s=60, start_s=120),
    ]
    _, rows = simulate("128Mi", functions, load)
    assert max(waits_ms(rows, "other")) < 10_000


def test_giving_way_counts_as_an_eviction():
    rig = Rig("adaptive", slots=2)
    rig.deploy("large", 256)
    serve(rig, "f", 8)
    serve(rig, "g", 8)
    first = rig.occupy("f")
    rig.occupy("g")
    rig.arrive("large")
    rig.wait(7)
    assert Remove("i0", first) in rig.finish(first)
    assert rig.cluster.functions["f"].last_loss == "evicted"


def test_no_spare_is_launched_that_would_expire_unused(simulate):
    load = [bursts("f", size=10, every_s=10, duration_s=30)]
    summary, _ = simulate("2Gi", {"f": ("128Mi", "100ms")}, load, "adaptive:keep_alive=0s")
    assert summary.containers_created <= summary.requests.ok


def test_more_busy_functions_than_fit_take_long_turns(simulate):
    functions = dict.fromkeys("abcd", ("128Mi", "100ms"))
    summary, _ = simulate(
        "256Mi", functions, [poisson(name, rate=4, duration_s=120) for name in "abcd"]
    )
    assert summary.requests.failed == 0
    assert summary.wait_ms.max < 20_000
    assert summary.containers_created < summary.requests.ok / 10


def test_memory_held_for_a_request_that_times_out_is_no_fault_and_goes_to_the_next():
    rig = Rig("adaptive", slots=2, queue_timeout_s=20)
    rig.deploy("large", 256)
    serve(rig, "f", 15)
    rig.occupy("f")
    rig.arrive("large")
    rig.wait(10)
    assert rig.arrive("g") == [], "the free half is held"
    rig.wait(10.1)
    assert rig.outcomes()["r3"] == "queue_timeout"
    assert rig.core.fault is None
    assert launches(rig, "g") == 1


def test_a_timeout_while_memory_is_held_for_a_later_request_is_no_fault():
    rig = Rig("adaptive", slots=4)
    rig.deploy("long", 256, timeout_s=600)
    rig.deploy("large", 512)
    serve(rig, "long", 100)
    serve(rig, "long", 140)
    rig.occupy("long")
    for second in range(135):
        rig.arrive("large")
        rig.wait(0.5)
        if second == 65:
            rig.arrive("g")
        rig.wait(0.5)
    assert rig.core.fault is None


def test_no_spare_is_launched_over_and_over_for_a_function_that_cannot_load():
    rig = Rig("adaptive", slots=9)
    first = rig.occupy()
    rig.arrive()
    rig.wait(1)
    rig.finish(first)
    rig.wait(1)
    rig.finish(first)
    failure = Failure(ErrorKind.INIT_FAILED, "")
    for _ in range(9):
        starting = [name for name, phase in rig.phases().items() if phase == "starting"]
        for name in starting:
            assert Remove("i0", name) in rig.send(events.ContainerFailed(name, failure))
            rig.gone(name)
    assert rig.phases() == {first: "idle"}


def test_a_light_function_is_served_beside_one_that_wants_more_than_the_cluster(simulate):
    functions = {"batch": ("128Mi", "2s"), "api": ("128Mi", "100ms")}
    load = [poisson("batch", rate=12, duration_s=60), poisson("api", 15, 40, start_s=20)]
    _, rows = simulate("1Gi", functions, load, invokers=2)
    waits = sorted(waits_ms(rows, "api", from_s=30))
    assert waits[int(0.95 * len(waits))] < 500
    assert max(waits_ms(rows, "batch")) > 20_000, "the cluster is overloaded"


@pytest.mark.parametrize(
    ("hog", "small"),
    [({"keep_alive": "10m"}, {}), ({"concurrency": 2}, {}), ({}, {"memory": "256Mi"})],
)
def test_every_kind_of_large_function_gives_way(tmp_path, workload_file, hog, small):
    functions = [{"name": "hog", "run": "1s", **hog}, {"name": "small", "run": "1s", **small}]
    load = [bursts("small", 1, every_s=0.9, duration_s=10), poisson("small", 2, 50, start_s=10)]
    load.append(poisson("hog", rate=36, duration_s=60))
    cluster = {"invokers": 1, "memory": "2Gi", "queue_timeout": "300s"}
    text = json.dumps({"cluster": cluster, "functions": functions, "load": load})
    _, rows = simulated(tmp_path, workload_file(text), "adaptive")
    assert median(waits_ms(rows, "small", from_s=30)) < 3000


def test_a_function_that_cannot_be_helped_does_not_hold_up_one_on_another_invoker(
    tmp_path, workload_file
):
    def pinned(name, zone, run):
        scheduling = {"nodeSelector": {"zone": zone}}
        return {"name": name, "run": run, "timeout": "1h", "scheduling": scheduling}

    invokers = [{"name": zone, "memory": "256Mi", "labels": {"zone": zone}} for zone in "xy"]
    functions = [pinned("long", "x", "1000s"), pinned("stuck", "x", "100ms")]
    functions += [pinned("hog", "y", "200ms"), pinned("light", "y", "100ms")]
    starts = [("long", 1, 0), ("hog", 250, 195), ("stuck", 1, 200), ("light", 1, 201)]
    load = [bursts(name, size, 1, 1, start_s) for name, size, start_s in starts]
    text = json.dumps({"cluster": {"invokers": invokers}, "functions": functions, "load": load})
    _, rows = simulated(tmp_path, workload_file(text), "adaptive")
    assert max(float(row["wait_ms"]) for row in rows if row["function"] == "light") < 10_000


def test_a_callee_that_its_minimum_serves_is_not_prewarmed(tmp_path, workload_file):
    functions = [
        {"name": "a", "run": "200ms", "calls": [{"function": "b"}]},
        {"name": "b", "init": "1s", "run": "200ms", "min_containers": 1},
    ]
    text = json.dumps({"functions": functions, "load": [bursts("a", 1, 300, duration_s=3600)]})
    summary, _ = simulated(tmp_path, workload_file(text), "adaptive:memory_price=0.1")
    assert summary.containers_created <= 2


def test_a_container_that_crashes_while_idle_is_not_replaced_until_the_next_call():
    rig = Rig("adaptive")
    serve(rig, "f", 0.1, calls=3)
    rig.send(events.ContainerFailed("c1", Failure(ErrorKind.CRASHED, "")))
    rig.gone("c1")
    rig.wait(100)
    assert launches(rig) == 1


TIMER = [bursts("f", size=1, every_s=900, duration_s=9000)]
ONE_FUNCTION = {"f": ("512Mi", "100ms")}


def test_a_periodic_function_is_removed_after_each_call_and_prewarmed_for_the_next(simulate):
    summary, rows = simulate("2Gi", ONE_FUNCTION, TIMER, "adaptive:memory_price=5")
    assert [row["start"] for row in rows[5:]] == ["warm"] * 5
    assert summary.idle_gib_s < 9000 / 2 / 5, "a fifth of keeping its container"


def test_without_prewarming_a_periodic_function_is_kept_or_cold(simulate):
    cheap, _ = simulate("2Gi", ONE_FUNCTION, TIMER, "adaptive:prewarm=false,memory_price=0.1")
    dear, _ = simulate("2Gi", ONE_FUNCTION, TIMER, "adaptive:prewarm=false,memory_price=5")
    assert cheap.containers_created == 1
    assert dear.cold_starts == 10


def test_a_higher_price_holds_less_memory_for_more_cold_starts(simulate):
    functions = {f"f{number}": ("128Mi", "100ms") for number in range(8)}
    load = [poisson(f"f{number}", 0.05 / 2**number, 20_000) for number in range(8)]
    runs = [
        simulate("8Gi", functions, load, f"adaptive:memory_price={price}")[0]
        for price in (0, 1, 10, 100)
    ]
    for cheaper, dearer in pairwise(runs):
        assert dearer.idle_gib_s < cheaper.idle_gib_s
        assert dearer.cold_starts > cheaper.cold_starts


@pytest.mark.parametrize("parts", ["adaptive(keep_alive=60)", "adaptive().replace(keep=Keep(60))"])
def test_a_fixed_keep_alive_takes_the_place_of_the_price(simulate, tmp_path, parts):
    path = tmp_path / "mine.py"
    imports = "from testbed.policy import LeastRecentlyUsed as Keep, adaptive"
    path.write_text(f"{imports}\ndef policy(): return {parts}")
    summary, _ = simulate("2Gi", ONE_FUNCTION, TIMER, str(path))
    assert summary.containers_created == 10
    assert summary.idle_gib_s == pytest.approx(9 * 60 / 2, rel=0.03)


def test_with_another_scale_its_containers_still_expire(simulate, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from testbed.policy import adaptive, one_per_request\n"
        "def policy(): return adaptive().replace(scale=one_per_request, shrinks=False)"
    )
    summary, _ = simulate("2Gi", ONE_FUNCTION, TIMER, str(path))
    assert summary.idle_gib_s == pytest.approx(9 * 600 / 2, rel=0.03)


@pytest.fixture
def rare_chain(tmp_path, workload_file):
    """Runs a chain of four whose last step is a fan-out, and gives its rows."""

    def run(policy):
        calls = {"a": [{"function": "b"}], "b": [{"function": "c"}]}
        calls["c"] = [{"function": "d", "count": 3}]
        functions = [
            {"name": name, "init": "250ms", "run": "50ms", "calls": calls.get(name)}
            for name in "abcd"
        ]
        starts_s = [0, 7000, 30_000, 41_000, 90_000, 150_000]
        load = [bursts("a", 1, every_s=1, duration_s=1, start_s=start_s) for start_s in starts_s]
        text = json.dumps({"cluster": {"invokers": 4}, "functions": functions, "load": load})
        return simulated(tmp_path, workload_file(text), policy)[1]

    return run


@pytest.mark.parametrize(("prewarm", "cold"), [("true", "a"), ("false", "abcddd")])
def test_a_rare_chains_first_call_prewarms_the_rest(rare_chain, prewarm, cold):
    last_chain = rare_chain(f"adaptive:prewarm={prewarm},memory_price=5")[-6:]
    delayed = [
        row["function"]
        for row in last_chain
        if float(row["queue_ms"]) + float(row["init_ms"]) > 200
    ]
    assert "".join(delayed) == cold


def test_every_launch_and_removal_has_a_reason(simulate, tmp_path):
    functions = dict.fromkeys("fgh", ("128Mi", "100ms"))
    load = [bursts("f", size=1, every_s=600, duration_s=3001)]
    load += [bursts(name, 1, 1, 1, start_s=3001 + turn) for turn, name in enumerate("gh")]
    simulate("256Mi", functions, load, "adaptive:memory_price=20")
    [records_file] = tmp_path.glob("*/records.jsonl")
    records = msgspec.json.Decoder(Record).decode_lines(records_file.read_bytes())
    records = [record for record in records if isinstance(record, ContainerRecord)]
    launches = {record.reason.split(":")[0] for record in records if record.phase == "queued"}
    removals = [record.removal_reason for record in records if record.phase == "removing"]
    assert launches == {"a request waits, and the function has no container", "a prewarm"}
    assert all(removals)
    for beginning in ("not worth its memory", "another launch, in", "worth least for its memory"):
        assert any(reason.startswith(beginning) for reason in removals)


@pytest.mark.parametrize("family", FAMILIES)
def test_on_a_fresh_workload_it_needs_little_or_no_more_containers_or_waiting_than_cas(
    tmp_path, family
):
    [path] = generate(family, range(100, 101), tmp_path)
    ours, _ = simulated(tmp_path, str(path), "adaptive")
    cas, _ = simulated(tmp_path, str(path), "cas")
    assert ours.requests.failed == 0
    # Where most functions are rarely called, prewarming costs more containers.
    allowance = 1.5 if family in ("sparse", "surging") else 1
    assert ours.containers_created <= allowance * cas.containers_created
    assert ours.wait_ms.mean <= 1.05 * cas.wait_ms.mean
