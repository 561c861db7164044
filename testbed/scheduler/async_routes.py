"""The handlers that accept an async call on testbed's own route, and that report on one."""

import asyncio
from contextlib import suppress
from http import HTTPStatus

import msgspec
from aiohttp import hdrs, web

from testbed.api import models
from testbed.invoker.translation.json_values import as_json
from testbed.scheduler.access import WHERE_THE_TOKEN_IS, AccessControl
from testbed.scheduler.async_model import AsyncCall
from testbed.scheduler.async_results import EndedCall
from testbed.scheduler.callers import current_caller
from testbed.scheduler.responses import RefusedError, json_response
from testbed.scheduler.service import Scheduler
from testbed.scheduling.core.outcomes import ErrorKind, Origin
from testbed.scheduling.core.specs import GangSpec
from testbed.util.quantities import Duration


def shows_token(request: web.BaseRequest, access: AccessControl) -> bool:
    """Whether the request carries the token. A function's never does, although it is let in.

    Ids are easy to guess, so a call that was made with the token is read only with the token.
    """
    is_from_outside = current_caller.get().origin is Origin.LOAD
    return is_from_outside and access.is_token_in(request.headers.get(hdrs.AUTHORIZATION, ""))


class AsyncRoutes:
    def __init__(self, scheduler: Scheduler, access: AccessControl) -> None:
        self._scheduler = scheduler
        self._calls = scheduler.async_calls
        self._access = access

    def submit(
        self, request: web.BaseRequest, function: str, params: bytes, gang: GangSpec | None
    ) -> web.Response:
        needs_token = shows_token(request, self._access)
        caller = current_caller.get()
        call = self._calls.submit(function, params, caller, needs_token=needs_token, gang=gang)
        response = json_response(models.Accepted(call.id), HTTPStatus.ACCEPTED)
        response.headers[models.REQUEST_ID_HEADER] = call.id
        response.headers[hdrs.LOCATION] = f"/v1/requests/{call.id}"
        return response

    async def report(self, request: web.BaseRequest, name: str) -> web.Response:
        wait_s = float(Duration.parse(request.query.get("wait", "0s")))
        call = self._calls.get(name)
        if call.needs_token and not shows_token(request, self._access):
            raise RefusedError(
                ErrorKind.UNAUTHORIZED,
                f"a caller without the token can read only calls that were made without it, and "
                f"{name} was not; send Authorization: Bearer TOKEN; {WHERE_THE_TOKEN_IS}",
            )
        if isinstance(call, AsyncCall) and wait_s:
            with suppress(TimeoutError):
                await asyncio.wait_for(call.has_ended.wait(), wait_s)
            call = self._calls.get(name)
        if isinstance(call, AsyncCall):
            return json_response(self._describe_unfinished(call))
        is_emulated = self._scheduler.settings.emulation is not None
        return json_response(_describe_ended(name, call, is_emulated))

    def _describe_unfinished(self, call: AsyncCall) -> models.AsyncStatus:
        attempt = self._scheduler.core.cluster.requests.get(call.attempt.request)
        is_waiting = call.retry is not None or (attempt is not None and attempt.start is None)
        return models.AsyncStatus(
            id=call.id,
            function=call.attempt.function,
            state="queued" if is_waiting else "running",
            attempts=call.progress.attempts,
            last_attempt=call.attempt.request,
            last_error=call.progress.last_failure,
        )


def _describe_ended(request_id: str, call: EndedCall, is_emulated: bool) -> models.AsyncStatus:
    record = call.outcome.record
    stages_s = {
        "queue": record.queue_s,
        "launch": record.launch_s,
        "init": record.init_s,
        "run": record.run_s,
    }
    status = models.AsyncStatus(
        id=request_id,
        function=record.function,
        state="failed" if record.failure else "ok",
        attempts=call.attempts,
        last_attempt=record.request,
        error=record.failure,
        start=record.start,
        cold_reason=record.cold_reason,
        timings_ms={stage: round(seconds * 1e3, 3) for stage, seconds in stages_s.items()},
        latency_ms=round((record.at - call.arrived_at) * 1e3, 3),
        launches="emulated" if is_emulated else "real",
    )
    if record.failure is None:
        # A handler that was called through Lambda's API may have returned any bytes.
        status.result = msgspec.Raw(as_json(call.outcome.result))
    return status
