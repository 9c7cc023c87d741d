"""Runs that release 0.1.0 got wrong are never ranked with new ones."""

from dataclasses import replace

import pytest
from sqlalchemy import select

from stepsweep.service.db.models import RunRow, SweepRow
from stepsweep.service.dispatch.packs import store_report
from stepsweep.service.sweeps import actions, views
from stepsweep.sweeps.spec.sweep import Extension

SPEC = {
    "task": {"model": "mlp", "data": "digits", "hidden": 4, "train_rows": 200},
    "optimizers": ["sgd", "muon"],
    "lr": 0.01,
    "seeds": 2,
    "steps": 10,
}
WRONG = 123.0


def as_if_from_the_first_release(direct, sweep_id):
    with direct.context.database.write() as session:
        sweep = session.get(SweepRow, sweep_id)
        sweep.plan, sweep.revision = (
            {key: each for key, each in sweep.plan.items() if key != "edition"},
            sweep.revision + 1,
        )
        for run in session.scalars(select(RunRow).where(RunRow.measures.is_not(None))):
            run.software, run.measures = "old", run.measures | {"final": run.measures["final"] | {"train_loss": WRONG}}


@pytest.mark.usefixtures("inspects_here")
@pytest.mark.parametrize("was_finished", [False, True], ids=["left unfinished", "extended"])
def test_muon_is_trained_again_and_the_rest_is_kept(direct, was_finished):
    sweep_id = direct.submit(**SPEC | {"seeds": 1 if was_finished else 2})
    order = direct.next_order(sweep_id)
    store_report(
        direct.context, sweep_id, direct.train(replace(order, packs=order.packs[:2], slice_seconds=99)), direct.worker
    )
    if was_finished:
        direct.finish(sweep_id)
    as_if_from_the_first_release(direct, sweep_id)
    if was_finished:
        actions.extend(direct.context, sweep_id, Extension(seeds=2), "me")
    runs = direct.runs_of(direct.finish(sweep_id).id)
    assert [(run.label, run.seed) for run in runs if run.final["train_loss"] == WRONG] == [("sgd", 0)]
    assert views.sweep_page(direct.context, 1, 0).items[0].progress.finished == len(runs) == 4
    assert any("trained again" in event.message for event in views.events(direct.context, sweep_id, 0, 99))


def test_so_is_a_network_that_was_scored_on_a_sample(direct):
    sweep_id = direct.results(
        **SPEC | {"task": {"model": "mlp", "data": "digits"}, "optimizers": ["sgd"], "seeds": 1}
    ).id
    as_if_from_the_first_release(direct, sweep_id)
    actions.extend(direct.context, sweep_id, Extension(seeds=2), "me")
    assert WRONG not in [run.final["train_loss"] for run in direct.runs_of(direct.finish(sweep_id).id)]
