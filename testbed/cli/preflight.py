"""Prepares the engine for a live testbed, and warns if the machine is too small for it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from testbed.cli.output import notify, warn
from testbed.util.constants import EngineKind

if TYPE_CHECKING:
    from testbed.api.status import EngineInfo
    from testbed.invoker.engines import EngineSetup
    from testbed.workload.loader import Workload
    from testbed.workload.schema import ClusterEntry


def prepare_engine(kind: EngineKind, cluster: "ClusterEntry") -> "EngineSetup":
    from testbed.invoker.engines import engine_class
    from testbed.platforms.catalog import LOCAL

    engine = engine_class(kind).prepare(notify)
    # An emulated cluster is meant to be larger than this machine, and has a check of its own.
    if cluster.platform_name == LOCAL and cluster.total_memory > engine.info.memory:
        invokers_gib = cluster.total_memory / 2**30
        engine_gib = engine.info.memory / 2**30
        warn(
            f"the invokers have {invokers_gib:.1f} GiB in all, and the engine only "
            f"{engine_gib:.1f}; functions that use their memory may be killed"
        )
    return engine


def warn_if_over_capacity(workload: "Workload", engines: Sequence["EngineInfo"], seed: int) -> None:
    from msgspec.structs import replace

    from testbed.experiments.capacity import check_capacity

    combined = replace(
        engines[0],
        cores=sum(engine.cores for engine in engines),
        memory=sum(engine.memory for engine in engines),
    )
    warning = check_capacity(workload, combined, seed)
    if warning:
        warn(warning)
