"""Wires the scheduler's parts together, and serves callers and invokers until told to stop."""

import asyncio
import logging
import socket
from contextlib import nullcontext
from ipaddress import ip_address
from pathlib import Path
from ssl import SSLContext
from typing import TYPE_CHECKING, Any

from aiohttp import web

from testbed.api.link.liveness import TICK_S
from testbed.api.link.supervisor_messages import SchedulerStart, Serving
from testbed.scheduler.access import AccessControl
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.fast_path.server import FastPathServer
from testbed.scheduler.faults import LiveFaults
from testbed.scheduler.gateway.handler import SERVER_OPTIONS, Gateway
from testbed.scheduler.links import InvokerLink
from testbed.scheduler.pool_link import PoolLink
from testbed.scheduler.recovery.rejoining import Recovery
from testbed.scheduler.routes import Routes
from testbed.scheduler.service import Scheduler
from testbed.scheduler.settings import SchedulerSettings
from testbed.scheduler.store import FunctionStore
from testbed.scheduler.supervisor_link import SupervisorLink
from testbed.scheduler.tunnels import CallsFromFunctions
from testbed.system.daemon import is_set_within, shorten_pauses
from testbed.system.limits import LISTEN_BACKLOG
from testbed.util.constants import LOOPBACK

if TYPE_CHECKING:
    from testbed.scheduler.tls import ServerTls

HTTP_SHUTDOWN_TIMEOUT_S = 1
# The links close in a later turn of the loop, and only then are their invokers marked as lost.
LINK_CLOSE_S = 0.01
# A handler is cancelled when its caller hangs up, which takes the call out of the queue.
HTTP_OPTIONS: dict[str, Any] = {"access_log": None, "handler_cancellation": True}

logger = logging.getLogger(__name__)


async def serve(start: SchedulerStart[SchedulerSettings], stop: asyncio.Event) -> None:
    loop = asyncio.get_running_loop()
    settings = start.settings
    supervisor_socket = socket.socket(fileno=start.supervisor_fd)
    _, supervisor = await loop.create_connection(SupervisorLink, sock=supervisor_socket)
    scheduler = Scheduler(settings, await _connect_to_pool(settings))
    store = FunctionStore(Path(settings.functions_folder))
    _deploy_stored_functions(scheduler, store)
    faults = LiveFaults(scheduler, supervisor)

    http_socket = socket.socket(fileno=settings.http_fd)
    address, port = http_socket.getsockname()[:2]
    tls = _load_tls(settings)
    context = tls.context if tls else None
    scheme = "https" if tls else "http"
    access = AccessControl(settings.token, ip_address(address).is_loopback, scheme)
    deployments = Deployments(scheduler, store)
    routes = Routes(scheduler, deployments, faults, access, scheduler.bodies, tls)
    gateway = Gateway(scheduler, deployments, access, scheduler.bodies)

    recovery = Recovery(scheduler, faults, routes.hook_factories(), start.last_exit_reason)
    calls = CallsFromFunctions(scheduler.core.cluster, routes.handle, gateway.handle)
    open_links: set[InvokerLink] = set()
    link_server = await loop.create_server(
        lambda: InvokerLink(scheduler, faults, recovery, calls, open_links),
        sock=socket.socket(fileno=settings.link_fd),
        backlog=LISTEN_BACKLOG,
        ssl=context,
    )
    await recovery.gather_invokers()

    http_runner = await _start_http(
        FastPathServer(routes.handle, scheduler, access, **HTTP_OPTIONS), http_socket, context
    )
    gateway_options: dict[str, Any] = HTTP_OPTIONS | SERVER_OPTIONS
    gateway_runner = await _start_http(
        web.Server(gateway.handle, **gateway_options),
        socket.socket(fileno=settings.gateway_fd),
        context,
    )
    shorten_pauses()
    supervisor.send(Serving())
    logger.info("serving on %s, port %s, with policy %s", address, port, settings.policy)
    logger.info("the gateway is on port %s", settings.gateway_port)

    tasks = [asyncio.create_task(_sample_every_second(scheduler))]
    if tls is not None:
        tasks.append(asyncio.create_task(tls.follow_renewals()))
    while not await is_set_within(stop, TICK_S):
        for link in list(open_links):
            link.tick()
        faults.report_absent_invokers()
        scheduler.save()

    supervisor.is_closing = True
    for task in tasks:
        task.cancel()
    recovery.give_up_on_all()
    scheduler.shut_down()
    await asyncio.gather(http_runner.cleanup(), gateway_runner.cleanup())
    link_server.close()
    for link in list(open_links):
        link.end_epoch()
    deployments.code_work.worker.close()
    await asyncio.sleep(LINK_CLOSE_S)
    for link in list(open_links):  # TLS would wait for the peer to close its end too.
        link.transport.abort()
    await asyncio.sleep(LINK_CLOSE_S)
    scheduler.close()
    logger.info("stopped")


def _load_tls(settings: SchedulerSettings) -> "ServerTls | None":
    if settings.tls is None:
        return None
    from testbed.scheduler.tls import ServerTls  # `cryptography` would slow every other start

    return ServerTls(settings.tls)


def _deploy_stored_functions(scheduler: Scheduler, store: FunctionStore) -> None:
    pool = scheduler.pool
    with pool.keeping_reservations() if pool else nullcontext():
        for package in store.load():
            scheduler.deploy(package)


async def _connect_to_pool(settings: SchedulerSettings) -> PoolLink | None:
    if settings.pool_port is None:
        return None
    _, link = await asyncio.get_running_loop().create_connection(
        lambda: PoolLink(settings.token), LOOPBACK, settings.pool_port
    )
    return link


async def _start_http(
    server: web.Server, http_socket: socket.socket, context: SSLContext | None
) -> web.ServerRunner:
    runner = web.ServerRunner(server, shutdown_timeout=HTTP_SHUTDOWN_TIMEOUT_S)
    await runner.setup()
    await web.SockSite(runner, http_socket, ssl_context=context, backlog=LISTEN_BACKLOG).start()
    return runner


async def _sample_every_second(scheduler: Scheduler) -> None:
    while True:
        # Aim at a whole second, so that lateness does not add up.
        now = scheduler.now
        next_second = round(now) + 1
        await asyncio.sleep(next_second - now)
        scheduler.meter.end_second(scheduler.core.cluster.queued)
