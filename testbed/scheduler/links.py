"""The scheduler's end of the link to an invoker."""

import logging
import time

from testbed.api import LogLine
from testbed.link import messages
from testbed.link.channel import MAX_MESSAGE_BYTES, Channel
from testbed.link.frames import ProtocolError
from testbed.scheduler.access import is_token
from testbed.scheduler.service import Scheduler

MAX_HELLO_BYTES = 2**20  # its labels may be many

logger = logging.getLogger(__name__)


class InvokerLink(Channel[messages.ToScheduler]):
    def __init__(self, scheduler: Scheduler, token: str) -> None:
        super().__init__(messages.ToScheduler, MAX_HELLO_BYTES)
        self._scheduler = scheduler
        self._token = token
        self._name: str | None = None

    def message_received(self, message: messages.ToScheduler) -> None:
        if self._name is None:
            self._greet(message)
            return
        match message:
            case messages.Reply():
                self._scheduler.replied(message)
            case messages.Heartbeat(conditions):
                self._scheduler.heard_from(self._name, conditions)
            case messages.Printed(function, container, lines):
                for line in lines:
                    self._scheduler.logs.append(LogLine(time.time(), function, container, line))
            case messages.Built():
                self._scheduler.image_built(self._name, message)
            case messages.Hello():
                raise ProtocolError(f"{self._name} said hello twice")
            case _:
                self._scheduler.handle(message)

    def connection_lost(self, error: Exception | None) -> None:
        if self._name is not None:
            logger.info("%s has left", self._name)
            self._scheduler.invoker_lost(self._name)

    def _greet(self, hello: messages.ToScheduler) -> None:
        if not isinstance(hello, messages.Hello) or not is_token(hello.token, self._token):
            raise ProtocolError("the peer does not have this testbed's token")
        if hello.name in self._scheduler.core.cluster.invokers:
            raise ProtocolError(f"an invoker named {hello.name} is connected already")
        self._name = hello.name
        self.frames.max_payload = MAX_MESSAGE_BYTES
        logger.info("%s has joined", hello.name)
        self._scheduler.invoker_joined(hello, self)
