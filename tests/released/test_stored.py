"""The folders and files that the release stored still open, with nothing lost."""

import json
import shutil

import pytest

from tests.support.driver import rows_of

SIMULATED = ["--sim", "--costs", "stored/costs.json"]


def assert_contains(new, old, path=""):
    """Every value of `old` is in `new`, which may have gained keys at any depth."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, path
            assert_contains(new[key], value, f"{path}.{key}")
    elif isinstance(old, list):
        for position, (new_item, old_item) in enumerate(zip(new, old, strict=True)):
            assert_contains(new_item, old_item, f"{path}.{position}")
    else:
        assert new == old, path


@pytest.mark.parametrize(
    ("folder", "run", "labels"),
    [
        ("live-run", ".", ["shop", "The process engine runs no containers"]),
        ("simulated-run", ".", ["adaptive:patience=3s"]),
        ("comparison", "1-ch-p2c-seed1", ["ch-p2c", "./patient.py"]),
        (
            "check",
            "2-cas-seed1",
            ["cas:keep_alive=0s", "Pass: every interval", "-33% (-33% to -33%)"],
        ),
    ],
)
def test_a_folder_gets_a_report(cli, stored, folder, run, labels):
    cli("report", f"stored/{folder}")
    page = (cli.folder / "stored" / folder / "report.html").read_text()
    for label in labels:
        assert label in page
    summary = stored(f"{folder}/{run}/run.json")
    assert summary["provenance"]["workload_digest"][:12] in page
    assert "resize had never had a container" in page  # which only the records tell


def test_explain_tells_what_the_release_told(cli, stored):
    explanations = cli.json("explain", "--run", "stored/live-run", "--slowest", 7)
    assert_contains(explanations, stored("explain.json"))


@pytest.mark.parametrize("folder", ["simulated-run", "comparison/2-patient-seed1"])
def test_a_simulated_run_repeats_exactly_on_its_own_costs(cli, stored, folder):
    original = cli.folder / "stored" / folder
    summary = cli.json("run", original, "--sim", "--costs", original / "costs.json", "--out", "out")
    assert_contains(rows_of(cli.folder / "out"), rows_of(original))

    released = stored(f"{folder}/run.json")
    for key in ("requests", "cold_reasons", "latency_ms", "wait_ms", "memory_gib_s", "expect"):
        assert_contains(summary[key], released[key], key)
    # The default of `adaptive` is now a price on memory, in place of a fixed keep-alive.
    released["provenance"]["policy_parameters"].pop("keep_alive", None)
    for key in ("workload_digest", "settings", "policy_parameters", "costs"):
        assert_contains(summary["provenance"][key], released["provenance"][key], key)
    assert summary.keys() >= released.keys()


def test_a_live_run_is_run_again_with_its_own_copy_of_the_code(cli, stored):
    (cli.folder / "greet.py").unlink()
    summary = cli.json("run", "stored/live-run", "--engine", "process", "--out", "out")
    released = stored("live-run/run.json")
    assert summary["policy"] == "cas"
    assert summary["requests"] == {"scheduled": 7, "ok": 7, "failed": 0}
    assert summary["provenance"]["workload_digest"] == released["provenance"]["workload_digest"]
    assert (cli.folder / "out/functions.log").read_text().count("greeting load") == 3


@pytest.mark.parametrize(
    ("folder", "policy", "cold_starts"),
    [
        ("simulated-run", "adaptive:patience=3s", 2),
        ("comparison", "ch-p2c", 4),
        ("check", "cas", 4),
    ],
)
def test_a_folder_serves_as_a_baseline(cli, folder, policy, cold_starts):
    options = ["--baseline", f"stored/{folder}", "--candidate", policy]
    check = cli.json("check", "workload.yaml", *SIMULATED, *options)
    assert check["verdict"] == "pass"
    baseline, _ = check["policies"]
    assert baseline["medians"]["cold_starts"] == cold_starts
    assert {finding["change"] for finding in check["figures"]} == {0}


def test_a_worse_policy_fails_against_a_stored_check(cli):
    options = ["--baseline", "stored/check", "--candidate", "cas:keep_alive=0s"]
    check = cli.json("check", "workload.yaml", *SIMULATED, *options, code=1)
    findings = {finding["figure"]: finding for finding in check["figures"]}
    assert findings["cold_starts"]["verdict"] == "fail"
    assert findings["cold_starts"]["change"] == 50


def test_calibrated_costs_in_the_home_are_found(cli, stored):
    cli.home.create()
    shutil.copy(cli.folder / "stored/costs.json", cli.home.path)
    summary = cli.json("run", "workload.yaml", "--sim")
    assert_contains(summary["provenance"]["costs"], stored("costs.json"))


def test_a_deployed_function_comes_back_with_all_of_its_settings(cli):
    cli.home.create()
    shutil.copytree(cli.folder / "stored/functions", cli.home.path / "functions")
    cli.up("--engine", "process", "--invokers", 1)
    [function] = cli.json("status")["functions"]
    assert_contains(function, {"name": "greet", "memory": 96 * 2**20, "timeout_s": 7})

    # Only the stored toleration lets it run on a tainted invoker.
    cli("taint", "invoker-0", "gpu=true:NoSchedule")
    assert json.loads(cli("invoke", "greet", "--data", '{"name": "Ada"}').stdout) == "Welcome, Ada"

    cli("delete", "greet")
    assert list((cli.home.path / "functions").iterdir()) == []
