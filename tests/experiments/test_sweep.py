"""`testbed sweep`, simulated, and the parsing of `--vary`."""

import csv
import json
from functools import partial

import pytest

from testbed.experiments.variation import Variation
from testbed.util.errors import BadInputError

pytestmark = pytest.mark.slow

# A container serves ten calls a second, and needs 256Mi.
WORKLOAD = """
cluster: {invokers: 1, memory: 512Mi}
functions: [{name: f, run: 100ms}]
warmup: 5s
load: [{function: f, pattern: poisson, rate: 12, duration: 60s}]
expect: {wait_ms.p95: "< 1000"}
"""


@pytest.fixture
def sweep(cli, workload_file):
    path = workload_file(WORKLOAD)
    return partial(cli, "sweep", path, "--sim")


def test_a_policys_parameter_can_be_varied_by_its_alias(sweep):
    document = json.loads(sweep("--vary", "patience=0s,2s", "--json").stdout)
    recorded = [run["provenance"]["policy_parameters"] for run in document["runs"]]
    assert [parameters["eviction_penalty"] for parameters in recorded] == ["0s", "2s"]


def test_it_finds_the_highest_rate_that_meets_expect(sweep, tmp_path):
    shown = sweep("--vary", "load.*.rate=40,5,10,80", "--out", "out").stdout
    assert "The highest load.*.rate that meets expect is 10; 40 misses on wait_ms.p95" in shown
    with (tmp_path / "out/sweep.csv").open() as table:
        rows = [(row["value"], row["outcome"]) for row in csv.DictReader(table)]
    assert rows == [("5", "met"), ("10", "met"), ("40", "not_met"), ("80", "not_met")]
    saved = json.loads((tmp_path / "out/sweep.json").read_text())
    assert saved["ranges"][0]["highest"] == "10"
    assert len(list(tmp_path.glob("out/*/run.json"))) == 4


def test_it_finds_the_least_memory_for_each_policy(sweep):
    policies = ["--policy", "cas", "--policy", "fpc", "--repeats", 2]
    output = sweep("--vary", "cluster.memory=1Gi,256Mi,512Mi", *policies, "--json").stdout
    result = json.loads(output)
    ends = [(found["policy"], found["lowest"], found["highest"]) for found in result["ranges"]]
    assert ends == [("cas", "512Mi", "1Gi"), ("fpc", "512Mi", "1Gi")]
    assert [run["seed"] for run in result["runs"]] == [1] * 6 + [2] * 6


@pytest.mark.parametrize("key", ["keep_alive", "policy.keep_alive"])
def test_a_policys_parameter_is_varied(sweep, key):
    sparse = ["--set", "load.0.rate=0.5", "--set", "expect={cold_starts: '< 3'}"]
    options = ["--vary", f"{key}=1m,10ms", "--policy", "cas:prefer_warm=true", "--json"]
    result = json.loads(sweep(*options, *sparse).stdout)
    assert result["runs"][0]["policy"] == "cas:prefer_warm=true,keep_alive=10ms"
    assert result["ranges"][0]["met"] == ["1m"]


def test_it_says_when_there_is_no_expect_and_when_the_key_changed_nothing(sweep):
    settings = ["--set", "expect={}", "--set", "load.0.duration=6s"]
    shown = sweep("--vary", "cluster.queue_length=500,1000", *settings).stdout
    assert "both have no failed request" in shown
    assert "meet expect" not in shown
    assert "every value of cluster.queue_length gave the same figures" in shown


def test_warnings_go_to_standard_error_beside_json(sweep):
    settings = ["--set", "expect={}", "--set", "load.0.duration=6s"]
    result = sweep("--vary", "cluster.queue_length=500,1000", *settings, "--json")
    (warning,) = json.loads(result.stdout)["warnings"]
    assert f"warning: {warning}" in result.stderr


def test_no_value_that_meets_expect_exits_1(sweep):
    assert "No value" in sweep("--vary", "load.0.rate=50,60", code=1).stdout


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ("cluster.memry=1Gi,2Gi", "--vary cluster.memry=1Gi: unknown key 'memry'; did you mean"),
        ("cluster.memory=1Gi,64Mi", "the largest invoker has 64Mi"),
        ("policy.nope=1,2", "unknown parameter 'nope'"),
        ("load.*.size=1,2", "no entry of load has 'size'"),
    ],
)
def test_every_value_is_checked_before_the_first_run(sweep, tmp_path, vary, cause):
    assert cause in sweep("--vary", vary, code=2).stderr
    assert not (tmp_path / "testbed-runs").exists()


@pytest.mark.parametrize(
    ("text", "values", "is_ordered"),
    [
        ("k= 10, 9,9", ["9", "10"], True),
        ("k=1Gi,512Mi", ["512Mi", "1Gi"], True),
        ("k=1m,2s,100ms", ["100ms", "2s", "1m"], True),
        ("k=2,500m", ["500m", "2"], True),
        ("k='a,b',it's", ["'a,b'", "it's"], False),
        ("k=true,false", ["true", "false"], False),
        ("k={a: 1, b: [2, 3]},{}", ["{a: 1, b: [2, 3]}", "{}"], False),
    ],
)
def test_values_are_split_and_ordered_by_their_size(text, values, is_ordered):
    assert Variation.parse(text) == Variation("k", values, is_ordered)


@pytest.mark.parametrize("text", ["k", "k=1", "=1,2", "k=1,,2"])
def test_a_sweep_needs_a_key_and_values(text):
    with pytest.raises(BadInputError, match="write a key"):
        Variation.parse(text)
