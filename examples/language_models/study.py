"""Runs the sweeps behind docs/language-models.md, and writes their figures and tables.

    python -m examples.language_models.study [FOLDER]

It uses the running service if there is one.
"""

import sys
from pathlib import Path

import yaml

from stepsweep.service import Client
from stepsweep.sweeps.charts.drawings import side_by_side
from stepsweep.sweeps.charts.transfer import transfer_charts
from stepsweep.sweeps.result_tables import best_cell, decades, width_cell
from stepsweep.sweeps.wording import interval, number

from ..paper.reproduce import in_order, table

FOLDER = Path(__file__).parent
FOURTH_WIDTH = 256
DELTAS = [1e-6, 1e-4, 1e-2, 1]
# Each method gets as many trials, over its step size and two options.
SEARCH = {
    "trials": 16,
    "space": {
        "kate.delta": {"min": 1e-8, "max": 1},
        "kate.eta": [0, 1, 100, 10_000],
        "adamw.beta1": [0.5, 0.8, 0.9, 0.95],
        "adamw.beta2": [0.9, 0.95, 0.99, 0.999],
        "lion.beta1": [0.5, 0.8, 0.9, 0.95],
        "lion.beta2": [0.9, 0.95, 0.99, 0.999],
        "muon.momentum": [0.5, 0.8, 0.9, 0.95],
        "muon.weight_decay": [0, 0.01, 0.1, 1],
        "adagrad.delta": {"min": 1e-8, "max": 1},
        "adagrad.p": [1.5, 2, 3, 4],
    },
}


def spec_in(path):
    return yaml.safe_load((FOLDER / path).read_text(encoding="utf-8"))


def on_networks(spec):
    """Muon has nothing to train in a linear model, and there KATE's `delta` is set from the data."""
    return spec | {"tasks": [task for task in spec["tasks"] if task["model"] != "logistic"]}


def widths(client, folder):
    small = spec_in("widths.yaml")
    fitted = client.run(small)
    fourth = {"name": "fourth width", "grid": small["grid"] | {"task.width": [FOURTH_WIDTH]}, "seeds": 1}
    checked = client.run(small | fourth | {"lr": {"min": 4.64e-4, "max": 1e-2, "points": 5}})
    predictions = client.predict(fitted.id, {"task.width": FOURTH_WIDTH}).methods
    overlays = [transfer_charts(fitted, "overlay", False, panel)[0] for panel in (0, 1)]
    side_by_side(overlays).save(folder / "widths.svg")
    rows = [
        [
            transfer.axes["task.parametrization"],
            *(number(optimum.lr, 2) for optimum in transfer.optima),
            with_interval(transfer.exponents["task.width"].value, transfer.exponents["task.width"].interval),
            with_interval(predicted.lr, predicted.interval),
            number(real.best_lr, 2),
            interval(real.good_range, 2),
        ]
        for transfer, predicted, real in zip(fitted.transfer, predictions, in_order(checked), strict=True)
    ]
    at_fourth = [f"Predicted at {FOURTH_WIDTH}", "Best swept there", "Good there"]
    return table(["Parametrization", *map(str, small["grid"]["task.width"]), "Exponent", *at_fourth], rows)


def with_interval(value, ends):
    return f"{number(value, 2)} ({interval(ends, 2)})"


def leaderboard(results):
    """Good decades / own good decades; best score."""

    def cell(method):
        return f"{width_cell(method).text} / {decades(method.own_good_decades)}; {best_cell(method).text}"

    by_index = {method.index: method for method in results.methods}
    rows = [
        [each.title, *(cell(by_index[standing.method]) for standing in each.standings), number(each.mean_rank, 2)]
        for each in results.summary
    ]
    return table(["Method", *(each.axes["task"] for each in results.settings), "Mean rank"], rows)


def deltas(client, folder):
    varied = {"optimizers": ["kate"], "grid": {"optimizer.delta": DELTAS}, "lr": {"min": 1e-5, "max": 1e3}, "seeds": 1}
    suites = on_networks(spec_in("../suite.yaml")) | {"name": "delta"}, spec_in("held_out.yaml")
    return "\n".join(leaderboard(client.run(suite | varied)) for suite in suites)


def tuned(client, folder):
    suite = on_networks(spec_in("../suite.yaml"))
    suite |= {"name": "tuned", "optimizers": [*suite["optimizers"], "muon"], "search": SEARCH, "seeds": 1}
    results = client.run(suite)
    chosen = [
        [method.axes["task"], number(method.options["delta"], 2), number(method.options["eta"], 2)]
        for method in in_order(results)
        if method.label == "kate"
    ]
    return f"{leaderboard(results)}\n{table(['Task', 'delta', 'eta'], chosen)}"


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "language-models")
    folder.mkdir(parents=True, exist_ok=True)
    with Client() as client:
        tables = "\n".join(each(client, folder) for each in (widths, deltas, tuned))
    (folder / "tables.md").write_text(tables, encoding="utf-8")
    print(f"{tables}\nFigures and tables are in {folder}")
