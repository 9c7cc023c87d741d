"""Deletes uploads. A file's bytes go with the last upload that holds them."""

from collections.abc import Sequence

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from ...sweeps.errors import listing
from ...workers.data.known import KNOWN
from ..context import Context
from ..db.models import DatasetNameRow, DatasetRow, UploadRow
from ..errors import Conflict, NotFound
from ..ownership import log_deletion, may_change, require_owner
from ..schemas import Caller
from . import usage
from .documents import DeletedData


def remove(context: Context, caller: Caller, reference: str) -> DeletedData:
    """Every version of a name, or the one version `NAME@HASH`. Sweeps that have ended keep their results."""
    with context.database.read() as session:
        hashes = sorted({each.hash for each in _meant(session, caller, reference)[0]})
    with context.blobs.settling(hashes), context.database.write() as session:
        session.execute(select(DatasetRow.hash).where(DatasetRow.hash.in_(hashes)).with_for_update())
        uploads, names = _meant(session, caller, reference)
        if not {each.hash for each in uploads} <= set(hashes):
            raise Conflict(f"{reference} got a new version meanwhile; try again")
        for row in (*uploads, *names):
            session.delete(row)
        holders = [
            *session.scalars(select(UploadRow).where(UploadRow.hash.in_(hashes))),
            *session.scalars(select(DatasetNameRow).where(DatasetNameRow.hash.in_(hashes))),
        ]
        freed = frozenset(hashes) - {each.hash for each in holders}
        _require_unused(session, reference, {each.name for each in names}, freed)
        session.execute(delete(DatasetRow).where(DatasetRow.hash.in_(freed)))
        for each in uploads:
            log_deletion(session, caller.name, f"data set {each.name}@{each.hash[:16]}", each.owner)
    held_as = {f"{each.name}@{each.hash[:16]}" + f" ({each.owner})" * bool(each.owner) for each in holders}
    return DeletedData(versions=len(hashes), still_held_as=sorted(held_as))


def _meant(session: Session, caller: Caller, reference: str) -> tuple[list[UploadRow], list[DatasetNameRow]]:
    what, name = f"data set {reference!r}", reference.lower()
    if name in KNOWN:
        raise Conflict(f"{reference} is a built-in data set, and no upload")
    named = None if name.startswith("/") else session.get(DatasetNameRow, name)
    version = None if named else usage.version_in(name)
    is_meant = UploadRow.hash.startswith(version) if version else UploadRow.name == name
    uploads: Sequence[UploadRow] = session.scalars(select(UploadRow).where(is_meant)).all()
    if not uploads:
        raise NotFound(f"no {what} has been uploaded")
    owners = {each.owner for each in uploads}
    if named:
        require_owner(caller, named.owner, what)
        owners = {named.owner, ""}
    elif caller.name in owners and not (version and caller.role == "operator"):
        owners = {caller.name, ""}
    else:
        require_owner(caller, max(owners), what)
        if len(owners) > 1 and not version:
            raise Conflict(f"several people have uploaded a {reference}; name one version, as `data list` shows it")
    uploads = [each for each in uploads if each.owner in owners and may_change(caller, each.owner)]
    hashes = {each.hash for each in uploads}
    names = session.scalars(select(DatasetNameRow).where(DatasetNameRow.owner.in_(owners))).all()
    # The same file may also have come in beside a spec, under its file name.
    copies = session.scalars(select(UploadRow).where(UploadRow.hash.in_(hashes), UploadRow.owner.in_(owners))).all()
    other_names = {each.name for each in names} - {each.name for each in uploads}
    uploads = [each for each in copies if each.name not in other_names and may_change(caller, each.owner)]
    versions = {(each.name, each.hash) for each in uploads}
    return uploads, [each for each in names if (each.name, each.hash) in versions]


def _require_unused(session: Session, reference: str, names: set[str], hashes: frozenset[str]) -> None:
    users = [
        *(f"schedule {each.id} ({each.name})" for each in usage.schedules_on(session, names, hashes)),
        *(f"sweep {each}" for digest in hashes for each in usage.unfinished_sweeps_on(session, digest)),
    ]
    if users:
        advice = "a sweep must end or be cancelled first, and a schedule be changed or deleted"
        raise Conflict(f"{reference} is in use by {listing(dict.fromkeys(users))}; {advice}")
