"""A sweep as one HTML file."""

import secrets

from ...sweeps.charts import sensitivity
from ...sweeps.charts.figures import MOST_PANELS, PANEL_CHARTS
from ...sweeps.charts.style import Chart
from ...sweeps.results import Results
from ...sweeps.spec.document import to_yaml
from ..context import Context
from ..sweeps import views
from . import vega
from .rendering import policy, templates


def charts_of(results: Results, panel: sensitivity.Panel, log: bool, has_search: bool) -> dict[str, Chart]:
    return {
        name: draw(results, panel.methods, log) for name, draw in PANEL_CHARTS.items() if has_search or name != "search"
    }


def report_of(context: Context, results: Results, log: bool) -> str:
    provenance, panels, nonce = (
        views.provenance(context, results.id),
        sensitivity.panels(results),
        secrets.token_urlsafe(16),
    )
    has_search = provenance.plan.tuning is not None
    return (
        templates()
        .get_template("report.html")
        .render(
            sweep=views.sweep(context, results.id),
            results=results,
            provenance=provenance,
            spec_yaml=to_yaml(provenance.spec),
            panels=[(panel, charts_of(results, panel, log, has_search)) for panel in panels[:MOST_PANELS]],
            panels_left_out=max(0, len(panels) - MOST_PANELS),
            heat_map=sensitivity.heat_map(results) if len(panels) > 1 else None,
            vega=vega.script_file(context.config).read_text(encoding="utf-8").replace("</script", r"<\/script"),
            nonce=nonce,
            policy=policy(nonce),
        )
    )
