"""A testbed on this machine: a supervisor process, which starts the scheduler and invokers."""

import shutil
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from testbed.api.client import Client
from testbed.functions.package import Package
from testbed.invoker.engines import EngineError, EngineSetup, engine_class
from testbed.invoker.settings import InvokerSettings, MachineSettings
from testbed.local.ports import ANY_FREE_PORT, listen, listen_for_api, listen_for_gateway, port_of
from testbed.local.processes import find_processes, is_testbed_running, stop_processes
from testbed.platforms.emulation import Emulation
from testbed.pool.settings import PoolSettings
from testbed.scheduler.settings import SchedulerSettings, retry_delay_from_environment
from testbed.scheduler.store import FunctionStore
from testbed.scheduling.placement.config import PlacementConfig
from testbed.supervisor.settings import ServerProcess, SupervisorSettings
from testbed.system.child_process import DAEMON_MODULES, SUPERVISOR_MODULE, ChildProcess
from testbed.system.home import Home, RunningTestbed
from testbed.system.scratch import scratch_folder
from testbed.util.constants import (
    DEFAULT_SEED,
    LOOPBACK,
    MAX_LOCAL_INVOKERS,
    EngineKind,
)
from testbed.util.errors import BadInputError, UnavailableError
from testbed.workload.schema import ClusterEntry

START_TIMEOUT_S = 60.0
START_TIMEOUT_PER_INVOKER_S = 1.0
ENGINE_TIMEOUT_S = 60.0
POLL_INTERVAL_S = 0.02


@dataclass(frozen=True)
class TestbedConfig:
    """Everything that is needed to start a testbed."""

    __test__ = False  # pytest would collect it by its name.

    cluster: ClusterEntry
    policy: str
    engine: EngineSetup
    seed: int = DEFAULT_SEED
    port: int | None = ANY_FREE_PORT  # None for the default port, or any other if that is taken
    gateway_port: int | None = None  # None for the port after the API's, or any other
    dies_with_parent: bool = True  # False lets the testbed outlive the command that starts it.
    # These are deployed before the scheduler starts, so that its first stem cells suit them.
    functions: Sequence[Package] = ()
    placement_config: PlacementConfig = field(default_factory=PlacementConfig)
    emulation: Emulation | None = None
    holds_timers: bool = False  # Timers run only when `Client.start_timers` says, as a run needs.
    retry_delay_s: float | None = None  # of Lambda's events; None leaves it to the environment

    @property
    def has_pool(self) -> bool:
        return self.emulation is not None and self.engine.info.kind == EngineKind.DOCKER


class LocalTestbed:
    """A handle on the testbed of one home.

    All lasting state is in the home, so one command can stop what another command started.
    """

    def __init__(self, home: Home) -> None:
        self.home = home
        self._supervisor: ChildProcess | None = None  # set only if this object started it
        self._lock = FileLock(home.lock)

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[None]:
        """Keeps two commands from starting or stopping the same testbed at once."""
        self.home.create()
        with self._lock.acquire(blocking=wait):
            yield

    def is_up(self) -> bool:
        return is_testbed_running(self.home)

    def start(self, config: TestbedConfig) -> None:
        """Returns once every invoker can serve. A failed start leaves nothing running."""
        invoker_count = len(config.cluster.all_invokers())
        if invoker_count > MAX_LOCAL_INVOKERS:
            raise BadInputError(f"one machine can run at most {MAX_LOCAL_INVOKERS} invokers")
        with self.locked():
            self.stop(keeps_state=True)  # An earlier testbed may have been killed.
            try:
                self._prepare_home(config)
                self._spawn_supervisor(config)
                self._wait_until_ready(invoker_count)
            except BaseException:
                self.stop(keeps_state=True)
                raise

    def stop(self, engine_timeout_s: float = ENGINE_TIMEOUT_S, keeps_state: bool = False) -> None:
        """Stops the processes and removes the containers. It is safe to call at any time.

        With `keeps_state`, the next start takes over this testbed's async calls, cordons and ids.
        """
        with self.locked():
            running = self.home.running()
            testbed_id = self.home.testbed_id()
            for module in DAEMON_MODULES:
                stop_processes(find_processes(module, testbed_id))
            if self._supervisor is not None:
                self._supervisor.kill()  # A process that has only just forked cannot be found.
                self._supervisor = None
            if not keeps_state:
                shutil.rmtree(self.home.state, ignore_errors=True)
            if running is not None:
                engine = msgspec.json.decode(running.engine, type=EngineSetup)
                _remove_containers(replace(engine, timeout_s=engine_timeout_s), testbed_id)
            self.home.mark_stopped()

    def client(self) -> Client:
        running = self.home.running()
        assert running is not None
        return Client(running.url, self.home.token())

    def wait(self) -> int:
        """Waits for the testbed that this object started, and returns its exit code."""
        assert self._supervisor is not None
        return self._supervisor.process.wait()

    def exit_reason(self) -> str | None:
        """How the testbed that this object started has ended, or None if it has not."""
        supervisor = self._supervisor
        if supervisor is None:
            return None
        own_reason = supervisor.exit_reason()
        exit_code = supervisor.process.returncode
        if exit_code == 0:
            return "the testbed was stopped"
        if exit_code is not None and exit_code > 0:  # It has said which child failed, and why.
            return supervisor.last_line() or own_reason
        return own_reason

    def _prepare_home(self, config: TestbedConfig) -> None:
        for old_log in self.home.logs.glob("*.log"):
            old_log.unlink()
        for package in config.functions:
            FunctionStore(self.home.functions, is_durable=False).save(package)

    def _spawn_supervisor(self, config: TestbedConfig) -> None:
        testbed_id = self.home.testbed_id()
        token = self.home.new_token()
        # The sockets are bound here, so that invokers can connect while the scheduler starts.
        with ExitStack() as sockets:
            http_socket = sockets.enter_context(listen_for_api(config.port))
            http_port = port_of(http_socket)
            api_port = http_port if config.port is None else config.port
            gateway_socket = listen_for_gateway(config.gateway_port, api_port, LOOPBACK)
            sockets.enter_context(gateway_socket)
            link_socket = sockets.enter_context(listen(ANY_FREE_PORT))
            pool_socket = sockets.enter_context(listen(ANY_FREE_PORT)) if config.has_pool else None
            scheduler = SchedulerSettings(
                testbed_id=testbed_id,
                token=token,
                link_port=port_of(link_socket),
                gateway_port=port_of(gateway_socket),
                http_fd=http_socket.fileno(),
                gateway_fd=gateway_socket.fileno(),
                link_fd=link_socket.fileno(),
                functions_folder=str(self.home.functions),
                state_folder=str(self.home.state),
                policy=config.policy,
                seed=config.seed,
                limits=config.cluster.limits(),
                launch_limit=config.cluster.launch_limit,
                placement_config=config.placement_config,
                local_invokers=[invoker.name for invoker in config.cluster.all_invokers()],
                emulation=config.emulation,
                pool_port=port_of(pool_socket) if pool_socket else None,
                holds_timers=config.holds_timers,
                retry_delay_s=config.retry_delay_s or retry_delay_from_environment(),
            )
            pool = _pool_process(config, scheduler, pool_socket) if pool_socket else None
            settings = SupervisorSettings(
                testbed_id=testbed_id,
                scheduler=scheduler.as_process(),
                invokers=_encode_invoker_settings(config, scheduler),
                pool=pool,
                logs_folder=str(self.home.logs),
                dies_with_parent=config.dies_with_parent,
            )
            socket_fds = settings.scheduler.listening_fds + (pool.listening_fds if pool else [])
            self._supervisor = ChildProcess(
                SUPERVISOR_MODULE, testbed_id, settings, settings.log_of("supervisor"), socket_fds
            )
        running = RunningTestbed(
            format=1,
            url=f"http://{LOOPBACK}:{http_port}",
            pid=self._supervisor.process.pid,
            engine=_to_raw_json(config.engine),
        )
        self.home.mark_running(running)

    def _wait_until_ready(self, invoker_count: int) -> None:
        timeout_s = START_TIMEOUT_S + START_TIMEOUT_PER_INVOKER_S * invoker_count
        deadline = time.monotonic() + timeout_s
        with self.client() as client:
            while time.monotonic() < deadline:
                exit_reason = self.exit_reason()
                if exit_reason:
                    raise UnavailableError(f"the testbed did not start: {exit_reason}")
                with suppress(UnavailableError):
                    if len(client.status(timeout_s=1).ready_invokers) == invoker_count:
                        return
                time.sleep(POLL_INTERVAL_S)
        raise UnavailableError(f"the testbed did not start in time; see {self.home.logs}")


@contextmanager
def private_testbed(config: TestbedConfig) -> Iterator[LocalTestbed]:
    """Runs a testbed in a temporary home, and removes both afterwards."""
    with scratch_folder() as folder:
        testbed = LocalTestbed(Home(folder))
        testbed.start(config)
        try:
            yield testbed
        finally:
            testbed.stop()


def _encode_invoker_settings(
    config: TestbedConfig, scheduler: SchedulerSettings
) -> dict[str, msgspec.Raw]:
    encoded = {}
    for invoker in config.cluster.all_invokers():
        settings = InvokerSettings(
            testbed_id=scheduler.testbed_id,
            token=scheduler.token,
            scheduler=(LOOPBACK, scheduler.link_port),
            name=invoker.name,
            memory=int(invoker.memory),
            engine=_engine_with_timeout(config),
            attributes=invoker.attributes(),
            dies_with_parent=True,
            emulated=_machine_settings(config, invoker.name, scheduler.pool_port),
        )
        encoded[invoker.name] = _to_raw_json(settings)
    return encoded


def _machine_settings(
    config: TestbedConfig, invoker: str, pool_port: int | None
) -> MachineSettings | None:
    emulation = config.emulation
    if emulation is None:
        return None
    return MachineSettings(emulation.costs, emulation.machines[invoker], config.seed, pool_port)


def _pool_process(
    config: TestbedConfig, scheduler: SchedulerSettings, listening: socket.socket
) -> ServerProcess:
    engine = _engine_with_timeout(config)
    settings = PoolSettings(scheduler.testbed_id, scheduler.token, listening.fileno(), engine)
    return ServerProcess(_to_raw_json(settings), [listening.fileno()])


def _engine_with_timeout(config: TestbedConfig) -> EngineSetup:
    return replace(config.engine, timeout_s=config.cluster.limits().launch_timeout_s)


def _to_raw_json(document: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(document))


def _remove_containers(setup: EngineSetup, testbed_id: str) -> None:
    try:
        engine = engine_class(setup.info.kind)(setup, testbed_id)
        engine.remove_orphans()
    except EngineError as error:
        raise UnavailableError(
            f"the testbed has stopped, but {setup.info.endpoint} could not be cleared of its "
            f"containers ({error}); run `testbed down` when it answers"
        ) from None
