"""A fault, as a workload file, the command and the HTTP API spell it."""

from collections.abc import Collection
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct, field

from testbed.util.errors import BadInputError, did_you_mean
from testbed.util.quantities import Duration


class Action(StrEnum):
    KILL = "kill"
    FREEZE = "freeze"
    CUT_OFF = "cut-off"
    RESTORE = "restore"
    KILL_CONTAINERS = "kill-containers"
    SLOW_ENGINE = "slow-engine"
    KILL_SCHEDULER = "kill-scheduler"


# These make a whole invoker unavailable.
OUTAGES = frozenset({Action.KILL, Action.FREEZE, Action.CUT_OFF})
# These are done with a signal, which only the process that started the invoker can send.
SIGNALS = frozenset({Action.KILL, Action.FREEZE})
# Callers wait for the scheduler, and the testbed's own clients give up after 30 s.
MAX_SCHEDULER_DOWNTIME = Duration.parse("20s")
# Every action but kill-scheduler also takes `invoker`.
KEYS_BY_ACTION = {
    Action.KILL: {"for"},
    Action.FREEZE: {"for"},
    Action.CUT_OFF: {"for"},
    Action.RESTORE: set(),
    Action.KILL_CONTAINERS: {"function", "count"},
    Action.SLOW_ENGINE: {"by", "for"},
    Action.KILL_SCHEDULER: {"for"},
}


class Fault(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    action: Action
    invoker: str | None = None  # None means every invoker.
    function: str | None = None
    count: Annotated[int, Meta(ge=1, le=10**9)] | None = None  # of containers to kill
    by: Duration | None = None  # the time that a slow engine adds to each operation
    lasts: Duration | None = field(name="for", default=None)

    def __post_init__(self) -> None:
        keys = {"function": self.function, "count": self.count, "by": self.by, "for": self.lasts}
        for key, value in keys.items():
            if value is not None and key not in KEYS_BY_ACTION[self.action]:
                raise ValueError(f"`{key}` does not apply to {self.action}")
        if self.action in OUTAGES and self.invoker is None:
            raise ValueError(f"{self.action} needs an invoker, such as invoker-0")
        if self.action is Action.SLOW_ENGINE and not self.by:
            raise ValueError("slow-engine needs `by`, the time to add to each operation: 1s")
        if self.action is Action.KILL_SCHEDULER:
            if self.invoker is not None:
                raise ValueError("kill-scheduler takes no invoker")
            if self.lasts is not None and self.lasts > MAX_SCHEDULER_DOWNTIME:
                raise ValueError(f"kill-scheduler can last at most {MAX_SCHEDULER_DOWNTIME}")

    def check(
        self, invokers: Collection[str], functions: Collection[str], local: Collection[str]
    ) -> None:
        """Refuses names that the testbed lacks. `local` are the invokers that it started itself."""
        if self.invoker is not None and self.invoker not in invokers:
            raise BadInputError(did_you_mean("invoker", self.invoker, invokers))
        if self.function is not None and self.function not in functions:
            raise BadInputError(did_you_mean("function", self.function, functions))
        if self.action in SIGNALS and self.invoker not in local:
            raise BadInputError(
                f"cannot {self.action} {self.invoker}, which `up` did not start; try cut-off"
            )

    def supersedes(self, earlier: "Fault") -> bool:
        """An invoker has at most one outage and one slow-engine fault at a time.

        Every fault ends with the scheduler that injected it.
        """
        if self.action is Action.KILL_SCHEDULER:
            return True
        if self.action is Action.RESTORE:
            return self.invoker in (None, earlier.invoker)
        is_same_kind = self.action is earlier.action or {self.action, earlier.action} <= OUTAGES
        return is_same_kind and self.invoker == earlier.invoker

    def __str__(self) -> str:
        """For example, `kill invoker-0 for 5s` or `kill-containers 2 of f on invoker-1`."""
        acts_on_invoker = self.action in OUTAGES or self.action is Action.RESTORE
        words = [str(self.action)]
        if self.count is not None:
            words.append(str(self.count))
        if self.function is not None:
            words.append(f"of {self.function}")
        if self.invoker is not None:
            words.append(self.invoker if acts_on_invoker else f"on {self.invoker}")
        if self.by is not None:
            words.append(f"by {self.by}")
        if self.lasts is not None:
            words.append(f"for {self.lasts}")
        return " ".join(words)
