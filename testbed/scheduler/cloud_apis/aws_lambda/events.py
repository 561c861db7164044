"""What Lambda does with an `Event` invocation: it retries it, and tells a destination."""

import logging
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Self

import msgspec

from testbed.api.link.calls import MAX_BODY_BYTES, CallOptions
from testbed.functions.package import Package
from testbed.invoker.translation.json_values import as_json
from testbed.scheduler.async_calls import BUSY_KINDS
from testbed.scheduler.async_model import AsyncCall, CallHooks
from testbed.scheduler.callers import Caller
from testbed.scheduler.calls import Outcome
from testbed.scheduler.cloud_apis.aws_lambda.errors import LambdaError
from testbed.scheduler.cloud_apis.aws_lambda.event_settings import event_config_of
from testbed.scheduler.cloud_apis.aws_lambda.function_errors import error_document
from testbed.scheduler.cloud_apis.aws_lambda.names import name_and_qualifier, qualified_arn
from testbed.scheduler.cloud_apis.aws_lambda.versions import usable_version
from testbed.scheduler.cloud_apis.call_output import may_have_run
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.responses import STATUS_CODES, RefusedError
from testbed.scheduler.service import Scheduler
from testbed.scheduling.core.outcomes import FUNCTION_ERROR_KINDS, ErrorKind, Failure, Origin

DEFAULT_RETRIES = 2
DEFAULT_MAX_AGE_S = 6 * 3600
FIRST_BACKOFF_S = 1.0
MAX_BACKOFF_DELAYS = 5  # Lambda's longest backoff, 5 minutes, in units of the retry delay
MIN_BACKOFF_S = 0.01  # A retry delay of zero must not make a throttled event spin.
# Waiting does not cure the first three, and a restart must not make a call run twice.
FINAL_KINDS = {
    ErrorKind.UNKNOWN_FUNCTION,
    ErrorKind.POLICY_FAILED,
    ErrorKind.TOO_DEEP,
    ErrorKind.SCHEDULER_LOST,
}

logger = logging.getLogger(__name__)


class EventState(msgspec.Struct):
    """How an event was addressed, and what its retries have used up."""

    qualifier: str
    version: str
    backoff_s: float
    function_errors: int = 0


class Event(CallHooks):
    """Holds one event's state. Its function's settings are read as needed."""

    kind = "lambda"

    def __init__(
        self, scheduler: Scheduler, deployments: Deployments, function: str, state: EventState
    ) -> None:
        self._scheduler = scheduler
        self._deployments = deployments
        self._name = function
        self._state = state
        self._why_it_failed = "RetriesExhausted"

    @classmethod
    def new(
        cls, scheduler: Scheduler, deployments: Deployments, package: Package, qualifier: str
    ) -> Self:
        backoff_s = min(FIRST_BACKOFF_S, scheduler.settings.retry_delay_s)
        state = EventState(qualifier, usable_version(package, qualifier), backoff_s)
        return cls(scheduler, deployments, package.name, state)

    def state(self) -> EventState:
        return self._state

    def submit(
        self,
        payload: bytes,
        caller: Caller,
        options: CallOptions,
        needs_token: bool,
        is_follow_up: bool = False,
    ) -> AsyncCall:
        return self._scheduler.async_calls.submit(
            self._name,
            payload,
            caller,
            needs_token=needs_token,
            hooks=self,
            options=options,
            is_follow_up=is_follow_up,
        )

    def accepts_despite(self, failure: Failure) -> bool:
        return failure.kind in BUSY_KINDS

    def retry_delay_s(self, call: AsyncCall, failure: Failure) -> float | None:
        package = self._deployments.find(self._name)
        if package is None or failure.kind in FINAL_KINDS:
            return None
        if package.reserved_concurrency == 0:
            self._why_it_failed = "ZeroReservedConcurrency"
            return None

        config = event_config_of(package)
        retry_delay_s = self._scheduler.settings.retry_delay_s
        if failure.kind in FUNCTION_ERROR_KINDS:
            self._state.function_errors += 1
            retries = config.maximum_retry_attempts
            if self._state.function_errors > (DEFAULT_RETRIES if retries is None else retries):
                return None
            delay_s = retry_delay_s * self._state.function_errors
        else:
            delay_s = max(self._state.backoff_s, MIN_BACKOFF_S)
            self._state.backoff_s = min(2 * delay_s, MAX_BACKOFF_DELAYS * retry_delay_s)

        age_s = self._scheduler.now - call.arrived_at
        if age_s + delay_s > (config.maximum_event_age_in_seconds or DEFAULT_MAX_AGE_S):
            self._why_it_failed = "EventAgeExceeded"
            return None
        return delay_s

    def ended(self, call: AsyncCall, outcome: Outcome) -> None:
        package = self._deployments.find(self._name)
        if package is None:
            return
        arn = event_config_of(package).destination(is_success=outcome.record.failure is None)
        if not arn:
            return
        try:
            self._invoke_destination(arn, call, self._invocation_record(call, outcome, package))
        except (RefusedError, LambdaError) as error:
            logger.warning("the outcome of %s did not reach %s: %s", call.id, arn, error)

    def _invoke_destination(self, arn: str, call: AsyncCall, record: bytes) -> None:
        """The destination's call is a child of this one, so the core stops a loop of them."""
        if len(record) > MAX_BODY_BYTES:
            raise RefusedError(ErrorKind.TOO_LARGE, "with its event, it is over the payload limit")
        name, qualifier = name_and_qualifier(arn)
        destination = self._deployments.get(name)
        event = Event.new(self._scheduler, self._deployments, destination, qualifier)
        caller = Caller(Origin.FUNCTION, call.attempt.request)
        event.submit(
            record, caller, CallOptions(MAX_BODY_BYTES), call.needs_token, is_follow_up=True
        )

    def _invocation_record(self, call: AsyncCall, outcome: Outcome, package: Package) -> bytes:
        failure = outcome.record.failure
        response: dict[str, object] = {
            "statusCode": HTTPStatus.OK,
            "executedVersion": self._state.version,
        }
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        record: dict[str, object] = {
            "version": "1.0",
            "timestamp": now.replace("+00:00", "Z"),
            "requestContext": {
                "requestId": self._scheduler.continuity.uuid_of(call.id),
                "functionArn": qualified_arn(self._name, self._state.qualifier),
                "condition": self._why_it_failed if failure else "Success",
                "approximateInvokeCount": call.progress.attempts,
            },
            "requestPayload": msgspec.Raw(call.attempt.payload),
            "responseContext": response,
        }
        if failure is None:
            record["responsePayload"] = msgspec.Raw(as_json(outcome.result))
        elif may_have_run(outcome.record):
            response["functionError"] = "Unhandled"
            record["responsePayload"] = error_document(failure, outcome.result, package)
        else:
            record["responseContext"] = {"statusCode": STATUS_CODES[failure.kind]}
        return msgspec.json.encode(record)
