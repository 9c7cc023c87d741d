import shutil
from pathlib import Path

import pytest
import torch
from places import EXAMPLES

from stepsweep.optimizers import KATE
from stepsweep.service.client.spec_files import read_spec
from stepsweep.service.sweeps import views
from stepsweep.sweeps.errors import InputError


@pytest.mark.slow
def test_a_function_is_imported_once_and_each_run_ends_in_its_own_way(direct, function):
    Path("helper.py").write_text("def loss(lr, width):\n    return lr * width")
    source = """
        import os, time
        from helper import loss
        calls = []

        def main(lr, report, width, depth=2):
            calls.append(lr)
            print("training at", lr)
            report(1, Train_Loss=float("nan") if lr == 3 else 5, lr=lr)
            while lr == 1.5:
                report(2, val_loss=float("inf"))
            if lr in (3, 4):
                raise ValueError("no good")
            if lr == 5:
                os._exit(7)
            return {"val_loss": loss(lr, width), "calls": len(calls)} if lr < 3 else loss(lr, depth)
    """
    results = direct.results(task=function(source, options={"width": 10}), lr=[1.5, 2, 3, 4, 5, 6], seeds=1)
    runs = direct.runs_of(results.id)
    assert [run.status for run in runs] == ["diverged", "finished", "diverged", "failed", "failed", "finished"]
    assert runs[1].final == {"train_loss": 5, "reported_lr": 2, "val_loss": 20, "calls": 2}
    assert runs[5].final["val_loss"] == 12 and "train_loss" in results.metrics
    assert 'train.py", line 13' in runs[3].error and runs[3].error.endswith("raised ValueError: no good")
    assert runs[4].error == "training at 5.0\nThe function's process exited with status 7."
    assert views.run_output(direct.context, results.id, runs[1].id) == "training at 2.0"


@pytest.mark.slow
def test_a_search_tunes_parameters_and_the_folder_travels(make_direct, function, tmp_path, monkeypatch):
    source = """
        from pathlib import Path

        def main(lr, decay):
            best = float(Path(__file__).with_name("best").read_text())
            return {"score": -abs(lr - 1) - abs(decay - best)}
    """
    Path("best").write_text("0.3")
    direct, task = make_direct(ray_address="127.0.0.1:1"), function(source, higher_is_better={"score": True})
    search = {"trials": 12, "space": {"decay": [0.1, 0.3], "lr": {"min": 0.9, "max": 1.1}}}
    sweep_id = direct.submit(task=task, metric="score", search=search, lr=[1, 2], seeds=1)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("project")
    (method,) = direct.finish(sweep_id).methods
    assert (method.best, method.best_lr) == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "more", "said"),
    [
        ("def main(rate): pass", {}, "`lr` or `optimizer`"),
        ("def main(lr, width): pass", {}, "needs a value for `width`"),
        ("def main(lr, width=1): pass", {"grid": {"task.options.widht": [1]}}, "did you mean 'width'"),
        ("import nothing_like_it", {}, "No module named"),
        ("def main(optimizer): pass", {"optimizers": [{"name": "kate", "eta": "auto"}]}, "give a number"),
    ],
)
def test_mistakes_are_named_at_submission(direct, function, source, more, said):
    with pytest.raises(InputError, match=said):
        direct.submit(task=function(source), **more)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "more", "said"),
    [
        ("def main(lr): return {'loss': 1}", {}, "gave loss, and no val_loss"),
        ("def main(lr): return [1, 2]", {}, "must be one number"),
        ("def main(optimizer): return 1", {"optimizers": ["kate"]}, "never called optimizer(model)"),
    ],
)
def test_mistakes_are_named_by_the_first_run(direct, function, source, more, said):
    assert said in direct.runs(task=function(source), lr=1, seeds=1, **more)[0].error


def example(direct, name, **changes):
    return direct.results(**read_spec(EXAMPLES / "scripts" / name, direct.upload) | changes)


@pytest.mark.slow
def test_the_argparse_example(direct):
    results = example(direct, "command.yaml", seeds=1)
    assert results.settings[0].reference.source == "initial score"
    assert results.methods[0].best < 0.15 and 0.001 < results.methods[0].recommended_lr < 0.3


@pytest.mark.slow
def test_the_function_example_trains_with_kate(direct, monkeypatch):
    results = example(direct, "function.yaml", seeds=[3], lr=[0.001, 0.1])
    monkeypatch.syspath_prepend(EXAMPLES / "scripts")
    from loop import main

    runs = {(run.label, run.lr): run for run in direct.runs_of(results.id)}
    for label, kind in (("kate", KATE), ("adam", torch.optim.Adam)):
        losses = []
        make, report = (lambda model, kind=kind: kind(model.parameters(), lr=0.1)), losses.append
        main(make, 3, lambda step, val_loss, report=report, **more: report(float(val_loss)), width=32)
        assert runs[label, 0.1].curve["val_loss"] == pytest.approx(losses, rel=1e-2)


@pytest.mark.slow
def test_the_hugging_face_example(direct):
    results = example(direct, "hugging_face.yaml", lr=[1e-4, 1e-2])
    assert results.failed == 0 and {run.curve["step"][-1] for run in direct.runs_of(results.id)} == {30}
    assert min(method.best for method in results.methods) < results.settings[0].reference.score / 2
