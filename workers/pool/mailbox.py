"""The actor through which orders reach workers and their answers come back. It passes bytes on unread."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

NAME = "mailbox"
SHORTEST_SILENCE = 1.0


class Pulse(NamedTuple):
    """Shows that the pool is alive."""

    silences: dict[str, float]
    """For each worker that owes an answer, the seconds since it last got further."""


class Mailbox:
    def __init__(self) -> None:
        # A queue for each worker, since one that has died would swallow an item from a shared queue.
        self._orders: defaultdict[str, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)
        self._answers: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()
        self._silent_since: dict[str, float] = {}

    async def expect(self, worker: str) -> None:
        self._silent_since[worker] = time.monotonic()

    async def send(self, worker: str, order: Any) -> None:
        await self.expect(worker)
        self._orders[worker].put_nowait(order)

    async def receive(self, worker: str, timeout: float) -> Any:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                return await self._orders[worker].get()
        return None

    async def answer(self, worker: str, event: bytes) -> None:
        self._silent_since.pop(worker, None)
        self._answers.put_nowait((worker, event))

    async def note_progress(self, worker: str) -> None:
        if worker in self._silent_since:
            await self.expect(worker)

    async def forget(self, worker: str) -> None:
        self._orders.pop(worker, None)
        self._silent_since.pop(worker, None)

    async def collect(self, timeout: float) -> tuple[list[tuple[str, bytes]], Pulse]:
        """The answers so far, or the first within `timeout`."""
        answers = []
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                answers.append(await self._answers.get())
        while not self._answers.empty():
            answers.append(self._answers.get_nowait())
        now = time.monotonic()
        silences = {worker: now - since for worker, since in self._silent_since.items()}
        return answers, Pulse({worker: seconds for worker, seconds in silences.items() if seconds > SHORTEST_SILENCE})
