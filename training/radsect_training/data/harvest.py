"""Turns a site's headed reports into labelled ones. As in the paper, headings are the labels."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from radsect import pipeline
from radsect.errors import Rejection
from radsect.files.inputs import Item
from radsect.report import WITHDRAWN, Exam, Outcome, Part, Report, Result
from radsect.site import Site
from radsect.text import headings, parts
from radsect.text.parts import Claim, Passage
from radsect_training.data import heading_sections
from radsect_training.data.labelled import Label, Labels

# A label that the engine leaves in its sentence: "Gadgets: ...", or "GADGETS" on its own line.
_LEAD_IN = re.compile(r"([^\W\d][^:.\d]{1,40}):|([A-Z][A-Z /&,]{2,40})$")


@dataclass
class Harvest:
    #: By report id, so that only the last version counts. Each has its patient id, or its own id.
    reports: dict[str, tuple[str, Labels]] = field(default_factory=dict)
    #: Headings that name no section, and how many sentences stood under each.
    unmapped: Counter[str] = field(default_factory=Counter)
    unheaded: int = 0
    complaints: list[str] = field(default_factory=list)


def gather(items: Iterable[Item], site: Site, own: Mapping[str, tuple[str, ...]]) -> Harvest:
    """`own` gives the sections of headings that only this site uses."""
    harvest = Harvest()
    recognise = headings.recogniser(dict.fromkeys(own, Part.SUBHEADING) | site.headings)
    mapped = {headings.normalised(heading): sections for heading, sections in own.items()}
    for place, content in items:
        for report in pipeline.read(content, site):
            if isinstance(report, Result):
                if report.outcome is Outcome.REJECTED:
                    harvest.complaints.append(f"{place}: {report.reason}: {report.detail}")
            elif report.status in WITHDRAWN:
                harvest.reports.pop(report.id, None)
            elif report.exam is not Exam.OTHER_IMAGING:
                try:
                    _add(harvest, report, parts.lay_out(report, recognise).passages, mapped)
                except Rejection as rejection:
                    harvest.complaints.append(f"{place}: {rejection.reason}: {rejection}")
    return harvest


def _add(
    harvest: Harvest, report: Report, passages: list[Passage], own: Mapping[str, tuple[str, ...]]
) -> None:
    labels = []
    heading = known = ""
    has_small_letters = not report.text.isupper()
    for passage in passages:
        if passage.claim not in (Claim.FINDINGS, Claim.UNCLAIMED):
            continue
        if passage.heading != known:
            heading = known = passage.heading
        line = report.text[report.text.rfind("\n", 0, passage.start) + 1 : passage.start]
        lead_in = None if line.strip() else _LEAD_IN.match(passage.text)
        if lead_in and (lead_in[1] or has_small_letters):
            heading = (lead_in[1] or lead_in[2]).strip()
        sections = own.get(headings.normalised(heading)) or heading_sections.sections_of(heading)
        if not sections and heading:
            harvest.unmapped[heading.capitalize()] += 1
        # A combined heading says only that the sentence is in one of its sections.
        filed, also = (sections, ()) if len(sections) == 1 else ((), sections)
        labels.append(Label(passage.text, filed, also, None, False, passage.heading))
    if any(label.accepted for label in labels):
        harvest.reports[report.id] = (report.patient_id or report.id, labels)
    else:
        harvest.unheaded += 1
