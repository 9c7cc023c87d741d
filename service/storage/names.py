"""Names of uploads. A name means its latest version and has one owner, since schedules train on whatever it means."""

import time
from dataclasses import dataclass
from itertools import count

from sqlalchemy.orm import Session

from ...sweeps.errors import InputError
from ...workers.data.known import KNOWN
from ..db.database import Database
from ..db.models import DatasetNameRow, ScheduleRow
from ..errors import Conflict, NotFound
from ..ownership import require_owner
from ..schemas import Caller
from .documents import NEW_SCHEDULE, numbered
from .usage import schedules_on, version_in


@dataclass(frozen=True)
class Naming:
    """A caller's wish to give a file a name."""

    name: str
    caller: Caller
    replace: bool = False
    """Whether the caller asked to change what someone else's name means."""
    schedule: str | None = None
    """The id of the schedule that the file is for, or `new`. A name that is in use then gives way to a free one."""

    def __post_init__(self) -> None:
        name = self.name
        if not (0 < len(name) <= 100 and name.isprintable()) or set(name) & set("/\\@") or not name.strip(". "):
            raise InputError("name", "use up to 100 characters on one line, without / \\ or @")
        if name.lower() in KNOWN:
            raise InputError("name", f"{name} is a built-in data set; choose another name")
        if version_in(name.lower()):
            raise InputError("name", f"{name} looks like a version's hash; choose another name")

    def choose(self, session: Session, digest: str | None) -> tuple[str, str]:
        """The name that the file gets, and that name's owner."""
        if self.schedule:
            return self._for_schedule(session, digest)
        row = session.get(DatasetNameRow, self.name.lower())
        if row is None or self._is_of(session, row, self.caller.name):
            return self.name, self.caller.name
        is_free_to_claim = not row.owner and not _followers(session, row)
        if not self.replace:
            whose = f"belongs to {row.owner}" if row.owner else "was given before names had owners"
            may_replace = is_free_to_claim or self.caller.role == "operator"
            advice = ", or ask to replace it (--replace)" * may_replace
            raise Conflict(f"the name {self.name!r} {whose}; choose another (--name){advice}")
        if is_free_to_claim:
            return self.name, self.caller.name
        require_owner(self.caller, row.owner, f"the name {self.name!r}")
        return self.name, row.owner

    def give(self, database: Database, session: Session, digest: str) -> tuple[str, str]:
        name, owner = self.choose(session, digest)
        database.add_if_absent(session, DatasetNameRow, name=name.lower(), hash=digest, owner=owner)
        row = session.get_one(DatasetNameRow, name.lower(), with_for_update=True, populate_existing=True)
        if row.owner not in (owner, ""):
            raise Conflict(f"{row.owner} has just taken the name {name!r}; try again")
        row.hash, row.owner, row.updated_at = digest, owner, time.time()
        return name, owner

    def _for_schedule(self, session: Session, digest: str | None) -> tuple[str, str]:
        owner = self.caller.name
        if self.schedule != NEW_SCHEDULE:
            if not (schedule := session.get(ScheduleRow, self.schedule)):
                raise NotFound(f"there is no schedule {self.schedule!r}")
            require_owner(self.caller, owner := schedule.owner, f"schedule {schedule.id}")

        def is_usable(name: str) -> bool:
            if not (row := session.get(DatasetNameRow, name.lower())):
                return True
            changes_no_other = row.hash == digest or all(each.id == self.schedule for each in _followers(session, row))
            return self._is_of(session, row, owner) and changes_no_other

        return next(filter(is_usable, (numbered(self.name, number) for number in count(1)))), owner

    def _is_of(self, session: Session, row: DatasetNameRow, owner: str) -> bool:
        """A name from 0.1.0 counts as that of the one person whose schedules use it; if none do, as the operator's."""
        if row.owner:
            return row.owner == owner
        users = {each.owner for each in _followers(session, row)}
        return users == {owner} if users else self.caller.role == "operator"


def _followers(session: Session, row: DatasetNameRow) -> list[ScheduleRow]:
    return schedules_on(session, {row.name})
