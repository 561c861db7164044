"""The engine that runs each sandbox as a child process, with no isolation or memory limit."""

import asyncio
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from testbed.api.status import EngineInfo
from testbed.functions.package import Package
from testbed.functions.recipe import REQUIREMENTS_FILE, Recipe
from testbed.functions.runtimes import PYTHON, runtimes
from testbed.invoker.engines import EngineError, EngineSetup, ExitStatus, SandboxListener
from testbed.invoker.images.host import HostProgram, find_on_host, program_for
from testbed.invoker.images.pip import MAKE_VENV, install_on_host
from testbed.invoker.images.relay_layer import INTERPRETER_ARGUMENTS, RELAY_SOURCE
from testbed.invoker.images.shared_cache import build_lock, cache_folder, short_digest
from testbed.system.command_lines import processes_matching
from testbed.util.errors import BadInputError, UnavailableError


class ProcessEngine:
    """An engine whose "image" is a folder of programs, and the command line that starts a runtime.

    Each sandbox has a temporary folder for its code, named testbed-ID-CONTAINER@INVOKER@RANDOM.
    That name plays the part of Docker's labels: leftover runtimes are found by it.
    """

    def __init__(self, setup: EngineSetup, testbed_id: str, invoker: str = "") -> None:
        self._folder_prefix = f"testbed-{testbed_id}-"
        self._invoker = invoker

    @staticmethod
    def prepare(announce: Callable[[str], None]) -> EngineSetup:
        info = EngineInfo(
            kind="process",
            id=platform.node(),
            endpoint="localhost",
            version=platform.python_version(),
            cores=psutil.cpu_count() or 1,
            memory=psutil.virtual_memory().total,
        )
        return EngineSetup(info, ProcessEngine.build(Recipe(), announce))

    @staticmethod
    def build(recipe: Recipe, announce: Callable[[str], None]) -> str:
        if recipe.base:
            raise BadInputError(f"the process engine cannot run the image {recipe.base}")
        runtime = runtimes()[recipe.runtime]
        host = find_on_host(recipe)
        if host is None:
            raise UnavailableError(f"{program_for(recipe)} is not on the path of `testbed up`")
        program = host.program
        if runtime.name == PYTHON:  # Even an empty environment hides testbed's own packages.
            program = str(_ensure_venv(recipe, host, announce) / "bin/python")
        if recipe.has_relay:
            command = [sys.executable, *INTERPRETER_ARGUMENTS, str(RELAY_SOURCE)]
        else:
            command = [program, *runtime.arguments, str(runtime.folder / runtime.source)]
        programs_folder = str(Path(program).parent)
        return shlex.join([programs_folder, *command])

    async def image_size(self, image: str) -> int:
        return 0

    def sandbox(self, name: str, package: Package, listener: SandboxListener) -> "ProcessSandbox":
        return ProcessSandbox(f"{self._folder_prefix}{name}@{self._invoker}@", listener)

    async def remove_leftovers(self) -> None:
        folders = self._code_folders()
        _remove_runtimes([folder for folder in folders if _belongs_to(folder, self._invoker)])

    def remove_orphans(self, list_live_invokers: Callable[[], Collection[str]] = tuple) -> None:
        folders = self._code_folders()
        live_invokers = list_live_invokers()
        orphans = []
        for folder in folders:
            if not any(_belongs_to(folder, invoker) for invoker in live_invokers):
                orphans.append(folder)
        _remove_runtimes(orphans)

    def _code_folders(self) -> list[Path]:
        return list(Path(tempfile.gettempdir()).glob(f"{self._folder_prefix}*"))


class ProcessSandbox:
    """Holds one runtime's process, its code folder, and the pipes to its standard streams."""

    is_isolated = False

    def __init__(self, folder_prefix: str, listener: SandboxListener) -> None:
        self.id = ""
        self._folder_prefix = folder_prefix
        self._listener = listener
        self._folder: str | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._input: asyncio.WriteTransport | None = None
        self._outputs: list[asyncio.ReadTransport] = []

    async def start(self, image: str) -> None:
        programs_folder, *command = shlex.split(image)
        stdout_reader = _PipeReader(self._listener.stdout_received, self._listener.closed)
        stderr_reader = _PipeReader(self._listener.stderr_received)
        try:
            self._folder = tempfile.mkdtemp(prefix=self._folder_prefix)
            with ExitStack() as child_ends:  # They are closed here once the child has its copies.
                stdin = await self._open_input_pipe(child_ends)
                stdout = await self._open_output_pipe(child_ends, stdout_reader)
                stderr = await self._open_output_pipe(child_ends, stderr_reader)
                self._process = subprocess.Popen(
                    [*command, self._folder],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    env=_environment_for(programs_folder),
                    process_group=0,
                )
        except OSError as error:
            raise EngineError(error) from None
        self.id = str(self._process.pid)

    def write(self, data: bytes) -> None:
        assert self._input is not None
        if not self._input.is_closing():
            self._input.write(data)

    async def limit_memory(self, memory: int) -> None:
        """A process has no limit to change."""

    async def pause(self) -> None:
        self._send_signal(signal.SIGSTOP)

    async def resume(self) -> None:
        self._send_signal(signal.SIGCONT)

    async def kill(self) -> None:
        self._send_signal(signal.SIGKILL)

    async def wait(self) -> ExitStatus:
        if self._process is None:
            raise EngineError("the process never started")
        code = await asyncio.to_thread(self._process.wait)
        return ExitStatus(code, out_of_memory=False)

    async def remove(self) -> None:
        if self._process is not None:
            self._send_signal(signal.SIGKILL)
            await self.wait()
        if self._input is not None:
            self._input.close()
        for output in self._outputs:
            output.close()
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _send_signal(self, signal_number: signal.Signals) -> None:
        # Once a process has been waited for, its pid may belong to another.
        if self._process is not None and self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal_number)

    # The streams are pipes, as in a container, because a runtime may reopen them through /dev/fd.
    # That fails on the sockets that uvloop would give a subprocess.

    async def _open_input_pipe(self, child_ends: ExitStack) -> int:
        """Return the child's end of a new pipe."""
        child_end, our_end = os.pipe()
        child_ends.callback(os.close, child_end)
        pipe = os.fdopen(our_end, "wb", buffering=0)
        self._input, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, pipe)
        return child_end

    async def _open_output_pipe(self, child_ends: ExitStack, reader: "_PipeReader") -> int:
        """Return the child's end of a new pipe."""
        our_end, child_end = os.pipe()
        child_ends.callback(os.close, child_end)
        pipe = os.fdopen(our_end, "rb", buffering=0)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: reader, pipe)
        self._outputs.append(transport)
        return child_end


class _PipeReader(asyncio.Protocol):
    def __init__(
        self, on_data: Callable[[bytes], None], on_close: Callable[[], None] = lambda: None
    ) -> None:
        self._on_data = on_data
        self._on_close = on_close

    def data_received(self, data: bytes) -> None:
        self._on_data(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._on_close()


def _environment_for(programs_folder: str) -> dict[str, str]:
    """Put the interpreter's folder first on the path, as activating a virtual environment does."""
    return {"PATH": os.pathsep.join([programs_folder, *os.get_exec_path()])}


def _belongs_to(code_folder: Path, invoker: str) -> bool:
    return f"@{invoker}@" in code_folder.name


def _remove_runtimes(code_folders: list[Path]) -> None:
    """Kill the runtimes that use these folders, and delete the folders."""
    if not code_folders:
        return
    # A runtime's command line ends with its source file and its code folder.
    sources = [str(runtime.folder / runtime.source) for runtime in runtimes().values()]
    sources.append(str(RELAY_SOURCE))
    endings = [[source, str(folder)] for source in sources for folder in code_folders]
    for process in processes_matching(lambda line: line[-2:] in endings):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    for folder in code_folders:
        shutil.rmtree(folder, ignore_errors=True)


def _ensure_venv(recipe: Recipe, host: HostProgram, announce: Callable[[str], None]) -> Path:
    """Return a recipe's cached virtual environment, after making it if need be."""
    inputs = f"{recipe.key} {host.title} {host.program}".encode()
    venv = cache_folder().resolve() / short_digest(inputs, MAKE_VENV.read_bytes())
    # Its scripts hold its path, so it is made in place, and marked when it is whole.
    marker = venv / "complete"
    with build_lock(recipe):
        if not marker.exists():
            if recipe.requirements:
                announce(f"Installing {REQUIREMENTS_FILE}")
            shutil.rmtree(venv, ignore_errors=True)
            try:
                install_on_host(host.program, recipe.requirements, venv)
            except BadInputError:
                shutil.rmtree(venv, ignore_errors=True)
                raise
            marker.touch()
    return venv
