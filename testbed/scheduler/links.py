"""The scheduler's end of the link to an invoker."""

import asyncio
import logging
import time

from msgspec import Struct

from testbed.api.link import messages
from testbed.api.link.channel import MAX_MESSAGE_BYTES, Channel
from testbed.api.link.frames import ProtocolError
from testbed.api.link.liveness import LOST_AFTER_S, PING_S, TICK_S
from testbed.api.models import LogLine
from testbed.scheduler.access import matches_secret
from testbed.scheduler.faults import LiveFaults
from testbed.scheduler.outbox import Outbox
from testbed.scheduler.recovery.rejoining import Recovery, Resumption
from testbed.scheduler.service import Scheduler
from testbed.scheduler.tunnels import CallsFromFunctions, Tunnels
from testbed.scheduling.core import events
from testbed.scheduling.core.lifecycle import Phase

# The limit until a peer has shown the token. It leaves room for a hello with many labels.
MAX_HELLO_BYTES = 2**20
TLS_HELLO = b"\x16\x03"  # how a TLS client begins

logger = logging.getLogger(__name__)


class InvokerLink(Channel[messages.ToScheduler]):
    """Holds one invoker's connection, and passes its messages to the scheduler.

    The invoker joins with a valid `Hello`, and is lost when it disconnects or falls silent. Until
    then the link stays in `open_links`, each of which the server ticks.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        faults: LiveFaults,
        recovery: Recovery,
        calls: CallsFromFunctions,
        open_links: set["InvokerLink"],
    ) -> None:
        super().__init__(messages.ToScheduler, MAX_HELLO_BYTES)
        self._scheduler = scheduler
        self._faults = faults
        self._recovery = recovery
        self._tunnels = Tunnels(calls, self.send)
        self._outbox = Outbox(self._write)
        self._open_links = open_links
        self._invoker: str | None = None  # None before it joins and after it is lost
        self._resumption: Resumption | None = None  # from a hello that resumes, until the adoption
        self._since_ping_s = 0.0
        self._is_cut = False
        self._unsent: list[Struct] = []  # what was sent while the link was cut

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._open_links.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._mark_lost("has left")

    def message_received(self, message: messages.ToScheduler) -> None:
        if self._invoker is None:
            if self._resumption is None:
                self._handshake(message)
            else:
                self._take_inventory(self._resumption, message)
            return
        match message:
            case messages.Reply():
                self._check_owns(message.container)
                self._scheduler.reply_received(message)
            case messages.Tunnel():
                self._check_owns(message.container)
                is_trial = self._scheduler.trials.has_container(message.container)
                if is_trial or message.container in self._scheduler.core.cluster.containers:
                    self._tunnels.message_received(message)
            case messages.Heartbeat(conditions):
                if conditions:
                    self._scheduler.invokers.update_conditions(self._invoker, conditions)
                self._faults.injector.heard_from(self._invoker)
            case messages.LogLines(function, container, lines, request):
                for line in lines:
                    entry = LogLine(time.time(), function, container, line, request)
                    self._scheduler.logs.append(entry)
            case messages.Lag(seconds):
                self._scheduler.lags_s.append(seconds)
            case messages.BuildResult():
                self._scheduler.invokers.build_finished(self._invoker, message)
            case messages.Hello() | messages.Inventory():
                raise ProtocolError(f"{self._invoker} has joined already")
            case _:  # The rest are the core's own events.
                self._check_owns(message.container)
                self._scheduler.handle(message)
                self._scheduler.trials.report_received(message.container, message)
                if isinstance(message, events.ContainerFailed | events.ContainerGone):
                    self._tunnels.close_container(message.container)

    def send(self, message: Struct) -> None:
        self._outbox.send(message)

    def refuse(self, data: bytes, error: Exception) -> None:
        if self._invoker is None and data.startswith(TLS_HELLO):
            # Any answer shows the peer that this is not TLS. A hang-up might be a restart.
            self._reject("it speaks TLS, and this scheduler was started without --tls")
        else:
            super().refuse(data, error)

    def pause_writing(self) -> None:
        self._outbox.is_link_full = True

    def resume_writing(self) -> None:
        self._outbox.is_link_full = False

    def _write(self, message: Struct) -> None:
        if self._is_cut:
            self._unsent.append(message)
        else:
            super().send(message)

    def tick(self) -> None:
        """Give up on a silent peer, or ping it when a ping is due."""
        self.silent_s += TICK_S
        self._since_ping_s += TICK_S
        if self.silent_s >= LOST_AFTER_S:
            self._mark_lost("has fallen silent")
            if not self._is_cut:  # Across a real partition, the peer would not see the close.
                self.transport.abort()
        elif self._invoker and self._since_ping_s >= PING_S:
            self._since_ping_s = 0.0
            self.send(messages.Ping())

    def cut(self) -> None:
        self._is_cut = True
        self._unsent = []
        self.transport.pause_reading()

    def heal(self) -> None:
        unsent = self._unsent
        self._unsent = []
        self._is_cut = False
        if self._invoker is None:  # It was lost meanwhile, so it has to join again.
            self.transport.abort()
            return
        self.transport.resume_reading()
        for message in unsent:
            self._write(message)

    def _check_owns(self, container_id: str) -> None:
        """Refuse a report on a container that this invoker never had. The core would trust it.

        An unknown container may pass, because the core ignores reports on those.
        """
        cluster = self._scheduler.core.cluster
        container = cluster.containers.get(container_id) or cluster.stem_cells.get(container_id)
        if container is None:
            return
        if container.invoker.spec.name != self._invoker or container.phase is Phase.QUEUED:
            raise ProtocolError(f"{self._invoker} reported on {container_id}, which it never had")

    def _handshake(self, hello: messages.ToScheduler) -> None:
        if not isinstance(hello, messages.Hello):
            raise ProtocolError("the peer did not begin with a hello")
        if not matches_secret(hello.token, self._scheduler.settings.token):
            self._reject("it does not have this testbed's token")
            return
        emulation = self._scheduler.settings.emulation
        if emulation is not None and hello.name not in emulation.machines:
            self._reject("its launches would be real, and this testbed emulates a platform")
            return
        is_name_taken = self._scheduler.invokers.is_joined(hello.name)
        if is_name_taken or self._faults.injector.is_keeping_down(hello.name):
            # The invoker will try again. By then its old link may be lost, or the fault over.
            self.transport.close()
        elif not hello.is_resuming:
            self._join(hello)
        elif self._recovery.may_resume(hello):
            self._resumption = Resumption(hello, self)
            self.frames.max_payload_bytes = MAX_MESSAGE_BYTES
            self.send(messages.SendInventory())
        else:
            # Its containers may have been replaced, and would then break a quota or a maximum.
            self.end_epoch()

    def _take_inventory(self, resumption: Resumption, message: messages.ToScheduler) -> None:
        if isinstance(message, messages.Heartbeat):
            return
        is_expected = isinstance(message, messages.Reply | messages.Inventory)
        if not is_expected or resumption.inventory is not None:
            raise ProtocolError(f"{resumption.hello.name} sent a report before it was adopted")
        if isinstance(message, messages.Reply):
            resumption.replies[message.request] = message
        elif isinstance(message, messages.Inventory):
            resumption.inventory = message
            self._recovery.inventory_received(resumption)

    def resume(self) -> None:
        assert self._resumption is not None
        self._invoker = self._resumption.hello.name
        self._resumption = None
        self.send(messages.Adopted())
        self._faults.invoker_joining(self._invoker, self)

    def end_epoch(self) -> None:
        super().send(messages.EndEpoch())
        self.transport.close()

    def _reject(self, reason: str) -> None:
        logger.warning("refusing an invoker: %s", reason)
        self.send(messages.Rejected(reason))
        self.transport.close()

    def _join(self, hello: messages.Hello) -> None:
        self._invoker = hello.name
        self.frames.max_payload_bytes = MAX_MESSAGE_BYTES
        logger.info("%s has joined", hello.name)
        invokers = self._scheduler.invokers
        is_rejoining = hello.name in invokers.known
        self._recovery.joining_empty(hello.name)
        self._faults.invoker_joining(hello.name, self)
        invokers.join(hello, self, self._scheduler.packages.values())
        if is_rejoining:
            self._faults.injector.invoker_back(hello.name)

    def _mark_lost(self, what_happened: str) -> None:
        self._open_links.discard(self)
        self._outbox.clear()
        if self._resumption is not None:
            self._recovery.link_lost(self._resumption)
        invoker = self._invoker
        if invoker is None:
            return
        self._invoker = None
        logger.info("%s %s", invoker, what_happened)
        self._faults.injector.invoker_lost(invoker)
        self._scheduler.invokers.mark_lost(invoker)
        self._scheduler.trials.invoker_lost(invoker)
        self._tunnels.close_all()
