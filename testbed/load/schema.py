"""The keys of a workload file; docs/workloads.md is their reference."""

from collections.abc import Sequence
from math import inf
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from testbed.core.specs import Limits
from testbed.load.patterns import Bursts, Data, LoadEntry, Periodic, Poisson, Ramp
from testbed.package import DEFAULT_MEMORY, DEFAULT_TIMEOUT
from testbed.policies.catalog import DEFAULT_POLICY
from testbed.quantities import Duration, Size

AtLeastOne = Annotated[int, Meta(ge=1, le=10**6)]
DEFAULT_LIMITS = Limits()
MAX_STEM_CELLS = 64
MAX_REQUESTS = 10_000_000


class InvokerEntry(Struct, omit_defaults=True):
    name: str
    memory: Size


class ClusterEntry(Struct):
    invokers: AtLeastOne | Annotated[list[InvokerEntry], Meta(min_length=1)] = 4
    memory: Size = Size.parse("1Gi")
    launch_limit: AtLeastOne | None = None
    queue_length: AtLeastOne = DEFAULT_LIMITS.queue_length
    queue_timeout: Duration = Duration(DEFAULT_LIMITS.queue_timeout_s)
    pause_after: Duration = Duration(DEFAULT_LIMITS.pause_after_s)
    stem_cells: Annotated[int, Meta(ge=0, le=MAX_STEM_CELLS)] = 0

    def each_invoker(self) -> list[InvokerEntry]:
        if isinstance(self.invokers, list):
            return self.invokers
        return [InvokerEntry(f"invoker-{number}", self.memory) for number in range(self.invokers)]

    @property
    def total_memory(self) -> int:
        return sum(invoker.memory for invoker in self.each_invoker())

    def limits(self) -> Limits:
        return Limits(
            queue_length=self.queue_length,
            queue_timeout_s=float(self.queue_timeout),
            pause_after_s=float(self.pause_after),
            stem_cells=self.stem_cells,
        )


class FunctionEntry(Struct):
    name: str
    code: str | None = None
    memory: Size = DEFAULT_MEMORY
    timeout: Duration = DEFAULT_TIMEOUT
    network: str | None = None
    init: Duration | None = None
    run: Duration | None = None
    env: dict[str, str | None] | None = None
    env_file: str | None = None
    python: str | None = None
    image: str | None = None


class Trace(LoadEntry, tag="trace"):
    trace: str
    skip: Duration = field(name="from", default=Duration(0))
    duration: Duration | None = None
    sample: AtLeastOne | None = None
    sample_seed: int = 1
    speedup: Annotated[float, Meta(ge=1e-3, le=1e6)] = 1.0
    data: Data = field(default_factory=dict)
    # Of the functions that a production trace defines:
    memory: Size | None = None
    init: Duration | None = None

    @property
    def window(self) -> tuple[float, float]:
        """Where the slice begins and ends, on the trace's own clock."""
        return float(self.skip), inf if self.duration is None else self.skip + self.duration


class LocustEntry(Struct, omit_defaults=True):
    file: str
    args: list[str] = []
    users: AtLeastOne | None = None


class WorkloadFile(Struct):
    format: Literal[1] = 1
    name: str | None = None
    cluster: ClusterEntry = field(default_factory=ClusterEntry)
    policy: str = DEFAULT_POLICY
    warmup: Duration = Duration(0)
    functions: list[FunctionEntry] = []
    load: list[Poisson | Bursts | Ramp | Periodic | Trace] = []
    locust: LocustEntry | None = None
    expect: dict[str, Any] = {}


def is_text(keys: Sequence[str | int]) -> bool:
    """Where YAML must not make 3.1 of `3.10`, or False of `no`."""
    match keys:
        case ["functions", _, "python" | "env", *_] | ["locust", "args", *_]:
            return True
    return False
