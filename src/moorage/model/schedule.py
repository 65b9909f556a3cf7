"""When a cluster gets snapshots, stops, starts, and may have its nodes replaced. Every time given out is in UTC."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from moorage.model.errors import InvalidError

MOST_KEPT = 1000
OVERDUE_AFTER = timedelta(minutes=30)
# Fractions of a certificate's life: when its renewal is due, and the latest that it may wait for a window.
RENEW_AFTER, RENEW_BY = 0.8, 0.95
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = r"([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])"
_WINDOW = re.compile(rf"([a-z][a-z, -]*) {_CLOCK} ?- ?{_CLOCK}")


class Window(NamedTuple):
    days: frozenset[int]
    """Those on which it opens. Monday is 0."""
    opens: timedelta
    closes: timedelta
    """Both by the wall clock, from the midnight at which that day begins."""

    @classmethod
    def parse(cls, text: str) -> "Window":
        problem = InvalidError(
            f"The maintenance_window {text!r} is not like 'Sat 02:00-06:00' or 'Mon-Fri 22:00-02:00'"
        )
        if not (match := _WINDOW.fullmatch(" ".join(text.lower().replace("\u2013", "-").split()))):
            raise problem
        days: set[int] = set()
        for part in match[1].split(","):
            names = [name.strip() for name in part.split("-")]
            ends = [number for name in names for number, day in enumerate(_DAYS) if name in (day, day[:3])]
            if len(ends) != len(names) or len(ends) > 2:
                raise problem
            days |= {(ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1)}
        opens, closes = (timedelta(hours=int(match[at]), minutes=int(match[at + 1])) for at in (2, 4))
        closes += timedelta(days=closes < opens)
        if opens == closes:
            raise InvalidError(f"The maintenance_window {text!r} closes as it opens; a whole day is 00:00-24:00")
        return cls(frozenset(days), opens, closes)

    def next_open(self, moment: datetime, zone: ZoneInfo) -> datetime:
        midnight = moment.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
        # Two weeks, since the clocks going forward can swallow one opening.
        days = (midnight + timedelta(days=offset) for offset in range(-1, 16))
        spans = (
            ((day + self.opens).astimezone(UTC), (day + self.closes).astimezone(UTC))
            for day in days
            if day.weekday() in self.days
        )
        return next(max(opens, moment) for opens, closes in spans if closes > max(opens, moment))


@dataclass(frozen=True, kw_only=True)
class Schedule:
    cluster_id: str
    time_zone: str = "UTC"
    snapshot_cron: str | None = None
    keep_snapshots: int = 7
    stop_cron: str | None = None
    start_cron: str | None = None
    maintenance_window: str | None = None
    next_snapshot_at: datetime | None = None
    """It stays in the past until that snapshot has been tried."""
    next_power_at: datetime | None = None
    """The next stop or start."""

    def edited(self, fields: Mapping[str, Any], now: datetime) -> "Schedule":
        """Raises InvalidError for what cannot be read."""
        new = replace(self, **fields)
        new.window_opens(now)
        if new.stop_cron and new.next_time(new.stop_cron, now) == new.next_time(new.start_cron, now):
            raise InvalidError("The stop_cron and the start_cron name the same moment")
        if (new.snapshot_cron, new.time_zone) != (self.snapshot_cron, self.time_zone):
            new = replace(new, next_snapshot_at=new.next_time(new.snapshot_cron, now))
        return replace(new, next_power_at=new.next_power(now))

    def next_time(self, cron: str | None, moment: datetime, *, backwards: bool = False) -> datetime | None:
        if not cron:
            return None
        try:
            if len(cron.split()) != 5:
                raise CronSimError("it needs five fields")
            return next(CronSim(cron, moment.astimezone(self._zone), reverse=backwards)).astimezone(UTC)
        except (CronSimError, StopIteration) as error:
            cause = str(error).lower() or "it never comes"
            raise InvalidError(f"{cron!r} is not a cron schedule such as '30 2 * * mon-fri': {cause}") from None

    def next_power(self, moment: datetime) -> datetime | None:
        return min(
            filter(None, (self.next_time(cron, moment) for cron in (self.stop_cron, self.start_cron))), default=None
        )

    def should_be_stopped(self, moment: datetime) -> bool:
        """The later of the last stop and the last start decides, so a server that has missed both does one."""
        after = moment + timedelta(seconds=1)
        stopped, started = (self.next_time(cron, after, backwards=True) for cron in (self.stop_cron, self.start_cron))
        return bool(stopped and (not started or stopped > started))

    def window_opens(self, moment: datetime) -> datetime:
        """`moment` itself while it is open. A cluster with no window is always open."""
        zone = self._zone
        return Window.parse(self.maintenance_window).next_open(moment, zone) if self.maintenance_window else moment

    def renewal_time(self, certified_at: datetime, lifetime: timedelta, now: datetime) -> datetime:
        due = max(now, certified_at + RENEW_AFTER * lifetime)
        opens = self.window_opens(due)
        return opens if opens < certified_at + RENEW_BY * lifetime else due

    def in_words(self, moment: datetime) -> str:
        return f"{moment.astimezone(self._zone):%a %Y-%m-%d %H:%M} {self.time_zone}"

    @property
    def _zone(self) -> ZoneInfo:
        try:
            return ZoneInfo(self.time_zone)
        except (KeyError, ValueError, OSError):
            raise InvalidError(f"There is no time_zone {self.time_zone!r}; one looks like Europe/Paris") from None


@dataclass(frozen=True, kw_only=True)
class DeferredUpgrade:
    """It becomes an operation when the window opens. In the queue, it would hold up everything else until then."""

    cluster_id: str
    user_id: str
    template_name: str
    parameters: Mapping[str, Any]
    timeout_minutes: int | None
    created_at: datetime
    problem: str | None = None
    """Why it was not started, and will not be."""


class Due(NamedTuple):
    time: datetime
    cluster_id: str
    cluster_name: str
    action: Literal["snapshot", "stop", "start", "upgrade", "renew-certificates"]
    detail: str = ""
