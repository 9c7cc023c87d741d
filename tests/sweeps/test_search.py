from specs import outcomes

SPEC = {
    "task": {"model": "linear", "data": "diabetes"},
    "optimizers": ["kate", "sgd", "adam"],
    "seeds": 2,
    "steps": 300,
    "reuse": False,
    "search": {
        "kind": "optuna",
        "trials": 24,
        "space": {
            "lr": {"min": 1e-4, "max": 1e5},
            "eta": [0, "auto"],
            "momentum": {"min": 0, "max": 0.95},
            "adam.eps": {"min": 1e-9, "max": 1},
        },
    },
}


def test_each_method_gets_the_budget_and_then_a_curve_at_its_best_options(direct):
    results = direct.results(**SPEC)
    runs = direct.runs_of(results.id)
    for method in results.methods:
        search, tuned = method.search, {"kate": "eta", "sgd": "momentum", "adam": "eps"}[method.label]
        assert [trial.number for trial in search.trials] == list(range(24))
        assert search.trials[-1].best_so_far == min(trial.score for trial in search.trials)
        assert search.importance.keys() == search.best_options.keys() == {"lr", tuned}
        assert search.importance["lr"] > 0.5
        curve_runs = [run for run in runs if run.method == method.index and run.stage == "curve"]
        assert {run.options[tuned] for run in curve_runs} == {search.best_options[tuned]} == {method.options[tuned]}
        assert len(curve_runs) == 2 * len(method.curve)


def test_diverged_trials_steer_the_sampler_away(direct):
    spec = SPEC | {
        "optimizers": ["sgd"],
        "lr": 0.1,
        "search": {"trials": 48, "space": {"lr": {"min": 1e-3, "max": 1e12}}},
    }
    diverged = [trial.diverged for trial in direct.results(**spec).methods[0].search.trials]
    # Four fifths of this range diverge.
    assert sum(diverged[:8]) >= 5
    assert sum(diverged[-24:]) <= 12


def test_with_no_range_the_search_first_finds_the_step_sizes(direct):
    spec = SPEC | {"optimizers": ["kate"], "search": {"trials": 8, "space": {"eta": [0, "auto"]}}}
    (kate,) = direct.results(**spec).methods
    assert all(10 < trial.lr < 1e7 for trial in kate.search.trials)


def test_a_search_is_the_same_after_restarts(make_direct):
    unbroken = make_direct().runs(**SPEC)
    sweep_id = make_direct().submit(**SPEC)
    from stepsweep.service.dispatch.packs import store_report

    while order := (restarted := make_direct()).next_order(sweep_id):
        store_report(restarted.context, sweep_id, restarted.train(order), restarted.worker)
    assert outcomes(restarted.runs_of(sweep_id)) == outcomes(unbroken)
