"""Whether a short live check gives the right verdict, on an emulated cluster."""

import time
from collections import Counter
from collections.abc import Iterator
from statistics import median

from benchmarks.commands import describe_validity, run_testbed
from benchmarks.page import Section, table
from testbed.experiments.check.findings import Verdict
from testbed.experiments.check.run import Check
from testbed.report.text.numbers import format_percent_change
from testbed.results.folder import CHECK_FILE, choose_folder, read_document

CHECKS = 5
REPEATS = 4
BASELINE = "cas"
CANDIDATES = (BASELINE, "cas:take_released=false")
METHOD = f"""
    Each row is {CHECKS} runs of `testbed check brief --baseline {BASELINE} --repeats {REPEATS}`,
    each on other seeds, with the default tolerances. `brief` was chosen in the simulator, as a load
    on which repeats agree closely and the second candidate has about 40% more cold starts.
"""


def measure() -> Iterator[str]:
    folder = choose_folder(None, "live-check")
    rows = []
    runs = []
    for position, candidate in enumerate(CANDIDATES):
        checks = []
        durations_s = []
        for number in range(CHECKS):
            out = folder / f"{position}-{number}"
            sides = [f"--baseline={BASELINE}", f"--candidate={candidate}"]
            seeds = [f"--repeats={REPEATS}", f"--seed={101 + number * REPEATS}"]
            began = time.monotonic()
            run_testbed("check", "brief", *sides, *seeds, f"--out={out}", check=False)
            durations_s.append(time.monotonic() - began)
            checks.append(read_document(out / CHECK_FILE, Check))
        runs += [run for check in checks for run in check.runs]
        verdicts = Counter(check.verdict for check in checks)
        ratios = [check.policies[-1].ratios.get("cold_starts") for check in checks]
        change = format_percent_change(median(ratio.ratio for ratio in ratios if ratio))
        counts = [str(verdicts[verdict]) for verdict in Verdict]
        rows.append([f"`{candidate}`", change, *counts, f"{max(durations_s):.0f}"])
    verdict_headers = [verdict.capitalize() for verdict in Verdict]
    yield table(["Candidate", "Cold starts", *verdict_headers, "Longest (s)"], rows)
    yield describe_validity(runs)


SECTION = Section("live-check", "Live verdicts", METHOD, "emulated", minutes=15, measure=measure)
