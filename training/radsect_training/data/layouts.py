"""Lays a report's sentences out as feeds send them, in a new way each time.

The headings, histories, notes and signatures are borrowed from the corpus's other reports.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from radsect.exam import Exam, Modality
from radsect.sections import BODY, OTHER, Region
from radsect.sentence import Role
from radsect.text.lines import LIST_MARKER
from radsect_training.data import augment, notes, typesetting
from radsect_training.data.labelled import Draft, Label, Labels, Typeset

_USUAL_HEADINGS = {
    Role.FINDINGS: ("Findings", "Findings", "Findings", "Report", "Results", "Description"),
    Role.IMPRESSION: (
        "Impression",
        "Impression",
        "Conclusion",
        "Conclusions",
        "Opinion",
        "Summary",
    ),
    Role.HISTORY: ("History", "Indication", "Clinical information", "Reason for exam", "Diagnosis"),
    Role.TECHNIQUE: ("Technique", "Technique", "Procedure", "Protocol", "Method"),
    Role.COMPARISON: ("Comparison", "Comparisons", "Prior studies"),
    Role.ADDENDUM: ("Addendum", "Correction"),
    Role.QUOTED: ("Prior report", "Previous report, for reference"),
    Role.ATTESTATION: ("Attestation",),
}
_REGION_NAMES = {
    Region.CHEST: ("chest", "thorax"),
    Region.ABDOMEN: ("abdomen and pelvis", "abdomen"),
    Region.HEAD: ("head", "brain"),
}
_CONTRAST = ("", "", " with contrast", " without contrast")
_PREAMBLE = (Role.HISTORY, Role.TECHNIQUE, Role.COMPARISON)
_LEADING_MARKER = re.compile(rf"^(?:{LIST_MARKER})\s*")


def as_prose(draft: Draft) -> Iterator[Label]:
    """A line for each sentence. The findings have only the headings that they cannot do without."""
    last: Label | None = None
    for label in draft.labels:
        if label.role in (Role.IMPRESSION, Role.ADDENDUM) and (
            not last or last.role is not label.role
        ):
            yield _heading(f"{_USUAL_HEADINGS[label.role][0]}:", label.role, 2)
        is_new = not last or last.heading != label.heading
        if label.heading and is_new and (label.continues or label.embolism):
            yield _heading(label.heading.rstrip(":") + ":", label.role, 2)
        yield label._replace(breaks=2 if is_new and last and last.heading else 1)
        last = label


def _heading(text: str, role: Role | None, breaks: int) -> Label:
    return Label(text, role=role, is_heading=True, breaks=breaks)


class Composer:
    def __init__(self, drafts: Sequence[Draft]) -> None:
        self._varier = augment.Varier(drafts)
        self._plain = [one for one in drafts if one.exam.is_sectioned and not one.is_laid_out]
        self._cts = [one for one in self._plain if one.exam.modality is Modality.CT]
        self._headings: dict[Role | None, list[str]] = defaultdict(list)
        #: Runs of sentences of one role, which can stand in any report.
        self._runs: dict[Role | None, list[Labels]] = defaultdict(list)
        for draft in drafts:
            for role, run in groupby(draft.labels, lambda label: label.role):
                labels = list(run)
                is_banner = role is Role.FINDINGS and "report" in labels[0].text.lower()
                if labels[0].is_heading and not (labels[0].is_title or is_banner):
                    self._headings[role].append(labels[0].text)
                sentences = [x for x in labels if not x.is_heading and not x.is_title]
                if sentences and draft.is_imaging:
                    self._runs[role].append(sentences[:4])

    def compose(self, draft: Draft, rng: random.Random) -> tuple[Draft, Typeset]:
        """The draft, perhaps joined with another of other regions, and its text."""
        if draft.is_laid_out or not draft.is_imaging:
            labels = [augment.reworded(label, rng) for label in draft.labels]
            return draft, typesetting.as_a_sender_might(labels, rng)
        style = _Style(rng, self._headings)
        is_wider = draft.exam.modality is Modality.CT and rng.random() < 0.06
        exams = self._with_other_regions(draft, rng) if is_wider else [draft]
        if len(exams) > 1:
            draft = _joined(exams)
        if len(exams) > 1 and rng.random() < 0.35:
            labels = [label for one in exams for label in self._in_turn(one, style, rng)]
        else:
            labels = self._laid_out(draft, style, rng)
        labels = [augment.reworded(label, rng) for label in labels]
        typeset = typesetting.as_a_sender_might(labels, rng)
        return draft, typesetting.with_marks(typeset, style.marked)

    def _with_other_regions(self, draft: Draft, rng: random.Random) -> list[Draft]:
        """It, and reports of regions that it does not cover, in any order."""
        exams = [draft]
        for other in rng.choices(self._cts, k=8):
            if not any(other.exam.regions & one.exam.regions for one in exams):
                exams.append(other)
        return rng.sample(exams, len(exams))

    def _in_turn(self, draft: Draft, style: "_Style", rng: random.Random) -> list[Label]:
        """One region of a report that gives each its own title, findings and impression."""
        findings = [x for x in draft.labels if x.role is Role.FINDINGS][: rng.choice((2, 5, 30))]
        impression = [x for x in draft.labels if x.role is Role.IMPRESSION]
        names = [rng.choice(_REGION_NAMES[one]) for one in draft.exam.regions & BODY]
        title = f"CT {' and '.join(names)}{rng.choice(_CONTRAST)}"
        return [
            Label(title, role=Role.TECHNIQUE, is_title=True, breaks=2),
            *style.part([_bare(x) for x in findings], Role.FINDINGS),
            *style.part(impression[:3] or self._summary(findings, rng), Role.IMPRESSION),
        ]

    def _laid_out(self, draft: Draft, style: "_Style", rng: random.Random) -> list[Label]:
        own: dict[Role | None, list[Label]] = defaultdict(list)
        preamble: list[Label] = []
        for label in draft.labels:
            # A remark on technique among the findings is one of them.
            is_remark = label.role in _PREAMBLE and own[Role.FINDINGS] and not own[Role.IMPRESSION]
            if label.role in (*_PREAMBLE, Role.FURNITURE) and not own[Role.FINDINGS]:
                preamble.append(label)
            else:
                own[Role.FINDINGS if is_remark else label.role].append(label)
        blocks = self._varier.findings(own[Role.FINDINGS], draft.exam.regions, rng)
        findings = style.findings(blocks)
        impression = own[Role.IMPRESSION] or self._summary(own[Role.FINDINGS], rng)
        is_brief = rng.random() < 0.03 and bool(impression)
        parts = [style.part(impression, Role.IMPRESSION)] + ([] if is_brief else [findings])
        if rng.random() < 0.95 or not style.heads_findings:
            parts.reverse()
        body = [*self._preamble(preamble, style, rng), *[label for part in parts for label in part]]
        for role, chance in ((Role.NOTE, 0.1), (Role.ATTESTATION, 0.05)):
            if said := own[role] or self._borrowed(role, chance, rng):
                body += style.part(said, role, is_headed=rng.random() < 0.35)
        if told := notes.told([*impression, *own[Role.FINDINGS]], rng):
            is_above = rng.random() < 0.4 and bool(body)
            note = style.lines(told)
            body = [*note, body[0]._replace(breaks=2), *body[1:]] if is_above else [*body, *note]
        body += style.lines(own[Role.FURNITURE] or self._borrowed(Role.FURNITURE, 0.3, rng))
        body = self._with_addendum(body, own[Role.ADDENDUM], style, rng)
        body = self._with_quotation(body, style, rng)
        return [*style.lines(self._borrowed(Role.FURNITURE, 0.12, rng)), *body]

    def _preamble(self, labels: list[Label], style: "_Style", rng: random.Random) -> list[Label]:
        if rng.random() < 0.15:
            return []
        for role in _PREAMBLE:
            if not any(label.role is role for label in labels):
                labels = [
                    *labels,
                    *self._borrowed(role, 0.25 if role is Role.HISTORY else 0.1, rng),
                ]
        laid_out = []
        for (role, is_title), run in groupby(labels, lambda label: (label.role, label.is_title)):
            said = list(run)
            if is_title or role is Role.FURNITURE or role is None:
                exam = [_heading(rng.choice(("Exam:", "Examination:", "Study:")), role, 1)]
                is_headed = is_title and style.heads_preamble and rng.random() < 0.5
                laid_out += (
                    [*exam, said[0]._replace(breaks=0), *said[1:]]
                    if is_headed
                    else style.lines(said)
                )
            else:
                is_headed = style.heads_preamble and ":" not in said[0].text[:40]
                laid_out += style.part(said, role, is_headed)
        return laid_out

    def _borrowed(self, role: Role, chance: float, rng: random.Random) -> list[Label]:
        if rng.random() > chance or not self._runs[role]:
            return []
        return [_bare(label) for label in rng.choice(self._runs[role])]

    def _summary(self, findings: Labels, rng: random.Random) -> list[Label]:
        """An impression for a report that has none, from its own findings."""
        plain = [x for x in findings if not x.continues and x.accepted != (OTHER,)]
        chosen = [x for x in plain if rng.random() < (0.7 if x.embolism else 0.2)]
        return (
            [_bare(x)._replace(role=Role.IMPRESSION) for x in chosen] if rng.random() < 0.4 else []
        )

    def _with_addendum(
        self, body: list[Label], own: list[Label], style: "_Style", rng: random.Random
    ) -> list[Label]:
        said = own or self._borrowed(rng.choice((Role.ADDENDUM, Role.FINDINGS)), 0.05, rng)
        if not said or said[0].continues:
            return body
        addendum = style.part([x._replace(role=Role.ADDENDUM) for x in said], Role.ADDENDUM)
        if addendum[0].is_heading and (byline := self._borrowed(Role.FURNITURE, 0.15, rng)):
            addendum[1:2] = [byline[0], addendum[1]._replace(breaks=1)]
        addendum += style.lines(self._borrowed(Role.FURNITURE, 0.3, rng))
        place = rng.random()
        if place < 0.25 and style.heads_findings and body:
            original = [_heading("Original report:", None, 2)] if rng.random() < 0.4 else []
            return [*addendum, *original, body[0]._replace(breaks=2), *body[1:]]
        return addendum if place > 0.85 else [*body, *addendum]

    def _with_quotation(
        self, body: list[Label], style: "_Style", rng: random.Random
    ) -> list[Label]:
        if rng.random() > 0.05 or not body:
            return body
        earlier = [
            x for x in rng.choice(self._plain).labels if x.role in (Role.FINDINGS, Role.IMPRESSION)
        ]
        goes_first = style.heads_findings and rng.random() < 0.35
        if goes_first or rng.random() < 0.4:
            quoted = style.part([_bare(x) for x in earlier[-3:]], Role.QUOTED)
        else:
            quoted = [_heading(style.heading(Role.QUOTED), Role.QUOTED, 2)]
            for role, run in groupby(earlier, lambda label: label.role):
                quoted += style.part([_bare(x) for x in run][:8], role or Role.FINDINGS)
        # They keep their assertions, so that a slip about the role cannot also hide an embolus.
        quoted = [x._replace(role=Role.QUOTED) for x in quoted]
        if not goes_first:
            return [*body, *quoted]
        final = [_heading("Final report", None, 2)] if rng.random() < 0.5 else []
        return [*quoted, *final, body[0]._replace(breaks=2), *body[1:]]


def _bare(label: Label) -> Label:
    """A sentence without the layout of its own report."""
    text = _LEADING_MARKER.sub("", label.text) or label.text
    if label.heading and (label.continues or label.embolism):
        text = f"{label.heading.rstrip(':')}: {text}"
    return label._replace(text=text, heading="", breaks=1)


def _joined(drafts: Sequence[Draft]) -> Draft:
    """One exam of all the reports' regions."""
    kept = [x for draft in drafts for x in draft.labels if x.role is Role.FINDINGS]
    # On an exam of the neck, the thyroid has that section.
    kept = [
        x._replace(also=(*x.also, "neck")) if "mediastinum-nodes" in x.sections and x.also else x
        for x in kept
    ]
    return Draft(kept, Exam(Modality.CT, Region(sum(one.exam.regions for one in drafts))))


class _Style:
    """One site's habits."""

    def __init__(self, rng: random.Random, headings: dict[Role | None, list[str]]) -> None:
        self._rng = rng
        self._headings = headings
        self.heads_findings = rng.random() < 0.55
        self.heads_preamble = rng.random() < (0.85 if self.heads_findings else 0.45)
        is_marked = rng.random() < 0.12
        self.marked = {Role.IMPRESSION, Role.ADDENDUM} if is_marked else set()
        self._between_parts = rng.choice((0, 1, 1, 1, 2, 2, 2, 2))
        self._after_heading = rng.choice((0, 0, 1, 1, 2)) if self._between_parts else 0
        self._between_sentences = rng.choice((0, 0, 1, 1, 1, 2)) if self._between_parts else 0
        self._bullet = (
            rng.choice(("- ", "• ")) if self._between_sentences and rng.random() < 0.2 else ""
        )
        self._form = rng.choice(
            ("{}:", "{}:", "{}:", "**{}:**", "{}" if self._after_heading else "{}:")
        )

    def heading(self, role: Role) -> str:
        usual, written = _USUAL_HEADINGS.get(role), self._headings[role]
        if written and (not usual or self._rng.random() < (0.6 if role is Role.QUOTED else 0.3)):
            return self._rng.choice(written)
        return self._form.format(self._rng.choice(usual or ("Note",)))

    def part(self, labels: Labels, role: Role, is_headed: bool = True) -> list[Label]:
        is_numbered = role is Role.IMPRESSION and len(labels) > 1 and self._rng.random() < 0.5
        laid_out: list[Label] = []
        for number, label in enumerate(labels, 1):
            text = (
                f"{number}. {label.text}" if is_numbered and label.text[0].isalpha() else label.text
            )
            breaks = self._after(laid_out, 1 if is_numbered else min(self._between_sentences, 1))
            laid_out.append(label._replace(text=text, breaks=breaks))
        is_named_by_obx = role in self.marked and self._rng.random() < 0.5
        return self._opened(laid_out, role, is_headed and not is_named_by_obx)

    def findings(self, blocks: list[list[Label]]) -> list[Label]:
        laid_out: list[Label] = []
        heading = ""
        beside_label = self._rng.choice((0, 0, 1))
        for block in blocks:
            is_list = (
                block[0].is_heading
                or block[0].role is Role.QUOTED
                or bool(laid_out and laid_out[-1].role is Role.QUOTED)
                or bool(laid_out and _LEADING_MARKER.match(laid_out[-1].text))
            )
            for number, label in enumerate(block):
                breaks = 1 if is_list else 0 if label.continues else self._between_sentences
                if not number and not breaks and self._rng.random() < 0.2:
                    breaks = self._between_parts
                if label.heading != heading:
                    heading, breaks = label.heading, max(breaks, 1)
                    if heading:
                        laid_out.append(_heading(heading.rstrip(":") + ":", Role.FINDINGS, breaks))
                        breaks = beside_label
                bullet = (
                    self._bullet
                    if breaks and label.text[0].isalpha() and not block[0].is_heading
                    else ""
                )
                laid_out.append(
                    label._replace(text=bullet + label.text, breaks=self._after(laid_out, breaks))
                )
        return self._opened(laid_out, Role.FINDINGS, self.heads_findings)

    def lines(self, labels: Labels) -> list[Label]:
        first = max(1, self._between_parts)
        return [x._replace(breaks=1 if number else first) for number, x in enumerate(labels)]

    def _opened(self, labels: list[Label], role: Role, is_headed: bool) -> list[Label]:
        if not labels:
            return []
        between = (
            self._between_parts
            if role in (*_PREAMBLE, Role.FINDINGS)
            else max(1, self._between_parts)
        )
        if not is_headed:
            return [labels[0]._replace(breaks=between), *labels[1:]]
        heading = _heading(self.heading(role), role, between)
        has_colon = heading.text.rstrip("*").endswith(":")
        first = labels[0]._replace(breaks=self._after_heading or int(not has_colon))
        return [heading._replace(breaks=between or int(not has_colon)), first, *labels[1:]]

    @staticmethod
    def _after(laid_out: Labels, breaks: int) -> int:
        """Only a full stop or a colon lets the next sentence share a line."""
        return breaks or int(bool(laid_out) and laid_out[-1].text[-1] not in ".:?")
