"""`testbed check`, simulated. tests/e2e has the live one."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest

from testbed.experiments.check.plan import plan_check
from testbed.experiments.compare import ComparisonPlan, compare
from testbed.experiments.progress import NoProgress
from testbed.experiments.simulated import SimRunner, simulate
from testbed.util.errors import BadInputError
from testbed.workload.loader import read_workload
from testbed.workload.run_plan import plan_run
from tests.support.simulating import PLAIN_COSTS

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[3]
BROKEN = "cas:keep_alive=0s,take_released=false"
REPORTS = ["--junitxml", "reports/check.xml", "--markdown", "check.md"]


def outcomes_in_junit(cli):
    """Each test case's outcome by name. This also checks the report's totals."""
    root = ElementTree.parse(cli.folder / "reports/check.xml").getroot()
    outcomes = {}
    for case in root.iter("testcase"):
        tags = [child.tag for child in case if child.tag != "system-out"]
        outcomes[case.get("name")] = tags[0] if tags else "passed"
        assert float(case.get("time")) == 0
        for reason in map(case.find, tags):  # GitLab shows only the text
            assert reason.text
            assert reason.text == reason.get("message")
    counts = Counter(outcomes.values())
    assert int(root.get("tests")) == len(outcomes)
    assert int(root.get("failures")) == counts["failure"]
    assert int(root.get("errors")) == counts["error"]
    assert int(root.get("skipped")) == counts["skipped"]
    return outcomes


def use_as_baseline(folder, workload, runner):
    plan = plan_check(workload, "cas", str(folder))
    plan.baseline.check_comparable(workload, runner)


def test_a_policy_passes_against_itself_with_a_warning(cli):
    sides = ["--baseline", "cas", "--candidate", "cas:keep_alive=10m"]
    result = cli("check", "quick", "--sim", *sides, "--out", "out", *REPORTS)
    assert "PASS" in result.stdout
    assert "the same code with the same parameters" in result.stdout
    saved = json.loads((cli.folder / "out/check.json").read_text())
    assert saved["verdict"] == "pass"
    assert saved["seeds"] == [1, 2, 3, 4, 5]
    assert len(saved["runs"]) == 10
    assert set(outcomes_in_junit(cli).values()) == {"passed"}


def test_a_broken_policy_fails(cli):
    sides = ["--baseline", "cas", "--candidate", BROKEN, "--allow-inconclusive"]
    check = cli.json("check", "quick", "--sim", *sides, *REPORTS, code=1)
    assert check["verdict"] == "fail"
    assert check["warnings"] == []
    assert outcomes_in_junit(cli)["cold_starts"] == "failure"
    assert re.search(r"\| cold_starts \|.*fail \|", (cli.folder / "check.md").read_text())


@pytest.mark.parametrize(
    ("allow", "code", "tag"), [([], 3, "error"), (["--allow-inconclusive"], 0, "skipped")]
)
def test_one_repeat_cannot_tell(cli, allow, code, tag):
    sides = ["--baseline", "ch-p2c", "--candidate", "cas", "--repeats", 1]
    result = cli("check", "quick", "--sim", *sides, *allow, *REPORTS, code=code)
    assert "INCONCLUSIVE" in result.stdout
    assert "--repeats 5" in result.stdout
    assert outcomes_in_junit(cli)["cold_starts"] == tag


def test_an_inconclusive_check_says_how_many_repeats_would_tell(cli):
    sides = ["--baseline", "cas", "--candidate", "cas:needed_within=4s"]
    result = cli("check", "bursty", "--sim", *sides, "--repeats", 4, code=3)
    assert re.search(r"INCONCLUSIVE: .* About (\d+) repeats would: --repeats \1", result.stdout)


@pytest.mark.parametrize(("bound", "code"), [("< 1000", 0), ("< 2", 1)])
def test_without_a_baseline_the_expect_lines_decide(cli, bound, code):
    options = ["--candidate", "cas", "--repeats", 1, "--set", f"expect.cold_starts={bound}"]
    check = cli.json("check", "demo", "--sim", *options, code=code)
    assert [finding["figure"] for finding in check["expect"]] == ["cold_starts", "requests.failed"]
    assert len(check["runs"]) == 1
    assert check["figures"] == []


def test_without_a_baseline_or_expect_lines_the_workloads_policy_is_the_baseline():
    assert plan_check(read_workload("demo"), "ch-p2c").baseline == "adaptive"


def test_a_policy_that_raises_is_never_allowed_through_and_its_text_stays_text(cli):
    (cli.folder / "a|b.py").write_text(
        "from testbed.policy import cas\n"
        "def route(*_): raise ValueError('<b>@all</b> \\x1b [x](y)')\n"
        "def policy(): return cas().replace(route=route)"
    )
    sides = ["--baseline", "cas", "--candidate", "a|b.py", "--allow-inconclusive"]
    assert "a|b.py:2: ValueError" in cli("check", "quick", "--sim", *sides, *REPORTS, code=3).stdout
    assert outcomes_in_junit(cli)["every run is valid"] == "error"
    markdown = (cli.folder / "check.md").read_text()
    assert r"a\|b.py:2: ValueError: \<b\>\@all\</b\> \\x1b \[x\](y)" in markdown


def test_the_documented_example_goes_from_a_file_to_its_verdict(cli):
    page = (CHECKOUT / "docs/extending.md").read_text()
    source = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    (cli.folder / "mine.py").write_text(source)
    shutil.copytree(CHECKOUT / "workloads/policies", cli.folder / "workloads/policies")
    commands = re.findall(r"^testbed (.*--sim.*?)(?: +#.*)?$", page, re.MULTILINE)
    printed = [cli(*command.split()).stdout for command in commands]
    assert len(source.splitlines()) <= 20
    assert any("\nPASS" in output for output in printed)


def test_a_saved_check_is_a_baseline_for_the_next(cli):
    seeds = ["--seed", 7, "--repeats", 3]
    cli("check", "quick", "--sim", "--candidate", "cas", *seeds, "--out", "base")
    check = cli.json("check", "quick", "--sim", "--candidate", "cas", "--baseline", "base")
    assert check["verdict"] == "pass"
    assert check["seeds"] == [7, 8, 9]
    assert len(check["runs"]) == 3
    assert "the same code" in check["warnings"][0]
    cli("check", "quick", "--sim", "--candidate", BROKEN, "--baseline", "base", code=1)


def test_one_saved_run_decides_for_its_seed_alone(cli):
    cli("run", "quick", "--sim", "--seed", 4, "--out", "b.py")
    check = cli.json("check", "quick", "--sim", "--candidate", BROKEN, "--baseline", "b.py", code=1)
    assert check["seeds"] == [4] * 5
    assert "seed 4 alone" in check["warnings"][0]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The folder of a comparison of ch-p2c with cas, on the seeds 3 and 4."""
    folder = tmp_path_factory.mktemp("saved")
    plan = ComparisonPlan(read_workload("quick"), ["ch-p2c", "cas"], [3, 4])
    compare(plan, SimRunner(PLAIN_COSTS), folder, NoProgress())
    return folder


@pytest.mark.parametrize(("candidate", "baseline"), [("cas", "cas"), (BROKEN, "ch-p2c")])
def test_a_saved_comparison_gives_the_same_policy_or_else_its_first(saved, candidate, baseline):
    plan = plan_check(read_workload("quick"), candidate, str(saved))
    assert plan.baseline.policy == baseline
    assert plan.seeds == [3, 4]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"workload_digest": "', '"workload_digest": "0', "it ran another workload"),
        ('"engine": "sim"', '"engine": "docker"', "its engine was docker, and this one is sim"),
        ('"ms": 200', '"ms": 201', "another cost model"),
        ('"platform": "local"', '"platform": "pods"', "platform was pods, and this one is local"),
        ('"valid": true', '"valid": false', "has no valid run"),
        ('"format": 1,\n  "workload"', '"format": 2, "workload"', "from a later testbed"),
        ('"seed"', "seed", "is damaged"),
    ],
)
def test_a_saved_baseline_that_is_not_alike_is_refused(tmp_path, old, new, message):
    workload = read_workload("quick")
    simulate(plan_run(workload, "cas", 1), tmp_path, PLAIN_COSTS)
    runner = SimRunner(msgspec.structs.replace(PLAIN_COSTS, origin="the same under another name"))

    use_as_baseline(tmp_path, workload, runner)
    run_file = tmp_path / "run.json"
    run_file.write_text(run_file.read_text().replace(old, new))
    with pytest.raises(BadInputError, match=message):
        use_as_baseline(tmp_path, workload, runner)


def test_a_live_baseline_from_an_engine_with_other_cores_is_refused(tmp_path):
    workload = read_workload("quick")
    summary = simulate(plan_run(workload, "cas", 1), tmp_path, PLAIN_COSTS)
    summary.provenance.costs = None  # as in a live run
    (tmp_path / "run.json").write_bytes(msgspec.json.encode(summary))
    runner = SimRunner(msgspec.structs.replace(PLAIN_COSTS, cores=8))
    with pytest.raises(BadInputError, match="had 2 cores, and this one has 8"):
        use_as_baseline(tmp_path, workload, runner)


@pytest.mark.parametrize(
    ("options", "message"), [({"repeats": 3}, "only 2"), ({"seed": 1}, "leave out")]
)
def test_a_saved_baseline_supplies_the_seeds(saved, options, message):
    with pytest.raises(BadInputError, match=message):
        plan_check(read_workload("quick"), "cas", str(saved), **options)


def test_a_run_saved_by_the_first_release_is_still_a_baseline(tmp_path):
    shutil.copy(CHECKOUT / "tests/released/run-format-1.json", tmp_path / "run.json")
    workload = read_workload("bursty")
    # The engine is compared after the workload, so this error shows that the workload matched.
    with pytest.raises(BadInputError, match="its engine was docker"):
        use_as_baseline(tmp_path, workload, SimRunner(PLAIN_COSTS))
