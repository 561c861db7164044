"""`testbed report --label`, and the charts of a sweep's report."""

import json
import re

import pytest

from testbed.report.charts.build import build_report_data
from testbed.report.charts.csv_export import csv_files
from testbed.report.html.write import write_report
from testbed.report.saved.labels import Labels
from testbed.report.sweep.build import build_sweep_data
from testbed.report.sweep.page import write_sweep_report
from testbed.results.statistics import paired_ratio
from testbed.util.errors import BadInputError
from tests.support.driver import Driver

HYBRID = "cas:keep=histogram"
STORED = ["cas", HYBRID, f"{HYBRID},keep_alive=1m"]
POLICIES = ["--policy=ch-p2c", f"--policy={HYBRID}"]
HOSTILE = "=<b>$x^$</b>"


@pytest.fixture(scope="module")
def cli(tmp_path_factory):
    return Driver(tmp_path_factory.mktemp("labels"))


@pytest.fixture(scope="module")
def sweep(cli):
    vary = "--vary=cluster.memory=512Mi,1Gi"
    cli("sweep", "demo", "--sim", vary, *POLICIES, "--repeats=2", "--out=sweep")
    return cli.folder / "sweep"


def chart_of(data, name):
    return next(chart for chart in data.charts if chart.name == name)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ([f"{HYBRID}=Hybrid"], ["cas", "Hybrid", STORED[2]]),
        ([f"{STORED[2]}=a=b, c", "cas=k=1"], ["k=1", HYBRID, "a=b, c"]),
        ([f"cas={HYBRID}", f"{HYBRID}=cas"], [HYBRID, "cas", STORED[2]]),
        (["cas=two\nlines"], ["two\\nlines", *STORED[1:]]),
    ],
)
def test_an_option_is_split_after_the_label_that_it_begins_with(options, names):
    labels = Labels.parse(options, STORED)
    assert [labels.of(label) for label in STORED] == names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["fpc=F"], "where OLD is 'cas', 'cas:keep=histogram' or"),
        (["cas:keep=lru=L"], "write OLD=NEW"),
        ([HYBRID], "has no new name"),
        (["cas= "], "has no new name"),
        (["cas=A", "cas=B"], "renames 'cas' twice"),
        (["cas=A", f"{HYBRID}=A"], "the same name, 'A'"),
        ([f"{HYBRID}=cas"], "the same name, 'cas'"),
    ],
)
def test_a_bad_label_is_refused(options, message):
    with pytest.raises(BadInputError, match=message):
        Labels.parse(options, STORED)


def test_a_warning_has_only_whole_labels_renamed():
    labels = Labels.parse(["cas=A"], STORED)
    assert labels.in_sentence(f"In case cas, {HYBRID} or cas.") == f"In case A, {HYBRID} or A."


def test_a_comparison_is_renamed_everywhere_but_in_what_repeats_it(cli):
    cli("compare", "demo", "--sim", *POLICIES, "--repeats=1", "--out=comparison")
    folder = cli.folder / "comparison"
    stored = {path: path.read_bytes() for path in folder.rglob("*.json")}
    report = build_report_data(folder, label_options=[f"{HYBRID}={HOSTILE}"])
    page = write_report(report).read_text()
    assert HOSTILE not in page
    assert "<th>=&lt;b&gt;$x^$&lt;/b&gt;</th>" in page
    assert f"--policy {HYBRID}" in page
    assert f"<dd>{HYBRID}</dd>" in page
    assert HYBRID not in re.sub('<section id="settings">.*?</section>', "", page, flags=re.DOTALL)
    for name, content in csv_files(report.charts, report.timeline):
        assert name == "arrivals.csv" or f"'{HOSTILE}" in content.decode()
    assert stored == {path: path.read_bytes() for path in stored}


def test_a_sweeps_policies_and_values_are_renamed(sweep):
    data = build_sweep_data(sweep, [f"{HYBRID}=Hybrid", "512Mi=small"])
    page = write_sweep_report(data).read_text()
    assert HYBRID not in page
    assert "512Mi" not in page.replace("-1-512Mi", "")  # Files keep their names.
    assert "Under ch-p2c and Hybrid: The lowest cluster.memory tried, small," in page
    cold_starts = chart_of(data, "cold_starts")
    assert cold_starts.x.names == ["small", "1Gi"]
    assert [(series.name, series.is_curve) for series in cold_starts.series] == [
        ("ch-p2c", True),
        ("Hybrid", True),
    ]


def test_a_sweeps_bands_and_ratios_come_from_the_runs_of_each_point(sweep):
    def cold_starts(number):
        paths = sorted(sweep.glob(f"{number}-*/run.json"))
        return [json.loads(path.read_text())["cold_starts"] for path in paths]

    data = build_sweep_data(sweep)
    baseline, candidate = cold_starts(2), cold_starts(4)
    curve = chart_of(data, "cold_starts").series[1]
    assert [curve.low[1], curve.high[1]] == sorted(candidate)
    [ratios] = chart_of(data, "ratios-2-1Gi").series
    row = ratios.y.index("Cold starts")
    expected = paired_ratio(list(zip(baseline, candidate, strict=True)))
    assert (ratios.x[row], ratios.high[row]) == (expected.ratio, expected.high)
    run = build_report_data(next(sweep.glob("4-*-seed1")))
    assert chart_of(data, "cold-share-2-1Gi").series[1].x == chart_of(run, "cold-share").series[0].x


def test_a_sweep_needs_only_its_own_file_even_if_that_names_no_platform(sweep, tmp_path):
    document = json.loads((sweep / "sweep.json").read_text())
    del document["platform"], document["launches"]
    (tmp_path / "sweep.json").write_text(json.dumps(document))
    page = write_sweep_report(build_sweep_data(tmp_path)).read_text()
    assert "simulated launches, platform local" in page
    assert 'id="chart-ratios-1-512Mi"' in page
    assert "cold calls are left out" in page
