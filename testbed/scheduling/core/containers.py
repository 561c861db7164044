"""Takes containers through their lifecycle, keeping memory, indexes and deadlines in step."""

from collections.abc import Iterator
from itertools import tee
from math import inf

from testbed.scheduling.core.commands import Create, Pause, Remove, Resume
from testbed.scheduling.core.effects import Effects
from testbed.scheduling.core.lifecycle import (
    BUSY,
    IDLE,
    PAUSED,
    REMOVING,
    STARTING,
    TRANSITIONS,
    Phase,
)
from testbed.scheduling.core.model import (
    Cluster,
    Container,
    EngineState,
    Function,
    Invoker,
    Launch,
    Queue,
    StemCell,
)
from testbed.scheduling.core.outcomes import ColdReason
from testbed.scheduling.core.policy_runner import PolicyRunner
from testbed.scheduling.core.records import FOUND, TOOK_STEM_CELL, ContainerRecord, StartRecord
from testbed.scheduling.core.specs import Limits

REPEAT_REMOVAL_S = 60.0
# After hours without an answer, the interval grows to this share of the time so far.
REPEAT_REMOVAL_FRACTION = 0.01


class ContainerManager:
    """Makes every change to a container's phase. The methods are in the order of its life."""

    def __init__(
        self,
        cluster: Cluster,
        effects: Effects,
        policy_runner: PolicyRunner,
        limits: Limits,
        id_numbers: Iterator[int],
    ) -> None:
        self._cluster = cluster
        self._effects = effects
        self._policy_runner = policy_runner
        self._limits = limits
        self._id_numbers = id_numbers

    # Launching

    def queue_launch(
        self, launch: Launch, is_prewarm: bool = False, container_id: str = ""
    ) -> Container:
        """Add a queued container, reserve its memory and evict its victims."""
        queue = launch.queue
        invoker = launch.invoker
        function = queue.function
        container = Container(
            container_id or f"c{next(self._id_numbers)}",
            function,
            queue,
            invoker,
            reserved=launch.memory_beyond_victims(),
            victims=dict.fromkeys(launch.victims),
            is_prewarm=is_prewarm,
        )
        self._cluster.containers[container.id] = container
        invoker.containers[container] = None
        for index in (queue.containers, queue.starting, function.containers, function.starting):
            index[container] = None
        self._reserve(invoker, container.reserved)
        self._record(container, launch.reason)
        for victim in launch.victims:
            victim.claimed_by = container
            if victim.phase is Phase.REMOVING:
                del invoker.terminating[victim]
            elif victim.phase is BUSY:  # Only a minimum's launch waits for calls to end.
                self.evict_after_calls(victim, ColdReason.EVICTED)
            elif function.is_provisioned:  # The policy has no say in a minimum's victims.
                self.remove(victim, ColdReason.EVICTED)
            else:
                self.remove_for_policy(victim, ColdReason.EVICTED)
        self._join_backlog_if_victims_gone(container)
        self._effects.changed_queues[queue] = None
        self._rescale_if_failing(function)
        return container

    def start_launches(self, engine: EngineState) -> None:
        """Fill the engine's free slots from its backlog."""
        now = self._cluster.now
        while engine.backlog and len(engine.launching) < engine.launch_limit:
            candidates = (
                container
                for container in engine.backlog
                if container.invoker.overcommit <= 0 and container.invoker.next_launch_at <= now
            )
            most_urgent = self._next_launch(engine, candidates)
            if most_urgent is None:
                return
            engine.is_minimums_turn = not most_urgent.function.is_provisioned
            self.begin_launch(most_urgent)

    def _next_launch(self, engine: EngineState, ready: Iterator[Container]) -> Container | None:
        """Provisioned and on-demand launches take turns, so that neither holds up the other."""
        if not self._cluster.has_constraints:  # A minimum is a constraint.
            return self._policy_runner.most_urgent(ready)
        if len(engine.backlog) == 1 and self._policy_runner.policy.urgency is None:
            return next(ready, None)
        for_minimums, for_policy = tee(ready)
        provisioned = (launch for launch in for_minimums if launch.function.is_provisioned)
        on_demand = (launch for launch in for_policy if not launch.function.is_provisioned)
        if engine.is_minimums_turn:
            return next(provisioned, None) or self._policy_runner.most_urgent(on_demand)
        return self._policy_runner.most_urgent(on_demand) or next(provisioned, None)

    def begin_launch(self, container: Container, stem_cell: StemCell | None = None) -> None:
        """Tell the invoker to create the container, or to make it from a stem cell."""
        invoker = container.invoker
        del invoker.engine.backlog[container]
        invoker.engine.launching[container] = None
        container.launched_at = self._cluster.now
        command = Create(invoker.spec.name, container.id, container.function.spec.name)
        command.is_provisioned = container.function.is_provisioned
        if stem_cell is None:
            self.apply_launch_rate(invoker)
            self._transition(container, Phase.STARTING)
        else:
            container.was_stem_cell = True
            command.stem_cell = stem_cell.id
            self._transition(container, Phase.STARTING, TOOK_STEM_CELL)
        self._set_timeout(container, self._limits.launch_timeout_s)
        self._effects.commands.append(command)

    def apply_launch_rate(self, invoker: Invoker) -> None:
        """Put off the invoker's next creation, because one begins now."""
        launch_rate = invoker.spec.traits.launch_rate
        if launch_rate:
            invoker.next_launch_at = self._cluster.now + 1 / launch_rate
            self._effects.deadlines.set(invoker, invoker.next_launch_at)

    def started(self, container: Container, engine_id: str) -> None:
        container.engine_id = engine_id
        container.started_at = self._cluster.now
        if not container.was_stem_cell:
            self._effects.record(StartRecord(self._cluster.now, container.id, engine_id))
        self.leave_engine(container)
        if container.phase is Phase.STARTING:  # it may have been removed meanwhile
            self._transition(container, Phase.INITIALISING)
            self._set_timeout(container, container.function.spec.init_timeout_s)

    def leave_engine(self, container: Container) -> None:
        """Give up the container's launch slot, or its place in the engine's backlog."""
        engine = container.invoker.engine
        engine.backlog.pop(container, None)
        engine.launching.pop(container, None)
        self._effects.changed_engines[engine] = None

    def ready(self, container: Container) -> None:
        container.ready_at = self._cluster.now
        del container.queue.starting[container]
        del container.function.starting[container]
        self._effects.has_room_changed = True
        self._make_available(container)

    def adopt(
        self, queue: Queue, invoker: Invoker, started_at: float, container_id: str = ""
    ) -> Container:
        """Add a container that runs already, as if the core had launched it."""
        container = self.queue_launch(Launch(queue, invoker, [], FOUND), container_id=container_id)
        container.engine_id = container.id
        container.launched_at = started_at
        container.started_at = started_at
        self.leave_engine(container)
        self._transition(container, Phase.STARTING, FOUND)
        self._transition(container, Phase.INITIALISING, FOUND)
        self.ready(container)
        return container

    # Serving

    def occupy(self, container: Container, times_out_at: float) -> None:
        """Begin a call in a container, resuming it first if it is paused.

        A busy container's deadline is no later than the first of its calls' timeouts. A deadline
        for each call would put an entry on the heap, and later fire the timer, for every call.
        """
        if container.phase is BUSY:
            self._effects.deadlines.bring_forward(container, times_out_at)
        else:
            if container.phase is PAUSED:
                self.resume(container)
            self._transition(container, BUSY)
            self._make_unavailable(container)
            self._effects.deadlines.set(container, times_out_at)
        container.calls += 1
        if container.function.spec.concurrency > 1:
            self._set_shareable(container, container.free_slots > 0)

    def vacate(self, container: Container) -> bool:
        """Free the slot of a call that has left. Returns False if no other call may take it."""
        if container.requests:
            if container.evict_after_call:
                self._drain(container)
                return False
            self._set_shareable(container, True)
            return True
        if container.function.retired:
            self.remove(container, ColdReason.REDEPLOYED)
            return False
        if container.evict_after_call:
            self.remove(container, container.eviction_reason)
            return False
        if container.queue.shareable:
            self._set_shareable(container, False)
        self._make_available(container)
        return True

    def evict_after_calls(self, container: Container, reason: ColdReason) -> None:
        """Have a container removed when its calls end. One that is starting serves first."""
        if not container.evict_after_call:
            container.evict_after_call = True
            container.eviction_reason = reason
            self._note_loss(container)
        if container in container.queue.shareable:
            self._drain(container)

    def _drain(self, container: Container) -> None:
        """Take a busy container out of its queue. Its calls go on, and it gets no more."""
        if container.is_draining:
            return
        container.is_draining = True
        queue = container.queue
        del queue.containers[container]
        queue.in_use -= 1
        queue.slots_in_use -= len(container.requests)
        self._set_shareable(container, False)

    def _set_shareable(self, container: Container, is_shareable: bool) -> None:
        for index in (container.queue.shareable, container.function.shareable):
            if is_shareable:
                index[container] = None
            else:
                index.pop(container, None)
        self._effects.changed_queues[container.queue] = None

    def pause(self, container: Container) -> None:
        self._effects.commands.append(Pause(container.invoker.spec.name, container.id))
        self.mark_paused(container)

    def mark_paused(self, container: Container) -> None:
        self._transition(container, PAUSED)
        self._effects.deadlines.set(container, container.expires_at)
        # A `keep` may protect a container until it is paused. A policy with a timer looks again by
        # itself, and any other must be asked.
        if self._policy_runner.policy.rescale_at is None:
            self._effects.invokers_with_freed_memory[container.invoker] = None

    def resume(self, container: Container) -> None:
        self._transition(container, IDLE, "resumed")
        self._effects.commands.append(Resume(container.invoker.spec.name, container.id))

    def keep_for(self, container: Container, seconds: float) -> None:
        """Revise when an available container expires, unless that is not the policy's choice."""
        if container.function.spec.keep_alive_s is not None or container.evict_after_call:
            return
        container.expires_at = self._cluster.now + seconds
        pause_at = inf
        if container.phase is IDLE:
            pause_at = container.last_used_at + self._limits.pause_after_s
        self._effects.deadlines.set(container, min(pause_at, container.expires_at))

    def _make_available(self, container: Container) -> None:
        now = self._cluster.now
        effects = self._effects
        self._transition(container, IDLE)
        container.queue.available[container] = None
        container.function.available[container] = None
        container.last_used_at = now
        effects.changed_queues[container.queue] = None
        if container.function.is_provisioned:
            effects.deadlines.set(container, now if container.evict_after_call else inf)
            return
        container.invoker.available[container] = None
        # The policy is always asked, since it may keep count of a container's uses this way.
        keep_for_s = self._policy_runner.keep_for_s(container)
        if container.function.spec.keep_alive_s is not None:
            keep_for_s = container.function.spec.keep_alive_s
        container.expires_at = now if container.evict_after_call else now + keep_for_s
        pause_at = now + self._limits.pause_after_s
        deadline = pause_at if pause_at < container.expires_at else container.expires_at
        effects.deadlines.set(container, deadline)
        # A launch may evict an idle container, so its memory is as good as freed.
        effects.invokers_with_freed_memory[container.invoker] = None

    def _make_unavailable(self, container: Container) -> None:
        container.queue.available.pop(container, None)
        container.function.available.pop(container, None)
        container.invoker.available.pop(container, None)
        self._effects.changed_queues[container.queue] = None

    # Removing

    def remove(self, container: Container, reason: ColdReason) -> None:
        """Remove a live container. Its memory stays reserved until it is confirmed gone."""
        if container.phase is Phase.QUEUED:
            self.cancel(container)
            return
        self._take_out_of_service(container)
        container.function.last_loss = reason
        self._transition(container, Phase.REMOVING, reason)
        if container.claimed_by is None:
            self._offer_memory_of(container)
        self.order_removal(container)

    def remove_for_policy(self, container: Container, reason: ColdReason) -> None:
        """Remove a container that the policy lets go, once its calls end, and note why."""
        if not container.evict_after_call:  # Otherwise its removal was decided earlier.
            container.removal_reason = self._policy_runner.removal_reason(container)
        if container.phase is BUSY:
            self.evict_after_calls(container, reason)
        else:
            self.remove(container, reason)

    def expire(self, container: Container) -> None:
        if container.function.spec.keep_alive_s is None:
            self.remove_for_policy(container, ColdReason.EXPIRED)
        else:
            container.queue.has_expired = True
            self.remove(container, ColdReason.EXPIRED)

    def order_removal(self, container: Container | StemCell) -> None:
        """The order is repeated until it is confirmed, or the memory could be lost for good."""
        self._effects.commands.append(Remove(container.invoker.spec.name, container.id))
        now = self._cluster.now
        container.removal_began_at = min(container.removal_began_at, now)
        backoff_s = REPEAT_REMOVAL_FRACTION * (now - container.removal_began_at)
        self._effects.deadlines.set(container, now + max(REPEAT_REMOVAL_S, backoff_s))

    def cancel(self, container: Container) -> None:
        """Drop a queued launch, of which the invoker has not been told."""
        self._take_out_of_service(container)
        for victim in container.victims:
            victim.claimed_by = None
            if victim.phase is Phase.REMOVING:
                self._offer_memory_of(victim)
        self.gone(container, "cancelled")

    def gone(self, container: Container, reason: str = "") -> None:
        """Forget a container. The launch that evicted it gets what it needs of the memory."""
        invoker = container.invoker
        del self._cluster.containers[container.id]
        del invoker.containers[container]
        invoker.terminating.pop(container, None)
        self._effects.deadlines.clear(container)
        self.leave_engine(container)
        inherited = 0
        claimant = container.claimed_by
        if claimant is not None:
            still_needed = claimant.function.spec.memory - claimant.reserved
            inherited = min(container.reserved, still_needed)
            claimant.reserved += inherited
            del claimant.victims[container]
            self._join_backlog_if_victims_gone(claimant)
        self._reserve(invoker, inherited - container.reserved)
        self._transition(container, Phase.GONE, reason)
        self._effects.has_room_changed = True
        self._effects.invokers_with_freed_memory[invoker] = None

    def _take_out_of_service(self, container: Container) -> None:
        queue = container.queue
        function = container.function
        self._make_unavailable(container)
        self._set_shareable(container, False)
        for index in (queue.containers, queue.starting, function.containers, function.starting):
            index.pop(container, None)
        self._effects.deadlines.clear(container)
        self._rescale_if_failing(function)
        self._note_loss(container)

    def _note_loss(self, container: Container) -> None:
        self._effects.has_room_changed = True
        if container.function.is_provisioned:
            self._effects.short_minimums[container.function] = None

    def _offer_memory_of(self, container: Container) -> None:
        container.invoker.terminating[container] = None
        self._effects.invokers_with_freed_memory[container.invoker] = None

    # Bookkeeping

    def _transition(self, container: Container, phase: Phase, reason: str = "") -> None:
        if phase not in TRANSITIONS[container.phase]:
            raise AssertionError(f"{container.id} cannot go from {container.phase} to {phase}")
        container.phase = phase
        self._record(container, reason)

    def _record(self, container: Container, reason: str) -> None:
        phase = container.phase
        claimant = container.claimed_by.id if container.claimed_by else None
        engine = container.invoker.engine.name if phase is STARTING else ""
        memory = container.reserved if phase is BUSY else 0
        self._effects.record(
            ContainerRecord(
                self._cluster.now,
                container.id,
                container.function.spec.name,
                container.invoker.spec.name,
                phase,
                self._cluster.reserved,
                reason,
                claimant,
                engine,
                memory,
                container.function.is_provisioned,
                container.is_prewarm and phase is Phase.QUEUED,
                container.removal_reason if phase is REMOVING else "",
            )
        )

    def _set_timeout(self, container: Container, timeout_s: float) -> None:
        """Limit how long the container may stay in its present phase."""
        self._effects.deadlines.set(container, self._cluster.now + timeout_s)

    def _reserve(self, invoker: Invoker, memory: int) -> None:
        self._cluster.reserve(invoker, memory)
        self._effects.invokers_to_reconcile[invoker] = None

    def _join_backlog_if_victims_gone(self, container: Container) -> None:
        if not container.victims:
            container.invoker.engine.backlog[container] = None
            self._effects.changed_engines[container.invoker.engine] = None

    def _rescale_if_failing(self, function: Function) -> None:
        """A failing function has one launch at a time, so each launch affects all of its queues."""
        if function.failing:
            self._effects.changed_queues.update(dict.fromkeys(function.queues.values()))
