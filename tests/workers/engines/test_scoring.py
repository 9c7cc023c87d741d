"""A split's figures are those of the whole split, and the reference is the best constant."""

import math
from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from stepsweep.optimizers import RULES
from stepsweep.sweeps.problem import Extent, Problem, ResolvedTask
from stepsweep.sweeps.protocol import PackedRun
from stepsweep.workers import Metric, Task
from stepsweep.workers.engines.eager import EagerEngine
from stepsweep.workers.engines.networks import scoring
from stepsweep.workers.engines.rows.nests import tensors_in

Pair = namedtuple("Pair", "first second")
SGD = PackedRun(0.1, dict(RULES["sgd"].defaults))


@dataclass
class Named:
    value: object


def engine_for(task, part_size, **more):
    """Too costly for one pass, so that every split goes through in parts."""
    extent = Extent(rows=len(task.validation or ()) or 40, validation_rows=0, weights=1, row_cost=10**9)
    problem = Problem(
        task=ResolvedTask(model="a:task"), batch_size=part_size, steps=10**4, precision="float32", extent=extent
    )
    return EagerEngine(task, problem.model_copy(update=more), "cpu", 1)


def model_of(task):
    torch.manual_seed(0)
    return task.model().eval()


def nestings(leaves, *more):
    """Each is a function from one tensor to a nest of tensors that are made from it."""

    def nested(inner):
        pairs = st.tuples(inner, inner)
        kinds = [lambda a, b: (a, b), lambda a, b: [a, b], lambda a, b: {"a": a, "b": b}, Pair, *more]
        return st.builds(lambda kind, pair: lambda x: kind(pair[0](x), pair[1](x)), st.sampled_from(kinds), pairs)

    return st.recursive(st.sampled_from(leaves), nested, max_leaves=3)


OF_ROW = nestings([lambda x: x, lambda x: x[0], lambda x: x.outer(x)])
OF_BATCH = nestings(
    [lambda y: y, lambda y: y[:, 0], lambda y: y.T, lambda y: y.flatten(), lambda y: y.expand(5, -1, -1)],
    lambda a, b: (Named(a), b, "a word", torch.ones(7)),
)


def spread(outputs, target):
    """No mean over rows, and it depends on their order."""
    values = [each.flatten().double() for each in tensors_in((outputs, target))]
    return sum((each * torch.linspace(0, 1, len(each))).std(correction=0) + each.max() for each in values)


@settings(max_examples=30)
@given(OF_ROW, OF_BATCH, OF_ROW, st.integers(13, 40), st.integers(1, 12), st.sampled_from([1, 3]))
def test_any_nesting_in_parts_of_any_size_scores_as_the_whole(inputs, outputs, targets, rows, part_size, runs):
    class Model(nn.Linear):
        def forward(self, nest):
            return outputs(super().forward(sum(each.reshape(len(each), -1).sum(1, True) for each in tensors_in(nest))))

    items = [
        (inputs(row), targets(-row)) for row in torch.randn(rows, 2, generator=torch.Generator().manual_seed(rows))
    ]
    metrics = {"in_numpy": Metric(lambda out, y: float(tensors_in(out)[0].numpy(force=True).max()))}
    task = Task(lambda: Model(1, 3), items, spread, items, metrics)
    engine, (x, y) = engine_for(task, part_size), default_collate(items)
    scores, whole = engine.start(engine._problem, RULES["sgd"], [SGD] * runs, 0).evaluate(False)(), model_of(task)(x)
    assert scores["val_loss"] == pytest.approx([spread(whole, y).item()] * runs, rel=1e-5)
    assert scores["val_in_numpy"] == pytest.approx([metrics["in_numpy"].function(whole, y)] * runs, rel=1e-5, abs=1e-6)
    assert not engine.notes


def texts():
    chances, generator = torch.tensor([8.0, 4, 2, 1, 1]), torch.Generator().manual_seed(0)
    return [chances.multinomial(2 + at % 9, replacement=True, generator=generator) for at in range(40)]


def padded(items):
    return {"input": pad_sequence(items, True), "labels": pad_sequence(items, True, padding_value=-100)}


def token_loss(logits, labels):
    return functional.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())


def on_tokens(model, batch):
    return token_loss(model(batch["input"]), batch["labels"])


TOKEN_LOSSES = {
    "loss": {"loss": token_loss},
    "batch_loss": {"batch_loss": on_tokens},
    "with its count": {
        "batch_loss": lambda model, batch: (on_tokens(model, batch), (batch["labels"][:, 1:] >= 0).sum())
    },
}


@pytest.mark.parametrize("form", TOKEN_LOSSES)
def test_padded_texts_are_scored_and_trained_by_the_token(form):
    task = Task(lambda: nn.Embedding(5, 5), texts(), validation=texts(), collate=padded, **TOKEN_LOSSES[form])
    engine, model, whole = engine_for(task, 3), model_of(task), padded(texts())
    (loss := on_tokens(model, whole)).backward()
    assert engine.initial(0)[0]["val_loss"] == pytest.approx([loss.item()], rel=1e-5)
    shares = torch.cat([each[1:] for each in texts()]).bincount() / sum(len(each) - 1 for each in texts())
    assert engine.facts["constant"]["val_loss"] == pytest.approx(-(shares @ shares.log()).item(), rel=1e-4)
    trainer = engine.start(
        engine._problem.model_copy(update={"batch_size": 40, "micro_batch_size": 7}), RULES["sgd"], [SGD], 0
    )
    trainer.train(1)
    torch.testing.assert_close(trainer.model.weights[0], model.weight - 0.1 * model.weight.grad)
    assert not engine.notes


def test_what_cannot_be_had_whole_is_said(monkeypatch):
    class Balanced(nn.Linear):
        def forward(self, x):
            return super().forward(x), x.var()

    rows = torch.randn(40, 2, generator=torch.Generator().manual_seed(0)), torch.zeros(40, 1)
    auxiliary = Task(lambda: Balanced(2, 1), rows, lambda out, y: functional.mse_loss(out[0], y) + out[1])
    joined, gradient = engine_for(auxiliary, 8, micro_batch_size=4).notes
    assert "cannot be joined from parts, so train_loss is a mean over parts" in joined
    assert "micro-batches change the gradient" in gradient
    monkeypatch.setattr(scoring, "MOST_OUTPUTS_AT_ONCE", 10)
    large = Task(
        lambda: nn.Linear(2, 1), rows, functional.mse_loss, metrics={"worst": Metric(lambda out, y: out.max())}
    )
    assert "too large to hold, so train_loss, train_worst is a mean" in engine_for(large, 8).notes[0]


RARE = (torch.arange(40) < 4).float()[:, None]
ENTROPY = -(0.1 * math.log(0.1) + 0.9 * math.log(0.9))
AMOUNTS = torch.arange(40.0)[:, None] ** 2


@pytest.mark.parametrize(
    ("layers", "loss", "target", "expected"),
    [
        (lambda: [nn.Linear(2, 1)], functional.binary_cross_entropy_with_logits, RARE, ENTROPY),
        (lambda: [nn.Linear(2, 1), nn.Sigmoid()], functional.binary_cross_entropy, RARE, ENTROPY),
        (lambda: [nn.Linear(2, 2), nn.LogSoftmax(1)], functional.nll_loss, RARE[:, 0].long(), ENTROPY),
        (lambda: [nn.Linear(2, 2)], nn.CrossEntropyLoss(torch.tensor([1.0, 9])), RARE[:, 0].long(), math.log(2)),
        (lambda: [nn.Linear(2, 1)], functional.l1_loss, AMOUNTS, (AMOUNTS - AMOUNTS.median()).abs().mean().item()),
        (lambda: [nn.Linear(2, 1)], lambda out, y: -out.mean(), RARE, None),
    ],
    ids=["logits", "probabilities", "log-probabilities", "class weights", "a median", "no floor"],
)
def test_the_constant_is_the_best_for_the_loss(layers, loss, target, expected):
    task = Task(lambda: nn.Sequential(*layers()), (torch.randn(40, 2), target), loss)
    assert engine_for(task, 8).facts["constant"].get("train_loss") == (expected and pytest.approx(expected, rel=2e-3))
