"""Looks at what an emptied or stopped testbed still holds."""

from testbed.api.client import Client, WaitTimeoutError
from testbed.api.status import Status
from testbed.experiments.soak.evidence import SCHEDULER, Evidence, ProcessUsage, Stored
from testbed.experiments.soak.plan import NEVER_KILLED
from testbed.invoker.engines.docker import DockerEngine
from testbed.local.processes import find_processes
from testbed.system.child_process import DAEMON_MODULES
from testbed.system.home import Home
from testbed.util.text import plural


def inspect_after_round(
    client: Client, home: Home, engine: DockerEngine, evidence: Evidence
) -> None:
    """Delete every function, and record what is left and what each process still uses."""
    for function in client.status().functions:
        client.delete(function.name)
    when = f"after round {len(evidence.rounds)}"
    try:
        status = client.wait_until(lambda status: _reserved_bytes(status) == 0)
    except WaitTimeoutError:
        status = client.status()
        evidence.leftovers.append(f"{_reserved_bytes(status) // 2**20} MiB reserved {when}")
    if status.scheduler.async_calls:
        evidence.leftovers.append(f"{plural(status.scheduler.async_calls, 'async call')} {when}")
    _note_containers(engine, when, evidence)

    outcomes = evidence.async_outcomes
    stored = Stored(
        records=status.scheduler.next_record,
        async_results=len(outcomes),
        activations=sum(outcome.activation_state is not None for outcome in outcomes),
        disk_bytes=sum(path.stat().st_size for path in home.state.rglob("*")),
    )
    evidence.stored.append(stored)

    running = home.running()
    assert running is not None
    pids = {SCHEDULER: status.scheduler.pid, "supervisor": running.pid}
    for invoker in status.ready_invokers.values():
        if invoker.name in NEVER_KILLED:
            pids[invoker.name] = invoker.pid
    for name, pid in pids.items():
        evidence.usage.setdefault(name, []).append(ProcessUsage.of(pid))


def inspect_after_shutdown(testbed_id: str, engine: DockerEngine, evidence: Evidence) -> None:
    for module in DAEMON_MODULES:
        if processes := find_processes(module, testbed_id):
            evidence.leftovers.append(f"{len(processes)} of {module}'s processes at the end")
    _note_containers(engine, "at the end", evidence)


def _note_containers(engine: DockerEngine, when: str, evidence: Evidence) -> None:
    if containers := engine.containers():
        evidence.leftovers.append(f"{plural(len(containers), 'container')} {when}")


def _reserved_bytes(status: Status) -> int:
    return sum(invoker.reserved for invoker in status.invokers)
