import csv
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from apis import TOKEN, api_of
from hypothesis import given
from hypothesis import strategies as st

from stepsweep.service.dispatch import packs
from stepsweep.service.sweeps import actions, views
from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.models.command import arguments_of
from stepsweep.sweeps.protocol import Order
from stepsweep.workers.engines.loops.record import MOST_POINTS, Points

ONCE = {"lr": 0.1, "seeds": 1}
# It starts a child in its own group and one in a session of its own, and says who they are.
FAMILY = "sleep 300 & echo $! >> pids; setsid sleep 300 & echo $! >> pids; echo $$ >> pids; echo val loss 1; wait"


def outputs(direct, sweep_id):
    return [views.run_output(direct.context, sweep_id, run.id) for run in direct.runs_of(sweep_id)]


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def assert_family_ends():
    family, deadline = [int(each) for each in Path("pids").read_text().split()], time.monotonic() + 60
    assert len(family) == 3
    while any(map(is_running, family)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_auto_finds_the_best_step_size(direct, script):
    task = script(
        """awk "BEGIN { x = log($1 / 30) / log(10); print \\"val loss \\" (x > 2 ? \\"nan\\" : 1 + x * x) }" """
    )
    results = direct.results(task=task, seeds=1)
    (method,) = results.methods
    assert (results.name, method.label, results.settings[0].reference) == ("sh train.sh", "own", None)
    assert method.best_lr == pytest.approx(30, rel=0.2)


@pytest.mark.parametrize(("first", "reference"), [("9", 9), ("$1", None)])
def test_a_first_point_counts_only_if_no_step_size_changes_it(direct, script, first, reference):
    results = direct.results(task=script(f"echo val loss {first}; echo val loss 2"), lr=[3, 30], seeds=1)
    assert (results.settings[0].reference and results.settings[0].reference.score) == reference


def test_exports_have_the_first_point_and_no_made_up_optimizer(make_direct, script):
    direct, task = make_direct(token=TOKEN), script("echo val loss 9; echo val loss $1", "{optimizer}")
    path = f"sweeps/{direct.results(task=task, optimizers='adam', lr=[0.1, 5], seeds=1).id}/export"
    table, code = (api_of(direct).get(path, params={"format": each}).text for each in ("csv", "pytorch"))
    assert [float(row["initial"]) for row in csv.DictReader(table.lstrip("\ufeff").splitlines())] == [9, 9]
    assert "settings = {'lr': " in code and "torch" not in code


def test_output_as_scripts_print_it(direct, script):
    task = script(
        r"""
        printf 'step 10 val loss \033[1m0.5\033[0m, acc 61.5%%\r\n\377\0 bar 1\rbar 2\n' >&2
        printf 'step 20 val loss 2.5e-1. acc 70%%'
        """
    )
    task["parse"] |= {"step": r"step (\d+)", "Acc": r"acc (\S+)"}
    sweep_id = direct.results(task=task, **ONCE).id
    (run,) = direct.runs_of(sweep_id)
    assert run.curve == {"step": [10, 20], "val_loss": [0.5, 0.25], "acc": [61.5, 70]}
    assert views.provenance(direct.context, sweep_id).plan.metrics == {"val_loss": False, "acc": True}
    assert outputs(direct, sweep_id)[0].splitlines()[:3] == [
        "$ sh train.sh 0.1",
        "step 10 val loss 0.5, acc 61.5%",
        "bar 2",
    ]


@pytest.mark.parametrize(
    ("source", "status", "said"),
    [
        ("echo val loss 1; echo val loss inf", "diverged", None),
        ("echo val loss NaN; exit 1", "diverged", None),
        ("echo val loss nan; echo val loss 1", "finished", None),
        ("while :; do echo val loss nan; sleep 0.01; done", "diverged", None),
        ("echo val loss 1; echo no such file >&2; exit 3", "failed", "no such file\nThe command exited with status 3."),
        ("kill -9 $$", "failed", "It may need more memory."),
        ("echo val loss 1; echo val loss 0,5", "failed", "'0,5', which is not a number."),
        ("sleep 300 & echo val loss 1", "finished", None),
    ],
)
def test_how_a_run_ends(direct, script, source, status, said):
    (run,) = direct.runs(task=script(source), **ONCE)
    assert run.status == status
    assert run.error.endswith(said) if said else run.error is None


def test_a_pattern_that_never_matches_ends_the_sweep_at_its_first_run(direct, script):
    sweep_id = direct.submit(task=script("echo ran >> log; echo validation: 0.5"))
    report = direct.train(replace(order := direct.next_order(sweep_id), packs=order.packs[:1], slice_seconds=60))
    packs.store_report(direct.context, sweep_id, report, direct.worker)
    sweep = views.sweep(direct.context, sweep_id)
    assert (sweep.state, Path("log").read_text()) == ("failed", "ran\n")
    assert "validation: 0.5\ntask.parse.val_loss (val loss (\\S+)) matched no line" in sweep.error


def test_a_second_try_finds_its_folder_and_deleting_the_sweep_removes_it(direct, script):
    task = script('[ -e "$2/tried" ] && echo val loss 1 || { touch "$2/tried"; exit 1; }', "{folder}")
    sweep_id = direct.results(task=task, lr=[1, 2], seeds=1).id
    assert [run.status for run in direct.runs_of(sweep_id)] == ["finished"] * 2
    assert len(list(direct.context.config.home.glob("runs/*/*/tried"))) == 2
    actions.remove(direct.context, sweep_id, "me")
    assert not list(direct.context.config.home.glob("runs/*"))


def test_values_stay_text_and_secrets_stay_behind(direct, script, monkeypatch):
    for name in ("STEPSWEEP_TOKEN", "RAY_AUTH_TOKEN", "PGPASSWORD"):
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    nasty = "a b; touch made $(touch made) {lr}"
    task = script('printf "<%s>" "$@"; env > env; echo val loss 1', "{optimizer} x={tag}", options={"tag": "plain"})
    sweep_id = direct.results(task=task, optimizers=["sgd", {"name": "my lion", "tag": nasty}], **ONCE).id
    first, second = outputs(direct, sweep_id)
    assert "<0.1><sgd><x=plain>" in first and f"<0.1><my lion><x={nasty}>" in second
    assert not Path("made").exists() and "hunter2" not in Path("env").read_text()
    assert {"CUDA_VISIBLE_DEVICES=", "OMP_NUM_THREADS=1"} <= {*Path("env").read_text().splitlines()}


@given(st.text(), st.floats(min_value=1e-30, max_value=1e30))
def test_a_value_is_one_argument(text, lr):
    command = """run --lr={lr} {tag} '{"a": {lr}}' {{tag}}"""
    _, rate, tag, document, literal = arguments_of(command, {"lr": lr, "tag": text})
    assert (float(rate[5:]), tag, json.loads(document), literal) == (lr, text, {"a": lr}, "{tag}")


@given(st.integers(2, 3000))
def test_a_long_curve_is_thinned_and_keeps_its_ends(count):
    points = Points("loss")
    for step in range(count):
        points.add("loss", -step, step)
    curve = points.curve()
    assert min(count, MOST_POINTS // 2) <= len(curve["step"]) <= MOST_POINTS + 1
    assert (curve["step"][0], curve["step"][-1], curve["loss"]) == (0, count - 1, [-each for each in curve["step"]])


def test_long_output_keeps_its_start_and_end(direct, script):
    (output,) = outputs(direct, direct.results(task=script("seq 100000; echo val loss 1"), **ONCE).id)
    assert len(output) < 21_000 and "\n1\n2\n" in output and "left out]" in output
    assert output.endswith("100000\nval loss 1")


@pytest.mark.parametrize(("limit", "said"), [("time_limit", "time_limit"), ("stall_seconds", "reported nothing")])
def test_limits(direct, script, limit, said):
    keys = ({"time_limit": 0.2}, {}) if limit == "time_limit" else ({}, {"stall_seconds": 0.2})
    (run,) = direct.runs(task=script("sleep 300", **keys[0]), **keys[1], **ONCE)
    assert run.status == "failed" and said in run.error


def test_cancelling_ends_all_that_a_run_started(direct, script):
    report = direct.train(replace(direct.next_order(direct.submit(task=script(FAMILY), **ONCE)), slice_seconds=0))
    while not report.packs[0].outcomes[0].curve:
        report = direct.train(Order("continue", slice_seconds=0))
    assert report.holding and not report.is_resumable
    direct.train(Order("drop"))
    assert_family_ends()


def test_a_killed_worker_leaves_no_child():
    worker = f"""if True:
        import os, subprocess
        from stepsweep.workers.engines.loops.children import CAPTURED, Child
        child = Child(subprocess.Popen(["sh", "-c", {FAMILY!r}], start_new_session=True, **CAPTURED))
        while not child.read():
            pass
        os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", worker]).returncode == -9
    assert_family_ends()


def test_a_script_that_is_edited_meanwhile_is_not_run(direct, script):
    sweep_id = direct.submit(task=script("echo val loss 1"), **ONCE)
    script("echo val loss 2")
    direct.finish(sweep_id)
    assert "train.sh has changed since this sweep began" in direct.runs_of(sweep_id)[0].error
    script("echo val loss 1")
    actions.act(direct.context, sweep_id, "retry", "me")
    assert direct.finish(sweep_id).methods[0].best == 1


def test_the_folder_travels_to_a_cluster(make_direct, script, tmp_path, monkeypatch):
    direct, task = make_direct(ray_address="127.0.0.1:1"), script("[ -e .env ] || cat data/score")
    Path("data").mkdir()
    Path("data/score").write_text("val loss 7")
    Path(".env").touch()
    sweep_id = direct.submit(task=task, **ONCE)
    with Path("large").open("wb") as file:
        file.truncate(51 << 20)
    with pytest.raises(InputError, match=r"over 50 MB.*shared_disk"):
        direct.submit(task=task)
    direct.submit(task=task | {"shared_disk": True})
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("project")
    assert direct.finish(sweep_id).methods[0].best == 7


def test_a_server_runs_only_installed_commands(make_direct, script):
    task = script("echo val loss $2", "{score}", options={"score": 1})
    Path("mine.yaml").write_text(json.dumps(task))
    server = make_direct(is_private=False, plugins=[str(Path("mine.yaml").absolute())])
    assert server.results(task={"command": "mine", "options": {"score": 5}}, **ONCE).methods[0].best == 5
    for asked in (task, {"function": "train.py:main"}, {"command": "mine", "directory": "/"}):
        with pytest.raises(InputError, match="operator"):
            server.submit(task=asked)


@pytest.mark.parametrize(
    ("task", "more", "said"),
    [
        ({"command": "sh train.sh {seed}"}, {}, "where the step size goes"),
        ({"command": "sh train.sh {lr} | tee log"}, {}, "no shell"),
        ({"command": "A=1 sh train.sh {lr}"}, {}, "env A=1"),
        ({"command": "sh 'train.sh {lr}"}, {}, "no closing quotation"),
        ({"command": "sh train.sh {lr} {width}"}, {}, "needs a value for `width`"),
        ({"command": "sh train.sh {lr} {optimizer}"}, {}, "optimizers: is required"),
        ({"options": {"width": 1}}, {}, "would change nothing"),
        ({"parse": {"loss": "loss"}}, {}, "needs one group"),
        ({"parse": {"loss": "("}}, {}, "not a regular expression"),
        ({"model": "mlp"}, {}, "only one of"),
        ({}, {"optimizers": ["kate", "adam"]}, "never asks for its optimizer"),
        ({}, {"steps": 10}, "is up to the command"),
        ({}, {"grid": {"batch_size": [1, 2]}}, "is up to the command"),
        ({}, {"keep_weights": "best"}, "saves its own"),
        ({}, {"resources": {"gpu": 1.5}}, "whole number"),
    ],
)
def test_mistakes_are_named_at_submission(direct, script, task, more, said):
    with pytest.raises(InputError, match=said):
        direct.submit(task=script("") | task, **more)
