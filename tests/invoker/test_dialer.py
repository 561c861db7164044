"""An invoker whose scheduler is not the one that it may join."""

import asyncio
from contextlib import suppress

import pytest
from msgspec.structs import replace

from testbed.api.link.channel import VERSION, encode
from testbed.api.link.frames import frame
from testbed.api.link.messages import Rejected
from testbed.api.tls.identity import server_context
from testbed.api.tls.trust import TlsError
from testbed.invoker import membership
from testbed.invoker.membership import Membership
from tests.invoker.fakes import FakeEngine
from tests.invoker.test_membership import SETTINGS
from tests.support.certificates import Certificate

ROOT = Certificate("root")


async def join(certificate, anchor, received):
    """The scheduler hangs up on each link, after the refusal that it gives a TLS client."""

    async def hang_up(reader, writer):
        with suppress(OSError):
            received.append(await reader.read(4096))
            writer.write(frame(VERSION, encode(Rejected("it speaks TLS"))))
        writer.close()

    context = server_context(certificate.chain + certificate.key_pem) if certificate else None
    async with await asyncio.start_server(hang_up, "127.0.0.1", ssl=context) as server:
        settings = replace(
            SETTINGS,
            token="the-secret",
            scheduler=server.sockets[0].getsockname(),
            joined_by_hand=True,
            uses_tls=bool(anchor),
            anchor=anchor,
        )
        invoker = Membership(settings, asyncio.Event(), FakeEngine())
        await invoker.run()


@pytest.mark.parametrize(
    ("certificate", "anchor", "cause"),
    [
        (Certificate("stranger").issue(), ROOT.pem, "does not match the join token"),
        (ROOT.issue(days=(-2, -1)), ROOT.pem, "has expired"),
        (None, ROOT.pem, "does not speak TLS"),
        (ROOT.issue(), "", "now speaks only TLS"),
    ],
    ids=["stranger", "expired", "no TLS there", "no TLS here"],
)
def test_it_stops_with_the_cause_and_does_not_try_for_ever(monkeypatch, certificate, anchor, cause):
    monkeypatch.setattr(membership, "RECONNECT_S", 0.001)
    monkeypatch.setattr(membership, "kill_child_processes", lambda: None)
    received = []
    with pytest.raises(TlsError, match=cause):
        asyncio.run(join(certificate, anchor, received))
    assert not any(b"the-secret" in data for data in received)
