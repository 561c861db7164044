"""The handlers that invoke actions, and that read their activations."""

import asyncio
from http import HTTPStatus

import msgspec
from aiohttp import web

from testbed.api.models import MAX_PARAMS_BYTES, REQUEST_ID_HEADER
from testbed.functions.package import Package
from testbed.scheduler import queries
from testbed.scheduler.async_model import AsyncCall, CallHooks
from testbed.scheduler.bodies import BodyReader
from testbed.scheduler.callers import current_caller
from testbed.scheduler.calls import Outcome
from testbed.scheduler.cloud_apis.call_output import lines_of_call, may_have_run, testbed_headers
from testbed.scheduler.cloud_apis.openwhisk import protocol
from testbed.scheduler.cloud_apis.openwhisk.activation import (
    Activation,
    ActivationStore,
    Status,
    make_activation,
)
from testbed.scheduler.cloud_apis.openwhisk.catalog import Catalog
from testbed.scheduler.documents import NO_PARAMS, check_params
from testbed.scheduler.responses import JSON, STATUS_CODES, json_response
from testbed.scheduler.service import Scheduler
from testbed.scheduler.state.continuity import UUID_NUMBER_DIGITS
from testbed.util.errors import BadInputError

ACTIVATION_ID_HEADER = "X-OpenWhisk-Activation-Id"
MAX_BLOCKING_MS = 60_000


class Invocations:
    def __init__(self, scheduler: Scheduler, catalog: Catalog, bodies: BodyReader) -> None:
        self._scheduler = scheduler
        self._catalog = catalog
        self._bodies = bodies
        self._activations = ActivationStore(scheduler.database)

    def restore_hooks(self, function: str, stored_state: msgspec.Raw) -> CallHooks:
        state = msgspec.msgpack.decode(stored_state, type=_InvocationState)
        # The function may have been deleted while the call ran.
        package = self._scheduler.packages.get(function) or Package(function, {})
        return _Invocation(self._scheduler, self._activations, package, state.first_log_index)

    async def invoke(self, request: web.BaseRequest, path: str) -> web.Response:
        self._catalog.get_action(path)
        wants_only_result = queries.flag(request.query, "result")
        is_blocking = queries.flag(request.query, "blocking")
        timeout_s = _timeout_s(request)

        body = await self._bodies.read_and_hold(request, MAX_PARAMS_BYTES)
        try:
            params = body or NO_PARAMS
            check_params(params)
            function = self._catalog.get_action(path)  # It may have changed while the body arrived.
            first_log_index = self._scheduler.logs.next_index
            invocation = _Invocation(self._scheduler, self._activations, function, first_log_index)
            if not is_blocking:
                return invocation.submit(params)
            return await invocation.call(params, timeout_s, wants_only_result)
        finally:
            self._bodies.release(body)

    async def list_activations(self, request: web.BaseRequest) -> web.Response:
        query = request.query
        since = queries.whole_number(query, "since")
        upto = queries.whole_number(query, "upto") or protocol.now_ms()
        matching = [
            activation
            for activation in self._activations.newest_first()
            if since <= activation.start <= upto and query.get("name", "") in ("", activation.path)
        ]
        ended = [activation for activation in matching if not self._is_unfinished(activation.id)]
        page = protocol.page_of(request, ended)
        if not queries.flag(query, "docs"):
            return json_response([activation.summary for activation in page])
        for activation in page:
            await self._activations.wait_for_logs(activation)
        return json_response([activation.document() for activation in page])

    async def get_activation(self, request: web.BaseRequest, name: str) -> web.Response:
        activation = self._find(name)
        await self._activations.wait_for_logs(activation)
        return json_response(activation.document())

    async def get_result(self, request: web.BaseRequest, name: str) -> web.Response:
        return json_response(self._find(name).response())

    async def get_logs(self, request: web.BaseRequest, name: str) -> web.Response:
        activation = self._find(name)
        await self._activations.wait_for_logs(activation)
        return json_response({"logs": activation.document()["logs"]})

    def _find(self, activation_id: str) -> Activation:
        if self._is_unfinished(activation_id):
            raise protocol.not_found_error("that activation has not ended yet")
        activation = self._activations.find(activation_id)
        if activation is None:
            raise protocol.not_found_error(self._activations.why_missing(activation_id))
        return activation

    def _is_unfinished(self, activation_id: str) -> bool:
        request_id = "r" + activation_id[-UUID_NUMBER_DIGITS:].lstrip("0")
        call = self._scheduler.async_calls.find_unfinished(request_id)
        return call is not None and activation_id == _activation_id(self._scheduler, request_id)


class _InvocationState(msgspec.Struct):
    first_log_index: int


class _Invocation(CallHooks):
    """One call of an action. It keeps the activation, whether or not its caller still waits."""

    kind = "openwhisk"

    def __init__(
        self,
        scheduler: Scheduler,
        activations: ActivationStore,
        function: Package,
        first_log_index: int,
    ) -> None:
        self._scheduler = scheduler
        self._activations = activations
        self._function = function
        self._first_log_index = first_log_index

    def state(self) -> _InvocationState:
        return _InvocationState(self._first_log_index)

    def submit(self, params: bytes) -> web.Response:
        call = self._scheduler.async_calls.submit(
            self._function.name, params, current_caller.get(), needs_token=True, hooks=self
        )
        return self._accepted(call)

    async def call(self, params: bytes, timeout_s: float, wants_only_result: bool) -> web.Response:
        """Wait for the outcome. A call that takes longer than `timeout_s` goes on as async."""
        pending = self._scheduler.submit(self._function.name, params, current_caller.get())
        try:
            await asyncio.wait([pending.answered], timeout=timeout_s)
        except asyncio.CancelledError:
            self._scheduler.abandon(pending)
            raise
        so_far = self._scheduler.record_so_far(pending.request)
        if so_far is not None:
            calls = self._scheduler.async_calls
            return self._accepted(calls.take_over(pending, so_far, self, needs_token=True))

        outcome = pending.answered.result()
        record = outcome.record
        if record.failure and not may_have_run(record):
            status = STATUS_CODES[record.failure.kind]
            response = protocol.error_response(status, record.failure.message)
        else:
            response = _activation_response(self._keep_activation(outcome), wants_only_result)
        response.headers.update(testbed_headers(self._scheduler, record))
        return response

    def ended(self, call: AsyncCall, outcome: Outcome) -> None:
        self._keep_activation(outcome, is_stored=True)

    def _accepted(self, call: AsyncCall) -> web.Response:
        activation_id = _activation_id(self._scheduler, call.id)
        response = json_response({"activationId": activation_id}, HTTPStatus.ACCEPTED)
        response.headers.update({ACTIVATION_ID_HEADER: activation_id, REQUEST_ID_HEADER: call.id})
        return response

    def _keep_activation(self, outcome: Outcome, is_stored: bool = False) -> Activation:
        activation_id = _activation_id(self._scheduler, outcome.record.request)
        activation = make_activation(activation_id, self._function, outcome)
        activation.is_stored = is_stored
        lines = lines_of_call(self._scheduler, outcome.record, self._first_log_index)
        self._activations.add(activation, lines)
        return activation


def _activation_id(scheduler: Scheduler, request_id: str) -> str:
    return scheduler.continuity.uuid_of(request_id).replace("-", "")


def _timeout_s(request: web.BaseRequest) -> float:
    timeout_ms = queries.whole_number(request.query, "timeout", MAX_BLOCKING_MS)
    if not 1 <= timeout_ms <= MAX_BLOCKING_MS:
        raise BadInputError(f"`timeout` must be from 1 to {MAX_BLOCKING_MS:,} milliseconds")
    return timeout_ms / 1e3


def _activation_response(activation: Activation, wants_only_result: bool) -> web.Response:
    """As in OpenWhisk, this does not wait for the logs, so a caller with no token sees none."""
    if wants_only_result:
        response = web.Response(body=activation.result, content_type=JSON)
    else:
        response = json_response(activation.document())
    if activation.status is not Status.SUCCESS:
        response.set_status(HTTPStatus.BAD_GATEWAY)
    response.headers[ACTIVATION_ID_HEADER] = activation.id
    return response
