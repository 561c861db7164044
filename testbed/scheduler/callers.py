"""Says which function, if any, made the HTTP request that is being handled.

Like a trace's context, it is a context variable, so that handlers need not pass it along.
"""

from contextvars import ContextVar
from typing import NamedTuple

from testbed.scheduling.core.outcomes import Origin


class Caller(NamedTuple):
    origin: Origin
    parent: str | None = None  # None also for a function that calls while it runs no call itself


OUTSIDE_CALLER = Caller(Origin.LOAD)
current_caller = ContextVar("current_caller", default=OUTSIDE_CALLER)
