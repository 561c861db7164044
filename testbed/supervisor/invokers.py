"""Keeps this machine's invokers, and any container pool, running."""

import logging
import signal
from collections.abc import Iterable
from dataclasses import dataclass

from testbed.api.link.liveness import TICK_S
from testbed.supervisor.children import stop_children
from testbed.supervisor.settings import SupervisorSettings
from testbed.system.child_process import INVOKER_MODULE, POOL_MODULE, ChildProcess
from testbed.util.errors import UnavailableError

HUNG_AFTER_S = 20.0  # This is longer than a lost invoker takes to clean up and reconnect.
MAX_BACKOFF_S = 30.0
MAX_FAILED_STARTS_COUNTED = 10  # The backoff has reached its limit by then.
POOL_NAME = "container pool"  # No invoker's name has a space.

logger = logging.getLogger(__name__)


@dataclass
class _Supervised:
    """One local invoker, across the restarts of its process."""

    child: ChildProcess | None  # None between an exit and the restart
    failed_starts: int = 0  # consecutive processes that never joined
    has_ever_joined: bool = False  # Until it has, `testbed up` is waiting for it.
    has_joined_since_start: bool = False
    absent_s: float = 0.0  # time spent not joined, since it last joined, exited or started

    @property
    def backoff_s(self) -> float:
        ticks: int = 2**self.failed_starts - 1
        return min(ticks * TICK_S, MAX_BACKOFF_S)

    def count_failed_start(self) -> None:
        self.failed_starts = min(self.failed_starts + 1, MAX_FAILED_STARTS_COUNTED)


class InvokerProcesses:
    """Holds the local invokers' processes. It restarts any that exits, and kills any that hangs."""

    def __init__(self, settings: SupervisorSettings) -> None:
        self._settings = settings
        self._pool = self._spawn_pool()
        self._invokers = {name: _Supervised(self._spawn(name)) for name in settings.invokers}

    def check_health(self) -> None:
        """Raise after an exit that must stop the whole testbed."""
        pool_exit_reason = self._pool.exit_reason() if self._pool else None
        if pool_exit_reason:  # Every container has gone with the pool.
            raise UnavailableError(pool_exit_reason)
        for invoker in self._invokers.values():
            if invoker.child is not None and not invoker.has_ever_joined:
                exit_reason = invoker.child.exit_reason()
                if exit_reason:  # `testbed up` is still waiting, and will say why.
                    raise UnavailableError(exit_reason)

    def recover(self, absent: Iterable[str]) -> None:
        """Called at each tick of the scheduler, so no invoker is blamed while that is down."""
        for name in absent:
            if self._invokers[name].has_ever_joined:
                self._recover(name, self._invokers[name])

    def note_joined(self, name: str) -> None:
        invoker = self._invokers[name]
        invoker.has_ever_joined = True
        invoker.has_joined_since_start = True
        invoker.absent_s = 0.0

    def send_signal(self, name: str, signal_number: int) -> None:
        child = self._invokers[name].child
        if child is not None:
            child.process.send_signal(signal_number)

    def thaw(self) -> None:
        for name in self._invokers:
            self.send_signal(name, signal.SIGCONT)

    async def stop(self) -> None:
        children = [invoker.child for invoker in self._invokers.values() if invoker.child]
        if self._pool is not None:
            children.append(self._pool)
        await stop_children(children)

    def _recover(self, name: str, invoker: _Supervised) -> None:
        invoker.absent_s += TICK_S
        exit_reason = invoker.child.exit_reason() if invoker.child else None
        if exit_reason:
            self._note_exit(invoker, exit_reason)
        if invoker.child is None:
            if invoker.absent_s >= invoker.backoff_s:
                self._restart(name, invoker)
        elif invoker.absent_s >= HUNG_AFTER_S:
            logger.warning("%s has not come back, so it is killed", name)
            invoker.child.process.kill()

    def _note_exit(self, invoker: _Supervised, exit_reason: str) -> None:
        logger.warning("%s", exit_reason)
        if invoker.has_joined_since_start:
            invoker.failed_starts = 0
        else:
            invoker.count_failed_start()
        invoker.child = None
        invoker.has_joined_since_start = False
        invoker.absent_s = 0.0

    def _restart(self, name: str, invoker: _Supervised) -> None:
        invoker.absent_s = 0.0
        try:
            invoker.child = self._spawn(name)
        except OSError as error:
            logger.warning("%s cannot be started: %s", name, error)
            invoker.count_failed_start()

    def _spawn_pool(self) -> ChildProcess | None:
        settings = self._settings
        pool = settings.pool
        if pool is None:
            return None
        log = settings.log_of(POOL_NAME)
        return ChildProcess(
            POOL_MODULE,
            settings.testbed_id,
            pool.settings,
            log,
            pool.listening_fds,
            shares_session=True,
        )

    def _spawn(self, name: str) -> ChildProcess:
        settings = self._settings
        log = settings.log_of(name)
        return ChildProcess(
            INVOKER_MODULE, settings.testbed_id, settings.invokers[name], log, shares_session=True
        )
