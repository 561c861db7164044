"""Keeps started runtimes ready for launches to take, in the memory that no container needs.

Each invoker has a pool of stem cells for each `PoolKey` in use. Policies do not see them: their
memory counts as free, and they are removed when a launch reserves it. A stem cell shares the
containers' phases, launch slots and removal. It has no function or queue, so it has its own record.
"""

from collections import Counter
from collections.abc import Iterator

from testbed.scheduling.core.commands import CreateStemCell
from testbed.scheduling.core.containers import ContainerManager
from testbed.scheduling.core.effects import Effects
from testbed.scheduling.core.lifecycle import TRANSITIONS, Phase
from testbed.scheduling.core.model import Cluster, Container, EngineState, Invoker, StemCell
from testbed.scheduling.core.records import StartRecord, StemCellRecord
from testbed.scheduling.core.specs import STEM_CELL_MEMORY, Limits, PoolKey


class StemCellManager:
    """Knows which pools there should be and which have failed, and keeps the others full."""

    def __init__(
        self,
        cluster: Cluster,
        effects: Effects,
        containers: ContainerManager,
        limits: Limits,
        id_numbers: Iterator[int],
    ) -> None:
        self._cluster = cluster
        self._effects = effects
        self._containers = containers
        self._launch_timeout_s = limits.launch_timeout_s
        self._pool_size = limits.stem_cells
        self._pool_keys = [PoolKey()] if limits.stem_cells else []
        self._failing_pools: set[tuple[Invoker, PoolKey]] = set()  # their latest start failed
        self._id_numbers = id_numbers

    # Which pools there are

    def update_pools(self) -> None:
        """Keep a pool for each key that a deployed function has, or else the default pool."""
        if self._pool_size:
            specs = [function.spec for function in self._cluster.functions.values()]
            in_use = {spec.pool_key for spec in specs if not spec.is_debugged}
            self._set_pool_keys(sorted(in_use) or [PoolKey()])

    def close(self) -> None:
        self._pool_size = 0
        self._set_pool_keys([])

    def retry_pool_of(self, started: Container) -> None:
        """A pool that failed is tried again once the engine has started a container of its kind."""
        pool = (started.invoker, started.function.spec.pool_key)
        if pool in self._failing_pools:
            self._failing_pools.remove(pool)
            self._effects.invokers_to_reconcile[started.invoker] = None

    def _set_pool_keys(self, pool_keys: list[PoolKey]) -> None:
        self._pool_keys = pool_keys
        self._failing_pools = {
            (invoker, key) for invoker, key in self._failing_pools if key in pool_keys
        }
        self._effects.invokers_to_reconcile.update(dict.fromkeys(self._cluster.invokers.values()))

    def _pool_keys_on(self, invoker: Invoker) -> list[PoolKey]:
        return [] if invoker.spec.traits.is_cordoned else self._pool_keys

    # Keeping an invoker's pools right

    def reconcile(self, invoker: Invoker) -> None:
        """Hand stem cells to waiting launches, remove those in the way, and refill the pools."""
        if not self._pool_keys and not invoker.stem_cells:
            return
        matches = self._match_launches(invoker)
        self._remove_unwanted(invoker, matched=list(matches.values()))
        # The launches must wait if they also need the memory of stem cells that are being removed.
        if invoker.overcommit <= len(matches) * STEM_CELL_MEMORY:
            for container, cell in matches.items():
                self.gone(cell, "taken", taken_by=container)
                self._containers.begin_launch(container, cell)
        self._refill(invoker)

    def _match_launches(self, invoker: Invoker) -> dict[Container, StemCell]:
        """Pair the launches in the engine's backlog with ready stem cells of the right kind."""
        ready = [cell for cell in invoker.stem_cells if cell.phase is Phase.STEM_CELL]
        matches = {}
        for container in invoker.containers:
            if not ready:
                break
            if container not in invoker.engine.backlog or container.function.spec.is_debugged:
                continue
            pool_key = container.function.spec.pool_key
            suitable = [cell for cell in ready if cell.pool_key == pool_key]
            if suitable:
                matches[container] = suitable[0]
                ready.remove(suitable[0])
        return matches

    def _remove_unwanted(self, invoker: Invoker, matched: list[StemCell]) -> None:
        cells_that_fit = invoker.free // STEM_CELL_MEMORY
        for cell in list(invoker.stem_cells):  # oldest first, so the ready ones stay
            if cell.phase is Phase.REMOVING or cell in matched:
                continue
            if cell.pool_key not in self._pool_keys_on(invoker):
                self._remove(cell, "no function could use it")
            elif cell.phase is Phase.QUEUED and (invoker, cell.pool_key) in self._failing_pools:
                self.gone(cell, "cancelled")
            elif cells_that_fit > 0:
                cells_that_fit -= 1
            else:
                self._remove(cell, "gave way")

    def _refill(self, invoker: Invoker) -> None:
        """Add stem cells while there is memory for them, always to the smallest pool."""
        is_lost = self._cluster.invokers.get(invoker.spec.name) is not invoker
        if is_lost:
            return
        sizes = Counter(
            cell.pool_key for cell in invoker.stem_cells if cell.phase is not Phase.REMOVING
        )
        pool_keys = [
            key for key in self._pool_keys_on(invoker) if (invoker, key) not in self._failing_pools
        ]
        while pool_keys and invoker.overcommit + STEM_CELL_MEMORY <= 0:
            smallest = min(pool_keys, key=sizes.__getitem__)
            if sizes[smallest] >= self._pool_size:
                return
            sizes[smallest] += 1
            self._queue_cell(invoker, smallest)

    # One stem cell's life

    def _queue_cell(self, invoker: Invoker, pool_key: PoolKey) -> None:
        cell = StemCell(f"s{next(self._id_numbers)}", invoker, pool_key)
        self._cluster.stem_cells[cell.id] = cell
        invoker.stem_cells[cell] = None
        invoker.engine.stem_backlog[cell] = None
        self._cluster.reserve(invoker, for_stem_cells=STEM_CELL_MEMORY)
        self._effects.changed_engines[invoker.engine] = None
        self._record(cell)

    def start_one_if_idle(self, engine: EngineState) -> None:
        """Stem cells start one at a time, so that a real launch seldom finds the engine full."""
        if engine.backlog or engine.launching:
            return
        for cell in engine.stem_backlog:
            if cell.invoker.next_launch_at <= self._cluster.now:
                self._begin_launch(cell)
                return

    def _begin_launch(self, cell: StemCell) -> None:
        invoker = cell.invoker
        self._containers.apply_launch_rate(invoker)
        del invoker.engine.stem_backlog[cell]
        invoker.engine.launching[cell] = None
        self._transition(cell, Phase.STARTING)
        self._effects.deadlines.set(cell, self._cluster.now + self._launch_timeout_s)
        self._effects.commands.append(CreateStemCell(invoker.spec.name, cell.id, cell.pool_key))

    def started(self, cell: StemCell, engine_id: str) -> None:
        if cell.engine_id is not None:
            return
        cell.engine_id = engine_id
        self._effects.record(StartRecord(self._cluster.now, cell.id, engine_id))
        self._leave_engine(cell)
        if cell.phase is Phase.STARTING:  # it may have been removed meanwhile
            self._transition(cell, Phase.STEM_CELL)
            self._effects.deadlines.clear(cell)

    def failed(self, cell: StemCell) -> None:
        if cell.phase is Phase.STARTING:
            self._failing_pools.add((cell.invoker, cell.pool_key))
        if cell.phase is not Phase.REMOVING:
            self._remove(cell, "crashed")
        self._leave_engine(cell)

    def gone(self, cell: StemCell, reason: str = "", taken_by: Container | None = None) -> None:
        del self._cluster.stem_cells[cell.id]
        del cell.invoker.stem_cells[cell]
        self._cluster.reserve(cell.invoker, for_stem_cells=-STEM_CELL_MEMORY)
        self._leave_engine(cell)
        self._effects.deadlines.clear(cell)
        self._transition(cell, Phase.GONE, reason, taken_by)

    def invoker_lost(self, lost: Invoker) -> None:
        self._failing_pools = {
            (invoker, key) for invoker, key in self._failing_pools if invoker is not lost
        }
        for cell in list(lost.stem_cells):
            if cell.phase is Phase.STARTING:
                self._transition(cell, Phase.REMOVING)
            self.gone(cell, "invoker lost")

    def _remove(self, cell: StemCell, reason: str) -> None:
        if cell.phase is Phase.QUEUED:
            self.gone(cell, "cancelled")
        else:
            self._transition(cell, Phase.REMOVING, reason)
            self._containers.order_removal(cell)

    def _leave_engine(self, cell: StemCell) -> None:
        engine = cell.invoker.engine
        engine.stem_backlog.pop(cell, None)
        engine.launching.pop(cell, None)
        self._effects.changed_engines[engine] = None
        self._effects.invokers_to_reconcile[cell.invoker] = None

    def _transition(
        self, cell: StemCell, phase: Phase, reason: str = "", taken_by: Container | None = None
    ) -> None:
        if phase not in TRANSITIONS[cell.phase]:
            raise AssertionError(f"{cell.id} cannot go from {cell.phase} to {phase}")
        cell.phase = phase
        self._record(cell, reason, taken_by)

    def _record(self, cell: StemCell, reason: str = "", taken_by: Container | None = None) -> None:
        record = StemCellRecord(
            at=self._cluster.now,
            container=cell.id,
            network=cell.pool_key.network,
            invoker=cell.invoker.spec.name,
            phase=cell.phase,
            reserved=self._cluster.reserved,
            reason=reason,
            heir=taken_by.id if taken_by else None,
            image=cell.pool_key.image,
        )
        self._effects.record(record)
