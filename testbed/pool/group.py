"""The pooled containers of one function, or those that synthetic functions share."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from itertools import count
from math import ceil
from operator import attrgetter
from typing import Any

from testbed.api.link import pool_messages as messages
from testbed.functions.package import ContainerSpec
from testbed.invoker.engines import EngineError
from testbed.invoker.engines.docker import DockerEngine
from testbed.invoker.image_cache import ImageCache
from testbed.pool.container import PooledContainer, PooledRuntime
from testbed.scheduling.core.specs import DEFAULT_IMAGE
from testbed.util.constants import MAX_POOLED_CONTAINERS, MIN_POOLED_CONTAINERS

# A group grows when it has fewer free slots than this, or than this share of those in use.
MIN_FREE_SLOTS = 1
FREE_SHARE = 0.25

logger = logging.getLogger(__name__)


@dataclass
class SharedResources:
    """What all groups have in common."""

    engine: DockerEngine
    images: ImageCache
    launch_semaphore: asyncio.Semaphore
    launch_timeout_s: float
    report_usage: Callable[[], None]
    usage: messages.Usage = field(default_factory=messages.Usage)
    container_numbers: "count[int]" = field(default_factory=lambda: count(1))
    is_stopping: bool = False
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def run_in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task


class Group:
    """Holds containers that are alike, and the runtimes that wait for a slot in one."""

    def __init__(self, spec: ContainerSpec, shared: SharedResources) -> None:
        self._spec = spec
        self._shared = shared
        self._containers: list[PooledContainer] = []  # those that have started
        self._launches: dict[PooledContainer, asyncio.Task[None]] = {}
        self._waiting: deque[PooledRuntime] = deque()
        self._reserved_containers = 0  # zero once the function is gone
        self._last_launch_failed = False

    async def reserve(self, runtimes: int, only_grows: bool = False) -> str | None:
        """Wait for the image and the containers. Return the build's error, if it has one."""
        images = self._shared.images
        recipe = self._spec.recipe
        previously_reserved = self._reserved_containers
        self._reserved_containers = max(MIN_POOLED_CONTAINERS, self._containers_for(runtimes))
        if only_grows:
            self._reserved_containers = max(self._reserved_containers, previously_reserved)
        # Each deploy builds again, since the base image may have been rebuilt or pruned.
        error = None if recipe.key == DEFAULT_IMAGE else await images.ensure(recipe)
        if error:
            self._reserved_containers = min(self._reserved_containers, previously_reserved)
            return error
        self._last_launch_failed = False
        self._reconcile()
        if self._launches:
            await asyncio.wait(self._launches.values())
        return None

    def release(self) -> None:
        self._reserved_containers = 0
        self._reconcile()

    def add(self, runtime: PooledRuntime) -> None:
        self._waiting.append(runtime)
        self._last_launch_failed = False
        self._reconcile()
        if runtime.container is None:
            self._shared.usage.misses += 1
            self._shared.report_usage()

    def withdraw(self, runtime: PooledRuntime) -> None:
        if runtime in self._waiting:
            self._waiting.remove(runtime)

    def _reconcile(self) -> None:
        self._place_waiting_runtimes()
        for container in list(self._containers):
            is_unwanted = not self._reserved_containers or not self._is_usable(container)
            if container.has_ended or (is_unwanted and not container.runtimes):
                self._containers.remove(container)
                self._shared.run_in_background(self._remove(container))
        # A broken engine is tried again only on demand.
        if not self._last_launch_failed and not self._shared.is_stopping:
            self._launch_missing_containers()

    def _place_waiting_runtimes(self) -> None:
        while self._waiting:
            usable = filter(self._is_usable, self._containers)
            with_room = [container for container in usable if container.free_slots]
            if not with_room:
                return
            best = max(with_room, key=attrgetter("has_standby", "free_slots"))
            best.start_runtime(self._waiting.popleft())

    def _launch_missing_containers(self) -> None:
        usable = list(filter(self._is_usable, self._containers))
        in_use = len(self._waiting) + sum(len(container.runtimes) for container in usable)
        needed = self._containers_for(in_use)
        wanted = needed
        if self._reserved_containers:
            free_slots = max(MIN_FREE_SLOTS, ceil(in_use * FREE_SHARE))
            wanted = max(self._reserved_containers, self._containers_for(in_use + free_slots))
        for existing in range(len(usable) + len(self._launches), wanted):
            if existing >= needed and self._shared.usage.containers >= MAX_POOLED_CONTAINERS:
                return
            self._begin_launch()

    def _begin_launch(self) -> None:
        shared = self._shared
        name = str(next(shared.container_numbers))
        container = PooledContainer(name, self._spec, shared.engine, self._reconcile)
        self._launches[container] = shared.run_in_background(self._launch(container))
        shared.usage.containers += 1
        shared.usage.starting += 1
        shared.report_usage()

    async def _launch(self, container: PooledContainer) -> None:
        shared = self._shared
        try:
            image = await shared.images.get_or_build(self._spec.recipe)
            async with shared.launch_semaphore:
                if shared.is_stopping:
                    raise EngineError("the testbed is stopping")
                await container.start(image, shared.launch_timeout_s)
        except EngineError as error:
            logger.warning("%s", error)
            self._last_launch_failed = True
            self._fail_waiting_runtimes(str(error))
            shared.run_in_background(self._remove(container))
        else:
            self._containers.append(container)
        del self._launches[container]
        shared.usage.starting -= 1
        shared.report_usage()
        self._reconcile()

    def _fail_waiting_runtimes(self, reason: str) -> None:
        """Fail those that the other launches under way will have no slot for."""
        slots = (len(self._launches) - 1) * self._spec.runtimes_per_container
        while len(self._waiting) > slots:
            runtime = self._waiting.pop()
            runtime.tell_client(messages.StartFailed(runtime.client_number, reason))

    async def _remove(self, container: PooledContainer) -> None:
        try:
            await container.remove()
        except EngineError as error:
            logger.warning("a container is not removed yet: %s", error)
            self._shared.engine.abandon(container.docker_name)
        self._shared.usage.containers -= 1
        self._shared.report_usage()

    def _is_usable(self, container: PooledContainer) -> bool:
        is_current = self._shared.images.is_current(self._spec.recipe.key, container.image)
        return is_current and not container.has_ended

    def _containers_for(self, runtimes: int) -> int:
        return ceil(runtimes / self._spec.runtimes_per_container)
