"""What webhooks say of a sweep that has ended."""

from typing import Any, NamedTuple

from ...sweeps.comparisons import Comparison
from ...sweeps.wording import state_in_words
from ..db.models import SweepRow


class Announcement(NamedTuple):
    event: str
    text: str
    details: dict[str, Any]


def announcements(sweep: SweepRow, comparison: Comparison | None, public_url: str | None) -> list[Announcement]:
    url = public_url and f"{public_url.rstrip('/')}/sweeps/{sweep.id}"
    facts = {"id": sweep.id, "name": sweep.name, "state": sweep.state, "failed": sweep.failed}
    details: dict[str, Any] = {"sweep": facts | {"schedule": sweep.schedule_id, "url": url}}
    if comparison:
        details["comparison"] = comparison.model_dump(mode="json")

    def announcement(event: str, what: str, *more: str | None) -> Announcement:
        text = " ".join(filter(None, [f"Sweep {sweep.name} ({sweep.id}) {what}.", *more, url]))
        return Announcement(f"sweep.{event}", text, details)

    state = state_in_words(sweep.state, sweep.failed)
    outcome = sweep.error.strip().splitlines()[-1] if sweep.error else sweep.verdict
    if comparison and comparison.regressed:
        return [
            announcement(sweep.state, state, outcome),
            announcement("regressed", "is worse than its baseline", comparison.summary),
        ]
    return [announcement(sweep.state, state, comparison.summary if comparison else None, outcome)]
