"""The core's output: what it asks its shell to do."""

from msgspec import Struct

from testbed.scheduling.core.records import MoveRecord, RequestRecord
from testbed.scheduling.core.specs import PoolKey


class Command(Struct, tag=True, array_like=True):
    """Commands are tagged, so that the shell can send them to an invoker as they are."""


class ContainerCommand(Command):
    """An invoker carries out the commands for one container in the order given."""

    invoker: str
    container: str


class Create(ContainerCommand):
    function: str
    stem_cell: str | None = None  # if given, that stem cell becomes the container
    is_provisioned: bool = False  # The invoker remembers this for a restarted scheduler.


class CreateStemCell(ContainerCommand):
    pool_key: PoolKey


class Run(ContainerCommand):
    request: str


class Pause(ContainerCommand):
    pass


class Resume(ContainerCommand):
    pass


class Remove(ContainerCommand):
    pass


class Answer(Command):
    """Reply to the request's caller."""

    record: RequestRecord


class ReportMoves(Command):
    """The answer to `RebalanceAsked`."""

    moves: list[MoveRecord]


class SetTimer(Command):
    """Send `TimerFired` at this time. There is one timer, so this replaces the last."""

    at: float
