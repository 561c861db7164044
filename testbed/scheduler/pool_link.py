"""The scheduler's end of the link to the container pool, which `testbed.pool` describes."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count

from testbed.api.link import pool_messages as messages
from testbed.api.link.channel import Channel
from testbed.functions.package import ContainerSpec, Package
from testbed.functions.synthetic import pooled_spec
from testbed.scheduler.builds import BuildOutcome
from testbed.scheduler.responses import RefusedError
from testbed.scheduling.core.outcomes import ErrorKind


class PoolLink(Channel[messages.PoolToScheduler]):
    """Holds the unanswered reservations, what the deployed functions use, and the pool's counts."""

    def __init__(self, token: str) -> None:
        super().__init__(messages.PoolToScheduler)
        self.usage = messages.Usage()
        self._token = token
        self._reservation_numbers = count(1)
        self._pending: dict[int, BuildOutcome] = {}
        self._specs: dict[str, ContainerSpec] = {}  # by function
        self._minimums: dict[str, int] = {}  # of the functions that have `min_containers`
        self._users = Counter[object]()  # how many functions use each spec, by its key
        self._only_grows = False

    @contextmanager
    def keeping_reservations(self) -> Iterator[None]:
        """A restarted scheduler deploys every function again, which must not shrink the pool."""
        self._only_grows = True
        yield
        self._only_grows = False

    @property
    def is_filling(self) -> bool:
        return bool(self._pending or self.usage.starting)

    async def reserve(self, wanted: Iterable[tuple[Package, int]]) -> None:
        """Wait until the pool can hold this many runtimes of each function, or raise."""
        for error in await asyncio.gather(*self._request_all(wanted)):
            if error:
                raise RefusedError(ErrorKind.BUILD_FAILED, error)

    def _request_all(self, wanted: Iterable[tuple[Package, int]]) -> list[BuildOutcome]:
        """A reservation replaces the previous one for its spec, so it must cover all minimums."""
        specs = {}
        runtimes = Counter[object]()
        other_minimums = dict(self._minimums)
        for package, number in wanted:
            spec = pooled_spec(package)
            specs[spec.key] = spec
            runtimes[spec.key] += max(number, package.min_containers)
            other_minimums.pop(package.name, None)
        for function, minimum in other_minimums.items():
            runtimes[self._specs[function].key] += minimum
        return [self._request(spec, runtimes[key]) for key, spec in specs.items()]

    def minimum_changed(self, package: Package) -> None:
        self._minimums[package.name] = package.min_containers
        self._request_all([(package, 0)])

    def function_deployed(self, package: Package) -> None:
        spec = pooled_spec(package)
        self._users[spec.key] += 1
        is_first_user = self._users[spec.key] == 1
        self.function_deleted(package.name)
        self._specs[package.name] = spec
        if package.min_containers:
            self.minimum_changed(package)
        elif is_first_user:  # A stored function has made no reservation yet.
            self._request(spec, runtimes=0)

    def function_deleted(self, function: str) -> None:
        self._minimums.pop(function, None)
        spec = self._specs.pop(function, None)
        if spec is None:
            return
        self._users[spec.key] -= 1
        self._release_if_unused(spec)

    def deploy_failed(self, package: Package) -> None:
        self._release_if_unused(pooled_spec(package))

    def _release_if_unused(self, spec: ContainerSpec) -> None:
        if not self._users[spec.key]:
            self._users.pop(spec.key, None)
            self.send(messages.Release(spec))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.send(messages.Hello(self._token))

    def message_received(self, message: messages.PoolToScheduler) -> None:
        if isinstance(message, messages.Usage):
            self.usage = message
            return
        outcome = self._pending.pop(message.reservation)
        if not outcome.cancelled():
            outcome.set_result(message.build_error)

    def _request(self, spec: ContainerSpec, runtimes: int) -> BuildOutcome:
        number = next(self._reservation_numbers)
        self._pending[number] = asyncio.get_running_loop().create_future()
        self.send(messages.Reserve(number, spec, runtimes, self._only_grows))
        return self._pending[number]
