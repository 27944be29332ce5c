"""A fresh variation of a report's findings for every epoch.

Headings are where a site's labels come from, so they are hidden or made wrong often enough that the
network reads the sentence first. The order of a writer's sections is broken up for the same reason.
"""

import random
import re
import string
from collections import defaultdict
from collections.abc import Sequence

from radsect import sections
from radsect.report import Part
from radsect.sections import OTHER, PULMONARY_ARTERIES, Region
from radsect.sentence import Assertion, Role
from radsect.text.headings import part_of
from radsect_training.data.labelled import Draft, Label, Labels

_VAGUE_HEADINGS = (
    "Other",
    "Additional findings",
    "Comment",
    "Other findings",
    "Incidental findings",
)
_BARE_NORMALS = "Normal.|Unremarkable.|Within normal limits.|Negative.|No abnormality.".split("|")
_JOINS = (", ", ", and ", "; ", " and ", ", but ")
_DENIAL = re.compile(
    r"(?:There is no|No) (?:evidence of |signs? of )?([a-z][a-z -]{4,45}?)(?: is seen)?\."
)
_NORMAL = re.compile(
    r"(?:The )?([A-Za-z]+(?: [a-z]+){0,2}?) (?:(?:is|are) )?(?:normal|unremarkable|intact)\."
)
_ALL_NORMAL = (
    "The {} are unremarkable.|No abnormality of the {}.|Normal appearance of the {}."
    "|{} without pathological changes.|No relevant findings in the {}.|Unremarkable {}."
    "|Otherwise, the {} show no significant change."
).split("|")
_EARLIER_LABELS = (
    "Previously|Prior|Previous|Baseline|Formerly|Last time|At that time|Then|Prior findings"
    "|On 12 May|In 2023|Three months ago|At diagnosis|At the last visit"
).split("|")
_EARLIER = "prior previous earlier last comparison baseline outside old preceding".split()
_STUDIES = "study exam examination scan CT CTA CTPA report imaging".split()
_EARLIER_FORMS = (
    "{0} {1}|{0} {1}|{0} {1} {2}|{0} {1} of {2}|{0} {1} ({2})|On the {0} {1}|{0} {1} showed"
    "|On the {1} of {2}|{1} of {2}|{1} from {2}|Seen on the {0} {1}|Findings of the {0} {1}"
).split("|")
_STILL_THERE = (
    "New since {}|Unchanged from {}|Compared with {}|Not present on {}|Worse than on {}|Today"
    "|Persisting since {}|Current study|Now|Change since {}|This exam|Smaller than on {}"
).split("|")
_GONE = "Resolved since {}|No longer seen|Gone since {}|Cleared since {}|Now resolved".split("|")
_SIDES = ("", " on the right", " in the left lower lobe", ", extensive")
_DATES = ("2024", "3/4/2024", "12 May", "March 2022", "last year", "2021-06-30", "02.11.2023")
_NOT_A_THING = re.compile(
    r"\b(?:is|are|was|were|or|and|nor|other|further|new|seen|evidence|definite)\b"
)
_DENYING_LEAD_INS = (
    "No evidence of:|There is no evidence of the following:|Negative for:|Not seen:|There is no:"
    "|Pertinent negatives:|The following are absent:|None of the following is present:|No signs of:"
    "|The study excludes:|Specifically, there is no:|Absent:|The following were not identified:"
).split("|")
_AFFIRMING_LEAD_INS = (
    "The following are present:|Positive for:|There is evidence of:|The study shows:|Present:"
    "|Positive findings:|The following are seen:|Findings include:|New since the last exam:"
).split("|")
_PLACING_LEAD_INS = (
    "{} is seen in:",
    "{} in the following branches:",
    "{} involving:",
    "{} at these sites:",
)
_PLACES = (
    "Right upper lobe|Left upper lobe|Middle lobe|Lingula|Right lower lobe, basal segments"
    "|Left lower lobe|Right interlobar artery|Left main pulmonary artery|Segment 10 on the right"
).split("|")
_NO = (
    "No|None|Absent|Negative|Not seen|Not present|None identified|Not identified|Nil|N|Neg|0".split(
        "|"
    )
)
_BEFORE_ANSWERS = (": ", ": ", ": ", ": ", " - ", " = ", " ....... ", "\t", " ")
_YES = "Yes|Present|Positive|Seen|Identified|Detected|Y|+|Yes, right|Present, bilateral".split("|")
#: Words that can stand for each other without changing what a sentence asserts.
_ALIKE = [
    group.split("|")
    for group in (
        "pulmonary embolism|pulmonary embolus|pulmonary emboli|pulmonary thromboembolism",
        "embolus|thromboembolus|embolism",
        "emboli|thromboemboli",
        "thrombus|clot|thrombosis|thrombotic material",
        "filling defect|opacification defect|contrast defect|intraluminal defect",
        "seen|identified|detected|observed|demonstrated|visualized|noted|found|evident",
        "right|left",
        "upper|lower|middle",
    )
]
_SWAPS = {word: group for group in _ALIKE for word in group}
_SWAPPABLE = re.compile(rf"\b(?:{'|'.join(_SWAPS)})\b")


class Varier:
    """Varies findings, with parts that it borrows from all the drafts."""

    def __init__(self, drafts: Sequence[Draft]) -> None:
        findings = [x for draft in drafts for x in draft.labels if _is_finding(x)]
        self._continuations = [
            x for x in findings if x.continues and not x.embolism and not x.heading
        ]
        self._headings: dict[str, list[str]] = defaultdict(list)
        for heading in sorted({label.heading for label in findings} | _titles()):
            for slug in sections.named_by(heading) if part_of(heading) is Part.SUBHEADING else ():
                self._headings[slug].append(heading.rstrip(":"))
        #: Things that can be present or absent, from sentences such as "No pneumothorax."
        self._things: dict[Region, list[Label]] = defaultdict(list)
        #: Organs, from sentences such as "The spleen is normal."
        self._organs: dict[Region, list[Label]] = defaultdict(list)
        for draft in drafts:
            for label in filter(_is_finding, draft.labels):
                organ = _NORMAL.fullmatch(label.text)
                if organ and not (label.continues or label.embolism):
                    named = label._replace(text=organ[1].lower(), heading="")
                    self._organs[draft.exam.regions].append(named)
                denial = _DENIAL.fullmatch(label.text)
                is_plain = (
                    label.assertion in (Assertion.NOTHING, Assertion.ABSENT) and not label.continues
                )
                if denial and is_plain and not _NOT_A_THING.search(denial[1]):
                    thing = label._replace(text=denial[1].capitalize(), heading="")
                    self._things[draft.exam.regions] += [thing] * (2 if label.embolism else 1)

    def findings(self, labels: Labels, covered: Region, rng: random.Random) -> list[list[Label]]:
        """Blocks of sentences that must stay together. A list's block starts with its lead-in."""
        blocks = _blocks(labels)
        if blocks and rng.random() < 0.05:
            # The same words, as what an earlier study showed.
            first = max(rng.choices(blocks, k=3), key=lambda block: block[0].embolism)[0]
            text = f"{_earlier_label(rng)}: {first.text}"
            earlier = Label(text, first.sections, first.also, role=Role.QUOTED)
            blocks.insert(rng.randint(0, len(blocks)), [earlier])
        is_about_embolus = sum(label.embolism for label in labels) > 1
        if rng.random() < 0.25 and not is_about_embolus:
            rng.shuffle(blocks)
        if rng.random() < 0.2:
            blocks = [x for x in blocks if rng.random() < 0.7 or any(one.embolism for one in x)]
        blocks = [self._continued(block, rng) for block in _glued(blocks, rng)]
        style = rng.random()
        blocks = [self._headed(block, style, rng) for block in blocks]
        if style < 0.2 and covered:
            blocks.insert(rng.randint(0, len(blocks)), self._bare_normal(covered, rng))
        for chance, parts, make in (
            (0.06, self._things, _listed),
            (0.05, self._things, _answered),
            (0.15, self._things, _denied_together),
            (0.15, self._organs, _normal_together),
            (0.04, self._things, _as_earlier),
            (0.05, self._things, _as_compared),
        ):
            if rng.random() < chance and parts.get(covered):
                made = make(rng.choices(parts[covered], k=rng.randint(2, 4)), rng)
                blocks.insert(rng.randint(0, len(blocks)), made)
        return blocks

    def _continued(self, block: list[Label], rng: random.Random) -> list[Label]:
        """Any continuation may follow any finding, so its own words do not decide its section."""
        last = block[-1]
        if len(last.sections) != 1 or not _is_finding(last) or last.embolism or rng.random() > 0.05:
            return block
        return [
            *block,
            last._replace(text=rng.choice(self._continuations or block).text, continues=True),
        ]

    def _headed(self, block: list[Label], style: float, rng: random.Random) -> list[Label]:
        first = block[0]
        is_plain = len(sections.named_by(first.heading)) > 0 and not first.embolism
        if first.continues or (first.heading and not is_plain):
            return block  # Nothing else says where it belongs, or what it means.
        chance = rng.random()
        if style > 0.3 or not first.accepted:
            heading = ""
        elif chance < 0.12:
            heading = rng.choice(self._headings[rng.choice(sections.FINE[:-1])])
        elif chance < 0.18 or first.accepted == (OTHER,):
            heading = rng.choice(_VAGUE_HEADINGS)
        elif style > 0.1 and first.heading:
            heading = first.heading
        else:
            slug = rng.choice(sections.expanded(rng.choice(first.accepted)))
            heading = rng.choice(self._headings.get(slug) or _VAGUE_HEADINGS)
        return [label._replace(heading=heading) for label in block]

    def _bare_normal(self, covered: Region, rng: random.Random) -> list[Label]:
        slug = rng.choice([one for one in sections.of_exam(covered) if one != OTHER])
        heading = rng.choice(self._headings[rng.choice(sections.expanded(slug))])
        named = sections.named_by(heading, covered)
        assertion = None if PULMONARY_ARTERIES in named else Assertion.NOTHING
        filed, also = (named, ()) if len(named) == 1 else ((), named)
        return [
            Label(
                rng.choice(_BARE_NORMALS), filed, also, assertion, continues=True, heading=heading
            )
        ]


def _titles() -> set[str]:
    words = {
        word.replace("_", " ").capitalize()
        for one in sections.ALL
        for word in one.heading_words.split()
    }
    return words | set(sections.SECTIONS.values())


def _blocks(labels: Labels) -> list[list[Label]]:
    blocks: list[list[Label]] = []
    for label in labels:
        last = blocks[-1][-1] if blocks else None
        follows = last and (label.continues or (label.embolism and last.embolism))
        if last and follows and label.heading == last.heading:
            blocks[-1].append(label)
        else:
            blocks.append([label])
    return blocks


def _is_finding(label: Label) -> bool:
    return label.role is Role.FINDINGS and bool(label.sections) and label.sections != (OTHER,)


def _glued(blocks: list[list[Label]], rng: random.Random) -> list[list[Label]]:
    """Some neighbours as one sentence, so that a second section is noticed in a long one."""
    glued: list[list[Label]] = []
    for block in blocks:
        pair = [*glued[-1], *block] if glued else []
        if len(pair) != 2 or rng.random() > 0.1 or not all(map(_can_be_glued, pair)):
            glued.append(block)
            continue
        first, second = pair
        filed = tuple(dict.fromkeys(first.sections + second.sections))
        text = (
            first.text.rstrip(".") + rng.choice(_JOINS) + second.text[0].lower() + second.text[1:]
        )
        also = tuple(slug for slug in first.also + second.also if slug not in filed)
        assertion = second.assertion if second.embolism else first.assertion
        is_in_doubt = first.embolism and second.embolism
        glued[-1] = [
            Label(text, filed, also, None if is_in_doubt else assertion, heading=first.heading)
        ]
    return glued


def _can_be_glued(label: Label) -> bool:
    return _is_finding(label) and not label.continues and ":" not in label.text


def _said(thing: Label, is_there: bool) -> Label:
    if not (thing.embolism and is_there):
        return thing
    return thing._replace(
        assertion=Assertion.ACUTE if "acute" in thing.text.lower() else Assertion.PRESENT
    )


def _listed(things: list[Label], rng: random.Random) -> list[Label]:
    is_there = rng.random() < 0.35
    lead_in = rng.choice(_AFFIRMING_LEAD_INS if is_there else _DENYING_LEAD_INS)
    bullet = rng.choice(("- ", "• ", "* ", "", "1. "))
    items = [_said(thing, is_there)._replace(text=bullet + thing.text) for thing in things]
    if is_there and things[0].embolism:
        # The lead-in holds the finding, and the items are only places.
        lead_in = rng.choice(_PLACING_LEAD_INS).format(things[0].text)
        items = [
            items[0]._replace(text=bullet + place) for place in rng.sample(_PLACES, len(things))
        ]
    elif not is_there and rng.random() < 0.15:
        # The lead-in denies something itself, and every item carries that along.
        lead_in = f"No evidence of {things[0].text.lower()}, {rng.choice(('or', 'nor of'))}:"
        items = [_together(item.text, [item, things[0]])[0] for item in items[1:]]
    return [Label(lead_in, is_heading=True), *items]


def _answered(things: list[Label], rng: random.Random) -> list[Label]:
    answers = []
    for thing in things:
        is_there = rng.random() < 0.45
        answer = rng.choice(_YES if is_there else _NO) + rng.choice(("", "."))
        if rng.random() < 0.1:
            asked = f"{thing.text}? {'Yes' if is_there else 'No'}"
            answers.append(_said(thing, is_there)._replace(text=asked))
        elif rng.random() < 0.2:
            answers.append(
                _said(thing, is_there)._replace(text=answer, heading=thing.text, continues=True)
            )
        else:
            answers.append(
                _said(thing, is_there)._replace(
                    text=thing.text + rng.choice(_BEFORE_ANSWERS) + answer
                )
            )
    return answers


def _together(text: str, parts: list[Label]) -> list[Label]:
    filed = tuple(dict.fromkeys(slug for part in parts for slug in part.sections))
    also = tuple(dict.fromkeys(slug for part in parts for slug in part.also if slug not in filed))
    assertion = next((part.assertion for part in parts if part.embolism), Assertion.NOTHING)
    return [Label(text[0].upper() + text[1:], filed, also, assertion)]


def _in_a_row(parts: list[Label], conjunction: str) -> str:
    *first, last = [part.text.lower() for part in parts]
    return f"{', '.join(first)} {conjunction} {last}"


def _denied_together(things: list[Label], rng: random.Random) -> list[Label]:
    form = rng.choice(("No {}.", "There is no {}.", "No evidence of {}.", "No {} is seen."))
    return _together(form.format(_in_a_row(things, "or")), things)


def _normal_together(organs: list[Label], rng: random.Random) -> list[Label]:
    return _together(rng.choice(_ALL_NORMAL).format(_in_a_row(organs, "and")), organs)


def _earlier_label(rng: random.Random) -> str:
    if rng.random() < 0.3:
        return rng.choice(_EARLIER_LABELS)
    label = rng.choice(_EARLIER_FORMS).format(*map(rng.choice, (_EARLIER, _STUDIES, _DATES)))
    return label[0].upper() + label[1:]


def _as_earlier(things: list[Label], rng: random.Random) -> list[Label]:
    """A line among the findings that says what an earlier study showed."""
    thing = max(things, key=lambda one: one.embolism)
    place = rng.choice(_SIDES)
    said = rng.choice(
        (thing.text + place, f"No {thing.text.lower()}", f"There was {thing.text.lower()}{place}")
    )
    text = f"{_earlier_label(rng)}: {said}."
    return [thing._replace(text=text, role=Role.QUOTED, assertion=Assertion.NOTHING)]


def _as_compared(things: list[Label], rng: random.Random) -> list[Label]:
    """A line that names an earlier study too, but says what this one shows."""
    thing, is_there = max(things, key=lambda one: one.embolism), rng.random() < 0.6
    earlier = f"{rng.choice(_EARLIER)} {rng.choice(_STUDIES)}"
    label = rng.choice(_STILL_THERE if is_there else _GONE).format(
        rng.choice((f"the {earlier}", earlier, *_DATES[:2]))
    )
    return [_said(thing, is_there)._replace(text=f"{label}: {thing.text}{rng.choice(_SIDES)}.")]


def reworded(label: Label, rng: random.Random) -> Label:
    """With other words for the same thing, or a slip of the finger."""
    if label.embolism and rng.random() < 0.5:
        text = _SWAPPABLE.sub(lambda found: rng.choice(_SWAPS[found[0]]), label.text)
        label = label._replace(text=text)
    if rng.random() > 0.07:
        return label
    words = label.text.split()
    if long_words := [at for at, word in enumerate(words) if len(word) > 5]:
        at = rng.choice(long_words)
        cut = rng.randrange(1, len(words[at]) - 1)
        slip = rng.choice(("", "", rng.choice(string.ascii_lowercase)))
        words[at] = words[at][:cut] + slip + words[at][cut + rng.randint(0, 1) :]
    return label._replace(text=" ".join(words))


def nonsense(words: Sequence[str], rng: random.Random) -> list[Label]:
    """Random words or letters, for the network to learn what it cannot read."""

    def gibberish() -> str:
        return "".join(rng.choices(rng.choice(_ALPHABETS), k=rng.randint(2, 9)))

    labels = []
    for _ in range(rng.randint(1, 5)):
        make = gibberish if rng.random() < 0.3 else lambda: rng.choice(words)
        salad = [make() for _ in range(rng.randint(2, 10))]
        if rng.random() < 0.5:
            for small in rng.sample(("is", "of", "in", "and", "with", "on", "to", "no", "was"), 2):
                salad.insert(rng.randrange(len(salad)), small)
        labels.append(Label(" ".join(salad).capitalize() + ".", assertion=None, unfamiliar=True))
    return labels


_ALPHABETS = (
    string.ascii_lowercase,
    string.ascii_lowercase,
    "".join(map(chr, range(0x430, 0x450))),
    "".join(map(chr, range(0x4E00, 0x5200))),
)
