"""Each method at each point of the further axes."""

import math

from ..results import Results
from ..wording import number
from .panels import Panel
from .style import Chart, chart, layer, tooltip

ROW, TALLEST = 28, 1120
# With more rows or columns than these, a cell has no room for its number.
MOST_LABELLED_ROWS, MOST_LABELLED_COLUMNS = 80, 14
MOST_UPRIGHT_NAMES, MOST_NAMED_COLUMNS = 5, 30


def heat_map(results: Results, panels: list[Panel]) -> Chart:
    """Good decades; or the best score, where there is one step size."""
    results = results.as_for(results.methods)
    by_width = any(len(method.curve) > 1 for method in results.methods)
    title, figure = ("good decades", "good_decades") if by_width else (f"best {results.metric}", "best")
    cells = [
        {
            "method": method.label,
            "setting": panel.title,
            "value": value,
            "text": f"{'≥ ' * method.may_be_wider}{value:.1f}" if by_width else number(value, 2),
        }
        for panel in panels
        for method in panel.methods
        if (value := getattr(method, figure)) is not None
    ]
    columns = len({cell["method"] for cell in cells})
    position = {
        "x": _names(cells, "method", MOST_NAMED_COLUMNS, orient="top", labelAngle=-40 * (columns > MOST_UPRIGHT_NAMES)),
        "y": _names(cells, "setting", MOST_LABELLED_ROWS, labelLimit=260),
    }
    scale = {
        "range": ["#eef4fc", "#6aa5ea"],
        "interpolate": "rgb",
        "reverse": not by_width and not results.higher_is_better,
    }
    legend = {"orient": "bottom", "gradientLength": 120}
    fill = {"field": "value", "type": "quantitative", "title": title, "scale": scale, "legend": legend}
    colours = position | {"fill": fill, "tooltip": tooltip("method", "setting", "text")}
    layers = [layer("cells", "rect", colours)]
    if len(panels) <= MOST_LABELLED_ROWS and columns <= MOST_LABELLED_COLUMNS:
        text = {"type": "text", "color": "#10213a", "fontSize": 12}
        layers = [
            layer("cells", {"type": "rect", "cornerRadius": 3, "stroke": "#8884"}, colours),
            layer("cells", text, position | {"text": {"field": "text"}}),
        ]
    return chart(f"{title} for each method and setting", {"cells": cells}, layers, min(ROW * len(panels), TALLEST))


def _names(cells: list[Chart], field: str, most: int, **axis: object) -> Chart:
    """Of many names, evenly spaced ones are shown. Vega would take seconds to find out which fit."""
    names = list(dict.fromkeys(cell[field] for cell in cells))
    plain = {"domain": False, "ticks": False, "values": names[:: math.ceil(len(names) / most) or 1]}
    return {"field": field, "type": "nominal", "title": None, "sort": None, "axis": plain | axis}
