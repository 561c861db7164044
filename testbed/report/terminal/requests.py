"""Single requests in the terminal: their explanations, and a cold call beside a warm call."""

from textwrap import fill
from typing import TYPE_CHECKING

from rich.console import Console

from testbed.api.models import Explanation, TreeRow
from testbed.report.terminal.console import make_table, print_text
from testbed.scheduling.core.outcomes import COLD_STARTS, Start
from testbed.util.text import format_duration

if TYPE_CHECKING:  # The HTTP client is slow to import.
    from testbed.api.client import InvokeResult

STAGE_TITLES = {"queue": "Queue", "launch": "Launch", "init": "Initialisation", "run": "Run"}
READABLE_WIDTH = 100
UNLIMITED_WIDTH = 10**6  # In a pipe, each part stays on one line.
TITLE_WIDTH = 13
TREE_HEADERS = ["  Call", "Start", "At", "Wait", "Run"]
TREE_ALIGNMENTS = "<<>>>"


def show_cold_start(console: Console, first: "InvokeResult", second: "InvokeResult") -> None:
    table = make_table("Milliseconds", _start_title(first), _start_title(second), numbers_from=1)
    for stage, title in STAGE_TITLES.items():
        table.add_row(title, f"{first.timings_ms[stage]:,.1f}", f"{second.timings_ms[stage]:,.1f}")
    first_total_ms = sum(first.timings_ms.values())
    second_total_ms = sum(second.timings_ms.values())
    table.add_row("Total", f"{first_total_ms:,.1f}", f"{second_total_ms:,.1f}", style="bold")
    console.print("", table, "")
    if first.start in COLD_STARTS and second.start == Start.WARM:
        # The queue is left out, since a call waits there for other functions' work.
        queued_ms = first.timings_ms["queue"] - second.timings_ms["queue"]
        cost_ms = first_total_ms - second_total_ms - queued_ms
        console.print(f"The cold start cost {cost_ms:,.0f} ms, apart from any queueing.")
    else:
        console.print("These were not one cold call and one warm; is something else calling it?")


def _start_title(call: "InvokeResult") -> str:
    return "cold (stem cell)" if call.start == Start.PREWARMED else str(call.start)


def show_explanations(console: Console, explanations: list[Explanation]) -> None:
    if not explanations:
        console.print("No request has been answered.")
    width = min(console.width, READABLE_WIDTH) if console.is_terminal else UNLIMITED_WIDTH
    for position, explanation in enumerate(explanations):
        if position > 0:
            console.print()
        console.print(fill(explanation.headline, width), style="bold", soft_wrap=True)
        for title, text in explanation.parts.items():
            paragraph = fill(
                f"{title:<{TITLE_WIDTH}}{text}",
                width,
                subsequent_indent=" " * TITLE_WIDTH,
                break_on_hyphens=False,
            )
            console.print(paragraph, soft_wrap=True)
        if explanation.tree:
            _show_tree(console, explanation)


def _show_tree(console: Console, explanation: Explanation) -> None:
    """A folded row spans the columns, which a row of rich's tables cannot."""
    cells_by_request = {row.request: _tree_cells(row) for row in explanation.tree if row.request}
    columns = zip(TREE_HEADERS, *cells_by_request.values(), strict=True)
    widths = [max(map(len, column)) for column in columns]

    def line(cells: list[str], note: str = "") -> str:
        specs = zip(cells, TREE_ALIGNMENTS, widths, strict=True)
        padded = [f"{cell:{alignment}{width}}" for cell, alignment, width in specs]
        return "  ".join([*padded, note]).rstrip()

    console.print()
    print_text(console, line(TREE_HEADERS, "(* is on the critical path)"), "dim")
    for row in explanation.tree:
        if row.request is None:
            print_text(console, f"  {'  ' * row.depth}{row.note}", "dim")
        elif row.request == explanation.request:
            note = f"{row.note} <- this call".lstrip()
            print_text(console, line(cells_by_request[row.request], note), "bold")
        else:
            print_text(console, line(cells_by_request[row.request], row.note))


def _tree_cells(row: TreeRow) -> list[str]:
    mark = "*" if row.is_critical else " "
    times_ms = (row.arrived_ms, row.wait_ms, row.run_ms)
    times = ["-" if time_ms is None else format_duration(time_ms / 1e3) for time_ms in times_ms]
    return [f"{mark} {'  ' * row.depth}{row.request} {row.function}", row.start or "-", *times]
