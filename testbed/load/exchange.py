"""What a run and its Locust process tell each other, through two files in Locust's folder."""

from msgspec import Struct

from testbed.load.synthetic import params_to_sleep

ORDERS_FILE = "orders.msgpack"
SAMPLES_FILE = "samples.jsonl"
NO_REPLY = "no_reply"
NO_DATA = b"{}"


class Arrival(Struct, gc=False):
    at_s: float
    function: str
    data: bytes = NO_DATA
    duration_s: float | None = None  # a trace's, for a synthetic function

    @property
    def params(self) -> bytes:
        return self.data if self.duration_s is None else params_to_sleep(self.duration_s)


class Orders(Struct):
    token: str
    patience_s: float  # how long a reply may take
    params: list[bytes]  # each only once: a large payload may be sent a million times
    calls: list[tuple[float, str, int]]  # time, function, and which params


class Sample(Struct, array_like=True, gc=False):
    """One request as the client saw it. Both times count from when it should have been sent."""

    position: int  # in the schedule
    lag_s: float
    latency_s: float
    request: str | None
    outcome: str
