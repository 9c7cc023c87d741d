"""What the paper's experiments on linear models should give.

This is the one place where the expected figures stand. They are not printed in the paper: they were computed for this
project by a separate NumPy implementation, which shares no code with it and is not in this repository. Those of
Figure 3 agree with the authors' plots. The model is logistic with no intercept, in batches of 10, for 5,000 steps at
a constant step size.
"""


def known_task(data):
    return {"model": "logistic", "data": data, "intercept": False, "validation": 0}


KATE_AS_IN_PAPER = {"name": "kate", "label": "kate-paper", "eta": "auto", "delta": 1e-6}

FIGURE_3_METHODS = [
    KATE_AS_IN_PAPER,
    {"name": "adagrad", "delta": 1e-6},
    {"name": "adagrad_norm", "delta": 1e-6},
    {"name": "sgd_decay"},
    {"name": "sgd"},
]
# For each method: the lowest and highest median training loss over 60 seeds, and the step size.
FIGURE_3 = {
    "heart": [
        ((0.369,) * 2, 1e-2),
        ((0.375,) * 2, 1e-2),
        ((0.576,) * 2, 1e-2),
        ((0.585,) * 2, 1e-4),
        ((0.610,) * 2, 1e-6),
    ],
    "australian": [
        ((0.337,) * 2, 1e-2),
        ((0.417,) * 2, 1e-2),
        ((0.629,) * 2, 1e-4),
        ((0.626,) * 2, 1e-6),
        ((0.634,) * 2, 1e-8),
    ],
    "splice": [
        ((0.38, 0.43), 1e-2),
        ((0.431,) * 2, 1e-2),
        ((0.610,) * 2, 1e-2),
        ((0.690,) * 2, 1e-4),
        ((0.599,) * 2, 1e-4),
    ],
}

SWEEP_METHODS = ["kate", KATE_AS_IN_PAPER, "adagrad", "adam", "sgd"]
# For each method: good decades and the best score, from 1e-8 to 1e3 at four points a decade, with seeds 0 to 9.
SWEEPS = {
    "heart": [(2.50, 0.3515), (1.39, 0.3629), (1.20, 0.3592), (1.00, 0.3634), (0, 0.5688)],
    "australian": [(2.89, 0.3339), (1.74, 0.3363), (0, 0.4136), (0, 0.3956), (0, 0.6235)],
    "splice": [(1.63, 0.3676), (0, 0.4290), (1.32, 0.3703), (1.64, 0.3737), (0.98, 0.3750)],
    "breast_cancer": [(2.05, 0.0589), (1.53, 0.0725), (0, 0.1250), (0, 0.1199), (0, 0.2286)],
}
