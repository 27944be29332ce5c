"""Turns laid-out labels into text, as senders do: wrapped, in capitals, without full stops."""

import random
import re

from radsect.report import Part
from radsect.sentence import Role
from radsect_training.data.labelled import Labels, Typeset

_MARKS = {
    Role.IMPRESSION: Part.IMPRESSION,
    Role.ADDENDUM: Part.ADDENDUM,
    Role.HISTORY: Part.HISTORY,
}


def plainly(labels: Labels) -> Typeset:
    text, spans = "", []
    for label in labels:
        text += ("\n" * label.breaks or " ") if text else ""
        spans.append((len(text), len(text) + len(label.text), label))
        text += label.text
    return Typeset(text, spans)


def as_a_sender_might(labels: Labels, rng: random.Random) -> Typeset:
    if rng.random() < 0.06:
        labels = [x._replace(text=x.text.rstrip(".") or ".", breaks=x.breaks or 1) for x in labels]
    if rng.random() < 0.15:
        labels = [label._replace(breaks=min(label.breaks, 1)) for label in labels]
    typeset = plainly(labels)
    if rng.random() < 0.2:
        typeset = typeset._replace(text=_wrapped(typeset.text, rng.randrange(55, 110)))
    if rng.random() < 0.04 and len(typeset.text.upper()) == len(typeset.text):
        typeset = typeset._replace(text=typeset.text.upper())
    return typeset


def with_marks(typeset: Typeset, marked: set[Role]) -> Typeset:
    """As when OBX-3 names these parts, and the rest is the body."""
    marks, current = [], Part.BODY
    for start, _, label in typeset.spans:
        part = _MARKS[label.role] if label.role in marked else Part.BODY
        trails = label.role in (Role.FURNITURE, Role.NOTE, Role.ATTESTATION, None)
        if part is not current and not trails:
            marks.append((start, current := part))
    return typeset._replace(marks=tuple(marks))


def _wrapped(text: str, width: int) -> str:
    """Each break takes the place of a space, so that offsets stay as they are."""
    return re.sub(rf"(?=.{{{width + 1}}})(.{{1,{width}}}) ", "\\1\n", text)
