"""Writes a sweep's report.html."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from testbed.experiments.sweep import Sweep
from testbed.observability import pages
from testbed.report.sweep import text
from testbed.report.sweep.build import SweepData
from testbed.report.text.numbers import TextTable
from testbed.report.text.run_text import Remark
from testbed.results.folder import REPORT_FILE, save_files
from testbed.util.text import format_list, printable


class PolicySection(NamedTuple):
    policy: str
    tables: list[TextTable]
    answers: list[str]


def write_sweep_report(data: SweepData) -> Path:
    sweep = data.sweep
    sections = [
        PolicySection(
            passing.policy, text.tables(sweep, passing.policy), list(text.answers(sweep, passing))
        )
        for passing in sweep.ranges
    ]
    remarks = [Remark(problem, "bad") for problem in text.problems(sweep)]
    remarks += [Remark(warning) for warning in [*text.refusals(sweep), *sweep.warnings]]
    page = pages.render(
        "sweep.html",
        title=text.title(sweep, format_list(section.policy for section in sections)),
        verdict=_verdict(sweep, sections),
        sections=sections,
        remarks=remarks,
        notes=[*text.notes(sweep), *data.notes],
        data={"charts": data.charts},
    )
    save_files(data.folder, {REPORT_FILE: printable(page).encode()})
    return data.folder / REPORT_FILE


def _answers_by_policy(sections: list[PolicySection]) -> str:
    """Policies that have the same answer share a sentence."""
    policies_by_answer = defaultdict[str, list[str]](list)
    for section in sections:
        policies_by_answer[section.answers[0]].append(section.policy)
    return " ".join(
        f"Under {format_list(policies)}: {answer}"
        for answer, policies in policies_by_answer.items()
    )


def _verdict(sweep: Sweep, sections: list[PolicySection]) -> Remark:
    if len(sections) == 1:
        answer = sections[0].answers[0]
    else:
        answer = text.overall_answer(sweep) or _answers_by_policy(sections)
    if not sweep.valid:
        return Remark(f"{answer} Some values have no valid result.", "bad")
    return Remark(answer, "good" if any(passing.met for passing in sweep.ranges) else "bad")
