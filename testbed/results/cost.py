"""What a run would cost at the workload's `prices`. docs/cost.md states the formula."""

from array import array
from collections.abc import Iterable, Mapping
from typing import Self

from msgspec.structs import astuple

from testbed.functions.package import Package
from testbed.results.metrics import CostParts
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.records import ContainerRecord, Record, RequestRecord
from testbed.util.constants import GIB
from testbed.workload.loader import Workload
from testbed.workload.schema import Prices

MONTH_S = 730 * 3600


class CostMeter:
    """Holds the usage that is charged for: calls, their run times, and initialisations.

    Functions that are not the workload's are free, since a shared testbed may have others.
    """

    def __init__(self, prices: Prices, packages: Mapping[str, Package]) -> None:
        self._prices = prices
        self._memory_gib = {name: package.memory / GIB for name, package in packages.items()}
        self._provisioned_gib = sum(
            package.min_containers * package.memory / GIB for package in packages.values()
        )
        self._calls = 0
        self._on_demand_gib_s = 0.0
        self._provisioned_busy_gib_s = 0.0
        # The warm-up's end is not known on the scheduler's clock yet, so each of these is kept.
        self._init_began_at = array("d")
        self._init_gib_s = array("d")
        self._initialising: dict[str, ContainerRecord] = {}  # only on-demand containers
        self._latest_at = 0.0

    @classmethod
    def of(cls, workload: Workload) -> Self | None:
        prices = workload.file.prices
        return None if prices is None else cls(prices, workload.packages)

    def add_calls(self, records: Iterable[RequestRecord]) -> None:
        """Charge for these calls, whatever their origin and their outcome."""
        for record in records:
            if record.function not in self._memory_gib:
                continue
            self._calls += 1
            gib_s = self._memory_gib[record.function] * record.run_s
            if record.is_provisioned:
                self._provisioned_busy_gib_s += gib_s
            else:
                self._on_demand_gib_s += gib_s

    def add_initialisations(self, records: Iterable[Record]) -> None:
        """Find the initialisations in the scheduler's records, which must come in order."""
        for record in records:
            self._latest_at = record.at
            if type(record) is not ContainerRecord or record.function not in self._memory_gib:
                continue
            began = self._initialising.pop(record.container, None)
            if began is not None:
                self._init_began_at.append(began.at)
                self._init_gib_s.append(self._gib_s_since(began))
            if record.phase is Phase.INITIALISING and not record.is_provisioned:
                self._initialising[record.container] = record

    def parts(self, counted_from: float, length_s: float) -> CostParts:
        """Initialisations that began before `counted_from` belong to the warm-up."""
        prices = self._prices
        provisioned_busy_price = prices.provisioned_busy_gib_s
        if provisioned_busy_price is None:
            provisioned_busy_price = prices.busy_gib_s
        return CostParts(
            requests=round_usd(self._calls * prices.request),
            busy=round_usd(self._on_demand_gib_s * prices.busy_gib_s),
            init=round_usd(self._init_gib_s_since(counted_from) * prices.busy_gib_s),
            provisioned_busy=round_usd(self._provisioned_busy_gib_s * provisioned_busy_price),
            provisioned=round_usd(self._provisioned_gib * length_s * prices.provisioned_gib_s),
        )

    def _init_gib_s_since(self, start: float) -> float:
        finished = zip(self._init_began_at, self._init_gib_s, strict=True)
        unfinished = [(began.at, self._gib_s_since(began)) for began in self._initialising.values()]
        return sum(gib_s for began_at, gib_s in [*finished, *unfinished] if began_at >= start)

    def _gib_s_since(self, began: ContainerRecord) -> float:
        return self._memory_gib[began.function] * (self._latest_at - began.at)


def total_usd(parts: CostParts) -> float:
    return round_usd(sum(astuple(parts)))


def monthly_usd(cost_usd: float, length_s: float) -> float | None:
    """The cost of a month of such runs, one after another."""
    return round_usd(cost_usd * MONTH_S / length_s) if length_s > 0 else None


def round_usd(amount: float) -> float:
    """Round to ten significant digits, since a short run costs a tiny fraction of a cent."""
    return float(f"{amount:.10g}")
