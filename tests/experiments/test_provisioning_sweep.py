"""A simulated sweep for the cheapest setting, and its report."""

import json

import pytest

from testbed.report.sweep.build import build_sweep_data
from testbed.report.sweep.page import write_sweep_report
from tests.support.browser import MARKUP, opened, rows_in

pytestmark = pytest.mark.slow

# Four containers serve each burst at once, and the cluster holds eight.
WORKLOAD = """
cluster: {invokers: 1, memory: 8Gi}
functions: [{name: shop.api, memory: 1Gi, init: 1s, run: 100ms}]
load: [{function: shop.api, pattern: bursts, size: 4, every: 20s, duration: 60s}]
prices: {request: 0.001, busy_gib_s: 0.01, provisioned_gib_s: 0.0001}
expect: {latency_ms.p99: "< 500"}
"""
ON_LAMBDA = ["--sim", "--platform", "lambda", "--policy", "lambda", "--out", "out"]
MINIMUM = "functions.shop.api.min_containers"


@pytest.fixture
def sweep(cli, workload_file):
    return lambda *flags, **options: cli(
        "sweep", workload_file(WORKLOAD), *ON_LAMBDA, *flags, **options
    )


def test_it_names_and_plots_the_cheapest_minimum_that_meets_expect(sweep, cli):
    name = f"name={json.dumps(MARKUP)}"
    shown = sweep("--vary", f"{MINIMUM}=9,0,4,8,3", "--set", name).stdout
    out = cli.folder / "out"
    saved = json.loads((out / "sweep.json").read_text())
    outcomes = {point["value"]: point["outcome"] for point in saved["points"]}
    assert outcomes == {"0": "not_met", "3": "not_met", "4": "met", "8": "met", "9": "refused"}
    cost_usd = 12 * 0.001 + 12 * 0.1 * 0.01 + 4 * 60 * 0.0001
    assert saved["cheapest"] == saved["ranges"][0]["cheapest"]
    assert saved["cheapest"] == {
        "value": "4",
        "policy": "lambda",
        "cost_usd": pytest.approx(cost_usd),
        "monthly_cost_usd": pytest.approx(cost_usd * 730 * 60),
    }
    answer = f"The cheapest {MINIMUM} that meets expect is 4: $0.0480 for the run, and $2,102.40"
    assert answer in shown
    assert "9 is refused: the cluster cannot hold shop.api's min_containers of 9" in shown

    with opened((out / "report.html").as_uri()) as page:
        assert page.locator("h1").inner_text().startswith(answer)
        chart = page.locator("[id='chart-cost-and-latency_ms.p99']")
        labels = chart.locator(".point-label").all_text_contents()
        assert sorted(labels) == ["0", "3", "4 (cheapest)", "8"]
        assert chart.locator(".limit").all_text_contents() == ["expect < 500"]
        assert chart.locator(".ring").count() == 1
        assert rows_in(page, "#metrics")[-3][-3:] == ["$0.0480", "$2,102.40", "met"]

    written = (out / "report.html").read_bytes()
    (out / "report.html").unlink()
    cli("report", "out")
    assert (out / "report.html").read_bytes() == written
    assert "4 (cheapest)" in (out / "figures/cost-and-latency_ms.p99.csv").read_text()


def test_a_longer_keep_alive_is_cheaper_since_it_saves_initialisations(sweep):
    result = sweep("--vary", "functions.0.keep_alive=1m,1s", "--set", "expect={}", "--json")
    document = json.loads(result.stdout)
    assert [run["cold_starts"] for run in document["runs"]] == [12, 4]
    assert document["cheapest"]["value"] == "1m"


def test_a_sweep_whose_every_value_is_refused_runs_nothing(sweep, cli):
    error = sweep("--vary", f"{MINIMUM}=9,10", code=2).stderr
    assert "is refused; at 9, the cluster cannot hold" in error
    assert not (cli.folder / "out").exists()


def test_a_sweep_that_was_saved_before_costs_still_gets_a_report(sweep, cli):
    sweep("--vary", f"{MINIMUM}=0,4", "--set", "prices=null")
    path = cli.folder / "out/sweep.json"
    added = ("cheapest", "refusal", "cost_", "monthly_", "origins", "functions", "server_times")
    earlier = json.loads(
        path.read_text(),
        object_hook=lambda fields: {k: v for k, v in fields.items() if not k.startswith(added)},
    )
    path.write_text(json.dumps(earlier))
    page = write_sweep_report(build_sweep_data(path.parent)).read_text()
    assert f"The lowest {MINIMUM} that meets expect is 4" in page
    assert 'id="chart-latency_ms.p99"' in page
    assert "chart-cost" not in page
