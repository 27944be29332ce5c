"""A sentence of a report, and the one way in which a section's sentences are shown."""

from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple


class Role(StrEnum):
    """What a passage of a report is."""

    FINDINGS = "findings"
    IMPRESSION = "impression"
    ADDENDUM = "addendum"
    HISTORY = "history"
    TECHNIQUE = "technique"
    COMPARISON = "comparison"
    QUOTED = "quoted"
    NOTE = "note"
    ATTESTATION = "attestation"
    FURNITURE = "furniture"


ROLES = {
    Role.FINDINGS: "What the radiologist saw.",
    Role.IMPRESSION: "The radiologist's conclusion.",
    Role.ADDENDUM: "Added after the report.",
    Role.HISTORY: "Why the exam was asked for. It says nothing about this exam.",
    Role.TECHNIQUE: "The exam's name, and how it was done.",
    Role.COMPARISON: "Which earlier exams were compared.",
    Role.QUOTED: "An earlier report or preliminary read, which is only quoted.",
    Role.NOTE: "Who was told, and other notes.",
    Role.ATTESTATION: "An attending's review of the report.",
    Role.FURNITURE: "Signatures, page banners, unticked boxes and deleted lines.",
}
#: The roles in which the radiologist says what this exam shows.
SAID_NOW = (Role.FINDINGS, Role.IMPRESSION, Role.ADDENDUM)


class Passage(NamedTuple):
    """A run of the text that has one role. A report's passages cover its text exactly."""

    start: int
    end: int
    role: Role


class Flag(StrEnum):
    """What a reader should know about one sentence."""

    LOW_CONFIDENCE = "low-confidence"
    POSSIBLE_EMBOLISM = "possible-embolism"
    UNFAMILIAR_TEXT = "unfamiliar-text"
    ADDENDUM = "addendum"
    IMPRESSION = "impression"
    TECHNIQUE = "technique"
    NOTE = "note"
    UNSIGNED = "unsigned"


FLAGS = {
    Flag.LOW_CONFIDENCE: "The model is unsure where this sentence belongs.",
    Flag.POSSIBLE_EMBOLISM: "It may concern an embolus, so it is under Pulmonary arteries too.",
    Flag.UNFAMILIAR_TEXT: "It does not read as English radiology.",
    Flag.ADDENDUM: "It comes from an addendum, which may reverse the findings.",
    Flag.IMPRESSION: "It comes from the impression.",
    Flag.TECHNIQUE: "It comes from the technique, and concerns an embolus.",
    Flag.NOTE: "It comes from a note or an attestation.",
    Flag.UNSIGNED: "It was added after the report was signed, and is not signed itself.",
}
#: The flags that say where a sentence comes from, in the order in which a section shows them.
ORIGINS = (Flag.IMPRESSION, Flag.TECHNIQUE, Flag.NOTE, Flag.ADDENDUM, Flag.UNSIGNED)


class Assertion(StrEnum):
    """What one sentence says about a pulmonary embolus in this exam."""

    NOTHING = "nothing"
    ACUTE = "acute"
    PRESENT = "present"  # Of no stated age.
    CHRONIC = "chronic"
    POSSIBLE = "possible"  # Something was seen, and may be one.
    NOT_EXCLUDED = "not-excluded"  # The exam cannot tell.
    ABSENT = "absent"
    PARTLY_ABSENT = "partly-absent"  # "No central embolus" leaves room for another.
    RETRACTED = "retracted"  # "This is an artefact."


class Sentence(NamedTuple):
    """`start` and `end` count characters of the report's text."""

    #: It includes any label or lead-in that its meaning rests on, but for `heading`.
    text: str
    start: int
    end: int
    sections: tuple[str, ...]
    confidence: float
    flags: tuple[str, ...]
    #: The anatomical sub-heading that it stood under. A bare "Normal." means nothing without it.
    heading: str = ""
    role: Role = Role.FINDINGS
    #: Its list number or bullet, which the conclusion keeps.
    marker: str = ""
    in_conclusion: bool = False
    #: Orders a report's addenda. The report's own text has 0, and an addendum older than that -1.
    rank: int = 0
    #: The probability of each Assertion, in order. Empty where it plainly makes none.
    assertions: tuple[float, ...] = ()

    @property
    def labelled(self) -> str:
        return f"{self.heading}: {self.text}" if self.heading else self.text

    def annotated(self) -> str:
        """The text as people read it, with its labels and flags."""
        return section_text([self], with_flags=True)


def section_text(sentences: Sequence[Sentence], with_flags: bool = False, gap: str = " ") -> str:
    """A section that reads truly by itself: the findings, then what other parts add to them.

    A label is shown once for a run of sentences. A new line starts wherever the label changes or
    a sentence has no full stop, so that no words seem to belong to their neighbours. Otherwise
    `gap` parts them.
    """
    if any([sentence.flags for sentence in sentences]):
        sentences = in_section_order(sentences)
    shown = []
    last_label, runs_on = "", False
    for sentence in sentences:
        text, flags = sentence.text, sentence.flags
        label = f"{sentence.heading}: " if sentence.heading else ""
        if flags:
            label = _origin(flags)[1] + label
            if with_flags and (others := [flag for flag in flags if flag not in ORIGINS]):
                text = f"{text} [{', '.join(others)}]"
        is_plain = sentence.text[-1] == "." and ":" not in text
        if runs_on and label == last_label:
            shown.append(gap + text)
        else:
            shown.append(f"\n{label}{text}")
        last_label, runs_on = label, is_plain
    return "".join(shown)[1:]


def in_section_order(sentences: Sequence[Sentence], latest_first: bool = False) -> list[Sentence]:
    """By the part that each comes from. Within a part, they keep their order."""
    return sorted(sentences, key=lambda one: _origin(one.flags), reverse=latest_first)


@lru_cache(maxsize=256)
def _origin(flags: tuple[str, ...]) -> tuple[list[int], str]:
    """Where a sentence with these flags stands in its section, and the label that says why."""
    places = sorted((at for at, flag in enumerate(ORIGINS) if flag in flags), reverse=True)
    return places, "".join(f"{ORIGINS[at].title()}: " for at in places)
