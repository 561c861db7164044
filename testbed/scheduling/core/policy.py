"""What the core asks a policy, and the shapes of its answers. `testbed.policy` publishes these."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from inspect import iscoroutinefunction, isgeneratorfunction
from math import inf
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

from msgspec import Struct

from testbed.scheduling.core.model import (
    Cluster,
    Container,
    Function,
    Invoker,
    Launch,
    Plan,
    Queue,
    Request,
)
from testbed.scheduling.core.records import Record

__all__ = [
    "Action",
    "Binding",
    "KeepFor",
    "Keeper",
    "Launch",
    "Plan",
    "Policy",
    "Prewarm",
    "Rescale",
    "Route",
]

MIN_TICK_S = 0.001


class Route(Struct):
    """A decision to put a request in its function's queue on an invoker."""

    invoker: Invoker
    reason: str = ""


class Rescale(Struct):
    """An action: ask `scale` again for the function's queues.

    Under a policy with no `route`, this opens the function's queue if it has none yet.
    """

    function: Function


class Prewarm(Struct):
    """An action: launch one container in free memory. It never evicts, and may find no room.

    `scale` neither cancels the container nor removes it as surplus before its first call.
    """

    function: Function
    invoker: Invoker | None = None  # None leaves the choice to the core
    reason: str = ""


class KeepFor(Struct):
    """An action: have an idle or paused container expire this long from now.

    A function's own keep-alive still wins.
    """

    container: Container
    seconds: float


Action: TypeAlias = Rescale | Prewarm | KeepFor


class Binding(Enum):
    """When a waiting request is tied to one container."""

    EARLY = auto()  # a request waits for the container that was launched for it
    EARLY_OR_RELEASED = auto()  # like EARLY, but until that launch it takes any that comes free
    LATE = auto()  # a request takes the first of its queue's containers to come free


def one_per_request(queue: Queue, cluster: Cluster) -> int:
    """A slot for each request that waits or runs."""
    return queue.needed


@runtime_checkable
class Keeper(Protocol):
    """Decides how long idle containers are kept, and which are evicted first."""

    def eviction_order(self, invoker: Invoker) -> Iterable[Container]:
        """The invoker's available containers, the first to go first."""

    def keep_for_s(self, container: Container) -> float:
        """How long a container that has just become idle may stay unused."""


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """A scheduling policy, as a set of parts that can each be replaced."""

    route: Callable[[Function, Cluster], Route] | None
    """Which invoker's queue does a request join? None gives each function one queue for all."""

    bind: Binding
    """Does a request wait for its own container, or take the first to come free?"""

    scale: Callable[[Queue, Cluster], int]
    """How many containers should this queue have now? Asked whenever the queue changes."""

    place: Callable[[Sequence[Queue], Cluster], Plan]
    """Given the queues that lack containers, what is launched next?

    They come by priority and then by longest wait. Of each invoker's queues, only the first is
    given. The core carries out each launch that breaks no constraint, and asks again until
    nothing is launched.
    """

    keep: Keeper
    """How long do idle containers stay, and in which order are they evicted?"""

    observers: Sequence[Callable[[Record], None]] = ()
    """Each observer sees every record as it is made."""

    rescale_at: Callable[[Queue, Cluster], float] | None = None
    """When should `scale` be asked again, though nothing changes? Infinity for never."""

    shrinks: bool = False
    """Are containers beyond what `scale` asks for removed, as soon as they are free?"""

    urgency: Callable[[Container, Cluster], float] | None = None
    """Which of the launches that wait for an engine is next? The highest, and then the oldest."""

    profile: Mapping[str, object] | None = None
    """Settings for the default placement profile, if the policy uses `cluster.best_launch`."""

    throttle: Callable[[Function, Cluster], str | None] | None = None
    """Why is the call that has just arrived refused? None lets it in."""

    counts_slots: bool = False
    """Do `route` and `scale` know that a container may run several calls?

    If not, the core fills free slots before it asks `route`, and launches fewer containers than a
    `scale` that counts requests asks for.
    """

    on_arrival: Callable[[Request, Cluster], Iterable[Action] | None] | None = None
    """What should be done, now that this call has arrived?

    It is asked before the call is routed, and the actions follow the call's own launch.
    """

    on_tick: Callable[[Cluster], Iterable[Action] | None] | None = None
    """What should be done now? Asked every `tick_s`, from when the first invoker joins."""

    tick_s: float = 1.0

    removal_reason: Callable[[Container, Cluster], str] | None = None
    """Why does the policy let this container go? Asked just before, for `testbed explain`."""

    def __post_init__(self) -> None:
        if not isinstance(self.bind, Binding):
            raise TypeError(f"bind must be a Binding, such as Binding.LATE, not {self.bind!r}")
        if not isinstance(self.keep, Keeper):
            raise TypeError("keep must have the methods eviction_order and keep_for_s")
        if not isinstance(self.observers, Sequence):
            raise TypeError("observers must be a list")
        if not (isinstance(self.tick_s, int | float) and MIN_TICK_S <= self.tick_s < inf):
            raise ValueError(f"tick_s must be seconds, from {MIN_TICK_S} up, not {self.tick_s!r}")
        optional_parts = (
            self.route,
            self.rescale_at,
            self.urgency,
            self.throttle,
            self.on_arrival,
            self.on_tick,
            self.removal_reason,
        )
        optional = [part for part in optional_parts if part is not None]
        for part in (self.scale, self.place, *optional, *self.observers):
            if not callable(part):
                raise TypeError(f"a part must be a function, not {part!r}")
        for observer in self.observers:
            # Calling one of these would not run its body, and no answer would show that.
            if iscoroutinefunction(observer) or isgeneratorfunction(observer):
                raise TypeError("an observer must be a plain function, without `async` or `yield`")

    def replace(self, **parts: Any) -> Self:
        """A policy with these parts, and the rest as they are.

        A new `route` or `scale` is taken not to count slots, unless `counts_slots` is given too.
        """
        if "route" in parts or "scale" in parts:
            parts.setdefault("counts_slots", False)
        return dataclasses.replace(self, **parts)
