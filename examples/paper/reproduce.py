"""Runs the KATE paper's experiments on linear models, and writes their figures and a table of the results.

    python -m examples.paper.reproduce [FOLDER]

It uses the running service if there is one.
"""

import sys
from pathlib import Path

import numpy as np

from stepsweep.service import Client
from stepsweep.sweeps.charts import progress, sensitivity
from stepsweep.sweeps.charts.drawings import side_by_side
from stepsweep.sweeps.charts.panels import panels
from stepsweep.sweeps.charts.style import Look, Series, decade_axis, looks, score_axis
from stepsweep.sweeps.result_tables import best_cell, decades, width_cell
from stepsweep.sweeps.wording import number

from .published import FIGURE_3, FIGURE_3_METHODS, SWEEP_METHODS, SWEEPS, known_task

AS_IN_PAPER = {"steps": 5000, "batch_size": 10}


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def in_order(results):
    return sorted(results.methods, key=lambda method: method.index)


def with_and_without_scaling(runs, metric):
    curves, styles = [], {}
    for run in runs:
        is_scaled = bool(run.axes["task.feature_scale"])
        name, colour = run.label + ", scaled" * is_scaled, looks([run.label])[run.label].color
        styles[name] = Look(colour, [3, 3], "square") if is_scaled else Look(colour, [1, 0], "circle")
        curves.append((name, run.seed, run.curve))
    return progress.training(curves, metric, styles, log="accuracy" not in metric)


def scale_invariance(client, folder):
    """Figure 1."""
    spec = {
        "name": "scale invariance",
        "task": known_task("synthetic") | {"gradient_norm": True},
        "optimizers": [{"name": "kate", "eta": "auto", "delta": 0}, "adagrad", "adam"],
        "grid": {"task.feature_scale": [0, 10]},
        **{"lr": 1e-2, "seeds": 1, "steps": 10_000, "batch_size": 10},
    }
    runs = client.runs(client.run(spec).id, curves=True)
    metrics = ("train_loss", "train_accuracy", "train_gradient_norm")
    charts = [(metric, with_and_without_scaling(runs, metric)) for metric in metrics]
    side_by_side(charts).save(folder / "scale-invariance.svg")
    rows = [
        [
            plain.label,
            *(number(np.abs(np.subtract(plain.curve[metric], scaled.curve[metric])).max(), 2) for metric in metrics),
        ]
        for plain, scaled in zip(runs[::2], runs[1::2], strict=True)
    ]
    return table(["Largest gap between scaled and unscaled", *metrics], rows)


def robustness(client, folder):
    """Figure 2. The labels are separable, so f(w*) is 0 and the step size f(w₀) - f(w*) is log 2."""
    deltas, lr, marks = [10.0**power for power in range(-8, 9, 2)], float(np.log(2)), (10_000, 50_000, 100_000)
    adaptive = [{"name": "kate", "eta": 1}, "adagrad", "adagrad_norm"]
    spec = {
        "name": "robustness to delta",
        "task": known_task("synthetic") | {"feature_scale": 10, "label_after_scaling": True},
        "optimizers": [
            *adaptive,
            *({"name": name, "lr": [lr / delta for delta in deltas]} for name in ("sgd_decay", "sgd")),
        ],
        "grid": {"optimizer.delta": deltas, "task.data_seed": list(range(5))},
        **{"lr": lr, "seeds": 1, "steps": marks[-1], "batch_size": 10},
    }
    frame = client.curves_frame(client.run(spec).id)
    frame["decade"] = np.log10(frame["optimizer.delta"].fillna(lr / frame["lr"])).round()
    medians = frame.groupby(["step", "label", "decade"], sort=False)["train_loss"].median().clip(lower=1e-16)
    series, position = (
        Series(looks(frame["label"])),
        {"x": decade_axis("delta"), "y": score_axis("score", "train_loss", log=True)},
    )

    def chart(steps):
        points = [
            {"method": label, "decade": decade, "score": loss} for (label, decade), loss in medians[steps].items()
        ]
        return f"after {steps:,} steps", sensitivity.lines("Loss against delta", points, position, series, "decade")

    side_by_side(list(map(chart, marks))).save(folder / "robustness.svg")
    rows = [
        [label, *(number(medians[marks[0], label, np.log10(delta)], 2) for delta in deltas)]
        for label in series.color["scale"]["domain"]
    ]
    return table(["Loss after 10,000 steps; `delta` =", *map(number, deltas)], rows)


def real_data(client, folder):
    """Figure 3."""
    rows, charts, gaps = [], [], []
    for data, expected in FIGURE_3.items():
        methods = [method | {"lr": lr} for method, (_, lr) in zip(FIGURE_3_METHODS, expected, strict=True)]
        results = client.run(
            {
                "name": data,
                "task": known_task(data),
                "optimizers": methods,
                "seeds": 60,
                "aggregate": "median",
                **AS_IN_PAPER,
            }
        )
        bests = [method.best for method in in_order(results)]
        gaps += [max(low - best, best - high, 0) for best, ((low, high), _) in zip(bests, expected, strict=True)]
        rows.append([data, *(f"{best:.3f}" for best in bests)])
        medians = client.curves_frame(results.id).groupby(["label", "step"], sort=False)["train_loss"].median()
        labels = [method.label for method in in_order(results)]
        curves = [(label, 0, medians[label].reset_index().to_dict("list")) for label in labels]
        charts.append((data, progress.training(curves, "train_loss", looks(labels), log=True)))
    side_by_side(charts).save(folder / "real-data.svg")
    return table(["Median loss", *labels], rows) + f"\nLargest gap from the expected losses: {max(gaps):.4f}\n"


def every_step_size(name, task, **more):
    return {
        "name": name,
        "task": task,
        "lr": {"min": 1e-8, "max": 1e3, "points": 45},
        "seeds": 10,
        **AS_IN_PAPER,
        **more,
    }


def agreement(client, folder):
    gaps = [
        (abs(method.good_decades - width), abs(method.best - best))
        for data, expected in SWEEPS.items()
        for method, (width, best) in zip(
            in_order(client.run(every_step_size(data, known_task(data), optimizers=SWEEP_METHODS))),
            expected,
            strict=True,
        )
    ]
    return "Largest gaps from the expected sweeps: {:.3f} good decades, {:.5f} in loss\n".format(*np.max(gaps, axis=0))


def standing(method):
    text = f"{width_cell(method).text} / {decades(method.own_good_decades)}"
    return f"{f'**{text}**' if 'good_decades' in method.leads else text}; {best_cell(method).text}"


def step_sizes(client, folder):
    """What the paper lacks: every method at every step size, with and without a decay. All share one target."""
    spec = {"optimizers": [*SWEEP_METHODS, "rmsprop", "adagrad_norm"], "grid": {"lr_schedule": ["constant", "linear"]}}
    tasks = {name: known_task(name) for name in (*SWEEPS, "synthetic")}
    tasks["breast_cancer, standardised"] = known_task("breast_cancer") | {"standardize": True}
    sweeps = [client.run(every_step_size(name, task, **spec)) for name, task in tasks.items()]
    for at, file in enumerate(("step-sizes.svg", "step-sizes-linear.svg")):
        charts = [(each.name, sensitivity.sensitivity(each, panels(each)[at].methods, log=True)) for each in sweeps]
        side_by_side(charts).save(folder / file)
    rows = [[row[0].label, row[0].lr_schedule, *map(standing, row)] for row in zip(*map(in_order, sweeps), strict=True)]
    return table(["Method", "Schedule", *tasks], rows)


def textbook(client, folder):
    quadratic = client.run(
        {
            "name": "2/L",
            "task": {"model": "quadratic", "L": 4, "mu": 0.04},
            "optimizers": "sgd",
            "steps": 200,
            "lr": {"min": 1e-3, "max": 2, "points": 400},
        }
    )
    rare = client.run(
        {
            "name": "rare features",
            "task": {"model": "linear", "data": "rare_features"},
            "optimizers": ["kate", "adagrad", "adam", "sgd"],
            "steps": 2000,
        }
    )
    side_by_side(
        [(each.name, sensitivity.sensitivity(each, in_order(each), log=True)) for each in (quadratic, rare)]
    ).save(folder / "textbook.svg")
    (descent,) = quadratic.methods
    limit = max(point.lr for point in descent.curve if point.score < descent.initial)
    rows = [
        ["Gradient descent's largest step size that helps, with L = 4", "2/L = 0.5", number(limit, 3)],
        [
            "Best loss on `rare_features`",
            "adagrad below sgd",
            ", ".join(f"{each.label} {number(each.best, 3)}" for each in in_order(rare)),
        ],
    ]
    return table(["", "Theory", "Measured"], rows)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "reproduction")
    folder.mkdir(parents=True, exist_ok=True)
    with Client() as client:
        tables = "\n".join(
            each(client, folder) for each in (scale_invariance, robustness, real_data, agreement, step_sizes, textbook)
        )
    (folder / "tables.md").write_text(tables, encoding="utf-8")
    print(f"{tables}\nFigures and tables are in {folder}")
