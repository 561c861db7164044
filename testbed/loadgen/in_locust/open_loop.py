"""The locustfile of `testbed run`: sends each request at its time, however many are in flight.

Locust's ordinary users wait for each reply, so they would slow down with the system and hide its
stalls. Instead each worker has a single user, which starts a `ShardSender`. The sender gets its
shard of the schedule from the master's `Coordinator`. A Locust with no workers plays both roles,
and delivers the messages to itself.
"""

import gc
import os
from functools import cache
from time import perf_counter
from typing import Any, cast

import gevent
import msgspec
from gevent.pool import Group
from gevent.queue import Queue
from locust import User, constant, events, runners, task
from locust.env import Environment

from testbed.api.endpoint import Endpoint
from testbed.loadgen.exchange import ClientSample, ScheduledCall, Shard
from testbed.loadgen.in_locust import coordinator
from testbed.loadgen.in_locust.common import exit_with_parent
from testbed.loadgen.in_locust.curve import encrypt_worker_links
from testbed.loadgen.in_locust.shard_client import ShardClient
from testbed.system.limits import raise_open_file_limit
from testbed.util.text import plural

ENDPOINT = Endpoint.from_environment()
CLOCK_READINGS = 8
REPORT_INTERVAL_S = 0.1

# Locust internals: a worker reads this global to decide when its master is gone. With the default
# of 60 s, workers on other machines would keep sending for a minute after a run is killed.
runners.MASTER_HEARTBEAT_TIMEOUT = 10

if ENDPOINT.tls_context:  # This also fetches the certificate, before the load can wait for it.
    encrypt_worker_links(ENDPOINT.token)


@events.init.add_listener  # type: ignore[untyped-decorator]
def set_up_process(environment: Environment, **_: object) -> None:
    raise_open_file_limit()
    gevent.spawn(exit_with_parent)
    if isinstance(environment.runner, runners.WorkerRunner):
        environment.process_exit_code = 1  # a worker has failed until its sender finishes
    else:
        coordinator.Coordinator(environment.runner, ENDPOINT).start()


class OpenLoop(User):
    """A user whose only job is to start its worker's sender."""

    wait_time = constant(3600)

    @task
    def start_sender(self) -> None:
        _start_sender_once(self.environment)


@cache
def _start_sender_once(environment: Environment) -> None:
    """The sender has its own greenlet, since Locust moves users when a worker joins or leaves."""
    greenlet = gevent.spawn(ShardSender(environment).run)
    greenlet.link_exception(lambda _: os._exit(1))


class ShardSender:
    """Sends one worker's shard, and holds the samples that the master has not yet been sent."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._runner = cast(Any, environment.runner)
        self._answers: Any = Queue()
        self._samples: list[ClientSample] = []
        self._runner.register_message(coordinator.ANSWER, self._answer_received)

    def run(self) -> None:
        proof = coordinator.token_proof(self._runner.client_id, ENDPOINT.token)
        encoded_shard = self._ask_master(coordinator.GET_SHARD, proof)
        if encoded_shard is None:
            self._succeed("The run has enough workers already.")
            return
        self._send_shard(msgspec.msgpack.decode(encoded_shard, type=Shard))
        self._report_samples()
        self._succeed("All are answered.")
        self._runner.send_message(coordinator.DONE)

    def _send_shard(self, shard: Shard) -> None:
        client = ShardClient(shard, self._environment, ENDPOINT)
        in_flight = Group()
        gc.freeze()  # a full garbage collection would make requests late

        clock_offset_s = self._master_clock_offset_s()
        start_at = self._ask_master(coordinator.GET_START) - clock_offset_s
        print(f"Sending {plural(len(shard.calls), 'request')}", flush=True)
        gevent.spawn(self._report_samples_forever)
        for call in shard.calls:
            due_at = start_at + call.at_s
            while (early_s := due_at - perf_counter()) > 0:
                gevent.sleep(early_s)
            in_flight.spawn(self._send_call, client, call, due_at)
        in_flight.join()

    def _send_call(self, client: ShardClient, call: ScheduledCall, due_at: float) -> None:
        lag_s = perf_counter() - due_at
        verdict = client.send(call)
        latency_s = perf_counter() - due_at
        self._samples.append(ClientSample(call.position, lag_s, latency_s, *verdict))

    def _master_clock_offset_s(self) -> float:
        """Measure how far the master's clock is ahead of this one, by Cristian's algorithm.

        The result is accurate to within half of the quickest round trip.
        """
        readings: list[tuple[float, float]] = []
        for _ in range(CLOCK_READINGS):
            asked_at = perf_counter()
            master_time = self._ask_master(coordinator.GET_CLOCK)
            answered_at = perf_counter()
            round_trip_s = answered_at - asked_at
            offset_s = master_time - (asked_at + answered_at) / 2
            readings.append((round_trip_s, offset_s))
        _, best_offset_s = min(readings)
        return best_offset_s

    def _ask_master(self, message_type: str, data: object = None) -> Any:
        """Send a message, and wait for the answer. Only one question is open at a time."""
        self._runner.send_message(message_type, data)
        return self._answers.get()

    def _answer_received(self, msg: Any, **_: object) -> None:
        self._answers.put(msg.data)

    def _report_samples_forever(self) -> None:
        while True:
            gevent.sleep(REPORT_INTERVAL_S)
            self._report_samples()

    def _report_samples(self) -> None:
        if not self._samples:
            return
        lines = msgspec.json.Encoder().encode_lines(self._samples)
        self._samples.clear()  # before sending, which lets other greenlets add samples
        self._runner.send_message(coordinator.SAMPLES, lines)

    def _succeed(self, message: str) -> None:
        print(message, flush=True)
        self._environment.process_exit_code = 0
