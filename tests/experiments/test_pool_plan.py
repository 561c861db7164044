"""Sizing the pool for an emulated run, and refusing a cluster that the machine cannot hold."""

import re

import pytest

from testbed.experiments.pool_plan import UNSIMULATED_CONTAINERS, plan_pool
from testbed.functions.package import Package
from testbed.functions.synthetic import pooled_spec, synthetic_code, synthetic_times
from testbed.local.footprint import Footprint, check_fits
from testbed.results.emulation import EmulationSummary
from testbed.results.lag import LagBounds
from testbed.results.metrics import Distribution
from testbed.util.errors import BadInputError
from testbed.workload.loader import read_workload
from testbed.workload.run_plan import plan_run

GIB = 2**30
TWO_BURSTS = """
cluster: {platform: hosts, invokers: 20, memory: 4Gi}
functions: [{name: f, code: f.py, %s}]
load: [{function: f, pattern: bursts, size: 10, every: 1m, duration: 2m}]
"""


def plan_for(workload_file, keys, more=""):
    workload = read_workload(workload_file(TWO_BURSTS % keys + more, f_py="def main(params): ..."))
    return plan_pool(plan_run(workload, "cas:keep_alive=5s", seed=1), workload.platform_costs)


def test_the_pool_is_sized_by_the_most_containers_at_once_in_a_simulation(workload_file):
    plan = plan_for(workload_file, "init: 1s, run: 10s")
    assert plan.peak == 10
    assert plan.sizes == {"f": 15}


def test_a_run_that_kills_the_scheduler_gets_the_same_pool(workload_file):
    kill = "faults: [{at: 3s, action: kill-scheduler}]"
    assert plan_for(workload_file, "init: 1s, run: 10s", kill).sizes == {"f": 15}


@pytest.mark.parametrize(
    ("keys", "size"),
    [("memory: 128Mi", UNSIMULATED_CONTAINERS), ("memory: 4Gi", 20), ("max_containers: 99", 99)],
)
def test_without_stated_times_the_pool_is_sized_by_the_clusters_room(workload_file, keys, size):
    assert plan_for(workload_file, keys).sizes == {"f": size}


@pytest.mark.parametrize("times", [(0, 0, 0), (0.25, 1e-05, 0), (3, 0.5, 1e16)])
def test_synthetic_code_is_recognised_with_its_times_and_shares_a_container(times):
    files = synthetic_code(*times)
    assert synthetic_times(files) == (*times, (), False)
    assert pooled_spec(Package("f", files)) == pooled_spec(Package("g", synthetic_code(1, 1)))


def test_other_code_and_functions_with_variables_never_share_a_container():
    files = synthetic_code(1, 1)
    edited = {"main.py": files["main.py"] + b"import os"}
    for package in (Package("f", edited), Package("f", files, env={"KEY": "secret"})):
        assert pooled_spec(package).function == "f"


@pytest.mark.parametrize("available_gib", [2, 8, 1000])
def test_a_cluster_that_is_too_large_is_refused_with_the_largest_size_that_fits(available_gib):
    def check(invokers):
        footprint = Footprint(
            invokers, runtimes=3000, pooled_containers=30, runtimes_per_invoker=10
        )
        check_fits(footprint, available_gib * GIB, flag="--invokers ")

    with pytest.raises(BadInputError, match="cannot emulate 300 invokers") as refusal:
        check(300)
    advised = int(re.search(r"--invokers (\d+) fits", str(refusal.value))[1])
    check(advised)
    with pytest.raises(BadInputError):
        check(advised + 1)


def test_a_run_that_falls_behind_the_platform_is_invalid_and_says_by_how_much():
    late = EmulationSummary(2, pool_misses=0, behind_ms=Distribution.of([101.0]))
    [problem] = late.problems(LagBounds())
    assert "fell behind the platform by 101 ms at p99" in problem
    assert late.problems(LagBounds(p99_ms=200)) == []
    assert "TESTBED_MAX_LAG" in " ".join(late.notes(LagBounds(p99_ms=200)))


def test_a_run_that_needs_more_docker_containers_than_the_limit_is_refused():
    with pytest.raises(BadInputError, match="a pool of 257 Docker containers"):
        check_fits(Footprint(20, pooled_containers=257), 1000 * GIB, flag="")
