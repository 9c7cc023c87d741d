"""Writes a sweep's runs for TensorBoard and MLflow, through their own libraries."""

import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...sweeps.errors import InputError
from ...sweeps.plan import describe_value, titled
from ..schemas import RunRecord, Sweep
from .sweeps import SweepCalls

# MLflow's limit for one request.
METRICS_PER_BATCH = 800


class TrackerCalls(SweepCalls):
    def export_tensorboard(self, sweep_id: str, folder: str | Path = "runs") -> Path:
        """Write the runs that have ended into a new folder under `folder`, and return it."""
        return _to_tensorboard(self.sweep(sweep_id), self._ended_runs(sweep_id), Path(folder))

    def export_mlflow(self, sweep_id: str, tracking_uri: str | None = None) -> str:
        """Log the runs that have ended as one experiment, and return its name. MLflow's own address is the default."""
        return _to_mlflow(self.sweep(sweep_id), self._ended_runs(sweep_id), tracking_uri)

    def _ended_runs(self, sweep_id: str) -> list[RunRecord]:
        return [run for run in self.runs(sweep_id, curves=True) if run.status != "pending"]


@contextmanager
def _from_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError("format", f"{error}; install it with `pip install 'stepsweep[{name}]'`") from None


def _settings(run: RunRecord) -> dict[str, Any]:
    settings = {**run.options, **run.axes, "method": run.label, "lr": run.lr, "seed": run.seed, "stage": run.stage}
    return {
        name: value if isinstance(value, int | float) else describe_value(value) for name, value in settings.items()
    }


def _points(run: RunRecord) -> list[tuple[str, int, float]]:
    """Metric, step and value. Each metric ends on its final value, which is NaN for a run that diverged."""
    curve = run.curve or {}
    steps = [int(step or 0) for step in curve.get("step", ())]
    series = {name: dict(zip(steps, values, strict=False)) for name, values in curve.items() if name != "step"}
    for name, final in run.final.items():
        series.setdefault(name, {})[max(steps, default=0)] = None if run.status == "diverged" else final
    return [
        (name, step, math.nan if value is None else value)
        for name, values in series.items()
        for step, value in values.items()
        if value is not None or run.status == "diverged"
    ]


def _folder_name(text: str) -> str:
    return re.sub(r"[^\w=,.+-]+", "_", text).strip("._")[:50]


def _to_tensorboard(sweep: Sweep, runs: list[RunRecord], log_folder: Path) -> Path:
    """A folder for each run, with its curves and, for the HParams tab, its settings."""
    with _from_extra("tensorboard"):
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

    root, now = log_folder.absolute() / f"{_folder_name(sweep.name)}-{sweep.id}", time.time()
    if root.exists():
        raise InputError("", f"{root} exists, and TensorBoard would show its runs twice; delete it, or choose another")
    root.mkdir(parents=True)
    for run in runs:
        method, point = _folder_name(titled(run.label, run.axes)) or "method", f"lr={run.lr:.4g},seed={run.seed}"
        writer = EventFileWriter(str(root / method / f"{point},run={run.id}"))
        writer.add_event(Event(wall_time=now, summary=hparams_pb(_settings(run) | {"status": run.status})))
        for name, step, value in _points(run):
            summary = Summary(value=[Summary.Value(tag=name, simple_value=value)])
            writer.add_event(Event(wall_time=now, step=step, summary=summary))
        writer.close()
    return root


def _to_mlflow(sweep: Sweep, runs: list[RunRecord], tracking_uri: str | None) -> str:
    """Runs that an earlier export wrote there are left as they are."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    with _from_extra("mlflow"):
        from mlflow import MlflowClient, MlflowException

    name = f"{sweep.name} ({sweep.id})"
    try:
        client = MlflowClient(tracking_uri)
        earlier = client.get_experiment_by_name(name)
        experiment = earlier.experiment_id if earlier else client.create_experiment(name)
        written = _written_runs(client, experiment)
        for run in runs:
            if old := written.get(str(run.id)):
                if old.info.status != "RUNNING" and old.data.tags["stepsweep.status"] == run.status:
                    continue
                client.delete_run(old.info.run_id)  # Its export was cut short, or it has since been retried.
            _log_run(client, experiment, run)
    except MlflowException as error:
        raise InputError("", f"MLflow refused the export: {error.message}") from None
    return name


def _written_runs(client: Any, experiment: str) -> dict[str, Any]:
    written: dict[str, Any] = {}
    token = None
    while True:
        page = client.search_runs([experiment], page_token=token)
        written |= {run.data.tags.get("stepsweep.run"): run for run in page}
        if not (token := page.token):
            return written


def _log_run(client: Any, experiment: str, run: RunRecord) -> None:
    from mlflow.entities import Metric, Param

    def key(name: str) -> str:
        return re.sub(r"[^\w. -]", "_", name)

    tags, now = {"stepsweep.run": run.id, "stepsweep.status": run.status}, int(time.time() * 1000)
    title = f"{titled(run.label, run.axes)} lr={run.lr:.4g} seed={run.seed}"
    mlflow_id = client.create_run(experiment, tags=tags, run_name=title).info.run_id
    client.log_batch(mlflow_id, params=[Param(key(name), str(value)) for name, value in _settings(run).items()])
    metrics = [Metric(key(name), value, now, step) for name, step, value in _points(run)]
    for start in range(0, len(metrics), METRICS_PER_BATCH):
        client.log_batch(mlflow_id, metrics=metrics[start : start + METRICS_PER_BATCH])
    client.set_terminated(mlflow_id, "FAILED" if run.status == "failed" else "FINISHED")
