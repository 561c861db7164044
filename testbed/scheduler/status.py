"""Builds the snapshot of a running testbed that GET /v1/status returns."""

import os
import re
from collections.abc import Iterator
from math import inf

from testbed.api.status import (
    ContainerStatus,
    EmulationStatus,
    FaultStatus,
    FunctionStatus,
    InvokerStatus,
    SchedulerStatus,
    Status,
)
from testbed.faults.injector import InjectedFault, Injector
from testbed.functions.package import Package
from testbed.platforms.catalog import LOCAL
from testbed.scheduler.known_invoker import KnownInvoker
from testbed.scheduler.service import Scheduler
from testbed.scheduler.timers import Timer
from testbed.scheduling.core.lifecycle import AVAILABLE
from testbed.scheduling.core.model import Function, Invoker

FINAL_PORT = re.compile(r":[0-9]*$")


def build_status(scheduler: Scheduler, injector: Injector, url: str) -> Status:
    """`url` is the API's address as the client wrote it, so its host leads to the gateway too."""
    settings = scheduler.settings
    cluster = scheduler.core.cluster
    now = scheduler.now
    invokers = [
        _invoker_status(known, cluster.invokers.get(name), name in settings.local_invokers, now)
        for name, known in sorted(scheduler.invokers.known.items())
    ]
    functions = [
        _function_status(cluster.functions[name], package, scheduler.timers.by_function.get(name))
        for name, package in sorted(scheduler.packages.items())
    ]
    return Status(
        id=settings.testbed_id,
        url=url,
        policy=settings.policy,
        engine=scheduler.invokers.engine_kinds,
        scheduler=_scheduler_status(scheduler),
        invokers=invokers,
        functions=functions,
        faults=[_fault_status(injected, scheduler.now) for injected in injector.unrecovered],
        platform=settings.emulation.platform if settings.emulation else LOCAL,
        launches="emulated" if settings.emulation else "real",
        emulation=_emulation_status(scheduler),
        gateway_url=gateway_url(scheduler, url),
    )


def gateway_url(scheduler: Scheduler, api_url: str) -> str:
    return f"{FINAL_PORT.sub('', api_url)}:{scheduler.settings.gateway_port}"


def _emulation_status(scheduler: Scheduler) -> EmulationStatus | None:
    if scheduler.settings.emulation is None:
        return None
    pool = scheduler.pool
    return EmulationStatus(
        model=scheduler.settings.emulation,
        next_lag=scheduler.lags_s.next_index,
        docker_containers=pool.usage.containers if pool else 0,
        pool_misses=pool.usage.misses if pool else 0,
        is_pool_filling=pool.is_filling if pool else False,
    )


def _scheduler_status(scheduler: Scheduler) -> SchedulerStatus:
    settings = scheduler.settings
    core = scheduler.core
    return SchedulerStatus(
        pid=os.getpid(),
        seed=settings.seed,
        limits=settings.limits,
        launch_limit=settings.launch_limit,
        queued=core.cluster.queued,
        running=core.cluster.running,
        next_record=scheduler.records.next_index,
        policy_digest=scheduler.policy_digest,
        policy_fault=core.fault.message if core.fault else None,
        link_port=settings.link_port,
        rules_digest=scheduler.rules_digest,
        changes=dict(scheduler.continuity.changes),
        async_calls=len(scheduler.async_calls.unfinished),
        now=scheduler.now,
        restarts=scheduler.continuity.restarts,
    )


def _invoker_status(
    known: KnownInvoker, invoker: Invoker | None, is_local: bool, now: float
) -> InvokerStatus:
    """`invoker` is the core's model of the invoker, or None if the invoker is lost."""
    absence = "rejoining" if known.is_awaited else "lost"
    return InvokerStatus(
        name=known.hello.name,
        pid=known.hello.pid,
        state="ready" if invoker else absence,
        memory=known.hello.memory,
        reserved=invoker.memory_in_use if invoker else 0,
        launching=invoker.unstarted if invoker else 0,
        engine=known.hello.engine,
        conditions=known.conditions,
        containers=list(_started_containers(invoker, now)) if invoker else [],
        traits=known.attributes,
        is_local=is_local,
    )


def _started_containers(invoker: Invoker, now: float) -> Iterator[ContainerStatus]:
    for container in invoker.containers:
        if container.engine_id is not None:
            function = container.function.spec.name
            phase = container.phase
            idle_s = round(now - container.last_used_at, 3) if phase in AVAILABLE else 0.0
            yield ContainerStatus(container.engine_id, container.id, function, phase, idle_s)
    for stem_cell in invoker.stem_cells:
        if stem_cell.engine_id is not None:
            yield ContainerStatus(stem_cell.engine_id, stem_cell.id, None, stem_cell.phase)


def ready_of_minimum(function: Function) -> int:
    """Return how many of the function's `min_containers` have finished initialising."""
    provisioned = function.provisioned
    if provisioned is None:
        return 0
    return sum(container not in provisioned.starting for container in provisioned.staying)


def is_failing(function: Function) -> bool:
    return (function.provisioned or function).failing


def _function_status(function: Function, package: Package, timer: Timer | None) -> FunctionStatus:
    spec = function.spec
    return FunctionStatus(
        name=spec.name,
        memory=spec.memory,
        timeout_s=spec.timeout_s,
        revision=spec.revision,
        needs=spec.needs,
        protocol=package.protocol,
        routes=package.routes,
        concurrency=package.concurrency,
        reserved_concurrency=package.reserved_concurrency,
        min_containers=spec.min_containers,
        min_containers_ready=ready_of_minimum(function),
        is_failing=is_failing(function),
        launch_failure=(function.provisioned or function).launch_failure,
        debug_port=package.debug_port,
        keep_alive_s=spec.keep_alive_s,
        every_s=package.every_s,
        cron=package.cron,
        timer_due_in_s=timer.due_in_s if timer else None,
        timer_skipped=timer.position.skipped if timer else 0,
        network=spec.network,
        image=spec.image,
        trigger=spec.trigger,
    )


def _fault_status(injected: InjectedFault, now: float) -> FaultStatus:
    ends_in_s = None if injected.ends_at == inf else max(0, injected.ends_at - now)
    return FaultStatus(str(injected.fault), ends_in_s)
