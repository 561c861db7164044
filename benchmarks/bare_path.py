"""A lower bound for a warm call: the same hops and libraries, with no scheduling and no checks.

This module runs as two processes. `Front` takes the scheduler's place: it serves HTTP, and passes
each call over a TCP link. `Back` takes the invoker's place: it writes each call to a container.
"""

import asyncio
import secrets
import socket
from collections import deque
from itertools import count
from typing import Any

import msgspec
from aiohttp import web

from benchmarks.noop import NOOP
from testbed.api.link.calls import MAX_RESULT_BYTES
from testbed.api.link.channel import Channel
from testbed.api.link.frames import FrameReader, frame
from testbed.invoker import runtime_protocol as runtime
from testbed.invoker.code_frames import code_frames
from testbed.invoker.engines import EngineSetup
from testbed.invoker.engines.docker import DockerEngine
from testbed.system.daemon import run_as_child

CONTAINERS = 8
CALL_HEADER = runtime.CALL_HEADER.pack(1, MAX_RESULT_BYTES, 0)


class Settings(msgspec.Struct):
    """The sockets that a process inherits, and its engine."""

    link_fd: int
    http_fd: int | None  # None makes this process the back
    engine: EngineSetup


class LinkMessage(msgspec.Struct, array_like=True):
    """A call's parameters on the way to the back, or its result on the way to the front."""

    call_id: int
    body: bytes


class Front(Channel[LinkMessage]):
    """Holds the HTTP requests that are waiting for their results."""

    def __init__(self) -> None:
        super().__init__(LinkMessage)
        self._waiting: dict[int, asyncio.Future[bytes]] = {}
        self._call_ids = count()

    async def invoke(self, request: web.BaseRequest) -> web.Response:
        call_id = next(self._call_ids)
        result = asyncio.get_running_loop().create_future()
        self._waiting[call_id] = result
        self.send(LinkMessage(call_id, await request.read()))
        return web.Response(body=await result, content_type="application/json")

    def message_received(self, message: LinkMessage) -> None:
        result = self._waiting.pop(message.call_id)
        result.set_result(message.body)


class Back(Channel[LinkMessage]):
    """Holds the idle containers. There is no queue, so callers must not outnumber them."""

    def __init__(self) -> None:
        super().__init__(LinkMessage)
        self.idle: deque[BareContainer] = deque()

    def message_received(self, message: LinkMessage) -> None:
        container = self.idle.pop()
        container.call_id = message.call_id
        container.sandbox.write(frame(runtime.CALL, CALL_HEADER + message.body))


class BareContainer:
    """One container of the no-op function, and the call that it is running."""

    def __init__(self, name: str, engine: DockerEngine, back: Back) -> None:
        self.sandbox = engine.sandbox(name, NOOP, self)
        self.ready = asyncio.Event()
        self.call_id = 0
        self._back = back
        self._replies = FrameReader(MAX_RESULT_BYTES)

    def stdout_received(self, data: bytes) -> None:
        for kind, payload in self._replies.feed(data):
            if kind == runtime.RESULT:
                result = payload[runtime.REPLY_HEADER.size :]
                self._back.send(LinkMessage(self.call_id, result))
                self._back.idle.append(self)
            elif kind == runtime.HELLO:
                self.sandbox.write(b"".join(code_frames(NOOP.code, {})) + runtime.load_frame(NOOP))
            else:  # the function has loaded
                self._back.idle.append(self)
                self.ready.set()

    def stderr_received(self, data: bytes) -> None:
        pass

    def closed(self) -> None:
        pass


async def serve(settings: Settings, stop: asyncio.Event) -> None:
    if settings.http_fd is None:
        await _serve_back(settings, stop)
    else:
        await _serve_front(settings, settings.http_fd, stop)


async def _serve_front(settings: Settings, http_fd: int, stop: asyncio.Event) -> None:
    front = Front()
    await _connect_link(front, settings)
    runner = web.ServerRunner(web.Server(front.invoke, access_log=None))
    await runner.setup()
    await web.SockSite(runner, socket.socket(fileno=http_fd)).start()
    await stop.wait()


async def _serve_back(settings: Settings, stop: asyncio.Event) -> None:
    testbed_id = secrets.token_hex(6)
    engine = DockerEngine(settings.engine, testbed_id)
    back = Back()
    try:
        for number in range(CONTAINERS):
            container = BareContainer(f"bare{number}", engine, back)
            await container.sandbox.start(settings.engine.image)
            await container.ready.wait()
        await _connect_link(back, settings)
        await stop.wait()
    finally:
        engine.remove_orphans()


async def _connect_link(channel: Channel[Any], settings: Settings) -> None:
    link = socket.socket(fileno=settings.link_fd)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    await asyncio.get_running_loop().create_connection(lambda: channel, sock=link)


if __name__ == "__main__":
    run_as_child(Settings, serve)
