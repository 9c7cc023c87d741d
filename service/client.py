"""The Python client. The command line is built on it."""

from __future__ import annotations

import hashlib
import io
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from ..sweeps.charts.figures import Figure, FigureName, figure
from ..sweeps.comparisons import Comparison
from ..sweeps.errors import InputError
from ..sweeps.results import ACTIVE_STATES, Results
from ..sweeps.spec import Extension
from . import schemas
from .connection import Connection, ServiceError
from .schemas import Page, RunRecord, Schedule, Sweep
from .spec_files import SpecSource, code_reference, read_spec

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Client", "ServiceError"]

OUTAGE_SECONDS = 120


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)


class Client:
    """Talks to `url`, to `STEPSWEEP_URL`, or to this machine's `stepsweep serve`.

    With none of these, or with `local=True`, it hosts a service itself, trains its own sweeps while `wait` runs,
    and lets specs name code. Bad input raises `InputError`, and other refusals `ServiceError`.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, local: bool = False) -> None:
        self._connection = Connection(url, token, local)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @property
    def is_local(self) -> bool:
        return self._connection.private is not None

    @property
    def url(self) -> str:
        return self._connection.url

    def _call(self, method: str, *path: str, json: Any = None, **params: Any) -> bytes:
        return self._connection.request(method, _path(*path), params, json=json).content

    # Sweeps

    def check(self, spec: SpecSource) -> schemas.Checked:
        return schemas.Checked.model_validate_json(self._call("POST", "sweeps", "check", json=self._spec(spec)))

    def submit(self, spec: SpecSource, idempotency_key: str | None = None) -> Sweep:
        """`spec` is a YAML or JSON file, or a mapping. Data files that it names are uploaded."""
        headers = {"Idempotency-Key": idempotency_key or secrets.token_hex(16)}
        response = self._connection.request("POST", "/sweeps", json=self._spec(spec), headers=headers)
        return Sweep.model_validate_json(response.content)

    def wait(self, sweep_id: str, on_progress: Callable[[Sweep], None] = lambda sweep: None) -> Sweep:
        """Until the sweep ends or is paused. It outlasts a restart of the service."""
        if self._connection.private and self.sweep(sweep_id).state in ACTIVE_STATES:
            self._connection.private.train(sweep_id)
        last_answer = time.monotonic()
        while True:
            try:
                sweep = Sweep.model_validate_json(self._call("GET", "sweeps", sweep_id, wait=0.5))
            except ServiceError as error:
                if (error.status or 500) < 500 or time.monotonic() - last_answer > OUTAGE_SECONDS:
                    raise
                time.sleep(0.5)
                continue
            last_answer = time.monotonic()
            on_progress(sweep)
            if sweep.state not in ACTIVE_STATES:
                return sweep

    def run(self, spec: SpecSource) -> Results:
        """Submit, wait, and return the results."""
        sweep = self.wait(self.submit(spec).id)
        if sweep.error:
            raise ServiceError(f"sweep {sweep.id} failed: {sweep.error}")
        return self.results(sweep.id)

    def sweep(self, sweep_id: str) -> Sweep:
        return Sweep.model_validate_json(self._call("GET", "sweeps", sweep_id))

    def sweeps(self, search: str = "", state: str | None = None, limit: int = 50, offset: int = 0) -> Page[Sweep]:
        return Page[Sweep].model_validate_json(
            self._call("GET", "sweeps", search=search, state=state, limit=limit, offset=offset)
        )

    def provenance(self, sweep_id: str) -> schemas.Provenance:
        return schemas.Provenance.model_validate_json(self._call("GET", "sweeps", sweep_id, "spec"))

    def events(self, sweep_id: str, after: int = 0) -> list[schemas.Event]:
        return self._list(schemas.Event, "sweeps", sweep_id, "events", after=after, limit=1000)

    def cancel(self, sweep_id: str) -> Sweep:
        return self._act(sweep_id, "cancel")

    def pause(self, sweep_id: str) -> Sweep:
        return self._act(sweep_id, "pause")

    def resume(self, sweep_id: str) -> Sweep:
        return self._act(sweep_id, "resume")

    def retry(self, sweep_id: str) -> Sweep:
        return self._act(sweep_id, "retry")

    def extend(self, sweep_id: str, **more: Any) -> Sweep:
        """`seeds`, `lr` and `optimizers`, written as in a spec."""
        extension = Extension.read(more).given()
        for method in extension.get("optimizers", ()):
            method["name"] = code_reference(method["name"], Path.cwd())
        return self._act(sweep_id, "extend", extension)

    def delete(self, sweep_id: str) -> None:
        self._call("DELETE", "sweeps", sweep_id)

    # Results. `view` is any of `metric`, `tolerance`, `target` and `aggregate`, to score the runs another way.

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

        left_out = {"index", "setting", "curve", "best_of", "search", "axes"}
        methods = self.results(sweep_id, **view).methods
        return pd.json_normalize([each.model_dump(exclude=left_out) | each.axes for each in methods])

    def runs_frame(self, sweep_id: str) -> pd.DataFrame:
        """One row for each run."""
        import pandas as pd

        return pd.read_parquet(io.BytesIO(self.export(sweep_id, "parquet")))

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
        self, sweep_id: str, name: FigureName = "sensitivity", log: bool = False, panel: int | None = None, **view: Any
    ) -> Figure:
        """Shows in a notebook; `.save(path)` writes SVG, PNG or PDF."""
        return figure(self.results(sweep_id, **view), name, log, panel)

    def export(self, sweep_id: str, format: str = "csv", **view: Any) -> bytes:
        return self._call("GET", "sweeps", sweep_id, "export", format=format, **view)

    def report(self, sweep_id: str, **view: Any) -> bytes:
        return self._call("GET", "sweeps", sweep_id, "report", **view)

    def compare(self, baseline_id: str, other_id: str) -> Comparison:
        return Comparison.model_validate_json(self._call("GET", "sweeps", baseline_id, "compare", other_id))

    # Data

    def add_data(self, path: str | Path, name: str | None = None) -> schemas.DatasetVersion:
        """Upload a file. `name`, if given, then means this version."""
        path = Path(path)
        try:
            with path.open("rb") as file:
                params = {"name": name, "filename": path.name[-150:]}
                response = self._connection.request(
                    "POST", "/datasets", params, content=iter(lambda: file.read(1 << 20), b"")
                )
        except OSError as error:
            raise InputError("", f"cannot read {path}: {error.strerror}") from None
        return schemas.DatasetVersion.model_validate_json(response.content)

    def dataset(self, reference: str) -> schemas.DatasetVersion:
        return schemas.DatasetVersion.model_validate_json(self._call("GET", "datasets", reference))

    def datasets(self) -> list[schemas.NamedDataset]:
        return self._list(schemas.NamedDataset, "datasets")

    # Schedules. `settings` is any of `name`, `cron`, `timezone`, `keep`, `baseline` and `paused`.

    def add_schedule(self, spec: SpecSource, **settings: Any) -> Schedule:
        """A data file in the spec is uploaded under its file name, so that `add_data` can bring it up to date."""
        return Schedule.model_validate_json(
            self._call("POST", "schedules", json=settings | {"spec": self._named_spec(spec)})
        )

    def edit_schedule(self, schedule_id: str, spec: SpecSource | None = None, **settings: Any) -> Schedule:
        changes = settings | ({"spec": self._named_spec(spec)} if spec else {})
        return Schedule.model_validate_json(self._call("PATCH", "schedules", schedule_id, json=changes))

    def schedule(self, schedule_id: str) -> Schedule:
        return Schedule.model_validate_json(self._call("GET", "schedules", schedule_id))

    def schedules(self) -> list[Schedule]:
        return self._list(Schedule, "schedules")

    def schedule_history(self, schedule_id: str) -> list[schemas.Firing]:
        return self._list(schemas.Firing, "schedules", schedule_id, "history")

    def run_schedule(self, schedule_id: str) -> Sweep:
        return Sweep.model_validate_json(self._call("POST", "schedules", schedule_id, "run"))

    def delete_schedule(self, schedule_id: str) -> None:
        self._call("DELETE", "schedules", schedule_id)

    # Operations

    def workers(self) -> schemas.Workers:
        return schemas.Workers.model_validate_json(self._call("GET", "workers"))

    def create_token(self, name: str, read_only: bool = False) -> schemas.IssuedToken:
        return schemas.IssuedToken.model_validate_json(
            self._call("POST", "tokens", json={"name": name, "read_only": read_only})
        )

    def tokens(self) -> list[schemas.Token]:
        return self._list(schemas.Token, "tokens")

    def revoke_token(self, name: str) -> None:
        self._call("DELETE", "tokens", name)

    def _list(self, item: Any, *path: str, **params: Any) -> list[Any]:
        return [item.model_validate(each) for each in self._connection.request("GET", _path(*path), params).json()]

    def _act(self, sweep_id: str, action: str, body: Any = None) -> Sweep:
        return Sweep.model_validate_json(self._call("POST", "sweeps", sweep_id, action, json=body))

    def _spec(self, spec: SpecSource) -> dict[str, Any]:
        return read_spec(spec, self._upload_once)

    def _named_spec(self, spec: SpecSource) -> dict[str, Any]:
        return read_spec(spec, lambda path: self.add_data(path, path.name).use_as)

    def _upload_once(self, path: Path) -> str:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        try:
            return self.dataset(digest).model_copy(update={"name": path.name}).reference
        except ServiceError as error:
            if error.status != 404:
                raise
        return self.add_data(path).use_as
