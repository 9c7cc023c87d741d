"""The recipe and the budget on a sweep, on a method and on an axis."""

import numpy as np
import pytest
from specs import SMALL

from stepsweep.service.sweeps import actions, views
from stepsweep.sweeps.errors import InputError
from stepsweep.sweeps.spec.recipe import LrSchedule
from stepsweep.sweeps.spec.sweep import Extension


def plan_of(direct, sweep_id):
    return views.provenance(direct.context, sweep_id).plan


def test_wsd_warms_up_holds_and_falls():
    factors = LrSchedule(kind="wsd", warmup=2, decay=0.4).factors(0, 10, 10)
    np.testing.assert_allclose(factors, [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25])


def test_a_methods_own_keys_win_and_recipes_share_a_target(direct):
    methods = ["adam", {"name": "sgd", "lr_schedule": "cosine", "clip_norm": 0}]
    grid = {"lr_schedule": ["constant", "linear"], "lr_schedule.warmup": [0, 5]}
    results = direct.results(**SMALL | {"optimizers": methods, "clip_norm": 2, "grid": grid, "seeds": 1})
    plan = plan_of(direct, results.id)
    recipes = [
        (each.title, own.lr_schedule.kind, own.lr_schedule.warmup, own.clip_norm)
        for each in plan.methods
        for own in [plan.problem_of(each)]
    ]
    assert recipes == [
        *(
            (f"adam (lr_schedule={kind}, warmup={warmup})", kind, warmup, 2)
            for kind in ("constant", "linear")
            for warmup in (0, 5)
        ),
        ("sgd", "cosine", 0, None),
    ]
    assert (len(plan.settings), len({each.target for each in results.methods})) == (1, 1)
    assert len({each.best for each in results.methods}) == 5


def test_each_budget_is_a_setting_with_its_own_target(direct):
    methods = ["kate", {"name": "adam", "epochs": 2}]
    results = direct.results(**SMALL | {"optimizers": methods, "grid": {"steps": [20, 400]}, "seeds": 1})
    assert [each.axes for each in results.settings] == [{"steps": 20}, {"steps": 400}, {"steps": 112}]
    assert len({each.target for each in results.methods}) == 3


def test_an_added_method_may_bring_a_budget_and_only_equal_recipes_are_reused(direct):
    sweep_id = direct.results(**SMALL | {"seeds": 1}).id
    more = [
        {"name": "sgd", "label": label, **own}
        for label, own in {"same": {}, "short": {"steps": 7}, "clipped": {"clip_norm": 1}}.items()
    ]
    actions.extend(direct.context, sweep_id, Extension.read({"optimizers": more}), "me")
    assert [each.axes for each in direct.finish(sweep_id).settings] == [{"steps": 200}, {"steps": 7}]
    assert {run.label for run in direct.runs_of(sweep_id) if run.reused} == {"same"}


MLP = {"task": {"model": "mlp", "data": "digits"}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"groups": [{"match": "*.gain"}]}, "'\\*.gain' matches no parameter; there are linear.weight and linear.bias"),
        pytest.param(
            MLP | {"groups": [{"match": "*norm*"}]},
            "matches no parameter; there are 0.weight, 0.bias",
            marks=pytest.mark.slow,
        ),
        ({"groups": [{"match": "*"}, {"match": "*.bias"}]}, "only parameters of earlier groups"),
        ({"groups": [{"match": "*", "weight_dekay": 0}]}, "did you mean 'weight_decay'"),
        ({"groups": [{"match": "*", "lr": 1}]}, "lr_scale"),
        ({"groups": [{"match": "*", "weight_decay": -1}]}, "must be at least 0"),
        ({"lr_schedule": {"kind": "wsd", "warmup": 0.5, "decay": 0.6}}, "lr_schedule.decay"),
        ({"grid": {"steps": [1, 2], "epochs": [1, 2]}}, "steps or epochs"),
        ({"grid": {"clip_norm": [-1]}}, "grid.clip_norm"),
        ({"grid": {"lr_schedule.warm": [1]}}, "did you mean 'lr_schedule.warmup'"),
    ],
)
def test_mistakes(direct, changes, message):
    with pytest.raises(InputError, match=message):
        direct.submit(**SMALL | changes)


def test_an_option_that_a_method_lacks_is_left_out_of_its_groups_and_said(direct):
    plan = plan_of(direct, direct.submit(**SMALL | {"groups": {"match": "*.bias", "momentum": 0.5}}))
    assert [plan.problem_of(each).groups[0].options for each in plan.methods] == [{}, {"momentum": 0.5}]
    assert "kate has no option momentum, so its groups go without" in plan.settings[0].notes


def test_a_test_share_comes_out_of_the_training_rows_alone(direct):
    task = SMALL["task"] | {"validation": 0.2}
    without, with_test = (direct.runs(**SMALL | {"task": task | more})[0] for more in ({}, {"test": 0.1}))
    assert with_test.initial["val_accuracy"] == without.initial["val_accuracy"]
    assert with_test.final["test_accuracy"] * 57 == pytest.approx(round(with_test.final["test_accuracy"] * 57))
    assert with_test.final["train_loss"] != without.final["train_loss"]
