"""`radsect dead-letters`: lists the messages that were rejected, and resends them."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import click
import orjson

from radsect.commands import resending
from radsect.commands.resending import Resend
from radsect.commands.settings import ListSettings, ReplaySettings
from radsect.errors import Reason
from radsect.kafka import letters
from radsect.kafka.letters import Letter
from radsect.process import logs
from radsect.process.options import command

_AGO = re.compile(r"(\d{1,5})([mhd])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_TIME = "A time such as 2026-03-04T09:00, or an age such as 90m, 12h or 7d."


class _Row(NamedTuple):
    time: datetime
    identity: letters.Identity
    reason: str
    written: bytes


def _filters(function: Callable[..., None]) -> Callable[..., None]:
    reasons = click.Choice([reason.value for reason in Reason])
    for option in (
        click.option("--source", multiple=True, help="Only this topic:partition:offset."),
        click.option("--until", metavar="TIME", help="Rejected before this time."),
        click.option("--since", metavar="TIME", help=f"Rejected at or after this. {_TIME}"),
        click.option("--reason", multiple=True, type=reasons, help="Only this reason."),
    ):
        function = option(function)
    return function


def _moment(text: str, zone: ZoneInfo) -> datetime:
    if ago := _AGO.fullmatch(text):
        return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise click.UsageError(f"--since or --until cannot be {text!r}. {_TIME}") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def _selected(
    settings: ListSettings,
    reason: tuple[str, ...],
    source: tuple[str, ...],
    since: str | None,
    until: str | None,
) -> Iterator[Letter]:
    # An empty time is refused, so that a script's unset variable does not select everything.
    first, last = (None if at is None else _moment(at, settings.timezone) for at in (since, until))
    logs.configure("error")
    return (
        letter
        for letter in letters.read(settings)
        if (not reason or letter.reason in reason)
        and (not source or str(letter.source) in source)
        and (first is None or first <= letter.time)
        and (last is None or letter.time < last)
    )


@command(ListSettings)
@_filters
@click.option("--json", "as_json", is_flag=True, help="Write a line of JSON for each.")
@click.option("--messages", is_flag=True, help="Write the messages themselves: patient data.")
@click.option("--all", "with_cured", is_flag=True, help="Also those that have been cured.")
def list_letters(
    settings: ListSettings, as_json: bool, messages: bool, with_cured: bool, **filters: Any
) -> None:
    """List the dead letters that are still to be dealt with, oldest first."""
    if as_json and messages:
        raise click.UsageError("Choose --json or --messages.")
    rows = []
    for letter in _selected(settings, **filters):
        row = {
            "time": letter.time.astimezone(settings.timezone).isoformat(timespec="seconds"),
            "source": str(letter.source),
            "reason": letter.reason,
            "bytes": len(letter.message),
            "detail": letter.detail if letter.whole else f"(parts are missing) {letter.detail}",
        }
        if messages:
            # Half a message would read as a whole one.
            written = letter.message + b"\r" if letter.whole else b""
        elif as_json:
            written = orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
        else:
            written = "{time}  {source}  {reason}  {bytes} bytes  {detail}\n".format(**row).encode()
        rows.append(_Row(letter.time, letter.identity, letter.reason, written))
    rows.sort(key=lambda row: row.time)
    cured = set() if with_cured else letters.cured(settings, {x.identity: x.time for x in rows})
    rows = [row for row in rows if row.identity not in cured]
    for shown in rows:
        click.echo(shown.written, nl=False)
    _count(Counter(shown.reason for shown in rows))


@command(ReplaySettings)
@_filters
@click.option("--dry-run", is_flag=True, help="Say what would be sent, and send nothing.")
@click.option("--force", is_flag=True, help="Also send what is superseded or already sent.")
def replay(settings: ReplaySettings, dry_run: bool, force: bool, **filters: Any) -> None:
    """Resend dead letters to the input topic, oldest first. It is safe to repeat.

    Exits 1 if a letter is incomplete, or too large for the topic.
    """
    chosen = sorted(_selected(settings, **filters), key=lambda one: (one.time, one.source))
    outcomes: Counter[str] = Counter()
    if chosen:
        pipeline = settings.pipeline()
        for letter, outcome, place in resending.resend(chosen, settings, pipeline, force, dry_run):
            click.echo(f"{letter.source}  {letter.reason}  {outcome}  {place}".rstrip())
            outcomes[outcome] += 1
    _count(outcomes)
    sys.exit(1 if outcomes[Resend.INCOMPLETE] or outcomes[Resend.TOO_LARGE] else 0)


def _count(counts: Counter[str]) -> None:
    summary = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    click.echo(summary or "No dead letters match.", err=True)


dead_letters = click.Group(
    "dead-letters",
    {"list": list_letters, "replay": replay},
    help="List or resend the messages that the worker rejected.",
)
