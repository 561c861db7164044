"""Requests' stories in the terminal."""

from rich.console import Console
from rich.table import Column, Table

from testbed.api import Story
from testbed.report.terminal import harmless

READABLE_WIDTH = 100


def show_stories(console: Console, stories: list[Story]) -> None:
    width = min(console.width, READABLE_WIDTH) if console.is_terminal else None
    for position, story in enumerate(stories):
        parts = Table.grid(
            Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2)
        )
        for title, text in story.parts.items():
            parts.add_row(title, harmless(text))
        console.print("\n" * bool(position) + harmless(story.headline), style="bold", width=width)
        console.print(parts, width=width)
    if not stories:
        console.print("No request has been answered.")
