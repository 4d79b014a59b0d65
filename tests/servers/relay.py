"""A relay on loopback that plays a long, slow or unreliable link to a server."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

_CHUNK = 1 << 18


@dataclass
class Relay:
    target: int
    round_trip: float = 0.0
    window: int = 4 << 20  # the bytes that one direction of a connection may have unacknowledged
    rate: float | None = None  # bytes a second, over all connections and both directions
    reset_after: int | None = None  # a connection is cut once it has carried this much one way
    port: int = 0
    up: int = 0
    down: int = 0
    passed: list = field(default_factory=list)  # when each chunk passed, its size and its direction
    shares_with: object = None  # another relay, whose rate is for both
    _free_at: float = 0.0

    @contextmanager
    def running(self):
        started, stop = threading.Event(), threading.Event()

        async def serve():
            server = await asyncio.start_server(
                self._connect, "127.0.0.1", 0, limit=_CHUNK if self.rate else 4 * _CHUNK, backlog=1024
            )
            if self.rate:  # loopback's buffers would otherwise hold many seconds of a slow link
                server.sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _CHUNK)
            self.port = server.sockets[0].getsockname()[1]
            started.set()
            await asyncio.to_thread(stop.wait)
            server.close()

        thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
        thread.start()
        started.wait()
        try:
            yield self
        finally:
            stop.set()
            thread.join()

    async def _connect(self, near_reader, near):
        with suppress(OSError, asyncio.CancelledError):
            await asyncio.sleep(self.round_trip)  # the handshake
            far_reader, far = await asyncio.open_connection("127.0.0.1", self.target, limit=4 * _CHUNK)
            ways = [
                asyncio.create_task(self._carry(*way)) for way in ((near_reader, far, "up"), (far_reader, near, "down"))
            ]
            try:
                await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for way in ways:
                    way.cancel()
                far.close()
        near.close()

    async def _carry(self, reader, writer, direction):
        """A chunk arrives after half a round trip, and leaves the window after a whole one."""
        loop, carried, in_window, opened = asyncio.get_running_loop(), 0, 0, asyncio.Event()

        def acknowledge(size):
            nonlocal in_window
            in_window -= size
            opened.set()

        def deliver(chunk):
            if not writer.is_closing():
                writer.write(chunk)

        arrival = 0.0
        with suppress(OSError):
            while carried < (self.reset_after or carried + 1) and (chunk := await reader.read(_CHUNK)):
                await self._take_turn(len(chunk))
                self.passed.append((time.monotonic(), len(chunk), direction))
                carried, in_window = carried + len(chunk), in_window + len(chunk)
                setattr(self, direction, getattr(self, direction) + len(chunk))
                arrival = max(arrival + 1e-6, loop.time() + self.round_trip / 2)
                loop.call_at(arrival, deliver, chunk)
                loop.call_at(arrival + self.round_trip / 2, acknowledge, len(chunk))
                await writer.drain()
                while in_window >= self.window:
                    opened.clear()
                    await opened.wait()
            await asyncio.sleep(self.round_trip / 2 + 0.01)
            await writer.drain()

    async def _take_turn(self, size):
        link = self.shares_with or self
        if link.rate:
            link._free_at = max(link._free_at, time.monotonic() - 0.05) + size / link.rate
            await asyncio.sleep(link._free_at - time.monotonic())
