"""A taint keeps off the functions that do not tolerate it."""

from collections.abc import Iterator

import numpy as np

from testbed.core.model import Function
from testbed.core.pod_spec import Taint
from testbed.placement.fleet import Fleet
from testbed.placement.plugin import Plugin, Rejections, of_the_largest
from testbed.placement.roster import Numbers
from testbed.placement.selectors import covering

SOFT = "PreferNoSchedule"


class TaintToleration(Plugin):
    weight = 3

    def exclude(self, function: Function, fleet: Fleet) -> Rejections:
        for taint in _uncovered(function, fleet):
            if taint.effect != SOFT:
                yield f"untolerated taint {taint.key}", fleet.taints[taint]

    def score(self, function: Function, fleet: Fleet, candidates: Numbers) -> Numbers:
        # With c uncovered soft taints: 100 - 100 * c // max(c).
        soft = [fleet.taints[it] for it in _uncovered(function, fleet) if it.effect == SOFT]
        if not soft:
            return np.full(len(candidates), 100)
        return 100 - of_the_largest(np.sum([mask[candidates] for mask in soft], axis=0))


def _uncovered(function: Function, fleet: Fleet) -> Iterator[Taint]:
    tolerations = function.spec.needs.scheduling.tolerations
    return (taint for taint in fleet.taints if not covering(tolerations, taint))
