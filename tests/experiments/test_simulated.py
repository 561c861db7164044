"""Several simulations at once, in worker processes."""

import os
import signal
import subprocess
from concurrent.futures import BrokenExecutor
from contextlib import suppress

import psutil
import pytest
from joblib import cpu_count

from testbed.experiments.process_pool import starmap_in_processes
from testbed.experiments.progress import NoProgress
from testbed.experiments.simulated import SimRunner
from testbed.util.errors import UnavailableError
from testbed.workload.loader import read_workload
from testbed.workload.run_plan import plan_run
from testbed.workload.schedule import draw_schedule
from tests.support.driver import alive, eventually
from tests.support.simulating import PLAIN_COSTS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("every_core")]

# A run of this workload takes minutes, so a test can act while the workers are busy.
LONG_WORKLOAD = """
functions: [{name: f, run: 1ms}]
load: [{function: f, pattern: poisson, rate: 100, duration: 24h}]
"""


class RecordedProgress(NoProgress):
    def __init__(self):
        self.reports = []

    def reached(self, done):
        self.reports.append(done)


def test_summaries_come_in_the_order_of_the_jobs(tmp_path):
    names = ["bursty", "quick", "demo"]  # The first takes the longest.
    jobs = [(plan_run(read_workload(name), "cas", 1), tmp_path / name) for name in names]
    progress = RecordedProgress()
    summaries = list(SimRunner(PLAIN_COSTS).run_all(jobs, progress))
    assert [summary.workload for summary in summaries] == names
    assert progress.reports[-1] == sum(len(draw_schedule(run.workload, 1)) for run, _ in jobs)


def test_an_error_in_a_worker_is_raised_in_the_caller(tmp_path):
    (tmp_path / "file").touch()
    run = plan_run(read_workload("quick"), "cas", 1)
    jobs = [(run, tmp_path / "good"), (run, tmp_path / "file" / "bad")]
    with pytest.raises(UnavailableError, match="cannot save the results"):
        list(SimRunner(PLAIN_COSTS).run_all(jobs, NoProgress()))


def test_the_death_of_a_worker_is_noticed(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)  # With one core, the calls would run here.
    with pytest.raises(BrokenExecutor):
        list(starmap_in_processes(os._exit, [[1], [1]]))


@pytest.fixture
def busy_comparison(cli, workload_file):
    """A `compare` in mid-simulation. Like a shell's job, it has its own process group."""
    arguments = ["compare", workload_file(LONG_WORKLOAD), "--sim", "--out", "out"]
    policies = ["--policy", "cas", "--policy", "fpc", "--repeats", "1"]
    with subprocess.Popen(
        [*cli.command, *arguments, *policies],
        cwd=cli.folder,
        env=cli.environment,
        text=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            workers = min(cpu_count(), 2)
            eventually(lambda: len(list(cli.folder.glob("out/*/requests.csv"))) == workers, 120)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_ctrl_c_stops_the_workers_and_saves_the_comparison(cli, busy_comparison):
    children = psutil.Process(busy_comparison.pid).children()
    os.killpg(busy_comparison.pid, signal.SIGINT)
    _, stderr = busy_comparison.communicate()
    assert busy_comparison.returncode == 3
    assert "it was interrupted" in stderr
    assert "Traceback" not in stderr
    assert (cli.folder / "out/compare.json").exists()
    eventually(lambda: not alive(children))


def test_workers_end_when_their_parent_is_killed(busy_comparison):
    children = psutil.Process(busy_comparison.pid).children()
    assert children
    busy_comparison.kill()
    eventually(lambda: not alive(children))
