"""A TCP proxy on loopback that keeps every byte which it carries."""

import socket
from contextlib import suppress
from threading import Thread

TAP_HOST = "127.0.0.2"


class Wiretap:
    """Leads each of these ports of `TAP_HOST` to the same port of 127.0.0.1."""

    def __init__(self, ports):
        self._streams = {port: [] for port in ports}
        self._listeners = [socket.create_server((TAP_HOST, port)) for port in ports]
        for listener, port in zip(self._listeners, ports, strict=True):
            Thread(target=self._accept, args=[listener, port], daemon=True).start()

    def bytes_on(self, port):
        return b"".join(self._streams[port])

    def close(self):
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)  # This wakes its thread.
            listener.close()

    def _accept(self, listener, port):
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                Thread(target=self._serve, args=[client, port], daemon=True).start()

    def _serve(self, client, port):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
            replies = Thread(target=self._copy, args=[server, client, port], daemon=True)
            replies.start()
            self._copy(client, server, port)
            replies.join()

    def _copy(self, source, sink, port):
        stream = bytearray()
        self._streams[port].append(stream)
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := source.recv(2**16):
                stream += data
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
