"""Gives each policy one look in all the charts of a report."""

from msgspec.structs import replace

from testbed.observability.pages.palette import policy_colours
from testbed.report.charts.model import Series


def as_policies(all_series: list[Series]) -> list[Series]:
    """Takes a series for each policy, in the report's order, and sets its colour and pattern.

    A series without data is left out, but it still uses up a colour, so that the others look as
    they do in every other chart.
    """
    colours = policy_colours(len(all_series))
    return [
        replace(series, colour=colours[position], pattern=position)
        for position, series in enumerate(all_series)
        if series.x
    ]
