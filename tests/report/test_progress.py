"""Progress where standard error is not a terminal."""

import re

import pytest

from testbed.experiments.parallel_progress import split_progress
from testbed.report.terminal import progress as terminal
from testbed.report.terminal.progress import TerminalProgress, showing_activity
from tests.support.driver import eventually


def test_short_work_prints_only_its_first_line(capsys):
    with showing_activity("Reading"), TerminalProgress() as progress:
        progress.begin("Simulating", 5000, "requests")
        progress.reached(1200)
    assert capsys.readouterr().err == "Simulating: 5,000 requests\n"


@pytest.mark.parametrize(
    ("is_steady", "times"),
    [(True, [", 0:01:25 left", ", 0:01:10 left"]), (False, [" in 0:00:15", " in 0:00:30"])],
)
def test_long_work_prints_a_line_at_each_interval(capsys, monkeypatch, is_steady, times):
    now_s = 0
    monkeypatch.setattr("time.monotonic", lambda: now_s)
    monkeypatch.setattr("rich.console.monotonic", lambda: now_s)
    with TerminalProgress() as progress:
        progress.begin("Simulating", 5000, "requests", is_steady)
        for now_s in range(1, 40):
            progress.reached(50 * now_s)
    assert capsys.readouterr().err.splitlines()[1:] == [
        f"Simulating: 750/5,000 requests{times[0]}",
        f"Simulating: 1,500/5,000 requests{times[1]}",
    ]


def test_tasks_report_their_sum_before_any_has_ended(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "PLAIN_LINE_INTERVAL_S", 0)
    monkeypatch.setattr("testbed.experiments.parallel_progress.POLL_S", 0.01)
    with TerminalProgress() as progress:
        progress.begin("Simulating", 90, "requests")
        with split_progress(progress, 3) as (first, _, third):
            first.reached(5)
            first.reached(10)
            third.reached(7)
            eventually(lambda: "17/90 requests" in capsys.readouterr().err)


def test_long_reading_says_how_long_it_has_taken(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "PLAIN_LINE_INTERVAL_S", 0.01)
    with showing_activity("Reading big.yaml"):
        eventually(lambda: re.search(r"Reading big.yaml: [0-9:]+ so far", capsys.readouterr().err))
