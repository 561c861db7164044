"""What becomes of a Lambda event, on a virtual clock."""

import json
from types import SimpleNamespace

import msgspec
import pytest

from testbed.api.link.calls import PLAIN_CALL
from testbed.functions.aws import LATEST, function_arn
from testbed.functions.package import Package
from testbed.scheduler.callers import OUTSIDE_CALLER
from testbed.scheduler.cloud_apis.annotations import with_annotation
from testbed.scheduler.cloud_apis.aws_lambda.event_settings import EVENT_SETTINGS, StoredSettings
from testbed.scheduler.cloud_apis.aws_lambda.events import Event
from testbed.scheduler.cloud_apis.aws_lambda.requests import EventInvokeConfig
from testbed.scheduler.deployments import Deployments
from testbed.scheduling.core.chains.lineage import MAX_DEPTH
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.scheduling.core.records import RequestRecord
from tests.scheduler.echo import join_echo_invoker
from tests.scheduler.fakes import SchedulerUnderTest
from tests.support.virtual_time import advance, in_virtual_time, settle

ERROR = Failure(ErrorKind.FUNCTION_ERROR, "KeyError: 1")


class Rig:
    def __init__(self):
        self.testbed = SchedulerUnderTest()
        self.scheduler = self.testbed.scheduler
        self.invoker = join_echo_invoker(self.testbed)

    def deploy(self, name, config=None, **settings):
        stored = StoredSettings(msgspec.convert(config or {}, EventInvokeConfig), LATEST, 0)
        package = Package(name, {"main.py": b""}, **settings)
        self.scheduler.deploy(with_annotation(package, EVENT_SETTINGS, stored))

    def send(self):
        deployments = Deployments(self.scheduler, SimpleNamespace())
        event = Event.new(self.scheduler, deployments, self.scheduler.packages["f"], LATEST)
        return event.submit(b"[1]", OUTSIDE_CALLER, PLAIN_CALL, needs_token=False).id

    def records(self, function="f"):
        entries = self.scheduler.records.read(0).entries
        requests = [each for each in entries if type(each) is RequestRecord]
        return [each for each in requests if each.function == function]

    def failure_of(self, request_id):
        return self.scheduler.async_calls.get(request_id).outcome.record.failure


def passing_to(function, when):
    return {"DestinationConfig": {when: {"Destination": function_arn(function)}}}


@in_virtual_time
async def test_an_error_is_retried_after_one_minute_and_then_two_under_one_id():
    rig = Rig()
    rig.invoker.failure = ERROR
    request_id = rig.send()
    await advance(3000)
    assert [(round(each.arrived_at), each.origin, each.parent) for each in rig.records()] == [
        (0, "load", None),
        (60, "retry", "r1"),
        (180, "retry", "r2"),
    ]
    uuid = rig.scheduler.continuity.uuid_of(request_id)
    assert {call.uuid for call in rig.invoker.calls} == {uuid}
    assert rig.scheduler.async_calls.get(request_id).attempts == 3


@pytest.mark.parametrize(
    ("config", "reserved", "condition", "attempts"),
    [
        ({"MaximumRetryAttempts": 0}, None, "RetriesExhausted", 1),
        ({"MaximumEventAgeInSeconds": 100}, None, "EventAgeExceeded", 2),
        ({}, 0, "ZeroReservedConcurrency", 1),
    ],
)
@in_virtual_time
async def test_the_destination_hears_why_an_event_failed(config, reserved, condition, attempts):
    rig = Rig()
    rig.deploy("g", {"MaximumRetryAttempts": 0})
    rig.deploy("f", config | passing_to("g", "OnFailure"), reserved_concurrency=reserved)
    rig.invoker.failure = ERROR
    rig.send()
    await advance(3000)
    assert (len(rig.records("f")), len(rig.records("g"))) == (attempts, 1)
    record = json.loads(rig.invoker.calls[-1].payload)
    assert record["requestContext"]["condition"] == condition
    assert record["requestContext"]["approximateInvokeCount"] == attempts
    assert record["requestPayload"] == [1]


@in_virtual_time
async def test_throttled_events_run_as_soon_as_there_is_room():
    rig = Rig()
    rig.deploy("f", reserved_concurrency=1)
    rig.invoker.run_s = 10
    ids = [rig.send() for _ in range(20)]
    await advance(201)
    assert [rig.failure_of(each) for each in ids] == [None] * 20
    assert len(rig.invoker.calls) == 20


@in_virtual_time
async def test_a_lost_invoker_uses_up_no_retry():
    rig = Rig()
    rig.deploy("f", {"MaximumRetryAttempts": 0})
    rig.invoker.is_lost_during_calls = True
    request_id = rig.send()
    await advance(30)
    join_echo_invoker(rig.testbed)
    await advance(300)
    assert rig.records()[0].failure.kind == "invoker_lost"
    assert rig.failure_of(request_id) is None


@pytest.mark.parametrize(
    ("interrupt", "kind"),
    [
        (lambda scheduler: scheduler.delete("f"), "unknown_function"),
        (lambda scheduler: scheduler.shut_down(), "shutting_down"),
    ],
)
@in_virtual_time
async def test_an_event_that_awaits_a_retry_ends_at_once_and_is_recorded(interrupt, kind):
    rig = Rig()
    rig.invoker.failure = ERROR
    request_id = rig.send()
    await advance(1)
    interrupt(rig.scheduler)
    await settle()
    assert rig.failure_of(request_id).kind == kind
    await advance(3000)
    assert [each.failure.kind for each in rig.records()] == ["function_error", kind]


@in_virtual_time
async def test_a_loop_of_destinations_stops():
    rig = Rig()
    rig.deploy("f", passing_to("g", "OnSuccess"))
    rig.deploy("g", passing_to("f", "OnSuccess"))
    rig.invoker.result = b"1"
    rig.send()
    await advance(60)
    assert len(rig.invoker.calls) == MAX_DEPTH
    assert rig.scheduler.async_calls.unfinished == {}
