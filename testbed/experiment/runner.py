from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from testbed.api import EngineInfo
from testbed.experiment.plan import Run
from testbed.experiment.progress import Progress
from testbed.experiment.summary import Summary
from testbed.sim.costs import Costs


class Runner(Protocol):
    """Where runs happen: on real testbeds, or in the simulator."""

    @property
    def engine(self) -> EngineInfo: ...

    @property
    def costs(self) -> Costs | None: ...

    def run_each(self, jobs: Sequence[tuple[Run, Path]], progress: Progress) -> Iterator[Summary]:
        """Saves each run in its folder, and yields the summaries in the order of the jobs."""
