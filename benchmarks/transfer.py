"""How often transfer's 95% intervals hold the truth, on simulated sweeps whose best step size follows a power law.

Run it with `python -m benchmarks.transfer`.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from stepsweep.sweeps.analysis.figures import analyse
from stepsweep.sweeps.analysis.prediction import predict
from stepsweep.sweeps.importing.assembly import assemble
from stepsweep.sweeps.importing.columns import Columns
from stepsweep.sweeps.importing.request import ImportRequest

# The loss above the best, against decades from the best step size.
VALLEYS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "parabola": lambda x: 0.3 * x**2,
    "lopsided": lambda x: 0.15 * (np.exp(2 * x) - 2 * x - 1),
    "vee": lambda x: np.where(x <= 0, -0.2 * x, 0.5 * x),
    "cliff": lambda x: np.where(x <= 0, -0.2 * x, np.inf),
}
REACH = 4
REQUEST = ImportRequest(lr="lr", metric="loss", seed="seed", axes=["width"], initial=5)


class Design(NamedTuple):
    valley: str
    widths: int
    seeds: int
    noise: float
    per_decade: int = 4


class Coverage(NamedTuple):
    exponent: float
    prediction: float
    half_width: float
    """The median, for the exponent."""


def coverage(design: Design, sweeps: int, seed: int = 0) -> Coverage:
    random = np.random.default_rng(seed)
    exponents, predictions, half_widths = zip(*(_trial(design, random) for _ in range(sweeps)), strict=True)
    return Coverage(float(np.mean(exponents)), float(np.mean(predictions)), float(np.median(half_widths)))


def _trial(design: Design, random: np.random.Generator) -> tuple[bool, bool, float]:
    """A sweep that gives no interval counts as a miss."""
    power, first = random.uniform(-1.2, 0.2), random.uniform(-2.5, -2)
    widths = 64.0 * 2 ** np.arange(design.widths)
    decades = np.arange(-5 * design.per_decade, 1) / design.per_decade
    width, decade, seed = np.meshgrid(widths, decades, np.arange(float(design.seeds)))
    # A seed has luck of its own at each width, besides the noise of each run.
    luck = random.normal(size=(1, design.widths, design.seeds)) + random.normal(size=width.shape)
    loss = 2 + VALLEYS[design.valley](decade - first - power * np.log10(width / 64)) + design.noise * luck
    table = {"width": width, "lr": 10**decade, "seed": seed, "loss": loss}
    plan, runs, _ = assemble(Columns({name: each.ravel().tolist() for name, each in table.items()}), REQUEST, [])
    results, far = analyse("", "finished", plan, runs, plan.view), REACH * widths[-1]
    exponent = results.transfer[0].exponents.get("width")
    if not (exponent and exponent.interval and (predicted := predict(results, {"width": far}).methods[0].interval)):
        return False, False, math.inf
    low, high = exponent.interval
    return low <= power <= high, predicted[0] <= 10**first * (far / 64) ** power <= predicted[1], (high - low) / 2


def main() -> None:
    print("| Valley | Widths | Seeds | Noise | A decade | Exponent | Prediction | Half-width |\n" + "|---" * 8 + "|")
    for valley, (widths, seeds), noise, per_decade in product(VALLEYS, [(3, 3), (4, 5), (5, 1)], [0.002, 0.02], [2, 4]):
        found = coverage(design := Design(valley, widths, seeds, noise, per_decade), sweeps=200)
        cells = [*design, f"{found.exponent:.1%}", f"{found.prediction:.1%}", f"{found.half_width:.2f}"]
        print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
