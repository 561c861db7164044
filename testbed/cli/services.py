"""scheduler and invoker."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.common import Engine, EngineKind, Policy, StemCells, prepare_engine


def scheduler(
    bind: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Beyond loopback, calls need the token too.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="For callers.")] = 8640,
    link_port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="For invokers. 0 takes a free one.")
    ] = 0,
    policy: Policy = None,
    stem_cells: StemCells = None,
) -> None:
    """Run a scheduler alone, as Compose does. Its token is TESTBED_TOKEN."""
    from testbed.experiment.services import run_scheduler
    from testbed.load.schema import ClusterEntry
    from testbed.policies.catalog import DEFAULT_POLICY, anchored, make_policy

    policy = anchored(policy or DEFAULT_POLICY, Path.cwd())
    make_policy(policy)
    run_scheduler(bind, port, link_port, policy, ClusterEntry(stem_cells=stem_cells or 0))


def invoker(
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="[default: the host's name]")
    ] = None,
    memory: Annotated[str, typer.Option(metavar="SIZE", help="For its containers.")] = "1Gi",
    engine: Engine = EngineKind.DOCKER,
    heartbeat_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Touched each second, for a health check.")
    ] = None,
) -> None:
    """Run one invoker, for the scheduler that TESTBED_URL and TESTBED_TOKEN name."""
    from socket import gethostname

    from testbed.client import Client
    from testbed.experiment.services import run_invoker
    from testbed.files import check_writable
    from testbed.load.schema import ClusterEntry, InvokerEntry
    from testbed.load.workload import check_cluster
    from testbed.quantities import Size

    entry = InvokerEntry(name or gethostname(), Size.parse(memory))
    check_cluster(cluster := ClusterEntry([entry]))
    if heartbeat_file:
        check_writable(heartbeat_file)
    with Client.of_running_testbed() as client:
        setup = prepare_engine(engine, cluster)
        run_invoker(client, entry.name, int(entry.memory), setup, str(heartbeat_file or ""))
