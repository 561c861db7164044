"""A function chooses invokers by their labels."""

from functools import partial

import msgspec
import numpy as np

from testbed.core.model import Function
from testbed.core.pod_spec import NodeSelectorTerm, Requirement
from testbed.placement.fleet import Fleet
from testbed.placement.plugin import Plugin, Rejections, of_the_largest
from testbed.placement.roster import Mask, Numbers
from testbed.placement.selectors import holds


class NodeAffinity(Plugin):
    weight = 2

    def exclude(self, function: Function, fleet: Fleet) -> Rejections:
        scheduling = function.spec.needs.scheduling
        yield "didn't match the node selector", ~fleet.with_labels(scheduling.node_selector)
        if required := scheduling.affinity.node_affinity.required:
            terms = (_matching(term, fleet) for term in required.node_selector_terms)
            yield "didn't match node affinity", ~fleet.any_of(terms)

    def score(self, function: Function, fleet: Fleet, candidates: Numbers) -> Numbers | None:
        # The sum of the weights of the terms that match: 100 * sum // max(sum).
        if not (preferred := function.spec.needs.scheduling.affinity.node_affinity.preferred):
            return None
        sums: Numbers = fleet.remember(
            (NodeAffinity, msgspec.msgpack.encode(preferred)),
            lambda: np.sum([it.weight * _matching(it.preference, fleet) for it in preferred], 0),
        )
        return of_the_largest(sums[candidates])


def _matching(term: NodeSelectorTerm, fleet: Fleet) -> Mask:
    def by_name(field: Requirement) -> Mask:
        return fleet.where(lambda it: holds(field.operator, field.values, it.spec.name))

    masks = [
        fleet.labelled(it.key, partial(holds, it.operator, it.values))
        for it in term.match_expressions
    ]
    masks += map(by_name, term.match_fields)
    return fleet.all_of(masks) if masks else ~fleet.everyone
