"""What handling an event gives rise to, collected until the event is done."""

from collections.abc import Callable
from dataclasses import dataclass, field

from testbed.core.alarms import Alarms
from testbed.core.commands import Command
from testbed.core.model import Container, Engine, Invoker, OrderedSet, Queue, Request, StemCell
from testbed.core.records import Record


@dataclass(slots=True)
class Effects:
    record: Callable[[Record], None]
    commands: list[Command] = field(default_factory=list)
    alarms: Alarms[Container | Request | Queue | StemCell | Invoker | Callable[[], None]] = field(
        default_factory=Alarms
    )
    # Only what these name is looked at again, so the work does not grow with the cluster.
    changed_queues: OrderedSet[Queue] = field(default_factory=dict)
    roomier_invokers: OrderedSet[Invoker] = field(default_factory=dict)
    changed_invokers: OrderedSet[Invoker] = field(default_factory=dict)  # for their stem cells
    changed_engines: OrderedSet[Engine] = field(default_factory=dict)
