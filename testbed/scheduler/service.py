"""Gives the core a clock, and carries out its commands."""

import asyncio
import logging
import os
from dataclasses import dataclass
from itertools import count
from time import perf_counter
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from testbed.api import Conditions, InvokerChange, LogLine
from testbed.core import commands, events
from testbed.core.machine import Core
from testbed.core.outcomes import ErrorKind
from testbed.core.records import MoveRecord, Record, RequestRecord
from testbed.core.specs import FunctionSpec, GangTerms, InvokerSpec
from testbed.link import messages
from testbed.package import Package
from testbed.policies.catalog import choose_policy
from testbed.scheduler.builds import Builds
from testbed.scheduler.journal import Journal
from testbed.scheduler.pressure import PressureTaints
from testbed.scheduler.replies import RefusedError
from testbed.scheduler.settings import SchedulerSettings

RECORDS_KEPT = 50_000
MAX_HELD_PARAMS_BYTES = 2**29  # or a full queue of large requests would take 10 GiB
LOG_LINES_KEPT = 10_000
TIMER_STEP_S = 0.001  # uvloop's clock moves in these, so a timer could fire that much early

logger = logging.getLogger(__name__)


class Link(Protocol):
    def send(self, message: Struct) -> None: ...


@dataclass(slots=True)
class KnownInvoker:
    hello: messages.Hello
    conditions: Conditions
    link: Link | None  # None once lost
    installed: set[str]
    pressure: PressureTaints | None


@dataclass(slots=True)
class Invocation:
    params: bytes
    answered: asyncio.Future[RequestRecord]
    result: bytes = b""


class Scheduler:
    def __init__(self, settings: SchedulerSettings) -> None:
        self.settings = settings
        self.records = Journal[Record](RECORDS_KEPT)
        self.logs = Journal[LogLine](LOG_LINES_KEPT)
        self.packages: dict[str, Package] = {}
        self.invokers: dict[str, KnownInvoker] = {}
        self.builds = Builds()
        policy = choose_policy(settings.policy)
        self.policy_digest = policy.digest()
        self.core = Core(
            policy.make(), settings.limits, settings.seed, self.records.append, settings.rules
        )
        self.rules_digest = settings.rules.digest()
        self._moves: list[MoveRecord] = []
        self._loop = asyncio.get_running_loop()
        self._began = perf_counter()
        self._timer: asyncio.TimerHandle | None = None
        self._invocations: dict[str, Invocation] = {}
        self._held_params_bytes = 0
        self._request_numbers = count(1)

    async def invoke(
        self, function: str, params: bytes, gang: GangTerms | None = None
    ) -> tuple[RequestRecord, bytes]:
        if self._held_params_bytes + len(params) > MAX_HELD_PARAMS_BYTES:
            raise RefusedError(ErrorKind.QUEUE_FULL, "unanswered requests hold 512 MiB already")
        self._held_params_bytes += len(params)
        request = f"r{next(self._request_numbers)}"
        invocation = self._invocations[request] = Invocation(params, self._loop.create_future())
        self.handle(events.RequestArrived(request, function, gang))
        try:
            return await invocation.answered, invocation.result
        except asyncio.CancelledError:
            self.handle(events.RequestAbandoned(request))
            raise

    def deploy(self, package: Package) -> FunctionSpec:
        self._uninstall(package.name)
        self.packages[package.name] = package
        self.builds.tell_everyone(package.recipe)
        self.handle(events.FunctionDeployed(spec := package.spec()))
        return spec

    def make_cold(self, function: str) -> None:
        """To the core, this is a redeploy of the same code."""
        self.handle(events.FunctionDeployed(self.core.cluster.functions[function].spec))

    def delete(self, function: str) -> None:
        self._uninstall(function)
        del self.packages[function]
        self.handle(events.FunctionDeleted(function))

    def invoker_joined(self, hello: messages.Hello, link: Link) -> None:
        limits = self.settings.rules.pressure
        pressure = PressureTaints(limits) if limits else None
        self.invokers[hello.name] = KnownInvoker(hello, hello.conditions, link, set(), pressure)
        recipes = (package.recipe for package in self.packages.values())
        self.builds.invoker_joined(hello.name, hello.engine.id, link.send, recipes)
        launch_limit = self.settings.launch_limit or hello.engine.cores
        spec = InvokerSpec(hello.name, hello.memory, hello.engine.id, launch_limit, hello.traits)
        self.handle(events.InvokerJoined(spec))
        self.heard_from(hello.name, hello.conditions)

    def heard_from(self, name: str, conditions: Conditions) -> None:
        known = self.invokers[name]
        known.conditions = conditions
        if known.pressure and (change := known.pressure.change_for(conditions, perf_counter())):
            self.change_invoker(name, change)

    def change_invoker(self, name: str, change: InvokerChange) -> None:
        traits = change.applied_to(self.core.cluster.invokers[name].spec.traits)
        self.handle(events.InvokerChanged(name, traits, change.drain))

    def image_built(self, name: str, report: messages.Built) -> None:
        self.builds.built(name, report)
        traits = self.core.cluster.invokers[name].spec.traits
        if (images := traits.images | report.sizes) != traits.images:
            self.handle(events.InvokerChanged(name, replace(traits, images=images)))

    def rebalance(self, dry_run: bool) -> list[MoveRecord]:
        self.handle(events.RebalanceAsked(dry_run))
        return self._moves

    def invoker_lost(self, name: str) -> None:
        self.invokers[name].link = None
        self.builds.invoker_lost(name)
        self.handle(events.InvokerLost(name))

    def replied(self, reply: messages.Reply) -> None:
        if invocation := self._invocations.get(reply.request):
            invocation.result = reply.result
        self.handle(events.RequestFinished(reply.container, reply.run_s, reply.failure))

    def handle(self, event: events.Event) -> None:
        had_fault = self.core.fault is not None
        try:
            for command in self.core.handle(event, perf_counter() - self._began):
                self._carry_out(command)
        except Exception:
            # The state can no longer be trusted. Invokers clean up when their links close.
            logger.exception("the scheduler failed while handling %s", event)
            os._exit(1)
        if not had_fault and (fault := self.core.fault):
            logger.error("%s", fault.message, exc_info=fault.error)

    def _carry_out(self, command: commands.Command) -> None:
        if isinstance(command, commands.Run):
            params = self._invocations[command.request].params
            self._send(command.invoker, messages.Call(command.container, command.request, params))
        elif isinstance(command, commands.Answer):
            invocation = self._invocations.pop(command.record.request)
            self._held_params_bytes -= len(invocation.params)
            if not invocation.answered.cancelled():
                invocation.answered.set_result(command.record)
        elif isinstance(command, commands.ContainerCommand):
            if isinstance(command, commands.Create):
                self._install(command.function, command.invoker)
            self._send(command.invoker, command)
        elif isinstance(command, commands.ReportMoves):
            self._moves = command.moves
        elif isinstance(command, commands.SetTimer):
            if self._timer is not None:
                self._timer.cancel()
            delay_s = command.at - self.core.cluster.now + TIMER_STEP_S
            self._timer = self._loop.call_later(delay_s, self.handle, events.TimerFired())

    def _install(self, function: str, invoker: str) -> None:
        if function not in (installed := self.invokers[invoker].installed):
            installed.add(function)
            self._send(invoker, messages.Install(self.packages[function]))

    def _uninstall(self, function: str) -> None:
        for name, invoker in self.invokers.items():
            if function in invoker.installed:
                invoker.installed.remove(function)
                self._send(name, messages.Uninstall(function))

    def _send(self, invoker: str, message: Struct) -> None:
        if link := self.invokers[invoker].link:
            link.send(message)
