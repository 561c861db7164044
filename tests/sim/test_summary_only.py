"""A summary-only run computes its metrics without rows, and must get the same ones."""

import pytest
from msgspec.structs import replace

from testbed.experiments import simulated
from testbed.workload.loader import read_workload
from testbed.workload.run_plan import plan_run
from tests.support.simulating import PLAIN_COSTS

WORKLOAD = """
cluster: {{invokers: 2, memory: 1Gi}}
functions:
  - {{name: a, memory: 128Mi, init: 50ms, run: 30ms, {a}}}
  - {{name: b, memory: 128Mi, run: 3ms, compute: 2ms}}
load:
  - {{function: a, pattern: poisson, rate: 50, duration: 15s}}
  - {{function: b, pattern: poisson, rate: 50, duration: 15s}}
{more}
"""


@pytest.mark.parametrize(
    ("a", "more", "needs_rows"),
    [
        ("", "", False),
        ("", "warmup: 12s\nprices: {request: 0.001, busy_gib_s: 0.01}", False),
        ("timeout: 10ms", "warmup: 1s", False),
        ("every: 1s", "", False),
        ("calls: [{function: b}]", "", True),
    ],
)
def test_the_summary_is_a_full_runs(tmp_path, workload_file, monkeypatch, a, more, needs_rows):
    run = plan_run(read_workload(workload_file(WORKLOAD.format(a=a, more=more))), "cas", 1)
    full = simulated.simulate(run, tmp_path / "full", PLAIN_COSTS)
    if not needs_rows:
        monkeypatch.delattr(simulated, "answered_row")
    bare = simulated.simulate(run, tmp_path / "bare", PLAIN_COSTS, summary_only=True)
    assert full.requests.ok > 0
    assert replace(bare, provenance=full.provenance) == full
