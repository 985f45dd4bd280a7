"""Times and lengths of time as people type them on a command line."""

import contextlib
import re
from datetime import datetime, timedelta, timezone

from neutron_perf.basics.errors import UserError

UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
LAST_TIME = 32_503_680_000  # the year 3000
PREVIOUS = "previous"  # what --against is without a value
HELP = "such as 15m, 2h or 7d (ago), tuesday, 'yesterday 14:00' or 2026-03-01T14:00"

_PART = re.compile(
    r"(\d{1,10}(?:\.\d+)?) ?(w(?:eeks?)?|d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?"
    r"|s(?:ec(?:ond)?s?)?) ?"
)
_DAY_AND_CLOCK = re.compile(r"([a-z]+)? ?(?:(\d\d?):(\d\d)(?::(\d\d))?)?")
# As top and systemd print it: "Tue 2026-03-31 10:30:00 CEST".
_DATE = re.compile(r"(?:[a-z]{3} )?(\d{4}.*?)(?: ?([a-z]{3,5}))?")
_UNIX_SECONDS = re.compile(r"@?(\d{9,10}(?:\.\d+)?)")


def parse_duration(text: str) -> float:
    """Seconds, from such as "90s", "7d" or "1h30m"."""
    seconds = _duration(_tidy(text))
    if not seconds:
        raise UserError(f"{text!r} is not a length of time, such as 90s, 15m, 2h or 7d")
    return seconds


def parse_time(text: str, now: float) -> float:
    """Unix seconds. A time without a zone is local, and a weekday is the latest such day."""
    with contextlib.suppress(ValueError, OverflowError):
        moment = _moment(_tidy(text), now)
        if 0 <= moment < LAST_TIME:
            return moment
    raise UserError(f"{text!r} is not a time since 1970, {HELP}")


def parse_window(
    since: str | None, until: str | None, now: float
) -> tuple[float | None, float | None]:
    """The values of --since and --until, each None if it was not given."""
    start, end = (None if text is None else parse_time(text, now) for text in (since, until))
    if start is not None and start >= (now if end is None else end):
        later = "now" if end is None else f"--until ({format_time(end)})"
        raise UserError(f"--since ({format_time(start)}) must be earlier than {later}")
    return start, end


def parse_past(
    since: str | None, until: str | None, against: str | None, now: float, usual: float = 3600
) -> tuple[float, float, float | None]:
    """A window that has ended, by default `usual` seconds long, and how far back --against is."""
    start, end = parse_window(since, until, now)
    end = now if end is None else min(end, now)
    earlier = None if against is None or against == PREVIOUS else parse_duration(against)
    if start is None:
        start = end - min(usual, earlier or usual)
    if start >= end:
        raise UserError(f"--since ({format_time(start)}) is in the future")
    if against == PREVIOUS:
        earlier = end - start
    if earlier and earlier > start:
        raise UserError(f"--against {against} reaches back before 1970")
    return start, end, earlier


def format_time(moment: float) -> str:
    """Local time with its offset, in a form that parse_time reads back."""
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="seconds")


def format_duration(seconds: float) -> str:
    """Such as "1h30m", in a form that parse_duration reads back."""
    rest, text = round(seconds), ""
    for unit in "dhms":
        count, rest = divmod(rest, UNIT_SECONDS[unit])
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def _tidy(text: str) -> str:
    return " ".join(text.lower().split())


def _duration(text: str) -> float | None:
    if not text or _PART.sub("", text):
        return None
    return sum(float(count) * UNIT_SECONDS[unit[0]] for count, unit in _PART.findall(text))


def _moment(text: str, now: float) -> float:
    if text == "now":
        return now
    if (ago := _duration(text.removeprefix("-").removesuffix(" ago"))) is not None:
        return now - ago
    if unix := _UNIX_SECONDS.fullmatch(text):
        return float(unix[1])
    if text and (spoken := _DAY_AND_CLOCK.fullmatch(text.removeprefix("last "))):
        hour, minute, second = (int(part or 0) for part in spoken.groups()[1:])
        today = datetime.fromtimestamp(now)
        clock = today.replace(hour=hour, minute=minute, second=second, microsecond=0)
        days = _days_back(spoken[1], clock, today)
        if text.startswith("last "):
            days = days or 7
        return (clock - timedelta(days=days)).timestamp()
    if not (dated := _DATE.fullmatch(text)):
        raise ValueError(text)
    return _in_zone(datetime.fromisoformat(dated[1].upper().replace("Z", "+00:00")), dated[2])


def _in_zone(moment: datetime, zone: str | None) -> float:
    """Zones' short names are ambiguous, so only UTC and this machine's own are taken."""
    if zone in ("utc", "gmt") and not moment.tzinfo:
        return moment.replace(tzinfo=timezone.utc).timestamp()
    for local in (moment, moment.replace(fold=1)):
        if zone is None or zone.upper() == local.astimezone().tzname():
            return local.timestamp()
    raise ValueError(zone)


def _days_back(day: str | None, clock: datetime, today: datetime) -> int:
    if day is None:
        return int(clock > today)
    if day in ("today", "yesterday"):
        return int(day == "yesterday")
    weekday = [name[: max(len(day), 3)] for name in WEEKDAYS].index(day)
    return (today.weekday() - weekday) % 7 or 7 * (clock > today)
