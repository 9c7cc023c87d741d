"""Results of grids whose scores follow a formula, by way of the import."""

import math
from itertools import product

from stepsweep.sweeps.analysis.figures import analyse
from stepsweep.sweeps.importing.assembly import assemble
from stepsweep.sweeps.importing.columns import Columns
from stepsweep.sweeps.importing.request import ImportRequest

DECADES = [step / 4 for step in range(-20, 1)]


def imported(rows, **request):
    """`rows` are dicts, with `lr` and `loss` unless the request says otherwise."""

    def cell(value):
        return float(value) if isinstance(value, int) else value

    names = dict.fromkeys(name for row in rows for name in row)
    columns = Columns({name: [cell(row.get(name)) for row in rows] for name in names})
    return assemble(columns, ImportRequest.read({"lr": "lr", "metric": "loss"} | request), [])


def results_of_rows(rows, **request):
    plan, runs, _ = imported(rows, **request)
    return analyse("id", "finished", plan, runs, plan.view)


def grid_results(formulas, grid, seeds=1, decades=DECADES, **request):
    """A formula takes the decade of the step size, the seed, and a value of each axis."""
    rows = [
        {"method": label, "lr": 10.0**decade, "seed": seed, "loss": formula(decade, seed, *point)}
        | dict(zip(grid, point, strict=True))
        for (label, formula), point, decade, seed in product(
            formulas.items(), product(*grid.values()), decades, range(seeds)
        )
    ]
    return results_of_rows(rows, method="method", seed="seed", axes=list(grid), **request)


def bowl(first, *powers, floor=2.0, bend=0.1):
    """Lowest at the decade `first` where all sizes are 1."""

    def formula(decade, seed, *sizes):
        best = first + sum(power * math.log10(size) for power, size in zip(powers, sizes, strict=False))
        return floor + bend * (decade - best) ** 2 + 1e-3 * seed

    return formula
