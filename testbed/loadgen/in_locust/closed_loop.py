"""Runs Locust on a user's own locustfile. `launch` describes the arguments.

The locustfile runs unchanged, and sees the options, events and statistics that plain Locust would
show it. `redirect` sends its requests to the testbed, and `recorder` writes them down. This module
follows the test from its start to its exit, and collects whatever the summary must tell the user.
"""

import locust  # isort: skip - it must patch the standard library before anything else uses that

import random
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from typing import Any

import gevent
import locust.log
import msgspec
from locust.env import Environment
from locust.runners import STATE_CLEANUP, STATE_STOPPED

from testbed.loadgen.exchange import PLAN_FILE, SuiteEnded, SuitePlan
from testbed.loadgen.in_locust import launch
from testbed.loadgen.in_locust.common import exit_with_parent, send_admin_actions
from testbed.loadgen.in_locust.recorder import Recorder
from testbed.loadgen.in_locust.redirect import Redirector
from testbed.system.limits import raise_open_file_limit
from testbed.workload.locust_suite import why_locust_stopped

# Locust internals: it logs one of these with an exception from a listener or from a load shape.
UNHANDLED_ERROR_MARKERS = ("Uncaught exception in event handler", "Unhandled exception in greenlet")


class SuiteRun:
    """Holds the run's plan, and its last event, which is filled in as the test goes on."""

    def __init__(self, plan: SuitePlan, folder: Path) -> None:
        self._plan = plan
        self._final_event = SuiteEnded()
        self._redirector = Redirector(plan)
        self._recorder = Recorder(folder, self._redirector, self._final_event)
        self._environment: Any = None

    def run(self) -> None:
        """Return normally once a test has run, so the exit code says only whether Locust worked."""
        self._redirector.install()
        self._recorder.install()
        # The suite is loaded later, so these listeners fire before its own.
        events: Any = locust.events
        events.init.add_listener(self._on_init)
        events.test_start.add_listener(self._on_test_start)
        events.test_stopping.add_listener(self._on_test_stopping)
        events.quit.add_listener(self._on_quit)
        try:
            launch.run_locust()
        except SystemExit as system_exit:
            if self._recorder.started_at is None:
                raise
            self._finish(_as_exit_code(system_exit.code))

    def _on_init(self, environment: Environment, **_: Any) -> None:
        self._environment = environment
        self._redirector.replace_hosts(environment)
        # gevent last read its clock before the imports, so --run-time would end that much too soon.
        gevent.get_hub().loop.update_now()
        # Locust internals: no event fires when --reset-stats, or the suite, calls this method.
        reset_all = environment.stats.reset_all

        def note_and_reset_all() -> None:
            self._final_event.stats_reset_at_s = self._now_s()
            reset_all()

        environment.stats.reset_all = note_and_reset_all  # type: ignore[method-assign]

    def _on_test_start(self, **_: Any) -> None:
        if self._recorder.started_at is not None:
            return  # A suite may stop its test and start another. They are one run.
        self._recorder.started_at = perf_counter()
        plan = self._plan
        gevent.spawn(send_admin_actions, plan.admin_actions, plan.endpoint)
        self._stop_timer = gevent.spawn_later(plan.stop_after_s, self._stop_test)

    def _stop_test(self) -> None:
        runner = self._environment.runner
        if runner.state in (STATE_CLEANUP, STATE_STOPPED):
            return
        self._final_event.stopped_after_s = self._plan.stop_after_s
        # Locust internals: Locust quits when this greenlet ends. To call `quit` as well would
        # fire `test_stop` twice.
        if runner.shape_greenlet:
            runner.shape_greenlet.kill()
        else:
            runner.quit()

    def _on_test_stopping(self, **_: Any) -> None:
        self._final_event.length_s = self._now_s()

    def _on_quit(self, exit_code: object, **_: Any) -> None:
        self._final_event.locust_exit_code = _as_exit_code(exit_code)

    def _finish(self, exit_code: int) -> None:
        self._stop_timer.kill(block=False)
        ended = self._final_event
        ended.length_s = ended.length_s or self._now_s()
        called_exit = exit_code != ended.locust_exit_code
        if called_exit or self._environment.process_exit_code is not None:
            ended.exit_code = exit_code
        ended.locust_exit_code = exit_code
        self._recorder.drain(self._plan.timeout_s)

        # Locust internals: it sets these flags when it logs an exception, or a shortage of CPU.
        if locust.log.unhandled_greenlet_exception:
            ended.stray_error = _unhandled_error()
        ended.stop_reason = _stop_reason()
        ended.was_short_of_cpu = self._environment.runner.cpu_warning_emitted
        ended.other_hosts = sorted(self._redirector.other_hosts)
        self._recorder.write_event(ended)

    def _now_s(self) -> float:
        return self._recorder.test_time_s(perf_counter())


def _as_exit_code(argument: object) -> int:
    """The code that `sys.exit(argument)` gives."""
    if argument is None:
        return 0
    return int(argument) if isinstance(argument, int) else 1


def _unhandled_error() -> str:
    # Locust internals: it keeps its latest log entries, even under --logfile.
    for entry in locust.log.get_logs():  # type: ignore[no-untyped-call]
        if any(marker in entry for marker in UNHANDLED_ERROR_MARKERS):
            return f"an exception at {why_locust_stopped(entry)}"
    return "an exception in a listener or a load shape; see Locust's log"


def _stop_reason() -> str | None:
    # Locust internals: it logs the message of a `StopTest`, and then this line.
    for entry, next_entry in pairwise(locust.log.get_logs()):  # type: ignore[no-untyped-call]
        if next_entry.endswith("Stopping Locust..."):
            _, _, message = entry.partition(": ")
            return str(message)
    return None


def main() -> None:
    folder = launch.scratch_folder()
    plan = msgspec.msgpack.decode((folder / PLAN_FILE).read_bytes(), type=SuitePlan)
    raise_open_file_limit()
    # Locust internals: Locust picks tasks and wait times with the global random generator.
    random.seed(plan.seed)
    gevent.spawn(exit_with_parent)
    SuiteRun(plan, folder).run()


if __name__ == "__main__":
    main()
