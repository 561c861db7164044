"""Reads the folder of a run, a comparison or a check, and picks the runs that its report draws."""

from pathlib import Path

from msgspec.structs import replace

from testbed.experiments.check.run import Check
from testbed.experiments.compare import Comparison
from testbed.report.saved.labels import Labels
from testbed.report.saved.requests import RESTORE_ADVICE
from testbed.report.saved.run import SavedRun, read_run
from testbed.results.folder import (
    CHECK_FILE,
    COMPARISON_FILE,
    RUN_FILE,
    no_result_error,
    read_document,
)
from testbed.results.summary import Summary
from testbed.util.errors import BadInputError
from testbed.util.text import printable

SavedResult = Summary | Comparison  # A `Check` is a kind of `Comparison`.
RESULT_TYPE_BY_FILE: dict[str, type[SavedResult]] = {
    RUN_FILE: Summary,
    CHECK_FILE: Check,
    COMPARISON_FILE: Comparison,
}
# Repeats that share a seed are numbered in their folders' names, and the first ends in "-1".
FIRST_REPEAT_SUFFIXES = ("", "-1")


def read_result(folder: Path) -> SavedResult:
    for file_name, result_type in RESULT_TYPE_BY_FILE.items():
        if (folder / file_name).exists():
            result = read_document(folder / file_name, result_type)
            _check_is_whole(folder / file_name, result)
            return result
    raise no_result_error(folder)


def _check_is_whole(path: Path, result: SavedResult) -> None:
    if isinstance(result, Summary):
        return
    if not result.policies or (result.seeds and not result.runs):
        raise BadInputError(f"{path} has lost its policies or its runs; {RESTORE_ADVICE}")


def labels_of(result: SavedResult) -> list[str]:
    if isinstance(result, Summary):
        return [result.policy]
    return [policy.policy for policy in result.policies]


def renamed(result: SavedResult, labels: Labels) -> SavedResult:
    if isinstance(result, Summary):
        return replace(result, policy=labels.of(result.policy))
    field = _label_field(result)
    return replace(
        result,
        policies=[replace(policy, policy=labels.of(policy.policy)) for policy in result.policies],
        runs=[replace(run, **{field: labels.of(getattr(run, field))}) for run in result.runs],
        warnings=[labels.in_sentence(warning) for warning in result.warnings],
    )


def read_runs_to_draw(folder: Path, result: SavedResult, labels: Labels) -> dict[str, SavedRun]:
    """The runs by the name to show, which has a number if it would not be unique."""
    run_folders = [folder] if isinstance(result, Summary) else _first_repeat(folder, result)
    runs: dict[str, SavedRun] = {}
    for run_folder in run_folders:
        run = read_run(run_folder)
        name = printable(labels.of(getattr(run.summary, _label_field(result))))
        if name in runs:
            name = f"{name} ({len(runs) + 1})"
        runs[name] = run
    return runs


def _label_field(result: SavedResult) -> str:
    """The field that tells a result's runs apart. A check of functions has a base and a head."""
    return "workload" if isinstance(result, Check) and result.sides else "policy"


def _first_repeat(folder: Path, comparison: Comparison) -> list[Path]:
    """The run folders of the first valid repeat, so that nobody picks a flattering one."""
    seeds = comparison.seeds or [run.seed for run in comparison.runs]
    if not seeds:
        return []
    run_folders = []
    for position in range(1, len(comparison.policies) + 1):
        for suffix in FIRST_REPEAT_SUFFIXES:
            run_files = sorted(folder.glob(f"{position}-*-seed{seeds[0]}{suffix}/{RUN_FILE}"))
            if run_files:
                run_folders.append(run_files[0].parent)
    return run_folders
