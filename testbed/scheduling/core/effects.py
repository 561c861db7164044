"""What handling an event gives rise to, collected until the event is done."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from testbed.scheduling.core.commands import Command
from testbed.scheduling.core.deadlines import Deadlines
from testbed.scheduling.core.model import (
    Container,
    EngineState,
    Function,
    Invoker,
    OrderedSet,
    Queue,
    Request,
    StemCell,
)
from testbed.scheduling.core.records import Record

# `Core._timer_fired` says what a deadline means for each of these.
DeadlineKey = Container | StemCell | Request | Queue | Invoker | Callable[[], None]


@dataclass(slots=True)
class Effects:
    """The managers' shared outbox: output for the shell, and changes for the planner to look at.

    The planner starts from these changes, so its work grows with the pending queues and not with
    the number of invokers.
    """

    # For the shell.
    record: Callable[[Record], None]
    commands: list[Command] = field(default_factory=list)
    deadlines: Deadlines[DeadlineKey] = field(default_factory=Deadlines)

    # The queues to rescale.
    changed_queues: OrderedSet[Queue] = field(default_factory=dict)
    # The invokers where a pending queue may now find room.
    invokers_with_freed_memory: OrderedSet[Invoker] = field(default_factory=dict)
    # The invokers whose stem cells must be reconciled.
    invokers_to_reconcile: OrderedSet[Invoker] = field(default_factory=dict)
    # The provisioned functions that may lack a container.
    short_minimums: OrderedSet[Function] = field(default_factory=dict)
    # A container has become ready or has gone, so one of `short_minimums` may now find room.
    has_room_changed: bool = False
    # The requests in chains that have been answered, and whether the chains need a step.
    answered_in_chains: deque[Request] = field(default_factory=deque)
    have_chains_changed: bool = False
    # The engines that may be able to begin a launch.
    changed_engines: OrderedSet[EngineState] = field(default_factory=dict)
