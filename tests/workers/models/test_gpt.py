"""The language model against a plain loop over a model that is written out again."""

import json
import math
from collections import Counter

import numpy as np
import plain
import pytest
import torch
from places import DATA, EXAMPLES, needs_data
from torch.nn.functional import cross_entropy

from benchmarks.peers.gpt import PlainGpt
from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.models.gpt import GptKeys, weight_names
from stepsweep.sweeps.spec.document import parse_yaml
from stepsweep.workers.models.gpt import Decoder
from stepsweep.workers.runner import Runner

WORDS = ["the", "café", "is", "shut,", "and", "nobody", "knows", "why.", '"Go', 'home!"', "we", "said\n"]
TEXT = " ".join(np.random.default_rng(0).choice(WORDS, 500))
SIZE = {"layers": 2, "heads": 2, "width": 16, "context": 8}


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "story.txt").write_text(TEXT)
    task = {"model": "gpt", "data": str(tmp_path / "story.txt"), **SIZE}
    return {"task": task, "optimizers": ["adamw"], "lr": 0.01, "seeds": [3], "steps": 20, "batch_size": 4}


def plain_validation_loss(text, size, lr, steps, batch_size, seed, dropout=0.0, z_loss=0.0):
    """With the model's default recipe, and a weight decay of 0.1."""
    numbers, context = {each: at for at, each in enumerate(sorted(set(text)))}, size["context"]
    tokens, cut = torch.tensor([numbers[each] for each in text]), round(0.9 * len(text))
    train, validation = tokens[:cut].unfold(0, context + 1, 1), tokens[cut:].unfold(0, context + 1, context)
    torch.manual_seed(seed)
    model = PlainGpt(len(numbers), **size, dropout=dropout)
    matrices, vectors = ([each for each in model.parameters() if each.dim() == rank] for rank in (2, 1))
    optimizer = torch.optim.AdamW([{"params": matrices}, {"params": vectors, "weight_decay": 0}], weight_decay=0.1)
    warmup = round(steps / 20)
    for step, batch in enumerate(plain.batches(seed, len(train), batch_size, steps)):
        cosine = 0.55 + 0.45 * math.cos(math.pi * (step - warmup) / (steps - warmup))
        for group in optimizer.param_groups:
            group["lr"] = lr * ((step + 1) / warmup if step < warmup else cosine)
        logits = model(train[batch, :-1])
        optimizer.zero_grad()
        (cross_entropy(logits.mT, train[batch, 1:]) + z_loss * (logits.logsumexp(2) ** 2).mean()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    with torch.no_grad():
        return cross_entropy(model.eval()(validation[:, :-1]).mT, validation[:, 1:]).item()


@pytest.mark.parametrize(
    ("optimizer", "keys", "more"),
    [
        ("adamw", {}, {}),
        ("adamw", {"dropout": 0.2}, {}),
        ("torch.optim.AdamW", {"z_loss": 0.1}, {"micro_batch_size": 3}),
    ],
)
def test_it_equals_a_plain_loop(direct, inspects_here, spec, optimizer, keys, more):
    spec["task"] |= keys
    (run,) = direct.runs(**spec | {"optimizers": [{"name": optimizer, "weight_decay": 0.1}]}, **more)
    assert run.final["val_loss"] == pytest.approx(plain_validation_loss(TEXT, SIZE, 0.01, 20, 4, 3, **keys), rel=1e-4)
    assert run.final["val_loss"] < run.initial["val_loss"] - 0.3
    assert run.final["val_perplexity"] == pytest.approx(math.exp(run.final["val_loss"]))


@pytest.mark.slow
def test_its_step_can_be_replayed(direct, spec):
    direct.runner = Runner(as_on_gpu=True)
    report = direct.train(direct.next_order(direct.submit(**spec, reuse=False)))
    assert report.notes == []
    (run,) = direct.runs(**spec | {"optimizers": [{"name": "adamw", "weight_decay": 0.1}]})
    assert run.final["val_loss"] == pytest.approx(plain_validation_loss(TEXT, SIZE, 0.01, 20, 4, 3), rel=1e-4)


@pytest.mark.slow
@needs_data
def test_the_example_on_shakespeare_starts_as_a_plain_loop(direct):
    example = parse_yaml((EXAMPLES / "shakespeare.yaml").read_bytes())
    (run,) = direct.runs(**example | {"steps": 40, "seeds": 1})
    size, text = {key: example["task"][key] for key in SIZE}, (DATA / "text/shakespeare.txt").read_text()
    assert run.initial["val_loss"] == pytest.approx(math.log(65), abs=0.1)
    assert run.final["val_loss"] == pytest.approx(plain_validation_loss(text, size, 1e-3, 40, 12, 0), abs=0.005)


def test_good_is_within_a_hundredth_and_the_trivial_model_knows_frequencies(direct, spec):
    results = direct.results(**spec | {"steps": 1})
    held_out = TEXT[round(0.9 * len(TEXT)) + 1 :]
    targets = held_out[: len(held_out) // 8 * 8]
    entropy = -sum(count * math.log(count / len(targets)) for count in Counter(targets).values()) / len(targets)
    assert (results.within, results.settings[0].reference.score) == (0.01, pytest.approx(entropy))
    assert direct.results(**spec | {"steps": 1, "tolerance": 0.1}).within is None


@pytest.mark.parametrize("keys", [{}, {"qk_norm": True, "tie_embeddings": False}])
def test_planning_knows_its_weights_and_no_token_sees_a_later_one(keys):
    model, tokens = Decoder(20, own := GptKeys(**SIZE, **keys)), torch.arange(8)[None]
    assert list(dict(model.named_parameters())) == weight_names(own)
    changed = (model(tokens) != model(torch.where(tokens == 5, 19, tokens))).any(2)
    assert changed.tolist() == [[False] * 5 + [True] * 3]


def test_muon_takes_the_blocks_matrices_and_lbfgs_is_given_no_groups(direct, inspects_here, spec):
    results = direct.results(**spec | {"optimizers": ["muon", {"name": "lbfgs", "max_iter": 1}], "steps": 2})
    muon = next(each for each in results.methods if each.label == "muon")
    total = sum(each.numel() for each in Decoder(len(set(TEXT)), GptKeys(**SIZE)).parameters())
    assert (results.failed, muon.shares["muon"]) == (0, pytest.approx(2 * 12 * 16**2 / total))


@pytest.mark.parametrize(
    ("keys", "more", "message"),
    [
        ({"heads": 3}, {}, "3 heads do not divide the width, 16"),
        ({"context": 512}, {}, "the validation text has 2.. tokens, and one row needs 513"),
        ({"validation": 0.6, "test": 0.6}, {}, "the training text has 0 tokens"),
        ({"data": "synthetic"}, {}, "needs a text file or a column of text"),
        ({"target_column": "y"}, {}, "does not apply to gpt"),
        ({"width": 32768, "layers": 40}, {}, "weights; the limit is"),
        ({}, {"groups": [{"match": "*.bias", "weight_decay": 0}]}, "matches no parameter; there are token_embedding"),
    ],
)
def test_what_it_cannot_train_is_refused(direct, spec, keys, more, message):
    spec["task"] |= keys
    with pytest.raises(InputError, match=message):
        direct.submit(**spec, **more)


def test_a_column_of_texts_trains_as_the_file_of_their_lines(direct, spec, tmp_path):
    lines = [line.strip() for line in TEXT.splitlines()]
    (tmp_path / "story.txt").write_text("".join(f"{line}\n" for line in lines))
    records = [json.dumps({"title": f"Chapter {at}", "body": line}) for at, line in enumerate(lines)]
    (tmp_path / "story.jsonl").write_text("\n".join(records))
    (of_file,) = direct.runs(**spec | {"steps": 2})
    spec["task"] |= {"data": str(tmp_path / "story.jsonl")}
    with pytest.raises(InputError, match=r"say which column .* 'title' and 'body'"):
        direct.submit(**spec)
    spec["task"] |= {"text_column": "Body"}
    assert direct.runs(**spec | {"steps": 2})[0].final == of_file.final
