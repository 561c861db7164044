"""Workloads drawn at random from ten families. Tune on these, not on the benchmarks.

A family is a function that adds functions and their calls to a `WorkloadBuilder`. It returns the
cluster's memory, as a multiple of what one container for every function would take.

A family's name and a seed decide every draw, so reordering the draws changes the workloads.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import yaml

INIT_TIMES_MS = (20, 100, 100, 250, 500, 800)
RUN_TIMES_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3)
LONG_CALL_FACTOR = 100  # a long call takes this many times as long as the usual one
INVOKERS = 4
MEMORY_STEP_MIB = 128  # an invoker's memory is a multiple of this


@dataclass
class WorkloadBuilder:
    """The functions and calls drawn so far. Its other methods draw lists of arrival times."""

    random: Random
    length_s: float
    functions: list[dict[str, str]] = field(default_factory=list)
    calls: list[tuple[float, str, float]] = field(default_factory=list)  # the rows of a trace
    memory_mib: int = 0  # of one container for every function

    def add_function(
        self, times_s: list[float], run_s: float, memory_mib: int = 128, long_fraction: float = 0
    ) -> None:
        """Add a function that is called at these times. `long_fraction` of its calls are long."""
        name = f"g{len(self.functions)}"
        init_ms = self.random.choice(INIT_TIMES_MS)
        self.functions.append(
            {"name": name, "memory": f"{memory_mib}Mi", "init": f"{init_ms}ms", "timeout": "1h"}
        )
        self.memory_mib += memory_mib
        for at_s in times_s:
            is_long = self.random.random() < long_fraction
            median_s = run_s * LONG_CALL_FACTOR if is_long else run_s
            self.calls.append((at_s, name, median_s * self.random.lognormvariate(0, 0.3)))

    def draw_run_s(self) -> float:
        return self.random.choice(RUN_TIMES_S)

    def poisson(self, rate: float, start_s: float = 0, end_s: float | None = None) -> list[float]:
        if end_s is None:
            end_s = self.length_s
        times_s = []
        at_s = start_s + self.random.expovariate(rate)
        while at_s < end_s:
            times_s.append(at_s)
            at_s += self.random.expovariate(rate)
        return times_s

    def bursts(
        self, size: float, every_s: float, start_s: float = 0, end_s: float | None = None
    ) -> list[float]:
        """Draw bursts at random times. `size` and `every_s` are means."""
        times_s = []
        for burst_at_s in self.poisson(1 / every_s, start_s, end_s):
            spread_s = self.random.uniform(0.2, 1.5)
            calls = round(size * self.random.uniform(0.5, 1.5))
            times_s += [burst_at_s + self.random.uniform(0, spread_s) for _ in range(calls)]
        return times_s

    def timer(self, every_s: float) -> list[float]:
        first_s = self.random.uniform(0, every_s)
        return [first_s + tick * every_s for tick in range(int(self.length_s / every_s))]


def _add_bursty_functions(
    builder: WorkloadBuilder, count: int, burst_size: float, every_s: float
) -> None:
    for _ in range(count):
        background = builder.poisson(rate=builder.random.choice([0.05, 0.2, 0.5]))
        bursts = builder.bursts(burst_size, every_s)
        builder.add_function(background + bursts, builder.draw_run_s())


def _busy_period_s(builder: WorkloadBuilder, function_number: int) -> tuple[float, float]:
    """Functions fall into three groups, which are busy one after another."""
    group = function_number % 3
    period_s = builder.length_s / 2
    return group * period_s, (group + 1) * period_s


def contended(builder: WorkloadBuilder) -> float:
    """Many bursty functions compete for little memory."""
    random = builder.random
    _add_bursty_functions(
        builder, count=random.randint(14, 26), burst_size=random.uniform(10, 22), every_s=35
    )
    return random.uniform(1.6, 2.6)


def flooded(builder: WorkloadBuilder) -> float:
    """As `contended`, with rarer and much larger bursts."""
    random = builder.random
    _add_bursty_functions(
        builder, count=random.randint(12, 20), burst_size=random.uniform(40, 80), every_s=60
    )
    return random.uniform(1.6, 2.6)


def spacious(builder: WorkloadBuilder) -> float:
    """A few bursty functions have plenty of memory."""
    random = builder.random
    _add_bursty_functions(
        builder, count=random.randint(6, 14), burst_size=random.uniform(8, 20), every_s=30
    )
    return random.uniform(5, 10)


def even(builder: WorkloadBuilder) -> float:
    """A few functions under steady load have plenty of memory."""
    random = builder.random
    builder.length_s /= 2
    for _ in range(random.randint(4, 8)):
        times_s = builder.poisson(rate=random.uniform(3, 12))
        builder.add_function(times_s, builder.draw_run_s())
    return random.uniform(8, 14)


def assorted(builder: WorkloadBuilder) -> float:
    """Functions of four kinds, and of several sizes, compete for little memory."""
    random = builder.random
    for number in range(random.randint(14, 22)):
        memory_mib = random.choice([64, 128, 256, 384])
        if number % 4 == 0:  # on a timer
            times_s = builder.timer(every_s=random.uniform(3, 20))
            builder.add_function(times_s, builder.draw_run_s(), memory_mib)
        elif number % 8 == 1:  # rare and slow
            times_s = builder.poisson(rate=random.uniform(0.1, 0.5))
            builder.add_function(times_s, run_s=random.uniform(1, 4), memory_mib=memory_mib)
        elif number % 4 == 2:  # quick, with a long tail
            times_s = builder.poisson(rate=random.uniform(0.5, 3))
            builder.add_function(times_s, run_s=0.01, memory_mib=memory_mib, long_fraction=0.1)
        else:  # bursty
            times_s = builder.poisson(rate=0.3) + builder.bursts(size=14, every_s=30)
            builder.add_function(times_s, builder.draw_run_s(), memory_mib)
    return random.uniform(1.3, 2.4)


def shifting(builder: WorkloadBuilder) -> float:
    """Three groups of bursty functions are busy in turn, and memory cannot hold them all."""
    random = builder.random
    for number in range(3 * random.randint(6, 10)):
        start_s, end_s = _busy_period_s(builder, number)
        background = builder.poisson(random.choice([0.3, 1, 5]), start_s, end_s)
        bursts = builder.bursts(size=15, every_s=20, start_s=start_s, end_s=end_s)
        builder.add_function(background + bursts, builder.draw_run_s())
    return random.uniform(0.7, 1.3)


def moving(builder: WorkloadBuilder) -> float:
    """As `shifting`, with steady load, and enough memory for whichever group is busy."""
    random = builder.random
    for number in range(3 * random.randint(3, 6)):
        start_s, end_s = _busy_period_s(builder, number)
        times_s = builder.poisson(random.uniform(2, 8), start_s, end_s)
        builder.add_function(times_s, builder.draw_run_s())
    return random.uniform(1.3, 2.5)


def lopsided(builder: WorkloadBuilder) -> float:
    """Functions take turns to be busy for some seconds, and need from one to many containers."""
    random = builder.random
    for _ in range(random.randint(16, 30)):
        run_s = random.choice([0.05, 0.1, 0.3, 0.6, 1.2])
        rate = min(30, random.choice([0.5, 1, 2, 4, 8, 12]) / run_s)
        times_s = builder.poisson(rate=0.1)
        for start_s in builder.poisson(rate=1 / 60):
            times_s += builder.poisson(rate, start_s, start_s + random.uniform(3, 15))
        builder.add_function(times_s, run_s, memory_mib=random.choice([128, 128, 256]))
    return random.uniform(1.8, 3)


def sparse(builder: WorkloadBuilder) -> float:
    """As in production: many functions, most of them rare or on timers, and calls of any length."""
    random = builder.random
    builder.length_s *= 15
    for _ in range(random.randint(40, 70)):
        run_s = min(random.lognormvariate(-1, 2), 60)
        kind = random.random()
        if kind < 0.4:
            times_s = builder.timer(every_s=random.choice([60, 60, 300, 900]))
        elif kind < 0.5:
            times_s = builder.bursts(size=6, every_s=300)
        else:
            max_rate = min(0.5, 2 / run_s)  # at most two calls at a time, on average
            times_s = builder.poisson(rate=min(random.lognormvariate(-5, 2), max_rate))
        builder.add_function(times_s, run_s, memory_mib=random.choice([64, 128, 192, 256]))
    return random.choice([0.6, 0.9, 1.5, 3])


def surging(builder: WorkloadBuilder) -> float:
    """As `sparse`, but a few functions with slow calls need dozens of containers for minutes."""
    random = builder.random
    sparse(builder)
    steady_times_s = builder.poisson(rate=random.uniform(0.5, 3))
    builder.add_function(steady_times_s, builder.draw_run_s())
    for _ in range(random.randint(1, 3)):
        start_s = random.uniform(60, builder.length_s - 180)
        rate = random.uniform(2, 12)
        end_s = start_s + random.uniform(40, 180)
        times_s = builder.poisson(rate, start_s, end_s)
        concurrency = random.uniform(10, 100)
        mean_run_s = concurrency / rate
        long_fraction = random.choice([0, 0.1])
        usual_run_s = mean_run_s / (1 + (LONG_CALL_FACTOR - 1) * long_fraction)
        builder.add_function(times_s, usual_run_s, memory_mib=32, long_fraction=long_fraction)
    return random.uniform(0.8, 1.2)


FAMILIES: dict[str, Callable[[WorkloadBuilder], float]] = {
    family.__name__: family
    for family in (
        contended,
        flooded,
        assorted,
        spacious,
        even,
        shifting,
        moving,
        lopsided,
        sparse,
        surging,
    )
}


def generate(family: str, seeds: range, folder: Path) -> Iterator[Path]:
    """Write a workload file and its trace for each seed, and yield the workload file's path."""
    for seed in seeds:
        random = Random(f"{family}/{seed}")
        builder = WorkloadBuilder(random, length_s=random.uniform(80, 140))
        memory_factor = FAMILIES[family](builder)
        memory_steps = round(memory_factor * builder.memory_mib / INVOKERS / MEMORY_STEP_MIB)

        trace_file = folder / f"{family}-{seed}.csv"
        _write_trace(trace_file, builder.calls)
        workload = {
            "cluster": {"invokers": INVOKERS, "memory": f"{memory_steps * MEMORY_STEP_MIB}Mi"},
            "functions": builder.functions,
            "load": [{"trace": trace_file.name}],
        }
        workload_file = trace_file.with_suffix(".yaml")
        workload_file.write_text(yaml.safe_dump(workload))
        yield workload_file


def _write_trace(path: Path, calls: list[tuple[float, str, float]]) -> None:
    lines = ["at_s,function,duration_s\n"]
    for at_s, function, duration_s in sorted(calls):
        lines.append(f"{at_s:.4f},{function},{duration_s:.4f}\n")
    path.write_text("".join(lines))
