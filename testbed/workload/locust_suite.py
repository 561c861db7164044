"""A user's own locustfiles, which take the place of a workload's `load`.

Importing Locust would monkey-patch this process, so a child process inspects the locustfiles.
"""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec import Struct

from testbed.system.home import NO_JOIN_TOKEN
from testbed.system.scratch import scratch_folder
from testbed.util.errors import BadInputError
from testbed.util.files import missing_file_hint, read_bytes
from testbed.util.quantities import Size
from testbed.workload.schema import LocustEntry

INSPECTOR_MODULE = "testbed.loadgen.in_locust.inspect_locustfile"
INFO_FILE = "locustfile-info.json"  # where the inspector writes a `LocustfileInfo`
INSPECTION_TIMEOUT_S = 60
MAX_LENGTH_S = 24 * 3600
MAX_COMMAS_IN_PATH = 16
UNUSED_URL = "http://127.0.0.1:0"  # the inspector starts no user, so it needs no real host
MAX_MODULE_SIZE = Size.parse("16Mi")

# Our code inside Locust's process prints this before the reason why it stops that process.
FATAL_PREFIX = "testbed gives up: "
PYTHON_WARNING = re.compile(r"^.*:\d+: \w*Warning: .*\n(  .*\n?)?", re.MULTILINE)  # and its source
LOG_LINE_PREFIX = re.compile(r"^\[[^]]*\] \S+/[A-Z]+/\S+: ")


class LocustfileInfo(Struct):
    """What a suite would do. The inspector finds this out without starting any user."""

    problem: str | None = None  # why the suite cannot be run
    length_s: float = MAX_LENGTH_S  # the longest that its test can last
    expected_length_s: float | None = None  # a load shape may act otherwise in a real test
    stop_timeout_s: float = 0.0
    must_be_stopped: bool = False  # Locust ignores --run-time under a load shape
    honours_user_count: bool = True  # a load shape usually ignores --users
    options: dict[str, float | None] = {}  # the Locust options that decide the load
    ignored_options: list[str] = []  # those that were given, and can have no effect
    locustfiles: list[str] = []
    modules: list[str] = []  # the files that the locustfiles import from their own folders


@dataclass(frozen=True)
class LocustSuite:
    """A workload's `locust` section, and the absolute paths that its `file` names."""

    paths: list[Path]
    entry: LocustEntry

    @classmethod
    def from_entry(cls, entry: LocustEntry, folder: Path) -> Self:
        paths = split_paths(entry.file, folder)
        for path in paths:
            if {"http:", "https:"} & set(path.parts):
                raise BadInputError("a locustfile cannot be a URL; download it, and give its path")
            if not _exists(path):
                raise BadInputError(f"there is no {path}{missing_file_hint(path)}")
        return cls(paths, entry)

    def popen_arguments(self, module: str, scratch: Path, url: str) -> dict[str, Any]:
        """Return the `Popen` arguments that run this suite under a module of `loadgen.in_locust`.

        The suite keeps the user's folder and environment, where its data and settings are.
        """
        paths = json.dumps([str(path) for path in self.paths])
        command = [sys.executable, "-Pu", "-m", module, str(scratch), paths, *self.entry.args]
        if self.entry.users:
            # Locust takes the later of two options, and prefers them to its files and variables.
            command += ["--users", str(self.entry.users)]
        # A join token in the user's environment may be for another testbed than the run's.
        variables = NO_JOIN_TOKEN | {"TESTBED_URL": url}
        return {"args": command, "env": os.environ | variables}

    @cached_property
    def info(self) -> LocustfileInfo:
        """Inspect the suite, and refuse it if it does not load or would never end."""
        info = self._run_inspector()
        name = self.paths[0].name
        if info.problem:
            raise BadInputError(f"cannot run {name}: {info.problem}")
        if self.entry.users and not info.honours_user_count:
            raise BadInputError(f"{name} has a load shape, which ignores `locust.users`")
        return info

    @cached_property
    def sources(self) -> dict[Path, bytes]:
        """The contents of the locustfiles, and of the local modules that they import."""
        names = sorted({*self.info.locustfiles, *self.info.modules})
        return {Path(name): read_bytes(Path(name), MAX_MODULE_SIZE) for name in names}

    def copy_files(self, folder: str) -> tuple[str, dict[str, bytes]]:
        """Return the `locust.file` of a copy in `folder`, and that copy's files by path."""
        root = os.path.commonpath([path.parent for path in self.sources])

        def path_in_copy(path: Path) -> str:
            return f"{folder}/{path.relative_to(root)}"

        files = {path_in_copy(path): content for path, content in self.sources.items()}
        # Options may come from a configuration file or a variable. Saving them puts them in the
        # digest, so that a baseline with other options is not taken for the same workload.
        files[f"{folder}/options.json"] = msgspec.json.encode(self.info.options)
        locustfiles = [path_in_copy(Path(name)) for name in self.info.locustfiles]
        return ",".join(locustfiles), files

    def _run_inspector(self) -> LocustfileInfo:
        with scratch_folder() as scratch:
            # A process that the suite starts would hold a pipe open, so the output goes to a file.
            log = scratch / "locust.log"
            with log.open("wb") as log_file:
                inspector = subprocess.Popen(
                    **self.popen_arguments(INSPECTOR_MODULE, scratch, UNUSED_URL),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=log_file,
                    start_new_session=True,
                )
            try:
                inspector.wait(INSPECTION_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                problem = f"it was still loading after {INSPECTION_TIMEOUT_S} s"
                return LocustfileInfo(problem=problem)
            finally:
                kill_process_group(inspector)
            info_file = scratch / INFO_FILE
            if info_file.exists():
                return msgspec.json.decode(info_file.read_bytes(), type=LocustfileInfo)
            return LocustfileInfo(problem=why_locust_stopped(log.read_text(errors="replace")))


def kill_process_group(leader: subprocess.Popen[bytes]) -> None:
    """Kill Locust, with its workers and any process that a suite has started."""
    # For a group that has already exited, macOS raises PermissionError.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, signal.SIGKILL)
    leader.communicate()


def split_paths(text: str, folder: Path) -> list[Path]:
    """Split a list of paths at its commas, except those that are part of an existing path."""
    pieces = text.split(",")
    paths = []
    while pieces:
        most_pieces = min(len(pieces), MAX_COMMAS_IN_PATH + 1)
        names = [",".join(pieces[:count]).strip() for count in range(1, most_pieces + 1)]
        existing = [name for name in names if _exists(folder / name)]
        # If nothing exists, the error should name the file that was meant.
        python_files = (name for name in names if name.endswith(".py"))
        name = existing[-1] if existing else next(python_files, names[-1])
        path = folder / name
        paths.append(path.parent.resolve() / path.name)  # as in Locust, a link keeps its folder
        del pieces[: name.count(",") + 1]
    return paths


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 - `Path.exists` raises if the name is too long


def why_locust_stopped(output: str) -> str:
    """Pick the cause out of Locust's output: our own reason, a traceback, or the last lines."""
    _, _, reason = output.partition(FATAL_PREFIX)
    if reason:
        return reason.splitlines()[0]
    _, frame_marker, last_frame = output.strip().rpartition('\n  File "')
    if frame_marker:
        return _summarise_frame(last_frame)
    lines = PYTHON_WARNING.sub("", output).strip().splitlines()
    messages = [LOG_LINE_PREFIX.sub("", line) for line in lines if "/INFO/" not in line]
    return " ".join(messages[-2:]) or "Locust ended without starting a test"


def _summarise_frame(frame: str) -> str:
    """Shorten a traceback's last frame, and the exception below it, to `path:line: exception`."""
    location, *later_lines = frame.splitlines()  # such as: suite.py", line 9, in <module>
    path, _, after_path = location.partition('", line ')
    line_number, _, _ = after_path.partition(",")
    unindented_lines = (line for line in later_lines if not line.startswith(" "))
    exception = next(unindented_lines, "")
    return f"{path}:{line_number}: {exception}"
