"""Hold many event streams open, one for each thread, and note when an event arrives."""

import selectors
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from record import expect
from servers import HOST, KEY, Server

SILENCE_S = 60


class Streams:
    """Raw sockets: with a thousand streams, an HTTP library's own delay would be what we measure."""

    def __init__(self, sockets: dict[str, socket.socket]) -> None:
        self._sockets = sockets

    def arrivals(self, text: str) -> dict[str, float]:
        """Read until `text` has come on every stream; return when it did, by thread."""
        received = dict.fromkeys(self._sockets, b"")
        arrived: dict[str, float] = {}
        deadline = time.monotonic() + SILENCE_S
        with selectors.DefaultSelector() as selector:
            for thread_id, stream in self._sockets.items():
                selector.register(stream, selectors.EVENT_READ, thread_id)
            while missing := len(self._sockets) - len(arrived):
                if time.monotonic() > deadline:
                    raise SystemExit(f"{text!r} never came on {missing} event streams")
                for key, _ in selector.select(timeout=1):
                    chunk = self._sockets[key.data].recv(1 << 16)
                    expect(f"the stream of {key.data} is open", bool(chunk), True)
                    received[key.data] += chunk
                    if text.encode() in received[key.data]:
                        arrived[key.data] = time.monotonic()
                        deadline = arrived[key.data] + SILENCE_S
                        selector.unregister(key.fileobj)
        return arrived


@contextmanager
def open_streams(server: Server, thread_ids: Iterable[str]) -> Iterator[Streams]:
    with ExitStack() as stack:
        sockets = {}
        for thread_id in thread_ids:
            stream = stack.enter_context(socket.create_connection((HOST, server.port), timeout=SILENCE_S))
            request = (
                f"GET /events?thread_id={thread_id} HTTP/1.1\r\nHost: {HOST}\r\nX-Api-Key: {KEY}\r\n\r\n"
            )
            stream.sendall(request.encode())
            expect("the reply to GET /events", stream.recv(1 << 16)[:12], b"HTTP/1.1 200")
            sockets[thread_id] = stream
        yield Streams(sockets)
