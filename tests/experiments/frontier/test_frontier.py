"""`testbed frontier`: the labels that it tries, its points and its report."""

import csv
import json

import pytest
from joblib import parallel_config

from testbed.experiments.frontier.curves import undominated, value_at
from testbed.experiments.frontier.run import plan_frontier, run_frontier
from testbed.experiments.frontier.settings import curve_of
from testbed.experiments.progress import NoProgress
from testbed.experiments.simulated import SimRunner
from testbed.report.frontier import text
from testbed.report.frontier.charts import frontier_charts
from testbed.workload.loader import read_workload
from tests.support.simulating import PLAIN_COSTS, simulated

RARE_CALLS = """
functions: [{name: a, run: 1s}, {name: b, run: 1s, memory: 512Mi}]
load:
  - {function: a, pattern: poisson, rate: 0.003, duration: 3h}
  - {function: b, pattern: poisson, rate: 0.0005, duration: 3h}
"""
USERS_POLICY = """
from testbed.policy import cas

def policy({parameter}):
    return cas(keep_alive={seconds})
"""


@pytest.fixture
def frontier_of(tmp_path, workload_file):
    def run(*policies, workload=RARE_CALLS, seeds=(1,)):
        plan = plan_frontier(read_workload(workload_file(workload)), policies, seeds)
        runner = SimRunner(PLAIN_COSTS, summary_only=True)
        with parallel_config("sequential"):
            return run_frontier(plan, runner, tmp_path / "out", NoProgress())

    return run


@pytest.fixture
def users_policy(tmp_path):
    def write(parameter, seconds):
        path = tmp_path / "mine.py"
        path.write_text(USERS_POLICY.format(parameter=parameter, seconds=seconds))
        return str(path)

    return write


@pytest.mark.parametrize(
    ("memory", "value"), [(8, None), (9, 9999), (99, 999), (999, 99), (2000, 99), (10**6, 99)]
)
def test_a_curve_is_read_along_its_best_points_on_log_axes(memory, value):
    assert value_at([(999, 99), (9, 9999), (99, 20_000), (5000, 200)], memory) == value


def test_a_point_is_dominated_by_one_that_only_matches_it_on_one_axis():
    assert undominated([(2, 5), (1, 5), (1, 6), (3, 0)]) == [(1, 5), (3, 0)]


@pytest.mark.parametrize(
    ("policy", "one_label"),
    [
        ("cas", "cas:keep_alive=1m"),
        ("fpc:limit=2", "fpc:limit=2,keep_alive=20m"),
        ("cidre", "cidre:keep_alive=1m"),
        ("knative", "knative:keep_alive=20m"),
        ("adaptive:keep=histogram", "adaptive:keep=histogram,keep_alive=4h"),
    ],
)
def test_a_policy_is_varied_by_its_own_setting(policy, one_label):
    assert one_label in curve_of(policy).chosen


@pytest.mark.parametrize(
    "policy", ["cas:keep_alive=5s", "cas:keep=greedy-dual", "cas:keep=histogram,keep_alive=1h"]
)
def test_a_policy_with_no_free_setting_is_one_point(policy):
    curve = curve_of(policy)
    assert curve.lower + curve.chosen + curve.higher == [policy]


def test_a_users_keep_alive_may_be_plain_seconds(users_policy):
    path = users_policy("keep_alive: float", "keep_alive")
    assert f"{path}:keep_alive=60" in curve_of(path).chosen


@pytest.mark.parametrize("seconds_at_a_price_of_1", [10, 5000])
def test_a_curve_is_extended_until_it_passes_both_keep_alives(
    frontier_of, users_policy, seconds_at_a_price_of_1
):
    path = users_policy("memory_price=1.0", f"{seconds_at_a_price_of_1} / memory_price")
    frontier = frontier_of(path)
    memories = [point.idle_gib_s for point in frontier.points]
    assert min(memories) < frontier.keep_alives["1m"].idle_gib_s
    assert max(memories) > frontier.keep_alives["20m"].idle_gib_s
    assert frontier.warnings == []


def test_a_curve_that_cannot_move_says_so(frontier_of, users_policy):
    frontier = frontier_of(users_policy("memory_price=1.0", 300))
    assert frontier.warnings[0].endswith("the same idle memory at every value of its setting.")


def test_a_point_is_the_median_of_its_labels_runs(frontier_of, tmp_path, workload_file):
    frontier = frontier_of("fpc:keep_alive=2m", seeds=[1, 2, 3])
    [point] = frontier.points
    path = workload_file(RARE_CALLS)
    runs = [simulated(tmp_path, path, point.policy, seed)[0] for seed in (1, 2, 3)]
    least, middle, most = sorted(run.cold_starts for run in runs)
    assert point.cold_starts == middle
    assert point.idle_gib_s == sorted(run.idle_gib_s for run in runs)[1]
    series, foresight = frontier_charts(frontier)[0].series
    assert (series.low, series.y, series.high) == ([least], [middle], [most])
    assert value_at(zip(foresight.x, foresight.y, strict=True), point.idle_gib_s) < middle


def test_a_point_that_failed_calls_is_marked_and_never_wins(frontier_of):
    overlapping = """
functions: [{name: a, run: 10s}]
load: [{function: a, pattern: periodic, every: 2s, duration: 20s}]
"""
    throttling = "lambda:account_concurrency=1,keep_alive=1s"
    frontier = frontier_of(throttling, "cas:keep_alive=1s", workload=overlapping)
    failing, serving = frontier.points
    assert failing.cold_starts < serving.cold_starts
    assert failing.idle_gib_s < serving.idle_gib_s
    assert (failing.failed > 0, failing.on_frontier, serving.on_frontier) == (True, False, True)
    assert throttling in frontier.warnings[0]
    assert frontier_charts(frontier)[0].series[0].styles == ["hollow"]
    assert set(text.level_tables(frontier)[0].rows[0]) == {throttling, "-"}


def test_a_point_beyond_both_keep_alives_gets_a_column(frontier_of):
    frontier = frontier_of("cas:keep=greedy-dual")
    [point] = frontier.points
    row = text.level_tables(frontier)[0].rows[0]
    assert row == [point.policy, "-", "-", f"*{point.cold_starts}"]


def test_a_run_too_short_for_any_keep_alive_says_so(frontier_of):
    frontier = frontier_of(
        "cas:keep_alive=1s", workload=RARE_CALLS.replace("0.003", "1").replace("3h", "10s")
    )
    assert frontier.warnings[0].startswith("A keep-alive of 20m holds no more memory")


def test_a_policy_that_fails_keeps_the_points_before_it(frontier_of, tmp_path):
    broken = tmp_path / "broken.py"
    code = USERS_POLICY.format(parameter="", seconds=1).rstrip()
    broken.write_text(f"{code}.replace(observers=[lambda record: 1 / 0])")
    frontier = frontier_of("cas:keep_alive=1m", str(broken))
    assert [point.policy for point in frontier.points] == ["cas:keep_alive=1m"]
    assert not frontier.valid
    assert "ZeroDivisionError" in frontier.problems[0]


@pytest.mark.slow
def test_the_command_saves_what_it_prints_and_report_reads_it(cli, workload_file):
    path = workload_file(RARE_CALLS)
    printed = cli.json("frontier", path, "--policy", "cas", "--platform", "hosts", "--out", "o")
    assert printed == json.loads((cli.folder / "o/frontier.json").read_text())

    cli("report", "o", "--label", "cas=<Ours>")
    page = (cli.folder / "o/report.html").read_text()
    assert "&lt;Ours&gt; has the fewest cold starts" in page
    with (cli.folder / "o/figures/cold_starts.csv").open(encoding="utf-8-sig") as file:
        drawn = [
            float(row["Cold starts"]) for row in csv.DictReader(file) if row["series"] == "<Ours>"
        ]
    assert drawn == [point["cold_starts"] for point in printed["points"]]


@pytest.mark.parametrize(
    ("cold_starts", "answer"),
    [
        ({"a": 30, "b": 10, "c": 20}, "b has the fewest cold starts: 10, against 20 for c"),
        ({"a": 10, "b": 10}, "a and b have the fewest cold starts: 10"),
    ],
)
def test_the_answer_names_the_next_best_policy(cold_starts, answer):
    assert text._describe_best(cold_starts) == answer
