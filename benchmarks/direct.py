"""Sweeps through the service's own planning, storage and engine, in this process and without Ray."""

from pathlib import Path
from typing import Any

import numpy as np

from stepsweep.service.client.spec_files import read_spec
from stepsweep.service.context import Context
from stepsweep.service.db.models import SweepRow
from stepsweep.service.dispatch import packs, rounds
from stepsweep.service.schemas import RunRecord
from stepsweep.service.storage import datasets
from stepsweep.service.sweeps import actions, views
from stepsweep.service.sweeps.scoring import results_of
from stepsweep.sweeps.protocol import Order, Report, WorkerKind, WorkerReady
from stepsweep.sweeps.results import ACTIVE_STATES, Results
from stepsweep.sweeps.spec.sweep import Resources, Spec
from stepsweep.workers.runner import Runner
from stepsweep.workers.software import software


class Direct:
    def __init__(self, context: Context) -> None:
        self.context, self.runner = context, Runner()
        self.worker = WorkerReady("direct", WorkerKind(Resources()), "here", 0, software() | {"device": "cpu"}, "CPU")

    def submit(self, **spec: Any) -> str:
        return actions.submit(self.context, Spec.read(read_spec(spec, self.upload)), "direct")

    def upload(self, path: Path) -> str:
        return datasets.add_file(self.context, path, path.name).reference

    def next_order(self, sweep_id: str) -> Order | None:
        """Plans rounds until there is something to train. None once the sweep has ended."""
        while True:
            with self.context.database.read() as session:
                sweep = session.get_one(SweepRow, sweep_id)
            if sweep.state not in ACTIVE_STATES:
                return None
            if sweep.open_packs:
                return packs.next_order(
                    self.context, sweep_id, packs.plan_of(self.context, sweep_id, sweep.revision), [], 64
                )
            rounds.advance(self.context, sweep_id, [])

    def train(self, order: Order) -> Report:
        return self.runner.carry_out(order, self.fetch)

    def fetch(self, content_hash: str) -> np.ndarray:
        return np.memmap(self.context.blobs.path(content_hash), mode="r")

    def finish(self, sweep_id: str) -> Results:
        while order := self.next_order(sweep_id):
            while order:
                report = self.train(order)
                packs.store_report(self.context, sweep_id, report, self.worker)
                order = Order("continue") if report.holding else None
        return results_of(self.context, sweep_id)

    def results(self, **spec: Any) -> Results:
        return self.finish(self.submit(**spec))

    def runs(self, **spec: Any) -> list[RunRecord]:
        return self.runs_of(self.results(**spec).id)

    def runs_of(self, sweep_id: str) -> list[RunRecord]:
        return views.run_page(self.context, sweep_id, 10**6, 0, curves=True).items
