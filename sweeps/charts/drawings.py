"""Whole charts, with a panel for each point of the further axes, as files or in a notebook."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from ..errors import InputError, listing
from ..results import Results
from . import progress, sensitivity
from .heat_map import heat_map
from .images import ImageFormat, image_of
from .panels import panels
from .style import Chart, theme
from .transfer import TRANSFER_CHARTS, transfer_charts

ChartName = Literal[
    "sensitivity", "aligned", "best-of", "profile", "search", "heatmap", "overlay", "transfer", "landscape"
]

MOST_PANELS = 12
PANEL_CHARTS = {
    "sensitivity": sensitivity.sensitivity,
    "aligned": sensitivity.aligned,
    "best-of": sensitivity.best_of,
    "profile": sensitivity.profile,
    "search": progress.search,
}


@dataclass(frozen=True)
class Drawing:
    """Shows in a notebook. `spec` is its Vega-Lite, which `altair.Chart.from_dict` also takes."""

    spec: Chart

    @classmethod
    def of(cls, chart: Chart) -> "Drawing":
        config = theme() | {"aria": False}  # A label on every mark would triple the size of a file.
        return cls({"$schema": "https://vega.github.io/schema/vega-lite/v6.json", **chart, "config": config})

    def render(self, image_format: ImageFormat) -> bytes:
        return image_of(self.spec, image_format)

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.render(format_of(Path(path))))

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()


def format_of(path: Path) -> Any:
    if (suffix := path.suffix.lower()[1:]) not in get_args(ImageFormat):
        raise InputError("", f"{path.name} must end in one of {listing(get_args(ImageFormat))}")
    return suffix


def draw(results: Results, name: ChartName = "sensitivity", log: bool = False, panel: int | None = None) -> Drawing:
    if not any(method.search if name == "search" else method.curve for method in results.methods):
        raise InputError("", f"the sweep has no {'search' if name == 'search' else 'results'} to draw")
    if name in TRANSFER_CHARTS:
        return side_by_side(transfer_charts(results, name, log, panel))
    every = panels(results)
    if name == "heatmap":
        return Drawing.of(heat_map(results, every))
    if panel is not None and not 0 <= panel < len(every):
        raise InputError("panel", f"must be from 0 to {len(every) - 1}")
    shown = every if panel is None else [every[panel]]
    if len(shown) > MOST_PANELS:
        raise InputError(
            "panel", f"there are {len(shown)} panels, too many to draw at once; choose one, or the heatmap"
        )
    return side_by_side(
        [(each.caption, PANEL_CHARTS[name](results.as_for(each.drawn), each.drawn, log)) for each in shown]
    )


def side_by_side(charts: list[tuple[str, Chart]]) -> Drawing:
    titled = [chart | ({"title": title} if title else {}) for title, chart in charts]
    if len(titled) == 1:
        return Drawing.of(titled[0])
    parts: list[Chart] = [_self_contained(chart) | {"width": 360} for chart in titled]
    # One legend serves only if every panel has the same methods.
    scales = {json.dumps(each["layer"][0]["encoding"]["color"]) for each in parts}
    resolve = dict.fromkeys(("color", "shape", "strokeDash"), "shared" if len(scales) == 1 else "independent")
    return Drawing.of(
        {"concat": parts, "columns": 3 if len(parts) in (3, 5, 6, 9) else 2, "resolve": {"scale": resolve}}
    )


def _self_contained(chart: Chart) -> Chart:
    """With its data inside and no selections, whose names would clash between panels."""
    copy = json.loads(json.dumps(chart))
    datasets = copy.pop("datasets")
    for layer in copy["layer"]:
        layer.pop("params", None)
        layer["data"] = {"values": datasets[layer["data"]["name"]]}
        if "opacity" in layer["encoding"]:
            layer["encoding"]["opacity"] = {"value": layer["encoding"]["opacity"]["condition"]["value"]}
    return copy
