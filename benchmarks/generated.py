"""Workloads drawn at random from nine families. Tune on these, not on the benchmarks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import yaml

INITS_MS = (20, 100, 100, 250, 500, 800)
RUNS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3)


@dataclass
class Draft:
    random: Random
    length_s: float
    functions: list[dict[str, str]] = field(default_factory=list)
    calls: list[tuple[float, str, float]] = field(default_factory=list)
    mebibytes: int = 0  # of one container for each function

    def add(self, times: list[float], run_s: float, size: int = 128, long_share: float = 0) -> None:
        """A function. `long_share` of its calls take 100 times as long as the rest."""
        name, random = f"g{len(self.functions)}", self.random
        init = f"{random.choice(INITS_MS)}ms"
        self.functions.append({"name": name, "memory": f"{size}Mi", "init": init, "timeout": "1h"})
        self.mebibytes += size
        for at_s in times:
            usual_s = run_s * (100 if random.random() < long_share else 1)
            self.calls.append((at_s, name, usual_s * random.lognormvariate(0, 0.3)))

    def poisson(self, rate: float, start_s: float = 0, end_s: float | None = None) -> list[float]:
        times, at_s = [], start_s
        while (at_s := at_s + self.random.expovariate(rate)) < (end_s or self.length_s):
            times.append(at_s)
        return times

    def bursts(self, size: float, every_s: float, *span_s: float) -> list[float]:
        random = self.random
        return [
            start_s + random.uniform(0, spread_s)
            for start_s in self.poisson(1 / every_s, *span_s)
            for spread_s in [random.uniform(0.2, 1.5)]
            for _ in range(round(size * random.uniform(0.5, 1.5)))
        ]

    def timer(self, every_s: float) -> list[float]:
        first_s = self.random.uniform(0, every_s)
        return [first_s + turn * every_s for turn in range(int(self.length_s / every_s))]


# Each fills in a draft, and returns the cluster's memory in containers for each function.


def _in_bursts(draft: Draft, functions: int, size: float, every_s: float) -> None:
    for _ in range(functions):
        background = draft.poisson(draft.random.choice([0.05, 0.2, 0.5]))
        draft.add(background + draft.bursts(size, every_s), draft.random.choice(RUNS_S))


def contended(draft: Draft) -> float:
    _in_bursts(draft, draft.random.randint(14, 26), draft.random.uniform(10, 22), 35)
    return draft.random.uniform(1.6, 2.6)


def flooded(draft: Draft) -> float:
    _in_bursts(draft, draft.random.randint(12, 20), draft.random.uniform(40, 80), 60)
    return draft.random.uniform(1.6, 2.6)


def spacious(draft: Draft) -> float:
    _in_bursts(draft, draft.random.randint(6, 14), draft.random.uniform(8, 20), 30)
    return draft.random.uniform(5, 10)


def even(draft: Draft) -> float:
    draft.length_s /= 2
    for _ in range(draft.random.randint(4, 8)):
        draft.add(draft.poisson(draft.random.uniform(3, 12)), draft.random.choice(RUNS_S))
    return draft.random.uniform(8, 14)


def assorted(draft: Draft) -> float:
    random = draft.random
    for number in range(random.randint(14, 22)):
        size = random.choice([64, 128, 256, 384])
        if number % 4 == 0:
            draft.add(draft.timer(random.uniform(3, 20)), random.choice(RUNS_S), size)
        elif number % 8 == 1:
            draft.add(draft.poisson(random.uniform(0.1, 0.5)), random.uniform(1, 4), size)
        elif number % 4 == 2:
            draft.add(draft.poisson(random.uniform(0.5, 3)), 0.01, size, long_share=0.1)
        else:
            draft.add(draft.poisson(0.3) + draft.bursts(14, 30), random.choice(RUNS_S), size)
    return random.uniform(1.3, 2.4)


def shifting(draft: Draft) -> float:
    """Three sets of functions are busy in turn, and there is no memory for all."""
    turn_s, random = draft.length_s / 2, draft.random
    for number in range(3 * random.randint(6, 10)):
        span_s = number % 3 * turn_s, (number % 3 + 1) * turn_s
        rate = random.choice([0.3, 1, 5])
        draft.add(
            draft.poisson(rate, *span_s) + draft.bursts(15, 20, *span_s), random.choice(RUNS_S)
        )
    return random.uniform(0.7, 1.3)


def moving(draft: Draft) -> float:
    """The same with even load, and memory for whichever set is busy."""
    turn_s, random = draft.length_s / 2, draft.random
    for number in range(3 * random.randint(3, 6)):
        span_s = number % 3 * turn_s, (number % 3 + 1) * turn_s
        draft.add(draft.poisson(random.uniform(2, 8), *span_s), random.choice(RUNS_S))
    return random.uniform(1.3, 2.5)


def sparse(draft: Draft) -> float:
    """As in production: many functions, most of them rare or on timers, and calls of any length."""
    draft.length_s, random = draft.length_s * 15, draft.random
    for _ in range(random.randint(40, 70)):
        run_s, kind = min(random.lognormvariate(-1, 2), 60), random.random()
        if kind < 0.4:
            times = draft.timer(random.choice([60, 60, 300, 900]))
        elif kind < 0.5:
            times = draft.bursts(6, 300)
        else:
            times = draft.poisson(min(random.lognormvariate(-5, 2), 0.5, 2 / run_s))
        draft.add(times, run_s, random.choice([64, 128, 192, 256]))
    return random.choice([0.6, 0.9, 1.5, 3])


def surging(draft: Draft) -> float:
    """Among those, a few functions with slow calls need dozens of containers for minutes."""
    sparse(draft)
    random = draft.random
    draft.add(draft.poisson(random.uniform(0.5, 3)), random.choice(RUNS_S))
    for _ in range(random.randint(1, 3)):
        start_s, rate = random.uniform(60, draft.length_s - 180), random.uniform(2, 12)
        times = draft.poisson(rate, start_s, start_s + random.uniform(40, 180))
        mean_run_s, long_share = random.uniform(10, 100) / rate, random.choice([0, 0.1])
        draft.add(times, mean_run_s / (1 + 99 * long_share), 32, long_share)
    return random.uniform(0.8, 1.2)


FAMILIES: dict[str, Callable[[Draft], float]] = {
    each.__name__: each
    for each in (contended, flooded, assorted, spacious, even, shifting, moving, sparse, surging)
}


def generate(family: str, seeds: range, folder: Path) -> Iterator[Path]:
    for seed in seeds:
        random, name = Random(f"{family}/{seed}"), f"{family}-{seed}"
        draft = Draft(random, length_s=random.uniform(80, 140))
        each_invoker = round(FAMILIES[family](draft) * draft.mebibytes / 4 / 128) * 128
        lines = [f"{at:.4f},{function},{run:.4f}\n" for at, function, run in sorted(draft.calls)]
        (folder / f"{name}.csv").write_text("".join(["at_s,function,duration_s\n", *lines]))
        workload = {
            "cluster": {"invokers": 4, "memory": f"{each_invoker}Mi"},
            "functions": draft.functions,
            "load": [{"trace": f"{name}.csv"}],
        }
        (path := folder / f"{name}.yaml").write_text(yaml.safe_dump(workload))
        yield path
