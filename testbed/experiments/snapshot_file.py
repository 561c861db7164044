"""The file that `testbed place` reads: a cluster at one moment, and a function to place on it."""

from collections.abc import Iterator
from pathlib import Path
from sys import float_info
from typing import Annotated, Any, Literal

from msgspec import Meta

from testbed.scheduling.policies.kubernetes import Scoring
from testbed.util.errors import BadInputError
from testbed.util.yaml_file import YamlFile
from testbed.workload.schema import FunctionEntry, InvokerEntry, PlacementKeys, must_stay_text

MAX_INVOKERS = 20_000
MAX_CONTAINERS = 150_000  # the most pods that a Kubernetes cluster supports
# A function can be pasted from a workload, so these keys are accepted although they play no part.
UNUSED_FUNCTION_KEYS = (
    "code",
    "timeout",
    "network",
    "init",
    "run",
    "compute",
    "env",
    "env_file",
    "python",
    "protocol",
    "handler",
    "command",
    "container_port",
    "concurrency",
    "reserved_concurrency",
    "routes",
    "min_containers",
    "keep_alive",
    "every",
    "cron",
    "trigger",
    "calls",
)


class SnapshotContainer(FunctionEntry):
    """A container that is already on an invoker. It has the same keys as a function."""

    state: Literal["busy", "idle", "paused"] = "busy"
    started: Annotated[float, Meta(ge=-float_info.max, le=float_info.max)] = 0.0  # must be finite


class SnapshotInvoker(InvokerEntry):
    containers: list[SnapshotContainer] = []  # noqa: RUF012

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cores is not None or self.speed is not None:
            raise ValueError("`cores` and `speed` play no part in placement; `cpu` does")


class SnapshotFile(PlacementKeys):
    """A cluster's invokers with their containers, and the function to place among them."""

    invokers: list[SnapshotInvoker]
    function: FunctionEntry
    format: Literal[1] = 1
    policy: str = "kubernetes"
    scoring: Scoring | None = None
    # These two are ignored. They let a file describe itself and the answer that it should get.
    about: Any = None
    expect: Any = None


def read_snapshot(path: Path) -> SnapshotFile:
    snapshot = YamlFile(path, must_stay_text).convert(SnapshotFile)
    invokers = sum(entry.count or 1 for entry in snapshot.invokers)
    if not 0 < invokers <= MAX_INVOKERS:
        raise BadInputError(f"{path}: a snapshot has from 1 to {MAX_INVOKERS:,} invokers")
    containers = sum((entry.count or 1) * len(entry.containers) for entry in snapshot.invokers)
    if containers > MAX_CONTAINERS:
        raise BadInputError(f"{path}: over the limit of {MAX_CONTAINERS:,} containers")
    return snapshot


def snapshot_notes(snapshot: SnapshotFile) -> Iterator[str]:
    """Point out the settings that have no effect."""
    unused_keys = sorted(set(_unused_keys(snapshot)))
    if unused_keys:
        yield f"These keys play no part in placing one container: {', '.join(unused_keys)}."
    name = snapshot.function.name
    if any(container.name == name for entry in snapshot.invokers for container in entry.containers):
        yield f"A container named {name} counts as a separate function. Only labels relate the two."


def _unused_keys(snapshot: SnapshotFile) -> Iterator[str]:
    yield from (key for key in ("descheduler", "pressure") if getattr(snapshot, key) is not None)
    yield from _changed_keys("function", snapshot.function, UNUSED_FUNCTION_KEYS)
    for invoker in snapshot.invokers:
        if invoker.launch_rate is not None:
            yield "invokers.launch_rate"
        for container in invoker.containers:
            yield from _changed_keys(
                "containers", container, (*UNUSED_FUNCTION_KEYS, "max_containers")
            )


def _changed_keys(section: str, function: FunctionEntry, keys: tuple[str, ...]) -> list[str]:
    default = FunctionEntry(function.name)
    return [f"{section}.{key}" for key in keys if getattr(function, key) != getattr(default, key)]
