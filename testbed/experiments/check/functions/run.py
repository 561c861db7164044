"""Runs the base and the head in turns until the verdict is settled, and saves the result."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import asdict

from testbed.experiments.check.findings import FunctionFinding, Verdict
from testbed.experiments.check.functions.cold_starts import (
    judge_on_more_cold_starts,
    lacks_cold_starts,
)
from testbed.experiments.check.functions.judge import Repeat, judge_functions
from testbed.experiments.check.functions.plan import BASE, HEAD, FunctionCheckPlan
from testbed.experiments.check.functions.samples import read_samples
from testbed.experiments.check.judge import judge_expectations, judge_metrics
from testbed.experiments.check.run import Check
from testbed.experiments.compare import Runs, complete_repeats, running_order, tabulate
from testbed.experiments.live import LiveRunner
from testbed.experiments.progress import Progress
from testbed.experiments.runner import Runner, run_until_stopped
from testbed.results.emulation import FELL_BEHIND_PLATFORM
from testbed.results.folder import CHECK_FILE, as_json, save_files, saving_in
from testbed.results.summary import FELL_BEHIND, Summary
from testbed.util.text import plural
from testbed.workload.run_plan import plan_checked_run

SIDES = (BASE, HEAD)
# A stall of a shared CI machine should not decide a check, but a load that is too heavy must.
MAX_DISCARDED_RUNS = 3


def run_function_check(
    plan: FunctionCheckPlan, runner: Runner, folder: Path, progress: Progress
) -> Check:
    evidence = _Evidence(plan, runner, folder, progress)
    evidence.add_repeats(plan.min_repeats)
    while True:
        # Cold starts alone are much cheaper than whole runs, so they come first.
        evidence.add_cold_starts()
        check = evidence.judge()
        if not (evidence.can_add_repeat and _needs_another_repeat(check)):
            break
        progress.announce(f"Not settled after {len(check.seeds)} repeats; adding one")
        evidence.add_repeats(1)
    save_files(folder, {CHECK_FILE: as_json(check)})
    return check


def _needs_another_repeat(check: Check) -> bool:
    if not check.valid or check.verdict is not Verdict.INCONCLUSIVE:
        return False
    verdicts = [finding.verdict for finding in check.functions if not finding.measured_alone]
    verdicts += [finding.verdict for finding in check.figures]
    return Verdict.INCONCLUSIVE in verdicts


def _verdict_of(check: Check) -> Verdict:
    verdicts = [finding.verdict for finding in check.functions if finding.verdict]
    verdicts += [finding.verdict for finding in check.figures]
    verdicts += [finding.verdict for finding in check.expect]
    # An invalid run may be the head's doing, so the valid runs alone cannot pass it.
    if not check.valid or not verdicts:
        verdicts.append(Verdict.INCONCLUSIVE)
    return Verdict.worst(verdicts)


def _was_only_late(run: Summary) -> bool:
    causes = (FELL_BEHIND, FELL_BEHIND_PLATFORM)
    return not run.valid and all(problem.startswith(causes) for problem in run.problems)


class _Evidence:
    """Holds the runs so far, what they measured, and the findings from extra cold starts."""

    def __init__(
        self, plan: FunctionCheckPlan, runner: Runner, folder: Path, progress: Progress
    ) -> None:
        self._plan = plan
        self._runner = runner
        self._folder = folder
        self._progress = progress
        self._count = 0
        self._discarded = 0
        self._runs: Runs = {}
        self._samples: dict[int, Repeat] = {}  # by repeat
        self._measured_alone: dict[tuple[str, str], FunctionFinding] = {}  # by function and figure
        self._was_interrupted = False

    @property
    def can_add_repeat(self) -> bool:
        return self._count < len(self._plan.seeds)

    def add_repeats(self, count: int) -> None:
        done = self._count * len(SIDES)
        self._count += count
        order = list(running_order(self._count, len(SIDES)))[done:]
        while order and self._run(order):
            order = self._discard_late_runs()

    def _run(self, order: Sequence[tuple[int, int]]) -> bool:
        """Make these runs, each given by its repeat and its side. Return whether all were made."""
        jobs = []
        for repeat, side in order:
            workload = self._plan.workloads[side]
            run = plan_checked_run(workload, workload.file.policy, self._plan.seeds[repeat])
            jobs.append((run, self._folder_of(repeat, side)))
        summaries = run_until_stopped(self._runner, jobs, self._progress)
        self._runs.update(zip(order, summaries, strict=False))
        return len(summaries) == len(jobs) and not summaries[-1].rules_out_more_runs

    def _discard_late_runs(self) -> list[tuple[int, int]]:
        """Set aside the runs whose only problem is that the machine fell behind, to rerun them."""
        late = [key for key, run in self._runs.items() if _was_only_late(run)]
        late = late[: MAX_DISCARDED_RUNS - self._discarded]
        for key in late:
            self._discarded += 1
            del self._runs[key]
            with saving_in(self._folder):
                self._folder_of(*key).rename(self._folder / f"discarded-{self._discarded}")
        return late

    def add_cold_starts(self) -> None:
        runner = self._runner
        check = self.judge()
        unsettled = [
            finding for finding in check.functions if lacks_cold_starts(self._plan, finding)
        ]
        if not (unsettled and check.valid and isinstance(runner, LiveRunner)):
            return
        try:
            settled = judge_on_more_cold_starts(self._plan, unsettled, runner.setup, self._progress)
        except KeyboardInterrupt:
            self._was_interrupted = True
            return
        self._measured_alone |= {(finding.function, finding.figure): finding for finding in settled}

    def judge(self) -> Check:
        plan = self._plan
        valid_repeats = complete_repeats(self._runs, self._count, len(SIDES))
        for repeat in sorted(valid_repeats.keys() - self._samples.keys()):
            base, head = (read_samples(self._folder_of(repeat, side)) for side in range(len(SIDES)))
            self._samples[repeat] = (base, head)
        base_runs = [base for base, _ in valid_repeats.values()]
        head_runs = [head for _, head in valid_repeats.values()]

        seeds = plan.seeds[: self._count]
        comparison = tabulate(plan.head, self._runner.engine.kind, SIDES, seeds, self._runs)
        comparison.workload = plan.name
        comparison.valid &= not self._was_interrupted
        comparison.warnings = list(plan.warnings)
        if self._discarded:
            runs = plural(self._discarded, "run")
            comparison.warnings.append(f"This machine fell behind in {runs}, each then made again.")
        check = Check(
            **asdict(comparison),
            verdict=Verdict.INCONCLUSIVE,
            repeats_needed=None,
            figures=judge_metrics(plan.tolerances.of_whole_run, base_runs, head_runs),
            expect=judge_expectations(plan.head.file.expect, head_runs),
            baseline_folder=None,
            sides=plan.sides,
            functions=[
                self._measured_alone.get((finding.function, finding.figure), finding)
                for finding in judge_functions(plan, list(self._samples.values()))
            ],
        )
        check.verdict = _verdict_of(check)
        return check

    def _folder_of(self, repeat: int, side: int) -> Path:
        return self._folder / f"{side + 1}-{SIDES[side]}-seed{self._plan.seeds[repeat]}"
