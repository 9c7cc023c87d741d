"""Which sweeps and schedules need which data."""

import re

from sqlalchemy import Text, cast, select
from sqlalchemy.orm import Session

from ...sweeps.datasets import Dataset
from ...sweeps.plan import Plan
from ...sweeps.results import ACTIVE_STATES
from ..db.models import DatasetRow, EventRow, ScheduleRow, SweepRow, UploadRow
from ..errors import Conflict
from . import early_tables
from .blobs import has_blob
from .documents import references_in

_VERSION = re.compile(r"(?:.*@)?([0-9a-f]{16,64})", re.DOTALL)
_TABLE = re.compile(r"([0-9a-f]{64})(-[0-9a-f]+)?")


def version_in(reference: str) -> str | None:
    """The start of a hash, from `ANYTHING@HASH` or the hash alone."""
    return match[1] if (match := _VERSION.fullmatch(reference)) else None


def schedules_on(session: Session, names: set[str], hashes: frozenset[str] = frozenset()) -> list[ScheduleRow]:
    def is_meant(reference: str) -> bool:
        version = version_in(reference)
        return reference in names or bool(version and any(digest.startswith(version) for digest in hashes))

    every = session.scalars(select(ScheduleRow).order_by(ScheduleRow.created_at))
    return [schedule for schedule in every if any(map(is_meant, references_in(schedule.spec)))]


def unfinished_sweeps_on(session: Session, digest: str) -> list[str]:
    is_unfinished = SweepRow.state.in_([*ACTIVE_STATES, "paused"])
    return list(session.scalars(select(SweepRow.id).where(is_unfinished, cast(SweepRow.plan, Text).contains(digest))))


def require_data(session: Session, sweep_id: str, plan: Plan) -> None:
    """In the transaction that lets a sweep train, which a deletion then waits for."""
    tables = {table for setting in plan.settings for table in setting.problem.task.tables}
    for table in filter(None, map(_TABLE.fullmatch, sorted(tables))):
        digest, parse = table.groups()
        row = session.get(DatasetRow, digest, with_for_update={"read": True})
        if not row or not has_blob(session, table[0]):
            raise Conflict(f"its data, version {digest[:16]}, has been deleted; upload it and submit a new sweep")
        if not parse and session.scalar(select(UploadRow.hash).where(UploadRow.hash == digest).limit(1)):
            dataset = Dataset.model_validate(row.description | {"reader": 0})
            if early_tables.may_be_misread(dataset):
                message = f"{dataset.name}: {early_tables.MAY_BE_MISREAD} for new sweeps."
                session.add(EventRow(sweep_id=sweep_id, message=message))
