"""Labels of built-in policies: how they are found, and how their settings are parsed."""

import pytest

import testbed.policy
from testbed.scheduling.loading.catalog import choose_policy, make_policy
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES
from testbed.util.errors import BadInputError


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("ch_p2c", "did you mean 'ch-p2c'"),
        ("cas:prefer_warn=false", "did you mean 'prefer_warm'"),
        ("cas:prefer_warm=maybe", "prefer_warm cannot be 'maybe'"),
        ("cas:prefer_warm", "prefer_warm cannot be ''"),
        ("cas:keep_alive=30", "write 30s"),
        ("cas:keep=greedy", "did you mean 'greedy-dual'"),
        ("cas:keep=greedy-dual,keep_alive=5s", "leave out keep_alive"),
        ("cas:keep=histogram,keep_alive=soon", "keep_alive cannot be 'soon'"),
        ("knative:utilisation=0", "utilisation cannot be '0'"),
        ("adaptive:patience=30", "patience cannot be '30'"),
        ("cas:patience=2s", "unknown parameter 'patience'"),
        ("fpc:limit=0", "limit cannot be '0'"),
    ],
)
def test_a_bad_label_is_explained(label, message):
    with pytest.raises(BadInputError, match=message):
        make_policy(label)


def test_parameters_reach_the_policy():
    policy = make_policy("ch-p2c:threshold=none, keep_alive=2m")
    assert policy.keep.keep_alive_s == 120


def test_an_alias_is_accepted_and_recorded_beside_the_parameters_name():
    choice = choose_policy("adaptive:patience=5s")
    assert choice.source.has_parameter("patience")
    assert choice.formatted_arguments()["eviction_penalty"] == "5s"
    assert choice.formatted_arguments()["patience"] == "5s"


@pytest.mark.parametrize("factory", BUILT_IN_POLICIES.values())
def test_every_built_in_policy_is_exported_from_testbed_policy(factory):
    assert factory.__name__ in testbed.policy.__all__
    assert getattr(testbed.policy, factory.__name__) is factory
