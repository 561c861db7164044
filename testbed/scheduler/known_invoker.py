"""What the scheduler remembers of one invoker, in memory and on disk."""

from dataclasses import dataclass, field
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from testbed.api.link import messages
from testbed.api.status import EngineInfo, HostConditions
from testbed.scheduler.pressure import PRESSURE_KEYS, PressureTaints
from testbed.scheduling.core.specs import NodeAttributes


class Link(Protocol):
    """The connection to an invoker. `links.InvokerLink` implements it."""

    def send(self, message: Struct) -> None: ...

    def resume(self) -> None:
        """Accept the invoker's inventory, after which the link is like any other."""

    def end_epoch(self) -> None:
        """Have the invoker remove its containers, and close the link."""

    def cut(self) -> None:
        """Imitate a network partition: nothing passes either way, and the peer is not told."""

    def heal(self) -> None:
        """End the partition."""


@dataclass(slots=True)
class KnownInvoker:
    """What the scheduler remembers of an invoker, even after the core has dropped it as lost."""

    hello: messages.Hello
    conditions: HostConditions
    attributes: NodeAttributes  # those of its hello, with every later change
    pressure: PressureTaints | None
    link: Link | None = None  # None while it is lost
    is_awaited: bool = False  # The scheduler before this one had it, and it may still resume.
    installed: set[str] = field(default_factory=set)  # the functions whose code it has

    @property
    def is_live(self) -> bool:
        return self.link is not None or self.is_awaited


class StoredInvoker(Struct):
    """A `KnownInvoker` on disk. Its first fields are those of its hello."""

    pid: int
    memory: int
    engine: EngineInfo
    conditions: HostConditions
    declared_attributes: NodeAttributes
    epoch: str
    attributes: NodeAttributes
    is_live: bool


def to_stored(known: KnownInvoker) -> StoredInvoker:
    hello = known.hello
    return StoredInvoker(
        pid=hello.pid,
        memory=hello.memory,
        engine=hello.engine,
        conditions=known.conditions,
        declared_attributes=hello.attributes,
        epoch=hello.epoch,
        attributes=known.attributes,
        is_live=known.is_live,
    )


def from_stored(name: str, stored: StoredInvoker, pressure: PressureTaints | None) -> KnownInvoker:
    hello = messages.Hello(
        token="",
        name=name,
        pid=stored.pid,
        memory=stored.memory,
        engine=stored.engine,
        conditions=stored.conditions,
        attributes=stored.declared_attributes,
        epoch=stored.epoch,
    )
    attributes = stored.attributes
    if pressure is not None:  # Nothing would remove these taints. A new reading restores them.
        taints = [taint for taint in attributes.taints if taint.key not in PRESSURE_KEYS]
        attributes = replace(attributes, taints=taints)
    return KnownInvoker(hello, hello.conditions, attributes, pressure, is_awaited=stored.is_live)
