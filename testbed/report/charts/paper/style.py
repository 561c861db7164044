"""How the figures look. Series differ in more than colour, as papers are printed without it."""

from typing import Any

from testbed.observability.pages.palette import INK
from testbed.report.charts.model import Series

FONT_PT = 7  # Publishers ask for no less.
STYLE: Any = {
    "font.size": FONT_PT,
    "axes.titlesize": FONT_PT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.5,
    "axes.axisbelow": True,
    "figure.dpi": 288,  # Text is measured in pixels, so a low resolution would round its width.
    "grid.color": "#e3e6ea",
    "grid.linewidth": 0.4,
    "hatch.linewidth": 0.4,
    "legend.frameon": False,
    "legend.borderaxespad": 0.4,
    "legend.borderpad": 0.1,
    "legend.columnspacing": 1,
    "legend.handlelength": 2.8,  # This is long enough to show a whole pattern of dashes.
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
    "lines.markeredgecolor": INK,  # In grey, the shape of a pale marker would be hard to see.
    "lines.markeredgewidth": 0.3,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,  # A dollar sign in a name must not start a formula.
}
# The lengths of the dashes and the gaps between them, in turn. The page has them in this order too.
DASHES = [(), (4, 2), (4, 1.2, 1, 1.2), (1, 1.2), (8, 1.5), (4, 1, 1, 1, 1, 1), (2, 1)]
MARKERS = ["o", "s", "D", "^", "v", "P", "X", "*"]
HATCHES = ["", "//////", ".....", "\\\\\\\\\\\\", "xxxxx", "|||||", "-----", "++++", "ooo"]


def line_style(series: Series, position: int) -> dict[str, Any]:
    """The arguments for `plot`, for the series at this position in its chart."""
    pattern = position if series.pattern is None else series.pattern
    return {
        "color": series.colour,
        "linestyle": (0, DASHES[pattern % len(DASHES)]),
        "marker": MARKERS[pattern % len(MARKERS)],
    }
