"""Injected faults as a terminal table."""

from rich.table import Table

from testbed.experiment.recovery import FaultOutcome
from testbed.report.terminal import make_table


def fault_table(faults: list[FaultOutcome]) -> Table:
    table = make_table("Fault", "At", "Failed", "Noticed in", "Recovered in", numbers_from=1)
    for it in faults:
        unrecovered = "not ended" if it.lasted_s is None else "never"
        recovered = _seconds(it.recovered_s, unrecovered)
        table.add_row(
            it.fault, _seconds(it.at_s), f"{it.failed:,}", _seconds(it.noticed_s), recovered
        )
    return table


def _seconds(value: float | None, otherwise: str = "-") -> str:
    return otherwise if value is None else f"{value:z,.2f} s"
