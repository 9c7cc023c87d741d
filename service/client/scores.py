"""Results, as documents, data frames, charts and files."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

from ...sweeps.charts.drawings import ChartName, Drawing, draw
from ...sweeps.comparisons import Comparison
from ...sweeps.results import Results
from ..schemas import Page, RunRecord
from .calls import Calls

if TYPE_CHECKING:
    import pandas as pd


class ScoreCalls(Calls):
    """`view` is any of `metric`, `tolerance`, `within`, `target` and `aggregate`, to score the runs another way."""

    def results(self, sweep_id: str, **view: Any) -> Results:
        return Results.model_validate_json(self._call("GET", "sweeps", sweep_id, "results", **view))

    def runs(self, sweep_id: str, curves: bool = False, **filters: Any) -> list[RunRecord]:
        """All runs, or those with the given `method`, `lr`, `seed`, `status` or `stage`."""
        runs: list[RunRecord] = []
        while True:
            content = self._call(
                "GET", "sweeps", sweep_id, "runs", curves=curves, limit=5000, offset=len(runs), **filters
            )
            page = Page[RunRecord].model_validate_json(content)
            runs += page.items
            if not page.items or len(runs) >= page.total:
                return runs

    def table(self, sweep_id: str, **view: Any) -> pd.DataFrame:
        """The ranked table: one row for each method."""
        import pandas as pd

        left_out = {"index", "setting", "curve", "best_of", "tolerance_profile", "search", "axes", "own_axes"}
        methods = self.results(sweep_id, **view).methods
        return pd.json_normalize([each.model_dump(exclude=left_out) | each.axes for each in methods])

    def runs_frame(self, sweep_id: str, metric: str | None = None) -> pd.DataFrame:
        """One row for each run. `initial` is that of `metric`."""
        import pandas as pd

        return pd.read_parquet(io.BytesIO(self.export(sweep_id, "parquet", metric=metric)))

    def curves_frame(self, sweep_id: str, **filters: Any) -> pd.DataFrame:
        """One row for each point of each run's training curve."""
        import pandas as pd

        return pd.DataFrame(
            {"label": run.label, "lr": run.lr, "seed": run.seed, **run.axes, **dict(zip(run.curve, point, strict=True))}
            for run in self.runs(sweep_id, curves=True, **filters)
            if run.curve
            for point in zip(*run.curve.values(), strict=True)
        )

    def chart(
        self, sweep_id: str, name: ChartName = "sensitivity", log: bool = False, panel: int | None = None, **view: Any
    ) -> Drawing:
        """Shows in a notebook; `.save(path)` writes SVG, PNG or PDF."""
        return draw(self.results(sweep_id, **view), name, log, panel)

    def export(self, sweep_id: str, format: str = "csv", **view: Any) -> bytes:
        return self._call("GET", "sweeps", sweep_id, "export", format=format, **view)

    def report(self, sweep_id: str, **view: Any) -> bytes:
        return self._call("GET", "sweeps", sweep_id, "report", **view)

    def compare(self, baseline_id: str, other_id: str) -> Comparison:
        return Comparison.model_validate_json(self._call("GET", "sweeps", baseline_id, "compare", other_id))
