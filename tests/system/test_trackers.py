"""Exports for TensorBoard and MLflow, read back by those libraries."""

import math

import pytest
from processes import cli

from stepsweep.service import Client

pytestmark = pytest.mark.slow


@pytest.fixture
def trained(direct, monkeypatch):
    monkeypatch.setenv("STEPSWEEP_HOME", str(direct.context.config.home))
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    optimizers = [{"name": "sgd", "label": "../η sgd"}, "adam"]
    results = direct.results(
        task={"model": "linear", "data": "diabetes"}, optimizers=optimizers, lr=[0.01, 1e3], seeds=2, steps=200
    )
    runs = direct.runs_of(results.id)
    assert {run.status for run in runs} == {"finished", "diverged"}
    return results, runs


def test_tensorboard_reads_the_curves_and_settings(direct, trained, tmp_path):
    from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer
    from tensorboard.plugins.hparams import metadata

    (results, runs), home = trained, direct.context.config.home
    cli(home, "export", results.id, "--format", "tensorboard", "-o", tmp_path / "logs")
    events = EventMultiplexer().AddRunsFromDirectory(str(tmp_path / "logs")).Reload()
    folders = {int(name.rpartition("run=")[2]): name for name in events.Runs()}
    assert folders.keys() == {run.id for run in runs}
    for run in runs:
        points = events.Scalars(folders[run.id], "train_loss")
        (content,) = events.PluginRunToTagToContent("hparams")[folders[run.id]].values()
        settings = metadata.parse_session_start_info_plugin_data(content).hparams
        assert (settings["lr"].number_value, settings["method"].string_value) == (run.lr, run.label)
        assert [point.step for point in points] == run.curve["step"]
        if run.status == "finished":
            assert [point.value for point in points[:-1]] == pytest.approx(run.curve["train_loss"][:-1])
            assert points[-1].value == pytest.approx(run.final["train_loss"])
        else:
            assert math.isnan(points[-1].value)
    with Client() as client, pytest.raises(Exception, match="would show its runs twice"):
        client.export_tensorboard(results.id, tmp_path / "logs")


def test_mlflows_own_table_of_the_export_imports_as_the_same_sweep(direct, trained, tmp_path, monkeypatch):
    import mlflow

    (results, runs), uri = trained, f"sqlite:///{tmp_path}/tracked.db"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    cli(direct.context.config.home, "export", results.id, "--format", "mlflow", "-o", tmp_path / "tracked.db")
    with Client() as client:
        experiment = client.export_mlflow(results.id)
        frame = mlflow.search_runs(experiment_names=[experiment])
        assert len(frame) == len(runs)
        initial = results.methods[0].initial
        again = client.results(
            client.import_runs(frame, "lr", "train_loss", method="method", seed="seed", initial=initial).id
        )
    for method in results.methods:
        (twin,) = (each for each in again.methods if each.label == method.label)
        assert twin.curve == method.curve
    run = next(run for run in runs if run.status == "finished")
    (mlflow_id,) = frame.run_id[frame["tags.stepsweep.run"] == str(run.id)]
    history = mlflow.MlflowClient().get_metric_history(mlflow_id, "train_loss")
    assert sorted(point.step for point in history) == run.curve["step"]
