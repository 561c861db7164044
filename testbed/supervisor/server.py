"""Runs the supervisor until it is told to stop, or the scheduler ends for good."""

import asyncio
import os
from pathlib import Path

from testbed.api.link.liveness import TICK_S
from testbed.supervisor.invokers import InvokerProcesses
from testbed.supervisor.scheduler import SchedulerProcess
from testbed.supervisor.settings import SupervisorSettings
from testbed.system.child_process import trim_logs
from testbed.system.daemon import is_set_within, stop_with_parent

TICKS_PER_LOG_TRIM = 8


async def serve(settings: SupervisorSettings, stop: asyncio.Event) -> None:
    if settings.dies_with_parent:
        stop_with_parent(stop)
    invokers = InvokerProcesses(settings)
    scheduler = SchedulerProcess(settings, invokers)
    restarts = asyncio.create_task(scheduler.keep_running())
    restarts.add_done_callback(lambda _: stop.set())
    try:
        ticks = 0
        while not await is_set_within(stop, TICK_S):
            invokers.check_health()
            if settings.logs_folder and ticks % TICKS_PER_LOG_TRIM == 0:
                trim_logs(Path(settings.logs_folder))
            ticks += 1
        if restarts.done():
            restarts.result()  # This raises if the scheduler cannot be kept running.
    finally:
        restarts.cancel()
        for descriptor in settings.scheduler.listening_fds:
            os.close(descriptor)  # No later scheduler will answer, so callers must not wait.
        await scheduler.stop()  # It stops first, so that callers hear `shutting_down`.
        await invokers.stop()
