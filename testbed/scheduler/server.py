"""Opens the scheduler to callers and invokers, until it is told to stop."""

import asyncio
import gc
import logging
import socket
import sys
from ipaddress import ip_address
from pathlib import Path

from aiohttp import web

from testbed.core.events import ShutdownBegan
from testbed.scheduler.access import Access
from testbed.scheduler.links import InvokerLink
from testbed.scheduler.routes import Routes
from testbed.scheduler.service import Scheduler
from testbed.scheduler.settings import SchedulerSettings
from testbed.scheduler.store import FunctionStore

BACKLOG = 4096  # a burst opens a connection for each request


async def serve(settings: SchedulerSettings, stop: asyncio.Event) -> None:
    loop = asyncio.get_running_loop()
    if settings.dies_with_parent:  # the parent never writes again, so readable means closed
        loop.add_reader(sys.stdin, stop.set)
    scheduler = Scheduler(settings)
    store = FunctionStore(Path(settings.functions_folder))
    for package in store.load():
        scheduler.deploy(package)

    links = await loop.create_server(
        lambda: InvokerLink(scheduler, settings.token), sock=socket.socket(fileno=settings.link_fd)
    )
    http = socket.socket(fileno=settings.http_fd)
    address, port = http.getsockname()[:2]
    routes = Routes(scheduler, store, Access(settings.token, ip_address(address).is_loopback))
    server = web.Server(routes.handle, access_log=None, handler_cancellation=True)
    runner = web.ServerRunner(server, shutdown_timeout=1)
    await runner.setup()
    await web.SockSite(runner, http, backlog=BACKLOG).start()
    gc.freeze()  # or each full collection would stall calls while it walks the imported modules
    logging.info("serving on %s, port %s, with policy %s", address, port, settings.policy)

    await stop.wait()
    if settings.dies_with_parent:
        loop.remove_reader(sys.stdin)
    scheduler.handle(ShutdownBegan())
    await runner.cleanup()
    links.close()
    logging.info("stopped")
