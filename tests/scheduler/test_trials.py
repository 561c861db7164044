"""Which invoker tries new code. tests/e2e/test_edit_loop.py has trials on Docker."""

import asyncio

import pytest
from msgspec.structs import replace

from testbed.api.link import messages
from testbed.api.models import InvokerChange
from testbed.functions.package import Package
from testbed.scheduler.responses import RefusedError
from tests.scheduler.fakes import NAME, SchedulerUnderTest, hello
from tests.support.virtual_time import in_virtual_time, settle

PACKAGE = Package("f", {"main.py": b"# edited"})


def launched_trials(invoker):
    return sum(isinstance(message, messages.LaunchTrial) for message in invoker.take())


@in_virtual_time
async def test_a_trial_avoids_a_cordoned_invoker():
    testbed = SchedulerUnderTest()
    cordoned = testbed.join()
    other = testbed.connect()
    other.send(replace(hello(), name="invoker-1"))
    testbed.scheduler.invokers.apply_users_change(NAME, InvokerChange(cordon=True))
    trial = asyncio.create_task(testbed.scheduler.trials.run(PACKAGE))
    await settle()
    assert (launched_trials(cordoned), launched_trials(other)) == (0, 1)
    trial.cancel()


@in_virtual_time
async def test_a_trial_is_refused_if_every_invoker_is_cordoned():
    testbed = SchedulerUnderTest()
    testbed.join()
    testbed.scheduler.invokers.apply_users_change(NAME, InvokerChange(cordon=True))
    with pytest.raises(RefusedError, match="every invoker is cordoned"):
        await testbed.scheduler.trials.run(PACKAGE)
