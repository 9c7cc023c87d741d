"""Signed calls to the operator's addresses. Each is stored with the event that causes it, and then retried."""

import hashlib
import hmac
import html
import json
import logging

import httpx
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from ...sweeps.comparisons import Comparison
from ..context import Context
from ..db.models import DeliveryRow, ScheduleRow, SweepRow

MOST_ATTEMPTS = 30
LONGEST_PAUSE_SECONDS = 3600

log = logging.getLogger(__name__)


def _digest(address: str) -> str:
    return hashlib.sha256(address.encode()).hexdigest()


def announce(context: Context, session: Session, event: str, text: str, **details: object) -> None:
    # Slack shows `text`, and reads <…> as a link or a mention.
    body = json.dumps({"event": event, "text": html.escape(text, quote=False), **details})
    if not context.is_private:
        session.add_all(DeliveryRow(address_digest=_digest(address), body=body) for address in context.config.webhooks)


def announce_sweep(context: Context, session: Session, sweep: SweepRow, comparison: Comparison | None) -> None:
    details = {"sweep": {"id": sweep.id, "name": sweep.name, "state": sweep.state, "schedule": sweep.schedule_id}}
    outcome = sweep.verdict or (sweep.error or "").strip().splitlines()[-1]
    announce(
        context, session, f"sweep.{sweep.state}", f"Sweep {sweep.name} ({sweep.id}) {sweep.state}. {outcome}", **details
    )
    if comparison and comparison.regressed:
        text = f"Sweep {sweep.name} ({sweep.id}) changed from its baseline. {comparison.summary}"
        announce(context, session, "sweep.regressed", text, **details, comparison=comparison.model_dump(mode="json"))


def announce_schedule(context: Context, session: Session, event: str, text: str, schedule: ScheduleRow) -> None:
    announce(context, session, event, text, schedule={"id": schedule.id, "name": schedule.name})


def deliver_due(context: Context, now: float) -> None:
    addresses = {_digest(address): address for address in context.config.webhooks}
    with context.database.read() as session:
        due = session.scalars(
            select(DeliveryRow).where(DeliveryRow.next_at <= now).order_by(DeliveryRow.next_at).limit(20)
        ).all()
    for delivery in due:
        address = addresses.get(delivery.address_digest)
        failure = (
            _post(address, delivery, context.config.webhook_secret or "", now)
            if address
            else "the address is no longer set"
        )
        is_this, attempts = DeliveryRow.id == delivery.id, delivery.attempts + 1
        with context.database.write() as session:
            if failure and attempts < MOST_ATTEMPTS:
                next_at = now + min(LONGEST_PAUSE_SECONDS, 2**attempts)
                session.execute(update(DeliveryRow).where(is_this).values(attempts=attempts, next_at=next_at))
            else:
                session.execute(delete(DeliveryRow).where(is_this))
        if failure:
            log.warning("Webhook %s, attempt %d of %d: %s", delivery.id, attempts, MOST_ATTEMPTS, failure)


def _post(address: str, delivery: DeliveryRow, secret: str, now: float) -> str | None:
    """What went wrong, in words that do not give away the address."""
    signature = hmac.new(secret.encode(), f"{int(now)}.{delivery.body}".encode(), "sha256").hexdigest()
    headers = {
        "Content-Type": "application/json",
        "Stepsweep-Delivery": delivery.id,
        "Stepsweep-Timestamp": str(int(now)),
        "Stepsweep-Signature": f"sha256={signature}",
    }
    try:
        response = httpx.post(address, content=delivery.body, headers=headers, timeout=10)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return type(error).__name__
    return None if response.is_success else f"HTTP {response.status_code}"
