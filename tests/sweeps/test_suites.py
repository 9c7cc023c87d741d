"""`tasks`: several tasks in one sweep."""

import pytest
from places import EXAMPLES

from stepsweep.service.sweeps import actions
from stepsweep.service.sweeps.scoring import results_of
from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.result_tables import target_line
from stepsweep.sweeps.spec.sweep import Extension, Spec

LOGISTIC = {"model": "logistic", "data": "synthetic", "steps": 30, "batch_size": 5}
MLP = {"model": "mlp", "data": "synthetic", "validation": 0.2, "hidden": 8, "metric": "val_accuracy", "name": "net"}
SHARED = {"optimizers": ["kate", "adam"], "lr": [1e-3, 1e-2, 0.1, 1], "seeds": 1, "steps": 20}


@pytest.fixture
def gpt(tmp_path):
    (tmp_path / "tale.txt").write_text("Once upon a time there was a tale that began again. " * 20)
    return {"model": "gpt", "data": str(tmp_path / "tale.txt"), "layers": 1, "width": 8, "context": 4, "steps": 10}


def plan_of(direct, **spec):
    return actions.make_plan(direct.context, Spec.read(SHARED | spec))


def figures(methods):
    return [(each.label, each.best, each.target, each.good_decades) for each in methods]


def test_each_task_gives_what_it_would_alone(direct, gpt):
    tasks = [LOGISTIC, MLP, gpt]
    suite = direct.results(tasks=tasks, **SHARED)
    assert [each.axes for each in suite.settings] == [
        {"task": name} for name in ("logistic on synthetic", "net", "gpt on tale.txt")
    ]
    for at, (task, ranking) in enumerate(zip(tasks, suite.rankings, strict=True)):
        own = {key: task[key] for key in ("steps", "batch_size", "metric") if key in task}
        rest = {key: value for key, value in task.items() if key not in (*own, "name")}
        alone = direct.results(task=rest, **SHARED | own)
        assert figures(ranking) == figures(alone.methods)
        assert (suite.settings[at].verdict, target_line(suite, at)) == (alone.verdict, target_line(alone, 0))
    assert [len(each.standings) for each in suite.summary] == [3, 3]
    assert suite.finding.startswith("On each task's metric, over 3 settings")
    chosen = results_of(direct.context, suite.id, metric="train_loss", tolerance=0.2)
    assert all("train_loss ≤" in (line := target_line(chosen, at)) and "20% of the way" in line for at in range(2))
    assert [each.scoring for each in chosen.settings] == [None] * 3


def test_step_sizes_and_options_are_searched_by_each_tasks_own_metric(direct):
    shared = SHARED | {"optimizers": ["kate"], "lr": "auto", "search": {"trials": 3, "space": {"eta": [0, 10]}}}
    in_suite = direct.results(tasks=[LOGISTIC, MLP], **shared).rankings[1][0]
    task = {key: value for key, value in MLP.items() if key not in ("name", "metric")}
    (alone,) = direct.results(task=task, metric="val_accuracy", **shared).methods
    assert (in_suite.curve, in_suite.search) == (alone.curve, alone.search)


def test_the_verdict_says_where_kate_loses_on_a_network_with_its_delta_untuned(direct):
    stuck = {"name": "kate", "lr": [1e-9, 1e-8]}
    untuned = direct.results(tasks=[LOGISTIC, MLP], **SHARED | {"optimizers": [stuck, "adam"]})
    assert ["delta was not tuned" in each.verdict for each in untuned.settings] == [False, True]
    assert "KATE is behind in 1 of the 2 settings" in untuned.verdict
    for more in ({"optimizers": [stuck, "adam"], "grid": {"optimizer.delta": [1e-4, 1]}}, {"optimizers": ["kate"]}):
        assert "delta was" not in direct.results(tasks=[MLP], **SHARED | more).verdict


def test_a_plug_in_optimizer_is_added_on_every_task(direct, inspects_here):
    tasks, rule = [LOGISTIC, MLP], f"{EXAMPLES}/my_rule.py:lion"
    sweep_id = direct.results(tasks=tasks, **SHARED).id
    actions.extend(direct.context, sweep_id, Extension.read({"optimizers": [rule]}), "direct")
    extended = direct.finish(sweep_id)
    at_once = direct.results(tasks=tasks, **SHARED | {"optimizers": ["kate", "adam", rule], "reuse": False})
    assert (len(extended.settings), len(extended.summary)) == (2, 3)
    assert figures(extended.methods) == figures(at_once.methods)


def test_a_tasks_budget_wins_over_the_sweeps_and_a_methods_over_both(direct):
    by_epochs = {"model": "linear", "data": "rare_features", "epochs": 0.5}
    plan = plan_of(direct, tasks=[LOGISTIC, MLP, by_epochs], optimizers=["kate", {"name": "sgd", "steps": 7}])
    assert [plan.problem_of(each).steps for each in plan.methods] == [30, 20, 100, 7, 7, 7]
    assert [plan.problem_of(each).batch_size for each in plan.methods] == [5, 32, 10] * 2


def test_a_grid_applies_to_every_task(direct):
    plan = plan_of(direct, tasks=[LOGISTIC, MLP], grid={"task.standardize": [False, True]})
    assert [tuple(each.axes.values()) for each in plan.settings] == [
        (name, value) for name in ("logistic on synthetic", "net") for value in (False, True)
    ]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"tasks": [LOGISTIC], "task": "quadratic"}, "give task or tasks, not both"),
        ({}, "task: is required"),
        ({"tasks": []}, "tasks: .*at least 1"),
        ({"tasks": [LOGISTIC, LOGISTIC]}, "two tasks are called 'logistic on synthetic'"),
        ({"tasks": [LOGISTIC, MLP | {"data": "digit"}]}, r"tasks\[1\].data: unknown data set"),
        ({"tasks": [LOGISTIC, MLP | {"validation": 0}]}, r"tasks\[1\].metric: this task records"),
        ({"tasks": [LOGISTIC | {"epochs": 2}]}, r"tasks\[0\]: give steps or epochs"),
        ({"tasks": [MLP, LOGISTIC], "metric": "val_loss"}, "metric: for the task 'logistic on synthetic'"),
        ({"tasks": [MLP, LOGISTIC], "grid": {"epochs": [1, 2]}}, r"tasks\[1\]: sets what the grid's axis `epochs`"),
        ({"tasks": [MLP, LOGISTIC], "target": 0.3}, "one `target` cannot suit several tasks"),
    ],
)
def test_a_mistake_names_its_task(direct, spec, message):
    with pytest.raises(InputError, match=message):
        plan_of(direct, **spec)
