"""The status of a running testbed, in the terminal."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from math import ceil

from rich.console import Console
from rich.table import Table

from testbed.api.status import FaultStatus, FunctionStatus, Status
from testbed.functions.protocols import CallProtocol
from testbed.functions.timers import describe_timer
from testbed.report.terminal.console import make_table, print_text
from testbed.scheduling.core.specs import CORDON, NodeAttributes
from testbed.util.constants import GIB, MIB
from testbed.util.quantities import Duration, Size
from testbed.util.text import plural


def show_status(console: Console, status: Status) -> None:
    _show_scheduler(console, status)
    _show_invokers(console, status)
    console.print()
    if status.functions:
        console.print(_functions_table(status))
        for function in status.functions:
            settings = _unusual_settings(function)
            if settings:
                print_text(console, f"{function.name}: {'; '.join(settings)}")
    else:
        console.print("No function is deployed; `testbed deploy NAME PATH` adds one.")


def format_labels_and_taints(attributes: NodeAttributes) -> list[str]:
    """An invoker's labels and taints, as text."""
    labels = [f"{key}={value}" for key, value in attributes.labels.items()]
    taints = ["cordoned" if taint == CORDON else f"taint {taint}" for taint in attributes.taints]
    return labels + taints


def format_phase_counts(phases: Iterable[str]) -> str:
    """For example, "2 busy, 1 idle"."""
    counts = sorted(Counter(phases).items())
    return ", ".join(f"{count} {phase}" for phase, count in counts) or "none"


def format_reserved(reserved_bytes: int, memory_bytes: int) -> str:
    return f"{reserved_bytes // MIB}/{memory_bytes // MIB}Mi"


def _show_scheduler(console: Console, status: Status) -> None:
    scheduler = status.scheduler
    engine = status.engine or "none"
    console.print(f"{status.url}: policy {status.policy}, engine {engine}", style="bold")
    console.print(f"Gateway: {status.gateway_url}")
    if status.emulation is not None:
        pool = plural(status.emulation.docker_containers, "Docker container")
        console.print(f"Platform {status.platform}: launches are emulated, with a pool of {pool}")
    calls = f"{plural(scheduler.running, 'request')} running, {scheduler.queued:,} queued"
    if scheduler.async_calls:
        calls += f"; {plural(scheduler.async_calls, 'async call')} not ended"
    console.print(f"{calls}\n")
    if scheduler.policy_fault:
        refusal = f"Every call is refused until `testbed down`: {scheduler.policy_fault}\n"
        print_text(console, refusal, "bold red")
    for fault in status.faults:
        text = f"Fault: {fault.title}, {_describe_time_left(fault)}"
        console.print(text, style="yellow", soft_wrap=True)


def _describe_time_left(fault: FaultStatus) -> str:
    if fault.ends_in_s is None:
        return "until `testbed fault restore`"
    return f"{fault.ends_in_s:.1f} s to go" if fault.ends_in_s else "recovering"


def _show_invokers(console: Console, status: Status) -> None:
    if not status.invokers:
        console.print("No invoker has joined; `testbed invoker` adds one.", "")
        return
    console.print(_invokers_table(status), "")
    for invoker in status.invokers:
        labels_and_taints = format_labels_and_taints(invoker.traits)
        if labels_and_taints:
            console.print(f"{invoker.name}: {', '.join(labels_and_taints)}", soft_wrap=True)
    # Invokers that share an engine share a host, which gets one line.
    conditions_by_engine = {
        invoker.engine.id: invoker.conditions
        for invoker in status.invokers
        if invoker.conditions.is_measured
    }
    for host in conditions_by_engine.values():
        disk = f"{host.disk_free / GIB:.1f}Gi of disk free"
        console.print(f"Host: {disk}, {host.processes:,} processes", style="dim")


def _invokers_table(status: Status) -> Table:
    table = make_table("Invoker", "State", "Reserved", "Containers", "Host CPU", "Host free")
    for invoker in status.invokers:
        host = invoker.conditions
        table.add_row(
            invoker.name,
            f"{invoker.state}, cordoned" if invoker.traits.is_cordoned else invoker.state,
            format_reserved(invoker.reserved, invoker.memory),
            format_phase_counts(container.state for container in invoker.containers),
            f"{host.cpu_percent:.0f}%" if host.is_measured else "-",
            f"{host.memory_available / GIB:.1f}Gi" if host.is_measured else "-",
        )
    return table


def _unusual_settings(function: FunctionStatus) -> list[str]:
    settings = []
    if function.protocol is not CallProtocol.TESTBED:
        settings.append(f"protocol {function.protocol}")
    if function.routes:
        settings.append(f"routes {' '.join(function.routes)}")
    if function.concurrency != 1:
        settings.append(f"concurrency {function.concurrency}")
    if function.reserved_concurrency is not None:
        settings.append(f"reserved concurrency {function.reserved_concurrency}")
    if function.min_containers:
        settings.append(_describe_minimum(function))
    if function.keep_alive_s is not None:
        settings.append(f"keep-alive {Duration(function.keep_alive_s)}")
    if function.every_s is not None or function.cron:
        settings.append(_describe_timer(function))
    return settings


def _describe_minimum(function: FunctionStatus) -> str:
    ready = function.min_containers_ready
    text = f"min containers {function.min_containers:,}, {ready:,} ready"
    if ready < function.min_containers and function.is_failing:
        text += ", as its last launch failed"
    return text


def _describe_timer(function: FunctionStatus) -> str:
    text = f"timer {describe_timer(function.every_s, function.cron)}"
    if function.timer_due_in_s is not None:
        text += f", next in {timedelta(seconds=ceil(function.timer_due_in_s))}"
    if function.timer_skipped:
        text += f", {plural(function.timer_skipped, 'turn')} skipped"
    return text


def _functions_table(status: Status) -> Table:
    containers = [container for invoker in status.invokers for container in invoker.containers]
    table = make_table("Function", "Memory", "Timeout", "Containers")
    for function in status.functions:
        phases = [
            container.state for container in containers if container.function == function.name
        ]
        table.add_row(
            function.name,
            str(Size(function.memory)),
            str(Duration(function.timeout_s)),
            format_phase_counts(phases),
        )
    return table
