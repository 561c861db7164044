"""Parses `--vary KEY=A,B,C`, and turns it into the cases of a sweep."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from math import isfinite
from typing import Self

from msgspec.structs import replace

from testbed.scheduling.loading.catalog import choose_policy, split_label
from testbed.util.errors import BadInputError
from testbed.util.quantities import Duration, Millicores, Size
from testbed.util.text import format_list
from testbed.util.yaml_file import split_key
from testbed.workload.loader import Workload
from testbed.workload.schema import WorkloadFile, must_stay_text

MAX_VALUES = 100
POLICY_KEY = "policy"
POLICY_PREFIX = "policy."
QUOTED_OR_CHARACTER = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*')|.""", re.DOTALL)

# Reads the workload, with one KEY=VALUE setting applied, or unchanged if given None.
WorkloadReader = Callable[[str | None], Workload]


@dataclass(frozen=True)
class SweepCase:
    """One value under one policy."""

    value: str
    workload: Workload
    policy: str  # as the user named it
    label: str  # the policy to run, including the varied parameter if there is one


@dataclass(frozen=True)
class Variation:
    """A key and its values. The key is `policy`, a policy's parameter or a key of the workload."""

    key: str
    values: list[str]  # in rising order if `is_ordered`, and otherwise as given
    is_ordered: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        key, _, listed = text.partition("=")
        key = key.strip()
        values = list(dict.fromkeys(_split_values(listed)))
        if not key or not all(values) or not 2 <= len(values) <= MAX_VALUES:
            raise BadInputError(
                f"--vary {text}: write a key and 2 to {MAX_VALUES} values, "
                "as in cluster.memory=512Mi,1Gi,2Gi"
            )
        ordered = sorted_as_quantities(key, values)
        if ordered is None:
            return cls(key, values, is_ordered=False)
        return cls(key, ordered, is_ordered=True)

    def cases(self, read: WorkloadReader, policies: Sequence[str]) -> list[SweepCase]:
        """The cases by policy and then by value. Without `policies`, the workload's is used."""
        if self.key == POLICY_KEY:
            if policies:
                raise BadInputError("--vary policy gives the policies; leave out --policy")
            workload = read(None)
            return [SweepCase(value, workload, "each policy", value) for value in self.values]
        top_level_key = self.key.split(".")[0]
        has_prefix = self.key.startswith(POLICY_PREFIX)
        if has_prefix or top_level_key not in WorkloadFile.__struct_fields__:
            workload = read(None)
            named = policies or [workload.file.policy]
            if has_prefix or choose_policy(named[0]).source.has_parameter(self.key):
                return self._parameter_cases(workload, named)
        # A key that nothing has ends up here too, and `read` refuses it.
        return self._workload_cases(read, policies)

    def _parameter_cases(self, workload: Workload, policies: Sequence[str]) -> list[SweepCase]:
        parameter = self.key.removeprefix(POLICY_PREFIX)
        cases = []
        for policy, value in product(dict.fromkeys(policies), self.values):
            _, other_parameters = split_label(policy)
            separator = "," if other_parameters else ":"
            label = f"{policy}{separator}{parameter}={value}"
            cases.append(SweepCase(value, workload, policy, label))
        return cases

    def _workload_cases(self, read: WorkloadReader, policies: Sequence[str]) -> list[SweepCase]:
        workloads = {value: read(f"{self.key}={value}") for value in self.values}
        self._check_values_differ(list(workloads.values()))
        policies = policies or [workloads[self.values[0]].file.policy]
        return [
            SweepCase(value, workloads[value], policy, label=policy)
            for policy, value in product(dict.fromkeys(policies), self.values)
        ]

    def _check_values_differ(self, workloads: list[Workload]) -> None:
        first, *others = (replace(workload.file, name=None) for workload in workloads)
        if all(other == first for other in others):
            raise BadInputError(
                f"--vary {self.key} has no effect: {format_list(self.values)} give the same run"
            )


def _split_values(listed: str) -> list[str]:
    """Split at the commas outside brackets and quotes, so that a value may be a list."""
    values = [""]
    depth = 0
    for token in QUOTED_OR_CHARACTER.findall(listed):
        if token in ("[", "{"):
            depth += 1
        elif token in ("]", "}"):
            depth -= 1
        if token == "," and depth == 0:
            values.append("")
        else:
            values[-1] += token
    return [value.strip() for value in values]


def sorted_as_quantities(key: str, values: list[str]) -> list[str] | None:
    """The values in rising order, if they are all numbers or all quantities of one kind."""
    if must_stay_text(split_key(key)):
        return None
    for parse in (float, Size.parse, Duration.parse, Millicores.parse):
        with suppress(ValueError):
            if all(isfinite(parse(value)) for value in values):
                return sorted(values, key=parse)
    return None
