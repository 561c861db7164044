"""Keeps unfinished async calls on disk."""

import msgspec
from msgspec import Raw, Struct

from testbed.api.link.calls import CallOptions
from testbed.scheduler.async_model import AsyncCall, Progress
from testbed.scheduler.state.database import Database


class StoredCall(Struct):
    """The part of a call that never changes, and may be large."""

    function: str
    payload: bytes
    options: CallOptions
    needs_token: bool
    arrived_at: float
    hooks: str  # their `CallHooks.kind`


class StoredProgress(Struct):
    progress: Progress
    hooks_state: Raw


class CallStore:
    """Stages the changes to unfinished calls, by their ids."""

    def __init__(self, database: Database) -> None:
        self._calls = database.table("calls", StoredCall)
        self._progress = database.table("progress", StoredProgress)

    def load(self) -> list[tuple[str, StoredCall, StoredProgress]]:
        progress = self._progress.load()
        return [(key, call, progress[key]) for key, call in self._calls.load().items()]

    def add(self, call: AsyncCall) -> None:
        attempt = call.attempt
        stored = StoredCall(
            function=attempt.function,
            payload=attempt.payload,
            options=attempt.options,
            needs_token=call.needs_token,
            arrived_at=call.arrived_at,
            hooks=call.hooks.kind,
        )
        self._calls.put(call.id, stored)
        self.update(call)

    def update(self, call: AsyncCall) -> None:
        hooks_state = Raw(msgspec.msgpack.encode(call.hooks.state()))
        self._progress.put(call.id, StoredProgress(call.progress, hooks_state))

    def delete(self, call: AsyncCall) -> None:
        self._calls.delete(call.id)
        self._progress.delete(call.id)
