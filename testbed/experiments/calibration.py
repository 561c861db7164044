"""Measures the simulator's costs, by loading a real testbed and fitting the model to the run."""

import asyncio
import csv
import secrets
from collections.abc import Awaitable, Iterator
from datetime import date
from statistics import median
from time import perf_counter

from testbed.experiments.live import LiveRunner
from testbed.experiments.progress import Progress
from testbed.functions.package import NO_NETWORK, Package
from testbed.functions.synthetic import synthetic_code
from testbed.invoker.engines import EngineError, EngineSetup, engine_class
from testbed.platforms.costs import Costs, Operation
from testbed.results.folder import RECORDS_FILE, ROWS_FILE, read_records
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import Start
from testbed.scheduling.core.records import ContainerRecord, Record, RequestRecord
from testbed.sim.fit import EngineFit, EngineTrace, spans_in
from testbed.system.scratch import scratch_folder
from testbed.util.errors import UnavailableError
from testbed.workload.loader import read_workload
from testbed.workload.run_plan import plan_run

# Under this policy `warm` keeps its container, while `cold` loses its own soon after each call.
POLICY = "ch-p2c:keep_alive=400ms"
WORKLOAD = """
cluster: {{invokers: 4, memory: {memory}Mi}}
functions: [{{name: cold, memory: 64Mi}}, {{name: warm, memory: 64Mi}}]
load:
- {{function: warm, pattern: periodic, every: 100ms, duration: {length_s}s}}
"""
# A round launches containers one at a time, and then faster than the engine can take. There are
# several rounds, so that a slow spell of the machine does not fall on one kind of load alone.
ROUND = """
- {{function: cold, pattern: periodic, every: 1s, start: {alone_at}s, duration: 6s}}
- {{function: cold, pattern: bursts, size: {burst}, spread: {burst}ms, every: 6s,
   start: {bursts_at}s, duration: 12s}}
"""
ROUNDS = 3
ROUND_S = 20
BURSTS_START_S = 6  # from the start of a round
WARM_CALLS_END_S = 15  # from the start of the last round
BURST_CALLS_PER_CORE = 10
SPARE_CONTAINERS = 4  # Each invoker has room for a whole burst and this many more.
CONTAINER_MIB = 64
PAUSE_SAMPLES = 20

Timing = tuple[float, float]  # when something ended, and how many seconds it took


def measure_costs(setup: EngineSetup, progress: Progress) -> Costs:
    engine = setup.info
    records, latencies_ms = _run_workload(setup, progress)
    trace = EngineTrace(spans_in(records), engine.cores)
    fit = trace.fit()

    call_overheads = []  # the time that the testbed adds to a warm call
    client_overheads_ms = []  # the time that passes outside the scheduler
    for record in records:
        if isinstance(record, RequestRecord) and record.start is Start.WARM:
            in_scheduler_s = record.at - record.arrived_at
            call_overheads.append((record.at, in_scheduler_s - record.queue_s - record.run_s))
            client_overheads_ms.append(latencies_ms[record.request] - 1e3 * in_scheduler_s)

    pause, resume = asyncio.run(_measure_pause_and_resume(setup))
    return Costs(
        origin=f"costs calibrated on {engine.kind} {engine.version}, {date.today()}",
        cores=engine.cores,
        launch=fit.launch,
        removal=fit.removal,
        pause=pause,
        resume=resume,
        init_ms=_uncontended_median_ms(list(_init_timings(records)), trace, fit),
        call_ms=_uncontended_median_ms(call_overheads, trace, fit),
        client_ms=round(median(client_overheads_ms), 2),
    )


def calibration_workload(cores: int) -> str:
    burst = BURST_CALLS_PER_CORE * cores
    starts_s = range(0, ROUNDS * ROUND_S, ROUND_S)
    text = WORKLOAD.format(
        memory=CONTAINER_MIB * (burst + SPARE_CONTAINERS), length_s=starts_s[-1] + WARM_CALLS_END_S
    )
    for start_s in starts_s:
        text += ROUND.format(alone_at=start_s, bursts_at=start_s + BURSTS_START_S, burst=burst)
    return text


def _run_workload(setup: EngineSetup, progress: Progress) -> tuple[list[Record], dict[str, float]]:
    """Return the scheduler's records, and each request's latency in milliseconds by its id."""
    with scratch_folder() as folder:
        path = folder / "calibration.yaml"
        path.write_text(calibration_workload(setup.info.cores))
        run = plan_run(read_workload(str(path)), POLICY, seed=1)
        [summary] = LiveRunner(setup).run_all([(run, folder)], progress)
        problems = [*summary.problems, *summary.failure_examples.values()]
        if problems:
            raise UnavailableError(f"the calibrating run went wrong: {problems[0]}")
        records = list(read_records(folder / RECORDS_FILE))
        with (folder / ROWS_FILE).open() as file:
            latencies_ms = {row["id"]: float(row["latency_ms"]) for row in csv.DictReader(file)}
    return records, latencies_ms


def _init_timings(records: list[Record]) -> Iterator[Timing]:
    began_at = {}
    for record in records:
        if not isinstance(record, ContainerRecord):
            continue
        if record.phase is Phase.INITIALISING:
            began_at[record.container] = record.at
        elif record.container in began_at:
            yield record.at, record.at - began_at.pop(record.container)


def _uncontended_median_ms(timings: list[Timing], trace: EngineTrace, fit: EngineFit) -> float:
    """The median duration, after removing what the load on the engine added to each."""
    times, durations_s = zip(*timings, strict=True)
    uncontended_s = durations_s / trace.stretch_at(times, fit)
    return round(1e3 * float(median(uncontended_s)), 2)


class _RuntimeStarted(asyncio.Event):
    """A listener to a sandbox, which is set once the runtime has written something or exited."""

    def stdout_received(self, data: bytes) -> None:
        self.set()

    def stderr_received(self, data: bytes) -> None:
        pass

    def closed(self) -> None:
        self.set()


async def _measure_pause_and_resume(setup: EngineSetup) -> tuple[Operation, Operation]:
    """The records do not say when a pause or a resume ended, so the engine is timed directly."""
    engine = engine_class(setup.info.kind)(setup, secrets.token_hex(6))
    package = Package("probe", synthetic_code(0, 0), network=NO_NETWORK)
    started = _RuntimeStarted()
    sandbox = engine.sandbox("probe", package, started)
    pauses_ms = []
    resumes_ms = []
    try:
        await sandbox.start(setup.image)
        await started.wait()
        for _ in range(PAUSE_SAMPLES):
            pauses_ms.append(await _time_ms(sandbox.pause()))
            resumes_ms.append(await _time_ms(sandbox.resume()))
    except EngineError as error:
        raise UnavailableError(f"the engine could not pause a container: {error}") from None
    finally:
        await sandbox.remove()
    # A mean would include the odd attempt that a busy daemon refused.
    pause = Operation(round(median(pauses_ms), 2), cores=1)
    resume = Operation(round(median(resumes_ms), 2), cores=1)
    return pause, resume


async def _time_ms(operation: Awaitable[None]) -> float:
    began = perf_counter()
    await operation
    return (perf_counter() - began) * 1e3
