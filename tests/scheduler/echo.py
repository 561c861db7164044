"""A real scheduler behind its routes, with an invoker that only pretends to run containers."""

import asyncio
import json
from types import SimpleNamespace

from aiohttp import test_utils

from testbed.api.link import messages
from testbed.scheduler.access import AccessControl
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.routes import Routes
from testbed.scheduler.store import FunctionStore
from testbed.scheduling.core import commands, events
from tests.scheduler.fakes import TOKEN, SchedulerUnderTest, hello
from tests.support.fake_link import FakePeer


class EchoInvoker(FakePeer):
    """Answers each call with its payload, unless a test has set one of these attributes."""

    failure = None
    result = None
    printed = ()
    is_lost_during_calls = False
    missing_python = None  # the version whose image cannot be built
    holds_builds = False
    run_s = 0  # how long each call takes
    launch_failure = None

    def __init__(self, channel):
        self.calls = []
        super().__init__(channel)

    def write(self, data):
        super().write(data)
        for message in self.take():
            asyncio.get_running_loop().call_soon(self._answer, message)

    def _answer(self, message):
        match message:
            case messages.Build(build_id, recipe) if not self.holds_builds:
                is_missing = recipe.version == self.missing_python
                self.send(messages.BuildResult(build_id, "no registry" if is_missing else None))
            case commands.Create(container=container) if self.launch_failure:
                self.send(events.ContainerFailed(container, self.launch_failure))
            case commands.Create(container=container):
                self.send(
                    events.ContainerStarted(container, "id"), events.ContainerReady(container)
                )
            case commands.Remove(container=container):
                self.send(events.ContainerGone(container))
            case messages.Invoke(container, request, payload):
                self.calls.append(message)
                if self.is_lost_during_calls:
                    self.close()
                    return
                result = payload if self.result is None else self.result
                reply = messages.Reply(container, request, 0.0015, result, self.failure)
                lines = messages.LogLines("f", container, list(self.printed), request)
                asyncio.get_running_loop().call_later(self.run_s, self.send, reply, lines)


def join_echo_invoker(testbed):
    invoker = EchoInvoker(testbed.new_link())
    invoker.send(hello())
    return invoker


class Api:
    """Sends requests to one scheduler. `restart` replaces it with one that has the same folder."""

    def __init__(self, runner, folder):
        self.runner = runner
        self._folder = folder
        self._client = None
        self.restart()

    def restart(self, token=TOKEN, listens_on_loopback=True):
        self.close()
        self.runner.run(self._start(AccessControl(token, listens_on_loopback)))

    def close(self):
        if self._client:
            self.runner.run(self._client.close())
            self.deployments.code_work.worker.close()
            self._client = None

    def deploy(self, package):
        """As `testbed deploy` does."""
        self.runner.run(self.deployments.deploy(package))

    def __call__(self, route, body=None, **options):
        return self.runner.run(self.exchange(route, body, **options))

    async def exchange(self, route, body=None, headers=None, authorization=f"Bearer {TOKEN}"):
        method, path = route.split(" ", 1)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {"Authorization": authorization} | (headers or {})
        async with self._client.request(method, path, data=data, headers=headers) as response:
            text = await response.text()
        document = json.loads(text) if text else None
        return SimpleNamespace(
            status=response.status, headers=response.headers, text=text, json=document
        )

    async def _start(self, access):
        testbed = SchedulerUnderTest(functions_folder=str(self._folder))
        self.scheduler = testbed.scheduler
        self.scheduler.delete("f")
        self.functions = self.scheduler.packages
        store = FunctionStore(self._folder, is_durable=False)
        for package in store.load():
            self.scheduler.deploy(package)
        self.invoker = join_echo_invoker(testbed)
        self.deployments = Deployments(self.scheduler, store)
        self.access = access
        self.routes = routes = Routes(
            self.scheduler, self.deployments, testbed.faults, access, self.scheduler.bodies
        )
        self._client = test_utils.TestClient(test_utils.RawTestServer(routes.handle))
        await self._client.start_server()
