"""Opens an invoker's links, and tells a temporary failure to connect from a permanent one."""

import asyncio
from collections.abc import Callable
from typing import Any

from testbed.api.tls.trust import TlsError, client_context, refusal_in, speaks_tls
from testbed.invoker.link import SchedulerLink
from testbed.invoker.settings import InvokerSettings

CONNECT_TIMEOUT_S = 2.0
# A scheduler with TLS hangs up on a link without it. So does any scheduler as it dies, or while the
# invoker's name is still taken, so the cause is looked for only after this many in a row.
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
        """Return a link to a verified peer. An `OSError` is transient, and a `TlsError` is not."""
        host, port = self._settings.scheduler
        peer = f"the scheduler's link at {host}:{port}"
        if self._is_check_due() and await asyncio.to_thread(speaks_tls, host, port):
            raise TlsError(f"{peer} now speaks only TLS; give this invoker its join token")
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                _, link = await asyncio.get_running_loop().create_connection(
                    make_link, host, port, **self._options
                )
        except OSError as error:
            refusal = refusal_in(error, peer, is_pinned=bool(self._settings.anchor))
            raise refusal or error from None
        self._last_link = link
        return link

    def _is_check_due(self) -> bool:
        link = self._last_link
        self._last_link = None
        if link is None or self._settings.uses_tls or not self._settings.joined_by_hand:
            return False
        self._hang_ups = 0 if link.was_answered else self._hang_ups + 1
        return self._hang_ups > 0 and self._hang_ups % HANG_UPS_PER_CHECK == 0
