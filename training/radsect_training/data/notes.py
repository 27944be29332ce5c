"""Turns a report's own finding into the line that says who was told of it."""

import random
import re

from radsect.sections import OTHER
from radsect.sentence import Assertion, Role
from radsect_training.data.labelled import Label, Labels

_FORMS = (
    "{who} was {told} {when} of {finding}.",
    "{who} was {told} of {finding} {when}, and read it back.",
    "{who} has been {told} of the {kind} finding of {finding}.",
    "I {told} {who} {when} that the study shows {finding}.",
    "The finding of {finding} was {passed} {who} {when}.",
    "{kind} result of {finding} {passed} {who} {when}.",
    "{finding} was {passed} {who} {when}.",
    "{passed} {who} {when}: {finding}.",
    "{passed} {who} {when} regarding {finding}.",
    "{kind} finding: {finding}.",
    "{kind} result: {finding}, {passed} {who}.",
    "*** {kind} result - {finding} ***",
)
_WORDS = {
    "who": ("the referrer", "the ward nurse", "the emergency physician", "Dr. A", "the team"),
    "told": ("informed", "notified", "told", "advised", "alerted"),
    "passed": ("discussed with", "communicated to", "called to", "phoned to", "relayed to"),
    "when": ("at 14:05", "by phone at 0310", "by telephone", "on 3/4/2025 at 9:15 PM", "today"),
    "kind": ("critical", "urgent", "unexpected", "significant"),
}
_PHRASE = re.compile(r"[A-Z][a-z][\w ,-]{8,90}\.?")
_VERB = re.compile(
    r"^the\b|\b(?:there|it|this|is|are|was|were|has|have|cannot|may|remains?|shows?)\b",
    re.IGNORECASE,
)


def told(findings: Labels, rng: random.Random) -> list[Label]:
    """Now and then, such a note. It asserts what its finding does."""
    if rng.random() > 0.12:
        return []
    phrases = [one for one in findings if _is_phrase(one)]
    if not phrases:
        return []
    label = rng.choice([one for one in phrases if one.embolism] or phrases)
    finding = label.text[0].lower() + label.text[1:].rstrip(".")
    words = {name: rng.choice(choices) for name, choices in _WORDS.items()}
    text = rng.choice(_FORMS).format(finding=finding, **words)
    text = text[0].upper() + text[1:]
    return [Label(text, also=(*label.accepted, OTHER), assertion=label.assertion, role=Role.NOTE)]


def _is_phrase(label: Label) -> bool:
    """Whether it names a finding with no verb, and so can stand inside another sentence."""
    stands_alone = not (label.continues or label.heading or label.is_heading or label.unfamiliar)
    is_labelled = bool(label.sections) and label.assertion not in (None, Assertion.RETRACTED)
    is_plain = _PHRASE.fullmatch(label.text) and not _VERB.search(label.text)
    return stands_alone and is_labelled and bool(is_plain)
