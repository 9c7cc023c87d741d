"""Whole figures, with a panel for each point of the further axes, as files or in a notebook."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from ..errors import InputError, listing
from ..results import Results
from . import progress, sensitivity
from .style import Chart, theme

FigureName = Literal["sensitivity", "aligned", "best-of", "search", "heatmap"]
ImageFormat = Literal["svg", "png", "pdf"]

MOST_PANELS = 12
PANEL_CHARTS = {
    "sensitivity": sensitivity.sensitivity,
    "aligned": sensitivity.aligned,
    "best-of": sensitivity.best_of,
    "search": progress.search,
}


@dataclass(frozen=True)
class Figure:
    """Shows in a notebook. `spec` is its Vega-Lite, which `altair.Chart.from_dict` also takes."""

    spec: Chart

    @classmethod
    def of(cls, chart: Chart) -> "Figure":
        config = theme() | {"aria": False}  # A label on every mark would triple the size of a file.
        return cls({"$schema": "https://vega.github.io/schema/vega-lite/v6.json", **chart, "config": config})

    def render(self, image_format: ImageFormat) -> bytes:
        import vl_convert  # Large, and only files need it.

        # No base address is allowed, so rendering can fetch nothing.
        if image_format == "svg":
            return vl_convert.vegalite_to_svg(self.spec, allowed_base_urls=[]).encode()
        if image_format == "png":
            return vl_convert.vegalite_to_png(self.spec, scale=1, ppi=300, allowed_base_urls=[])
        return vl_convert.vegalite_to_pdf(self.spec, allowed_base_urls=[])

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.render(format_of(Path(path))))

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()


def format_of(path: Path) -> Any:
    if (suffix := path.suffix.lower()[1:]) not in get_args(ImageFormat):
        raise InputError("", f"{path.name} must end in one of {listing(get_args(ImageFormat))}")
    return suffix


def figure(results: Results, name: FigureName = "sensitivity", log: bool = False, panel: int | None = None) -> Figure:
    if not any(method.search if name == "search" else method.curve for method in results.methods):
        raise InputError("", f"the sweep has no {'search' if name == 'search' else 'results'} to draw")
    if name == "heatmap":
        return Figure.of(sensitivity.heat_map(results))
    panels = sensitivity.panels(results)
    if panel is not None:
        if not 0 <= panel < len(panels):
            raise InputError("panel", f"must be from 0 to {len(panels) - 1}")
        panels = [panels[panel]]
    if len(panels) > MOST_PANELS:
        raise InputError(
            "panel", f"there are {len(panels)} panels, too many for one figure; choose one, or the heatmap"
        )
    return side_by_side([(each.title, PANEL_CHARTS[name](results, each.methods, log)) for each in panels])


def side_by_side(charts: list[tuple[str, Chart]]) -> Figure:
    titled = [chart | ({"title": title} if title else {}) for title, chart in charts]
    if len(titled) == 1:
        return Figure.of(titled[0])
    panels: list[Chart] = [_self_contained(chart) | {"width": 360} for chart in titled]
    # One legend serves only if every panel has the same methods.
    scales = {json.dumps(each["layer"][0]["encoding"]["color"]) for each in panels}
    resolve = dict.fromkeys(("color", "shape", "strokeDash"), "shared" if len(scales) == 1 else "independent")
    return Figure.of(
        {"concat": panels, "columns": 3 if len(panels) in (3, 5, 6, 9) else 2, "resolve": {"scale": resolve}}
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
