import threading
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from specs import SMALL, outcomes
from sqlalchemy import create_engine, event, inspect, text

from stepsweep.service.db.models import Base
from stepsweep.service.dispatch import packs, rounds
from stepsweep.service.sweeps import actions, views
from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.protocol import Order, Outcome
from stepsweep.sweeps.spec.sweep import Extension


def test_migrations_make_what_the_models_say(stored):
    with stored.context.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_newer_database_is_refused_untouched(make_direct, database_url):
    engine = create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE alembic_version (version_num text)"))
        connection.execute(text("INSERT INTO alembic_version VALUES ('9999')"))
    with pytest.raises(InputError, match="newer stepsweep"):
        make_direct(database_url=database_url)
    assert inspect(engine).get_table_names() == ["alembic_version"]
    engine.dispose()


def test_small_writes_do_not_pile_up_in_the_sqlite_log(direct, tmp_path):
    for _ in range(100):
        direct.submit(**SMALL)
    assert (tmp_path / "home" / "stepsweep.db-wal").stat().st_size < 5 * 2**20


def test_a_report_that_arrives_twice_or_late_is_stored_once(stored):
    sweep_id = stored.submit(**SMALL)
    report = stored.train(stored.next_order(sweep_id))
    threads = [
        threading.Thread(target=packs.store_report, args=[stored.context, sweep_id, report, stored.worker])
        for _ in range(4)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    first = outcomes(stored.runs_of(sweep_id))
    late = replace(
        report, packs=[replace(each, outcomes=[Outcome("failed", error="late")] * 4) for each in report.packs]
    )
    packs.store_report(stored.context, sweep_id, late, stored.worker)
    assert outcomes(stored.runs_of(stored.finish(sweep_id).id)) == first
    assert views.sweep(stored.context, sweep_id).progress.ended == len(first) == 24


def test_two_dispatchers_add_a_round_once(stored):
    sweep_id = stored.submit(**SMALL)
    threads = [threading.Thread(target=rounds.advance, args=[stored.context, sweep_id, []]) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(stored.runs_of(sweep_id)) == 24


def fail_first_runs(stored, sweep_id):
    """Trains the sweep with each run of kate at its lowest step size failing. Returns how often each was tried."""
    tries = 0
    while order := stored.next_order(sweep_id):
        report = stored.train(order)
        for pack, each in zip(order.packs, report.packs, strict=False):
            if pack.optimizer == "kate" and pack.runs[0].lr == 1e-5:
                each.outcomes[0], tries = Outcome("failed", error="Traceback\nValueError: no luck"), tries + 1
        packs.store_report(stored.context, sweep_id, report, stored.worker)
    return tries / 3


def test_failed_runs_are_retried_a_few_times_and_then_on_request(stored):
    sweep_id = stored.submit(**SMALL)
    assert fail_first_runs(stored, sweep_id) == 3
    sweep = views.sweep(stored.context, sweep_id)
    assert (sweep.state, sweep.progress.failed) == ("finished", 3)
    assert {run.error for run in stored.runs_of(sweep_id)} == {None, "Traceback\nValueError: no luck"}
    assert "incomplete" in next(each for each in stored.finish(sweep_id).methods if each.label == "kate").flags
    actions.act(stored.context, sweep_id, "retry", "me")
    assert [[run.lr for run in pack.runs] for pack in stored.next_order(sweep_id).packs] == [[1e-5]] * 3
    stored.finish(sweep_id)
    assert outcomes(stored.runs_of(sweep_id)) == outcomes(stored.runs(**SMALL, reuse=False))


def test_a_pack_that_keeps_killing_its_worker_fails_in_the_end(stored):
    sweep_id, deaths = stored.submit(**SMALL | {"optimizers": ["sgd"], "seeds": 1}), 0
    while order := stored.next_order(sweep_id):
        packs.store_death(stored.context, sweep_id, [order.packs[0].id], "killed")
        deaths += 1
    sweep = views.sweep(stored.context, sweep_id)
    assert (deaths, sweep.state) == (6, "failed")
    assert "may need more memory" in sweep.error


def trained_runs(stored, sweep_id):
    stored.finish(sweep_id)
    return sum(not run.reused for run in stored.runs_of(sweep_id))


def test_identical_runs_are_reused_and_outlive_their_sweep(stored):
    first = stored.submit(**SMALL)
    assert trained_runs(stored, first) == 24
    second = stored.submit(
        **SMALL | {"seeds": 4, "optimizers": [{"name": "kate", "label": "renamed"}], "tolerance": 0.3}
    )
    assert trained_runs(stored, second) == 4
    assert views.sweep(stored.context, second).progress.reused == 12
    before = outcomes(stored.runs_of(second))
    actions.remove(stored.context, first, "me")
    assert outcomes(stored.runs_of(second)) == before


@pytest.mark.parametrize(
    "change",
    [
        {"reuse": False},
        {"steps": 201},
        {"lr_schedule": "cosine"},
        {"task": SMALL["task"] | {"feature_scale": 1}},
        {"resources": {"gpu": 1}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_runs_that_differ_are_not_reused(stored, change):
    stored.results(**SMALL)
    assert trained_runs(stored, stored.submit(**SMALL | change)) == 24


def test_runs_of_other_software_are_not_reused(stored):
    ours, stored.worker = stored.worker, replace(stored.worker, software=stored.worker.software | {"torch": "1.0"})
    stored.results(**SMALL)
    stored.worker = ours
    assert trained_runs(stored, stored.submit(**SMALL)) == 24


def test_extending_trains_only_what_is_new_and_equals_a_fresh_sweep(stored):
    sweep_id = stored.results(**SMALL, reuse=False).id
    actions.extend(stored.context, sweep_id, Extension.read({"seeds": 4, "lr": [1, 10], "optimizers": ["adam"]}), "me")
    assert sum(len(pack.runs) for pack in stored.next_order(sweep_id).packs) == 3 * 5 * 4 - 24
    extended, fresh = stored.finish(sweep_id), stored.results(**views.provenance(stored.context, sweep_id).spec)
    assert extended.methods == fresh.methods


def test_added_seeds_catch_up_with_an_automatic_range(stored):
    sweep_id = stored.results(**SMALL | {"lr": "auto"}).id
    actions.extend(stored.context, sweep_id, Extension.read({"seeds": [9]}), "me")
    assert {point.runs for method in stored.finish(sweep_id).methods for point in method.curve} == {4}


def test_data_comes_from_the_database_on_another_machine(stored, make_direct, database_url, tmp_path):
    sweep_id = stored.submit(**SMALL)
    elsewhere = make_direct(database_url=database_url, home=tmp_path / "elsewhere")
    assert elsewhere.finish(sweep_id).methods == stored.results(**SMALL, reuse=False).methods


def test_checkpoints_are_one_for_each_pack_and_go_when_it_ends(stored):
    folder = stored.context.config.folder("checkpoints")
    sweep_id, cancelled = (
        stored.submit(**SMALL | {"optimizers": ["kate"], "seeds": 1, "reuse": False}) for _ in range(2)
    )
    for each in (sweep_id, sweep_id, cancelled):
        stored.train(replace(stored.next_order(each), slice_seconds=0))
        packs.store_report(stored.context, each, stored.train(Order("suspend")), stored.worker)
    assert len(list(folder.glob("*/*"))) == 2
    assert views.sweep(stored.context, sweep_id).progress.share == pytest.approx(0.1)
    assert stored.runs_of(sweep_id)[0].curve["step"] == [0, 10, 20]
    stored.finish(sweep_id)
    actions.act(stored.context, cancelled, "cancel", "me")
    packs.remove_stale_checkpoints(stored.context)
    assert list(folder.iterdir()) == []


def test_the_database_work_for_a_pack_and_a_poll_does_not_grow_with_the_sweep(stored):
    def statements_for(seeds):
        sweep_id, statements = stored.submit(**SMALL | {"seeds": seeds, "steps": 1, "reuse": False}), []
        plan = stored.next_order(sweep_id) and packs.plan_of(stored.context, sweep_id, 1)

        def note(connection, cursor, statement, *rest):
            statements.append(statement)

        event.listen(stored.context.database.engine, "before_cursor_execute", note)
        report = stored.train(packs.next_order(stored.context, sweep_id, plan, [], 1))
        packs.store_report(stored.context, sweep_id, report, stored.worker)
        views.sweep(stored.context, sweep_id)
        event.remove(stored.context.database.engine, "before_cursor_execute", note)
        return statements

    few, many = statements_for(2), statements_for(1000)
    assert few == many
    assert all("runs.pack_id IN" in each or "runs.id =" in each for each in many if " runs" in each)
