"""What an invoker remembers of its containers and calls, for a scheduler that has restarted.

The ledger reads the commands and reports that pass, so it needs nothing from the containers.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from testbed.api.link import messages
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.specs import SurvivingContainer


@dataclass(slots=True)
class _Entry:
    """A function's container that has not failed, and is not being removed."""

    function: str
    revision: str
    is_provisioned: bool
    engine_id: str = ""
    ready_at: float | None = None
    is_paused: bool = False
    running: dict[str, float] = field(default_factory=dict)  # when each request began


@dataclass(slots=True)
class _KeptCall:
    container: str
    reply: messages.Reply | None = None


class Ledger:
    """Holds the live containers, and the calls whose replies a new scheduler may need."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._containers: dict[str, _Entry] = {}  # by name
        self._kept_calls: dict[str, _KeptCall] = {}  # by request

    # Commands

    def created(self, command: commands.Create, revision: str) -> None:
        entry = _Entry(command.function, revision, command.is_provisioned)
        self._containers[command.container] = entry

    def invoked(self, call: messages.Invoke) -> None:
        entry = self._containers.get(call.container)
        if entry is None:  # The container has failed, so the call will not reach it.
            return
        entry.running[call.request] = self._clock()
        if call.keeps_reply:
            self._kept_calls[call.request] = _KeptCall(call.container)

    def set_paused(self, container: str, is_paused: bool) -> None:
        if container in self._containers:
            self._containers[container].is_paused = is_paused

    def removed(self, container: str) -> None:
        self._containers.pop(container, None)

    def forget_call(self, container: str, request: str) -> None:
        kept = self._kept_calls.get(request)
        if kept is not None and kept.container == container:
            del self._kept_calls[request]

    # Reports

    def reported(self, report: messages.ToScheduler) -> None:
        match report:
            case messages.Reply():
                self._replied(report)
            case events.ContainerStarted(container, engine_id) if container in self._containers:
                self._containers[container].engine_id = engine_id
            case events.ContainerReady(container) if container in self._containers:
                self._containers[container].ready_at = self._clock()
            case events.ContainerFailed() if report.container in self._containers:
                self._failed(report)

    def _replied(self, reply: messages.Reply) -> None:
        entry = self._containers.get(reply.container)
        if entry is not None:
            entry.running.pop(reply.request, None)
        kept = self._kept_calls.get(reply.request)
        if kept is not None:
            kept.reply = reply

    def _failed(self, report: events.ContainerFailed) -> None:
        entry = self._containers.pop(report.container)
        for request in entry.running.keys() & self._kept_calls.keys():
            if request in report.running:
                run_s = self._clock() - entry.running[request]
                reply = messages.Reply(report.container, request, run_s, b"", report.failure)
                self._kept_calls[request].reply = reply
            else:  # It never reached the function, and may run elsewhere.
                del self._kept_calls[request]

    # What a new scheduler is told

    def kept_replies(self) -> list[messages.Reply]:
        return [kept.reply for kept in self._kept_calls.values() if kept.reply is not None]

    def inventory(self) -> messages.Inventory:
        now = self._clock()
        containers = [
            SurvivingContainer(
                id=name,
                engine_id=entry.engine_id,
                function=entry.function,
                revision=entry.revision,
                age_s=now - entry.ready_at,
                is_provisioned=entry.is_provisioned,
                is_paused=entry.is_paused,
                running={request: now - began_at for request, began_at in entry.running.items()},
            )
            for name, entry in self._containers.items()
            if entry.ready_at is not None
        ]
        unanswered = {
            request: kept.container
            for request, kept in self._kept_calls.items()
            if kept.reply is None
        }
        return messages.Inventory(containers, unanswered)
