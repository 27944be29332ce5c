"""HL7 times as FHIR writes them."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache

# HL7's DTM, and ISO 8601, which some interface engines write in its place.
_TIME = re.compile(
    r"(\d{4})(?:(-?)(\d\d)(?:\2(\d\d)(?:[T ]?(\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.(\d+))?)?)?)?)?)?"
    r" ?(Z|[+-](?:0\d|1[0-3])(?::?[0-5]\d)?|[+-]14(?::?00)?)?",
    re.ASCII,
)
# Earlier years are a sender's null value, or a date written day first.
_FIRST_YEAR = 1900


def zone_of(value: str) -> tzinfo | None:
    """The zone that a time was sent with."""
    found = _TIME.fullmatch(value)
    return _zone(found[9]) if found and found[9] else None


def to_fhir(value: str, default_zone: tzinfo) -> str | None:
    """A FHIR dateTime as precise as the value, "" for no value, and None for an unreadable one."""
    if not value:
        return ""
    found = _TIME.fullmatch(value)
    if not found or int(found[1]) < _FIRST_YEAR:
        return None
    year, _, month, day, hour, minute, second, fraction, offset = found.groups()
    clock = f"{hour or '00'}:{minute or '00'}:{second or '00'}"
    local = f"{year}-{month or '01'}-{day or '01'}T{clock}"
    try:
        moment = datetime.fromisoformat(local)
    except ValueError:
        return None
    if not hour:
        return "-".join(filter(None, (year, month, day)))
    zone = _zone(offset) if offset else default_zone
    if fraction and int(fraction[:6]):
        local += f".{fraction[:6]}"
    return local + _written(zone.utcoffset(moment))


def to_hl7(written: str) -> str:
    """Undoes `to_fhir`. HL7 has room for four digits of a second."""
    day, _, clock = written.partition("T")
    time, offset = clock[:-6][: len("10:15:00.0000")], clock[-6:]
    return day.replace("-", "") + (time + offset).replace(":", "")


def is_ambiguous(value: str, written: str, default_zone: tzinfo) -> bool:
    """Whether a time that `to_fhir` wrote came with no zone, in an hour that happens twice."""
    if "T" not in written or zone_of(value):
        return False
    moment = datetime.fromisoformat(written).replace(tzinfo=None)
    return default_zone.utcoffset(moment) != default_zone.utcoffset(moment.replace(fold=1))


@cache
def _written(offset: timedelta | None) -> str:
    minutes = (offset or timedelta()) // timedelta(minutes=1)
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _zone(offset: str) -> tzinfo:
    if offset == "Z":
        return UTC
    shift = timedelta(hours=int(offset[1:3]), minutes=int(offset[3:].lstrip(":") or 0))
    return timezone(-shift if offset[0] == "-" else shift)
