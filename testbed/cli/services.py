"""The commands for several machines: `scheduler`, `credentials`, `invoker` and `worker`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.options import (
    PLACEMENT_PANEL,
    CpuOption,
    EngineOption,
    GatewayPortOption,
    LabelsOption,
    MaxContainersOption,
    PolicyOption,
    ResourcesOption,
    SchedulerSeedOption,
    StemCellsOption,
)
from testbed.cli.output import notify
from testbed.cli.preflight import prepare_engine
from testbed.util.constants import (
    ALL_ADDRESSES,
    DEFAULT_PORT,
    DEFAULT_SEED,
    LOOPBACK,
    MAX_PORT,
    MAX_WORKERS,
    EngineKind,
)
from testbed.util.errors import BadInputError, UnavailableError

if TYPE_CHECKING:
    from testbed.api.client import Client
    from testbed.api.tls.join_token import JoinToken

TLS_PANEL = "TLS"
JoinOption = Annotated[
    str | None,
    typer.Option(
        metavar="TOKEN",
        help="The scheduler's join token. TESTBED_JOIN keeps it out of `ps`.",
    ),
]


def scheduler(
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="A workload, for its policy, limits and rules."),
    ] = None,
    bind: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="Where to listen. Beyond loopback, calls need the token too."
        ),
    ] = LOOPBACK,
    port: Annotated[
        int, typer.Option(min=0, max=MAX_PORT, metavar="N", help="The port for callers.")
    ] = DEFAULT_PORT,
    link_port: Annotated[
        int,
        typer.Option(
            min=0, max=MAX_PORT, metavar="N", help="The port for invokers. 0 takes a free one."
        ),
    ] = 0,
    gateway_port: GatewayPortOption = None,
    policy: PolicyOption = None,
    stem_cells: StemCellsOption = None,
    seed: SchedulerSeedOption = DEFAULT_SEED,
    tls: Annotated[
        bool,
        typer.Option(
            "--tls", help="Encrypt every port, and print a join token.", rich_help_panel=TLS_PANEL
        ),
    ] = False,
    tls_cert: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Your own certificate, followed by its issuers', as PEM.",
            show_default="a self-signed one",
            rich_help_panel=TLS_PANEL,
        ),
    ] = None,
    tls_key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Its key, as PEM.", rich_help_panel=TLS_PANEL),
    ] = None,
    advertise: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="The HOST or HOST:PORT that the join token leads to.",
            show_default="this machine's address",
            rich_help_panel=TLS_PANEL,
        ),
    ] = None,
    hide_token: Annotated[
        bool,
        typer.Option(
            "--hide-token",
            help="Print only where the join token is stored, to keep it out of a log.",
            rich_help_panel=TLS_PANEL,
        ),
    ] = False,
) -> None:
    """Run a scheduler alone, as Compose and Swarm do.

    Its token is TESTBED_TOKEN. With --tls it can make its own.

    Examples:
      testbed scheduler --tls --bind 0.0.0.0 --link-port 8642
    """
    from testbed.cli.testbed_options import TestbedOptions
    from testbed.local.services import TlsOptions, run_scheduler

    if not tls and (tls_cert or tls_key or advertise or hide_token):
        raise BadInputError("--tls-cert, --tls-key, --advertise and --hide-token need --tls")
    if bool(tls_cert) != bool(tls_key):
        raise BadInputError("give both --tls-cert and --tls-key; they may name the same file")
    own_files = (tls_cert, tls_key) if tls_cert and tls_key else None
    announce = partial(_announce_join_token, is_hidden=hide_token)
    options = TestbedOptions(file, policy, stem_cells)
    if options.platform_costs is not None:
        raise BadInputError(
            f"{file} names the platform {options.cluster.platform}, but invokers that join a "
            "scheduler launch real containers; `testbed up` emulates a platform"
        )
    run_scheduler(
        bind,
        port,
        link_port,
        gateway_port,
        options.policy,
        options.cluster,
        options.placement_config,
        seed,
        TlsOptions(advertise, own_files, announce) if tls else None,
    )


def _announce_join_token(join_token: "JoinToken", stored_in: Path, is_hidden: bool) -> None:
    print(f"The join token for https://{join_token.address} is in {stored_in}", flush=True)
    if not is_hidden:
        print("It holds the secret. To use this testbed or join it as an invoker:")
        print(f"export TESTBED_JOIN={join_token.encode()}", flush=True)


def credentials(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write them.")],
    advertise: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="The HOST or HOST:PORT that the scheduler will have."),
    ],
) -> None:
    """Make a certificate and a join token ahead of the scheduler, as Swarm needs.

    It keeps any certificate.pem, key.pem and token that the folder has.

    Examples:
      testbed credentials credentials --advertise 10.0.0.5
    """
    from testbed.local.credentials import Advertised, CredentialsFolder

    store = CredentialsFolder(folder)
    made = store.prepare(ALL_ADDRESSES, DEFAULT_PORT, Advertised.parse(advertise))
    _announce_join_token(made.join_token, store.join_token_file, is_hidden=True)


def _connect(join: str | None) -> "Client":
    from testbed.api.client import Client
    from testbed.api.endpoint import Endpoint

    if join is None:
        return Client.from_environment()
    return Client.of(Endpoint.from_join_token(join, "--join"))


def invoker(
    join: JoinOption = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="The invoker's name.", show_default="the host's name"
        ),
    ] = None,
    memory: Annotated[
        str, typer.Option(metavar="SIZE", help="The memory for its containers.")
    ] = "1Gi",
    cpu: CpuOption = None,
    resources: ResourcesOption = None,
    max_containers: MaxContainersOption = None,
    labels: LabelsOption = None,
    taints: Annotated[
        list[str] | None,
        typer.Option(
            "--taint",
            metavar="KEY=VALUE:EFFECT",
            help="Keeps away the functions that do not tolerate it.",
            rich_help_panel=PLACEMENT_PANEL,
        ),
    ] = None,
    engine: EngineOption = EngineKind.DOCKER,
    heartbeat_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A file to touch while joined, for a health check."),
    ] = None,
) -> None:
    """Run one invoker, and join it to a scheduler.

    A join token names the scheduler, or else TESTBED_URL and TESTBED_TOKEN do.

    Examples:
      testbed invoker --memory 8Gi --label disk=ssd
    """
    from socket import gethostname

    from testbed.local.services import run_invoker
    from testbed.util.files import check_writable
    from testbed.workload.flags import parse_pairs, parse_taints, struct_from_flags
    from testbed.workload.loader import check_cluster
    from testbed.workload.schema import ClusterEntry, InvokerEntry

    entry = struct_from_flags(
        InvokerEntry,
        name=name or gethostname(),
        memory=memory,
        cpu=cpu,
        resources=parse_pairs(resources),
        max_containers=max_containers,
        labels=parse_pairs(labels),
        taints=parse_taints(taints),
    )
    cluster = ClusterEntry(invokers=[entry])
    check_cluster(cluster)
    if heartbeat_file:
        check_writable(heartbeat_file)
    with _connect(join) as client:
        engine_setup = prepare_engine(engine, cluster)
        run_invoker(client, entry, engine_setup, str(heartbeat_file or ""))


def worker(
    master: Annotated[
        str, typer.Argument(metavar="ADDRESS", help="The address given to `run --listen`.")
    ],
    processes: Annotated[
        int,
        typer.Option(min=1, max=MAX_WORKERS, metavar="N", help="Each process counts as a worker."),
    ] = 1,
    join: JoinOption = None,
) -> None:
    """Send a share of a run's load from this machine.

    A join token names the testbed, or else TESTBED_URL and TESTBED_TOKEN do.

    Examples:
      testbed worker 10.0.0.5 --processes 2
    """
    from subprocess import PIPE, Popen

    from testbed.loadgen.workers import Address, open_loop_popen_arguments, worker_options
    from testbed.system.scratch import scratch_folder
    from testbed.workload.locust_suite import why_locust_stopped

    locust_options = worker_options(Address.parse(master), processes)
    with _connect(join) as client, scratch_folder() as folder:
        client.status()  # a wrong URL or token fails here, and not in the middle of the run
        notify(f"Waiting for the run at {master}")
        popen_arguments = open_loop_popen_arguments(locust_options, client.endpoint, folder)
        log = folder / "locust.log"
        with (
            log.open("wb") as log_file,
            # Locust exits when its standard input closes, so it cannot outlive this command.
            Popen(**popen_arguments, stdin=PIPE, stderr=log_file, start_new_session=True) as locust,
        ):
            exit_code = locust.wait()
        if exit_code != 0:
            cause = why_locust_stopped(log.read_text(errors="replace"))
            raise UnavailableError(f"the run went away, or was never reached: {cause}")
