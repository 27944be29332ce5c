"""Turns a site's headed reports into labelled ones. As in the paper, headings are the labels."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from radsect import sections
from radsect.exam import Exam
from radsect.model import embolism
from radsect.report import WITHDRAWN, Part, Result
from radsect.sections import OTHER, PULMONARY_ARTERIES
from radsect.sentence import Assertion, Role, Sentence
from radsect.text import outline
from radsect.text.headings import Headings, normalised
from radsect_training.data.labelled import Draft, Label

# A label that the engine leaves in its sentence: "Gadgets: ...", or "GADGETS" on its own line.
_LEAD_IN = re.compile(r"([^\W\d][^:.\d]{1,40}):|([A-Z][A-Z /&,]{2,40})$")
# A section has a heading at a site if this share of its reports of such exams use one.
_HEADED_SHARE = 0.05
_FEWEST_TO_TELL = 3
_PLAIN_EMBOLUS = 0.8


class _Headed(NamedTuple):
    """A findings sentence as the starting model read it, and the heading above it."""

    sentence: Sentence
    text: str
    heading: str
    named: tuple[str, ...]


@dataclass
class Harvest:
    #: Each report with its patient id, or its own id.
    drafts: list[tuple[str, Draft]] = field(default_factory=list)
    #: Headings that name no section, and how many sentences stood under each.
    unmapped: Counter[str] = field(default_factory=Counter)
    #: Headings that also hold a section which has none of its own, and how many of its sentences.
    combined: Counter[tuple[str, str]] = field(default_factory=Counter)
    unheaded: int = 0


def gather(
    reports: Iterable[Result], site_headings: Mapping[str, Part], own: Mapping[str, tuple[str, ...]]
) -> Harvest:
    """`reports` are as they stand now. `own` gives the sections of the site's own headings."""
    harvest = Harvest()
    headings = Headings(dict.fromkeys(own, Part.SUBHEADING) | dict(site_headings))
    mapped = {normalised(heading): slugs for heading, slugs in own.items()}
    found = []
    for result in reports:
        report, exam = result.report, result.reading.exam
        if report and exam.is_sectioned and report.status not in WITHDRAWN:
            sentences = list(_headed(result, headings, mapped))
            harvest.unmapped.update(
                x.heading.capitalize() for x in sentences if x.heading and not x.named
            )
            if any(one.named for one in sentences):
                found.append((report.patient_id or report.id, exam, sentences))
            else:
                harvest.unheaded += 1
    exams = Counter(exam for _, exam, _ in found)
    uses = Counter(
        (exam, slug) for _, exam, own_sentences in found for slug in _named_in(own_sentences)
    )
    for patient, exam, sentences in found:
        unnamed = {
            slug
            for slug in sections.of_exam(exam.regions)
            if uses[exam, slug] < _HEADED_SHARE * exams[exam]
        }
        harvest.drafts.append((patient, _draft(sentences, exam, unnamed, harvest.combined)))
    harvest.combined = Counter(
        {key: n for key, n in harvest.combined.items() if n >= _FEWEST_TO_TELL}
    )
    return harvest


def _named_in(sentences: list[_Headed]) -> set[str]:
    return {slug for one in sentences for slug in one.named}


def _headed(
    result: Result, headings: Headings, own: Mapping[str, tuple[str, ...]]
) -> Iterator[_Headed]:
    assert result.report
    findings = {one.end: one for one in result.reading.statements if one.role is Role.FINDINGS}
    shape = outline.of(result.report, headings)
    has_small_letters = not result.report.text.isupper()
    heading = ""
    for piece in shape.pieces:
        lead_in = _LEAD_IN.match(piece.text) if piece.breaks else None
        if piece.part:
            heading = (
                piece.text.strip(" :*") if piece.part in (Part.SUBHEADING, Part.LEAD_IN) else ""
            )
        elif lead_in and (lead_in[1] or has_small_letters):
            heading = (lead_in[1] or lead_in[2]).strip()
        if not piece.part and piece.end in findings:
            is_window = "window" in heading.lower()  # A way of looking, and no organ.
            named = () if is_window else sections.named_by(heading, result.reading.exam.regions)
            yield _Headed(
                findings[piece.end], piece.text, heading, own.get(normalised(heading)) or named
            )


def _draft(
    sentences: list[_Headed], exam: Exam, unnamed: set[str], combined: Counter[tuple[str, str]]
) -> Draft:
    """A heading gives one section a sentence. The model fills in what a heading cannot say."""
    labels = []
    for sentence, text, heading, named in sentences:
        first = sentence.sections[0]
        if named and first in unnamed and first not in named:
            # With no heading for a section, the one that holds its sentences is a combined one.
            combined[heading.capitalize(), first] += first != OTHER
            named = (first, *named)
        # A combined heading says only that the sentence is in one of its sections.
        filed, also = (named, ()) if len(named) == 1 else ((), named)
        agrees = not set(named).isdisjoint(sentence.sections)
        also += tuple(slug for slug in sentence.sections if agrees and slug not in named)
        is_bare = agrees and text.count(" ") < 3
        shown = "" if text.lower().startswith(heading.lower()) else heading
        label = Label(text, filed, also, None, continues=is_bare, heading=shown)
        labels.append(keeping_embolus(label, sentence))
    return Draft(labels, exam)


def keeping_embolus(label: Label, sentence: Sentence) -> Label:
    """No convention and no reviewer's slip may file a plain embolus away from its section."""
    if not sentence.assertions:
        return label._replace(assertion=Assertion.NOTHING)
    if not label.accepted or 1 - sentence.assertions[0] < _PLAIN_EMBOLUS:
        return label
    also = tuple(slug for slug in label.accepted if slug != PULMONARY_ARTERIES)
    return label._replace(
        sections=(PULMONARY_ARTERIES,), also=also, assertion=embolism.asserted(sentence)
    )
