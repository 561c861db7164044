"""A frontier in the terminal: the policies at equal idle memory, and the answer in words."""

from rich.console import Console

from testbed.experiments.frontier.result import Frontier
from testbed.report.frontier import text
from testbed.report.terminal.console import print_text, to_rich_table


def show_frontier(console: Console, frontier: Frontier) -> None:
    print_text(console, f"\n{text.title(frontier)}", "bold")
    print_text(console, f"{text.TABLE_KEY}\n", "dim")
    for table in text.level_tables(frontier):
        console.print(to_rich_table(table))
        console.print()
    for answer in text.answers(frontier):
        print_text(console, answer, "bold")
    console.print()

    for problem in frontier.problems:
        print_text(console, f"INVALID: {problem}", "bold red")
    for warning in frontier.warnings:
        print_text(console, warning, "yellow")
    for note in [text.FORESIGHT_KEY, *frontier.notes]:
        print_text(console, note, "dim")
