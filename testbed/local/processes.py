"""Finds a testbed's processes by their command lines, and stops them."""

import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from testbed.system.child_process import SCHEDULER_MODULE, SUPERVISOR_MODULE
from testbed.system.command_lines import command_line_of, processes_matching
from testbed.system.home import Home

STOP_TIMEOUT_S = 15.0
POLL_INTERVAL_S = 0.01


def is_testbed_running(home: Home) -> bool:
    running = home.running()
    if running is None:
        return False
    command_line = command_line_of(running.pid)
    # The pid alone proves nothing, because another process may have been given it since.
    modules = (SUPERVISOR_MODULE, SCHEDULER_MODULE)  # An earlier release started no supervisor.
    return any(_is_command_of(command_line, module, home.testbed_id()) for module in modules)


def find_processes(module: str, testbed_id: str) -> list[psutil.Process]:
    return processes_matching(lambda line: _is_command_of(line, module, testbed_id))


def stop_processes(processes: Iterable[psutil.Process]) -> None:
    """Sends SIGTERM and waits. Any process that outlasts the timeout gets SIGKILL."""
    alive = list(processes)
    for send_signal in (psutil.Process.terminate, psutil.Process.kill):
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                send_signal(process)
                process.resume()  # A frozen process would not see the signal.
        alive = _wait_for_exit(alive)


def _is_command_of(command_line: list[str], module: str, testbed_id: str) -> bool:
    return command_line[-3:] == ["-m", module, testbed_id]


def _wait_for_exit(processes: list[psutil.Process]) -> list[psutil.Process]:
    """Returns the processes that are still alive at the timeout.

    `psutil.wait_procs` would reap our own children, and would wait for other parents' zombies.
    """
    deadline = time.monotonic() + STOP_TIMEOUT_S
    while True:
        processes = [process for process in processes if _is_alive(process)]
        if not processes or time.monotonic() >= deadline:
            return processes
        time.sleep(POLL_INTERVAL_S)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
