"""Plans a soak's rounds, each of which is an ordinary workload with faults."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import ceil
from pathlib import Path
from random import Random
from typing import Self

import msgspec
import yaml

from testbed.experiments.soak.functions import (
    LOAD,
    WEB,
    Bursts,
    Entry,
    function_entries,
    params_for,
)
from testbed.faults.spec import OUTAGES, Action
from testbed.util.errors import BadInputError
from testbed.util.quantities import Duration, Size
from testbed.workload.loader import Workload, read_workload
from testbed.workload.schema import ClusterEntry
from testbed.workload.timetable import MAX_FAULTS

ROUNDS = 4  # The first warms up, the next two show any leak, and the last kills the scheduler.
MIN_FAULT_INTERVALS = 3
MIN_DURATION_S = 15
MAX_DURATION_S = 3 * 3600
MIN_FAULT_INTERVAL_S = 2
DEFAULT_FAULT_INTERVAL_S = 10.0
# As fractions of the interval between faults: when in it a fault begins, and how long it lasts.
FAULT_OFFSET = 0.3
FAULT_LENGTH_RANGE = (0.1, 0.6)
KILL_OFFSET_RANGE = (0.1, 0.8)  # when the scheduler is killed
LOAD_S_PER_OUTSIDE_KILL = 60
MAX_CONTAINERS_KILLED = 8

CLUSTER = ClusterEntry(invokers=4, memory=Size.parse("512Mi"), pause_after=Duration(1))
INVOKERS = [invoker.name for invoker in CLUSTER.all_invokers()]
NEVER_KILLED = INVOKERS[:2]  # Restarting a process would hide its leaks.


@dataclass(frozen=True)
class SoakPlan:
    """How long a soak lasts, how often it injects a fault, and the seed that picks the faults."""

    duration_s: float
    fault_interval_s: float
    seed: int

    @classmethod
    def of(cls, duration_s: float, fault_interval_s: float | None, seed: int) -> Self:
        """Without an interval, use the default, or less so that every round has a fault."""
        if fault_interval_s is None:
            fault_interval_s = min(DEFAULT_FAULT_INTERVAL_S, duration_s / ROUNDS)
        return cls(duration_s, fault_interval_s, seed)

    def __post_init__(self) -> None:
        if not MIN_DURATION_S <= self.duration_s <= MAX_DURATION_S:
            raise BadInputError("--duration must be from 15s to 3h")
        longest_interval_s = self.duration_s / MIN_FAULT_INTERVALS
        if not MIN_FAULT_INTERVAL_S <= self.fault_interval_s <= longest_interval_s:
            raise BadInputError("--every must be from 2s to a third of the duration")

    @property
    def round_s(self) -> float:
        return self.duration_s / ROUNDS

    @property
    def outside_kills(self) -> int:
        return ceil(self.duration_s / LOAD_S_PER_OUTSIDE_KILL)

    def workloads(
        self, folder: Path, counter_port: int, call_numbers: Iterator[int], network: str
    ) -> Iterator[Workload]:
        """Write each round's files in `folder`, and yield the round's workload."""
        faults = self._random_faults()
        for round_number in range(1, ROUNDS + 1):
            fault_entries = self._fault_entries(faults)
            if round_number == ROUNDS:
                fault_entries += self._scheduler_kills()
            document = {
                "cluster": msgspec.to_builtins(CLUSTER, enc_hook=str),
                "functions": function_entries(counter_port, network),
                "load": [self._load_entry(bursts, call_numbers, folder) for bursts in LOAD],
                "faults": fault_entries,
            }
            path = folder / f"round-{round_number}.yaml"
            path.write_text(yaml.safe_dump(document))
            yield read_workload(str(path))

    def _load_entry(self, bursts: Bursts, call_numbers: Iterator[int], folder: Path) -> Entry:
        entry: Entry = {
            "function": bursts.function,
            "pattern": "bursts",
            "size": bursts.size,
            "every": f"{bursts.every_s}s",
            "spread": f"{bursts.every_s / 2}s",
            "duration": f"{self.round_s:.3f}s",
        }
        numbers = islice(call_numbers, int(self.round_s / bursts.every_s + 1) * bursts.size)
        payloads = [params_for(bursts.function, number, bursts.run_ms) for number in numbers]
        if bursts.function == WEB:
            return entry | {"http": [{"body": json.dumps(payload)} for payload in payloads]}
        path = folder / f"{bursts.function}.jsonl"
        path.write_bytes(msgspec.json.Encoder().encode_lines(payloads))
        return entry | {"data": path.name}

    @property
    def _interval_s(self) -> float:
        """Every round has a fault, however short it is."""
        return min(self.fault_interval_s, self.round_s)

    def _interval_starts_s(self) -> list[float]:
        return [index * self._interval_s for index in range(int(self.round_s / self._interval_s))]

    def _fault_entries(self, faults: Iterator[Entry]) -> list[Entry]:
        return [
            {"at": f"{start_s + FAULT_OFFSET * self._interval_s:.3f}s", **next(faults)}
            for start_s in self._interval_starts_s()
        ]

    def _scheduler_kills(self) -> list[Entry]:
        """These come before, during or after the other faults, as many as a workload may have."""
        random = Random(f"{self.seed}/scheduler")
        starts_s = self._interval_starts_s()
        kills: list[Entry] = []
        for start_s in starts_s[: max(0, MAX_FAULTS - len(starts_s))]:
            at_s = start_s + random.uniform(*KILL_OFFSET_RANGE) * self._interval_s
            kills.append({"at": f"{at_s:.3f}s", "action": Action.KILL_SCHEDULER.value})
        return kills

    def _random_faults(self) -> Iterator[Entry]:
        """Every kind of fault comes once before any repeats, so a short soak has the most kinds."""
        random = Random(self.seed)
        left_out = (Action.RESTORE, Action.KILL_SCHEDULER)
        actions = [action for action in Action if action not in left_out]
        while True:
            for action in random.sample(actions, len(actions)):
                yield self._random_fault(action, random)

    def _random_fault(self, action: Action, random: Random) -> Entry:
        fault: Entry = {"action": action.value}
        if action in OUTAGES:
            spared = NEVER_KILLED if action is Action.KILL else []
            fault["invoker"] = random.choice([name for name in INVOKERS if name not in spared])
        if action is Action.SLOW_ENGINE:
            fault["by"] = "1s"
        if action is Action.KILL_CONTAINERS:
            fault["count"] = random.randint(1, MAX_CONTAINERS_KILLED)
        else:
            length_s = random.uniform(*FAULT_LENGTH_RANGE) * self._interval_s
            fault["for"] = f"{length_s:.3f}s"
        return fault
