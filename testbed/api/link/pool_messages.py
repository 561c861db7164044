"""The messages between the container pool and its clients: the scheduler and the invokers.

A client numbers its own reservations and runtimes.
"""

from testbed.api.link.messages import Message
from testbed.functions.package import ContainerSpec


class Hello(Message):
    token: str


# From the scheduler


class Reserve(Message):
    """Builds an image, and keeps enough containers to hold this many runtimes."""

    reservation: int
    spec: ContainerSpec
    runtimes: int
    only_grows: bool = False  # An earlier, larger reservation stands.


class Release(Message):
    """Removes these containers as soon as they are free."""

    spec: ContainerSpec


# To the scheduler


class Reserved(Message):
    reservation: int
    build_error: str | None


class Usage(Message):
    """Sent whenever one of its counts changes."""

    containers: int = 0
    starting: int = 0
    misses: int = 0  # how many runtimes have had to wait for a real launch


# From an invoker


class Start(Message):
    runtime: int
    spec: ContainerSpec


class Input(Message):
    runtime: int
    data: bytes


class Signal(Message):
    runtime: int
    number: int


# To an invoker


class Started(Message):
    runtime: int
    container_id: str


class StartFailed(Message):
    runtime: int
    reason: str


class Output(Message):
    runtime: int
    data: bytes
    is_log: bool = False


class Exited(Message):
    """The runtime, its children and its files are gone."""

    runtime: int
    status: int
    out_of_memory: bool = False


ToPool = Hello | Reserve | Release | Start | Input | Signal
PoolToScheduler = Reserved | Usage
PoolToInvoker = Started | StartFailed | Output | Exited
