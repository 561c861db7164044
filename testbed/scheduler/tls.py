"""The scheduler's certificate, which follows its files when they are renewed."""

import asyncio
import logging
from pathlib import Path

from aiohttp import web

from testbed.api.tls.identity import Identity, load_identity, server_context
from testbed.scheduler.settings import TlsSettings
from testbed.util.errors import BadInputError

RENEWAL_CHECK_S = 1.0

logger = logging.getLogger(__name__)


class ServerTls:
    """Holds the context of all three ports. A renewal changes it only for new connections."""

    def __init__(self, settings: TlsSettings) -> None:
        self.context = server_context(settings.pem)
        self.anchor = settings.anchor
        self._pem = settings.pem
        self._host = settings.host
        self._files = (Path(settings.certificate_file), Path(settings.key_file))
        self._versions = self._read_versions()
        self._renew()  # The files may have changed since the supervisor read them.

    async def send_anchor(self, request: web.BaseRequest) -> web.Response:
        return web.Response(text=self.anchor, content_type="application/x-pem-file")

    async def follow_renewals(self) -> None:
        while True:
            await asyncio.sleep(RENEWAL_CHECK_S)
            self.renew_if_changed()

    def renew_if_changed(self) -> None:
        versions = self._read_versions()
        if versions != self._versions:
            self._versions = versions
            self._renew()

    def _read_versions(self) -> list[tuple[int, int, int]]:
        try:
            states = [path.stat() for path in self._files]
        except OSError:
            return []
        return [(state.st_ino, state.st_ctime_ns, state.st_size) for state in states]

    def _renew(self) -> None:
        try:
            identity = Identity(*self._files)
            if identity.pem == self._pem:
                return
            identity.check_is_for(self._host)
            load_identity(self.context, identity.pem)
        except (BadInputError, OSError) as error:
            logger.warning("keeping the certificate in use, because of its new files: %s", error)
            return
        self._pem = identity.pem
        logger.info("using the renewed certificate in %s", identity.certificate_file)
        if identity.anchor != self.anchor:
            self.anchor = identity.anchor
            logger.warning(
                "the chain now ends in another certificate, so the join token no longer works; "
                "start `testbed scheduler` again for a new one"
            )
