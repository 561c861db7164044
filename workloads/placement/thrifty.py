"""A filter and a scorer of your own, for profiles.yaml."""

import numpy as np

from testbed.plugins import Fleet, Function, Numbers, Plugin, Rejections


class NoSpot(Plugin):
    def exclude(self, function: Function, fleet: Fleet) -> Rejections:
        yield "is a spot machine", fleet.with_labels({"spot": "true"})


class Cheapest(Plugin):
    def score(self, function: Function, fleet: Fleet, candidates: Numbers) -> Numbers:
        def prices() -> Numbers:
            return np.array([int(it.spec.traits.labels.get("price", 10)) for it in fleet.invokers])

        return 100 - 10 * fleet.remember(self, prices)[candidates]


plugins = [NoSpot(), Cheapest()]
