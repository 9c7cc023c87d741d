"""Which of a pack's runs send their weights, and in what form."""

import io
import math
from typing import Any

import numpy as np

from ..sweeps.protocol import Metrics, Pack


def worth_sending(pack: Pack, finals: dict[int, Metrics]) -> list[int]:
    """Of the runs that have these final metrics, each method's best, unless an earlier pack has done better."""
    best: dict[int, tuple[float, float, int]] = {}
    for run, final in finals.items():
        if (wanted := pack.wanted_weights[run]) and math.inf > (score := wanted.score_of(final)) <= wanted.to_reach:
            rank = score, pack.runs[run].lr, run
            best[wanted.method] = min(rank, best.get(wanted.method, rank))
    return [run for _, _, run in best.values()]


def as_file(weights: dict[str, Any]) -> bytes:
    """An `.npz`, which can be read without running any code."""
    np.savez(content := io.BytesIO(), allow_pickle=False, **weights)
    return content.getvalue()
