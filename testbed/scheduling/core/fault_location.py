"""Finds the line of a policy that went wrong."""

import inspect
import sys
from collections.abc import Callable
from traceback import walk_tb
from types import FrameType

from testbed.scheduling.core.errors import IllegalDecisionError

# The module of a user's file. Each file that it imports from beside it is named as a submodule.
USER_MODULE = "_policy_file"


def describe_fault(error: BaseException, part: Callable[..., object] | None = None) -> str:
    """`FILE:LINE: what happened`. If no line of the policy raised it, the line is `part`'s def."""
    raised_at = _raised_at(error)
    if isinstance(error, SyntaxError) and error.lineno and raised_at is None:
        return f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}"
    location = raised_at or _defined_at(part)
    kind = "" if isinstance(error, IllegalDecisionError) else type(error).__name__
    return ": ".join(text for text in (location, kind, str(error)) if text)


def _raised_at(error: BaseException) -> str | None:
    """The last line that ran in the policy's own files, rather than in a library that it called."""
    policy_file = None
    location = None
    for frame, line in walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if not _is_users_code(frame):
            continue
        if policy_file is None:
            policy_file = file
        if file == policy_file or _package_of(frame) == USER_MODULE:
            location = f"{file}:{line}"
    return location


def _package_of(frame: FrameType) -> str:
    module: str = frame.f_globals.get("__name__", "")
    return module.partition(".")[0]


def _is_users_code(frame: FrameType) -> bool:
    package = _package_of(frame)
    return package != "testbed" and package not in sys.stdlib_module_names


def _defined_at(part: Callable[..., object] | None) -> str | None:
    if part is None:
        return None
    part = inspect.unwrap(part)
    # A part may be a function, a `functools.partial` or a callable object.
    for function in (part, getattr(part, "func", None), type(part).__call__):
        code = getattr(function, "__code__", None)
        if code:
            return f"{code.co_filename}:{code.co_firstlineno}"
    return None
