"""The pool's process: it starts or joins Ray, and relays between the dispatcher and the workers."""

import json
import logging
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import lru_cache
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...sweeps.protocol import Node, NodesChanged, Order, PoolEvent, PoolStopped, WorkerGone, WorkerKind
from . import mailbox
from .folders import remove_ray_folder
from .node import connect, running_node
from .wanted import WantedWorkers

BLOBS_KEPT = 8


class Relay:
    def __init__(self, connection: Connection, blob_folder: str, is_cluster: bool) -> None:
        self._connection, self._sending = connection, threading.Lock()
        self._is_cluster = is_cluster
        self._asked_of_autoscaler: list[dict[str, float]] = []
        self.workers = WantedWorkers(self._on_gone)
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor: Any = ray.remote(mailbox.Mailbox)
        self._mailbox = actor.options(
            name=mailbox.NAME, num_cpus=0, scheduling_strategy=here, max_concurrency=10**5
        ).remote()
        # An object is copied to a node once, and the node's workers share its memory.
        self._share = lru_cache(BLOBS_KEPT)(
            lambda name: ray.put(np.asarray(np.memmap(Path(blob_folder, name), mode="r")))
        )

    def follow_commands(self) -> None:
        commands: dict[str, Callable[..., None]] = {
            "want": self._want,
            "send": self._send,
            "kill": self._kill,
            "kill_if_stopped": self._kill_if_stopped,
        }
        with suppress(EOFError, ConnectionError):
            while (command := self._connection.recv())[0] != "stop":
                commands[command[0]](*command[1:])

    def pass_on_answers(self) -> None:
        while True:
            answers, pulse = ray.get(self._mailbox.collect.remote(1))
            self.tell(pulse)  # First, so that a worker's next order never meets the silence of its last.
            for worker, event in answers:
                if self.workers.heard_from(worker):
                    with self._sending:
                        self._connection.send_bytes(event)

    def watch_nodes(self) -> None:
        known = None
        while True:
            nodes = [
                Node(
                    node["NodeID"],
                    node["NodeManagerHostname"],
                    node["Resources"]["CPU"],
                    node["Resources"].get("GPU", 0),
                )
                for node in sorted(ray.nodes(), key=lambda node: node["NodeID"])
                if node["Alive"] and node["Resources"].get("CPU")
            ]
            if nodes != known:
                self.tell(NodesChanged(known := nodes))
            time.sleep(1)

    def tell(self, event: PoolEvent | mailbox.Pulse) -> None:
        with self._sending:
            self._connection.send(event)

    def _on_gone(self, worker: str, cause: str | None) -> None:
        self._mailbox.forget.remote(worker)
        self.tell(WorkerGone(worker, cause))

    def _want(self, now: dict[WorkerKind, int], with_room: dict[WorkerKind, int]) -> None:
        self.workers.want(now)
        bundles = [
            {"CPU": kind.resources.cpu, "GPU": kind.resources.gpu}
            for kind, count in with_room.items()
            for _ in range(count)
        ]
        if self._is_cluster and bundles != self._asked_of_autoscaler:
            from ray.autoscaler.sdk import request_resources

            self._asked_of_autoscaler = bundles
            request_resources(bundles=bundles)

    def _send(self, worker: str, order: Order) -> None:
        blobs = {name: self._share(name) for name in order.blobs}
        self._mailbox.send.remote(worker, (pickle.dumps(order, pickle.HIGHEST_PROTOCOL), blobs))

    def _kill(self, worker: str) -> None:
        actor = self.workers.actors.get(worker)
        self._mailbox.forget.remote(worker)
        self.workers.remove(worker, None)
        if actor:
            ray.kill(actor)

    def _kill_if_stopped(self, node: str, process_id: int) -> None:
        def on_its_node() -> None:
            with suppress(psutil.Error):
                if (process := psutil.Process(process_id)).status() == psutil.STATUS_STOPPED:
                    process.kill()

        there = NodeAffinitySchedulingStrategy(node, soft=False)
        ray.remote(on_its_node).options(num_cpus=0, max_retries=0, scheduling_strategy=there).remote()


def main(connection: Connection, config: dict[str, Any]) -> None:
    folder, address = config["folder"], config["address"]
    # Ray puts the driver's working folder on each worker's import path.
    os.chdir(folder)
    cleanup, stopping = ExitStack(), threading.Lock()
    cleanup.callback(remove_ray_folder, folder)

    def stop_after(job: Callable[[], None]) -> None:
        """Whichever thread ends first takes the process with it, and the dispatcher starts another."""
        try:
            job()
        except BaseException as error:
            if not stopping.locked():
                logging.exception("The pool stopped")
                with suppress(OSError):
                    connection.send(PoolStopped(str(error) or repr(error)))
        with stopping:
            cleanup.close()
            # This process leads a group, which also holds the agents that Ray would leave for half a minute.
            os.killpg(0, signal.SIGKILL)

    def run() -> None:
        # Tune takes most of a second to import, and starting a node is mostly waiting.
        tuning = ThreadPoolExecutor().submit(import_module, ".tuning", __package__)
        # A driver needs a node on its own machine. In a cluster that is one which offers nothing.
        offers = {"num_cpus": 0, "num_gpus": 0} if address else {"num_cpus": config["cpus"]}
        node = cleanup.enter_context(running_node(folder, address, **offers))
        connect(node, folder)
        relay = Relay(connection, config["blob_folder"], is_cluster=bool(address))
        for job in (relay.follow_commands, relay.pass_on_answers, relay.watch_nodes):
            threading.Thread(target=stop_after, args=[job], daemon=True).start()
        tuning.result().keep_workers(relay.workers, folder)

    stop_after(run)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), json.loads(sys.argv[2]))
