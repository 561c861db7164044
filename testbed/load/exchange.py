"""What a run and its Locust process tell each other, through files in Locust's folder."""

from msgspec import Struct

from testbed.core.specs import GangTerms
from testbed.load.synthetic import params_to_sleep

ORDERS_FILE = "orders.msgpack"
SAMPLES_FILE = "samples.jsonl"
NEWS_FILE = "news.jsonl"
SURVEY_FILE = "survey.json"
FATAL = "testbed gives up: "  # begins the line of Locust's output that says why
NO_REPLY = "no_reply"
LOCUST_FAILURE = "locust_failure"
NO_DATA = b"{}"


class Arrival(Struct, gc=False):
    at_s: float
    function: str
    data: bytes = NO_DATA
    duration_s: float | None = None  # a trace's, for a synthetic function
    gang: GangTerms | None = None

    @property
    def params(self) -> bytes:
        return self.data if self.duration_s is None else params_to_sleep(self.duration_s)


class Errand(Struct, array_like=True):
    """A request that changes an invoker, or injects a fault. It is no part of the load."""

    at_s: float
    method: str
    path: str
    body: bytes


class Share(Struct):
    """The calls that one worker sends."""

    patience_s: float  # how long a reply may take
    params: list[bytes]  # each only once: a large payload may be sent a million times
    calls: list[tuple[int, float, str, int, str]]  # position, time, function, params and query


class Orders(Struct):
    whole: Share
    workers: int
    errands: list[Errand]


class Sample(Struct, array_like=True, gc=False):
    """One request as the client saw it. Both times count from when it should have been sent."""

    position: int  # in the schedule
    lag_s: float | None  # None in a closed loop, where nothing is due at a set time
    latency_s: float
    request: str | None
    outcome: str


# The rest is for a user's own locustfile.


class Survey(Struct):
    """What it would do, found by loading it without starting any user."""

    problem: str | None
    length_s: float = 0.0
    must_be_stopped: bool = False  # Locust ignores --run-time under a load shape
    heeds_users: bool = True
    options: dict[str, float | None] = {}
    locustfiles: list[str] = []
    modules: list[str] = []  # those that it imports from its own folder


class SuiteOrders(Struct):
    url: str
    token: str
    seed: int
    patience_s: float
    stop_after_s: float | None
    errands: list[Errand]


class Began(Struct, tag=True, array_like=True, gc=False):
    """Its position is the number of those before it."""

    at_s: float
    function: str


class Rejected(Struct, tag=True, array_like=True):
    """The locustfile judged a request to have failed, or gave up on it."""

    request: str | None
    message: str


class Ended(Struct, tag=True, array_like=True):
    length_s: float = 0.0
    exit_code: int | None = None  # if the locustfile set one
    other_requests: int = 0  # that succeeded, and called no function
    was_short_of_cpu: bool = False
    stray_error: str | None = None  # raised with no reply to blame it on


News = Began | Rejected | Ended
