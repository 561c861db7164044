"""The scheduler's end of the link to its supervisor, which `testbed.supervisor` describes."""

import logging
import os

from testbed.api.link import supervisor_messages as messages
from testbed.api.link.channel import Channel

logger = logging.getLogger(__name__)


class SupervisorLink(Channel[messages.Message]):
    def __init__(self) -> None:
        super().__init__(messages.Message)
        self.is_closing = False  # The scheduler is stopping anyway.

    def message_received(self, message: messages.Message) -> None:
        """The supervisor sends nothing."""

    def connection_lost(self, error: Exception | None) -> None:
        """Exit as if killed, so that the next scheduler takes over the containers and calls."""
        if not self.is_closing:
            logger.error("the supervisor has gone")
            os._exit(1)
