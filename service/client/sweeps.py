"""Starting, following and steering sweeps."""

import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...sweeps.results import ACTIVE_STATES, Results
from ...sweeps.spec.sweep import Extension
from ...sweeps.wording import plan_summary
from .. import schemas
from ..schemas import Page, Sweep
from .connection import ServiceError
from .data import DataCalls
from .live import with_files
from .notebook import is_in_notebook, progress_bar
from .scores import ScoreCalls
from .spec_files import SpecSource, code_reference, read_spec

OUTAGE_SECONDS = 120


class SweepCalls(DataCalls, ScoreCalls):
    def check(self, spec: SpecSource) -> schemas.Checked:
        return schemas.Checked.model_validate_json(self._call("POST", "sweeps", "check", json=self._spec(spec)))

    def submit(self, spec: SpecSource, idempotency_key: str | None = None) -> Sweep:
        """`spec` is a YAML or JSON file, or a mapping. Data files that it names are uploaded."""
        headers = {"Idempotency-Key": idempotency_key or secrets.token_hex(16)}
        response = self._connection.request("POST", "/sweeps", json=self._spec(spec), headers=headers)
        return Sweep.model_validate_json(response.content)

    def wait(self, sweep_id: str, on_progress: Callable[[Sweep], None] = lambda sweep: None) -> Sweep:
        """Until the sweep ends or is paused. It outlasts a restart of the service."""
        last_answer = time.monotonic()
        while True:
            if self._connection.private:
                self._connection.private.train(sweep_id)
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
        """Submit, wait, and return the results. A notebook shows the progress; interrupting it pauses the sweep."""
        sweep = self.submit(spec)
        try:
            show = [progress_bar(plan_summary(self.provenance(sweep.id).plan))] if is_in_notebook() else []
            sweep = self.wait(sweep.id, *show)
        except KeyboardInterrupt:
            if self._connection.private and self.sweep(sweep.id).state in ACTIVE_STATES:
                self.pause(sweep.id)
            raise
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
        extension = Extension.read(with_files(more)).given()
        for method in extension.get("optimizers", ()):
            method["name"] = code_reference(method["name"], Path.cwd())
        return self._act(sweep_id, "extend", extension)

    def delete(self, sweep_id: str) -> None:
        self._call("DELETE", "sweeps", sweep_id)

    def _act(self, sweep_id: str, action: str, body: Any = None) -> Sweep:
        return Sweep.model_validate_json(self._call("POST", "sweeps", sweep_id, action, json=body))

    def _spec(self, spec: SpecSource) -> dict[str, Any]:
        return read_spec(spec, self._upload_once)
