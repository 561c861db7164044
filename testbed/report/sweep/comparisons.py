"""Gives a sweep the charts of a comparison: paired ratios, latency, and shares of cold calls.

With one policy, they compare the values. With several, they compare the policies at each value.
"""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from testbed.experiments.compare import complete_repeats, policy_results
from testbed.experiments.sweep import Sweep, SweepPoint
from testbed.report.charts.model import Chart
from testbed.report.charts.summary import cold_share_chart, latency_chart, ratios_chart
from testbed.report.saved.labels import Labels
from testbed.report.saved.run import SavedRun, read_run
from testbed.results.folder import file_name
from testbed.util.errors import BadInputError
from testbed.util.text import printable

# With more values than this, the curves of a chart, or the charts of a page, would be a blur.
MAX_VALUES = 7


@dataclass(frozen=True)
class Group:
    """Points that are compared with each other. The first is the baseline."""

    points: dict[str, SweepPoint]  # by the name to show
    name_suffix: str = ""
    title_suffix: str = ""


def compare_points(folder: Path, sweep: Sweep, labels: Labels) -> tuple[list[Chart], list[str]]:
    """The charts, and notes on any that are left out."""
    about = "Charts of latency and of each function's cold calls"
    if len(sweep.values) > MAX_VALUES:
        return [], [f"{about}, and of ratios, are drawn for at most {MAX_VALUES} values."]
    charts: list[Chart] = []
    problems = []
    for group in _groups(sweep, labels):
        runs = {
            (repeat, position): run
            for position, point in enumerate(group.points.values())
            for repeat, run in enumerate(sweep.runs_of(point))
        }
        repeats = complete_repeats(runs, len(sweep.seeds), len(group.points))
        if not repeats or not group.points:
            continue
        results = policy_results(list(group.points), list(repeats.values()))
        group_charts = [ratios_chart(results, len(repeats))]
        try:
            group_charts += _curves(folder, sweep, group, seed=sweep.seeds[min(repeats)])
        except BadInputError as error:  # The rest of the report needs only sweep.json.
            problems.append(f"{about} are left out: {error}")
        for chart in group_charts:
            name = chart.name + group.name_suffix
            title = chart.title + group.title_suffix
            charts.append(replace(chart, name=name, title=title))
    return charts, problems[:1]


def _groups(sweep: Sweep, labels: Labels) -> list[Group]:
    points = sweep.points_that_ran
    if len(sweep.ranges) == 1:
        return [Group({printable(labels.of(point.value)): point for point in points})]
    groups = []
    for number, value in enumerate(sweep.values, 1):
        by_policy = {
            printable(labels.of(point.policy)): point for point in points if point.value == value
        }
        setting = printable(f"{sweep.key} {labels.of(value)}")
        slug = file_name(f"{number}-{value}")
        groups.append(Group(by_policy, name_suffix=f"-{slug}", title_suffix=f", at {setting}"))
    return groups


def _curves(folder: Path, sweep: Sweep, group: Group, seed: int) -> list[Chart]:
    runs = {name: _read_run(folder, sweep, point, seed) for name, point in group.points.items()}
    charts = [latency_chart(runs), cold_share_chart(runs)]
    return [replace(chart, caption=f"{chart.caption} This is seed {seed}.") for chart in charts]


def _read_run(folder: Path, sweep: Sweep, point: SweepPoint, seed: int) -> SavedRun:
    pattern = f"{sweep.points_that_ran.index(point) + 1}-*seed{seed}"
    run_folder = min(folder.glob(pattern), default=None)
    if run_folder is None:
        raise BadInputError(f"the run folder {pattern} is missing")
    return read_run(run_folder)
