"""Any fault is refused with a message, or can be simulated to its end."""

from math import isfinite

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.faults.spec import KEYS_BY_ACTION, Action, Fault
from testbed.util.errors import BadInputError
from testbed.util.quantities import decode_quantity
from tests.support.simulating import simulated

NONSENSE = [-1, "-1s", float("nan"), "nans", float("inf"), 10**30, "9" * 30 + "s", "", [], True]
SENSE = {
    "invoker": ["invoker-0", "invoker-1"],
    "function": ["f"],
    "count": [1, 10**9],
    "by": ["1ms", "2s", "1h"],
    "for": ["0s", "1ms", "5s", "100h"],
}
WORKLOAD = """
cluster: {invokers: 2}
functions: [{name: f, run: 1s}]
load: [{trace: calls.csv}]
faults: %s
"""


def read(fields):
    fault = msgspec.convert(fields, Fault, dec_hook=decode_quantity)
    fault.check(SENSE["invoker"], SENSE["function"], local=SENSE["invoker"])
    return fault


@settings(max_examples=200)
@given(
    st.fixed_dictionaries(
        {"action": st.sampled_from([*Action, "reboot", None])},
        optional={key: st.sampled_from(good * 4 + NONSENSE) for key, good in SENSE.items()},
    )
)
def test_a_fault_is_refused_or_makes_sense(fields):
    try:
        fault = read(fields)
    except (msgspec.ValidationError, BadInputError):
        return
    assert all(fields[key] in SENSE[key] for key in fields.keys() - {"action"})
    assert fields.keys() <= {"action", "invoker", *KEYS_BY_ACTION[fault.action]}
    assert str(fault).startswith(fault.action)
    assert isfinite(fault.lasts or 0)


@st.composite
def timed_faults(draw):
    action = draw(st.sampled_from([each for each in Action if each is not Action.KILL_SCHEDULER]))
    fields = {"action": action, "at": draw(st.sampled_from(["0s", "100ms", "1s", "5s"]))}
    for key in ["invoker", *sorted(KEYS_BY_ACTION[action])]:
        if key in ("invoker", "by") or draw(st.booleans()):
            fields[key] = draw(st.sampled_from(SENSE[key]))
    return fields


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    (folder / "calls.csv").write_text("at_s,function\n0,f\n0,f\n2,f\n30,f\n")
    return folder


@settings(max_examples=30)
@given(st.lists(timed_faults(), min_size=1, max_size=4))
def test_under_any_faults_every_call_has_an_outcome(folder, faults):
    path = folder / "workload.yaml"
    path.write_text(WORKLOAD % msgspec.json.encode(faults).decode())
    summary, _ = simulated(folder, str(path))
    assert summary.requests.ok + summary.requests.failed == 4


def test_the_simulator_refuses_to_kill_a_scheduler(folder):
    path = folder / "workload.yaml"
    path.write_text(WORKLOAD % "[{action: kill-scheduler, at: 1s}]")
    with pytest.raises(BadInputError, match="no scheduler process to kill"):
        simulated(folder, str(path))
