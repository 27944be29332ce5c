"""Messages to time. No two are alike: each draws its sentences and numbers afresh."""

import random
import re
from functools import cache

from radsect_training.data import voices
from tests.support import messages

SENTENCES = 11
_NUMBER = re.compile(r"\d+")


@cache
def _pool():
    reports = [report for name in voices.HELD_OUT for report in voices.read(name)]
    return [label.text for report in reports for label in report if label.sections != ("other",)]


def texts(count, seed=0, length=1):
    """Reports from the voices that the model never saw, `length` times the usual length."""
    rng = random.Random(seed)
    for _ in range(count):
        drawn = rng.choices(_pool(), k=SENTENCES * length + 2)
        said = [_NUMBER.sub(lambda _: str(rng.randrange(1, 120)), text) for text in drawn]
        yield "\n".join(
            [
                f"HISTORY: {rng.randrange(18, 99)}-year-old with chest pain.",
                "TECHNIQUE: Helical CT of the chest after intravenous contrast.",
                "\nFINDINGS:",
                *said[2:],
                "\nIMPRESSION:",
                *said[:2],
            ]
        )


def orus(count, seed=0, length=1):
    for number, text in enumerate(texts(count, seed, length)):
        name = f"{seed}N{number}"
        yield messages.message(
            messages.msh(f9="ORU^R01^ORU_R01", f10=f"M{name}"),
            messages.pid(f"P{name}^^^GENERAL^MR"),
            messages.obr(f2=f"O{name}", f3=f"A{name}", f22="20260304101000"),
            *[
                messages.segment(
                    "OBX", f1=str(n), f2="TX", f3="18748-4^Report^LN", f5=line, f11="F"
                )
                for n, line in enumerate(map(messages.escape, text.split("\n")), 1)
            ],
        )


def write(path, count, seed=0, length=1):
    """A file with a message on each line."""
    with path.open("wb") as file:
        file.writelines(message + b"\r\n" for message in orus(count, seed, length))
    return path
