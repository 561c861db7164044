"""OpenWhisk's record of a call, and the bounded store of those records."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

import msgspec

from testbed.api.models import LogLine
from testbed.functions.package import Package
from testbed.scheduler.calls import Outcome
from testbed.scheduler.cloud_apis.call_output import masked_error_document
from testbed.scheduler.cloud_apis.openwhisk.action import action_of, limits_of
from testbed.scheduler.cloud_apis.openwhisk.protocol import NAMESPACE, Document, now_ms, pairs
from testbed.scheduler.state.continuity import UUID_NUMBER_DIGITS
from testbed.scheduler.state.database import Database
from testbed.scheduling.core.outcomes import COLD_STARTS, FUNCTION_ERROR_KINDS, ErrorKind
from testbed.util.constants import MIB

MAX_ACTIVATIONS = 1000
MAX_KEPT_BYTES = 64 * MIB  # of results and logs


class Status(IntEnum):
    SUCCESS = 0
    APPLICATION_ERROR = 1
    ACTION_DEVELOPER_ERROR = 2
    WHISK_INTERNAL_ERROR = 3


@dataclass(slots=True)
class Activation:
    id: str
    path: str  # its action's
    start: int  # milliseconds since the epoch
    status: Status
    result: bytes  # JSON
    summary: dict[str, Any]  # msgspec cannot decode the `object` of a `Document`.
    logs: bytes = b"[]"  # JSON
    is_stored: bool = False  # Its caller got only its id, so it must outlast a restart.

    @property
    def size(self) -> int:
        return len(self.result) + len(self.logs)

    def response(self) -> Document:
        return {
            "status": self.status.name.lower().replace("_", " "),
            "success": self.status is Status.SUCCESS,
            "result": msgspec.Raw(self.result),
        }

    def document(self) -> Document:
        return self.summary | {"response": self.response(), "logs": msgspec.Raw(self.logs)}


def make_activation(activation_id: str, function: Package, outcome: Outcome) -> Activation:
    """As in OpenWhisk, the duration includes the initialisation, and the wait is all the rest."""
    record = outcome.record
    action = action_of(function)
    annotations: Document = {
        "path": f"{NAMESPACE}/{action.path}",
        "kind": action.kind,
        "limits": limits_of(function),
        "timeout": record.failure is not None and record.failure.kind is ErrorKind.TIMEOUT,
        "waitTime": round((record.queue_s + record.launch_s) * 1e3),
    }
    if record.start in COLD_STARTS:
        annotations["initTime"] = round(record.init_s * 1e3)
    duration = round((record.init_s + record.run_s) * 1e3)
    end = now_ms()
    start = end - duration
    status, result = _status_and_result(outcome, function)
    summary: Document = {
        "activationId": activation_id,
        "namespace": NAMESPACE,
        "subject": NAMESPACE,
        "name": action.name,
        "version": action.version,
        "publish": False,
        "start": start,
        "end": end,
        "duration": duration,
        "statusCode": status,
        "annotations": pairs(annotations),
    }
    return Activation(activation_id, action.path, start, status, result, summary)


def _status_and_result(outcome: Outcome, function: Package) -> tuple[Status, bytes]:
    failure = outcome.record.failure
    if failure is None:
        return Status.SUCCESS, outcome.result
    if failure.kind is ErrorKind.FUNCTION_ERROR:
        status = Status.APPLICATION_ERROR
    elif failure.kind in FUNCTION_ERROR_KINDS:
        status = Status.ACTION_DEVELOPER_ERROR
    else:
        status = Status.WHISK_INTERNAL_ERROR
    result = masked_error_document(outcome.result, function.env)
    if result is None or "error" not in result:
        result = {"error": failure.message}
    return status, msgspec.json.encode(result)


class ActivationStore:
    """Holds the latest activations. Their logs arrive a moment after them."""

    def __init__(self, database: Database) -> None:
        self._stored = database.table("activations", Activation)
        self._by_id = self._stored.load()  # oldest first
        self._log_readers: dict[str, asyncio.Task[None]] = {}  # by id, until the logs are there
        self._kept_bytes = sum(activation.size for activation in self._by_id.values())
        self._last_dropped = ""  # the highest id; those of one testbed differ only in their numbers

    def add(self, activation: Activation, lines: Awaitable[list[LogLine]]) -> None:
        self._by_id[activation.id] = activation
        self._kept_bytes += activation.size
        self._store(activation)
        self._log_readers[activation.id] = asyncio.create_task(self._add_logs(activation, lines))
        self._trim()

    def find(self, activation_id: str) -> Activation | None:
        return self._by_id.get(activation_id)

    def why_missing(self, activation_id: str) -> str:
        first_id = self._last_dropped[:-UUID_NUMBER_DIGITS] + "0" * UUID_NUMBER_DIGITS
        if first_id < activation_id <= self._last_dropped:
            return (
                f"that activation has been dropped; testbed keeps at most the last "
                f"{MAX_ACTIVATIONS:,}, or {MAX_KEPT_BYTES // MIB} MiB"
            )
        return "no activation has had that id since the testbed started"

    def newest_first(self) -> list[Activation]:
        return list(reversed(self._by_id.values()))

    async def wait_for_logs(self, activation: Activation) -> None:
        reader = self._log_readers.get(activation.id)
        if reader is not None:
            await asyncio.shield(reader)

    async def _add_logs(self, activation: Activation, lines: Awaitable[list[LogLine]]) -> None:
        logs = msgspec.json.encode([_format_line(line) for line in await lines])
        del self._log_readers[activation.id]
        if activation.id in self._by_id:
            self._kept_bytes += len(logs) - len(activation.logs)
        activation.logs = logs
        self._store(activation)
        self._trim()

    def _store(self, activation: Activation) -> None:
        if activation.is_stored and activation.id in self._by_id:
            self._stored.put(activation.id, activation)

    def _trim(self) -> None:
        while len(self._by_id) > MAX_ACTIVATIONS or self._kept_bytes > MAX_KEPT_BYTES:
            oldest = self._by_id.pop(next(iter(self._by_id)))
            self._kept_bytes -= oldest.size
            if oldest.is_stored:
                self._stored.delete(oldest.id)
            self._last_dropped = max(self._last_dropped, oldest.id)


def _format_line(line: LogLine) -> str:
    """A container's two streams reach testbed as one."""
    return f"{datetime.fromtimestamp(line.at, UTC):%Y-%m-%dT%H:%M:%S.%fZ} stdout: {line.text}"
