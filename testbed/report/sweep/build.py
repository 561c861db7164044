"""Reads a sweep's folder, and works out every chart of its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from testbed.experiments.sweep import Cheapest, PassingRange, Sweep
from testbed.experiments.variation import POLICY_KEY
from testbed.report.charts.model import Chart
from testbed.report.saved.labels import Labels
from testbed.report.sweep.charts import sweep_charts
from testbed.report.sweep.comparisons import compare_points
from testbed.results.folder import SWEEP_FILE, read_document
from testbed.util.errors import BadInputError


@dataclass(frozen=True)
class SweepData:
    """Everything that the page and the files for a paper are made from."""

    folder: Path
    sweep: Sweep  # with its policies and values under the names to show
    charts: list[Chart]
    notes: list[str]  # on the charts that are left out


def build_sweep_data(folder: Path, label_options: Sequence[str] = ()) -> SweepData:
    stored = _read_sweep(folder)
    policies = [] if stored.key == POLICY_KEY else [point.policy for point in stored.points]
    labels = Labels.parse(label_options, [*policies, *stored.values])
    sweep = _renamed(stored, labels)
    comparisons, notes = compare_points(folder, stored, labels)
    charts = [*sweep_charts(sweep, stored.has_ordered_values), *comparisons]
    return SweepData(folder, sweep, [chart for chart in charts if chart.series], notes)


def _read_sweep(folder: Path) -> Sweep:
    path = folder / SWEEP_FILE
    sweep = read_document(path, Sweep)
    values = {(point.policy, point.value) for point in sweep.points}
    met = {(passing.policy, value) for passing in sweep.ranges for value in passing.met}
    if not sweep.ranges or not sweep.points or not met <= values:
        raise BadInputError(f"{path} has lost some of its results; restore it, or repeat the sweep")
    return sweep


def _renamed(sweep: Sweep, labels: Labels) -> Sweep:
    points = [
        replace(point, value=labels.of(point.value), policy=labels.of(point.policy))
        for point in sweep.points
    ]
    return replace(
        sweep,
        points=points,
        ranges=[_renamed_range(passing, labels) for passing in sweep.ranges],
        cheapest=_renamed_cheapest(sweep.cheapest, labels),
        warnings=[labels.in_sentence(warning) for warning in sweep.warnings],
    )


def _renamed_range(passing: PassingRange, labels: Labels) -> PassingRange:
    return PassingRange(
        policy=labels.of(passing.policy),
        met=[labels.of(value) for value in passing.met],
        lowest=passing.lowest and labels.of(passing.lowest),
        highest=passing.highest and labels.of(passing.highest),
        cheapest=_renamed_cheapest(passing.cheapest, labels),
    )


def _renamed_cheapest(cheapest: Cheapest | None, labels: Labels) -> Cheapest | None:
    if cheapest is None:
        return None
    return replace(cheapest, value=labels.of(cheapest.value), policy=labels.of(cheapest.policy))
