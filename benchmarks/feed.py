"""Messages to time: whole reports of every region, in the layouts that feeds send.

They come from voices that the model never trained on. No two are alike, because each draws its
numbers, its order of findings and its layout afresh.
"""

import random
import re
import textwrap
from functools import cache
from itertools import groupby

from radsect.sentence import Role
from radsect_training.data import voices
from tests.support import messages

_NUMBER = re.compile(r"\d+")
_SIGNATURE = "Electronically signed by the reporting radiologist on 03/04/2026 10:10"
_LINES_A_PARAGRAPH = 4
_DRAFTS_A_REPORT = 2  # The corpus's reports are half as long as public ones.


@cache
def _drafts(exam=None):
    drafts = [draft for name in voices.HELD_OUT for draft in voices.read(name)]
    return [draft for draft in drafts if exam in (None, draft.exam)]


@cache
def _as_they_arrive():
    names = [name for name in voices.names() if name.startswith("layouts/held-out")]
    return [voices.as_report("", draft) for name in names for draft in voices.read(name)]


def _composed(rng, length):
    """A report with the usual parts, and the findings of several drafts of one exam."""
    first = rng.choice(_drafts())
    labels = list(first.labels)
    for _ in range(_DRAFTS_A_REPORT * length - 1):
        labels += rng.choice(_drafts(first.exam)).labels
    findings = [label.text for label in labels if label.role is Role.FINDINGS]
    rng.shuffle(findings)
    concluded = [label.text for label in labels if label.role is Role.IMPRESSION] or findings[:2]
    paragraphs = groupby(enumerate(findings), lambda pair: pair[0] // _LINES_A_PARAGRAPH)
    lines = [
        f"HISTORY: {rng.randrange(18, 99)}-year-old, unwell for 3 days.",
        "TECHNIQUE: The department's usual protocol was followed.",
        "COMPARISON: 12 May 2025.",
        "\nFINDINGS:",
        *[" ".join(text for _, text in paragraph) for _, paragraph in paragraphs],
        "\nIMPRESSION:",
        *[f"{number}. {text}" for number, text in enumerate(concluded, 1)],
        f"\n{_SIGNATURE}",
    ]
    return first.exam, "\n".join(lines)


def reports(count, seed=0, length=1):
    """Each report's exam and text, `length` times the usual length."""
    rng = random.Random(seed)
    for _ in range(count):
        if length == 1 and rng.random() < 0.25:
            written = rng.choice(_as_they_arrive())
            exam, text = written.exam, written.text
        else:
            exam, text = _composed(rng, length)
        yield exam, _NUMBER.sub(lambda old: str(rng.randrange(10 ** len(old[0]))), text)


def texts(count, seed=0, length=1):
    return (text for _, text in reports(count, seed, length))


def _values(text, rng):
    """OBX-5 of each segment: lines wrapped at 72 or 80 columns, paragraphs, or the whole text."""
    lines, layout = text.split("\n"), rng.choice((72, 80, "paragraphs", "whole"))
    if layout in (72, 80):
        lines = [part for line in lines for part in textwrap.wrap(line, layout) or [""]]
    escaped = list(map(messages.escape, lines))
    return ["\\.br\\".join(escaped)] if layout == "whole" else escaped


def orus(count, seed=0, length=1):
    rng = random.Random(seed)
    for number, (exam, text) in enumerate(reports(count, seed, length)):
        name = f"{seed}N{number}"
        code = f"IMG^{exam.name.replace('-', ' ')}" if exam and exam.is_sectioned else "IMG^MRI"
        yield messages.message(
            messages.msh(f9="ORU^R01^ORU_R01", f10=f"M{name}"),
            messages.pid(f"P{name}^^^GENERAL^MR"),
            messages.obr(f2=f"O{name}", f3=f"A{name}", f4=code, f22="20260304101000"),
            *[
                messages.segment(
                    "OBX", f1=str(n), f2="FT", f3="18748-4^Report^LN", f5=value, f11="F"
                )
                for n, value in enumerate(_values(text, rng), 1)
            ],
        )


def write(path, count, seed=0, length=1):
    """A file with a message on each line."""
    with path.open("wb") as file:
        file.writelines(message + b"\r\n" for message in orus(count, seed, length))
    return path
