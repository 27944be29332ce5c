"""A fresh variation of each report for every epoch.

Headings are where labels come from, so they are hidden or made wrong often enough that the network
reads the sentence first. The order of a writer's sections is broken up for the same reason.
"""

import random
import re
import string
from collections.abc import Sequence

from radsect.report import OTHER, SECTIONS, Part
from radsect.text import headings
from radsect.text.parts import FINDINGS_HEADING
from radsect_training.data import heading_sections, labelled
from radsect_training.data.labelled import Label, Labels

_HEADINGS_OF = {
    slug: [h for h in heading_sections.EXAMPLES if slug in heading_sections.sections_of(h)]
    for slug in SECTIONS
}
_VAGUE_HEADINGS = ("Other", "Chest", "Additional findings", "Diagnosis", "Comment", "Lung window")
_PREAMBLE_HEADINGS = ("History", "Indication", "Clinical data", "Referral", "Technique", "Exam")
_BARE_NORMALS = (
    "Normal.",
    "Unremarkable.",
    "None.",
    "Clear.",
    "Within normal limits.",
    "Negative.",
)
_JOINS = (", ", ", and ", "; ", " and ")
_LEAD_IN = re.compile(r"([^:]{2,40}): (\S.*)")


def vary_all(reports: Sequence[Labels], rng: random.Random) -> list[Labels]:
    continuations = [x for labels in reports for x in labels if x.continues and not x.embolism]
    return [_vary(labels, continuations, rng) for labels in reports]


def _vary(labels: Labels, continuations: Labels, rng: random.Random) -> list[Label]:
    opening = labelled.opening(labels)
    preamble, blocks = _headed_preamble(labels[:opening], rng), _blocks(labels[opening:])
    if rng.random() < 0.3:
        rng.shuffle(blocks)
    if rng.random() < 0.3:
        blocks = [block for block in blocks if rng.random() < 0.7]

    blocks = [_continued(block, continuations, rng) for block in _glued(blocks, rng)]

    findings_heading = rng.random() < 0.45
    default = FINDINGS_HEADING if findings_heading else ""
    # With no findings heading, a history heading's paragraph may run on into the findings.
    if preamble and not findings_heading and rng.random() < 0.5:
        default = preamble[-1].heading
    style = rng.random()
    varied = [] if findings_heading and rng.random() < 0.8 else preamble
    for block in blocks:
        heading = _heading(block, style, rng) or default
        varied += [label._replace(heading=heading) for label in block]
        if style < 0.15 and rng.random() < 0.15:
            varied.append(_bare_normal(rng))
    return [_misspelt(label, rng) if rng.random() < 0.08 else label for label in varied]


def _blocks(labels: Labels) -> list[list[Label]]:
    """Sentences with their continuations, which must stay together."""
    blocks: list[list[Label]] = []
    for label in labels:
        if blocks and label.continues and label.heading == blocks[-1][0].heading:
            blocks[-1].append(label)
        else:
            blocks.append([label])
    return blocks


def _is_finding(label: Label) -> bool:
    return bool(label.sections) and label.sections != (OTHER,)


def _glued(blocks: list[list[Label]], rng: random.Random) -> list[list[Label]]:
    """Some neighbours as one sentence, so that a second section is noticed in a long one."""
    glued: list[list[Label]] = []
    for block in blocks:
        pair = [*glued[-1], *block] if glued else []
        if len(pair) == 2 and rng.random() < 0.1 and all(map(_is_finding, pair)):
            first, second = pair
            sections = tuple(dict.fromkeys(first.sections + second.sections))
            glued[-1] = [
                first._replace(
                    text=first.text.rstrip(".") + rng.choice(_JOINS) + second.text,
                    sections=sections,
                    also=tuple(slug for slug in first.also + second.also if slug not in sections),
                    embolism=first.embolism or second.embolism,
                )
            ]
        else:
            glued.append(block)
    return glued


def _continued(block: list[Label], continuations: Labels, rng: random.Random) -> list[Label]:
    """Any continuation may follow any finding, so that its own words do not decide its section."""
    last = block[-1]
    if continuations and len(last.sections) == 1 and _is_finding(last) and rng.random() < 0.06:
        text, embolism = rng.choice(continuations).text, None if last.embolism else last.embolism
        return [*block, last._replace(text=text, embolism=embolism, continues=True)]
    return block


def _headed_preamble(labels: Labels, rng: random.Random) -> list[Label]:
    """History and technique as the engine passes them on, with a leading label as the heading."""
    varied = []
    heading = ""
    for label in labels:
        lead_in = _LEAD_IN.fullmatch(label.text)
        if lead_in and headings.part_of(lead_in[1]) in (Part.HISTORY, Part.TECHNIQUE):
            if rng.random() < 0.8:
                heading, label = lead_in[1], label._replace(text=lead_in[2])
        elif not heading and rng.random() < 0.15:
            heading = rng.choice(_PREAMBLE_HEADINGS)
        varied.append(label._replace(heading=heading))
    return varied


def _heading(block: list[Label], style: float, rng: random.Random) -> str:
    first = block[0]
    if first.continues:
        return first.heading  # Nothing else says where it belongs.
    if style > 0.4:
        return ""
    chance = rng.random()
    if chance < 0.2:
        return rng.choice(heading_sections.EXAMPLES)
    if chance < 0.27 or not first.accepted:
        return rng.choice(_VAGUE_HEADINGS)
    if style > 0.15 and first.heading:
        return first.heading
    return rng.choice(_HEADINGS_OF[rng.choice(first.accepted)])


def _bare_normal(rng: random.Random) -> Label:
    heading = rng.choice(heading_sections.EXAMPLES)
    sections = heading_sections.sections_of(heading)
    return Label(rng.choice(_BARE_NORMALS), sections, (), None, True, heading)


def _misspelt(label: Label, rng: random.Random) -> Label:
    words = label.text.split()
    long_words = [at for at, word in enumerate(words) if len(word) > 5]
    if long_words:
        at = rng.choice(long_words)
        cut = rng.randrange(1, len(words[at]))
        slip = rng.choice(("", "", rng.choice(string.ascii_lowercase)))
        words[at] = words[at][:cut] + slip + words[at][cut + rng.randint(0, 1) :]
    return label._replace(text=" ".join(words))


def nonsense(words: Sequence[str], rng: random.Random) -> list[Label]:
    """Random words or letters, for the network to learn what it cannot read."""

    def gibberish() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9)))

    labels = []
    for _ in range(6):
        make = gibberish if rng.random() < 0.3 else lambda: rng.choice(words)
        salad = [make() for _ in range(rng.randint(2, 10))]
        if rng.random() < 0.5:
            for small in rng.sample(("is", "of", "in", "and", "with", "on", "to", "no", "was"), 2):
                salad.insert(rng.randrange(len(salad)), small)
        heading = rng.choice(("", FINDINGS_HEADING))
        labels.append(Label(" ".join(salad), (), (), None, False, heading, True))
    return labels
