"""The locustfile of `testbed run`: sends each request at its time, however many are in flight.

Locust's own users wait for each reply. They would slow down with the system, and hide its stalls.
"""

import gc
from pathlib import Path
from time import perf_counter

import gevent
import msgspec
from gevent.pool import Group
from locust import FastHttpUser, task

from testbed.load.exchange import ORDERS_FILE, SAMPLES_FILE, Orders, Sample
from testbed.load.inside_locust import exit_with_parent, id_and_outcome_of, run_errands

ORDERS = msgspec.msgpack.decode(Path(ORDERS_FILE).read_bytes(), type=Orders)
BODIES = [params.decode() for params in ORDERS.params]


class OpenLoop(FastHttpUser):
    concurrency = len(ORDERS.calls)  # the default of 10 would be a hidden queue
    network_timeout = ORDERS.patience_s
    default_headers = {"Authorization": f"Bearer {ORDERS.token}"}  # noqa: RUF012

    @task
    def send_schedule(self) -> None:
        gevent.spawn(exit_with_parent)
        gc.freeze()  # a full collection would make the sends late
        in_flight = Group()
        try:
            with Path(SAMPLES_FILE).open("wb", buffering=0) as self._samples:
                began = perf_counter()
                gevent.spawn(run_errands, ORDERS.errands, str(self.host), ORDERS.token)
                for position, (at_s, function, params, query) in enumerate(ORDERS.calls):
                    while (early_s := began + at_s - perf_counter()) > 0:
                        gevent.sleep(early_s)
                    in_flight.spawn(
                        self._send, position, began + at_s, function, query, BODIES[params]
                    )
                in_flight.join()  # Locust would otherwise kill the slowest requests unrecorded
        finally:  # never return to Locust's loop, which would send the schedule again
            self.environment.runner.quit()

    def _send(self, position: int, due: float, function: str, query: str, body: str) -> None:
        lag_s = perf_counter() - due
        response = self.client.post(f"/v1/functions/{function}/invoke{query}", body, name=function)
        latency_s = perf_counter() - due
        sample = Sample(position, lag_s, latency_s, *id_and_outcome_of(response))
        self._samples.write(msgspec.json.encode(sample) + b"\n")
