"""Stops a user's code that does not return.

The code runs on the main thread, while a background thread counts its time down. Time is counted in
that thread's ticks, so none passes while the process is suspended. There are three defences:

1. When the time runs out, a signal raises `TookTooLong` in the code.
2. If the code swallows that and goes on, the thread later sends a signal that prints the stack and
   ends the process.
3. A loop in C can keep the thread from running at all. So a kernel timer sends the same fatal
   signal, unless the thread keeps resetting it.

SIGALRM and SIGPROF are left alone, since test runners and profilers need them.
"""

import faulthandler
import signal
import threading
import time
from collections.abc import Callable
from functools import cache
from math import inf
from typing import TypeVar

TICK_S = 0.1
INTERRUPT = signal.SIGUSR1
LAST_RESORT = signal.SIGVTALRM  # the signal of ITIMER_VIRTUAL, which counts CPU time
LAST_RESORT_AFTER_S = 15.0
STDERR = 2

T = TypeVar("T")


class TookTooLong(BaseException):
    """This is not an `Exception`, so that the code's own handlers let it pass."""


class Watchdog:
    """Holds the time that the running code has left, which is infinite while none runs."""

    def __init__(self) -> None:
        self._left_s = inf
        signal.signal(INTERRUPT, self._interrupt)
        faulthandler.register(LAST_RESORT, file=STDERR, chain=True)
        threading.Thread(target=self._count_down, daemon=True).start()

    def within(self, limit_s: float, work: Callable[..., T], *arguments: object) -> T:
        """Calls can nest. A plug-in's time also counts against the policy that called it."""
        is_outermost = self._left_s == inf
        withheld_s = max(0, self._left_s - limit_s)
        self._left_s = min(limit_s, self._left_s)
        try:
            if is_outermost:
                self._reset_kernel_timer()
            return work(*arguments)
        finally:
            self._left_s += withheld_s
            if is_outermost:
                self._reset_kernel_timer()

    def _count_down(self) -> None:
        main_thread = threading.main_thread().ident
        assert main_thread is not None
        while True:
            time.sleep(TICK_S)
            self._left_s -= TICK_S
            if self._left_s <= -LAST_RESORT_AFTER_S:
                signal.pthread_kill(main_thread, LAST_RESORT)
            elif self._left_s <= 0:
                signal.pthread_kill(main_thread, INTERRUPT)
            self._reset_kernel_timer()

    def _reset_kernel_timer(self) -> None:
        """Restarts the timer if a user's code is running, and otherwise stops it.

        The timer must not span decisions, because a stream of short numpy calls can also keep the
        thread from running.
        """
        signal.setitimer(signal.ITIMER_VIRTUAL, LAST_RESORT_AFTER_S if self._left_s < inf else 0)

    def _interrupt(self, *_: object) -> None:
        if self._left_s <= 0:  # The code may have returned since the signal was sent.
            raise TookTooLong("it was still on this line when its time ran out")


@cache
def watchdog() -> Watchdog:
    """The process's one watchdog, which starts when a user's code is first run."""
    return Watchdog()
