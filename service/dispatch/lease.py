"""Decides which process dispatches. Should two ever overlap, work is repeated but no result is stored twice."""

import logging
import threading
import time

from sqlalchemy import ColumnElement, Select, delete, or_, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from ..context import Context
from ..db.models import DispatcherRow, SweepRow
from ..schemas import PoolStatus

SERVICE = "service"

log = logging.getLogger(__name__)


def _live_roles() -> Select[str]:
    return select(DispatcherRow.role).where(DispatcherRow.expires_at > time.time())


def is_unheld() -> ColumnElement[bool]:
    """Whether no living `run` process has a sweep."""
    return or_(SweepRow.holder.is_(None), SweepRow.holder.not_in(_live_roles()))


def statuses(session: Session) -> dict[str, PoolStatus]:
    """Of each living dispatcher, by role."""
    rows = session.execute(_live_roles().add_columns(DispatcherRow.status))
    return {role: PoolStatus.model_validate(status or {}) for role, status in rows}


class Lease:
    def __init__(self, context: Context) -> None:
        self._context, self._role = context, context.holder or SERVICE
        self._released = threading.Event()
        self._renewing = threading.Thread(target=self._keep_renewing, daemon=True)
        # It stays true while the database is away, so that an outage does not cost the workers their progress.
        self.is_held = False
        self.status = PoolStatus()

    def start(self) -> None:
        self._renew()
        self._renewing.start()

    def release(self) -> None:
        self._released.set()
        self._renewing.join()
        try:
            with self._context.database.write() as session:
                session.execute(delete(DispatcherRow).where(DispatcherRow.holder == self._context.id))
        except SQLAlchemyError:
            log.warning("Could not hand over dispatching; the lease will run out by itself")

    def _keep_renewing(self) -> None:
        while not self._released.wait(min(0.5, self._context.config.takeover_seconds / 4)):
            try:
                self._renew()
            except SQLAlchemyError as error:
                log.debug("Could not renew the lease: %s", error)

    def _renew(self) -> None:
        context = self._context
        with context.database.write() as session:
            now = time.time()
            if not self.is_held:
                session.execute(delete(DispatcherRow).where(DispatcherRow.expires_at < now - 3600))
                context.database.add_if_absent(
                    session, DispatcherRow, role=self._role, holder=context.id, expires_at=now
                )
            is_available = or_(DispatcherRow.holder == context.id, DispatcherRow.expires_at < now)
            renewal = update(DispatcherRow).where(DispatcherRow.role == self._role, is_available)
            values = {
                "expires_at": now + context.config.takeover_seconds,
                "status": self.status.model_dump(mode="json"),
            }
            is_held = session.connection().execute(renewal.values(holder=context.id, **values)).rowcount == 1
        if is_held != self.is_held:
            log.info("This process now dispatches" if is_held else "Another process has taken over dispatching")
        self.is_held = is_held
