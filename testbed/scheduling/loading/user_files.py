"""Runs a user's Python file, with the files beside it that it imports.

Those *helpers* are found by reading `import` statements, and are all read before any code runs. So
a digest or a saved run holds the very code that ran, even if a function imports a helper later.
Each load has modules of its own and leaves `sys.path` alone, so two policies' helpers never meet.
"""

import ast
import builtins
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from testbed.scheduling.core.fault_location import USER_MODULE, describe_fault
from testbed.scheduling.loading.watchdog import watchdog
from testbed.util.errors import BadInputError
from testbed.util.files import read_bytes
from testbed.util.quantities import Size

MAX_FILE_SIZE = Size.parse("1Mi")
MAX_HELPERS = 100
LOADING_LIMIT_S = 30.0
THE_POLICY = "the policy"
# A file that happens to have one of these names does not hide the real module.
NEVER_HELPERS = sys.stdlib_module_names | {"testbed"}

T = TypeVar("T")


def read_code(path: Path) -> bytes:
    return read_bytes(path, MAX_FILE_SIZE)


def read_helpers(path: Path, code: bytes) -> dict[str, bytes]:
    """The files beside this one that it imports, directly or through each other, by file name."""
    helpers: dict[str, bytes] = {}
    to_scan = [(path, code)]
    while to_scan:
        importer, importer_code = to_scan.pop()
        tree = run_user_code(partial(ast.parse, importer_code, importer))
        for module in filter(str.isidentifier, _imported_modules(tree)):
            helper = path.with_name(f"{module}.py")
            is_new = helper != path and helper.name not in helpers
            if is_new and module not in NEVER_HELPERS and helper.is_file():
                helpers[helper.name] = read_code(helper)
                to_scan.append((helper, helpers[helper.name]))
        if len(helpers) > MAX_HELPERS:
            raise BadInputError(
                f"{path} imports over {MAX_HELPERS} files; install them as a package"
            )
    return dict(sorted(helpers.items()))


def _imported_modules(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def run_file(
    path: Path, code: bytes, helpers: Mapping[str, bytes], what: str = THE_POLICY
) -> ModuleType:
    """Runs a user's file afresh, so that no run sees the state of another."""
    loader = _Loader(path, helpers)
    return run_user_code(partial(loader.run, USER_MODULE, path, code), what=what)


class _Loader:
    """Makes one load's modules, whose `import` statements find the helpers first."""

    def __init__(self, path: Path, helpers: Mapping[str, bytes]) -> None:
        self._path = path
        self._helpers = helpers
        self._modules: dict[str, ModuleType] = {}
        self._builtins = vars(builtins) | {"__import__": self._import}

    def run(self, name: str, path: Path, code: bytes) -> ModuleType:
        module = ModuleType(name)
        module.__file__ = str(path)
        if self._helpers:
            vars(module)["__builtins__"] = self._builtins
        sys.modules[name] = module  # `@dataclass` looks its class's module up here.
        self._modules[name] = module  # Two helpers may import each other.
        try:
            exec(compile(code, path, "exec"), vars(module))
        except BaseException:
            del self._modules[name]
            raise
        return module

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        file_name = f"{name}.py"
        if level or file_name not in self._helpers:
            return builtins.__import__(name, globals, locals, fromlist, level)
        private_name = f"{USER_MODULE}.{name}"
        if private_name in self._modules:
            return self._modules[private_name]
        return self.run(private_name, self._path.with_name(file_name), self._helpers[file_name])


def run_user_code(
    work: Callable[[], T], factory: Callable[..., object] | None = None, what: str = THE_POLICY
) -> T:
    """Limits the time that `work` takes, and turns its errors into messages that name a line."""
    try:
        with redirect_stdout(sys.stderr):  # Standard output is for results.
            return watchdog().within(LOADING_LIMIT_S, work)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise BadInputError(f"cannot load {what}: {describe_fault(error, factory)}") from None
