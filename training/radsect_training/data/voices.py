"""The shipped model's corpus, one voice a file. corpus/README.md gives the format."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from radsect import sections
from radsect.exam import Exam, Modality
from radsect.report import Embolism
from radsect.sections import OTHER, Region
from radsect.sentence import Assertion, Passage, Role
from radsect_training.data import layouts, typesetting
from radsect_training.data.labelled import Draft, Label, LabelledReport

FOLDER = Path(__file__).parents[1] / "corpus"
NOT_ENGLISH = "chest/not-english"
_HELD_OUT_VOICES = (
    "australian from-croatian from-dutch from-french-belgium from-greek from-hebrew from-korean "
    "from-romanian-county from-slovak us-veterans"
).split()
#: Never trained on, like every file named held-out. Designs and thresholds are chosen on these.
HELD_OUT = [f"{folder}/{name}" for folder in ("chest", "regions") for name in _HELD_OUT_VOICES]

_CODES = (
    "pa lung pleura med heart lower liver bile panc spleen adrenal kidney bowel perit anode "
    "avessel pelvis brain vent hvessel orbit sinus neck head bone abd line other"
)
_SLUGS = dict(zip(_CODES.split(), sections.SECTIONS, strict=True))
_ROLES = {
    "find": Role.FINDINGS,
    "title": Role.TECHNIQUE,
    "hist": Role.HISTORY,
    "tech": Role.TECHNIQUE,
    "comp": Role.COMPARISON,
    "imp": Role.IMPRESSION,
    "add": Role.ADDENDUM,
    "prior": Role.QUOTED,
    "note": Role.NOTE,
    "att": Role.ATTESTATION,
    "sig": Role.FURNITURE,
}
_ASSERTIONS = dict(zip(["", *"apcmlner"], Assertion, strict=True))
_EXAMS = {
    "cxr": Exam(Modality.RADIOGRAPH, Region.CHEST),
    "imaging": Exam(Modality.OTHER),
    "document": Exam(),
}
_MAY_NAME_ORGANS = (Role.FINDINGS, Role.IMPRESSION, Role.QUOTED, Role.HISTORY)
_CLOT = re.compile("embol|th?romb", re.IGNORECASE)
_NAMES_ITS_TIME = re.compile(r":|\d{4}|\b(?:was|were|had|showed)\b")
_HEADING = re.compile(r"#(\w*)\|(.*)")
_SENTENCE = re.compile(r"([a-z,]+)(?:/([a-z,]+))?(?:!(\w))?(\+?)\|(\S.*)")


def names() -> list[str]:
    return sorted(f"{path.parent.name}/{path.stem}" for path in FOLDER.glob("*/*.txt"))


def is_held_out(name: str) -> bool:
    return name in HELD_OUT or "/held-out" in name


def training_drafts() -> list[Draft]:
    return [draft for name in names() if not is_held_out(name) for draft in read(name)]


def held_out_reports() -> list[LabelledReport]:
    """Each is scored on what its folder is for: sections, the embolism status, or roles."""
    reports = []
    for name in filter(is_held_out, names()):
        for number, draft in enumerate(read(name), 1):
            report = as_report(f"{name}-{number}", draft)
            has_sections = name in HELD_OUT and draft.exam.is_sectioned
            reports.append(report if has_sections else report._replace(sentences=()))
    return reports


def as_report(name: str, draft: Draft) -> LabelledReport:
    """A draft as it was written or, if it has no layout, as prose with no findings heading."""
    typeset = typesetting.plainly(
        draft.labels if draft.is_laid_out else list(layouts.as_prose(draft))
    )
    labels = [(start, end, label) for start, end, label in typeset.spans if not label.is_heading]
    findings = [
        _as_shown(label, draft.exam.regions)
        for _, _, label in labels
        if label.role is Role.FINDINGS
    ]
    passages = [Passage(start, end, label.role) for start, end, label in labels if label.role]
    exam = draft.exam if draft.is_imaging else None
    return LabelledReport(
        name, typeset.text, findings, exam, draft.embolism, passages if draft.is_laid_out else ()
    )


def _as_shown(label: Label, covered: Region) -> Label:
    def shown(slugs: tuple[str, ...]) -> tuple[str, ...]:
        fine = [one for slug in slugs for one in sections.expanded(slug)]
        return tuple(dict.fromkeys(sections.shown_as(slug, covered) for slug in fine))

    own = shown(label.sections)
    if len(own) > len(label.sections):  # It names a region, where the exam has its organs.
        return label._replace(sections=(), also=own + shown(label.also))
    return label._replace(sections=own, also=tuple(x for x in shown(label.also) if x not in own))


@cache
def read(name: str) -> list[Draft]:
    blocks = re.split(r"\n\s*\n", (FOLDER / f"{name}.txt").read_text("utf-8").strip())
    return [_draft(block.splitlines(), name) for block in blocks]


def _draft(lines: list[str], name: str) -> Draft:
    kind, *words = lines[0].removeprefix("@").split()
    places = [word for word in words if word.isalpha()]
    status = next((Embolism(word[1:]) for word in words if word[0] == "="), None)
    labels = list(_labels(lines[1:], name, is_laid_out := "as-written" in words))
    if kind == "document":
        labels = [x if x.role is Role.FURNITURE else x._replace(role=None) for x in labels]
    exam = Exam.named("-".join([*places, kind])) if kind == "ct" else _EXAMS[kind]
    return Draft(labels, exam, kind != "document", is_laid_out, status)


def _labels(lines: list[str], name: str, is_laid_out: bool) -> Iterator[Label]:
    heading, breaks = "", 1
    for line in lines:
        if line == "_":
            breaks = 2
            continue
        if line.startswith("&"):
            line, breaks = line[1:], 0
        if found := _HEADING.fullmatch(line):
            heading = "" if found[1] else found[2].strip()
            if is_laid_out and found[2].strip():
                role = _ROLES[found[1]] if found[1] else None
                yield Label(
                    found[2].strip(),
                    role=role,
                    is_heading=True,
                    is_title=found[1] == "title",
                    breaks=breaks,
                )
        else:
            yield _sentence(line, name)._replace(heading=heading, breaks=breaks)
        breaks = 1


def _sentence(line: str, name: str) -> Label:
    found = _SENTENCE.fullmatch(line)
    if not found:
        raise ValueError(f"{name}.txt has a line that is not LABEL|sentence: {line}")
    own, also, assertion, continues, text = found.groups("")
    codes = own.split(",")
    role = _ROLES.get(codes[0], Role.FINDINGS)
    filed = tuple(_SLUGS[code] for code in codes if code in _SLUGS)
    if not filed and role not in _MAY_NAME_ORGANS and not assertion:
        filed = (OTHER,)
    label = Label(
        text.strip(),
        filed,
        tuple(_SLUGS[code] for code in also.split(",") if code in _SLUGS and code not in codes),
        _ASSERTIONS[assertion],
        role,
        bool(continues),
        unfamiliar=name == NOT_ENGLISH,
        is_title=codes[0] == "title",
    )
    if role is Role.QUOTED and not _NAMES_ITS_TIME.search(text):
        return label._replace(assertion=None)  # By its own words it may well assert an embolus.
    if label.unfamiliar and _CLOT.search(text):
        # These words look like English ones, which must not be taught to mean "other".
        return label._replace(sections=(), assertion=None)
    return label
