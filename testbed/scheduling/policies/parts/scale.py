"""Scaling: how many containers a queue should have."""

from bisect import bisect
from math import ceil
from operator import attrgetter
from typing import Annotated

from msgspec import Meta

from testbed.scheduling.core.model import Queue
from testbed.scheduling.core.policy import one_per_request as one_per_request

AtLeastOne = Annotated[int, Meta(ge=1, le=10**9)]


def containers_for(requests: int, queue: Queue) -> int:
    """How many of the queue's containers it takes to run that many requests at once."""
    return ceil(requests / queue.function.spec.concurrency)


def count_arrived_by(queue: Queue, at: float) -> int:
    """How many of the waiting requests arrived at or before a time."""
    return bisect(queue.waiting, at, key=attrgetter("arrived_at"))
