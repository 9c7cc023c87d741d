"""Several runs at one point of a curve: the best over some columns is taken, and the rest become its seeds."""

import math
from statistics import fmean

from ..errors import InputError, listing
from ..wording import counted
from .columns import Columns
from .past_runs import NO_VALUE, PastRun, Roles, grouped_by

PastPoint = list[PastRun]


def points_of(runs: list[PastRun]) -> list[PastPoint]:
    return grouped_by(runs, lambda run: (run.label, run.axes, run.lr))


def check_alike(points: list[PastPoint], columns: Columns, roles: Roles, average: bool, notes: list[str]) -> None:
    """A mean over two model sizes is no score of either, so it has to be asked for."""
    repeats = [each for point in points for each in grouped_by(point, lambda run: run.choices) if len(each) > 1]
    differing = [
        name
        for name in columns.likely_settings()
        if name not in roles.named
        and any(len({repr(columns.cells[name][run.row]) for run in each}) > 1 for each in repeats)
    ]
    names = listing(map(repr, differing), 12)
    if differing and not average:
        raise InputError(
            "",
            f"runs at one step size differ in {names}. Name those that matter as the method, as axes (--axes) or as "
            "columns to take the best over (--best-over), or else take such runs as repeats (--average)",
        )
    if differing:
        notes.append(f"Scores are averaged over {names}.")


def best_choice(point: PastPoint, sign: float) -> PastPoint:
    """The runs with the `best_over` values that diverge least often and then score best."""

    def badness(runs: PastPoint) -> tuple[float, float]:
        scores = [sign * (run.score or 0) for run in runs if run.status == "finished"]
        diverged = sum(run.status == "diverged" for run in runs)
        if not scores:
            return (1 if diverged else math.inf), 0
        return diverged / (diverged + len(scores)), fmean(scores)

    return min(grouped_by(point, lambda run: run.choices), key=badness)


def as_seeds(points: list[PastPoint], use_seeds: bool, notes: list[str]) -> list[PastPoint]:
    """Gives each run a whole number as its seed, which no other run at its point has."""
    if not use_seeds:
        return _numbered(points, notes)
    points = _one_for_each_seed(points, notes)
    seeds = list(dict.fromkeys(run.seed for point in points for run in point))
    if len(seeds) > 2 * max(map(len, points)):
        notes.append("Most seeds are used at few step sizes, so runs are not paired by them.")
        return _numbered(points, notes)
    if not all(isinstance(seed, int) and 0 <= seed < 2**31 for seed in seeds):
        notes.append(f"The seeds {listing(map(repr, seeds), 4)} are numbered from 0.")
        numbers = {seed: number for number, seed in enumerate(seeds)}
        for run in (run for point in points for run in point):
            run.seed = numbers[run.seed]
    if missing := len(seeds) * len(points) - sum(map(len, points)):
        notes.append(f"The table lacks {counted(missing, 'run')}, so some scores rest on fewer seeds than others.")
    return points


def _one_for_each_seed(points: list[PastPoint], notes: list[str]) -> list[PastPoint]:
    if any(run.seed == NO_VALUE for point in points for run in point):
        raise InputError("seed", "some runs have no seed; fill them in, or leave out --seed to take runs as repeats")
    tries = [grouped_by(point, lambda run: run.seed) for point in points]
    if again := sum(len(each) - 1 for point in tries for each in point):
        notes.append(
            f"Merged: {counted(again, 'run')} with the same step size and seed as another. "
            "Their scores are averaged; a failed try is dropped, and a diverged one decides."
        )
    return [list(map(_merged, point)) for point in tries]


def _merged(tries: PastPoint) -> PastRun:
    run = min(tries, key=lambda each: ("diverged", "finished", "failed").index(each.status))
    if run.status == "finished":
        run.score = fmean(each.score or 0 for each in tries if each.status == "finished")
    return run


def _numbered(points: list[PastPoint], notes: list[str]) -> list[PastPoint]:
    repeated = [point for point in points if len(point) > 1]
    if repeated and all(len({(run.status, repr(run.score)) for run in point}) == 1 for point in repeated):
        notes.append("Runs at the same step size have the very same score, so each counts once.")
        points = [point[:1] for point in points]
    elif repeated:
        counts = " to ".join(f"{each:,}" for each in sorted({min(map(len, points)), max(map(len, points))}))
        notes.append(
            f"The runs at each step size ({counts}) are taken as its seeds, and are not paired across methods."
        )
    for point in points:
        for number, run in enumerate(sorted(point, key=lambda run: run.status == "failed")):
            run.seed = number
    return points
