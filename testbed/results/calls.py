"""A batch of calls as columns, which is the form in which their metrics are computed."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from testbed.results.rows import LOAD, OK, Row, round_s, to_ms
from testbed.results.tally import Kind
from testbed.scheduling.core.records import RequestRecord
from testbed.workload.arrivals import Arrival

Numbers = NDArray[np.float64]  # An unknown number is NaN.
Flags = NDArray[np.bool_]


@dataclass
class Calls:
    """Each column has an entry for every call, and means what it does in a `Row`."""

    ids: list[str | None]
    invokers: list[str | None]
    kinds: list[Kind]
    is_load: Flags
    is_ok: Flags
    is_warmup: Flags
    intended_s: Numbers
    latency_ms: Numbers
    wait_ms: Numbers
    lag_ms: Numbers
    uncontended_s: Numbers  # the run time with a core to itself

    @classmethod
    def of_rows(cls, rows: Sequence[Row], uncontended_s: Sequence[float | None]) -> Self:
        return cls(
            ids=[row.id for row in rows],
            invokers=[row.invoker for row in rows],
            kinds=[
                (row.function, row.origin, row.outcome, row.start, row.cold_reason, row.delayed)
                for row in rows
            ],
            is_load=_flags([row.origin is LOAD for row in rows]),
            is_ok=_flags([row.outcome == OK for row in rows]),
            is_warmup=_flags([row.warmup for row in rows]),
            intended_s=_numbers([row.intended_s for row in rows]),
            latency_ms=_numbers([row.latency_ms for row in rows]),
            wait_ms=_numbers([row.wait_ms for row in rows]),
            lag_ms=_numbers([row.lag_ms for row in rows]),
            uncontended_s=_numbers(uncontended_s),
        )

    @classmethod
    def of_simulated(
        cls,
        arrivals: Sequence[Arrival],
        records: Sequence[RequestRecord],
        uncontended_s: Sequence[float | None],
        warmup_s: float,
        client_s: float,
    ) -> Self:
        """The same columns as the calls' rows would give, without the cost of making the rows."""
        is_load = _flags([record.origin is LOAD for record in records])
        due_s = _numbers([arrival.at_s for arrival in arrivals])
        run_s = _numbers([record.run_s for record in records])
        latency_s = _numbers([record.at - record.arrived_at for record in records])
        latency_s[is_load] += client_s
        return cls(
            ids=[record.request for record in records],
            invokers=[record.invoker for record in records],
            kinds=[
                (
                    record.function,
                    record.origin,
                    record.failure.kind if record.failure else OK,
                    record.start,
                    record.cold_reason,
                    record.delayed,
                )
                for record in records
            ],
            is_load=is_load,
            is_ok=_flags([record.failure is None for record in records]),
            is_warmup=due_s < warmup_s,
            intended_s=round_s(due_s),
            latency_ms=to_ms(latency_s),
            wait_ms=to_ms(latency_s - run_s),
            lag_ms=np.where(is_load, 0.0, np.nan),
            uncontended_s=_numbers(uncontended_s),
        )

    def where(self, is_kept: Flags) -> Self:
        columns = [getattr(self, column.name) for column in fields(self)]
        kept: list[Any] = [
            list(compress(column, is_kept)) if isinstance(column, list) else column[is_kept]
            for column in columns
        ]
        return type(self)(*kept)


def _numbers(values: Sequence[float | None]) -> Numbers:
    return np.fromiter(values, np.float64, len(values))


def _flags(values: Sequence[bool]) -> Flags:
    return np.frombuffer(bytes(values), np.bool_)
