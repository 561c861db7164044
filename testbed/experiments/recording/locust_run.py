"""Reads the folder of a locustfile's run as a recording, so that it can be simulated."""

from collections.abc import Collection
from functools import lru_cache
from itertools import islice
from pathlib import Path

import msgspec

from testbed.experiments.recording.measure import Measurements
from testbed.experiments.recording.replay import (
    expected_failures,
    function_entries,
    unknown_settings_notes,
)
from testbed.results.folder import RECORDS_FILE, ROWS_FILE, RUN_FILE, read_document, read_records
from testbed.results.summary import WAS_ALREADY_UP, Summary
from testbed.scheduling.core.records import RequestRecord
from testbed.scheduling.core.specs import FunctionSpec
from testbed.util.errors import BadInputError
from testbed.workload.loader import Workload, read_workload
from testbed.workload.locations import find_workload_file, is_saved_copy, open_workload_file
from testbed.workload.measured_load import MeasuredLoad
from testbed.workload.overrides import Overrides
from testbed.workload.packages import package_of
from testbed.workload.schema import FunctionEntry, WorkloadFile
from testbed.workload.traces.table import open_table

CLOCK_SAMPLE_SIZE = 100  # This many requests align Locust's clock with the scheduler's.
CLOSED_LOOP_NOTE = (
    "The recorded load was closed-loop, so its arrivals depended on its latencies. A replay keeps "
    "them fixed, though users would send more to a faster testbed, and less to a slower one."
)
SHARED_TESTBED_NOTE = (
    "The run was on a testbed that was already up. A replay has every client's calls, and begins "
    "with the warm containers that the run touched, but not with what the policy had learnt."
)


def read_for_simulation(
    reference: str, overrides: Overrides, metric_names: Collection[str] | None = None
) -> Workload:
    """Read any workload. In a locustfile's run, the measured calls take the locustfile's place."""
    measured = None if overrides.locustfile else _measure_locust_run(reference)
    return read_workload(reference, overrides, metric_names, can_replay=True, measured=measured)


def _measure_locust_run(reference: str) -> MeasuredLoad | None:
    path = find_workload_file(reference)
    if not (is_saved_copy(path) and path.exists()):
        return None
    return _measure_saved_run(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)  # A sweep reads its workload once for each value.
def _measure_saved_run(path: Path, _mtime_ns: int) -> MeasuredLoad | None:
    """The file's modification time is only part of the cache's key."""
    source = open_workload_file(path)
    if not isinstance(source.data, dict) or "locust" not in source.data:
        return None
    file = source.convert(WorkloadFile)
    folder = path.parent
    summary = read_document(folder / RUN_FILE, Summary)
    specs = {function.name: _spec_of(function, folder) for function in file.functions}
    measurements = Measurements(read_records(folder / RECORDS_FILE), _load_began_at(folder))

    notes = [CLOSED_LOOP_NOTE, *unknown_settings_notes(specs, measurements)]
    if WAS_ALREADY_UP in summary.notes:
        notes.append(SHARED_TESTBED_NOTE)
    if not summary.valid:
        notes.append(f"The recorded run was invalid: {'; '.join(summary.problems)}.")
    minimums = {name: spec.min_containers for name, spec in specs.items()}
    recording = measurements.recording(file.warmup + _length_s(summary), minimums, notes)
    init_s = measurements.init_times.medians_s()
    functions = function_entries(specs, measurements, init_s, summary.provenance.costs)
    stated_init = {function.name: function.init for function in file.functions}
    for entry in functions:
        if stated_init.get(entry["name"]) is not None:
            entry.setdefault("init", str(stated_init[entry["name"]]))
    expect = expected_failures(recording, file.warmup)
    return MeasuredLoad(RECORDS_FILE, recording, functions, expect)


def _spec_of(function: FunctionEntry, folder: Path) -> FunctionSpec:
    """No code will run, so the values of its variables are not needed."""
    without_variables = msgspec.structs.replace(function, env=None, env_file=None)
    spec = package_of(without_variables, folder, secret_files=()).spec()
    # A timer shows in the recorded calls. Stating it too would change the replay's digest.
    return msgspec.structs.replace(spec, trigger=function.trigger or "")


def _length_s(summary: Summary) -> float:
    """How long the locustfile ran after its warm-up, which a summary holds only as a rate."""
    return summary.requests.scheduled / summary.offered_rps if summary.offered_rps else 0.0


def _load_began_at(folder: Path) -> float:
    """On the records' clock. The request that was least delayed gives the best estimate."""
    with open_table(folder / ROWS_FILE) as table:
        id_column, time_column = table.columns("id", "intended_s")
        rows = (row for row in table.rows() if row[id_column].strip())
        sent_s = {
            row[id_column].strip(): table.seconds(row, time_column)
            for row in islice(rows, CLOCK_SAMPLE_SIZE)
        }
    estimates = (
        record.arrived_at - sent_s[record.request]
        for record in read_records(folder / RECORDS_FILE)
        if isinstance(record, RequestRecord) and record.request in sent_s
    )
    began_at = min(islice(estimates, len(sent_s)), default=None)
    if began_at is None:
        raise BadInputError(f"{folder} has no record of any call, so there is nothing to replay")
    return began_at
