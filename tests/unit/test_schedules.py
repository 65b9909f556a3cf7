"""Windows, cron schedules, and which snapshots are kept."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.model import snapshot
from moorage.model.errors import InvalidError
from moorage.model.schedule import Schedule, Window
from moorage.model.snapshot import Cause, Snapshot

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MINUTE = timedelta(minutes=1)
moments = st.datetimes(datetime(2026, 1, 1), datetime(2028, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def schedule(**fields):
    return Schedule(cluster_id="c", **fields)


@pytest.mark.parametrize(
    "typed", ["sat,sun 2:00-6:00", " Saturday - Sunday  02:00 - 06:00 ", "SAT, SUN 02:00\u201306:00"]
)
def test_a_window_is_read_as_people_type_it(typed):
    assert Window.parse(typed) == Window.parse("Sat-Sun 02:00-06:00") == ({5, 6}, 120 * MINUTE, 360 * MINUTE)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        *(({"maintenance_window": text}, "is not like") for text in ("Sat", "02:00-06:00", "Sa 02:00-06:00")),
        ({"maintenance_window": "Sat 24:30-25:00"}, "is not like"),
        ({"maintenance_window": "Sat 02:00-02:00"}, "closes as it opens"),
        ({"maintenance_window": "Sat 24:00-00:00"}, "closes as it opens"),
        ({"snapshot_cron": "* * * * * *"}, "five fields"),
        ({"stop_cron": "61 * * * *"}, "bad minute"),
        ({"start_cron": "0 0 30 2 *"}, "not a cron schedule"),
        ({"stop_cron": "0 7 * * *", "start_cron": "0 7 * * *"}, "the same moment"),
        *(({"time_zone": text}, "no time_zone") for text in ("Paris", "../../etc/passwd", "Europe", "a\0")),
    ],
)
def test_a_mistake_is_named(fields, words):
    with pytest.raises(InvalidError, match=words):
        schedule().edited(fields, at("2026-01-01"))


@given(st.text("satmon,- :0124", max_size=24), st.text("*/,-019 LW#", max_size=14))
def test_any_text_is_read_or_refused(window, cron):
    for fields in ({"maintenance_window": window}, {"snapshot_cron": cron}):
        with suppress(InvalidError):
            assert schedule().edited(fields, now := at("2026-01-01")).window_opens(now) >= now


@given(moments, st.integers(0, 6), st.integers(0, 23), st.integers(1, 23), st.sampled_from(["UTC", "Asia/Kathmandu"]))
def test_the_next_opening_is_the_first_moment_in_the_window(now, day, hour, hours, zone):
    def is_inside(moment):
        local = moment.astimezone(ZoneInfo(zone))
        return ((local.weekday() - day) * 24 + local.hour - hour) % (7 * 24) < hours

    text = f"{DAYS[day]} {hour}:00-{(hour + hours) % 24}:00"
    opens = schedule(maintenance_window=text, time_zone=zone).window_opens(now)
    assert is_inside(opens)
    assert opens == now if is_inside(now) else not is_inside(opens - MINUTE) and opens - now < timedelta(days=7)


def test_a_window_follows_the_wall_clock_through_summer_time():
    paris = schedule(maintenance_window="Sun 01:00-05:00", time_zone="Europe/Paris")
    assert paris.window_opens(at("2027-03-27")) == at("2027-03-28T00:00")
    assert paris.window_opens(at("2027-03-28T03:00")) == at("2027-04-03T23:00")
    lost_hour = schedule(maintenance_window="Sun 02:00-03:00", time_zone="Europe/Paris")
    assert lost_hour.window_opens(at("2027-03-27")) == at("2027-04-04T00:00")


def test_a_renewal_waits_for_the_window_unless_the_certificates_would_run_out():
    weekly, monday = schedule(maintenance_window="Sat 02:00-06:00"), at("2027-01-04")
    assert weekly.renewal_time(monday - timedelta(days=292), timedelta(days=365), monday) == at("2027-01-09T02:00")
    assert weekly.renewal_time(monday - timedelta(days=8), timedelta(days=10), monday) == monday


def test_of_a_missed_stop_and_start_the_later_counts():
    office = schedule(stop_cron="0 19 * * mon-fri", start_cron="0 7 * * mon-fri", time_zone="America/New_York")
    times = ("2027-01-05T00:00", "2027-01-05T11:59", "2027-01-05T12:00", "2027-01-09T15:00")
    assert [office.should_be_stopped(at(text)) for text in times] == [True, True, False, True]


def a_snapshot(number=0, cause=Cause.REQUEST, version=None):
    texts = dict.fromkeys(("cluster_id", "project_id", "sha256", "location", "sealed_key"), "")
    return Snapshot(uuid=str(number), cause=cause, coe_version=version, created_at=at("2027-01-01"), size=0, **texts)


@given(st.lists(st.sampled_from(Cause), max_size=40), st.integers(1, 5))
def test_retention_keeps_the_newest_of_each_cause_and_all_that_were_asked_for(causes, keep):
    found = [a_snapshot(number, cause) for number, cause in enumerate(causes)]
    kept = [item for item in found if item not in snapshot.expired(found, keep)]
    for cause in Cause:
        most = {Cause.REQUEST: 40, Cause.SCHEDULE: keep}.get(cause, 3)
        assert [item for item in kept if item.cause is cause] == [item for item in found if item.cause is cause][:most]


def test_only_a_snapshot_of_this_minor_version_or_the_one_before_is_restored():
    for version in ("v1.34.9", "v1.33.0", None):
        snapshot.check_version(a_snapshot(version=version), "v1.34.3")
    for version in ("v1.35.0", "v1.32.9"):
        with pytest.raises(InvalidError, match=f"of Kubernetes {version}, and the masters run v1.34.3"):
            snapshot.check_version(a_snapshot(version=version), "v1.34.3")
