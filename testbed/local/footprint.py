"""Refuses an emulated cluster that this machine cannot hold, and finds a size that it can."""

from dataclasses import dataclass

import psutil

from testbed.api.status import EngineInfo
from testbed.util.constants import GIB, MAX_LOCAL_INVOKERS, MAX_POOLED_CONTAINERS, MIB
from testbed.util.errors import BadInputError
from testbed.util.text import plural

# These are a little above what the benchmark `emulated-size` measures.
FIXED_BYTES = 430 * MIB  # the supervisor, the scheduler, the pool and Locust
INVOKER_BYTES = 24 * MIB
POOLED_CONTAINER_BYTES = 40 * MIB  # with a Node.js runtime in it
RUNTIME_BYTES = 3 * MIB  # a forked runtime, without what its function allocates
PROCESS_BYTES = 8 * MIB  # a runtime under the process engine


@dataclass(frozen=True)
class Footprint:
    """What an emulated cluster runs on this machine at its peak."""

    invokers: int
    runtimes: int = 0  # emulated containers
    pooled_containers: int = 0
    runtimes_per_invoker: int = 0  # the most that fit

    def memory_with(self, invokers: int) -> int:
        """The bytes that it takes with this many invokers, whose room may bound the runtimes."""
        runtimes = min(self.runtimes, invokers * self.runtimes_per_invoker)
        runtime_bytes = RUNTIME_BYTES if self.pooled_containers else PROCESS_BYTES
        pool_bytes = self.pooled_containers * POOLED_CONTAINER_BYTES
        return FIXED_BYTES + invokers * INVOKER_BYTES + pool_bytes + runtimes * runtime_bytes


def available_memory(engine: EngineInfo) -> int:
    return min(engine.memory, psutil.virtual_memory().available)


def check_fits(footprint: Footprint, available_bytes: int, flag: str) -> None:
    """`flag` is what a user writes before a number of invokers."""
    if footprint.pooled_containers > MAX_POOLED_CONTAINERS:
        raise BadInputError(
            f"this run needs a pool of {footprint.pooled_containers:,} Docker containers, and the "
            f"limit is {MAX_POOLED_CONTAINERS}; give the functions that have code `max_containers` "
            "that add up to no more, or use `run --sim`"
        )
    sizes = range(1, min(footprint.invokers, MAX_LOCAL_INVOKERS) + 1)
    fitting = [size for size in sizes if footprint.memory_with(size) <= available_bytes]
    if footprint.invokers in fitting:
        return
    cluster = plural(footprint.invokers, "invoker")
    if footprint.runtimes:
        cluster += f" with up to {plural(footprint.runtimes, 'container')}"
    if footprint.invokers > MAX_LOCAL_INVOKERS:
        cause = f"one machine runs at most {MAX_LOCAL_INVOKERS} invokers"
    else:
        needed_gib = footprint.memory_with(footprint.invokers) / GIB
        cause = f"it would take {needed_gib:.1f} GiB, and {available_bytes / GIB:.1f} are free"
    advice = f"{flag}{fitting[-1]} fits" if fitting else "give each invoker less memory"
    raise BadInputError(
        f"this machine cannot emulate {cluster}: {cause}; {advice}, and `run --sim` takes any size"
    )
