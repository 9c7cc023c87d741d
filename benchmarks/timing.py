"""Times two things in turn, and prints their ratio as a row of a Markdown table."""

import statistics
import time
from collections.abc import Callable
from typing import Any

# Returns the seconds that count, and the results by which the two sides are checked against each other.
Contender = Callable[[], tuple[float, Any]]

HEADER = "| Work | Peer | stepsweep | Peer's | Ratio (range) | Target |\n|---|---|---|---|---|---|"


def timed(work: Callable[[], Any]) -> Contender:
    def contender() -> tuple[float, Any]:
        began = time.perf_counter()
        results = work()
        return time.perf_counter() - began, results

    return contender


def in_units(seconds: float) -> str:
    scale, unit = next(
        ((scale, unit) for scale, unit in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * scale >= 1), (1e9, "ns")
    )
    return f"{seconds * scale:.3g} {unit}"


def measure(*contenders: Contender, repeats: int) -> list[tuple[list[float], Any]]:
    """In turn, so that a change in the machine's speed falls on all. For each: its times and its last results."""
    rounds = [[contender() for contender in contenders] for _ in range(repeats)]
    return [([seconds for seconds, _ in own], own[-1][1]) for own in zip(*rounds, strict=True)]


def row(work: str, peer: str, ours: list[float], theirs: list[float], target: float | None = None) -> None:
    """The ratio is the peer's time over ours."""
    ratios = [slow / fast for fast, slow in zip(ours, theirs, strict=True)]
    ratio, times = statistics.median(ratios), [in_units(statistics.median(each)) for each in (ours, theirs)]
    verdict = f"{target:.3g}×" + ", **missed**" * (ratio < target) if target else ""
    spread = f"{ratio:.3g}× ({min(ratios):.3g} to {max(ratios):.3g})"
    print("|", " | ".join([work, peer, *times, spread, verdict]), "|", flush=True)


def check_agreement(ours: list[float], theirs: list[float], tolerance: float) -> None:
    """Of final losses, run by run. The median, since unstable step sizes magnify rounding without limit."""
    gap = statistics.median(abs(one - other) / abs(other) for one, other in zip(ours, theirs, strict=True))
    if not gap <= tolerance:
        raise SystemExit(f"The results disagree by {gap:.2g}, so the times cannot be compared:\n{ours}\n{theirs}")
