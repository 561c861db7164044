"""The files through which a run and its Locust process talk, and what those files hold."""

from http import HTTPStatus

from msgspec import Struct

from testbed.api.endpoint import Endpoint
from testbed.workload.arrivals import HttpRequest

PLAN_FILE = "plan.msgpack"  # to Locust: a `LoadPlan` or a `SuitePlan`
SAMPLES_FILE = "samples.jsonl"  # from Locust: a `ClientSample` on each line
EVENTS_FILE = "events.jsonl"  # from Locust: a `ClosedLoopEvent` on each line

# A sample's outcome is one of these, or else the kind of error that the testbed replied with.
OK = "ok"
NO_REPLY = "no_reply"
LOCUST_FAILURE = "locust_failure"  # the user's locustfile failed the request


def is_client_error(status: int) -> bool:
    return HTTPStatus.BAD_REQUEST <= status < HTTPStatus.INTERNAL_SERVER_ERROR


class AdminAction(Struct, array_like=True):
    """An HTTP request that changes an invoker or injects a fault. It is not part of the load."""

    at_s: float
    method: str
    path: str
    body: bytes
    kills_scheduler: bool = False


class ClientSample(Struct, array_like=True, gc=False):
    """One request as the client saw it. Both times count from when the request was due."""

    position: int  # in the schedule
    lag_s: float | None  # how late it was sent; None in a closed loop, where nothing is due
    latency_s: float
    request: str | None  # the id that the scheduler gave the request
    outcome: str  # as the testbed judges it, so a function's own 404 is OK
    status: int = 0  # of a function's own reply by the gateway
    refusal: str = ""  # why it failed, if no record of the scheduler's can say


# The open loop, which sends a schedule.


class ScheduledCall(Struct, array_like=True, gc=False):
    """An arrival, in the compact form that a worker is sent."""

    position: int  # in the whole schedule
    at_s: float
    function: str
    params_index: int  # into `Shard.params`
    query: str  # the query string that names its gang, or empty


class Shard(Struct):
    """The calls that one worker sends."""

    timeout_s: float  # how long a reply may take
    # These have no duplicates, since a large payload may be sent a million times.
    params: list[bytes | HttpRequest]
    calls: list[ScheduledCall]


class LoadPlan(Struct):
    """What Locust's master needs in order to send a schedule."""

    schedule: Shard  # every call; the master splits them among the workers
    worker_count: int
    admin_actions: list[AdminAction]


# The closed loop, which runs a user's own locustfile.


class SuitePlan(Struct):
    """What the recorder needs in order to run a user's locustfile against the testbed."""

    endpoint: Endpoint
    gateway_url: str
    routes: dict[str, str]  # the function of each route
    seed: int
    timeout_s: float  # how long a reply may take
    stop_after_s: float  # when to stop a test that has not ended by itself
    admin_actions: list[AdminAction]


class RequestSent(Struct, tag=True, array_like=True, gc=False):
    """A user sent a request. These events, in order, are the closed loop's schedule."""

    at_s: float
    function: str  # empty if the request called no function
    http: HttpRequest | None = None  # only its method and path; None for a call by the API


class RequestAccepted(Struct, tag=True, array_like=True):
    """The locustfile marked a function's 4xx as a success."""

    position: int


class RequestRejected(Struct, tag=True, array_like=True):
    """The locustfile marked a request as failed, or gave up waiting for the reply."""

    request: str | None
    message: str


class SuiteEnded(Struct, tag=True, array_like=True):
    """Locust is about to exit. This is the last event."""

    length_s: float = 0.0
    exit_code: int | None = None  # if the locustfile set one
    locust_exit_code: int | None = None  # what plain Locust would have exited with
    stopped_after_s: float | None = None  # if the test did not end by itself
    stop_reason: str | None = None  # the message of a `StopTest` that ended the test
    stats_reset_at_s: float | None = None  # when Locust's own statistics were last reset
    other_hosts: list[str] = []  # those that the testbed stood in for
    other_requests: int = 0  # how many requests succeeded without calling a function
    custom_requests: int = 0  # how many the locustfile reported from clients of its own
    accepted_failures: int = 0  # how many failed, and were marked as successes by the locustfile
    abandoned_requests: int = 0  # how many were in flight when Locust stopped their users
    was_short_of_cpu: bool = False
    stray_error: str | None = None  # an exception that followed no reply, such as a listener's


ClosedLoopEvent = RequestSent | RequestAccepted | RequestRejected | SuiteEnded
