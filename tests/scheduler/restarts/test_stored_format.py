"""The state that a killed scheduler left in format 1 must open in every later release.

The folder `format-1` is frozen. Its scheduler had cordoned and labelled invoker-0, and had these
async calls. `WAITING` has one of each API's, none of which had reached its function.
"""

import shutil
from pathlib import Path

from testbed.scheduling.core.outcomes import ErrorKind, Origin
from tests.scheduler.restarts.test_kills_at_any_point import event_function, plain_function
from tests.scheduler.restarts.world import function
from tests.support.virtual_time import advance, in_virtual_time

ENDED = "r1"
RUNNING = "r2"
WAITING = {"r3": b'{"api": "testbed"}', "r4": b'{"api": "lambda"}', "r5": b'{"api": "openwhisk"}'}


def stored_functions():
    others = [function("slow"), function("destination"), function("timer", every_s=10)]
    return [plain_function(), event_function(), *others]


@in_virtual_time
async def test_format_1_opens_whole(world):
    shutil.copytree(Path(__file__).with_name("format-1"), world.folder)
    await world.start(*stored_functions())
    await advance(15)

    calls = world.scheduler.async_calls
    assert calls.get(ENDED).outcome.result == b'{"ended": true}'
    assert calls.get(RUNNING).outcome.record.failure.kind is ErrorKind.SCHEDULER_LOST
    assert {call_id: calls.get(call_id).outcome.result for call_id in WAITING} == WAITING

    records = world.request_records
    assert records[0].request == ENDED
    assert sum(record.function == "destination" for record in records) == 1
    assert any(record.origin is Origin.TIMER for record in records)
    activations = world.process.routes._openwhisk_api._invocations._activations
    assert len(activations.newest_first()) == 2
    traits = world.scheduler.core.cluster.invokers["invoker-0"].spec.traits
    assert (dict(traits.labels), len(traits.taints)) == ({"zone": "a"}, 1)
