"""The documents of the HTTP API. Their field names are its JSON keys, and memory is in bytes."""

import hmac
from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from testbed.platforms.catalog import LOCAL
from testbed.platforms.emulation import Launches
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import Failure
from testbed.scheduling.core.pod_spec import Key, Taint, Value
from testbed.scheduling.core.specs import (
    CORDON,
    GangSpec,
    NodeAttributes,
)

MAX_PARAMS_BYTES = 2**20
MAX_GANG_TIMEOUT_S = 3600
SETTLE_TIMEOUT_S = 30.0  # how long a run waits for launches, and for recovery from faults

REQUEST_ID_HEADER = "Testbed-Request-Id"
START_HEADER = "Testbed-Start"
COLD_REASON_HEADER = "Testbed-Cold-Reason"
IGNORED_QUERY_HEADER = "Testbed-Ignored-Query"
LAUNCHES_HEADER = "Testbed-Launches"  # "emulated", or absent if launches are real
TIMING_HEADER = "Server-Timing"
ERROR_HEADER = "Testbed-Error"  # the failure's kind; a function's own response never has it
TOKEN_HEADER = "Testbed-Token"  # for the gateway, where Authorization may be the function's own

T = TypeVar("T")


class ErrorReply(Struct):
    """The body of every reply that is not a success."""

    error: Failure


# POST /v1/functions/NAME/invoke


def gang_query(gang: GangSpec | None) -> str:
    """The query string that makes a call a member of `gang`."""
    if gang is None:
        return ""
    timeout = f"{gang.timeout_s:f}s"
    return f"?gang={gang.name}&size={gang.size}&at_least={gang.at_least}&timeout={timeout}"


class Accepted(Struct):
    """The reply to an async call."""

    id: str


# GET /v1/requests/ID


class AsyncStatus(Struct, omit_defaults=True):
    """How far an async call has come."""

    id: str
    function: str
    state: Literal["queued", "running", "ok", "failed"]  # It is queued between attempts too.
    attempts: int  # so far, with any that is queued or running, and any that was throttled
    last_attempt: str  # its request id, which is `id` unless the call was retried
    result: Raw = Raw()  # the function's JSON, if the state is ok
    error: Failure | None = None  # if the state is failed
    last_error: Failure | None = None  # why it is being retried
    # The rest are given once it has ended. All but the latency describe its last attempt.
    start: str | None = None
    cold_reason: str | None = None
    timings_ms: dict[str, float] = {}
    latency_ms: float | None = None
    launches: Launches = "real"

    @property
    def has_ended(self) -> bool:
        return self.state in ("ok", "failed")


# PUT /v1/timers


class TimerRun(Struct, forbid_unknown_fields=True):
    """A run's load, which begins now, and whose clock the timers are to follow."""

    duration_s: Annotated[float, Meta(ge=0)] | None  # None if its end is not known yet
    functions: list[str] | None = None  # None for all


# PUT /v1/functions/NAME/trial


class TrialResult(Struct):
    """The code has loaded in a container of its own, and is deployed."""

    init_ms: float = 0.0


# PUT /v1/pool

PoolSizes = dict[str, Annotated[int, Meta(ge=0, le=10**6)]]  # containers at once, by function


# PATCH /v1/invokers/NAME


class InvokerChange(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What `label`, `taint`, `cordon`, `uncordon` and `drain` send."""

    labels: dict[Key, Value | None] = {}  # a value of None removes the label
    taint: list[Taint] = []
    untaint: list[str] = []  # each is KEY or KEY:EFFECT
    cordon: bool | None = None
    drain: bool = False

    def applied_to(self, attributes: NodeAttributes) -> NodeAttributes:
        merged = {**attributes.labels, **self.labels}
        labels = {key: value for key, value in merged.items() if value is not None}
        return replace(attributes, labels=labels, taints=self._change_taints(attributes.taints))

    def _change_taints(self, current: list[Taint]) -> list[Taint]:
        """As in Kubernetes, a cordon is a taint, and a key and an effect identify a taint."""
        added = list(self.taint)
        removed = set(self.untaint)
        if self.drain or self.cordon:
            added.append(CORDON)
        elif self.cordon is False:
            removed.add(CORDON.key)
        kept = [
            taint
            for taint in current
            if taint.key not in removed and f"{taint.key}:{taint.effect}" not in removed
        ]
        by_identity = {(taint.key, taint.effect): taint for taint in kept + added}
        return list(by_identity.values())


# GET /v1/logs, /v1/records and /v1/stories


class Page(Struct, Generic[T]):
    """A slice of a bounded journal, which a client reads by position."""

    entries: list[T]
    next: int  # where the next page starts
    missed: int  # entries that were dropped before they were read


class LogLine(Struct, gc=False):
    at: float  # seconds since the epoch
    function: str
    container: str
    text: str
    request: str = ""  # the container's latest call, or "" before its first

    def __str__(self) -> str:
        time = datetime.fromtimestamp(self.at)
        return f"{time:%T} {self.function}/{self.container} | {self.text}"


class TreeRow(Struct, omit_defaults=True):
    """One call in a chain's tree, or several that are folded into one row."""

    depth: int  # 0 for the first caller
    note: str  # such as "async" or "failed: timeout"; for a folded row, what it stands for
    calls: int = 1
    # A folded row has none of the rest.
    request: str | None = None
    function: str | None = None
    start: str | None = None  # None also for a call that never ran
    arrived_ms: float | None = None  # after the first caller arrived
    wait_ms: float | None = None
    run_ms: float | None = None
    is_critical: bool = False  # it is on the critical path


class Explanation(Struct, omit_defaults=True):
    """What happened to one request or container, and why."""

    request: str  # or the container's id
    headline: str
    parts: dict[str, str]  # paragraphs, by title
    tree: list[TreeRow] = []  # the chain that it is in, if any, with each call before its children


# GET /v1/live


class SecondSample(Struct):
    """The requests that were answered during one second."""

    ok: int = 0
    failed: int = 0
    cold: int = 0
    queued: int = 0  # at the end of the second
    # The latency of the successful requests, as the scheduler measured it.
    p50_ms: float | None = None
    p95_ms: float | None = None


class ColdStart(Struct):
    request: str
    function: str
    invoker: str
    reason: str
    waited_ms: float
    ago_s: float


class InvokerView(Struct):
    name: str
    is_ready: bool
    memory: int
    reserved: int
    containers: list[tuple[str, str | None, Phase]]  # name, function and phase


class FunctionView(Struct):
    name: str
    queued: int
    containers: int


class LiveView(Struct):
    """What the dashboard and `status --watch` show."""

    policy: str
    engine: str
    queued: int
    running: int
    alerts: list[str]
    invokers: list[InvokerView]
    functions: list[FunctionView]
    seconds: list[SecondSample]  # oldest first
    cold_starts: list[ColdStart]  # newest first
    platform: str = LOCAL


def dashboard_key(token: str) -> str:
    """The key in the dashboard's URL. A URL is easily shared, so the key only allows viewing."""
    return hmac.digest(token.encode(errors="replace"), b"view", "sha256").hex()[:32]
