"""The base class of both ends of a link, which sends and receives whole messages."""

import asyncio
import logging
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar, cast

import msgspec

from testbed.api.link.frames import FrameReader, ProtocolError, frame

VERSION = 4  # of the protocol; it is sent as each frame's kind
MAX_MESSAGE_BYTES = 2**26

Received = TypeVar("Received")

logger = logging.getLogger(__name__)
encode = msgspec.msgpack.Encoder().encode


class Channel(asyncio.Protocol, ABC, Generic[Received]):
    """Holds one connection, and how long the peer has been silent.

    The connection is aborted when the peer sends anything that is not a `received_type`.
    """

    def __init__(self, received_type: Any, max_message_bytes: int = MAX_MESSAGE_BYTES) -> None:
        self.frames = FrameReader(max_message_bytes)
        self.silent_s = 0.0  # The owner adds to this at each tick, and any data resets it.
        self._decode = msgspec.msgpack.Decoder(received_type).decode

    @abstractmethod
    def message_received(self, message: Received) -> None: ...

    def send(self, message: msgspec.Struct) -> None:
        if not self.transport.is_closing():
            self.transport.write(frame(VERSION, encode(message)))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.silent_s = 0.0
        try:
            for version, payload in self.frames.feed(data):
                if version != VERSION:
                    raise ProtocolError(f"the peer speaks version {version}, not {VERSION}")
                if not self.transport.is_closing():
                    self.message_received(self._decode(payload))
        except (ProtocolError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.refuse(data, error)

    def refuse(self, data: bytes, error: Exception) -> None:
        logger.warning("closing a link: %s", error)
        self.transport.abort()
