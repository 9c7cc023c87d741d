"""What all charts share: a look for each method, the axes, and the light and dark themes."""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...optimizers import RULES

Chart = dict[str, Any]

WIDTH, HEIGHT = 520, 280
_TINY_AS_POWER = "datum.label && datum.value && abs(datum.value) < 1e-3 ? format(datum.value, '.2~e') : datum.label"


class Look(NamedTuple):
    color: str
    dash: list[int]
    shape: str


_COLORS = (
    *("#2a78d6", "#868e96", "#a9794f", "#e8710a", "#c49a06", "#9d64d8", "#12a06f", "#d6458f"),
    *("#4f8f8b", "#e03e3e", "#74a818", "#6468e8", "#c76a6a", "#17b0d0", "#b85fc0", "#8c8a3a"),
)
_DASHES = ([1, 0], [2, 3], [8, 3, 2, 3], [7, 4], [12, 3], [4, 2], [11, 3, 2, 3, 2, 3])
_SHAPES = ("circle", "square", "triangle-down", "triangle-up", "triangle-left", "diamond", "cross", "triangle-right")
_LOOKS = [Look(color, _DASHES[at % len(_DASHES)], _SHAPES[at % len(_SHAPES)]) for at, color in enumerate(_COLORS)]


def looks(labels: Iterable[str]) -> dict[str, Look]:
    """A built-in method always has its own look. Another label's follows from its text, unless a rival took that."""
    given = dict.fromkeys(labels)
    slots = {name: at for at, name in enumerate(RULES) if name in given}
    spare = len(_LOOKS) - len(RULES)
    taken = set(slots.values())
    for label in sorted(given.keys() - slots.keys()):
        first = zlib.crc32(label.encode())
        choices = [*(len(RULES) + (first + step) % spare for step in range(spare)), *range(len(RULES))]
        slots[label] = next((at for at in choices if at not in taken), choices[0])
        taken.add(slots[label])
    return {label: _LOOKS[slots[label]] for label in given}


class Series:
    """The encodings that tell methods apart: by colour, and without it by dash and marker."""

    def __init__(self, names: dict[str, Look]) -> None:
        def channel(part: str) -> Chart:
            scale = {"domain": list(names), "range": [getattr(look, part) for look in names.values()]}
            return {"field": "method", "type": "nominal", "scale": scale, "title": None}

        self.color = channel("color")
        dash: Chart = channel("dash") | {"legend": None}
        # Vega-Lite merges the legends of equal domains, and the markers in it would be drawn dashed.
        dash["scale"]["domain"].append("")
        self.line = {"color": self.color, "strokeDash": dash}
        self.point = {"color": self.color, "shape": channel("shape")}


def chosen(strong: float, faint: float) -> Chart:
    """An opacity that follows the methods clicked in the legend."""
    return {"opacity": {"condition": {"param": "chosen", "value": strong}, "value": faint}}


# It works only on the first layer that has a legend.
CHOOSING = {"name": "chosen", "select": {"type": "point", "fields": ["method"]}, "bind": "legend"}
# Without a key held, the wheel must scroll the page.
ZOOMING = {
    "name": "zoom",
    "select": {"type": "interval", "zoom": "wheel![event.ctrlKey || event.metaKey]"},
    "bind": "scales",
}


def decade_axis(title: str, field: str = "decade") -> Chart:
    """A log axis drawn over the exponent, so that it has one tick for each power of ten at any magnitude."""
    label = "datum.value % 1 || abs(datum.value) <= 2 ? format(pow(10, datum.value), '.3~g') : '1e' + datum.value"
    axis = {"labelExpr": label, "tickMinStep": 1, "labelOverlap": True, "labelSeparation": 8}
    return {
        "field": field,
        "type": "quantitative",
        "title": title,
        "axis": axis,
        "scale": {"zero": False, "nice": False, "padding": 10},
    }


def score_axis(field: str, title: str, log: bool = False, **scale: Any) -> Chart:
    scale |= {"type": "log", "nice": False} if log else {"zero": False, "nice": False}
    return {
        "field": field,
        "type": "quantitative",
        "title": title,
        "scale": scale | {"padding": 10},
        "axis": {"format": ".5~g", "tickCount": 6, "labelExpr": _TINY_AS_POWER},
    }


def tooltip(*fields: str) -> list[Chart]:
    return [{"field": field, "type": "nominal"} for field in fields]


def layer(data: str, mark: str | Chart, encoding: Chart, **more: Any) -> Chart:
    mark = {"type": mark} if isinstance(mark, str) else mark
    return {"data": {"name": data}, "mark": {"clip": True, **mark}, "encoding": encoding, **more}


def chart(description: str, datasets: dict[str, list[Chart]], layers: list[Chart], height: int = HEIGHT) -> Chart:
    """The data is kept apart by name, so that a page can renew it and keep the user's zoom."""
    return {"description": description, "width": WIDTH, "height": height, "datasets": datasets, "layer": layers}


def theme(dark: bool = False) -> Chart:
    ink, soft, grid = ("#e4e7ec", "#9aa3b0", "#2a303a") if dark else ("#1c2230", "#5b6472", "#e9ecf0")
    labels = {"labelColor": soft, "titleColor": ink, "labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": 500}
    return {
        "font": "Inter, Helvetica Neue, Arial, Liberation Sans, sans-serif",
        "view": {"stroke": None},
        "axis": labels | {"gridColor": grid, "domainColor": soft, "tickColor": soft, "titlePadding": 8},
        "legend": labels
        | {
            "labelColor": ink,
            "labelFontSize": 12,
            "orient": "top",
            "labelLimit": 240,
            "columns": 6,
            "symbolOpacity": 1,
            "symbolSize": 110,
        },
        "title": {"color": ink, "fontSize": 13, "fontWeight": 600, "anchor": "start"},
        "rule": {"color": soft},
        "text": {"color": soft, "fontSize": 11},
        "line": {"strokeWidth": 1.8},
    }
