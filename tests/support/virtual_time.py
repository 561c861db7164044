"""Runs async tests on a loop whose clock jumps ahead, so races are exact and waits cost nothing."""

import asyncio
import functools
import selectors

INSTANT_S = 1e-6


class _JumpingSelector(selectors.SelectSelector):
    """Moves the clock whenever the loop would wait."""

    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "deadlock: every task waits, and no timer is set"
        self.now += timeout
        return []


class _VirtualTimeLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _JumpingSelector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now

    def run_in_executor(self, executor, function, *arguments):
        """A real thread would finish at a time that no test controls."""

        async def run():
            return function(*arguments)

        return self.create_task(run())


def in_virtual_time(test):
    """Decorate an async test. It also fails if a callback or a forgotten task raises."""

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        errors = []
        with asyncio.Runner(loop_factory=_VirtualTimeLoop) as runner:
            runner.get_loop().set_exception_handler(lambda loop, context: errors.append(context))
            runner.run(test(*arguments, **fixtures))
        assert errors == []

    return run


async def settle():
    """Return once every task is waiting for the test or for a timer."""
    await asyncio.sleep(INSTANT_S)


async def advance(seconds):
    """Move the clock, and run everything that is due up to and including the new time."""
    await asyncio.sleep(seconds)
    await settle()


def block_for(seconds):
    """Move the clock, as slow code does that never yields to the loop."""
    asyncio.get_running_loop()._clock.now += seconds
