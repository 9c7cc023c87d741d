"""A worker: one Tune trial that lasts as long as its process, and trains one time slice in each `step`."""

import os
import pickle
from typing import Any

import ray
from ray import tune

from ...sweeps.protocol import PoolEvent, WorkerKind, WorkerReady, WorkerReported
from ...sweeps.spec.sweep import Resources
from ..progress import listen_for_progress
from ..software import software
from . import mailbox


class Worker(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpu"], "GPU": config["gpu"]}])

    def setup(self, config: dict[str, Any]) -> None:
        self._name, self._mailbox = config["worker"], ray.get_actor(mailbox.NAME)
        self._mailbox.expect.remote(self._name)
        listen_for_progress(lambda: self._mailbox.note_progress.remote(self._name))
        # Here, since the pool's own process imports this class and trains nothing.
        import llvmlite.binding as llvm

        from ..runner import Runner

        # A trial that was given no GPU still sees them all.
        device, hardware = "cuda" if config["gpu"] else "cpu", f"CPU ({llvm.get_host_cpu_name()})"
        if config["gpu"]:
            from ..engines.lanes.device import gpu_name

            hardware = gpu_name() or f"{hardware}, and a GPU that torch cannot use"
        self._runner = Runner(device, threads=config["cpu"])
        kind = WorkerKind(Resources(cpu=config["cpu"], gpu=config["gpu"]), config["plugins"])
        node = ray.get_runtime_context().get_node_id()
        self._answer(WorkerReady(self._name, kind, node, os.getpid(), software() | {"device": device}, hardware))

    def step(self) -> dict[str, Any]:
        delivery: Any = ray.get(self._mailbox.receive.remote(self._name, 30))
        if delivery is None:
            return {"seconds": 0.0}
        order, blobs = pickle.loads(delivery[0]), delivery[1]
        if order.action == "quit":
            return {"done": True}
        report = self._runner.carry_out(order, lambda content_hash: ray.get(blobs[content_hash]))
        self._answer(WorkerReported(self._name, report))
        return {"seconds": report.seconds}

    def _answer(self, event: PoolEvent) -> None:
        # Waited for, since a large checkpoint lives in this process's share of the object store until it arrives.
        ray.get(self._mailbox.answer.remote(self._name, pickle.dumps(event, pickle.HIGHEST_PROTOCOL)))
