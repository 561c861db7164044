"""A scheduler that opens no socket and starts no process."""

import asyncio

from msgspec.structs import replace

from testbed.api.link import messages
from testbed.api.link.liveness import TICK_S
from testbed.api.status import EngineInfo, HostConditions
from testbed.functions.package import Package
from testbed.scheduler import service
from testbed.scheduler.faults import LiveFaults
from testbed.scheduler.links import InvokerLink
from testbed.scheduler.recovery.rejoining import Recovery
from testbed.scheduler.settings import SchedulerSettings
from testbed.scheduler.tunnels import CallsFromFunctions
from testbed.scheduling.core.specs import Limits
from tests.support.fake_link import FakePeer
from tests.support.virtual_time import settle

TOKEN = "the-token"
NAME = "invoker-0"


def scheduler_settings():
    return SchedulerSettings(
        testbed_id="id",
        token=TOKEN,
        link_port=0,
        gateway_port=8641,
        http_fd=-1,
        gateway_fd=-1,
        link_fd=-1,
        functions_folder="",
        state_folder="",
        policy="cas",
        seed=0,
        limits=Limits(),
        launch_limit=None,
    )


def hello(token=TOKEN):
    engine = EngineInfo("fake", "engine", "nowhere", "1", cores=1, memory=2**30)
    return messages.Hello(token, NAME, 1, 2**30, engine, HostConditions(0, 2**40, 2**40, 1))


class FakeSupervisorLink:
    def __init__(self):
        self.received = []

    def send(self, message):
        self.received.append(message)


class SchedulerUnderTest:
    """Holds a real scheduler and core with one function, wired as the server wires them."""

    def __init__(self, **changes):
        settings = replace(scheduler_settings(), **changes)
        self.scheduler = service.Scheduler(settings)
        self.scheduler.deploy(Package("f", {"main.py": b""}))
        self.supervisor = FakeSupervisorLink()
        self.faults = LiveFaults(self.scheduler, self.supervisor)
        self.recovery = Recovery(self.scheduler, self.faults, hook_factories={})
        self.calls = CallsFromFunctions(self.scheduler.core.cluster, api=None, gateway=None)
        self.open_links = set()

    @property
    def ready_invokers(self):
        return list(self.scheduler.core.cluster.invokers)

    def new_link(self):
        return InvokerLink(self.scheduler, self.faults, self.recovery, self.calls, self.open_links)

    def connect(self):
        return FakePeer(self.new_link())

    def join(self):
        invoker = self.connect()
        invoker.send(hello())
        return invoker

    def tick_for(self, seconds):
        for _ in range(round(seconds / TICK_S)):
            for link in list(self.open_links):
                link.tick()

    async def start_call(self):
        call = asyncio.create_task(self.scheduler.invoke("f", b"{}"))
        await settle()
        return call
