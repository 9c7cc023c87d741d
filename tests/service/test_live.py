import threading

import numpy as np
import pandas as pd
import pytest
import torch

from stepsweep.optimizers import rule
from stepsweep.sweeps.errors import InputError

X = np.random.default_rng(0).normal(size=(50, 2))
Y = X @ [1, 2.5]
SPEC = {"optimizers": ["sgd"], "lr": np.logspace(-2, -1, 2), "seeds": range(1), "steps": np.int64(20)}


def test_arrays_and_frames_are_data(direct):
    frame = pd.DataFrame(X, columns=["a", "b"], index=range(100, 150))
    forms = [(X, Y), (frame, pd.Series(Y, frame.index)), frame.assign(y=Y)]
    scores = [direct.results(task={"model": "linear", "data": data}, **SPEC).methods[0].best for data in forms]
    assert scores == pytest.approx([scores[0]] * 3, rel=1e-4)


def test_a_live_rule_and_the_results_as_html(direct):
    @rule
    def halved(w, g, *, lr):
        return w - lr * g / 2

    results = direct.results(task="quadratic", name="<script>", optimizers=["sgd", halved], lr=[0.5, 1], steps=10)
    losses = {(run.label, run.lr): run.final["train_loss"] for run in direct.runs_of(results.id)}
    assert losses["halved", 1] == pytest.approx(losses["sgd", 0.5])
    html = results._repr_html_()
    assert "<td>halved</td>" in html and "<svg" in html and "<script>" not in html


def test_a_live_function_takes_its_closure_along(direct):
    scores = [direct.results(task=lambda lr, at=at: 1 + abs(lr - at), lr=[1, 2], seeds=1) for at in (1, 2)]
    assert [each.methods[0].best_lr for each in scores] == [1, 2]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"task": torch.nn.Linear(1, 1)}, "a module alone is not a task"),
        ({"task": lambda lr, lock=threading.Lock(): 1}, "cannot be sent to a worker"),  # noqa: B008
        ({"task": {"model": "linear", "data": X}}, "a pair"),
        ({"task": {"model": "linear", "data": (pd.DataFrame(X), pd.Series(Y)[::-1])}}, "different indexes"),
        ({"task": "quadratic", "optimizers": [torch.optim.SGD([torch.zeros(1)])]}, "not an instance"),
    ],
)
def test_what_cannot_be_used_says_why(direct, spec, said):
    with pytest.raises(InputError, match=said):
        direct.submit(**spec)


def test_a_server_takes_no_live_code(make_direct):
    with pytest.raises(InputError, match="operator installed"):
        make_direct(is_private=False).submit(task=lambda lr: 1)
