"""A report's messages, each with what it changed. The merge says that, and nothing here decides."""

from collections.abc import Sequence
from typing import NamedTuple

from radsect.current import merge
from radsect.current.standing import Effect
from radsect.current.versions import report_of, words, words_of
from radsect.report import Embolism, Report, Result, Status
from radsect.sentence import in_section_order, section_text

#: Each entry is a merge of all the messages up to it, so a very long history is cut.
_MOST_ENTRIES = 20

_EFFECTS = {
    Effect.REPLACED: "Replaced the report",
    Effect.REPLACED_PART: "Replaced a part",
    Effect.APPENDED: "Added an addendum",
    Effect.APPENDED_UNSIGNED: "Added text that is not signed",
    Effect.NOTED: "Added a note",
    Effect.SET_STATUS: "Changed the status",
    Effect.WITHDREW: "Withdrew the report",
    Effect.WITHDREW_ADDENDUM: "Withdrew an addendum",
    Effect.NOTHING: "Changed nothing",
}


class Entry(NamedTuple):
    #: From 1, for the oldest.
    number: int
    message: Report
    effect: str
    #: The report's statuses once it had taken this message, and the sentences that one rested on.
    status: Status
    embolism: Embolism | None
    evidence: list[str]
    added: list[str]
    removed: list[str]


def current_of(report_id: str, family: Sequence[Result]) -> merge.Current | None:
    """None if the report's messages are not among these."""
    merged = merge.reports(family) if family else []
    return next((one for one in merged if report_of(one.result).id == report_id), None)


def entries(current: merge.Current) -> list[Entry]:
    """The newest first."""
    ordered = [step.version for step in current.history]

    def after(count: int) -> Result:
        return merge.in_this_order(ordered[:count], report_of(current.result).id, set()).result

    found, now = [], current.result
    for number in range(len(ordered), 0, -1)[:_MOST_ENTRIES]:
        version, effect = current.history[number - 1]
        before = after(number - 1) if number > 1 else now
        entry = Entry(
            number,
            report_of(version),
            "The first message" if number == 1 else _EFFECTS[effect],
            report_of(now).status,
            now.embolism,
            [section_text([one]) for one in in_section_order(now.evidence, latest_first=True)],
            added=_only_in(now, before),
            removed=_only_in(before, now),
        )
        found.append(entry)
        now = before
    return found


def _only_in(one: Result, other: Result) -> list[str]:
    known = words_of(other.reading.statements)
    said = dict.fromkeys(sentence.labelled for sentence in one.reading.statements)
    return [text for text in said if words(text) not in known]
