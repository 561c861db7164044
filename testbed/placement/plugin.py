"""The one interface of filters and scorers. `testbed.plugins` publishes it."""

from collections.abc import Iterable

import numpy as np

from testbed.core.model import Function
from testbed.placement.fleet import Fleet
from testbed.placement.roster import Mask, Numbers

Rejections = Iterable[tuple[str, Mask]]  # each a reason, and the invokers that it rules out


class Plugin:
    """Define any of `exclude`, `filter` and `score`. Each judges many invokers in one call."""

    weight = 1

    @property
    def name(self) -> str:
        return type(self).__name__

    def exclude(self, function: Function, fleet: Fleet) -> Rejections:
        """By what invokers are, whatever runs on them. The answer is kept until they change."""
        return ()

    def filter(self, function: Function, fleet: Fleet) -> Rejections:
        """By what runs on them now."""
        return ()

    def score(self, function: Function, fleet: Fleet, candidates: Numbers) -> Numbers | None:
        """From 0 to 100 for each candidate, a position in `fleet.invokers`. None for no view."""
        return None

    def restricts(self, function: Function, fleet: Fleet) -> bool:
        """Could `filter` refuse it for more than memory? If none can, it need not be watched."""
        return type(self).filter is not Plugin.filter


def of_the_largest(raw: Numbers) -> Numbers:
    largest = raw.max()
    scaled: Numbers = 100 * raw // largest if largest else np.zeros_like(raw)
    return scaled
