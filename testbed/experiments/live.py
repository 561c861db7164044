"""Live runs: a workload on a real testbed, under one policy and one seed."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from testbed.api.client import Client
from testbed.api.status import EngineInfo, Status
from testbed.experiments.http_replies import add_http_findings, fail_client_errors
from testbed.experiments.observe import Observation, observe
from testbed.experiments.other_traffic import other_traffic_notes, own_records
from testbed.experiments.pool_plan import PoolPlan, plan_pool
from testbed.experiments.progress import Progress
from testbed.experiments.runner import RunJob
from testbed.experiments.waiting import RunTimers, wait_for_minimums
from testbed.faults.spec import Action, Fault
from testbed.invoker.engines import EngineSetup, engine_class
from testbed.loadgen.exchange import AdminAction
from testbed.loadgen.generator import (
    LoadGenerator,
    LoadResult,
    ScheduleGenerator,
    SuiteGenerator,
    Target,
    admin_action_for,
)
from testbed.loadgen.workers import ONE_WORKER, Workers
from testbed.local.footprint import available_memory, check_fits
from testbed.local.testbed import LocalTestbed, TestbedConfig, private_testbed
from testbed.results.aggregator import Aggregator
from testbed.results.chains import with_internal_calls
from testbed.results.closed_loop import add_closed_loop_findings
from testbed.results.emulation import EmulationSummary
from testbed.results.engine_load import EngineLoad
from testbed.results.folder import (
    COSTS_FILE,
    LOG_FILE,
    RECORDS_FILE,
    ROWS_FILE,
    RUN_FILE,
    as_json,
    as_json_lines,
    save_files,
    save_workload,
)
from testbed.results.lag import LagBounds
from testbed.results.provenance import Provenance, provenance_of
from testbed.results.restarts import mark_cut_off_requests
from testbed.results.rows import CSV_HEADER, LOAD, Row, csv_lines, join_rows, request_records_for
from testbed.results.summary import Summary, summarise
from testbed.scheduling.core.records import RequestRecord
from testbed.scheduling.core.specs import DEFAULT_IMAGE, MIN_INIT_TIMEOUT_S
from testbed.scheduling.loading.catalog import PolicyChoice, choose_policy
from testbed.system.scratch import scratch_folder
from testbed.util.constants import EngineKind
from testbed.util.errors import UnavailableError
from testbed.workload.function_times import FunctionTimes
from testbed.workload.loader import Workload
from testbed.workload.machines import emulation_of
from testbed.workload.run_plan import RunPlan
from testbed.workload.schedule import draw_schedule, end_of_load_s
from testbed.workload.timetable import timetable_of


@dataclass(frozen=True)
class LiveRunner:
    """Carries out runs one at a time, each on a private, empty testbed."""

    setup: EngineSetup
    workers: Workers = ONE_WORKER
    costs = None

    def __post_init__(self) -> None:
        LagBounds.from_environment()  # Refuse a bad setting before any testbed starts.

    @property
    def engine(self) -> EngineInfo:
        return self.setup.info

    def build_images(self, workloads: Iterable[Workload], announce: Callable[[str], None]) -> None:
        """Build images in advance, so that no run measures pip or is wasted by pip's failure."""
        engine = engine_class(self.engine.kind)(self.setup, secrets.token_hex(6))
        recipes = {}
        for workload in workloads:
            for package in workload.packages.values():
                recipes[package.recipe.key] = package.recipe
        for key, recipe in recipes.items():
            if key != DEFAULT_IMAGE:
                engine.build(recipe, announce)

    def run_all(self, jobs: Sequence[RunJob], progress: Progress) -> Iterator[Summary]:
        # Every run is planned first, so that one that cannot fit stops them all from starting.
        pool_plans = [plan_emulated_run(run, self.engine) for run, _ in jobs]
        for number, (run, folder) in enumerate(jobs, 1):
            config = TestbedConfig(
                run.workload.file.cluster,
                run.policy,
                self.setup,
                run.seed,
                functions=list(run.workload.packages.values()),
                placement_config=run.workload.placement_config,
                emulation=emulation_of(run.workload.file.cluster, run.workload.platform_costs),
                holds_timers=True,
            )
            title = f"Run {number} of {len(jobs)}" if len(jobs) > 1 else "Run"
            with private_testbed(config) as testbed, testbed.client() as client:
                summary = run_on(
                    client,
                    run,
                    folder,
                    progress,
                    title,
                    testbed.exit_reason,
                    self.workers,
                    pool_plans[number - 1],
                )
                save_logs(testbed, folder)
            yield summary


def plan_emulated_run(run: RunPlan, engine: EngineInfo) -> PoolPlan | None:
    """Refuse an emulated run that this machine cannot hold. Return its pool, if it has one."""
    workload = run.workload
    emulation = emulation_of(workload.file.cluster, workload.platform_costs)
    if emulation is None:
        return None
    plan = plan_pool(run, emulation.costs)
    has_pool = engine.kind == EngineKind.DOCKER
    if run.is_private:
        footprint = plan.footprint(workload, has_pool)
        check_fits(footprint, available_memory(engine), flag="--set cluster.invokers=")
    return plan if has_pool else None


def run_on(
    client: Client,
    run: RunPlan,
    folder: Path,
    progress: Progress,
    title: str = "Run",
    exit_reason: Callable[[], str | None] = lambda: None,
    workers: Workers = ONE_WORKER,
    pool_plan: PoolPlan | None = None,
) -> Summary:
    """Deploy the workload on a testbed that is up, send its load, and save the run in `folder`."""
    lag_bounds = LagBounds.from_environment()
    workload = run.workload
    before_deploy = client.status()  # A deploy launches the minimums, which belong to this run.
    client.deploy_changed(workload.packages.values())
    if pool_plan is not None:
        progress.announce(f"{title}: starting the pool's Docker containers")
        client.fill_pool(pool_plan.sizes)
    minimum_notes = wait_for_minimums(client, workload)
    status = client.status()
    policy = choose_policy(run.policy)
    provenance = _provenance(run, policy, status, workers)
    # Everything that a private testbed has done belongs to this run, such as starting stem cells.
    first_record = 0 if run.is_private else before_deploy.scheduler.next_record
    first_lag = status.emulation.next_lag if status.emulation else None

    with scratch_folder() as scratch:
        generator, timers = _generator_for(run, _target_of(client, status), workers, scratch)
        title += f": {run.policy}, seed {run.seed}, {generator.describe_length()}"
        # Answers come in bursts, so their rate says little of the time left.
        progress.begin(title, generator.request_count, "requests", is_steady=False)
        observation = observe(
            client, generator, timers, first_record, first_lag, exit_reason, progress
        )
        if workload.file.faults and not run.is_private:
            with suppress(UnavailableError):
                client.inject(Fault(action=Action.RESTORE))
        load = generator.read_result()
        locust_log = generator.log.read_text(errors="replace") if generator.log.exists() else ""

    observation.mask(workload.header_variables)  # The scheduler masks only functions' variables.
    records = observation.records
    sent_for_s = load.ended.length_s if load.ended else 0.0
    warmup_s = float(workload.file.warmup)
    cut_off_at = mark_cut_off_requests(load, records, workload.file.faults or [])
    load_rows, row_problems = join_rows(load, records, warmup_s)
    fail_client_errors(load_rows, load)
    requests = [record for record in records if isinstance(record, RequestRecord)]
    if not run.is_private:
        timers_ran_s = sent_for_s or (timers.duration_s if timers else 0.0)
        requests = own_records(workload.file, load_rows, requests, timers_ran_s)
    rows = with_internal_calls(load_rows, requests, warmup_s)
    uncontended_s = _uncontended_s(workload, load, rows)
    aggregator = _aggregator_for(workload, before_deploy, first_record)
    aggregator.add_rows(rows, request_records_for(rows, records), uncontended_s)
    aggregator.add_records(records)
    for at in cut_off_at:
        aggregator.faults.add_failure(at)
    problems = observation.problems + row_problems
    emulation = _emulation_summary(status, observation)
    summary = summarise(
        run, policy, aggregator, problems, provenance, sent_for_s, lag_bounds, emulation
    )
    add_http_findings(summary, load, workload)
    if workload.suite:
        add_closed_loop_findings(summary, load, workload)
    summary.notes += minimum_notes + observation.notes
    if observation.final_status and not run.is_private:
        summary.notes += other_traffic_notes(
            workload.file, load_rows, records, status, observation.final_status
        )

    save_workload(folder, workload, policy.source)
    if provenance.costs is not None:
        save_files(folder, {COSTS_FILE: as_json(provenance.costs)})
    contents = {
        LOG_FILE: "".join(f"{line}\n" for line in observation.logs).encode(),
        "logs/locust.log": workload.mask_values(locust_log).encode(),
        RECORDS_FILE: as_json_lines(records),
        ROWS_FILE: CSV_HEADER + csv_lines(rows),
        # The summary is written last, so a folder that has one is complete.
        RUN_FILE: as_json(summary),
    }
    save_files(folder, contents)
    return summary


def save_logs(testbed: LocalTestbed, folder: Path) -> None:
    logs = {f"logs/{path.name}": path.read_bytes() for path in testbed.home.logs.iterdir()}
    save_files(folder, logs)


def _engines(status: Status) -> list[EngineInfo]:
    return status.engines or [status.invokers[0].engine]


def _provenance(run: RunPlan, policy: PolicyChoice, status: Status, workers: Workers) -> Provenance:
    engine, *other_engines = _engines(status)
    costs = status.emulation.model.costs if status.emulation else None
    provenance = provenance_of(run, policy, engine, status.scheduler.seed, status.id, costs)
    provenance.other_engines = other_engines
    provenance.workers = workers.count
    provenance.tls = status.uses_tls
    return provenance


def _emulation_summary(before: Status, observation: Observation) -> EmulationSummary | None:
    after = observation.final_status
    if before.emulation is None or after is None or after.emulation is None:
        return None
    return EmulationSummary.between(before.emulation, after.emulation, observation.lags_s)


def _target_of(client: Client, status: Status) -> Target:
    routes = {route: function.name for function in status.functions for route in function.routes}
    return Target(client.endpoint, _longest_reply_s(status), status.gateway_url, routes)


def _longest_reply_s(status: Status) -> float:
    """A request may queue, wait for a launch, wait for the function to load, and then run."""
    limits = status.scheduler.limits
    timeouts_s = [function.timeout_s for function in status.functions]
    load_or_run_s = max([MIN_INIT_TIMEOUT_S, *timeouts_s])
    return limits.queue_timeout_s + limits.launch_timeout_s + 2 * load_or_run_s


def _generator_for(
    run: RunPlan, target: Target, workers: Workers, folder: Path
) -> tuple[LoadGenerator, RunTimers | None]:
    workload = run.workload
    if workload.suite:
        timers = RunTimers.of(workload, workload.suite.info.length_s, tail_s=0)
        admin_actions = _admin_actions(workload, timers)
        return SuiteGenerator(workload.suite, run.seed, admin_actions, target, folder), timers
    schedule = draw_schedule(workload, run.seed)
    last_arrival_s = schedule[-1].at_s
    load_end_s = end_of_load_s(workload, last_arrival_s)
    timers = RunTimers.of(workload, load_end_s, tail_s=load_end_s - last_arrival_s)
    admin_actions = _admin_actions(workload, timers)
    gang_timeout_s = max(
        (arrival.gang.timeout_s for arrival in schedule if arrival.gang), default=0
    )
    target = replace(target, timeout_s=target.timeout_s + gang_timeout_s)
    return ScheduleGenerator(schedule, admin_actions, target, workers, folder), timers


def _admin_actions(workload: Workload, timers: RunTimers | None) -> list[AdminAction]:
    actions = [admin_action_for(entry) for entry in timetable_of(workload.file)]
    return actions if timers is None else [timers.start_action(), *actions]


def _aggregator_for(workload: Workload, status: Status, first_record: int) -> Aggregator:
    # If the run reads the records from the first, they already account for all reserved memory.
    reserved_bytes = sum(invoker.reserved for invoker in status.invokers) if first_record else 0
    launch_limit = sum(status.scheduler.launch_limit or engine.cores for engine in _engines(status))
    shared_engine = None if status.emulation else EngineLoad(launch_limit)
    return Aggregator.for_workload(workload, shared_engine, reserved_bytes)


def _uncontended_s(workload: Workload, load: LoadResult, rows: list[Row]) -> list[float | None]:
    """Each row's run time with a core to itself.

    That is known only for a synthetic function, and only if the workload chose the parameters.
    """
    times = FunctionTimes(workload)
    known_functions = set() if workload.suite else workload.synthetic_functions
    of_load = (
        times.uncontended_s(arrival) if arrival.function in known_functions else None
        for arrival in load.schedule
    )
    return [next(of_load) if row.origin is LOAD else None for row in rows]
