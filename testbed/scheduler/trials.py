"""Loads new code in a container of its own, to find out whether it may replace the old code.

A trial's container gets no call, and the core never hears of it. So it waits for no memory, evicts
nothing, and leaves nothing in the records or on disk.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import perf_counter

from msgspec.structs import replace

from testbed.api.link import messages
from testbed.functions.package import Package
from testbed.scheduler.registry import InvokerRegistry
from testbed.scheduler.responses import RefusedError
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.util.errors import BadInputError


@dataclass
class _Trial:
    function: str
    invoker: str
    init_s: asyncio.Future[float] = field(default_factory=asyncio.Future)
    started_at: float = 0.0

    def fail(self, error: Exception) -> None:
        if not self.init_s.done():
            self.init_s.set_exception(error)


class Trials:
    """Holds the trials that are under way, by their containers' names."""

    def __init__(
        self, invokers: InvokerRegistry, launch_timeout_s: float, numbers: Iterator[int]
    ) -> None:
        self._invokers = invokers
        self._launch_timeout_s = launch_timeout_s
        self._trials: dict[str, _Trial] = {}
        self._numbers = numbers

    def has_container(self, name: str) -> bool:
        return name in self._trials

    async def run(self, package: Package) -> float:
        """Return the seconds that the function took to load, or raise. Its image must be built."""
        invoker = self._choose_invoker()
        for earlier in self._trials.values():
            if earlier.function == package.name:
                earlier.fail(BadInputError(f"{package.name} was deployed again while it loaded"))

        container = f"trial-{next(self._numbers)}"
        trial = _Trial(package.name, invoker)
        self._trials[container] = trial
        # The old code's container still has the debugger's port.
        launch = messages.LaunchTrial(
            container, replace(package, debug_port=None), package.recipe.key
        )
        self._invokers.send(invoker, launch)
        timeout_s = self._launch_timeout_s + package.init_timeout_s
        try:
            return await asyncio.wait_for(trial.init_s, timeout_s)
        except TimeoutError:
            raise BadInputError(f"{package.name} was still loading after {timeout_s:g}s") from None
        finally:  # This includes a caller that hangs up.
            del self._trials[container]
            self._invokers.send(invoker, commands.Remove(invoker, container))

    def _choose_invoker(self) -> str:
        joined = list(filter(self._invokers.is_joined, self._invokers.known))
        if not joined:
            raise RefusedError(ErrorKind.INVOKER_LOST, "no invoker is connected to try the code on")
        for name in joined:
            if not self._invokers.known[name].attributes.is_cordoned:
                return name
        message = "every invoker is cordoned, so none can try the code; uncordon one"
        raise RefusedError(ErrorKind.UNSCHEDULABLE, message)

    def report_received(self, container: str, report: events.Event) -> None:
        trial = self._trials.get(container)
        if trial is None or trial.init_s.done():
            return
        match report:
            case events.ContainerStarted():
                trial.started_at = perf_counter()
            case events.ContainerReady():
                trial.init_s.set_result(perf_counter() - trial.started_at)
            case events.ContainerFailed(failure=failure):
                trial.fail(BadInputError(f"{trial.function} does not load: {failure.message}"))

    def invoker_lost(self, invoker: str) -> None:
        for trial in self._trials.values():
            if trial.invoker == invoker:
                message = f"{invoker} was lost while it loaded {trial.function}"
                trial.fail(RefusedError(ErrorKind.INVOKER_LOST, message))
