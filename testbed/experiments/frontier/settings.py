"""Finds the parameter that moves a policy along its curve, and the values to try for it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from testbed.scheduling.loading.catalog import make_policy, parse_settings, split_label
from testbed.scheduling.loading.sources import find_source
from testbed.util.errors import BadInputError
from testbed.util.quantities import Duration


class Setting(NamedTuple):
    """A parameter and its values, separated by spaces and in order of rising memory."""

    name: str
    lower: str  # tried only while the curve does not reach far enough down
    usual: str
    higher: str


KEEP_ALIVE = Setting("keep_alive", "0s 1s 3s 10s", "30s 1m 2m 5m 10m 20m 40m", "1h 2h 4h 8h 24h")
HISTOGRAM_RANGE = Setting("keep_alive", "0s 1s 3s 10s", "30s 1m 2m 5m 10m 20m 1h 2h 4h", "8h 24h")
MEMORY_PRICE = Setting(
    "memory_price", "10000 1000 500 200 100 50", "20 10 5 2 1 0.5 0.2", "0.1 0.05 0.02 0.01 0.001"
)


@dataclass
class Curve:
    """One policy's labels, in order of rising memory. Those in `chosen` are simulated."""

    policy: str  # as the user named it
    lower: list[str]
    chosen: list[str]
    higher: list[str]

    def extend_down(self) -> None:
        if self.lower:
            self.chosen.insert(0, self.lower.pop())

    def extend_up(self) -> None:
        if self.higher:
            self.chosen.append(self.higher.pop(0))


def curve_of(policy: str) -> Curve:
    """A policy is a single point if it has no setting, or takes none of the usual values."""
    setting = _free_setting(policy)
    if setting is not None:
        name, *ranges = setting
        lower, usual, higher = (list(_labels(policy, name, values.split())) for values in ranges)
        if usual:
            return Curve(policy, lower, usual, higher)
    return Curve(policy, [], [policy], [])


def _free_setting(policy: str) -> Setting | None:
    """The policy's memory setting, unless its label gives that a value."""
    name, settings_text = split_label(policy)
    source = find_source(name)
    parameters = source.parameters()
    given = parse_settings(settings_text)
    keep_part = None if "keep" in parameters else given.get("keep")
    if keep_part == "greedy-dual":  # Nothing expires.
        return None
    if keep_part == "histogram":
        candidates = [HISTOGRAM_RANGE]
    else:
        candidates = [
            setting for setting in (MEMORY_PRICE, KEEP_ALIVE) if setting.name in parameters
        ]
    given_names = {source.aliases.get(key, key) for key in given}
    if not candidates or candidates[0].name in given_names:
        return None
    return candidates[0]


def _labels(policy: str, parameter: str, values: list[str]) -> Iterator[str]:
    """A value that the policy refuses is left out."""
    _, settings_text = split_label(policy)
    separator = "," if settings_text else ":"
    for value in values:
        for spelling in _spellings(value):
            label = f"{policy}{separator}{parameter}={spelling}"
            with suppress(BadInputError):
                make_policy(label)
                yield label
                break


def _spellings(value: str) -> list[str]:
    """A user's `keep_alive` may be a plain number of seconds."""
    is_duration = value[-1].isalpha()
    return [value, f"{float(Duration.parse(value)):g}"] if is_duration else [value]
