"""What the scheduler's decisions cost when the cluster is too small for its load."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time

from benchmarks.commands import write_workload
from benchmarks.large_cluster import MI, Bench
from benchmarks.page import Section, table
from testbed.scheduling.core import commands, events
from testbed.scheduling.loading.catalog import make_policy
from testbed.sim.local_costs import BUILT_IN_COSTS_FILE, find_costs
from testbed.sim.simulation import Simulation
from testbed.workload.loader import Workload, read_workload
from testbed.workload.schedule import draw_schedule

POLICIES = ("cas", "ch-p2c", "fpc", "kubernetes", "cidre", "adaptive")
FEW = 10
MANY = 1000
INVOKERS = 4
SLOTS = 8  # of 128Mi, on each invoker
LARGE_MIB = (256, 384, 512, 1024)
CALLS = 100
ROUNDS = 7
SEED = 1
METHOD = f"""
    The scheduler's core runs alone, and times are CPU time. In the first table, long calls fill
    {INVOKERS} invokers but for one container of 128Mi on each, while other functions wait for
    memory. If those are larger, the warm containers stay, and each call is warm. If they are the
    same size, a call's end lets the longest waiting function evict its container, so the time is
    that of a whole cold start. `fpc` evicts only paused containers, so its calls stay warm.

    The second table is the CPU time of a whole simulation, without start-up, files or report.
"""


def measure() -> Iterator[str]:
    rows = [[f"`{policy}`", _cell(policy, LARGE_MIB), _cell(policy, (128,))] for policy in POLICIES]
    title = f"A call with {MANY:,} functions waiting, and its ratio to one with {FEW}"
    yield table([title, "They are larger", "They are the same size"], rows)

    loads = {
        "200 functions, room for 160, 950 calls": (200, 950, 10),
        "2 functions, 11,000 calls in 5 s": (2, 11_000, 5),
    }
    rows = [[title, *_simulation_cells(*load)] for title, load in loads.items()]
    yield table(["Load", "`cas`", "`adaptive`", "Ratio"], rows)


class FullCluster(Bench):
    """Long calls hold all but one slot of each invoker, and `waiting` functions have no room."""

    def __init__(self, policy: str, waiting: int, sizes_mib: tuple[int, ...]) -> None:
        super().__init__(policy)
        self.deploy("long", 128 * MI)
        self.deploy("warm", 128 * MI)
        for number in range(INVOKERS):
            self.join(f"i{number}", SLOTS * 128 * MI)
            for _ in range(SLOTS - 1):
                self.add_container("long", f"i{number}", is_busy=True)
            self.add_container("warm", f"i{number}", is_busy=True)
        self.running = [
            request for request in self.core.cluster.requests.values() if request.function == "warm"
        ]
        if min(sizes_mib) > 128:  # One call at a time, so that it is warm wherever it is routed.
            for _ in range(INVOKERS - 1):
                self._end_oldest()
        for number in range(waiting):
            self.deploy(f"f{number}", sizes_mib[number % len(sizes_mib)] * MI)
        for number in range(waiting):
            self.call(f"f{number}")

    def turn_over(self) -> None:
        """End the oldest short call, call its function again, and carry out any launch."""
        self._carry_out(self.call(self._end_oldest()))

    def _end_oldest(self) -> str:
        """Returns the call's function."""
        request = self.running.pop(0)
        assert request.container is not None
        self._carry_out(self.send(events.RequestFinished(request.container.id, request.id, 0.0)))
        return request.function

    def _carry_out(self, todo: list[commands.Command]) -> None:
        for command in todo:
            if type(command) is commands.Run:
                self.running.append(self.core.cluster.requests[command.request])
            elif type(command) is commands.Create:
                todo += self.send(events.ContainerStarted(command.container, ""))
                todo += self.send(events.ContainerReady(command.container))
            elif type(command) is commands.Remove:
                todo += self.send(events.ContainerGone(command.container))


def _cell(policy: str, sizes_mib: tuple[int, ...]) -> str:
    few = FullCluster(policy, FEW, sizes_mib)
    many = FullCluster(policy, MANY, sizes_mib)
    few_s, many_s = zip(*[(_call_s(few), _call_s(many)) for _ in range(ROUNDS)], strict=True)
    return f"{median(many_s) * 1e6:,.0f} us, {median(many_s) / median(few_s):.2f}"


def _call_s(cluster: FullCluster) -> float:
    began = process_time()
    for _ in range(CALLS):
        cluster.turn_over()
    assert cluster.core.fault is None
    return (process_time() - began) / CALLS


def _simulation_cells(functions: int, calls: int, length_s: float) -> list[str]:
    with TemporaryDirectory() as folder:
        workload = read_workload(_write_workload(Path(folder), functions, calls, length_s))
        rounds = [
            (_simulation_s(workload, "cas"), _simulation_s(workload, "adaptive")) for _ in range(3)
        ]
    cas_s, adaptive_s = map(min, zip(*rounds, strict=True))
    return [f"{cas_s:.2f} s", f"{adaptive_s:.2f} s", f"{adaptive_s / cas_s:.2f}"]


def _simulation_s(workload: Workload, policy: str) -> float:
    costs = find_costs(BUILT_IN_COSTS_FILE)
    arrivals = draw_schedule(workload, SEED)
    began = process_time()
    simulation = Simulation(workload, make_policy(policy), SEED, costs)
    simulation.run(iter(arrivals), lambda records, replies: None)
    assert simulation.fault is None
    return process_time() - began


def _write_workload(folder: Path, functions: int, calls: int, length_s: float) -> str:
    names = [f"f{number}" for number in range(functions)]
    pattern = {"pattern": "poisson", "rate": calls / functions / length_s}
    path = write_workload(
        folder / "workload.yaml",
        cluster={"invokers": INVOKERS, "memory": f"{160 // INVOKERS * 128}Mi"},
        functions=[
            {"name": name, "memory": "128Mi", "init": "250ms", "run": "50ms"} for name in names
        ],
        load=[{"function": name, "duration": f"{length_s}s", **pattern} for name in names],
    )
    return str(path)


SECTION = Section("overload", "Overload", METHOD, "simulated", minutes=1, measure=measure)
