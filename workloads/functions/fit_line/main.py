"""Fits a line to points. Importing numpy is most of its cold start."""

from typing import Any

import numpy


def main(params: dict[str, Any]) -> dict[str, float]:
    heights = params.get("y", [1, 3, 5])
    print(f"fitting {len(heights)} points")
    slope, intercept = numpy.polyfit(range(len(heights)), heights, deg=1).round(6)
    return {"slope": slope, "intercept": intercept}
