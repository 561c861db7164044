import asyncio
import random

from testbed.api.link import messages
from testbed.functions.package import Package
from testbed.invoker.containers import ContainerSet
from testbed.invoker.link import SchedulerLink
from testbed.scheduler.outbox import PIECE_BYTES, Outbox
from testbed.scheduling.core import commands
from tests.support.fake_link import FakePeer
from tests.support.virtual_time import in_virtual_time

SIZES = {"empty": 0, "small": 10, "exact": PIECE_BYTES, "large": 3 * PIECE_BYTES + 1, "last": 0}
LARGE = Package("f", {path: random.Random(0).randbytes(size) for path, size in SIZES.items()})
SMALL = Package("g", {"main.py": b"pass"})


async def written_by_outbox(*sent):
    written = []
    outbox = Outbox(written.append)
    for message in sent:
        outbox.send(message)
    await asyncio.sleep(0.2)
    return written


@in_virtual_time
async def test_a_warm_call_overtakes_large_code_and_a_call_that_needs_the_code_does_not():
    create = commands.Create("invoker-0", "new", "f")
    cold_call = messages.Invoke("new", "r1", b"{}")
    warm_call = messages.Invoke("old", "r2", b"{}")
    uninstall = messages.Uninstall("f")
    install = messages.Install(LARGE)
    written = await written_by_outbox(install, create, cold_call, warm_call, uninstall)
    assert written[1] == warm_call
    assert written[-4:] == [messages.Install(Package("f", {})), create, cold_call, uninstall]


@in_virtual_time
async def test_the_invoker_puts_the_pieces_together():
    written = await written_by_outbox(messages.Install(LARGE), messages.Install(SMALL))
    pieces = [message for message in written if isinstance(message, messages.CodePiece)]
    assert max(sum(map(len, piece.files.values())) for piece in pieces) < 2 * PIECE_BYTES
    link = SchedulerLink(ContainerSet(engine=None, image_cache=None))
    FakePeer(link).send(*written)
    assert link._code == {"f": messages.Install(LARGE), "g": messages.Install(SMALL)}
