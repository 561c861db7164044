"""Opens an invoker's links, and tells a scheduler that is away from one that it cannot join."""

import asyncio
from collections.abc import Callable
from typing import Any

from testbed.api.tls.trust import TlsError, client_context, refusal_in, speaks_tls
from testbed.invoker.link import SchedulerLink
from testbed.invoker.settings import InvokerSettings

CONNECT_TIMEOUT_S = 2.0
# An end with TLS and an end without it only hang up on each other. A scheduler also hangs up as it
# dies, or while the invoker's name is still taken, so it takes this many in a row to mean more.
HANG_UPS_PER_CHECK = 10


class Dialer:
    """Holds whom the invoker trusts, and how often in a row the scheduler has hung up on it."""

    def __init__(self, settings: InvokerSettings) -> None:
        self._settings = settings
        self._options: dict[str, Any] = {}
        if settings.uses_tls:
            self._options["ssl"] = client_context(settings.anchor)
        self._last_link: SchedulerLink | None = None
        self._hang_ups = 0

    async def open(self, make_link: Callable[[], SchedulerLink]) -> SchedulerLink:
        """Return a link whose peer has been verified. An `OSError` may pass; a `TlsError` won't."""
        host, port = self._settings.scheduler
        peer = f"the scheduler's link at {host}:{port}"
        self._count_last_link()
        if self._hang_ups >= HANG_UPS_PER_CHECK:
            self._hang_ups = 0
            await self._check_agreement_on_tls(peer)
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                _, link = await asyncio.get_running_loop().create_connection(
                    make_link, host, port, **self._options
                )
        except OSError as error:
            self._hang_ups += isinstance(error, ConnectionResetError)
            refusal = refusal_in(error, peer, is_pinned=bool(self._settings.anchor))
            raise refusal or error from None
        self._last_link = link
        return link

    def _count_last_link(self) -> None:
        if self._last_link is not None:
            agrees_on_tls = self._settings.uses_tls or self._last_link.was_answered
            self._hang_ups = 0 if agrees_on_tls else self._hang_ups + 1
            self._last_link = None

    async def _check_agreement_on_tls(self, peer: str) -> None:
        settings = self._settings
        if settings.uses_tls:
            raise TlsError(f"{peer} hangs up on TLS; start the scheduler with --tls")
        if settings.joined_by_hand and await asyncio.to_thread(speaks_tls, *settings.scheduler):
            raise TlsError(f"{peer} now speaks only TLS; give this invoker its join token")
