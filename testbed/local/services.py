"""Runs one scheduler or one invoker in the foreground, as Compose and Swarm need."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from testbed.api.client import Client
from testbed.invoker import membership
from testbed.invoker.engines import EngineError, EngineSetup, engine_class
from testbed.invoker.settings import InvokerSettings
from testbed.local.ports import listen, listen_for_gateway, listen_for_links, port_of
from testbed.scheduler.settings import SchedulerSettings, retry_delay_from_environment
from testbed.scheduling.placement.config import PlacementConfig
from testbed.supervisor import server as supervisor
from testbed.supervisor.settings import SupervisorSettings
from testbed.system.daemon import run_daemon
from testbed.system.home import Home, token_from_environment
from testbed.util.errors import BadInputError, UnavailableError
from testbed.workload.schema import ClusterEntry, InvokerEntry

TOKEN_PATTERN = re.compile(r"[!-~]+")  # printable ASCII with no spaces, to fit an HTTP header
LINK_PORT_FILE = "link-port"
SHUTDOWN_STATUS_TIMEOUT_S = 2.0


def run_scheduler(
    address: str,
    port: int,
    link_port: int,
    gateway_port: int | None,
    policy: str,
    cluster: ClusterEntry,
    placement_config: PlacementConfig,
    seed: int,
) -> None:
    """This process becomes the scheduler's supervisor."""
    token = token_from_environment()
    if not TOKEN_PATTERN.fullmatch(token):
        raise BadInputError(
            "set TESTBED_TOKEN to a long secret with no spaces; `openssl rand -hex 32` makes one"
        )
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
        )
        run_daemon(SupervisorSettings(settings.testbed_id, settings.as_process()), supervisor.serve)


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

    scheduler_host = urlsplit(client.url).hostname or ""
    settings = InvokerSettings(
        testbed_id=status.id,
        token=client.token,
        scheduler=(scheduler_host, status.scheduler.link_port),
        name=entry.name,
        memory=int(entry.memory),
        engine=setup,
        attributes=entry.attributes(),
        dies_with_parent=False,
        heartbeat_file=heartbeat_file,
    )
    run_daemon(settings, membership.serve)

    with suppress(UnavailableError, EngineError):  # the next invoker to start will try again
        engine.remove_orphans(lambda: client.status(SHUTDOWN_STATUS_TIMEOUT_S).live_invokers)
