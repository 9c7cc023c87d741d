"""The actor through which orders reach workers and their answers come back. It passes bytes on unread."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any

NAME = "mailbox"
HEARTBEAT_SECONDS = 2.0


class Mailbox:
    def __init__(self) -> None:
        # A queue for each worker, since one that has died would swallow an item from a shared queue.
        self._orders: defaultdict[str, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)
        self._answers: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()
        self._heard: dict[str, float] = {}

    async def send(self, worker: str, order: Any) -> None:
        self._orders[worker].put_nowait(order)

    async def receive(self, worker: str, timeout: float) -> Any:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                return await self._orders[worker].get()
        return None

    async def answer(self, worker: str, event: bytes) -> None:
        self._answers.put_nowait((worker, event))

    async def beat(self, worker: str) -> None:
        self._heard[worker] = time.monotonic()

    async def forget(self, worker: str) -> None:
        self._orders.pop(worker, None)
        self._heard.pop(worker, None)

    async def collect(self, timeout: float) -> tuple[list[tuple[str, bytes]], dict[str, float]]:
        """The answers so far, or the first within `timeout`, and how long each worker has been silent."""
        answers = []
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                answers.append(await self._answers.get())
        while not self._answers.empty():
            answers.append(self._answers.get_nowait())
        return answers, {worker: time.monotonic() - heard for worker, heard in self._heard.items()}
