"""A policy's file imports the files beside it."""

import shutil
import sys

import pytest

from testbed.scheduling.loading.catalog import choose_policy, make_policy
from testbed.util.errors import BadInputError
from testbed.workload.loader import read_workload
from tests.scheduling.rig import Rig
from tests.support.simulating import simulated

POLICY = """\
from testbed.policy import cas

def throttle(function, cluster):
    import helpers
    return helpers.answer()

def policy():
    return cas().replace(throttle=throttle)
"""


def write(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in ({"mine": POLICY} | files).items():
        (folder / f"{name}.py").write_text(text)
    return str(folder / "mine.py")


def refusal_of(policy):
    rig = Rig(policy)
    rig.arrive()
    return rig.answers["r1"].failure.message


def test_two_policies_have_their_own_helpers_as_they_were_when_loaded(tmp_path):
    first = make_policy(write(tmp_path / "a", helpers="answer = lambda: 'first'"))
    second = make_policy(write(tmp_path / "b", helpers="answer = lambda: 'second'"))
    write(tmp_path / "a", helpers="answer = lambda: 'edited'")
    assert [refusal_of(first), refusal_of(second)] == ["first", "second"]
    assert "helpers" not in sys.modules


def test_helpers_import_each_other_and_hide_no_standard_module(tmp_path):
    label = write(
        tmp_path,
        helpers="import math, words\ndef answer(): return words.Word(str(math.inf)).text",
        words="import dataclasses, helpers\n@dataclasses.dataclass\nclass Word:\n    text: 'str'",
        math="raise RuntimeError",
    )
    assert refusal_of(make_policy(label)) == "inf"


def test_the_digest_covers_the_files_that_are_imported_and_no_others(tmp_path):
    def digest(**files):
        return choose_policy(write(tmp_path, helpers="import deep", **files)).digest()

    assert digest(deep="a = 1") == digest(unused="") != digest(deep="a = 2")


def test_a_mistake_names_the_helpers_line(tmp_path):
    label = write(tmp_path, helpers="def answer():\n    return 1 / 0")
    assert "helpers.py:2: ZeroDivisionError" in refusal_of(make_policy(label))
    with pytest.raises(BadInputError, match=r"helpers\.py:2: SyntaxError"):
        make_policy(write(tmp_path, helpers="\ndef"))


def test_too_many_helpers_are_refused(tmp_path):
    chain = {f"step{number}": f"import step{number + 1}" for number in range(100)}
    with pytest.raises(BadInputError, match="imports over 100 files"):
        make_policy(write(tmp_path, helpers="import step0", **chain))


def test_a_saved_run_is_repeated_without_the_original_files(tmp_path):
    label = write(tmp_path / "src", helpers="from policy import answer", policy="def answer(): ...")
    first, first_rows = simulated(tmp_path, "quick", label)
    shutil.rmtree(tmp_path / "src")
    folder = next(tmp_path.glob("*/run.json")).parent
    saved_label = read_workload(str(folder)).file.policy
    again, rows_again = simulated(tmp_path, str(folder), saved_label)
    assert rows_again == first_rows
    assert again.provenance.policy_digest == first.provenance.policy_digest
