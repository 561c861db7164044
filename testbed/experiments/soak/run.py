"""Runs a soak's rounds on one testbed, and gathers the evidence to judge."""

import os
import signal
import time
from collections import Counter
from itertools import count
from math import inf
from pathlib import Path
from random import Random

import httpx

from testbed.api.client import Client
from testbed.api.link.liveness import TICK_S
from testbed.experiments.live import run_on, save_logs
from testbed.experiments.progress import Progress
from testbed.experiments.soak.async_calls import AsyncCalls
from testbed.experiments.soak.counter import Reports, execution_counter
from testbed.experiments.soak.evidence import Evidence
from testbed.experiments.soak.functions import (
    LAMBDA,
    NUMBERS_PER_CALL,
    action_like,
    network_to_counter,
)
from testbed.experiments.soak.inspection import inspect_after_round, inspect_after_shutdown
from testbed.experiments.soak.judge import Soak, judge
from testbed.experiments.soak.plan import CLUSTER, ROUNDS, SoakPlan
from testbed.experiments.soak.round_files import read_round
from testbed.invoker.engines import EngineSetup
from testbed.invoker.engines.docker import DockerEngine
from testbed.local.testbed import TestbedConfig, private_testbed
from testbed.results.folder import as_json, save_files
from testbed.results.lag import LagBounds
from testbed.results.summary import INTERRUPTED
from testbed.scheduling.loading.catalog import DEFAULT_POLICY
from testbed.system.scratch import scratch_folder
from testbed.util.errors import UnavailableError
from testbed.workload.run_plan import RunPlan

SOAK_FILE = "soak.json"
RETRY_DELAY_S = 1.0  # Lambda's own minute would hold up the end of each round.
TIMEOUT_S = 60.0
LOCUST_START_S = 1.0  # The async calls begin about this long before the load.
OUTSIDE_KILL_GAP_RANGE_S = (0.5, 2.5)


def run_soak(plan: SoakPlan, setup: EngineSetup, folder: Path, progress: Progress) -> Soak:
    LagBounds.from_environment()  # Refuse a bad setting before the testbed starts.
    network = network_to_counter(setup.traits)
    evidence = Evidence()
    reports = Reports()
    call_numbers = count(0, NUMBERS_PER_CALL)  # Every call of the soak carries a unique number.
    config = TestbedConfig(
        CLUSTER, DEFAULT_POLICY, setup, plan.seed, holds_timers=True, retry_delay_s=RETRY_DELAY_S
    )
    with (
        execution_counter(reports) as counter_port,
        scratch_folder() as scratch,
        private_testbed(config) as testbed,
        testbed.client() as client,
        _plain_client(client) as http,
    ):
        testbed_id = client.status().id
        engine = DockerEngine(setup, testbed_id)
        async_calls = AsyncCalls(http, call_numbers, reports, evidence)
        try:
            workloads = plan.workloads(scratch, counter_port, call_numbers, network)
            for number, workload in enumerate(workloads, 1):
                packages = workload.packages
                client.deploy_changed([*packages.values(), action_like(packages[LAMBDA])])
                run = RunPlan(workload, plan.seed + number, is_private=False)
                run_folder = folder / workload.name
                title = f"Round {number} of {ROUNDS}"
                with async_calls.sending(LOCUST_START_S + plan.round_s):
                    summary = run_on(client, run, run_folder, progress, title, testbed.exit_reason)
                if INTERRUPTED in summary.problems:
                    raise UnavailableError(f"the soak was interrupted; its rounds are in {folder}")
                evidence.rounds.append(summary)
                read_round(run, run_folder, reports, evidence)
                if testbed.exit_reason():
                    break
                if number == ROUNDS:
                    progress.announce("Killing the scheduler from outside")
                    with async_calls.sending(duration_s=inf):
                        _kill_from_outside(client, plan, evidence)
                async_calls.read_the_rest()
                inspect_after_round(client, testbed.home, engine, evidence)
        finally:
            save_logs(testbed, folder)

    inspect_after_shutdown(testbed_id, engine, evidence)
    evidence.executions = Counter(reports.executions)
    evidence.successes = reports.successes
    soak = judge(evidence, plan.seed)
    save_files(folder, {SOAK_FILE: as_json(soak)})
    return soak


def _plain_client(client: Client) -> httpx.Client:
    """For the APIs of Lambda and OpenWhisk, which `Client` does not speak."""
    headers = {"Authorization": f"Bearer {client.token}"}
    return httpx.Client(base_url=client.url, headers=headers, timeout=TIMEOUT_S, trust_env=False)


def _kill_from_outside(client: Client, plan: SoakPlan, evidence: Evidence) -> None:
    """An injected kill lets the scheduler save first, and these do not.

    They may lose the last records, which a run needs, so only async calls are sent meanwhile.
    """
    random = Random(f"{plan.seed}/outside")
    for _ in range(plan.outside_kills):
        time.sleep(random.uniform(*OUTSIDE_KILL_GAP_RANGE_S))
        pid = client.status().scheduler.pid
        # Without this wait, every kill would come just after a status reply.
        time.sleep(random.uniform(0, TICK_S))
        os.kill(pid, signal.SIGKILL)
        _wait_for_other_scheduler(client, pid)
        evidence.restarts.from_outside += 1


def _wait_for_other_scheduler(client: Client, pid: int) -> None:
    client.wait_until(lambda status: status.scheduler.pid != pid, "the scheduler was not back")
