"""requests.csv as arrays, which hold millions of rows."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from math import nan
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from testbed.errors import BadInputError
from testbed.experiment.rows import OK
from testbed.load.traces.table import open_table

BATCH = 500  # rows; more would fall out of the processor's cache
WORDS = ("function", "outcome", "cold_reason", "warmup")
NUMBERS = ("intended_s", "queue_ms", "launch_ms", "init_ms", "wait_ms", "latency_ms", "lag_ms")

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Words:
    """A column with few distinct values."""

    words: list[str]
    codes: NDArray[np.int32]

    def are(self, *wanted: str) -> Mask:
        return np.array([word in wanted for word in self.words], bool)[self.codes]


@dataclass(frozen=True)
class Calls:
    """A number that a row lacks is NaN."""

    ids: NDArray[np.bytes_]
    function: Words
    outcome: Words
    cold_reason: Words
    warmup: Words
    intended_s: Floats
    queue_ms: Floats
    launch_ms: Floats
    init_ms: Floats
    wait_ms: Floats
    latency_ms: Floats
    lag_ms: Floats

    @cached_property
    def counted(self) -> Mask:
        return ~self.warmup.are("True", "TRUE", "true")

    @cached_property
    def succeeded(self) -> Mask:
        """And are counted, so that latency is of the same calls as in run.json."""
        return self.counted & self.outcome.are(OK)

    @cached_property
    def were_cold(self) -> Mask:
        return ~self.cold_reason.are("")

    @cached_property
    def sent_s(self) -> Floats:
        return self.intended_s + np.nan_to_num(self.lag_ms) / 1e3

    @cached_property
    def answered_s(self) -> Floats:
        return self.intended_s + self.latency_ms / 1e3

    def slowest(self, count: int) -> Rows:
        rows = np.flatnonzero(self.counted & (self.wait_ms == self.wait_ms))
        return rows[np.argsort(-self.latency_ms[rows], kind="stable")[:count]]

    def id_of(self, row: int) -> str:
        return bytes(self.ids[row]).decode()


def read_calls(path: Path) -> Calls:
    codes = {name: defaultdict[str, int](count().__next__) for name in WORDS}
    ids = [np.array([], "S1")]
    words = {name: [np.array([], np.int32)] for name in WORDS}
    numbers = {name: [np.array([], float)] for name in NUMBERS}
    with open_table(path, max_size=None) as table:
        names = ["id", *WORDS, *NUMBERS]
        position, rows = dict(zip(names, table.columns(*names), strict=True)), table.rows()
        while columns := list(zip(*islice(rows, BATCH), strict=False)):
            try:
                ids.append(np.array(columns[position["id"]], "S"))
                for name in NUMBERS:
                    cells = columns[position[name]]
                    numbers[name].append(np.array([float(it) if it else nan for it in cells]))
            except ValueError as error:
                raise BadInputError(f"{path} is not as testbed wrote it: {error}") from None
            for name in WORDS:
                coded = map(codes[name].__getitem__, columns[position[name]])
                words[name].append(np.fromiter(coded, np.int32))
    function, outcome, cold_reason, warmup = (
        Words(list(codes[name]), np.concatenate(words[name])) for name in WORDS
    )
    floats = {name: np.concatenate(numbers.pop(name)) for name in NUMBERS}
    return Calls(np.concatenate(ids), function, outcome, cold_reason, warmup, **floats)
