"""A sweep as one HTML file."""

import secrets

from ...sweeps.charts.drawings import MOST_PANELS, PANEL_CHARTS
from ...sweeps.charts.heat_map import heat_map
from ...sweeps.charts.panels import Panel, panels
from ...sweeps.charts.style import Chart
from ...sweeps.results import Results
from ...sweeps.spec.document import to_yaml
from ..context import Context
from ..sweeps import views
from . import vega
from .rendering import policy, templates


def charts_of(results: Results, panel: Panel, log: bool, has_search: bool) -> dict[str, Chart]:
    results = results.as_for(panel.methods)
    return {
        name: draw(results, panel.drawn, log) for name, draw in PANEL_CHARTS.items() if has_search or name != "search"
    }


def report_of(context: Context, results: Results, log: bool) -> str:
    provenance, every, nonce = views.provenance(context, results.id), panels(results), secrets.token_urlsafe(16)
    has_search = provenance.plan.tuning is not None
    return (
        templates()
        .get_template("report.html")
        .render(
            sweep=views.sweep(context, results.id),
            results=results,
            provenance=provenance,
            spec_yaml=to_yaml(provenance.spec),
            panels=[(panel, charts_of(results, panel, log, has_search)) for panel in every[:MOST_PANELS]],
            panels_left_out=max(0, len(every) - MOST_PANELS),
            heat_map=heat_map(results, every) if len(every) > 1 else None,
            vega=vega.script_file(context.config).read_text(encoding="utf-8").replace("</script", r"<\/script"),
            log=log,
            nonce=nonce,
            policy=policy(nonce),
        )
    )
