"""A process that has plug-ins inspected on another node. It reserves nothing there, so a busy GPU does not delay it."""

import os
import sys
from multiprocessing.connection import Connection
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..plugins import inspection
from .node import connect, running_node


class Inspection:
    def answer(self, *request: Any) -> Any:
        return inspection.answer(*request)


def main(connection: Connection, folder: str, address: str, node_id: str) -> None:
    os.chdir(folder)
    with running_node(folder, address, num_cpus=0, num_gpus=0) as node:
        connect(node, folder)
        there: Any = ray.remote(Inspection)
        actor = there.options(
            num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False)
        ).remote()
        inspection.serve(connection, lambda *request: ray.get(actor.answer.remote(*request)))


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), *sys.argv[2:])
