"""Keeping schedules."""

from __future__ import annotations

from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from .. import schemas
from ..schemas import Schedule, Sweep
from ..storage.documents import NEW_SCHEDULE, numbered
from .data import DataCalls
from .spec_files import SpecSource, read_spec


class ScheduleCalls(DataCalls):
    """`settings` is any of `name`, `cron`, `timezone`, `keep`, `baseline` and `paused`."""

    def add_schedule(self, spec: SpecSource, **settings: Any) -> Schedule:
        """A data file in the spec is uploaded under a name, so that `add_data` can bring it up to date.

        That is the file's name or, if someone else or another schedule uses it, a free one such as `train-2.csv`.
        """
        return Schedule.model_validate_json(
            self._call("POST", "schedules", json=settings | {"spec": self._named_spec(spec, NEW_SCHEDULE)})
        )

    def edit_schedule(self, schedule_id: str, spec: SpecSource | None = None, **settings: Any) -> Schedule:
        changes = settings | ({"spec": self._named_spec(spec, schedule_id)} if spec else {})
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

    def _named_spec(self, spec: SpecSource, schedule: str) -> dict[str, Any]:
        given: set[str] = set()

        @cache
        def upload(path: Path) -> str:
            # Two files of one spec may have the same name, in different folders.
            wanted = next(name for number in count(1) if (name := numbered(path.name, number)).lower() not in given)
            name = self._upload(path, name=wanted, schedule=schedule).use_as
            given.update({wanted.lower(), name.lower()})
            return name

        return read_spec(spec, upload)
