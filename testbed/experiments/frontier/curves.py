"""Compares trade-offs between memory and a metric for which less is better."""

from collections.abc import Iterable

import numpy as np

CurvePoint = tuple[float, float]  # idle memory, and the metric


def undominated(points: Iterable[CurvePoint]) -> list[CurvePoint]:
    """The points that no other matches on one axis and beats on the other, by rising memory."""
    best: list[CurvePoint] = []
    for memory, value in sorted(points):
        if not best or value < best[-1][1]:
            best.append((memory, value))
    return best


def value_at(points: Iterable[CurvePoint], memory: float) -> float | None:
    """The least value that a curve reaches with at most this memory, or None if it needs more.

    These curves are close to power laws, so a straight line between two points would lie well
    above them. The line is drawn on logarithmic axes instead, with 1 added so that 0 has a place.
    """
    best = undominated(points)
    if not best or memory < best[0][0]:
        return None
    memories, values = np.log1p(best).T
    return round(float(np.expm1(np.interp(np.log1p(memory), memories, values))), 6)
