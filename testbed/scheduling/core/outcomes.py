"""How a request can start and end."""

from enum import StrEnum

from msgspec import Struct


class Start(StrEnum):
    """What state a request found its container in."""

    COLD = "cold"  # the request waited for the container's launch
    PREWARMED = "prewarmed"  # cold, but on a stem cell
    RESUMED = "resumed"  # the container was paused
    WARM = "warm"


COLD_STARTS = (Start.COLD, Start.PREWARMED)


class Origin(StrEnum):
    """What made a request."""

    LOAD = "load"  # any caller outside the testbed
    TIMER = "timer"
    FUNCTION = "function"
    RETRY = "retry"  # another attempt at an async call that failed


class ColdReason(StrEnum):
    """Why a request found no container available. The first that applies is given."""

    WARM_ELSEWHERE = "warm_elsewhere"
    ALL_BUSY = "all_busy"
    FIRST_CALL = "first_call"
    # The rest say how the function's last container went.
    EVICTED = "evicted"
    EXPIRED = "expired"
    CRASHED = "crashed"
    REDEPLOYED = "redeployed"


class ErrorKind(StrEnum):
    BAD_REQUEST = "bad_request"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN = "forbidden"
    UNKNOWN_FUNCTION = "unknown_function"
    UNKNOWN_ROUTE = "unknown_route"
    UNKNOWN_REQUEST = "unknown_request"
    RESULT_DROPPED = "result_dropped"
    TOO_LARGE = "too_large"
    QUEUE_FULL = "queue_full"
    THROTTLED = "throttled"
    TOO_DEEP = "too_deep"
    DEADLOCK = "deadlock"
    ABANDONED = "abandoned"
    STORAGE_FAILED = "storage_failed"
    BUILD_FAILED = "build_failed"
    FUNCTION_ERROR = "function_error"
    INIT_FAILED = "init_failed"
    CRASHED = "crashed"
    OUT_OF_MEMORY = "out_of_memory"
    RESULT_TOO_LARGE = "result_too_large"
    INVOKER_LOST = "invoker_lost"
    SCHEDULER_LOST = "scheduler_lost"
    UNSCHEDULABLE = "unschedulable"
    PREEMPTED = "preempted"
    GANG_FAILED = "gang_failed"
    QUEUE_TIMEOUT = "queue_timeout"
    POLICY_FAILED = "policy_failed"
    SHUTTING_DOWN = "shutting_down"
    TIMEOUT = "timeout"


# The function itself went wrong, as opposed to the caller or the cluster.
FUNCTION_ERROR_KINDS = frozenset(
    {
        ErrorKind.FUNCTION_ERROR,
        ErrorKind.INIT_FAILED,
        ErrorKind.CRASHED,
        ErrorKind.OUT_OF_MEMORY,
        ErrorKind.RESULT_TOO_LARGE,
        ErrorKind.TIMEOUT,
    }
)


class Failure(Struct, frozen=True):
    kind: ErrorKind
    message: str
