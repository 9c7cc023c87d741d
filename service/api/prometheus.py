"""Prometheus metrics. Those of sweeps come from the database, so every process of a service reports the same."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import func, select

from ...sweeps.results import State
from ..context import Context
from ..db.models import DeliveryRow, SweepRow
from ..dispatch import lease


class Monitor:
    def __init__(self, context: Context) -> None:
        self._context, self.registry = context, CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.requests = Histogram(
            "stepsweep_request_seconds", "Time to answer", ["method", "status"], registry=self.registry
        )

    def collect(self) -> Iterator[GaugeMetricFamily]:
        statuses = ("finished", "diverged", "failed", "reused")
        with self._context.database.read() as session:
            by_state = select(SweepRow.state, func.count()).group_by(SweepRow.state)
            states = dict(session.execute(by_state).all())
            runs = session.execute(select(*(func.sum(getattr(SweepRow, status)) for status in statuses))).one()
            deliveries = session.scalar(select(func.count()).select_from(DeliveryRow))
            pools = lease.statuses(session)
        busy = [worker.sweep is not None for pool in pools.values() for worker in pool.workers]
        yield _gauge("sweeps", "Stored sweeps", "state", {state: states.get(state, 0) for state in get_args(State)})
        yield _gauge(
            "runs", "Stored runs", "status", {status: count or 0 for status, count in zip(statuses, runs, strict=True)}
        )
        yield _gauge("workers", "Workers", "state", {"busy": sum(busy), "idle": len(busy) - sum(busy)})
        yield GaugeMetricFamily("stepsweep_dispatching", "1 while some process dispatches", int(lease.SERVICE in pools))
        yield GaugeMetricFamily("stepsweep_webhooks_pending", "Webhook calls not yet delivered", deliveries)


def _gauge(name: str, help_text: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"stepsweep_{name}", help_text, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
