"""How long a workload's functions take, in a simulation that runs none of them."""

import msgspec

from testbed.errors import BadInputError
from testbed.load.exchange import Arrival
from testbed.load.patterns import Pattern
from testbed.load.synthetic import DURATION_PARAMETER
from testbed.load.workload import Workload


class FunctionTimes:
    """Refuses a workload that does not state them."""

    def __init__(self, workload: Workload) -> None:
        if workload.suite:
            raise BadInputError("a locustfile sends real requests, so it cannot be simulated")
        functions = workload.file.functions
        if unstated := [it.name for it in functions if it.code and None in (it.init, it.run)]:
            raise BadInputError(
                "the simulator runs no code, so it needs `init` and `run` for "
                f"{', '.join(unstated)}, as in `init: 100ms, run: 20ms`; "
                "init_ms and run_ms in a live run's requests.csv give them"
            )
        self.init_s = {it.name: float(it.init or 0) for it in functions}
        self._run_s = {it.name: float(it.run or 0) for it in functions}
        self._synthetic = workload.synthetic_functions
        self._asked_s: dict[bytes, float] = {}
        for position, entry in enumerate(workload.file.load):
            if self._synthetic and (
                not isinstance(entry, Pattern) or entry.function in self._synthetic
            ):
                for payload in workload.payloads[position]:
                    self._note_time_asked(payload)

    def run_s(self, arrival: Arrival) -> float:
        if arrival.duration_s is not None:
            return arrival.duration_s
        if arrival.data in self._asked_s and arrival.function in self._synthetic:
            return self._asked_s[arrival.data]
        return self._run_s[arrival.function]

    def _note_time_asked(self, payload: bytes) -> None:
        """A synthetic function sleeps for as long as its parameters say."""
        if DURATION_PARAMETER in (params := msgspec.json.decode(payload)):
            asked = params[DURATION_PARAMETER]
            if not isinstance(asked, int | float) or not asked >= 0:
                raise BadInputError(
                    f"{DURATION_PARAMETER} in `data` must be seconds, not {asked!r}"
                )
            self._asked_s[payload] = float(asked)
