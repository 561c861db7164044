"""Parses a label such as `cas:prefer_warm=false` or `./mine.py:crowd=4`, and makes its policy."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from inspect import Parameter
from math import isnan
from pathlib import Path
from typing import Any

import msgspec

from testbed.scheduling.core.policy import Policy
from testbed.scheduling.loading.ineffective import ineffective_parameters
from testbed.scheduling.loading.sources import (
    BUILT_IN_POLICIES,
    PolicySource,
    find_source,
    is_file,
    path_of,
    policy_names,
)
from testbed.scheduling.policies import parts
from testbed.scheduling.policies.parts.greedy_dual import greedy_dual
from testbed.scheduling.policies.parts.histogram import histogram
from testbed.scheduling.policies.parts.keep import lru
from testbed.util.errors import BadInputError, did_you_mean
from testbed.util.quantities import Duration, decode_quantity

DEFAULT_POLICY = "adaptive"
# `testbed policies` prints their docstrings.
KEEP_PARTS: dict[str, Callable[[Policy], Policy]] = {
    "lru": lru,
    "greedy-dual": greedy_dual,
    "histogram": histogram,
}
# A path may contain colons, so it runs up to `.py`. A name runs up to the first colon.
LABEL = re.compile(r"(?P<name>.*?\.py(?=:|$)|[^:]*)(?P<settings>.*)", re.DOTALL)


@dataclass(frozen=True)
class PolicyChoice:
    """A policy's code, with a value for each of its parameters."""

    source: PolicySource
    arguments: dict[str, Any]
    keep: str | None = None  # the name of a keep-alive part that replaces the policy's own
    given: frozenset[str] = frozenset()  # the parameters that the label sets
    histogram_range: Duration | None = None  # what `keep_alive` means under `keep=histogram`

    def make(self) -> Policy:
        policy = self.source.make(self.arguments)
        if self.keep is None:
            return policy
        # The policy's reasons would not describe the choices of another keep-alive part.
        policy = policy.replace(removal_reason=None)
        if self.histogram_range is not None:
            return histogram(policy, self.histogram_range)
        return KEEP_PARTS[self.keep](policy)

    def digest(self) -> str:
        """Covers the policy's own code and helpers, and the parts that policies share."""
        digest = sha256(self.source.code)
        for helper in self.source.helpers.items():
            digest.update(msgspec.msgpack.encode(helper))
        for path in sorted(Path(parts.__file__).parent.glob("*.py")):
            digest.update(path.read_bytes())
        return digest.hexdigest()

    def notes(self, invokers: int) -> list[str]:
        """A sentence for each parameter that was set, but has no effect in this run."""
        reasons = ineffective_parameters(self.source.factory, self.arguments, invokers)
        return [
            f"the policy's {name} has no effect: {reason}"
            for name, reason in reasons.items()
            if name in self.given
        ]

    def formatted_arguments(self) -> dict[str, str]:
        formatted = {name: format_value(value) for name, value in self.arguments.items()}
        for alias, name in self.source.aliases.items():
            formatted[alias] = formatted[name]  # Scripts that read a run may know only the alias.
        if self.keep is not None:
            formatted["keep"] = self.keep
        if self.histogram_range is not None:
            formatted["keep_alive"] = format_value(self.histogram_range)
        return formatted


def make_policy(label: str) -> Policy:
    return choose_policy(label).make()


def choose_policy(label: str) -> PolicyChoice:
    name, settings_text = split_label(label)
    source = find_source(name)
    parameters = source.parameters()
    settings = parse_settings(settings_text)

    keep = None
    if "keep" in settings and "keep" not in parameters:
        keep = settings.pop("keep")
        _check_keep_part(name, keep, settings)
    histogram_range = _pop_histogram_range(name, settings) if keep == "histogram" else None

    arguments = {key: parameter.default for key, parameter in parameters.items()}
    for key, text in settings.items():
        parameter = parameters.get(source.aliases.get(key, key))
        if parameter is None:
            raise BadInputError(f"policy {name}: {did_you_mean('parameter', key, parameters)}")
        try:
            arguments[parameter.name] = _parse_value(text, parameter)
        except (BadInputError, ValueError, TypeError, NotImplementedError) as error:
            raise BadInputError(f"policy {name}: {key} cannot be {text!r}: {error}") from None

    for key, value in arguments.items():
        if value is Parameter.empty:
            raise BadInputError(f"policy {name} needs a value for {key}: {name}:{key}=VALUE")
    return PolicyChoice(source, arguments, keep, frozenset(settings), histogram_range)


def split_label(label: str) -> tuple[str, str]:
    """The name or path, and the settings with their leading colon."""
    match = LABEL.fullmatch(label)
    assert match is not None
    return match["name"], match["settings"]


def is_user_policy(label: str) -> bool:
    name, _ = split_label(label)
    return is_file(name) or (name not in BUILT_IN_POLICIES and name in policy_names())


def resolve_path(label: str, folder: Path) -> str:
    """Joins a label's path to `folder`, so that a process elsewhere finds the same file."""
    name, settings = split_label(label)
    if not is_file(name):
        return label
    path = folder / path_of(name)
    return f"{path}{settings}"


def format_value(value: object) -> str:
    """Spells a parameter's value as a label does."""
    if isinstance(value, bool | None):
        return str(value).lower()
    return str(value)


def parse_settings(text: str) -> dict[str, str]:
    """The values by key, from the second part of `split_label`."""
    settings = {}
    for setting in text.removeprefix(":").split(","):
        if setting:
            key, _, value = setting.partition("=")
            settings[key.strip()] = value.strip()
    return settings


def _check_keep_part(name: str, keep: str, settings: dict[str, str]) -> None:
    if keep not in KEEP_PARTS:
        raise BadInputError(f"policy {name}: {did_you_mean('keep-alive part', keep, KEEP_PARTS)}")
    if keep == "greedy-dual" and "keep_alive" in settings:
        raise BadInputError(f"policy {name}: {keep} decides what expires; leave out keep_alive")


def _pop_histogram_range(name: str, settings: dict[str, str]) -> Duration | None:
    """The histogram decides what expires, so the policy's own `keep_alive` is left unset."""
    text = settings.pop("keep_alive", None)
    try:
        return None if text is None else Duration.parse(text)
    except BadInputError as error:
        raise BadInputError(f"policy {name}: keep_alive cannot be {text!r}: {error}") from None


def _parse_value(text: str, parameter: Parameter) -> Any:
    value = None if text == "none" else text
    parsed = msgspec.convert(value, _type_of(parameter), strict=False, dec_hook=decode_quantity)
    if isinstance(parsed, float) and isnan(parsed):
        raise ValueError("it is not a number")
    return parsed


def _type_of(parameter: Parameter) -> Any:
    if parameter.annotation is not Parameter.empty:
        return parameter.annotation
    if parameter.default not in (None, Parameter.empty):
        return type(parameter.default)
    return str | None
