"""Each model against a plain loop over a model written out again here."""

from dataclasses import replace
from functools import partial

import numpy as np
import plain
import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional

from stepsweep.optimizers import KATE, RULES
from stepsweep.sweeps.protocol import Order, PackedRun
from stepsweep.workers.engines.eager import EagerEngine
from stepsweep.workers.engines.networks import stacks
from stepsweep.workers.engines.rows.resident import crop_and_flip
from stepsweep.workers.models import build_task
from stepsweep.workers.runner import Runner

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def digits(tmp_path):
    """The first 120, as a file and as tensors."""
    data = load_digits()
    np.savez(tmp_path / "digits.npz", x=data.images[:120] / 16, y=data.target[:120])
    task = {"data": str(tmp_path / "digits.npz"), "validation": 0}
    return task, torch.tensor(data.images[:120] / 16, dtype=torch.float32), torch.tensor(data.target[:120])


def plain_loss(make_model, make_optimizer, inputs, y, batch_size, steps, seed):
    torch.manual_seed(seed)
    model = make_model()

    def loss(rows):
        return functional.cross_entropy(model(inputs(rows, model.training)), y[rows])

    plain.train(model, make_optimizer(model.parameters()), loss, len(y), batch_size, steps, seed)
    with torch.no_grad():
        return loss(np.arange(len(y))).item()


def plain_mlp():
    layers = [[nn.Linear(before, 24), nn.BatchNorm1d(24), nn.ReLU(), nn.Dropout(0.3)] for before in (64, 24)]
    return nn.Sequential(*layers[0], *layers[1], nn.Linear(24, 10))


@pytest.fixture(autouse=True)
def _pack_even_two_runs(monkeypatch):
    monkeypatch.setattr("stepsweep.sweeps.planning.widths.FEWEST_FOR_VMAP", 2)


@pytest.mark.parametrize("lrs", [[0.02], [0.005, 0.01, 0.02]], ids=["single", "packed"])
@pytest.mark.parametrize("name", ["kate", "adam", "adagrad_norm"])
def test_mlp_with_batch_norm_and_dropout(direct, digits, name, lrs):
    task, x, y = digits
    # A bias before batch norm has a gradient of pure rounding error, which a tiny eps would blow up.
    options = {"eps": 1e-3} if "eps" in RULES[name].defaults else {}
    task = task | {"model": "mlp", "hidden": [24, 24], "batch_norm": True, "dropout": 0.3}
    sweep_id = direct.submit(
        task=task, optimizers=[{"name": name, **options}], lr=lrs, seeds=[3], steps=30, batch_size=16
    )
    assert [len(pack.runs) for pack in direct.next_order(sweep_id).packs] == [len(lrs)]
    for run in direct.runs_of(direct.finish(sweep_id).id):
        optimizer = partial(plain.optimizer_named(name), lr=run.lr, **options)
        expected = plain_loss(plain_mlp, optimizer, lambda rows, _: x[rows].flatten(1), y, 16, 30, 3)
        assert run.final["train_loss"] == pytest.approx(expected, rel=2e-4)


@pytest.mark.parametrize("lrs", [[0.02], [0.005, 0.01, 0.02]], ids=["single", "packed"])
@pytest.mark.parametrize("large_product", [0, 10**9], ids=["oneDNN", "BLAS"])
def test_plain_mlp_with_automatic_eta(direct, digits, lrs, monkeypatch, large_product):
    monkeypatch.setattr("stepsweep.workers.engines.cpu_tricks.products._LARGE_PRODUCT", large_product)
    task, x, y = digits

    def make_model():
        return nn.Sequential(nn.Linear(64, 20), nn.ReLU(), nn.Linear(20, 12), nn.ReLU(), nn.Linear(12, 10))

    torch.manual_seed(0)
    model = make_model()
    gradients = torch.autograd.grad(functional.cross_entropy(model(x.flatten(1)), y), list(model.parameters()))
    eta = [torch.where(each.abs() > 1e-8, each**-2, 0) for each in gradients]
    task, lrs = task | {"model": "mlp", "hidden": [20, 12]}, [lr * 1e-3 for lr in lrs]
    for run in direct.runs(
        task=task, optimizers=[{"name": "kate", "eta": "auto"}], lr=lrs, seeds=1, steps=30, batch_size=16
    ):
        expected = plain_loss(
            make_model, partial(KATE, lr=run.lr, eta=eta), lambda rows, _: x[rows].flatten(1), y, 16, 30, 0
        )
        assert run.final["train_loss"] == pytest.approx(expected, rel=1e-4)


def augmented_one_by_one(images):
    top, left = torch.randint(9, (2, len(images), 1))
    mirrored, padded = torch.rand(len(images), 1) < 0.5, functional.pad(images, (4, 4, 4, 4))
    crops = [image[row : row + 8, column : column + 8] for image, row, column in zip(padded, top, left, strict=True)]
    return torch.stack([crop.flip(1) if flip else crop for crop, flip in zip(crops, mirrored, strict=True)])


def image_inputs(x, augment):
    def inputs(rows, training):
        images = augmented_one_by_one(x[rows]) if training and augment else x[rows]
        return ((images - x.mean()) / x.std(correction=0))[:, None]

    return inputs


@pytest.mark.parametrize("width", [1, 2], ids=["single", "packed as on a GPU"])
def test_cnn_with_augmentation(direct, digits, monkeypatch, width):
    monkeypatch.setattr("stepsweep.sweeps.planning.packs.pack_width", lambda *_: width)
    task, x, y = digits

    def make_model():
        blocks = [
            [nn.Conv2d(*sizes, 3, padding=1), nn.BatchNorm2d(sizes[1]), nn.ReLU(), nn.MaxPool2d(2)]
            for sizes in [(1, 4), (4, 6)]
        ]
        return nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), nn.Dropout(0.2), nn.Linear(24, 10))

    task = task | {"model": "cnn", "channels": [4, 6], "batch_norm": True, "dropout": 0.2, "augment": True}
    # Small steps: rounding can change which pixel wins a pooling, and large ones would magnify that.
    for run in direct.runs(task=task, optimizers=["sgd"], lr=[0.01, 0.02], seeds=1, steps=25, batch_size=16):
        expected = plain_loss(make_model, partial(torch.optim.SGD, lr=run.lr), image_inputs(x, True), y, 16, 25, 0)
        assert run.final["train_loss"] == pytest.approx(expected, rel=2e-4)


@pytest.mark.slow
def test_resnet18(direct, digits):
    from benchmarks.peers.models import PlainResNet18

    task, x, y = digits
    (run,) = direct.runs(
        task=task | {"model": "resnet18"}, optimizers=["sgd"], lr=3e-4, seeds=1, steps=8, batch_size=32
    )
    expected = plain_loss(
        partial(PlainResNet18, 1, 10), partial(torch.optim.SGD, lr=3e-4), image_inputs(x, False), y, 32, 8, 0
    )
    assert run.final["train_loss"] == pytest.approx(expected, rel=5e-4)
    assert abs(run.final["train_loss"] - run.initial["train_loss"]) > 0.005
    assert sum(each.numel() for each in PlainResNet18(3, 10).parameters()) == 11_173_962


@pytest.mark.slow  # It downloads the encoder.
def test_bert_with_padding_and_dropout(direct, tmp_path):
    transformers = pytest.importorskip("transformers")
    texts = [f"{'really ' * (at % 6)}{['awful', 'lovely'][at % 2]} day number {at}" for at in range(24)]
    (tmp_path / "texts.csv").write_text("text,label\n" + "".join(f"{text},{at % 2}\n" for at, text in enumerate(texts)))
    task = {"model": "bert", "data": str(tmp_path / "texts.csv"), "validation": 0, "pretrained": ENCODER}
    (run,) = direct.runs(task=task, optimizers=[{"name": "adam", "eps": 1e-5}], lr=1e-4, seeds=1, steps=8, batch_size=6)

    class Classifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.AutoModelForSequenceClassification.from_pretrained(ENCODER, num_labels=2)

        def forward(self, encoded):
            return self.model(**encoded).logits

    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)

    def inputs(rows, training):
        return tokenizer([texts[row] for row in rows], padding=True, return_tensors="pt")

    expected = plain_loss(
        Classifier, partial(torch.optim.Adam, lr=1e-4, eps=1e-5), inputs, torch.arange(24) % 2, 6, 8, 0
    )
    assert run.final["train_loss"] == pytest.approx(expected, rel=1e-4)
    assert run.final["train_loss"] < run.initial["train_loss"] - 0.02


@pytest.fixture
def mlp_order(direct, digits):
    def order(lr, optimizer="sgd", precision=None, **task):
        task = digits[0] | {"model": "mlp", "dropout": 0.1} | task
        spec = {"task": task, "optimizers": [optimizer], "lr": lr, "seeds": 1, "steps": 60, "precision": precision}
        return replace(direct.next_order(direct.submit(**spec)), slice_seconds=600)

    return order


def losses(report):
    return [outcome.measures["final"]["train_loss"] for outcome in report.packs[0].outcomes]


@pytest.mark.parametrize("task", [{"batch_norm": True}, {"dropout": 0}], ids=["batch norm", "plain"])
@pytest.mark.parametrize(
    ("optimizer", "lr"), [("adam", 0.01), ("sgd", [0.1, 1e30]), ("kate", [0.01, 0.1, 1]), ("radam", 0.01)]
)
def test_checkpoints_continue_exactly_in_another_engine(direct, mlp_order, optimizer, lr, task):
    order = mlp_order(lr, optimizer, **task)
    unbroken, interruptions = direct.train(order).packs[0], 0
    while not (report := direct.train(replace(order, slice_seconds=0)).packs[0]).ended:
        assert report.outcomes[0].curve["step"][-1] <= report.share_done * 60 * len(report.outcomes)
        saved, direct.runner = direct.train(Order("suspend")).packs[0].checkpoint, Runner()
        order, interruptions = replace(order, packs=[replace(order.packs[0], checkpoint=saved)]), interruptions + 1
        torch.rand(3)
    assert interruptions >= 5
    assert report.outcomes == unbroken.outcomes


@pytest.mark.parametrize(
    ("task", "points", "widths"),
    [
        ({}, 2, [2]),
        ({}, 40, [20, 20]),
        ({"dropout": 0.1}, 4, [1] * 4),
        ({"dropout": 0.1}, 5, [5]),
        ({"hidden": [999] * 2}, 2, [1, 1]),
        ({"model": "cnn"}, 8, [1] * 8),
    ],
)
def test_runs_are_packed_only_where_that_wins(direct, digits, monkeypatch, task, points, widths):
    monkeypatch.undo()
    sweep_id = direct.submit(
        task=digits[0] | {"model": "mlp"} | task,
        optimizers=["sgd"],
        lr={"min": 1e-3, "max": 1, "points": points},
        seeds=1,
    )
    assert [len(pack.runs) for pack in direct.next_order(sweep_id).packs] == widths


def test_diverged_runs_leave_the_pack(direct, mlp_order):
    mixed = direct.train(mlp_order([0.01, 0.1, 1e30, 1e35]))
    assert [outcome.status for outcome in mixed.packs[0].outcomes] == ["finished"] * 2 + ["diverged"] * 2
    assert mixed.packs[0].outcomes[3].curve["step"] == [0, 10]
    assert losses(mixed)[:2] == pytest.approx(losses(direct.train(mlp_order([0.01, 0.1]))), rel=1e-5)


def test_a_pack_that_runs_out_of_memory_narrows_and_goes_on(direct, mlp_order, monkeypatch):
    order = mlp_order([0.01, 0.02, 0.04, 0.08, 0.1])
    whole, backward, widths = losses(direct.train(order)), stacks.Stack.backward, set()

    def in_little_memory(stack, *arguments):
        widths.add(stack.runs)
        if stack.runs > 2:
            raise torch.OutOfMemoryError
        return backward(stack, *arguments)

    monkeypatch.setattr(stacks.Stack, "backward", in_little_memory)
    assert losses(direct.train(order)) == pytest.approx(whole, rel=1e-4)
    assert widths == {5, 3, 2}


@pytest.mark.parametrize("lr", [0.01, [0.003, 0.01]], ids=["single", "packed"])
def test_bfloat16_learns_alike_with_state_in_float32(direct, mlp_order, lr):
    order = mlp_order(lr, "adam", "bfloat16")
    low, full = losses(direct.train(order)), losses(direct.train(mlp_order(lr, "adam")))
    assert low != full
    assert low == pytest.approx(full, rel=0.1)
    direct.train(replace(order, slice_seconds=0))
    assert b"BFloat16" not in direct.train(Order("suspend")).packs[0].checkpoint


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize(
    "task",
    [{"model": "mlp"}, {"model": "mlp", "batch_norm": True}, {"model": "cnn", "augment": True}, {"model": "resnet18"}],
    ids=str,
)
def test_a_step_never_reads_a_value_back_from_the_device(direct, digits, task, runs):
    """Tensors on the `meta` device have no values, so any synchronisation or stray CPU tensor is an error."""
    (pack, *_) = direct.next_order(
        direct.submit(task=digits[0] | task, optimizers=["adagrad_norm"], lr=1, batch_size=4)
    ).packs
    engine = EagerEngine(build_task(pack.problem.task, direct.fetch, "meta"), pack.problem, "meta", 1)
    problem = pack.problem.model_copy(update={"clip_norm": 1.0, "micro_batch_size": 2})
    trainer = engine.start(problem, RULES["adagrad_norm"], [PackedRun(0.1, pack.runs[0].options)] * runs, seed=0)
    trainer.train(2)
    assert all(weight.grad.is_meta for weight in trainer.model.weights)


def test_augmentation_reaches_every_shift_and_both_directions():
    torch.manual_seed(0)
    image = torch.arange(1, 82, dtype=torch.uint8).reshape(1, 9, 9, 1)
    assert len(crop_and_flip(image.expand(4000, 9, 9, 1)).unique(dim=0)) == 2 * 9 * 9


def test_mlp_regression(direct, digits):
    task, x, y = digits
    task = task | {"model": "mlp", "hidden": 8, "objective": "regression"}
    for run in direct.runs(task=task, optimizers=["sgd"], lr=[1e-3, 2e-3], seeds=1, steps=40):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.ReLU(), nn.Linear(8, 1))

        def loss(rows, model=model):
            return functional.mse_loss(model(x[rows])[:, 0], y[rows].float())

        plain.train(model, torch.optim.SGD(model.parameters(), lr=run.lr), loss, len(y), 32, 40, 0)
        assert run.final == {"train_loss": pytest.approx(loss(slice(None)).item(), rel=1e-5)}
