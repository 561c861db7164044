"""A workload's saved copy, and its digest."""

import pickle

import pytest

from testbed.results.folder import save_files, save_workload
from testbed.results.metrics import METRIC_NAMES
from testbed.workload.loader import read_workload
from testbed.workload.locations import bundled_workloads
from testbed.workload.overrides import Overrides
from testbed.workload.saved_copy import copy_files, digest, has_digest
from testbed.workload.schedule import draw_schedule


@pytest.mark.parametrize("name", bundled_workloads())
def test_a_snapshot_repeats_the_workload(name, tmp_path):
    workload = read_workload(name, metric_names=METRIC_NAMES)
    save_files(tmp_path, copy_files(workload))
    copy = read_workload(str(tmp_path))
    assert draw_schedule(copy, 7) == draw_schedule(workload, 7)
    assert copy.packages == workload.packages
    assert copy.expect == workload.expect
    assert copy.name == workload.name
    assert digest(copy) == digest(workload)


def test_a_copy_keeps_modes_and_links_and_a_link_hashes_as_its_target(workload_file, tmp_path):
    path = workload_file("functions: [{name: f, code: f}]")
    code = tmp_path / "f"
    code.mkdir()
    for name in ("main.py", "other.py"):
        (code / name).write_text("def main(params): ...")
    with_two_files = digest(read_workload(path))
    (code / "other.py").unlink()
    (code / "other.py").symlink_to("main.py")
    (code / "main.py").chmod(0o755)
    workload = read_workload(path)
    assert digest(workload) == with_two_files

    save_workload(tmp_path / "run", workload)
    assert read_workload(str(tmp_path / "run")).packages == workload.packages


def test_the_digest_follows_the_load_and_not_the_policy():
    original = digest(read_workload("demo"))
    assert digest(read_workload("demo", Overrides(["policy=ch-p2c"]))) == original
    assert digest(read_workload("demo", Overrides(["load.0.rate=2"]))) != original


POISSON = (
    "{functions: [{name: f}], load: [{function: f, pattern: poisson, rate: 5, duration: 3s%s}]}"
)
DEFAULTS = """
functions: [{name: f, scheduling: {tolerations: [{key: a%s}]}}]
load:
  - {function: f, pattern: bursts, size: 1, every: 1s, duration: 1s%s}
  - {function: f, pattern: gangs, size: 1, every: 1s, duration: 1s%s}
pressure: {%s}
"""


def test_the_digest_is_the_same_in_another_process_and_with_defaults_spelt_out(workload_file):
    terse = read_workload(workload_file(DEFAULTS % ("", "", "", "")))
    defaults = (", operator: Equal", ", start: 0s, spread: 0ms", ", timeout: 1m", "hold: 5m")
    assert digest(read_workload(workload_file(DEFAULTS % defaults))) == digest(terse)
    assert digest(pickle.loads(pickle.dumps(terse))) == digest(terse)


# What the first release recorded for POISSON: alone, and in a parallel simulation or with `start`.
WITHOUT_START = "8164f14bf29893641e47433027ce3a997ca76345a1f7af232deb300cd7185497"
WITH_START = "ed3e277c9c7e407c9ce7fdd025d1dc448f2e76247b46cd12cd340f38d1ecca12"


@pytest.mark.parametrize("start", ["", ", start: 0s"])
@pytest.mark.parametrize("saved_digest", [WITHOUT_START, WITH_START])
def test_digests_that_older_runs_recorded_still_match(workload_file, start, saved_digest):
    assert has_digest(read_workload(workload_file(POISSON % start)), saved_digest)
    assert not has_digest(read_workload(workload_file(POISSON % ", start: 1s")), saved_digest)
