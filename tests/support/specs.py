"""Specs that several tests use."""

SMALL = {
    "task": {"model": "logistic", "data": "breast_cancer"},
    "optimizers": ["kate", "sgd"],
    "lr": [1e-5, 1e-2, 1, 100],
    "seeds": 3,
    "steps": 200,
}


def lasting(seconds, packs=2, **more):
    """About this long for each pack."""
    steps = int(seconds * 2_500_000)
    return SMALL | {"optimizers": ["kate"], "lr": [0.1, 1], "seeds": packs, "steps": steps, "reuse": False, **more}


def outcomes(runs):
    """What must be equal between two trainings of one spec."""
    return sorted((run.method, run.stage, run.lr, run.seed, run.status, str(run.final), str(run.curve)) for run in runs)
