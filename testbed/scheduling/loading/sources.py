"""Finds a policy's code: in this package, a user's file, or another package's entry point."""

import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from testbed.scheduling import policies
from testbed.scheduling.core.policy import Policy
from testbed.scheduling.loading.guard import guarded
from testbed.scheduling.loading.user_files import read_code, read_helpers, run_file, run_user_code
from testbed.util.errors import BadInputError, did_you_mean

ENTRY_POINT_GROUP = "testbed.policies"
FACTORY_IN_FILE = "policy"
# A zero byte, or a surrogate that stands for no byte.
NEVER_IN_A_PATH = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")

# A policy whose name is a Python keyword needs another name for its module.
POLICY_NAME_BY_MODULE = {"aws_lambda": "lambda"}

T = TypeVar("T")
Factory = Callable[..., Policy]


def _find_built_in_policies() -> dict[str, Factory]:
    """Each module or package defines a factory of its own name: `ch_p2c.py` is `ch-p2c`."""
    factories = {}
    for found in pkgutil.iter_modules(policies.__path__):
        if found.name != "parts":
            module = import_module(f"{policies.__name__}.{found.name}")
            name = POLICY_NAME_BY_MODULE.get(found.name, found.name.replace("_", "-"))
            factories[name] = getattr(module, found.name)
    return dict(sorted(factories.items()))


BUILT_IN_POLICIES = _find_built_in_policies()
# A label may use an alias for the parameter that it maps to. Aliases are not listed.
PARAMETER_ALIASES = {BUILT_IN_POLICIES["adaptive"]: {"patience": "eviction_penalty"}}


@dataclass(frozen=True)
class PolicySource:
    """The function that makes a policy, and the code from which the policy's digest is taken."""

    factory: Factory
    code: bytes  # the file that defines the factory, or the whole of a package
    helpers: dict[str, bytes] = field(default_factory=dict)  # the files that a user's file imports

    @property
    def aliases(self) -> dict[str, str]:
        return PARAMETER_ALIASES.get(self.factory, {}) if self._is_built_in else {}

    def parameters(self) -> dict[str, inspect.Parameter]:
        # Evaluating a user's annotations runs their code.
        signature = self._run(lambda: inspect.signature(self.factory, eval_str=True))
        keyword_kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        return {
            name: parameter
            for name, parameter in signature.parameters.items()
            if parameter.kind in keyword_kinds and name not in self.aliases
        }

    def has_parameter(self, name: str) -> bool:
        return name in self.parameters() or name in self.aliases

    def make(self, arguments: dict[str, Any]) -> Policy:
        def build() -> Policy:
            policy = self.factory(**arguments)
            if not isinstance(policy, Policy):
                raise TypeError(f"it must return a Policy, not {policy!r:.100}")
            return policy if self._is_built_in else guarded(policy, self.factory)

        return self._run(build)

    @property
    def _is_built_in(self) -> bool:
        return self.factory in BUILT_IN_POLICIES.values()

    def _run(self, work: Callable[[], T]) -> T:
        if not self._is_built_in:
            return run_user_code(work, self.factory)
        try:
            return work()
        except ImportError as error:  # The policy needs an optional library.
            raise BadInputError(str(error)) from None


def is_file(name: str) -> bool:
    return name.endswith(".py")


def path_of(name: str) -> Path:
    if NEVER_IN_A_PATH.search(name):
        raise BadInputError(f"{name!r} has a character that no file's name can have")
    # Unlike the method of `Path`, this leaves a `~` alone if no such user exists.
    return Path(os.path.expanduser(name))  # noqa: PTH111


def policy_names() -> list[str]:
    installed = entry_points(group=ENTRY_POINT_GROUP).names
    return [*BUILT_IN_POLICIES, *sorted(installed - BUILT_IN_POLICIES.keys())]


def find_source(name: str) -> PolicySource:
    if is_file(name):
        return _from_file(path_of(name))
    if name in BUILT_IN_POLICIES:
        factory = BUILT_IN_POLICIES[name]
        module = import_module(f"{policies.__name__}.{factory.__name__}")
        return PolicySource(factory, b"".join(file.read_bytes() for file in _source_files(module)))
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name in installed.names:
        return run_user_code(partial(_from_entry_point, installed[name]))
    # The user may have left `.py` off a file's name.
    files_here = [file.name for file in Path().glob("*.py") if file.stem == name]
    raise BadInputError(did_you_mean("policy", name, [*policy_names(), *files_here]))


def _from_file(path: Path) -> PolicySource:
    code = read_code(path)
    helpers = read_helpers(path, code)
    module = run_file(path, code, helpers)
    factory = getattr(module, FACTORY_IN_FILE, None)
    if not callable(factory):
        raise BadInputError(f"{path} needs `def {FACTORY_IN_FILE}():`, which returns a Policy")
    return PolicySource(factory, code, helpers)


def _from_entry_point(entry_point: EntryPoint) -> PolicySource:
    factory = entry_point.load()
    top_level_name, _, _ = entry_point.module.partition(".")
    files = _source_files(sys.modules[top_level_name])
    return PolicySource(factory, b"".join(file.read_bytes() for file in files))


def _source_files(module: ModuleType) -> list[Path]:
    """Every Python file of a package, or the one file of a plain module."""
    files = []
    for folder in getattr(module, "__path__", []):
        files += sorted(Path(folder).rglob("*.py"))
    return files or [Path(inspect.getfile(module))]
