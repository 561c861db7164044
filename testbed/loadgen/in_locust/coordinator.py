"""The master's side of the open loop: it splits the schedule, sets the start and merges samples.

Each worker sends these messages, in this order. The first three get an ANSWER.

    GET_SHARD   with proof that the worker has the token; the answer is its shard, or None
    GET_CLOCK   several times; the answer is the master's clock
    GET_START   the answer is the start time on that clock, and comes once every worker has asked
    SAMPLES     many times, as replies come in
    DONE        when all of the worker's requests have been answered

A shard is assigned only once. If its worker is lost the run is invalid, and nothing is sent again.
"""

import hmac
from pathlib import Path
from time import perf_counter
from typing import Any, NoReturn

import gevent
import msgspec
from locust.runners import STATE_MISSING, MasterRunner
from msgspec.structs import replace

from testbed.api.endpoint import Endpoint
from testbed.loadgen.exchange import PLAN_FILE, SAMPLES_FILE, LoadPlan
from testbed.loadgen.in_locust.common import abort, send_admin_actions

# These names cross the network, to workers whose testbed may be of another version.
GET_SHARD = "share"
GET_CLOCK = "clock"
GET_START = "start"
SAMPLES = "samples"
DONE = "done"
ANSWER = "answer"

DELIVERY_TIME_S = 0.1  # long enough for a message to reach every worker
WORKER_CHECK_INTERVAL_S = 0.5


def token_proof(worker_id: str, token: str) -> bytes:
    """Prove that a worker has the token without sending it, as the link may be in the clear."""
    return hmac.digest(token.encode(), f"worker {worker_id}".encode(), "sha256")


class Coordinator:
    """Holds the run's plan, and which workers have a shard, are ready to start, and are done."""

    def __init__(self, runner: Any, endpoint: Endpoint) -> None:
        self._runner = runner
        self._endpoint = endpoint
        # The run starts Locust in the scratch folder that they share.
        self._plan = msgspec.msgpack.decode(Path(PLAN_FILE).read_bytes(), type=LoadPlan)
        self._samples_file = Path(SAMPLES_FILE).open("wb", buffering=0)  # noqa: SIM115
        self._is_distributed = isinstance(runner, MasterRunner)
        self._assigned: list[str] = []  # the ids of the workers that have a shard
        self._ready: set[str] = set()
        self._done: set[str] = set()

    def start(self) -> None:
        # Locust passes each message to its handler under the name `msg`.
        self._runner.register_message(GET_SHARD, self._assign_shard)
        self._runner.register_message(GET_CLOCK, self._tell_clock)
        self._runner.register_message(GET_START, self._start_when_all_are_ready)
        self._runner.register_message(SAMPLES, self._save_samples)
        self._runner.register_message(DONE, self._quit_when_all_are_done)
        if self._is_distributed:
            gevent.spawn(self._watch_workers)

    def _assign_shard(self, msg: Any, **_: object) -> None:
        worker_id = msg.node_id
        expected_proof = token_proof(worker_id, self._endpoint.token)
        if self._is_distributed and not hmac.compare_digest(msg.data, expected_proof):
            self._abort_run(f"the worker on {_host_of(worker_id)} has another testbed's token")
        shard_index = len(self._assigned)
        if shard_index == self._plan.worker_count:
            self._answer(worker_id, None)
            return
        self._assigned.append(worker_id)
        # Workers take the calls in turn, so each burst is spread over all of them.
        calls = self._plan.schedule.calls[shard_index :: self._plan.worker_count]
        shard = replace(self._plan.schedule, calls=calls)
        self._answer(worker_id, msgspec.msgpack.encode(shard))

    def _tell_clock(self, msg: Any, **_: object) -> None:
        self._answer(msg.node_id, perf_counter())

    def _start_when_all_are_ready(self, msg: Any, **_: object) -> None:
        self._ready.add(msg.node_id)
        all_have_joined = len(self._assigned) == self._plan.worker_count
        if not (all_have_joined and self._ready.issuperset(self._assigned)):
            return
        start_at = perf_counter() + DELIVERY_TIME_S
        gevent.spawn_later(
            DELIVERY_TIME_S, send_admin_actions, self._plan.admin_actions, self._endpoint
        )
        for worker_id in self._assigned:
            self._answer(worker_id, start_at)

    def _save_samples(self, msg: Any, **_: object) -> None:
        if msg.node_id in self._assigned:
            self._samples_file.write(msg.data)

    def _quit_when_all_are_done(self, msg: Any, **_: object) -> None:
        self._done.add(msg.node_id)
        if self._done.issuperset(self._assigned):
            gevent.spawn(self._runner.quit)  # `quit` blocks, and must not hold up other messages

    def _watch_workers(self) -> None:
        # Locust internals: a worker that quits is removed from `runner.clients`, and one that
        # misses its heartbeats is marked STATE_MISSING. Locust itself would carry on without it.
        while True:
            gevent.sleep(WORKER_CHECK_INTERVAL_S)
            for worker_id in set(self._assigned) - self._done:
                node = self._runner.clients.get(worker_id)
                if node is None or node.state == STATE_MISSING:
                    host = _host_of(worker_id)
                    self._abort_run(f"the worker on {host} was lost, or far too busy")

    def _answer(self, worker_id: str, data: object) -> None:
        self._runner.send_message(ANSWER, data, worker_id)

    def _abort_run(self, problem: str) -> NoReturn:
        # Locust internals: "quit" is Locust's own message that tells every worker to exit.
        self._runner.send_message("quit")
        gevent.sleep(DELIVERY_TIME_S)
        abort(problem)


def _host_of(worker_id: str) -> str:
    # Locust internals: a worker's id is HOSTNAME_UUID. Only error messages depend on this.
    host, _, _ = worker_id.rpartition("_")
    return host
