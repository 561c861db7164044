"""Keeps an invoker joined to its scheduler: connects, sends heartbeats, and reconnects.

When a link closes, the invoker keeps its containers, since the scheduler may be restarting. It
removes them if a scheduler says so, or if none has taken them over after `KEEP_CONTAINERS_S`.
"""

import asyncio
import logging
import os
from math import inf
from pathlib import Path
from random import Random

from testbed.api.link.liveness import (
    HEARTBEAT_S,
    KEEP_CONTAINERS_S,
    RECONNECT_S,
    SCHEDULER_TIMEOUT_S,
)
from testbed.api.link.messages import Heartbeat, Hello
from testbed.api.tls.trust import TlsError
from testbed.invoker.conditions import read_conditions
from testbed.invoker.containers import ContainerSet
from testbed.invoker.dialer import Dialer
from testbed.invoker.emulated_machine import EmulatedMachine
from testbed.invoker.engines import SandboxProvider, engine_class
from testbed.invoker.engines.pooled import PoolClient
from testbed.invoker.image_cache import ImageCache
from testbed.invoker.link import SchedulerLink
from testbed.invoker.settings import InvokerSettings
from testbed.system.daemon import (
    is_set_within,
    kill_child_processes,
    shorten_pauses,
    stop_with_parent,
)
from testbed.util.constants import LOOPBACK
from testbed.util.errors import UnavailableError

CLEANUP_TIMEOUT_S = 10.0
# Reading the host's conditions costs about as much as this many heartbeats.
HEARTBEATS_PER_READING = 10

logger = logging.getLogger(__name__)


async def serve(settings: InvokerSettings, stop: asyncio.Event) -> None:
    if settings.dies_with_parent:
        stop_with_parent(stop)
    engine = await _open_engine(settings)
    shorten_pauses()
    await Membership(settings, stop, engine).run()
    logger.info("%s has stopped", settings.name)


async def _open_engine(settings: InvokerSettings) -> SandboxProvider:
    if settings.emulated is None or settings.emulated.pool_port is None:
        engine_type = engine_class(settings.engine.info.kind)
        return engine_type(settings.engine, settings.testbed_id, settings.name)
    _, pool = await asyncio.get_running_loop().create_connection(
        lambda: PoolClient(settings.token), LOOPBACK, settings.emulated.pool_port
    )
    return pool


def _emulated_machine(settings: InvokerSettings) -> EmulatedMachine | None:
    emulated = settings.emulated
    if emulated is None:
        return None
    random = Random(f"{emulated.seed}/{settings.name}")
    return EmulatedMachine(emulated.costs, emulated.machine, random)


class Membership:
    """Holds what outlasts any one link to the scheduler: the engine, its images and containers."""

    def __init__(
        self, settings: InvokerSettings, stop: asyncio.Event, engine: SandboxProvider
    ) -> None:
        self._settings = settings
        self._stop = stop
        self._engine = engine
        self._dialer = Dialer(settings)
        self._machine = _emulated_machine(settings)
        self._image_cache = ImageCache(self._engine, settings.engine.image)
        self._containers = ContainerSet(engine, self._image_cache, self._machine)
        self._skips_backoff = False  # It is set once a link has lasted until its first heartbeat.

    async def run(self) -> None:
        """Serve one epoch after another, until told to stop or the scheduler is gone for good."""
        # A cleanup that outlasts the timeout goes on in the background.
        cleanup = asyncio.create_task(self._engine.remove_leftovers())
        await asyncio.wait([cleanup], timeout=CLEANUP_TIMEOUT_S)
        try:
            link = await self._connect()
        except OSError as error:
            cause = error.strerror or "no answer"
            host, port = self._settings.scheduler
            raise UnavailableError(
                f"cannot reach the scheduler's link at {host}:{port}: {cause}"
            ) from None
        await self._serve_epochs(link)
        kill_child_processes()

    async def _serve_epochs(self, link: SchedulerLink | None) -> None:
        while link is not None:
            try:
                last_link = await self._serve_epoch(link)
            except TlsError:
                await self._containers.remove_all(CLEANUP_TIMEOUT_S)
                raise
            if self._stop.is_set():
                kill_child_processes()
            await self._containers.remove_all(CLEANUP_TIMEOUT_S)
            if last_link.rejection:
                raise UnavailableError(f"the scheduler refused this invoker: {last_link.rejection}")
            self._containers = ContainerSet(self._engine, self._image_cache, self._machine)
            link = await self._reconnect(gives_up_if_refused=True)

    async def _serve_epoch(self, link: SchedulerLink) -> SchedulerLink:
        """Serve one link after another with the same containers, and return the last link."""
        loop = asyncio.get_running_loop()
        give_up_at = inf
        while True:
            await self._serve_until_closed(link, give_up_at)
            if link.has_epoch_ended or link.rejection:
                if link.is_resuming:  # The scheduler declined to resume, so rejoin at once.
                    self._skips_backoff = True
                return link
            if link.is_attached:
                give_up_at = inf  # A scheduler had them until now, so the wait begins afresh.
            give_up_at = min(give_up_at, loop.time() + KEEP_CONTAINERS_S)
            next_link = await self._reconnect(give_up_at)
            if next_link is None:
                return link
            link = next_link

    async def _connect(self) -> SchedulerLink:
        settings = self._settings
        link = await self._dialer.open(lambda: SchedulerLink(self._containers))
        hello = Hello(
            token=settings.token,
            name=settings.name,
            pid=os.getpid(),
            memory=settings.memory,
            engine=settings.engine.info,
            conditions=read_conditions(settings.engine.traits),
            attributes=settings.attributes,
            epoch=self._containers.epoch,
            is_resuming=link.is_resuming,
        )
        link.send(hello)
        logger.info("%s is up, on %s", settings.name, settings.engine.info.endpoint)
        return link

    async def _reconnect(
        self, give_up_at: float = inf, gives_up_if_refused: bool = False
    ) -> SchedulerLink | None:
        """Return a new link, or None if it is time to stop or to give up."""
        # Without a delay, an invoker that the scheduler keeps turning away would flood it.
        delay_s = 0.0 if self._skips_backoff else RECONNECT_S
        has_warned = False
        while not await is_set_within(self._stop, delay_s):
            if asyncio.get_running_loop().time() >= give_up_at:
                logger.warning("no scheduler has come back in %g s", KEEP_CONTAINERS_S)
                return None
            try:
                return await self._connect()
            except OSError as error:
                if gives_up_if_refused and isinstance(error, ConnectionRefusedError):
                    logger.info("the scheduler has gone")
                    return None
                if not has_warned:
                    has_warned = True
                    cause = error.strerror or "no answer"
                    logger.warning("cannot reach the scheduler (%s), and will try again", cause)
                delay_s = RECONNECT_S
        return None

    async def _serve_until_closed(self, link: SchedulerLink, give_up_at: float) -> None:
        stop_requested = asyncio.create_task(self._stop.wait())
        stop_requested.add_done_callback(lambda _: link.transport.abort())
        self._skips_backoff = False
        self._schedule_heartbeat(link, beat_number=0)
        if give_up_at < inf:
            # The supervisor's socket accepts a connection even while no scheduler runs.
            await is_set_within(link.closed, give_up_at - asyncio.get_running_loop().time())
            if not link.is_attached:
                link.transport.abort()
        await link.closed.wait()
        stop_requested.cancel()

    def _schedule_heartbeat(self, link: SchedulerLink, beat_number: int) -> None:
        if self._settings.heartbeat_file:
            Path(self._settings.heartbeat_file).touch()
        # A bare timer is cheaper than a task, and hundreds of invokers may share a machine.
        asyncio.get_running_loop().call_later(HEARTBEAT_S, self._heartbeat, link, beat_number)

    def _heartbeat(self, link: SchedulerLink, beat_number: int) -> None:
        if link.closed.is_set():
            return
        self._skips_backoff = True
        link.silent_s += HEARTBEAT_S
        if link.silent_s >= SCHEDULER_TIMEOUT_S:
            logger.warning("the scheduler has been silent for %g s", SCHEDULER_TIMEOUT_S)
            link.transport.abort()
            return
        is_reading_due = beat_number % HEARTBEATS_PER_READING == 0
        conditions = read_conditions(self._settings.engine.traits) if is_reading_due else None
        link.send(Heartbeat(conditions))
        self._schedule_heartbeat(link, beat_number + 1)
