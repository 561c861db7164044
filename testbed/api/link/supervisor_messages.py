"""What a supervisor tells each scheduler that it starts, and what the scheduler reports back."""

from typing import Generic, TypeVar

from msgspec import Struct

SettingsT = TypeVar("SettingsT")


class SchedulerStart(Struct, Generic[SettingsT]):
    """What the scheduler's process reads from its standard input."""

    settings: SettingsT
    supervisor_fd: int  # its end of the link, on which it sends the messages below
    last_exit_reason: str  # how the scheduler before it ended, if this supervisor started one


class Message(Struct, tag=True, array_like=True):
    pass


class Serving(Message):
    """The scheduler has read its state, and answers callers."""


class InvokerJoined(Message):
    name: str


class InvokersAbsent(Message):
    """The local invokers that are away at this tick, other than because of an injected fault."""

    names: list[str]


class SignalInvoker(Message):
    """An injected fault."""

    name: str
    number: int


class StayDown(Message):
    """An injected fault is about to kill the scheduler, and the next must wait this long."""

    seconds: float


ToSupervisor = Serving | InvokerJoined | InvokersAbsent | SignalInvoker | StayDown
