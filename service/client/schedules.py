"""Keeping schedules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import schemas
from ..schemas import Schedule, Sweep
from .data import DataCalls
from .spec_files import SpecSource, read_spec

if TYPE_CHECKING:
    pass


class ScheduleCalls(DataCalls):
    """`settings` is any of `name`, `cron`, `timezone`, `keep`, `baseline` and `paused`."""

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

    def _named_spec(self, spec: SpecSource) -> dict[str, Any]:
        return read_spec(spec, lambda path: self.add_data(path, path.name).use_as)
