"""Prefers an invoker that already holds the function's image."""

from functools import partial

import numpy as np

from testbed.scheduling.core.model import Function
from testbed.scheduling.placement.node_table import IntArray
from testbed.scheduling.placement.plugin import MAX_SCORE, Plugin
from testbed.scheduling.placement.snapshot import ClusterSnapshot

# kube-scheduler's thresholds. A smaller image scores 0, and a larger one scores no more.
MIN_SIZE = 23 * 2**20
MAX_SIZE = 1000 * 2**20


class ImageLocality(Plugin):
    def score(
        self, function: Function, fleet: ClusterSnapshot, candidates: IntArray
    ) -> IntArray | None:
        scores = fleet.remember(ImageLocality, partial(_scores_by_image, fleet))
        if not scores:
            return None
        spec = function.spec
        # A workload names an image by its function or its base, and that comes before the name
        # that a live invoker reports.
        for image in (spec.name, spec.base, spec.image):
            if image in scores:
                return scores[image][candidates]
        return None


def _scores_by_image(fleet: ClusterSnapshot) -> dict[str, IntArray]:
    images_by_invoker = [invoker.spec.traits.images for invoker in fleet.invokers]
    scores = {}
    for image in sorted(set().union(*images_by_invoker)):
        sizes = np.array([images.get(image, 0) for images in images_by_invoker], np.int64)
        # A rare image counts for less, or every container would go to the first invoker to hold it.
        share_holding = np.count_nonzero(sizes) / len(sizes)
        scaled = (sizes * share_holding).astype(np.int64).clip(MIN_SIZE, MAX_SIZE)
        scores[image] = MAX_SCORE * (scaled - MIN_SIZE) // (MAX_SIZE - MIN_SIZE)
    return scores
