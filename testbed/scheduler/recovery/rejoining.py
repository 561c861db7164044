"""Waits for the invokers that the scheduler before this one had, and takes over what they hold."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from testbed.api.link import messages
from testbed.api.link.liveness import REJOIN_TIMEOUT_S, REJOIN_WAIT_S
from testbed.scheduler.async_model import HooksFactory
from testbed.scheduler.faults import LiveFaults
from testbed.scheduler.known_invoker import Link
from testbed.scheduler.recovery.calls import InterruptedCalls
from testbed.scheduler.recovery.records import OpenContainers
from testbed.scheduler.service import Scheduler
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.records import RequestRecord, RestartRecord
from testbed.scheduling.core.specs import SurvivingContainer
from testbed.system.daemon import is_set_within
from testbed.util.text import plural

UNKNOWN_EXIT = "its supervisor ended too, or both were stopped"

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Resumption:
    """What an invoker has sent since it asked to resume."""

    hello: messages.Hello
    link: Link
    replies: dict[str, messages.Reply] = field(default_factory=dict)  # by request
    inventory: messages.Inventory | None = None

    @property
    def containers(self) -> list[SurvivingContainer]:
        return self.inventory.containers if self.inventory else []

    @property
    def container_ids(self) -> list[str]:
        return [container.id for container in self.containers]

    @property
    def request_ids(self) -> list[str]:
        return [request for container in self.containers for request in container.running]


class Recovery:
    """Holds what a restart has left undecided. A testbed's first scheduler has nothing here."""

    def __init__(
        self,
        scheduler: Scheduler,
        faults: LiveFaults,
        hook_factories: Mapping[str, HooksFactory],
        last_exit_reason: str = "",
    ) -> None:
        """The stored functions must be deployed already."""
        self._scheduler = scheduler
        self._invokers = scheduler.invokers
        self._faults = faults
        self._calls = InterruptedCalls(scheduler, scheduler.async_calls.load(hook_factories))
        self._open_containers = OpenContainers(scheduler)
        self._resumptions: dict[str, Resumption] = {}  # by invoker, until it is adopted
        self._is_gathering = bool(self._invokers.awaited)
        self._all_are_back = asyncio.Event()
        if scheduler.continuity.restarts:
            self._begin(last_exit_reason or UNKNOWN_EXIT)

    def _begin(self, exit_reason: str) -> None:
        scheduler = self._scheduler
        for record in scheduler.records.read(0).entries:
            # A policy that learns from calls would otherwise begin again from nothing.
            if type(record) is RequestRecord and record.function in scheduler.packages:
                scheduler.handle(events.RequestRecalled(record))
        was_injected = self._faults.has_killed_scheduler
        scheduler.recorder.record(RestartRecord(scheduler.now, exit_reason, was_injected))
        scheduler.handle(events.SchedulerRestarted())
        self._faults.resume()
        # The last scheduler may have died between an invoker's loss and the end of its calls.
        in_use = self._calls.invokers | self._open_containers.invokers
        for name in sorted(in_use - set(self._invokers.awaited)):
            self._end_calls_and_containers(name)

    async def gather_invokers(self) -> None:
        """Return once callers may be served."""
        if self._is_gathering:
            await is_set_within(self._all_are_back, REJOIN_WAIT_S)
        self._is_gathering = False
        self._take_over()
        if self._invokers.awaited:
            self._scheduler.call_later(REJOIN_TIMEOUT_S - REJOIN_WAIT_S, self.give_up_on_all)

    # From the links

    def may_resume(self, hello: messages.Hello) -> bool:
        known = self._invokers.known.get(hello.name)
        return known is not None and known.is_awaited and known.hello.epoch == hello.epoch

    def inventory_received(self, resumption: Resumption) -> None:
        name = resumption.hello.name
        if not self.may_resume(resumption.hello):  # It has been given up on meanwhile.
            resumption.link.end_epoch()
            return
        if self._has_valid_ids(resumption):
            self._resumptions[name] = resumption
        else:
            logger.warning("%s lists containers or calls that cannot be its own", name)
            resumption.link.end_epoch()
            self._mark_lost(name)
        self._proceed()

    def _has_valid_ids(self, resumption: Resumption) -> bool:
        """The core trusts that no two containers, and no two requests, ever have the same id."""
        name = resumption.hello.name
        taken = self._calls.requests_elsewhere(name)
        taken.update(self._scheduler.core.cluster.containers)
        for other in self._resumptions.values():
            if other.hello.name != name:
                taken.update(other.container_ids, other.request_ids)

        ids = resumption.container_ids + resumption.request_ids
        is_earlier_id = self._scheduler.continuity.is_earlier_id
        return (
            len(set(ids)) == len(ids)
            and taken.isdisjoint(ids)
            and all(is_earlier_id(each, "c") for each in resumption.container_ids)
            and all(is_earlier_id(each, "r") for each in resumption.request_ids)
        )

    def link_lost(self, resumption: Resumption) -> None:
        """The invoker still has all that it sent, and may try again."""
        name = resumption.hello.name
        if self._resumptions.get(name) is resumption:
            del self._resumptions[name]

    def joining_empty(self, name: str) -> None:
        """An invoker that begins a new epoch has lost the containers and calls of its last."""
        if name in self._invokers.awaited:
            self._mark_lost(name)
            asyncio.get_running_loop().call_soon(self._proceed)

    def _proceed(self) -> None:
        if not self._is_gathering:
            self._take_over()
        elif self._resumptions.keys() >= set(self._invokers.awaited):
            self._all_are_back.set()

    # Deciding

    def give_up_on_all(self) -> None:
        for name in self._invokers.awaited:
            logger.warning("%s has not come back since the restart", name)
            self._mark_lost(name)
        self._proceed()

    def _mark_lost(self, name: str) -> None:
        self._resumptions.pop(name, None)
        self._faults.injector.invoker_lost(name)
        self._invokers.mark_lost(name)
        self._end_calls_and_containers(name)

    def _end_calls_and_containers(self, name: str) -> None:
        self._calls.give_up_on(name)
        self._open_containers.close_unadopted(name)

    def _take_over(self) -> None:
        """Adopt the invokers that are back, and run the calls that never reached a function."""
        resumptions = list(self._resumptions.values())
        self._resumptions.clear()
        if resumptions:
            self._adopt(resumptions)
        self._calls.restart_unsent()
        if not self._invokers.awaited:
            self._faults.injector.scheduler_back()
            self._scheduler.continuity.mark_recovered()

    def _adopt(self, resumptions: list[Resumption]) -> None:
        scheduler = self._scheduler
        event = events.InvokersRejoined([])
        for resumption in resumptions:
            hello = resumption.hello
            resumption.link.resume()
            spec = self._invokers.register(hello, resumption.link, scheduler.packages.values())
            containers = self._remove_outdated(resumption)
            self._calls.expect_running(hello.name, containers)
            event.invokers.append((spec, containers))
        with scheduler.recorder.adopting():
            scheduler.handle(event)

        for resumption, (spec, containers) in zip(resumptions, event.invokers, strict=True):
            assert resumption.inventory is not None
            unanswered = resumption.inventory.unanswered
            self._calls.settle_resumed(spec.name, containers, resumption.replies, unanswered)
            self._open_containers.close_unadopted(spec.name)
            self._invokers.update_conditions(spec.name, resumption.hello.conditions)
            in_core = scheduler.core.cluster.containers
            adopted = sum(container.id in in_core for container in containers)
            logger.info("%s has rejoined with %s", spec.name, plural(adopted, "container"))

    def _remove_outdated(self, resumption: Resumption) -> list[SurvivingContainer]:
        """Remove the containers that run an old revision, and return the rest."""
        current = []
        for container in resumption.containers:
            if container.revision == self._scheduler.revisions.of(container.function):
                current.append(container)
            else:
                resumption.link.send(commands.Remove(resumption.hello.name, container.id))
        return current
