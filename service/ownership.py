"""A member changes only what is their own, and the operator anything. Every deletion is logged."""

import logging

from sqlalchemy import select
from sqlalchemy.orm import Session

from .context import Context
from .db.models import DeletionRow
from .errors import Forbidden
from .schemas import Caller, Deletion

log = logging.getLogger(__name__)


def may_change(caller: Caller, owner: str) -> bool:
    return caller.role == "operator" or (caller.role == "member" and caller.name == owner)


def require_owner(caller: Caller, owner: str, what: str) -> None:
    """`owner` is empty where none was recorded."""
    if may_change(caller, owner):
        return
    if not owner:
        raise Forbidden(f"{what} has no recorded owner, so only the operator can change it")
    raise Forbidden(f"{what} belongs to {owner}; only they or the operator can change it")


def log_deletion(session: Session, deleted_by: str, what: str, owner: str) -> None:
    """In the transaction that deletes. `what` reads like `sweep 0a1b2c3d4e (heart)`."""
    session.add(DeletionRow(deleted_by=deleted_by, what=what, owner=owner))
    log.info("%s deleted %s, of %s", deleted_by, what, owner or "no recorded owner")


def deletions(context: Context, limit: int, offset: int) -> list[Deletion]:
    """Newest first."""
    with context.database.read() as session:
        rows = session.scalars(select(DeletionRow).order_by(DeletionRow.id.desc()).limit(limit).offset(offset))
        return [Deletion.model_validate(row, from_attributes=True) for row in rows]
