"""Describes the testbed that was recorded as a workload, which replays the recording."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from testbed.api.status import FunctionStatus, Status
from testbed.experiments.recording.measure import Measurements
from testbed.experiments.recording.recorder import Recorder
from testbed.experiments.recording.replay import (
    expected_failures,
    function_entries,
    unknown_settings_notes,
)
from testbed.platforms.catalog import BUILT_IN_PLATFORMS
from testbed.results.folder import as_json
from testbed.scheduling.core.pod_spec import DEFAULT_PROFILE
from testbed.scheduling.core.specs import FunctionSpec
from testbed.scheduling.loading.catalog import (
    DEFAULT_POLICY,
    PolicyChoice,
    choose_policy,
    split_label,
)
from testbed.scheduling.loading.sources import is_file
from testbed.util.constants import DEFAULT_SEED
from testbed.util.errors import UserFacingError
from testbed.util.text import format_list, plural
from testbed.workload.locations import WORKLOAD_FILE
from testbed.workload.recording import CALLS_FILE
from testbed.workload.run_plan import describe_machines, running_cluster
from testbed.workload.saved_copy import PLATFORM_FILE, copy_policy, dump_document
from testbed.workload.schema import ClusterEntry, WorkloadFile

NAME = "recording"
UNKNOWN_LOOP_NOTE = (
    "If the load tool waited for replies, it was a closed loop, whose arrivals depended on its "
    "latencies. A replay keeps them fixed."
)


def replay_files(
    recorder: Recorder, measurements: Measurements, policy: PolicyChoice | None
) -> dict[str, bytes]:
    """The workload's files, by name. `policy` is None if this machine lacks its code."""
    status = recorder.first_status
    specs = {name: _spec_of(function) for name, function in recorder.functions.items()}
    notes = [
        UNKNOWN_LOOP_NOTE,
        *unknown_settings_notes(specs, measurements),
        *_notes_on_start(recorder, measurements),
        *_notes_on_testbed(recorder, policy),
    ]
    minimums = {function.name: function.min_containers for function in status.functions}
    recording = measurements.recording(recorder.length_s, minimums, notes, recorder.past.calls)
    files = {CALLS_FILE: recording.encode()}

    cluster = running_cluster(replace(status, invokers=list(recorder.invokers.values())))
    costs = describe_machines(cluster, status.emulation.model) if status.emulation else None
    if cluster.platform_name not in BUILT_IN_PLATFORMS:
        cluster.platform = PLATFORM_FILE
        files[PLATFORM_FILE] = as_json(costs)

    label = DEFAULT_POLICY
    if policy:
        label, policy_files = copy_policy(status.policy, policy.source)
        files |= policy_files

    init_s = recorder.past.init_s | measurements.init_times.medians_s()
    document = {
        "format": 1,
        "name": NAME,
        "cluster": _cluster_keys(cluster),
        "policy": label,
        "functions": function_entries(specs, measurements, init_s, costs),
        "load": [{"trace": CALLS_FILE}],
        "expect": expected_failures(recording),
    }
    return files | {WORKLOAD_FILE: dump_document(document)}


def find_policy(status: Status) -> PolicyChoice | None:
    """The testbed's policy, unless it is a file or a plug-in that only its own machine has."""
    try:
        policy = choose_policy(status.policy)
    except UserFacingError:
        return None
    name, _ = split_label(status.policy)
    was_edited = is_file(name) and policy.digest() != status.scheduler.policy_digest
    return None if was_edited else policy


def _spec_of(function: FunctionStatus) -> FunctionSpec:
    # The status does not give the profiles, so a replay cannot name one.
    scheduling = replace(function.needs.scheduling, scheduler_name=DEFAULT_PROFILE)
    return FunctionSpec(
        function.name,
        function.revision,
        function.memory,
        function.timeout_s,
        function.network,
        function.image,
        replace(function.needs, scheduling=scheduling),
        concurrency=function.concurrency,
        reserved_concurrency=function.reserved_concurrency,
        min_containers=function.min_containers,
        keep_alive_s=function.keep_alive_s,
        trigger=function.trigger,
    )


def _cluster_keys(cluster: ClusterEntry) -> dict[str, Any]:
    """Identical invokers are written as a number, so that a sweep can vary it, and their memory."""
    listed = cluster.listed_invokers
    first = listed[0]
    counted = replace(
        cluster, invokers=len(listed), memory=first.memory, cores=first.cores, speed=first.speed
    )
    alike = [
        replace(invoker, cores=first.cores, speed=first.speed) for invoker in counted.all_invokers()
    ]
    are_alike = all(invoker in alike for invoker in listed)
    keys = msgspec.to_builtins(counted if are_alike else cluster, enc_hook=str)
    if not are_alike:
        del keys["memory"]
    return {key: value for key, value in keys.items() if value is not None}


def _notes_on_start(recorder: Recorder, measurements: Measurements) -> Iterator[str]:
    if measurements.containers:
        yield (
            f"The recording began with {plural(len(measurements.containers), 'warm container')}. "
            "A replay begins with those that its policy and its cluster would have kept."
        )
    measured = measurements.init_times.medians_s()
    earlier = [
        name
        for name in measurements.called_functions
        if name in recorder.past.init_s and name not in measured
    ]
    if earlier:
        yield (
            f"No cold start of {format_list(earlier)} was recorded, so the init was measured "
            "before the recording began."
        )


def _notes_on_testbed(recorder: Recorder, policy: PolicyChoice | None) -> Iterator[str]:
    status = recorder.first_status
    if recorder.missed_records:
        yield "The recording missed some records, so it lacks some calls."
    if policy is None:
        yield (
            f"The recorded policy, {status.policy}, was edited or is not on the machine that "
            f"recorded it, so the workload names {DEFAULT_POLICY}; --policy gives another."
        )
    if status.scheduler.seed != DEFAULT_SEED:
        yield f"The recorded testbed's hashes were those of --seed {status.scheduler.seed}."
    if status.scheduler.rules_digest != WorkloadFile().placement_config().digest():
        yield (
            "A recording lacks the testbed's `profiles`, `namespaces` and `descheduler`, and "
            f"functions' `schedulerName`; copy them into its {WORKLOAD_FILE}."
        )
    if recorder.changes():
        yield (
            "The testbed was changed while it was recorded. A replay has each function and "
            "invoker throughout, as it was last seen, and no fault."
        )
