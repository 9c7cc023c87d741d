"""Signed calls to the operator's addresses. Each is stored with the event that causes it, and then retried."""

import hashlib
import hmac
import html
import json
import logging
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

import httpx
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from ...sweeps.comparisons import Comparison
from ..context import Context
from ..db.models import DeliveryRow, ScheduleRow, SweepRow
from ..sweeps.announcements import announcements

MOST_ATTEMPTS = 30
LONGEST_PAUSE_SECONDS = 3600
DAY_SECONDS = 86_400
# Any other refusal, and a redirect, would be the same the next time.
PASSING_REFUSALS = (408, 425, 429)

log = logging.getLogger(__name__)


def _digest(address: str) -> str:
    return hashlib.sha256(address.encode()).hexdigest()


def announce(context: Context, session: Session, event: str, text: str, **details: object) -> None:
    # Slack shows `text`, and reads <…> as a link or a mention.
    body = json.dumps({"event": event, "text": html.escape(text, quote=False), **details})
    if not context.is_private:
        session.add_all(DeliveryRow(address_digest=_digest(address), body=body) for address in context.config.webhooks)


def announce_sweep(context: Context, session: Session, sweep: SweepRow, comparison: Comparison | None) -> None:
    for event, text, details in announcements(sweep, comparison, context.config.public_url):
        announce(context, session, event, text, **details)


def announce_schedule(context: Context, session: Session, event: str, text: str, schedule: ScheduleRow) -> None:
    announce(context, session, event, text, schedule={"id": schedule.id, "name": schedule.name})


class _Failure(NamedTuple):
    cause: str
    """In words that do not give away the address."""
    may_pass: bool = True
    retry_after: float | None = None


def deliver_due(context: Context, now: float, address: str) -> None:
    """To one receiver. Each has a thread of its own, so that one that hangs delays no other."""
    is_for_it, began = DeliveryRow.address_digest == _digest(address), time.monotonic()
    with context.database.read() as session:
        if session.scalar(select(DeliveryRow.id).where(is_for_it, DeliveryRow.deferred_until > now)):
            return
        query = select(DeliveryRow).where(is_for_it, DeliveryRow.next_at <= now)
        due = session.scalars(query.order_by(DeliveryRow.next_at).limit(20)).all()
    for delivery in due:
        failure = _post(address, delivery, context.config.webhook_secret or "", now + time.monotonic() - began)
        _record(context, delivery, failure, now + time.monotonic() - began)
        if failure and failure.retry_after is not None:
            return


def drop_unaddressed(context: Context, now: float) -> None:
    """Calls to addresses that are no longer set. They wait a day, since another service may have the address."""
    is_unaddressed = DeliveryRow.address_digest.not_in([_digest(address) for address in context.config.webhooks])
    with context.database.write() as session:
        session.execute(delete(DeliveryRow).where(is_unaddressed, DeliveryRow.next_at < now - DAY_SECONDS))


def _record(context: Context, delivery: DeliveryRow, failure: _Failure | None, now: float) -> None:
    is_this, attempts = DeliveryRow.id == delivery.id, delivery.attempts + 1
    goes_on = bool(failure and failure.may_pass and attempts < MOST_ATTEMPTS)
    with context.database.write() as session:
        if failure and goes_on:
            deferred_until = None if failure.retry_after is None else now + failure.retry_after
            next_at = max(deferred_until or now, now + min(LONGEST_PAUSE_SECONDS, 2**attempts))
            later = {"attempts": attempts, "next_at": next_at, "deferred_until": deferred_until}
            session.execute(update(DeliveryRow).where(is_this).values(**later))
        else:
            session.execute(delete(DeliveryRow).where(is_this))
    if failure:
        outlook = "it will be tried again" if goes_on else "it is given up"
        log.warning("Webhook call %s, attempt %d: %s; %s", delivery.id, attempts, failure.cause, outlook)


def _post(address: str, delivery: DeliveryRow, secret: str, now: float) -> _Failure | None:
    signature = hmac.new(secret.encode(), f"{int(now)}.{delivery.body}".encode(), "sha256").hexdigest()
    headers = {
        "Content-Type": "application/json",
        "Stepsweep-Delivery": delivery.id,
        "Stepsweep-Timestamp": str(int(now)),
        "Stepsweep-Signature": f"sha256={signature}",
    }
    try:
        # As a stream, so that the answer's body, which may be endless, is never read.
        with httpx.stream("POST", address, content=delivery.body, headers=headers, timeout=10) as response:
            status = response.status_code
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return _Failure(type(error).__name__)
    if response.is_success:
        return None
    may_pass = response.is_server_error or status in PASSING_REFUSALS
    return _Failure(f"HTTP {status}", may_pass, _seconds_until(response.headers.get("Retry-After", ""), now))


def _seconds_until(retry_after: str, now: float) -> float | None:
    """The header holds either seconds or a date."""
    if retry_after.isdecimal():
        return min(DAY_SECONDS, float(retry_after))
    date = parsedate_tz(retry_after)
    with suppress(ValueError, OverflowError):
        return date and min(DAY_SECONDS, max(0.0, mktime_tz(date) - now))
    return None
