"""A testbed on this machine: one scheduler process, and one process for each invoker."""

import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from filelock import FileLock

from testbed.client import Client
from testbed.errors import BadInputError, UnavailableError
from testbed.experiment.processes import Child, find_process, stop_processes
from testbed.home import Home, Running
from testbed.invoker.engines import EngineError, EngineSetup, engine_class
from testbed.invoker.settings import InvokerSettings
from testbed.load.schema import ClusterEntry
from testbed.package import Package
from testbed.placement.rules import Rules
from testbed.scheduler.settings import SchedulerSettings
from testbed.scheduler.store import FunctionStore

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8640
MAX_INVOKERS = 256
START_PATIENCE_S = 60.0
SCHEDULER = "scheduler"


@dataclass(frozen=True)
class Blueprint:
    cluster: ClusterEntry
    policy: str
    engine: EngineSetup
    seed: int = 1
    port: int | None = 0  # None for the usual port, or a free one if that is taken
    dies_with_us: bool = True
    # Deployed from the start, so that the first stem cells suit them.
    functions: Sequence[Package] = ()
    rules: Rules = field(default_factory=Rules)


class LocalTestbed:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._children: list[Child] = []
        self._lock = FileLock(home.lock)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps two commands from starting or stopping the same testbed at once."""
        self.home.create()
        with self._lock:
            yield

    def is_up(self) -> bool:
        running = self.home.running()
        if running is None:
            return False
        return find_process(running.scheduler_pid, self.home.testbed_id()) is not None

    def start(self, blueprint: Blueprint) -> None:
        """Returns when every invoker can serve. If that fails, nothing is left."""
        if len(blueprint.cluster.each_invoker()) > MAX_INVOKERS:
            raise BadInputError(f"one machine can run at most {MAX_INVOKERS} invokers")
        with self.locked():
            self.stop()  # whatever a killed one left
            try:
                self._spawn(blueprint)
                self._wait_until_ready()
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        with self.locked():
            running, testbed_id = self.home.running(), self.home.testbed_id()
            pids = {child.process.pid for child in self._children}
            if running is not None:
                # The scheduler goes first, so that callers hear `shutting_down`.
                self._stop_pids([running.scheduler_pid])
                pids.update(running.invoker_pids)
            self._stop_pids(list(pids))
            while self._children:
                self._children.pop().process.communicate()
            if running is not None:
                _sweep(msgspec.json.decode(running.engine, type=EngineSetup), testbed_id)
            self.home.note_stopped()

    def client(self) -> Client:
        running = self.home.running()
        assert running is not None
        return Client(running.url, self.home.token())

    def deaths(self) -> list[str]:
        return [death for child in self._children if (death := child.death())]

    def wait(self) -> int:
        """Wait for the scheduler that this object started to end. Returns its exit code."""
        return self._children[0].process.wait()

    def _stop_pids(self, pids: list[int]) -> None:
        testbed_id = self.home.testbed_id()
        stop_processes(filter(None, (find_process(pid, testbed_id) for pid in pids)))

    def _spawn(self, blueprint: Blueprint) -> None:
        home, cluster = self.home, blueprint.cluster
        testbed_id, token = home.testbed_id(), home.new_token()
        for package in blueprint.functions:
            FunctionStore(home.functions).save(package)
        # Bound here, so that invokers can dial while the scheduler is still starting.
        with listen(blueprint.port) as http, listen(0) as link:
            url, link_address = f"http://{LOOPBACK}:{http.getsockname()[1]}", link.getsockname()
            settings = SchedulerSettings(
                testbed_id=testbed_id,
                token=token,
                link_port=link_address[1],
                http_fd=http.fileno(),
                link_fd=link.fileno(),
                functions_folder=str(home.functions),
                policy=blueprint.policy,
                seed=blueprint.seed,
                limits=cluster.limits(),
                launch_limit=cluster.launch_limit,
                dies_with_parent=blueprint.dies_with_us,
                rules=blueprint.rules,
            )
            log, sockets = home.logs / f"{SCHEDULER}.log", [http.fileno(), link.fileno()]
            self._children.append(Child("testbed.scheduler", testbed_id, settings, log, sockets))
        for entry in cluster.each_invoker():
            invoker = InvokerSettings(
                testbed_id,
                token,
                link_address,
                entry.name,
                int(entry.memory),
                blueprint.engine,
                entry.traits(),
            )
            log = home.logs / f"{entry.name}.log"
            self._children.append(Child("testbed.invoker", testbed_id, invoker, log))
        scheduler_pid, *invoker_pids = (child.process.pid for child in self._children)
        engine = msgspec.Raw(msgspec.json.encode(blueprint.engine))
        home.note_running(Running(1, url, scheduler_pid, invoker_pids, engine))

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_PATIENCE_S + len(self._children)
        with self.client() as client:
            while time.monotonic() < deadline:
                if deaths := self.deaths():
                    raise UnavailableError(f"the testbed did not start: {deaths[0]}")
                with suppress(UnavailableError):
                    if len(client.status(timeout_s=1).invokers) == len(self._children) - 1:
                        return
                time.sleep(0.02)
        raise UnavailableError(f"the testbed did not start in time; see {self.home.logs}")


@contextmanager
def private_testbed(blueprint: Blueprint) -> Iterator[LocalTestbed]:
    """An empty testbed with a home of its own, removed afterwards."""
    with TemporaryDirectory(prefix="testbed-") as folder:
        testbed = LocalTestbed(Home(Path(folder)))
        testbed.start(blueprint)
        try:
            yield testbed
        finally:
            testbed.stop()


def listen(port: int | None, address: str = LOOPBACK) -> socket.socket:
    try:
        return socket.create_server((address, USUAL_PORT if port is None else port), backlog=512)
    except OSError as error:
        if port is None:
            return listen(0, address)
        cause = str(error.strerror).partition(" (")[0]
        raise BadInputError(
            f"cannot use port {port} of {address}: {cause}; --port 0 takes a free one"
        ) from None


def _sweep(engine: EngineSetup, testbed_id: str) -> None:
    try:
        engine_class(engine.info.kind)(engine, testbed_id).sweep()
    except EngineError as error:
        raise UnavailableError(
            f"the testbed has stopped, but {engine.info.endpoint} could not be cleared of its "
            f"containers ({error}); run `testbed down` again when it answers"
        ) from None
