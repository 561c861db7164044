"""Wires the scheduler's parts together, and serves callers and invokers until told to stop."""

import asyncio
import logging
import socket
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from aiohttp import web

from testbed.api.link.liveness import TICK_S
from testbed.scheduler.access import AccessControl
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.fast_path.server import FastPathServer
from testbed.scheduler.faults import LiveFaults
from testbed.scheduler.gateway.handler import SERVER_OPTIONS, Gateway
from testbed.scheduler.links import InvokerLink
from testbed.scheduler.pool_link import PoolLink
from testbed.scheduler.routes import Routes
from testbed.scheduler.service import Scheduler
from testbed.scheduler.settings import SchedulerSettings
from testbed.scheduler.store import FunctionStore
from testbed.scheduler.supervisor import Supervisor
from testbed.scheduler.tunnels import CallsFromFunctions
from testbed.system.child_process import trim_logs
from testbed.system.daemon import is_set_within, shorten_pauses, stop_with_parent
from testbed.util.constants import LOOPBACK

BACKLOG = 4096  # A burst opens a connection for each request.
TICKS_PER_LOG_TRIM = 8
HTTP_SHUTDOWN_TIMEOUT_S = 1
# A handler is cancelled when its caller hangs up, which takes the call out of the queue.
HTTP_OPTIONS: dict[str, Any] = {"access_log": None, "handler_cancellation": True}

logger = logging.getLogger(__name__)


async def serve(settings: SchedulerSettings, stop: asyncio.Event) -> None:
    if settings.dies_with_parent:
        stop_with_parent(stop)
    supervisor = Supervisor(settings)
    try:
        await _serve(settings, supervisor, stop)
    finally:
        await supervisor.stop()
    logger.info("stopped")


async def _serve(settings: SchedulerSettings, supervisor: Supervisor, stop: asyncio.Event) -> None:
    scheduler = Scheduler(settings, await _connect_to_pool(settings))
    store = FunctionStore(Path(settings.functions_folder))
    for package in store.load():
        scheduler.deploy(package)
    faults = LiveFaults(scheduler, supervisor)

    http_socket = socket.socket(fileno=settings.http_fd)
    address, port = http_socket.getsockname()[:2]
    access = AccessControl(settings.token, ip_address(address).is_loopback)
    deployments = Deployments(scheduler, store)
    bodies = scheduler.bodies
    routes = Routes(scheduler, deployments, faults, access, bodies)
    http_runner = await _start_http(
        FastPathServer(routes.handle, scheduler, access, **HTTP_OPTIONS), http_socket
    )
    gateway = Gateway(scheduler, deployments, access, bodies)
    gateway_socket = socket.socket(fileno=settings.gateway_fd)
    gateway_options: dict[str, Any] = HTTP_OPTIONS | SERVER_OPTIONS
    gateway_runner = await _start_http(
        web.Server(gateway.handle, **gateway_options), gateway_socket
    )

    calls = CallsFromFunctions(scheduler.core.cluster, routes.handle, gateway.handle)
    open_links: set[InvokerLink] = set()
    link_server = await asyncio.get_running_loop().create_server(
        lambda: InvokerLink(scheduler, faults, calls, open_links),
        sock=socket.socket(fileno=settings.link_fd),
        backlog=BACKLOG,
    )
    shorten_pauses()
    logger.info("serving on %s, port %s, with policy %s", address, port, settings.policy)
    logger.info("the gateway is on port %s", settings.gateway_port)

    sampler = asyncio.create_task(_sample_every_second(scheduler))
    ticks = 0
    while not await is_set_within(stop, TICK_S):
        for link in list(open_links):
            link.tick()
        supervisor.reconcile(scheduler.invokers.is_joined, faults.injector.is_keeping_down)
        if settings.logs_folder and ticks % TICKS_PER_LOG_TRIM == 0:
            trim_logs(Path(settings.logs_folder))
        ticks += 1

    sampler.cancel()
    scheduler.shut_down()
    await asyncio.gather(http_runner.cleanup(), gateway_runner.cleanup())
    link_server.close()
    deployments.code_work.worker.close()


async def _connect_to_pool(settings: SchedulerSettings) -> PoolLink | None:
    if settings.pool is None:
        return None
    _, link = await asyncio.get_running_loop().create_connection(
        lambda: PoolLink(settings.token), LOOPBACK, settings.pool.port
    )
    return link


async def _start_http(server: web.Server, http_socket: socket.socket) -> web.ServerRunner:
    runner = web.ServerRunner(server, shutdown_timeout=HTTP_SHUTDOWN_TIMEOUT_S)
    await runner.setup()
    await web.SockSite(runner, http_socket, backlog=BACKLOG).start()
    return runner


async def _sample_every_second(scheduler: Scheduler) -> None:
    while True:
        # Aim at a whole second, so that lateness does not add up.
        now = scheduler.now
        next_second = round(now) + 1
        await asyncio.sleep(next_second - now)
        scheduler.meter.end_second(scheduler.core.cluster.queued)
