"""Rows and summaries of runs in which timers, functions and retries make calls too."""

from types import SimpleNamespace

import pytest

from testbed.api.status import EngineInfo
from testbed.experiments.other_traffic import other_traffic_notes, own_records
from testbed.loadgen.exchange import ClientSample
from testbed.loadgen.generator import LoadResult
from testbed.report.text.run_text import run_remarks
from testbed.results.aggregator import Aggregator
from testbed.results.chains import ChainWaits, with_internal_calls
from testbed.results.provenance import Provenance
from testbed.results.rows import join_rows, request_records_for, served_row
from testbed.results.served import TIMES_ARE_THE_SERVERS, summarise_served
from testbed.results.tally import CallCounts
from testbed.scheduling.core.outcomes import ErrorKind, Failure, Origin, Start
from testbed.scheduling.core.records import RequestRecord
from testbed.workload.arrivals import Arrival
from testbed.workload.schema import FunctionEntry, WorkloadFile

CHILD = {"origin": Origin.FUNCTION, "parent": "r1"}
BOOM = Failure(ErrorKind.FUNCTION_ERROR, "boom")
# The load began at 100. r1 waited 1 s itself, and then for r2, which waited 2 s.
RECORDS = [
    RequestRecord(102.5, "r3", "tick", 102, run_s=0.5, origin=Origin.TIMER, is_async=True),
    RequestRecord(104, "r2", "b", 101, start=Start.COLD, run_s=1, **CHILD),
    RequestRecord(105, "r1", "a", 100, start=Start.COLD, run_s=4),
    RequestRecord(112, "r4", "b", 104, BOOM, run_s=1, is_async=True, **CHILD),
    RequestRecord(114, "r5", "b", 113, run_s=1, origin=Origin.RETRY, parent="r4", is_async=True),
]
LOAD = LoadResult([Arrival(0, "a")], [ClientSample(0, 0.0, 5.25, "r1", "ok")])


def test_a_live_run_has_a_row_for_each_call_and_the_load_has_its_chains_wait():
    load_rows, problems = join_rows(LOAD, RECORDS, warmup_s=0)
    rows = with_internal_calls(load_rows, RECORDS, warmup_s=0)
    assert problems == []
    assert [(row.id, row.intended_s, row.wait_ms, row.origin, row.parent) for row in rows] == [
        ("r1", 0, 3250, "load", None),
        ("r2", 1, 2000, "function", "r1"),
        ("r3", 2, 0, "timer", None),
        ("r4", 4, 7000, "function", "r1"),
        ("r5", 13, 0, "retry", "r4"),
    ]


def test_a_chains_wait_does_not_depend_on_the_batches():
    chain_waits = ChainWaits()
    rows = [served_row(record, 100, warmup_s=0) for record in RECORDS]
    for row, record in zip(rows, RECORDS, strict=True):
        chain_waits.add_to([row], [record])
    assert [row.wait_ms for row in rows if row.origin == "load"] == [3000]


@pytest.mark.parametrize(("failure", "outcome"), [(None, "ok"), (BOOM, "function_error")])
def test_an_async_request_of_the_load_ends_when_its_call_does(failure, outcome):
    record = RequestRecord(103, "r1", "a", 100, failure, run_s=2, is_async=True)
    accepted = LoadResult([Arrival(0, "a")], [ClientSample(0, 0.25, 0.26, "r1", "ok")])
    [row], problems = join_rows(accepted, [record], warmup_s=0)
    assert (row.outcome, row.latency_ms, row.wait_ms, problems) == (outcome, 3250, 1250, [])


def test_records_alone_give_a_summary_in_which_only_the_load_has_percentiles():
    requests = [record for record in RECORDS if isinstance(record, RequestRecord)]
    rows = [served_row(request, 100, warmup_s=0) for request in requests]
    ChainWaits().add_to(rows, requests)
    aggregator = Aggregator()
    aggregator.add_rows(rows, request_records_for(rows, RECORDS))
    aggregator.add_records(RECORDS)
    engine = EngineInfo("docker", id="", endpoint="", version="", cores=2, memory=0)
    provenance = Provenance("", "", "", "", {}, engine, {}, {})
    summary = summarise_served("served", "cas", "local", aggregator, 20, provenance, [])

    assert summary.server_times
    assert TIMES_ARE_THE_SERVERS in summary.notes
    assert (summary.requests.scheduled, summary.requests.failed, summary.failures) == (1, 0, {})
    assert (summary.latency_ms.max, summary.wait_ms.max, summary.lag_ms.max) == (5000, 3000, None)
    assert summary.cold_starts == 2
    assert summary.passes
    assert list(summary.origins) == ["load", "timer", "function", "retry"]
    assert summary.origins["function"] == CallCounts(2, 1, 1, 1, {"function_error": 1})
    assert summary.functions["b"] == CallCounts(3, 2, 1, 1, {"function_error": 1})
    assert any("1 of 2 calls of origin function failed" in note for note in summary.notes)
    [remark] = run_remarks(summary)
    assert remark.text == "1 call of origin function failed with function_error (boom)"


def test_a_shared_testbed_tells_the_runs_chains_from_other_clients():
    file = WorkloadFile(functions=[FunctionEntry(name) for name in ("a", "b", "tick")])
    records = [
        RequestRecord(99, "before the load", "tick", 98, origin=Origin.TIMER),
        *RECORDS,
        RequestRecord(104, "another client's", "a", 101),
        RequestRecord(
            103, "its child", "b", 102, origin=Origin.FUNCTION, parent="another client's"
        ),
        RequestRecord(103, "another timer's", "other", 102, origin=Origin.TIMER),
    ]
    load_rows, _ = join_rows(LOAD, records, warmup_s=0)
    assert own_records(file, load_rows, records, load_length_s=10) == RECORDS

    scheduler = SimpleNamespace(queued=0, running=1, async_calls=1, changes={})
    status = SimpleNamespace(scheduler=scheduler, invokers=[], faults=[])
    [note] = other_traffic_notes(file, load_rows, records, status, status)
    assert "other traffic during this run: 3 calls." in note
    assert list(other_traffic_notes(file, load_rows, records[:-3], status, status)) == []
