"""Answers from real training, through the API, the pages and the commands."""

import html
import io
import json
import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from apis import api_of, refusal
from places import needs_data
from processes import TOKEN
from pytest import approx
from sklearn.datasets import load_breast_cancer
from sqlalchemy import select, update
from typer.testing import CliRunner

from stepsweep.service.cli import reports, training
from stepsweep.service.db.models import DeliveryRow, SweepRow
from stepsweep.service.sweeps import views
from stepsweep.sweeps.charts.drawings import draw
from stepsweep.sweeps.protocol import Outcome

TASK = {"model": "logistic", "data": "breast_cancer", "validation": 0.2, "standardize": True}
SPEC = {
    "task": TASK,
    "optimizers": ["kate", "adagrad"],
    "lr": {"min": 1e-5, "max": 1e3, "points": 17},
    "seeds": 3,
    "steps": 200,
}
HEART = SPEC | {"task": {"model": "logistic", "data": "heart", "validation": 0.2}, "seeds": 5, "steps": 1000}


@pytest.fixture
def direct(make_direct):
    hooks = {"webhooks": ["http://127.0.0.1:1/unsent"], "webhook_secret": "s", "public_url": "https://sweeps.test"}
    return make_direct(is_private=False, token=TOKEN, **hooks)


@pytest.fixture
def api(direct):
    with api_of(direct) as client:
        yield client


@pytest.fixture
def command(direct, monkeypatch):
    monkeypatch.setenv("STEPSWEEP_HOME", str(direct.context.config.home))
    return lambda *arguments: CliRunner().invoke(reports.commands, arguments, catch_exceptions=False)


def page(api, path):
    response = api.get(f"http://testserver/{path}")
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub(r"(?s)<script.*?</script>|<.*?>", " ", response.text)).split())


def webhooks(direct):
    with direct.context.database.read() as session:
        return list(map(json.loads, session.scalars(select(DeliveryRow.body))))


def make_fail(direct, fails):
    """Runs for which `fails(optimizer, lr)` holds are reported as if they had raised."""
    train = direct.train

    def failing(order):
        report, packs = train(order), {pack.id: pack for pack in order.packs}
        for each in report.packs:
            for at, run in enumerate(packs[each.pack].runs):
                if fails(packs[each.pack].optimizer, run.lr):
                    each.outcomes[at] = Outcome("failed", error="RuntimeError: broken")
        return report

    direct.train = lambda order: failing(replace(order, slice_seconds=600))


class Nightly:
    def __init__(self, direct, api):
        self.direct, self.api = direct, api
        self.upload(1)
        self.spec = SPEC | {"task": {"model": "logistic", "data": "lab"}}
        self.path = f"schedules/{api.post('schedules', json={'spec': self.spec}).json()['id']}"
        self.baseline = self.fire()

    def upload(self, scale):
        x, y = load_breast_cancer(return_X_y=True)
        frame = pd.DataFrame(scale * (x - x.mean(0))[:, :6] / x.std(0)[:6], columns=list("abcdef")).assign(label=y)
        assert self.api.post("datasets?name=lab", content=frame.to_csv(index=False)).is_success

    def fire(self):
        return self.direct.finish(self.api.post(f"{self.path}/run").json()["id"]).id

    def history(self):
        return self.api.get(f"{self.path}/history").json()


@pytest.fixture
def nightly(direct, api):
    return Nightly(direct, api)


def test_rescaled_features_raise_an_alarm_and_pinning_leaves_history_alone(nightly, api):
    nightly.fire()
    nightly.upload(100)
    flagged, before = nightly.fire(), nightly.history()
    assert [each["comparison"]["answer"] for each in before] == ["worse", "unchanged", "unchanged"]
    assert [each["answer"] for each in before[0]["comparison"]["methods"]] == ["unchanged", "worse"]
    assert "Worse for adagrad: the good range was" in page(api, nightly.path)
    assert "worse than its schedule's baseline" in page(api, f"sweeps/{flagged}")
    api.patch(nightly.path, json={"baseline": flagged})
    assert nightly.history() == before
    assert "The latest firing is the baseline" in page(api, nightly.path)


def test_an_optimizer_that_fails_in_every_run_is_an_alarm_everywhere(nightly, direct, api, command):
    make_fail(direct, lambda optimizer, lr: optimizer == "adagrad")
    broken = nightly.fire()
    said = {body["event"]: body["text"] for body in webhooks(direct) if body["sweep"]["id"] == broken}
    assert "finished with 51 failed runs" in said["sweep.finished"]
    assert said["sweep.regressed"].endswith(
        f"Worse for adagrad: every run failed. Unchanged: kate. https://sweeps.test/sweeps/{broken}"
    )
    for path in ("", "schedules", nightly.path, f"sweeps/{broken}", f"api/v1/sweeps/{broken}/report"):
        assert "finished with 51 failed runs" in page(api, path)
    assert "finished with 51 failed runs" in command("list").stdout
    assert "so adagrad could not be ranked" in command("show", broken).stdout
    compared = command("compare", nightly.baseline, broken)
    assert (compared.exit_code, bool(re.search(r"^adagrad .*→ – .* worse", compared.stdout, re.M))) == (3, True)
    assert [training.exit_status(views.sweep(direct.context, each)) for each in (nightly.baseline, broken)] == [0, 1]


def test_a_night_in_which_every_run_fails_is_an_alarm(nightly, direct):
    make_fail(direct, lambda optimizer, lr: True)
    nightly.fire()
    sweep = nightly.history()[0]["sweep"]
    assert (sweep["state"], sweep["regressed"]) == ("failed", True)
    assert {"sweep.failed", "sweep.regressed"} < {body["event"] for body in webhooks(direct)}


def test_a_firing_that_cannot_be_compared_says_why(nightly, api):
    nightly.fire()
    api.post(f"sweeps/{api.post(f'{nightly.path}/run').json()['id']}/cancel")
    assert "The latest firing: It was cancelled, so it could not be compared." in page(api, nightly.path)
    api.patch(nightly.path, json={"spec": SPEC | {"task": TASK | {"validation": 0}}})
    other = nightly.fire()
    why = "the baseline is scored by val_loss, which the other sweep does not record"
    assert f"The latest firing: It could not be compared with the baseline: {why}" in page(api, nightly.path)
    assert why in page(api, f"compare?sweep={nightly.baseline}&sweep={other}")


@needs_data
def test_scaled_columns_are_an_alarm_in_the_rows_own_figures_and_more_steps_are_better(direct, command):
    plain, scaled = (direct.results(**HEART | {"task": HEART["task"] | {"feature_scale": each}}).id for each in (0, 5))
    forth = command("compare", plain, scaled)
    assert (forth.exit_code, "0.3412 → 0.516" in forth.stdout, "Worse for adagrad" in forth.stdout) == (3, True, True)
    back = command("compare", scaled, plain).stdout
    was, now = re.search(r"Better for adagrad: the good range was (.*?) and is now (.*?)\. ", back).groups()
    assert f"{was} → {now}" in back
    longer = command("compare", direct.results(**HEART | {"steps": 10}).id, plain)
    assert "Better for adagrad: the best score improved from 0.6548 to 0.3412" in longer.stdout
    assert longer.exit_code == 0


@needs_data
def test_every_good_stretch_is_in_the_table_and_the_bars(direct, api):
    view = {"metric": "val_accuracy", "tolerance": 0.2}
    results = direct.results(**HEART | view | {"grid": {"batch_size": [64, "full"]}, "seeds": 3})
    assert "kate ≥ 4.36 4.1 to 4.6 4.36 0.0025 to 33, 580 to 1000" in page(api, f"sweeps/{results.id}?panel=1")
    bars = draw(results, panel=1).spec["datasets"]["ranges"]
    assert sum(bar["end"] - bar["decade"] for bar in bars if bar["method"] == "kate") == approx(4.36, abs=0.01)


@needs_data
def test_ties_and_column_scales_reach_the_headline_the_report_and_latex(direct, api):
    spec = SPEC | {
        "task": TASK | {"standardize": False},
        "steps": 20,
        "grid": {"task.data": ["breast_cancer", "synthetic", "heart"]},
    }
    results = direct.results(**spec | {"optimizers": ["kate", {"name": "kate", "label": "twin"}]})
    latex = api.get(f"sweeps/{results.id}/export?format=latex").text
    for text in (results.verdict, page(api, f"api/v1/sweeps/{results.id}/report"), latex):
        assert "(kate and twin) are not separable in any with 3 seeds" in text
        assert re.search(r"Column scales differ up to [\d,]+-fold in 2 of the 3 settings", text)


def test_a_gap_breaks_the_line_and_is_marked(direct):
    make_fail(direct, lambda optimizer, lr: lr == 1)
    results = direct.results(**SPEC | {"optimizers": ["adagrad"]})
    svg = draw(results).render("svg").decode()
    assert re.search(r'mark-line.*?<path[^>]* d="([^"]*)"', svg)[1].count("M") == 2
    assert ">failed</text>" in svg


@pytest.mark.parametrize(("metric", "sign"), [("val_accuracy", -1), ("val_loss", 1)])
def test_every_figure_can_be_recomputed_from_the_csv(direct, api, metric, sign):
    sweep_id = direct.results(**SPEC | {"grid": {"batch_size": [4, 32]}}).id
    runs = pd.read_csv(io.BytesIO(api.get(f"sweeps/{sweep_id}/export?metric={metric}").content))
    assert runs["initial"].equals(runs[f"initial.{metric}"])
    runs["score"] = np.fmin(sign * runs[metric].where(runs.status == "finished"), sign * runs["initial"])
    results = api.get(f"sweeps/{sweep_id}/results?metric={metric}").json()
    for method in results["methods"]:
        rivals = runs[runs.setting == method["setting"]]
        own = rivals[rivals.method == method["index"]]
        curve, x = own.groupby("lr").score.mean(), np.linspace(-5, 3, 80_001)
        y, at_best = np.interp(x, np.log10(curve.index), curve), own[np.isclose(own.lr, method["best_lr"], atol=0)]
        reference = min(sign * own["initial"].mean(), sign * own[f"constant.{metric}"].mean())
        bests = rivals.groupby(["method", "lr"]).score.mean().min(), y.min()
        targets = [0.9 * best + 0.1 * reference for best in bests]
        near = abs(x - math.log10(method["best_lr"])) <= 1.5
        recomputed = {
            "initial": own["initial"].mean(),
            "best": sign * curve.min(),
            "target": sign * targets[0],
            "good_decades": 8 * (y <= targets[0]).mean(),
            "own_good_decades": 8 * (y <= targets[1]).mean(),
            "sensitivity": (y[near] - y.min()).mean(),
        }
        assert {name: method[name] for name in recomputed} == approx(recomputed, abs=1e-3)
        assert results["settings"][method["setting"]]["reference"]["score"] == approx(sign * reference)
        assert method["intervals"]["best"][1] - sign * at_best.score.mean() == approx(4.302653 * at_best.score.sem())


def test_the_target_and_within_change_like_the_tolerance(direct, api, command):
    sweep_id = direct.results(**SPEC, within=0.5).id

    def shown(*options):
        first = json.loads(command("show", sweep_id, "--json", *options).stdout)
        best = min(method["best"] for method in first["methods"])
        return first["methods"][0]["target"], best, first["settings"][0]["reference"]["score"]

    target, best, reference = shown()
    assert target == approx(1.5 * best)
    assert shown("--target", "0.4")[0] == 0.4
    assert shown("--within", "0.1")[0] == approx(1.1 * best)
    assert shown("--tolerance", "0.1")[0] == approx(0.9 * best + 0.1 * reference)
    assert r"$\leq$ 0.4, as given" in command("export", sweep_id, "--format", "latex", "--target", "0.4").stdout
    assert "not both" in refusal(api.get(f"sweeps/{sweep_id}/results?within=0.1&tolerance=0.1"))
    assert "tolerance=" not in api.get(f"http://testserver/sweeps/{sweep_id}").text


def test_a_constant_schedule_is_called_unfair_until_the_others_decay_too(direct):
    spec = SPEC | {"optimizers": ["kate", "adam", "sgd"], "lr": [1e-3, 1e-2, 0.1, 1]}
    caution = "A constant schedule favours kate, which decays by itself: give {} lr_schedule: linear too."
    assert caution.format("sgd and adam") in direct.results(**spec).cautions
    linear = {"name": "adam", "label": "adam-linear", "lr_schedule": "linear"}
    assert caution.format("sgd") in direct.results(**spec | {"optimizers": [*spec["optimizers"], linear]}).cautions
    both = direct.results(**spec, grid={"lr_schedule": ["constant", "linear"]})
    assert "schedule favours" not in both.verdict
    assert len({method.target for method in both.methods}) == 1
    assert "adam (lr_schedule=linear)" in {method.name_in_setting for method in both.methods}


def test_the_test_split_is_shown_and_never_chosen_by(direct, api):
    results = direct.results(**SPEC | {"task": TASK | {"test": 0.2}})
    first = results.methods[0]
    at_best = [run for run in direct.runs_of(results.id) if (run.method, run.lr) == (first.index, first.best_lr)]
    assert first.test == approx(np.mean([run.final["test_loss"] for run in at_best]))
    assert "Test score: test_loss at the best step size" in page(api, f"sweeps/{results.id}")
    assert "only reported" in refusal(api.get(f"sweeps/{results.id}/results?metric=test_loss"))


def test_results_stored_by_an_earlier_edition_are_made_again(direct, api):
    results = direct.results(**SPEC)
    old = results.model_copy(update={"verdict": "as it was worded"}).model_dump_json(exclude={"edition"})
    with direct.context.database.write() as session:
        session.execute(update(SweepRow).values(results=old, revision=SweepRow.revision + 1))
    assert api.get(f"sweeps/{results.id}/results").json()["verdict"] == results.verdict
