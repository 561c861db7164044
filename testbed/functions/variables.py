"""A function's environment variables. Values may be secrets, so no message ever quotes one."""

import io
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from testbed.util.errors import BadInputError
from testbed.util.files import read_text
from testbed.util.quantities import Size

NAME_PATTERN = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
NUL_OR_SURROGATE = re.compile("[\0\ud800-\udfff]")
MAX_TOTAL_SIZE = Size.parse("128Ki")
MIN_MASKED_CHARS = 4  # masking `1` or `on` would only garble the text


def gather_variables(given: Mapping[str, str | None], file: Path | None = None) -> dict[str, str]:
    """Merges an env file with the `given` variables, which win.

    A variable with no value takes its value from this process, as in Docker.
    """
    declared = _read_env_file(file) if file else {}
    declared.update(given)
    variables = {}
    for name, value in declared.items():
        _check_name(name)
        if value is None and name not in os.environ:
            raise BadInputError(f"the variable {name} has no value; give it one, or export it")
        variables[name] = os.environ[name] if value is None else value
    return variables


def check_variables(variables: Mapping[str, str]) -> None:
    total_bytes = 0
    for name, value in variables.items():
        _check_name(name)
        if NUL_OR_SURROGATE.search(value):
            raise BadInputError(f"the value of {name} is not text")
        total_bytes += len(f"{name}={value}".encode())
    if total_bytes > MAX_TOTAL_SIZE:
        raise BadInputError(f"a function's variables are over the limit of {MAX_TOTAL_SIZE}")


def mask_values(text: str, *variable_sets: Mapping[str, str]) -> str:
    """Replaces each variable's value in `text` with ${NAME}."""
    placeholders = {}
    for variables in variable_sets:
        for name, value in variables.items():
            for spelling in _spellings_in_logs(value):
                placeholders[spelling] = "${" + name + "}"
    if not placeholders:
        return text
    # One value may contain another, so the longest is tried first.
    longest_first = sorted(placeholders, key=len, reverse=True)
    pattern = "|".join(re.escape(spelling) for spelling in longest_first)
    return re.sub(pattern, lambda match: placeholders[match[0]], text)


def _spellings_in_logs(value: str) -> list[str]:
    """A log holds a value line by line: plain, or escaped as in a Python or JSON string."""
    spellings = []
    for padded_line in value.splitlines():
        line = padded_line.strip()
        if len(line) >= MIN_MASKED_CHARS:
            spellings += [line, repr(line)[1:-1], json.dumps(line)[1:-1]]
    return spellings


def _check_name(name: str) -> None:
    if NAME_PATTERN.fullmatch(name):
        return
    # Only the start is quoted, because the rest may be a value that lacks its "=".
    valid_prefix = NAME_PATTERN.match(name)
    start = valid_prefix[0] if valid_prefix else name[:1]
    raise BadInputError(
        f"the variable that begins {start!r} has a bad name; write NAME=VALUE, "
        "with letters, digits and _ in the name"
    )


def _read_env_file(path: Path) -> dict[str, str | None]:
    from dotenv.parser import parse_stream  # `dotenv_values` would skip a bad line

    stream = io.StringIO(read_text(path, MAX_TOTAL_SIZE), newline=None)
    variables = {}
    for binding in parse_stream(stream):
        has_bad_name = binding.key and not NAME_PATTERN.fullmatch(binding.key)
        if binding.error or has_bad_name:
            # dotenv counts the blank lines above a binding as part of it.
            text = binding.original.string
            leading_space = text.removesuffix(text.lstrip())
            line = binding.original.line + leading_space.count("\n")
            raise BadInputError(f"{path}:{line}: this is not NAME=VALUE")
        if binding.key:
            variables[binding.key] = binding.value
    return variables
