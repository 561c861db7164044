"""Parses YAML or JSON into lists, dicts and text, and explains the usual syntax mistakes."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import yaml

from testbed.util.errors import BadInputError
from testbed.util.quantities import Size
from testbed.util.yaml_scalars import Unquoted

# These two are counted with aliases expanded.
MAX_VALUES = 200_000
MAX_TEXT = Size.parse("8Mi")
MAX_DEPTH = 32
UNQUOTED_TAG = "!unquoted"
MERGE_TAG = "tag:yaml.org,2002:merge"

# Chat tools and word processors put these in place of a space or a straight quote.
ODD_SPACE = "[\u00a0\u2000-\u200d\u202f\u205f\u2060\u3000\ufeff]"
CURLY_QUOTE = "[\u2018\u2019\u201c-\u201e]"
LOOKALIKE = re.compile(rf"{ODD_SPACE}|(?<![^\s:,\[{{]){CURLY_QUOTE}")
LOOKALIKE_AT_EDGE = re.compile(rf"^(?:{ODD_SPACE}|{CURLY_QUOTE})|:{ODD_SPACE}|{ODD_SPACE}$")
# A JSON string may hold these as they are, but YAML refuses them or takes them for line breaks.
UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
STARTS_LIKE_JSON = re.compile(r'\s*\{\s*"')

# What to do about PyYAML's errors, by a phrase in them.
ADVICE = {
    "block scalar": 'quote a bound, as in "> 5"',
    "mapping values are not allowed": "check the indentation, and quote a value that has ': '",
    "could not find expected ':'": "a key needs a colon and then a space",
    "while parsing a block": "check the indentation, and that a quote is around its whole value",
    "while parsing a flow": "look for a missing comma or bracket, here or on an earlier line",
    "unknown escape": "use single quotes around text that has a backslash",
    "escape sequence": "use single quotes around text that has a backslash",
    "quoted scalar": "a quote is not closed",
    "cannot start any token": "quote a value that starts with it",
    "alias": "quote a value that starts with *",
    "constructor for the tag": "quote a value that starts with !",
    "unhashable key": "fill in the template, or quote a value that starts with {",
}

KeyPath = Sequence[str | int]  # leads from the root to one value, as in ("load", 0, "rate")


class YamlSyntaxError(BadInputError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class Document:
    """A parsed text. `data` is None if it is empty, and its unquoted values are `Unquoted`."""

    def __init__(self, text: str, is_named_json: bool = False) -> None:
        self.lines: dict[KeyPath, int] = {}  # of each value
        self._text_size = 0
        json_error = None
        if is_named_json or STARTS_LIKE_JSON.match(text):
            json_error = _find_json_error(text)
            if json_error is None:
                text = _json_as_yaml(text)
        try:
            self.data: Any = self._load(text)
        except yaml.YAMLError as error:
            raise _explain(json_error or error, text) from None
        except RecursionError:
            raise YamlSyntaxError(1, f"this is nested more than {MAX_DEPTH} deep") from None

    def _load(self, text: str) -> Any:
        # A `---` at the end starts another document, which is empty.
        roots = (root for root in yaml.compose_all(text, _Loader) if not _is_blank(root))
        root = next(roots, None)
        if root is None:
            return None
        if second := next(roots, None):
            problem = "a second document starts here; remove the `---` above it, or split the file"
            raise YamlSyntaxError(_line_of(second), problem)
        self._index(root, (), line=_line_of(root))
        return _Loader("").construct_document(root)

    def _index(self, node: yaml.Node, keys: KeyPath, line: int) -> None:
        """Records the line of each value, and makes the checks that PyYAML lacks.

        PyYAML accepts a duplicate key silently, and puts no bound on what aliases expand to.
        """
        if keys in self.lines:
            raise YamlSyntaxError(line, f"the key {keys[-1]!r} appears twice")
        if len(keys) > MAX_DEPTH or len(self.lines) > MAX_VALUES:
            problem = f"over the limit of {MAX_VALUES:,} values, {MAX_DEPTH} deep"
            raise YamlSyntaxError(line, problem)
        self.lines[keys] = line
        if isinstance(node, yaml.ScalarNode):
            self._count_text(node.value, line)
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                name = key.value if isinstance(key, yaml.ScalarNode) else "?"
                self._count_text(name, line)
                _check_key(key, value)
                self._index(value, (*keys, name), _line_of(key))
        else:
            for position, value in enumerate(node.value):
                self._index(value, (*keys, position), _line_of(value))

    def _count_text(self, text: str, line: int) -> None:
        self._text_size += len(text)
        if self._text_size > MAX_TEXT:
            problem = f"over the limit of {MAX_TEXT} of text, counting each use of an alias"
            raise YamlSyntaxError(line, problem)


def describe_lookalike(text: str, pattern: re.Pattern[str] = LOOKALIKE) -> str | None:
    """Names a character in `text` that looks like a space or a quote, but is neither to YAML."""
    match = pattern.search(text)
    if match is None:
        return None
    character = match[0][-1]
    if re.match(CURLY_QUOTE, character):
        return f'a curly quote ({character}); type straight quotes (")'
    name = "non-breaking space" if character == "\u00a0" else unicodedata.name(character).lower()
    return f"a {name} (U+{ord(character):04X}); delete it, or type a plain space"


class _Loader(yaml.SafeLoader):
    """Gives unquoted values no type, since that depends on their keys."""

    def resolve(self, kind: type, value: str, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            return MERGE_TAG if value == "<<" else UNQUOTED_TAG
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    def construct_scalar(self, node: Any) -> str:
        # JSON escapes an emoji as a surrogate pair, which PyYAML does not join.
        text = str(super().construct_scalar(node))
        return text.encode("utf-16", "surrogatepass").decode("utf-16")

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            if node.tag in (UNQUOTED_TAG, MERGE_TAG):
                return Unquoted(self.construct_scalar(node))
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):  # as for `!!bool maybe`
            kind = node.tag.rpartition(":")[2]
            raise YamlSyntaxError(_line_of(node), f"this is not a valid {kind}") from None


def _line_of(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _is_blank(node: yaml.Node) -> bool:
    return node.tag == UNQUOTED_TAG and node.value == ""


def _check_key(key: yaml.Node, value: yaml.Node) -> None:
    """Refuses the mistakes that are valid YAML, but give a key that nobody meant."""
    if key.tag != UNQUOTED_TAG or not isinstance(key, yaml.ScalarNode):
        return
    line = _line_of(key)
    if lookalike := describe_lookalike(key.value, LOOKALIKE_AT_EDGE):
        raise YamlSyntaxError(line, f"the key {key.value!r} has {lookalike}")
    has_colon = str(value.start_mark.buffer)[value.start_mark.index - 1] == ":"
    if has_colon or not _is_blank(value):
        return
    if ":" in key.value:
        raise YamlSyntaxError(line, f"{key.value!r} has no value; put a space after its colon")
    if key.value[:1].isdigit():
        problem = f"the comma before {key.value} ends a value; write 1000 or 1.5, or quote text"
        raise YamlSyntaxError(line, problem)


def _find_json_error(text: str) -> json.JSONDecodeError | None:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        return error
    except RecursionError:
        pass  # the YAML parser refuses it too
    return None


def _json_as_yaml(text: str) -> str:
    """The YAML parser knows the line of each value, but it refuses some valid JSON."""
    without_tabs = text.replace("\t", " ")
    return UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", without_tabs)


def _explain(error: Exception, text: str) -> YamlSyntaxError:
    if isinstance(error, json.JSONDecodeError):
        line = first_line = error.lineno
        problem = f"this is not valid JSON, at column {error.colno}: {error.msg}"
    elif isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        line = error.problem_mark.line + 1
        first_line = (error.context_mark or error.problem_mark).line + 1
        if text[error.problem_mark.index :].startswith("\t"):
            return YamlSyntaxError(line, "YAML allows no tab here; use spaces")
        if "quoted scalar" in str(error.context) or "simple key" in str(error.context):
            line = first_line  # the parser notices these only further down
        problem = _describe_yaml_error(error)
    else:
        assert isinstance(error, yaml.reader.ReaderError)
        line = text.count("\n", 0, error.position) + 1
        problem = f"the control character U+{ord(text[error.position]):04X} is not allowed"
        return YamlSyntaxError(line, f"{problem}; delete it, and save the file as UTF-8")

    # A key with an odd space after it runs on into the next line, where the error is reported.
    lines = text.split("\n")
    for number in (line, first_line, line - 1):
        if 0 < number <= len(lines) and (lookalike := describe_lookalike(lines[number - 1])):
            return YamlSyntaxError(number, f"this line has {lookalike}")
    return YamlSyntaxError(line, problem)


def _describe_yaml_error(error: yaml.MarkedYAMLError) -> str:
    problem = f"this is not YAML: {error.problem}"
    if "duplicate anchor" in str(error.context):
        return f"this is not YAML: {str(error.context).partition(';')[0]}; rename one"
    for phrase, advice in ADVICE.items():
        if phrase in f"{error.context} {error.problem}":
            return f"{problem}; {advice}"
    return problem
