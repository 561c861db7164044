"""Any label gives a policy that serves a call, or our own error."""

from contextlib import suppress
from math import isfinite

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.scheduling.loading.catalog import choose_policy, make_policy
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES, find_source
from testbed.util.errors import BadInputError
from tests.scheduling.rig import Rig

NONSENSE = ["-1", "-1s", "nan", "nans", "inf", "1e400", "9" * 30, "9" * 30 + "s", "9" * 5000, ""]
SENSE = ["0", "1", "0.5", "true", "none", "0s", "2m", "1h", "lru", "histogram", "most-allocated"]
PARAMETERS = {name: list(find_source(name).parameters()) for name in BUILT_IN_POLICIES}
values = st.sampled_from(SENSE + NONSENSE) | st.text(max_size=6)

FILE_PARAMETERS = "count share on text anything idle size colour many path either call"
EVERY_TYPE = """
from enum import Enum
from pathlib import Path
from testbed.policy import Duration, Size, cas
Colour = Enum("Colour", {"RED": "red"})
def policy(
    count=1, share=0.5, on=True, text="", anything=None, idle: Duration = Duration(1),
    size: Size | None = None, colour: Colour = Colour.RED, many: list[int] = [],
    path: Path = Path(), either: int | Duration = 1, call=print,
):
    return cas()
"""


def settings_of(keys):
    key = st.sampled_from([*keys, "keep"]) | st.text(max_size=3)
    setting = st.builds("{}={}".format, key, values)
    return st.lists(setting, max_size=3).map(",".join)


@st.composite
def labels(draw):
    name = draw(st.sampled_from(list(PARAMETERS)))
    return f"{name}:{draw(settings_of(PARAMETERS[name]))}"


@pytest.mark.flow
@settings(max_examples=200)
@given(labels())
def test_a_built_in_policys_label_is_refused_or_works(label):
    try:
        choice = choose_policy(label)
    except BadInputError:
        return
    numbers = [value for value in choice.arguments.values() if isinstance(value, int | float)]
    assert all(isfinite(number) and number >= 0 for number in numbers)
    rig = Rig(choice.make())
    rig.arrive()
    rig.wait(1)
    assert rig.core.fault is None


@pytest.mark.parametrize("name", PARAMETERS)
def test_nonsense_is_refused_for_every_parameter(name):
    for parameter in PARAMETERS[name]:
        for value in NONSENSE:
            with pytest.raises(BadInputError, match=f"{parameter} cannot be"):
                make_policy(f"{name}:{parameter}={value}")


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*"~/:,=\0\ud800 ", "x" * 300, "cas", ".py"]), max_size=5))
def test_any_name_or_path_gives_a_policy_or_an_error(pieces):
    for label in ("".join(pieces), "".join(pieces) + ".py"):
        with suppress(BadInputError):
            assert make_policy(label).place


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("policy") / "mine.py"


@settings(max_examples=100)
@given(settings_of(FILE_PARAMETERS.split()))
def test_a_files_parameters_are_refused_or_read(file, text):
    file.write_text(EVERY_TYPE)
    with suppress(BadInputError):
        share = choose_policy(f"{file}:{text}").arguments["share"]
        assert share == share, "NaN would make every comparison false"


@settings(max_examples=50)
@given(st.binary(max_size=20) | st.sampled_from([b"policy = print", b"policy = int", b"exit()"]))
def test_a_file_that_holds_no_policy_is_refused(file, code):
    file.write_bytes(code)
    with pytest.raises(BadInputError):
        make_policy(str(file))


@pytest.mark.parametrize(
    ("label", "invokers", "noted"),
    [
        ("cas:spare_needed=false,needed_within=1s", 4, ["needed_within"]),
        ("cas:spare_needed=false", 4, []),
        ("cas:prefer_warm=false,take_released=false", 1, ["prefer_warm"]),
        ("adaptive:keep_alive=5s,prewarm=true,spares=true", 4, ["prewarm"]),
        ("adaptive:slow_calls=false", 4, ["slow_calls"]),
        ("kubernetes:percentage_of_nodes_to_score=5", 100, ["percentage_of_nodes_to_score"]),
        ("kubernetes:percentage_of_nodes_to_score=5", 101, []),
    ],
)
def test_a_parameter_that_can_have_no_effect_is_noted(label, invokers, noted):
    notes = choose_policy(label).notes(invokers)
    assert [note.partition(" has no effect: ")[0].split()[-1] for note in notes] == noted
