"""What a run has said so far, in bounded room however long it goes on."""

import math
import re
from collections import Counter

from ....sweeps.models.loop import MOST_METRICS
from ....sweeps.protocol import Curve, Metrics

HEAD, TAIL = 4_000, 16_000
MOST_POINTS = 400
# Mixed precision can make one loss overflow and then recover.
BAD_LOSSES_THAT_END_A_RUN = 3

ENDED_EARLY = "[Ended early, since its loss is no longer finite.]"

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def plain(text: str) -> str:
    return _COLOURS.sub("", text)


class Output:
    def __init__(self) -> None:
        self._head, self._tail, self._left_out = "", "", 0

    def add(self, text: str) -> None:
        room = HEAD - len(self._head)
        self._head, tail = self._head + text[:room], self._tail + text[room:]
        self._left_out, self._tail = self._left_out + max(0, len(tail) - TAIL), tail[-TAIL:]

    def __str__(self) -> str:
        """As a terminal would show it: of a progress bar, only the last state."""
        gap = f"\n[{self._left_out:,} characters are left out]\n" if self._left_out else ""
        lines = plain(self._head + gap + self._tail).split("\n")
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).rstrip()

    def end(self) -> str:
        return "\n".join(str(self).splitlines()[-30:])[-4000:]


class Points:
    def __init__(self, metric: str) -> None:
        """`metric` is that by which the sweep is scored."""
        self._metric, self.counts, self._bad_in_a_row = metric, Counter[str](), Counter[str]()
        self._series: dict[str, list[tuple[float, float | None]]] = {}
        self._strides: dict[str, int] = {}
        self._last: dict[str, tuple[float, float | None]] = {}

    def add(self, name: str, value: float, step: float | None = None) -> None:
        """With no step, the points of each metric are numbered from 1."""
        if name not in self._series and name != self._metric and len(self._series) >= MOST_METRICS:
            return
        series, stride = self._series.setdefault(name, []), self._strides.setdefault(name, 1)
        is_finite = math.isfinite(value)
        self._last[name] = self.counts[name] + 1 if step is None else step, value if is_finite else None
        if self.counts[name] % stride == 0:
            series.append(self._last[name])
        if len(series) > MOST_POINTS:
            self._series[name], self._strides[name] = series[::2], 2 * stride
        self.counts[name] += 1
        if name == self._metric or "loss" in name:
            self._bad_in_a_row[name] = 0 if is_finite else self._bad_in_a_row[name] + 1

    def conclude(self, name: str, value: float) -> None:
        """A final value, which stands at the last step."""
        self.add(name, value, max((step for step, _ in self._last.values()), default=None))

    @property
    def has_diverged(self) -> bool:
        return any(self._bad_in_a_row.values())

    @property
    def is_hopeless(self) -> bool:
        """Only by a loss: another metric may be undefined early on."""
        return any(bad >= BAD_LOSSES_THAT_END_A_RUN for name, bad in self._bad_in_a_row.items() if "loss" in name)

    @property
    def first(self) -> Metrics:
        return {name: series[0][1] for name, series in self._series.items() if series[0][0] < self._last[name][0]}

    @property
    def final(self) -> Metrics:
        return {name: value for name, (_, value) in self._last.items()}

    def curve(self) -> Curve | None:
        by_step = {name: dict([*series, self._last[name]]) for name, series in self._series.items()}
        steps = sorted({step for each in by_step.values() for step in each})
        columns = {name: [each.get(step) for step in steps] for name, each in by_step.items()}
        return {"step": [*steps], **columns} if steps else None
