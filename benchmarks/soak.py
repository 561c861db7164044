"""A full `testbed soak`."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from tempfile import mkdtemp

from benchmarks.page import Section, table
from testbed.experiments.soak.plan import ROUNDS
from testbed.util.errors import UnavailableError

METHOD = "This is one [soak](faults.md#soak), of 30 minutes, with the default seed."


def measure() -> Iterator[str]:
    folder = mkdtemp(prefix="soak-")
    command = [sys.executable, "-m", "testbed", "soak", "--duration", "30m", "--json"]
    output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout
    if not output:
        raise UnavailableError(f"the soak gave no result; its rounds are in {folder}")
    soak = json.loads(output)
    if soak["passes"]:
        shutil.rmtree(folder)
    else:
        print(f"The soak failed; its rounds are in {folder}", file=sys.stderr)
    rows = []
    for promise in soak["promises"]:
        warning = "" if promise["kept"] else "**Broken.** "
        rows.append([promise["title"], warning + promise["finding"]])
    yield table(["Guarantee", "Observed"], rows, text_columns=2)

    rounds = [f"Round {number}" for number in range(1, ROUNDS + 1)]
    memory_rows = [
        [process, *(f"{usage['memory'] / 2**20:.1f}" for usage in by_round)]
        for process, by_round in soak["usage"].items()
        if len(by_round) == ROUNDS
    ]
    yield table(["Memory after a round (MiB)", *rounds], memory_rows)
    yield "The scheduler is one process for the first three rounds, and the last round kills it."


SECTION = Section("soak", "Under faults", METHOD, "real", minutes=33, measure=measure)
