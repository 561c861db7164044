import asyncio

import pytest

from testbed.api import Conditions, EngineInfo
from testbed.core.specs import Limits
from testbed.link.messages import Hello
from testbed.package import Package
from testbed.scheduler.replies import RefusedError
from testbed.scheduler.service import Scheduler
from testbed.scheduler.settings import SchedulerSettings


class SilentLink:
    def send(self, message):
        pass


def test_the_parameters_of_unanswered_requests_are_bounded():
    async def scenario():
        scheduler = Scheduler(SchedulerSettings("", "", 0, 0, 0, "", "cas", 1, Limits(), 1, False))
        hello = Hello("", "i", 1, 2**30, EngineInfo(*"abcd", 1, 1), Conditions(0, 0, 0, 0))
        scheduler.invoker_joined(hello, SilentLink())
        scheduler.deploy(Package("f", {}))
        mebibyte = bytes(2**20)
        calls = [asyncio.create_task(scheduler.invoke("f", mebibyte)) for _ in range(512)]
        await asyncio.sleep(0)
        with pytest.raises(RefusedError, match="512 MiB"):
            await scheduler.invoke("f", b"{}")
        scheduler.delete("f")
        await asyncio.gather(*calls)
        record, _ = await scheduler.invoke("f", mebibyte)
        assert record.failure.kind == "unknown_function", "answers free the room"

    asyncio.run(scenario())
