"""Sums up what a testbed served from its records alone, with no schedule and no load generator.

Every caller outside the testbed counts as the load. Times are the server's: a request's latency
runs from its arrival at the scheduler to its answer there, and it has no lag.
"""

from testbed.results.aggregator import Aggregator
from testbed.results.provenance import Provenance
from testbed.results.summary import WAS_ALREADY_UP, Summary, summary_of

TIMES_ARE_THE_SERVERS = (
    "Times are the server's, from a request's arrival at the scheduler to its answer. They leave "
    "out the network, and any wait in the client."
)


def summarise_served(
    name: str,
    policy: str,
    platform: str,
    aggregator: Aggregator,
    length_s: float,
    provenance: Provenance,
    problems: list[str],
    seed: int = 0,
) -> Summary:
    """`length_s` is how long the recording lasted. Any of the `problems` makes the run invalid."""
    metrics = aggregator.metrics(warmup_end_s=0, load_end_s=length_s)
    summary = summary_of(metrics, aggregator, name, policy, platform, seed, provenance, problems)
    summary.server_times = True
    summary.notes = [TIMES_ARE_THE_SERVERS, *summary.notes, WAS_ALREADY_UP]
    return summary
