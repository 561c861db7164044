"""A scheduler and an invoker that speak the same version of the link must agree on its tags."""

from typing import get_args

from testbed.api.link.channel import VERSION
from testbed.api.link.messages import ToInvoker, ToScheduler

TAGS_TO_INVOKER = {
    "Adopted",
    "Build",
    "Call",
    "CodePiece",
    "Create",
    "CreateStemCell",
    "EndEpoch",
    "ForgetCall",
    "Install",
    "KillContainer",
    "LaunchTrial",
    "Pause",
    "Ping",
    "Remove",
    "Resume",
    "SendInventory",
    "SlowEngine",
    "Tunnel",
    "TurnedAway",
    "Uninstall",
}
TAGS_TO_SCHEDULER = {
    "Built",
    "ContainerFailed",
    "ContainerGone",
    "ContainerReady",
    "ContainerStarted",
    "Heartbeat",
    "Hello",
    "Inventory",
    "Lag",
    "Printed",
    "Reply",
    "Tunnel",
}


def tags_of(union):
    return {message_type.__struct_config__.tag for message_type in get_args(union)}


def test_renaming_a_class_does_not_change_version_4():
    assert VERSION == 4
    assert tags_of(ToInvoker) == TAGS_TO_INVOKER
    assert tags_of(ToScheduler) == TAGS_TO_SCHEDULER
