"""The kinds of event that call a function. The names are those of the Azure 2019 trace."""

from testbed.util.errors import BadInputError, did_you_mean

TIMER = "timer"
OTHERS = "others"
TRIGGERS = ("http", TIMER, "queue", "event", "storage", "orchestration", OTHERS)


def check_trigger(trigger: str) -> None:
    if trigger not in TRIGGERS:
        raise BadInputError(did_you_mean("trigger", trigger, TRIGGERS))
