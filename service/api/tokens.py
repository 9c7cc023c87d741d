"""Named tokens. Only their hashes are stored; they are long and random, so a fast hash is enough."""

import hashlib
import secrets
import time

from filelock import FileLock
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from ..context import Context
from ..db.models import TokenRow
from ..errors import Conflict, NotFound, Unauthorized
from ..schedules import timetable
from ..schemas import OPERATOR, Caller, IssuedToken, Role, Token
from ..storage.blobs import replacing


def new_secret() -> str:
    return f"sst_{secrets.token_urlsafe(32)}"


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def authenticate(context: Context, token: str | None) -> Caller:
    if not token:
        raise Unauthorized("send a token as `Authorization: Bearer TOKEN`; `stepsweep token create` makes one")
    if context.config.token and secrets.compare_digest(_hash(token), _hash(context.config.token)):
        return Caller(name=OPERATOR, role="operator")
    with context.database.read() as session:
        row = session.get(TokenRow, _hash(token))
    if row is None or row.revoked_at:
        raise Unauthorized("the token is unknown or revoked")
    return Caller.model_validate(row, from_attributes=True)


def create(context: Context, name: str, role: Role) -> IssuedToken:
    token = new_secret()
    row = TokenRow(hash=_hash(token), name=name, role=role)
    try:
        if name == OPERATOR and role != "operator":
            raise Conflict(f"the name {OPERATOR} is the service's own")
        with context.database.write() as session:
            session.add(row)
    except IntegrityError:
        raise Conflict(f"the name {name!r} is taken; a revoked token keeps its name") from None
    return IssuedToken(**dict(Token.model_validate(row, from_attributes=True)), token=token)


def listed(context: Context) -> list[Token]:
    with context.database.read() as session:
        return [
            Token.model_validate(row, from_attributes=True)
            for row in session.scalars(select(TokenRow).order_by(TokenRow.name))
        ]


def revoke(context: Context, name: str) -> list[str]:
    """Returns the ids of the schedules that this pauses."""
    with context.database.write() as session:
        if not (row := session.scalar(select(TokenRow).where(TokenRow.name == name))):
            raise NotFound(f"there is no token {name!r}")
        row.revoked_at = row.revoked_at or time.time()
        # The operator outlasts any one token.
        return [] if row.role == "operator" else timetable.pause_all_of(context, session, name)


def operator_token(context: Context) -> str:
    """The one in the home folder, where the command line finds it. A new one replaces it if it no longer works."""
    file = context.config.token_file
    with FileLock(context.config.folder("locks") / "token"):
        try:
            token = file.read_text().strip()
            authenticate(context, token)
        except (FileNotFoundError, Unauthorized):
            try:
                token = create(context, OPERATOR, "operator").token
            except Conflict:
                token = create(context, f"{OPERATOR}-{secrets.token_hex(3)}", "operator").token
            with replacing(file) as path:
                path.touch(mode=0o600)
                path.write_text(token + "\n")
    return token
