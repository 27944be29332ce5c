"""The shipped model's corpus, one voice a file. docs/labels.md gives the format."""

import re
from collections.abc import Iterable
from pathlib import Path

from radsect.report import SECTIONS, Part
from radsect.text import headings
from radsect_training.data.labelled import Label, LabelledReport, Labels, as_prose

FOLDER = Path(__file__).parents[1] / "corpus"
NOT_ENGLISH = "not-english"
#: Never trained on. Designs and thresholds are chosen on these voices.
HELD_OUT = (
    "australian",
    "from-croatian",
    "from-dutch",
    "from-french-belgium",
    "from-greek",
    "from-hebrew",
    "from-korean",
    "from-romanian-county",
    "from-slovak",
    "us-veterans",
)

_SLUGS = dict(zip("ALPMCBUTO", SECTIONS, strict=True))
_CLOT = re.compile("embol|th?romb", re.IGNORECASE)
_LINE = re.compile(r"([ALPMCBUTO]+)(?:/([ALPMCBUTO]+))?(!?)(\+?)\|(\S.*)")


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.txt"))


def training_reports() -> list[Labels]:
    return [report for name in names() if name not in HELD_OUT for report in read(name)]


def held_out_reports() -> list[LabelledReport]:
    return [
        as_prose(f"{name}-{number}", labels)
        for name in HELD_OUT
        for number, labels in enumerate(read(name), 1)
    ]


def read(name: str) -> list[Labels]:
    blocks = (FOLDER / f"{name}.txt").read_text("utf-8").split("\n\n")
    return [labels for block in blocks if (labels := _report(block.splitlines(), name))]


def _report(lines: Iterable[str], name: str) -> list[Label]:
    labels = []
    heading = lead_in = ""
    for line in filter(str.strip, lines):
        if line.startswith("#|"):
            # The engine leaves a label that could be a finding in its sentence. So does this.
            is_heading = headings.part_of(line[2:]) not in (None, Part.ORNAMENT)
            heading = line[2:].strip(" :") if is_heading else ""
            lead_in = f"{line[2:]} " if line.endswith(":") and not is_heading else ""
            continue
        found = _LINE.fullmatch(line)
        if not found:
            raise ValueError(f"{name}.txt has a line that is not LABEL|sentence: {line}")
        sections, also, embolism, continues, text = found.groups("")
        label = Label(
            lead_in + text.strip(),
            tuple(_SLUGS[code] for code in sections),
            tuple(_SLUGS[code] for code in also if code not in sections),
            bool(embolism),
            bool(continues) and not lead_in,
            heading,
            name == NOT_ENGLISH,
        )
        if label.unfamiliar and _CLOT.search(text):
            # These words look like English ones, which must not be taught to mean "other".
            label = label._replace(sections=(), embolism=None)
        labels.append(label)
        lead_in = ""
    return labels
