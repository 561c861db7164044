"""Reads a YAML file into typed structs, with errors that name the file, the line and the key."""

import re
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from testbed.util import yaml_scalars
from testbed.util.errors import BadInputError, did_you_mean
from testbed.util.files import read_text
from testbed.util.key_origins import KeyOrigins, join_keys, starts_with
from testbed.util.quantities import Millicores, Size, decode_quantity
from testbed.util.yaml_scalars import Unquoted
from testbed.util.yaml_syntax import (
    LOOKALIKE_AT_EDGE,
    Document,
    KeyPath,
    YamlSyntaxError,
    describe_lookalike,
)

MAX_FILE_SIZE = Size.parse("1Mi")
MAX_GENERATED_FILE_SIZE = Size.parse("64Mi")  # it has no aliases, and a line for each value
WILDCARD = "*"
ANY = inspect.AnyType()
# Labels are the only strings that have a pattern, and their rule reads better than their regex.
PATTERN_MISMATCH = re.compile(r"Expected `str` matching regex .*")
LABEL_RULE = "keys and values here are letters, digits, '-', '_' and '.', and a key may have '/'"
TYPE_NAME = re.compile(r"`((?:object|array|str|int|float|bool|null)(?: \| \w+)*)`")
TYPE_WORDS = {
    "object": "keys with values",
    "array": "a list",
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "null": "no value",
}
# PyYAML takes 1e3 and 1.5e3 for text, so it writes such text without quotes.
NUMBER_FOR_PYYAML = re.compile(r"[^eE]*|.*\..*[eE][-+].*")

T = TypeVar("T")


class YamlFile:
    """A parsed document, and where each value came from: a line of the file, or an override.

    `is_text` picks the values that stay text even where their key takes any type.
    `is_generated` says that PyYAML wrote the file.
    """

    def __init__(
        self,
        path: Path,
        is_text: Callable[[KeyPath], bool] = lambda _: False,
        is_generated: bool = False,
    ) -> None:
        self.path = path
        self._is_text = is_text
        self._is_generated = is_generated
        self._text = read_text(path, MAX_GENERATED_FILE_SIZE if is_generated else MAX_FILE_SIZE)
        try:
            document = Document(self._text, is_named_json=path.suffix.lower() == ".json")
        except YamlSyntaxError as error:
            raise BadInputError(f"{path}:{error.line}: {error}") from None
        if document.data is None:
            raise BadInputError(f"{path} is empty")
        self.data: Any = document.data
        self.origins = KeyOrigins(path, document.lines)
        self.warnings: list[str] = []  # about values that may not mean what their writer thinks

    def override(self, steps: Sequence[str], value: object, origin: str) -> None:
        """Sets the value that `steps` lead to. Errors about that value will name `origin`.

        A step into a list is a position or an entry's `name`. In `load.*.rate`, the wildcard
        stands for every entry of `load` that has a `rate`.
        """
        if WILDCARD in steps[1:-1]:
            wildcard_index = steps.index(WILDCARD, 1)
            section, rest = steps[:wildcard_index], steps[wildcard_index + 1 :]
            for position in self._positions_with_key(section, rest[0]):
                self.override([*section, str(position), *rest], value, origin)
        else:
            self.data, keys = _copy_with_value(self.data, steps, value)
            self.origins.add_flag(keys, origin)

    def is_overridden(self, *keys: str) -> bool:
        return any(starts_with(keys, overridden) for overridden in self.origins.flags)

    def convert(self, kind: type[T]) -> T:
        data = self._resolve(inspect.type_info(kind), self.data, ())
        try:
            return msgspec.convert(data, kind, strict=False, dec_hook=decode_quantity)
        except msgspec.ValidationError as error:
            # msgspec's message reads "<problem> - at `$.load[0].rate`".
            problem, _, location = str(error).partition(" - at `")
            dotted = location.rpartition("$")[2].removesuffix("`")
            keys = [int(step) if step.isdigit() else step for step in split_key(dotted)]
            raise self.error(keys, reword_validation_error(problem)) from None

    def error(self, keys: KeyPath, problem: object) -> BadInputError:
        """An error about the value at `keys`, which names the override or the line that set it."""
        keys = tuple(keys)
        message = f"{self.origins.describe(keys)}: {problem}"
        typed = self.origins.flag_that_set(keys)
        if typed is None:
            if keys and (flags := self.origins.flags_within(*keys)):
                message += f" (with {' '.join(dict.fromkeys(flags))})"
            line = self._text.splitlines()[self.origins.line_of(keys) - 1]
            typed, _, _ = line.partition(" #")
        if lookalike := describe_lookalike(typed):
            message += f". The line has {lookalike}"
        return BadInputError(message)

    def _positions_with_key(self, section: Sequence[str], key: str) -> list[int]:
        entries = self.data
        for step in section:
            entries = _child(entries, _resolve_step(entries, step))
        if not isinstance(entries, list):
            entries = []
        positions = [
            position
            for position, entry in enumerate(entries)
            if isinstance(entry, dict) and key in entry
        ]
        if not positions:
            raise BadInputError(f"no entry of {join_keys(section)} has {key!r}")
        return positions

    def _resolve(self, kind: inspect.Type, data: Any, keys: KeyPath) -> Any:
        """Gives each unquoted value the type that its key takes.

        It also rejects unknown keys and choices before msgspec does, to suggest the nearest name.
        """
        kinds = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
        if isinstance(data, str):
            try:
                return self._resolve_scalar(kinds, data, keys)
            except BadInputError as error:
                raise self.error(keys, error) from None
        if isinstance(data, list | tuple | set):
            lists = [member for member in kinds if isinstance(member, inspect.ListType)]
            item_kind = lists[0].item_type if lists else ANY
            return [
                self._resolve(item_kind, item, (*keys, position))
                for position, item in enumerate(data)
            ]
        if isinstance(data, dict):
            return self._resolve_mapping(kinds, data, keys)
        return data

    def _resolve_mapping(
        self, kinds: Sequence[inspect.Type], data: dict[Any, Any], keys: KeyPath
    ) -> dict[Any, Any]:
        structs = [kind for kind in kinds if isinstance(kind, inspect.StructType)]
        if structs:
            return self._resolve_struct(self._choose_struct(structs, data, keys), data, keys)
        dicts = [kind for kind in kinds if isinstance(kind, inspect.DictType)]
        value_kind = dicts[0].value_type if dicts else ANY
        resolved = {}
        for key, value in data.items():
            name: Any = str(key)
            if isinstance(key, Unquoted) and not dicts:
                name = yaml_scalars.as_json_key(name)
            resolved[name] = self._resolve(value_kind, value, (*keys, str(key)))
        return resolved

    def _resolve_struct(
        self, struct: inspect.StructType, data: dict[Any, Any], keys: KeyPath
    ) -> dict[str, Any]:
        field_types = {field.encode_name: field.type for field in struct.fields}
        resolved = {}
        for key, value in data.items():
            name = str(key)
            if name not in field_types and name != struct.tag_field:
                problem = _describe_unknown_key(name, struct.cls, field_types)
                raise self.error((*keys, name), problem)
            resolved[name] = self._resolve(field_types.get(name, ANY), value, (*keys, name))
        return resolved

    def _resolve_scalar(self, kinds: Sequence[inspect.Type], scalar: str, keys: KeyPath) -> object:
        text = str(scalar)
        is_unquoted = isinstance(scalar, Unquoted)
        if is_unquoted and text in yaml_scalars.NULLS:
            return None
        if _includes(kinds, inspect.IntType, inspect.FloatType):
            return _as_number(scalar)
        choices = [choice for kind in kinds for choice in _string_choices(kind)]
        if choices and text not in choices:
            raise BadInputError(did_you_mean("value", text, filter(None, choices)))
        if not is_unquoted or choices:
            return text

        if lookalike := describe_lookalike(text, LOOKALIKE_AT_EDGE):
            self._warn(keys, f"the value has {lookalike}")
        if _includes(kinds, inspect.BoolType):
            return yaml_scalars.as_boolean(text)
        if _includes(kinds, inspect.LiteralType) or inspect.CustomType(Millicores) in kinds:
            return yaml_scalars.as_number(text)
        if ANY in kinds and not self._is_text(keys):
            return self._resolve_untyped(text, keys)
        return text

    def _resolve_untyped(self, text: str, keys: KeyPath) -> object:
        value = yaml_scalars.as_json_value(text)
        if self._is_generated and not self.origins.flag_that_set(keys):
            is_text = isinstance(value, float) and not NUMBER_FOR_PYYAML.fullmatch(text)
            return text if is_text else value
        if ambiguity := yaml_scalars.describe_ambiguity(text, value):
            self._warn(keys, ambiguity)
        return value

    def _warn(self, keys: KeyPath, problem: str) -> None:
        self.warnings.append(f"{self.origins.describe(keys)}: {problem}")

    def _choose_struct(
        self, structs: list[inspect.StructType], data: dict[str, Any], keys: KeyPath
    ) -> inspect.StructType:
        """Picks the member of a tagged union that `data` names."""
        tag_field = structs[0].tag_field
        if tag_field is None:
            return structs[0]
        structs_by_tag = {str(struct.tag): struct for struct in structs}
        if tag_field not in data:
            raise self.error(keys, f"needs a {tag_field}: one of {', '.join(structs_by_tag)}")
        tag = str(data[tag_field])
        if tag not in structs_by_tag:
            raise self.error((*keys, tag_field), did_you_mean(tag_field, tag, structs_by_tag))
        return structs_by_tag[tag]


def reword_validation_error(problem: str) -> str:
    """Replaces the phrases of msgspec that would mean little to a user."""
    problem = problem.replace("Object missing", "missing")
    problem = PATTERN_MISMATCH.sub(LABEL_RULE, problem)
    return TYPE_NAME.sub(_name_types, problem.replace("Expected `", "expected `"))


def split_key(dotted: str) -> list[str]:
    """Splits "load.0.rate", or "load[0].rate", into its three steps."""
    return re.findall(r"[^.\[\]]+", dotted)


def _name_types(match: re.Match[str]) -> str:
    names = match[1].removesuffix(" | null").split(" | ")
    return " or ".join(TYPE_WORDS.get(name, name) for name in names)


def _includes(kinds: Iterable[inspect.Type], *classes: type) -> bool:
    return any(isinstance(kind, classes) for kind in kinds)


def _as_number(scalar: str) -> int | float:
    """Quotes change nothing here, except that they make a leading zero decimal."""
    text = str(scalar)
    if not isinstance(scalar, Unquoted):
        text = re.sub(r"^0+(?=[0-9])", "", text)
    number = yaml_scalars.as_number(text)
    if isinstance(number, str):
        raise BadInputError(f"expected a number with no unit, as in 5, and not {text!r}")
    return number


def _string_choices(kind: inspect.Type) -> list[str]:
    """The values of an enum or a literal of strings. Any other type has none."""
    if isinstance(kind, inspect.EnumType):
        values = [member.value for member in kind.cls]
    elif isinstance(kind, inspect.LiteralType):
        values = list(kind.values)
    else:
        return []
    return values if values and isinstance(values[0], str) else []


def _describe_unknown_key(key: object, struct: type, fields: Iterable[str]) -> str:
    if getattr(struct, "is_subset_of_standard", False):
        # The key may be valid in Kubernetes, so we do not treat it as a typo.
        return f"the field {key!r} is not supported; here, these are: {', '.join(fields)}"
    return did_you_mean("key", key, fields)


def _copy_with_value(node: Any, steps: Sequence[str], value: object) -> tuple[Any, KeyPath]:
    """Returns `node` with `value` set at `steps`, and the keys that the steps resolved to.

    Each node on the way is copied, because a YAML alias may share it with another place.
    """
    if not steps:
        return value, ()
    key = _resolve_step(node, steps[0])
    new_child, child_keys = _copy_with_value(_child(node, key), steps[1:], value)
    new_node = copy(node)
    new_node[key] = new_child
    return new_node, (key, *child_keys)


def _child(parent: Any, key: str | int) -> Any:
    """A key that is absent, or has no value, counts as an empty mapping."""
    child = parent.get(key, {}) if isinstance(parent, dict) else parent[key]
    is_null = isinstance(child, Unquoted) and child in yaml_scalars.NULLS
    return {} if is_null else child


def _resolve_step(parent: object, step: str) -> str | int:
    if isinstance(parent, dict):
        return step
    if not isinstance(parent, list):
        raise BadInputError(f"{parent!r} has no key {step!r}")
    positions = {str(position): position for position in range(len(parent))}
    for position, entry in enumerate(parent):
        if isinstance(entry, dict) and "name" in entry:
            positions[str(entry["name"])] = position
    if step not in positions:
        raise BadInputError(did_you_mean("entry", step, positions))
    return positions[step]
