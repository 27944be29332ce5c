"""The pieces of text that a merged report is made of, and how they are joined."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from radsect.current.versions import report_of, words, words_of
from radsect.report import Result, Review
from radsect.sections import OTHER
from radsect.sentence import Flag, Passage, Role, Sentence

_GAP = "\n\n"
#: So that the whole text says it too.
_UNSIGNED = "[Not signed]"


class Block(NamedTuple):
    """Text from one version, with offsets of its own."""

    version: Result
    text: str
    statements: Sequence[Sentence]
    passages: Sequence[Passage]

    @classmethod
    def of(cls, version: Result) -> "Block":
        reading = version.reading
        return cls(version, report_of(version).text, reading.statements, reading.passages)

    @property
    def review(self) -> set[Review]:
        return {*report_of(self.version).review, *self.version.reading.review}

    @property
    def is_unsigned(self) -> bool:
        return any(Flag.UNSIGNED in one.flags for one in self.statements)

    @property
    def is_addendum(self) -> bool:
        return any(one.role is Role.ADDENDUM for one in self.statements)

    @property
    def is_outdated(self) -> bool:
        return any(one.rank < 0 for one in self.with_role(Role.ADDENDUM))

    @property
    def said(self) -> set[str]:
        return words_of(self.statements)

    @property
    def claims(self) -> set[str]:
        """What it says about an embolus, outside its addenda."""
        return words_of(x for x in self.statements if x.assertions and x.role is not Role.ADDENDUM)

    def with_role(self, role: Role) -> list[Sentence]:
        return [one for one in self.statements if one.role is role]

    def only(self, kept: Sequence[Sentence]) -> "Block":
        """Just these of its sentences, each on a line."""
        if len(kept) == len(self.statements):
            return self
        lines = [Block(self.version, "", [], [])]
        for one in kept:
            line = f"{one.marker} {one.labelled}".lstrip()
            placed = one._replace(start=len(line) - len(one.text), end=len(line))
            lines.append(Block(self.version, line, [placed], [Passage(0, len(line), one.role)]))
        return joined(lines, "\n")

    def without(self, role: Role) -> "Block":
        """The rest of it, once one part has been cut out of its text."""
        parts = [Block(self.version, "", [], [])]
        for start, end, own in self.passages:
            if own is not role:
                inside = [_shifted(x, -start) for x in self.statements if start <= x.start < end]
                passage = Passage(0, end - start, own)
                parts.append(Block(self.version, self.text[start:end], inside, [passage]))
        return joined(parts, "")

    def without_addenda(self, said: set[str]) -> "Block":
        """The rest of it, once these sentences have been cut out of its addenda."""
        kept = [one for one in self.with_role(Role.ADDENDUM) if words(one.labelled) not in said]
        return joined([self.without(Role.ADDENDUM), self.only(kept)])

    def as_addendum(self, rank: int) -> "Block":
        """`rank` puts it after the addenda that are there already."""
        statements = self.statements
        if not statements and self.text.strip():
            statements = [
                Sentence(" ".join(self.text.split()), 0, len(self.text), (OTHER,), 0.999, ())
            ]
        added = [
            one._replace(role=Role.ADDENDUM, in_conclusion=False, rank=rank + max(one.rank, 0))
            for one in statements
        ]
        said = {one.role for one in statements}
        passages = [
            one._replace(role=Role.ADDENDUM) if one.role in said else one for one in self.passages
        ]
        return self._replace(statements=added, passages=passages)

    def as_note(self) -> "Block":
        """Its text, with nothing for the sections or the conclusion."""
        return self._replace(statements=[], passages=[Passage(0, len(self.text), Role.NOTE)])

    def as_unsigned(self) -> "Block":
        flagged = [one._replace(flags=(*one.flags, Flag.UNSIGNED)) for one in self.statements]
        label = Block(self.version, _UNSIGNED, [], [Passage(0, len(_UNSIGNED), Role.FURNITURE)])
        return joined([label, self._replace(statements=flagged)], "\n")

    def outdated(self) -> "Block":
        """Once a later report has spoken over its addenda."""
        return self._replace(
            statements=[
                x._replace(rank=-1) if x.role is Role.ADDENDUM else x for x in self.statements
            ]
        )


def joined(blocks: Sequence[Block], gap: str = _GAP) -> Block:
    """One block of them all, which has the first one's version."""
    text = ""
    statements: list[Sentence] = []
    passages: list[Passage] = []
    for block in blocks:
        if not block.text:
            continue
        if text:
            text += gap
            passages[-1] = passages[-1]._replace(end=len(text))
        statements += [_shifted(one, len(text)) for one in block.statements]
        for start, end, role in block.passages or [Passage(0, len(block.text), Role.NOTE)]:
            goes_on = passages and passages[-1].role is role
            first = passages.pop().start if goes_on else start + len(text)
            passages.append(Passage(first, end + len(text), role))
        text += block.text
    return Block(blocks[0].version, text, statements, passages)


class Placed(NamedTuple):
    block: Block
    start: int
    end: int


def placed(blocks: Sequence[Block]) -> Iterator[Placed]:
    """Where each block's own words stand in the text that `joined` makes of them."""
    start = 0
    for block in blocks:
        if block.text:
            label = len(_UNSIGNED) + 1 if block.text.startswith(f"{_UNSIGNED}\n") else 0
            yield Placed(block, start + label, start + len(block.text))
            start += len(block.text) + len(_GAP)


def _shifted(sentence: Sentence, by: int) -> Sentence:
    return sentence._replace(start=sentence.start + by, end=sentence.end + by) if by else sentence
