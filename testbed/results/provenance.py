"""What it takes to repeat a run, or to tell whether two can be compared."""

import os
import platform
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from msgspec import Struct

import testbed
from testbed.api.status import EngineInfo, Status
from testbed.platforms.costs import Costs
from testbed.scheduling.loading.catalog import PolicyChoice
from testbed.workload.run_plan import RunPlan
from testbed.workload.saved_copy import digest


class Provenance(Struct):
    """The code, settings and machine that produced a run."""

    began: str
    testbed_id: str  # the `testbed.id` label of the run's containers
    workload_digest: str
    policy_digest: str
    settings: dict[str, object]
    engine: EngineInfo
    host: dict[str, object]
    versions: dict[str, str]
    # These have defaults because a saved run may lack them.
    policy_parameters: dict[str, str] = {}
    testbed_digest: str = ""
    costs: Costs | None = None  # only in a simulated or emulated run
    other_engines: list[EngineInfo] = []  # only if the testbed spans several hosts
    workers: int = 1  # Locust's worker processes
    tls: bool = False  # The load and the links were encrypted, which adds to each latency.


def provenance_of(
    run: RunPlan,
    policy: PolicyChoice,
    engine: EngineInfo,
    scheduler_seed: int,
    testbed_id: str = "",
    costs: Costs | None = None,
) -> Provenance:
    cluster = run.workload.file.cluster
    invoker_memory = {invoker.name: int(invoker.memory) for invoker in cluster.all_invokers()}
    return Provenance(
        began=datetime.now(UTC).isoformat(timespec="seconds"),
        testbed_id=testbed_id,
        workload_digest=digest(run.workload),
        policy_digest=policy.digest(),
        settings={
            "invoker_memory": invoker_memory,
            "launch_limit": _launch_limit(cluster.launch_limit, engine, costs),
            "limits": cluster.limits(),
            "scheduler_seed": scheduler_seed,
            "warmup_s": float(run.workload.file.warmup),
        },
        engine=engine,
        host=_host(),
        versions=_versions(),
        policy_parameters=policy.formatted_arguments(),
        testbed_digest=testbed_digest(),
        costs=costs,
    )


def provenance_of_testbed(
    status: Status, began: datetime, workload_digest: str, policy: PolicyChoice | None
) -> Provenance:
    """For a run with no plan. `policy` is None if this machine lacks the testbed's policy."""
    engine, *other_engines = status.engines
    scheduler = status.scheduler
    costs = status.emulation.model.costs if status.emulation else None
    return Provenance(
        began=began.isoformat(timespec="seconds"),
        testbed_id=status.id,
        workload_digest=workload_digest,
        policy_digest=scheduler.policy_digest,
        settings={
            "invoker_memory": {invoker.name: invoker.memory for invoker in status.invokers},
            "launch_limit": _launch_limit(scheduler.launch_limit, engine, costs),
            "limits": scheduler.limits,
            "scheduler_seed": scheduler.seed,
            "warmup_s": 0.0,
        },
        engine=engine,
        host=_host(),
        versions=_versions(),
        policy_parameters=policy.formatted_arguments() if policy else {},
        testbed_digest=testbed_digest(),
        costs=costs,
        other_engines=other_engines,
        tls=status.uses_tls,
    )


def _launch_limit(chosen: int | None, engine: EngineInfo, costs: Costs | None) -> int:
    platform_limit = costs.launch_limit if costs else None
    return chosen or platform_limit or (costs or engine).cores


def _host() -> dict[str, object]:
    return {"platform": platform.platform(), "cores": os.cpu_count()}


@cache
def testbed_digest() -> str:
    """A digest of this package's source, since a change to scheduling need not be in a policy."""
    root = Path(testbed.__file__).parent
    source_hash = sha256()
    for path in sorted(root.rglob("*.py")):
        if not path.is_relative_to(root / "_bundled"):
            source_hash.update(path.read_bytes())
    return source_hash.hexdigest()


@cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("testbed", "locust", "docker")}
    return packages | {"python": platform.python_version()}
