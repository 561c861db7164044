"""Runs one scheduler or one invoker in the foreground, as Compose and Swarm need."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from testbed.api.client import Client
from testbed.api.tls.cleartext import warn_if_served_in_clear
from testbed.api.tls.join_token import JoinToken, check_is_no_join_token
from testbed.invoker import membership
from testbed.invoker.engines import EngineError, EngineSetup, engine_class
from testbed.invoker.settings import InvokerSettings
from testbed.local.ports import listen, listen_for_gateway, listen_for_links, port_of
from testbed.scheduler.settings import SchedulerSettings, TlsSettings, retry_delay_from_environment
from testbed.scheduling.placement.config import PlacementConfig
from testbed.supervisor import server as supervisor
from testbed.supervisor.settings import SupervisorSettings
from testbed.system.daemon import run_daemon
from testbed.system.home import Home, check_secret, token_from_environment
from testbed.util.errors import BadInputError, UnavailableError
from testbed.workload.schema import ClusterEntry, InvokerEntry

LINK_PORT_FILE = "link-port"
SHUTDOWN_STATUS_TIMEOUT_S = 2.0


@dataclass(frozen=True)
class TlsOptions:
    advertise: str | None
    own_files: tuple[Path, Path] | None  # the user's certificate and key
    announce: Callable[[JoinToken, Path], None]  # takes the join token, and where it is stored


def run_scheduler(
    address: str,
    port: int,
    link_port: int,
    gateway_port: int | None,
    policy: str,
    cluster: ClusterEntry,
    placement_config: PlacementConfig,
    seed: int,
    tls_options: TlsOptions | None = None,
) -> None:
    """This process becomes the scheduler's supervisor."""
    token = token_from_environment()
    check_is_no_join_token(token, "TESTBED_TOKEN")
    if tls_options is None:
        check_secret(token, "TESTBED_TOKEN")
    # A home of its own keeps this scheduler apart from the one that `up` and `down` manage.
    home = Home(Home.default().path / "scheduler")
    home.create()
    try:
        lock = FileLock(home.lock).acquire(blocking=False)
    except Timeout:
        raise BadInputError(f"a scheduler uses {home.path}; give this one a TESTBED_HOME") from None
    with lock:
        http_socket = listen(port, address)
        link_socket = listen_for_links(link_port, address, home.path / LINK_PORT_FILE)
        # This is last, so that its default cannot take the port that --link-port names.
        gateway_socket = listen_for_gateway(gateway_port, port, address)
        bound_address, bound_port = http_socket.getsockname()
        tls = None
        if tls_options is None:
            warn_if_served_in_clear(bound_address, "the token, functions' secrets and calls")
        else:
            token, tls = _prepare_tls(home, bound_address, bound_port, tls_options)
        settings = SchedulerSettings(
            testbed_id=home.testbed_id(),
            token=token,
            link_port=port_of(link_socket),
            gateway_port=port_of(gateway_socket),
            http_fd=http_socket.detach(),
            gateway_fd=gateway_socket.detach(),
            link_fd=link_socket.detach(),
            functions_folder=str(home.functions),
            state_folder=str(home.state),
            policy=policy,
            seed=seed,
            limits=cluster.limits(),
            launch_limit=cluster.launch_limit,
            placement_config=placement_config,
            retry_delay_s=retry_delay_from_environment(),
            tls=tls,
        )
        run_daemon(SupervisorSettings(settings.testbed_id, settings.as_process()), supervisor.serve)


def _prepare_tls(home: Home, bind: str, port: int, options: TlsOptions) -> tuple[str, TlsSettings]:
    """Returns the secret too, which the home supplies if the environment does not."""
    # These import `cryptography`, which an invoker need not load.
    from testbed.api.tls.identity import Identity
    from testbed.local.credentials import Advertised, CredentialsFolder

    folder = CredentialsFolder(home.credentials)
    own_identity = Identity(*options.own_files) if options.own_files else None
    credentials = folder.prepare(bind, port, Advertised.parse(options.advertise), own_identity)
    options.announce(credentials.join_token, folder.join_token_file)
    identity = credentials.identity
    return credentials.join_token.secret, TlsSettings(
        pem=identity.pem,
        anchor=identity.anchor,
        host=credentials.host,
        certificate_file=str(identity.certificate_file),
        key_file=str(identity.key_file),
    )


def run_invoker(
    client: Client, entry: InvokerEntry, setup: EngineSetup, heartbeat_file: str
) -> None:
    """Joins the client's scheduler, and serves until it is told to stop.

    No `down` cleans up after such an invoker if it is killed. So each invoker removes the
    containers of absent invokers, both when it starts and when it stops.
    """
    status = client.status()
    if entry.name in status.ready_invokers:
        raise BadInputError(
            f"an invoker named {entry.name} has joined already; give this one a --name"
        )
    engine = engine_class(setup.info.kind)(setup, status.id)
    try:
        engine.remove_orphans(lambda: client.status().live_invokers)
    except EngineError as error:
        raise UnavailableError(f"cannot remove what earlier invokers left: {error}") from None

    endpoint = client.endpoint
    settings = InvokerSettings(
        testbed_id=status.id,
        token=client.token,
        scheduler=(endpoint.host, status.scheduler.link_port),
        name=entry.name,
        memory=int(entry.memory),
        engine=setup,
        attributes=entry.attributes(),
        dies_with_parent=False,
        heartbeat_file=heartbeat_file,
        joined_by_hand=True,
        uses_tls=endpoint.uses_tls,
        anchor=endpoint.anchor,
    )
    run_daemon(settings, membership.serve)

    with suppress(UnavailableError, EngineError):  # The next invoker to start will try again.
        engine.remove_orphans(lambda: client.status(SHUTDOWN_STATUS_TIMEOUT_S).live_invokers)
