"""When a schedule fires. As in Debian's cron, a fixed time fires once on the days when clocks change."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from ...sweeps.errors import InputError, unknown

NIGHTLY = "0 2 * * *"


@cache
def time_zones() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones())}


def checked(cron: str, timezone: str, now: float) -> tuple[str, str]:
    """Both in their proper spelling."""
    if timezone.lower() not in time_zones():
        raise InputError("timezone", unknown("time zone", timezone, time_zones().values()))
    cron, timezone = NIGHTLY if cron.lower() == "nightly" else " ".join(cron.split()), time_zones()[timezone.lower()]
    if len(cron.split()) != 5:
        raise InputError("cron", "must be `nightly` or five fields: minute, hour, day of month, month, day of week")
    try:
        next(firings(cron, timezone, now))
    except CronSimError as error:
        raise InputError("cron", f"{cron!r} cannot be read: {error}") from None
    except StopIteration:
        raise InputError("cron", f"{cron!r} never fires") from None
    return cron, timezone


def firings(cron: str, timezone: str, after: float) -> Iterator[datetime]:
    # In a repeated hour, the next time by the wall clock may already be past.
    return (
        each for each in CronSim(cron, datetime.fromtimestamp(after, ZoneInfo(timezone))) if each.timestamp() > after
    )
