"""Compares a later message's text with the report so far: what is it, and what in it is new?"""

import re
from collections.abc import Sequence

from radsect.current.blocks import Block
from radsect.current.versions import has_heading, report_of, words, words_of
from radsect.model import embolism
from radsect.report import Part
from radsect.sentence import Assertion, Role, Sentence
from radsect.text import headings

# A message that has this share of the standing findings is the report again.
_REPEATED_SHARE = 0.4
_PROMISES_REPORT = re.compile(
    r"\b(?:pending|to follow|will follow|in progress|await\w+|not yet"
    r"|to be (?:dictated|reported))\b",
    re.IGNORECASE,
)
_MOST_WORDS_OF_PROMISE = 5


def is_placeholder(later: Block) -> bool:
    """Whether its headings hold nothing but words such as "Report to follow"."""
    said = [*later.with_role(Role.FINDINGS), *later.with_role(Role.IMPRESSION)]
    return bool(said) and not later.is_addendum and all(map(_only_promises, said))


def _only_promises(one: Sentence) -> bool:
    is_short = len(one.text.split()) <= _MOST_WORDS_OF_PROMISE
    is_bare = is_short and embolism.asserted(one) is Assertion.NOTHING
    return is_bare and _PROMISES_REPORT.search(one.text) is not None


def corrects_impression(later: Block) -> bool:
    """Whether it is headed "Corrected impression", or the like, and holds no findings."""
    title = headings.title(later.text)
    is_named = title & {"impression", "conclusion"} and title & {"corrected", "revised", "amended"}
    return bool(is_named and later.statements) and not later.with_role(Role.FINDINGS)


def _is_titled_addendum(later: Block) -> bool:
    """Whether a bare title is all that marks it, so that what follows reads as a report."""
    return "addendum" in headings.title(later.text) and not later.is_addendum


def is_whole_report(later: Block, body: Block, is_signed: bool) -> bool:
    """Whether a message takes the place of `body`, signed or not. In doubt it only adds."""
    findings, standing = later.with_role(Role.FINDINGS), body.with_role(Role.FINDINGS)
    if not findings:
        return False
    repeats = _repeats_findings(later, body)
    if _is_titled_addendum(later) and not repeats:
        return False
    has_preamble = any(one.role in (Role.HISTORY, Role.TECHNIQUE) for one in later.passages)
    if later.statements[0].role is Role.ADDENDUM and not repeats:
        return has_preamble  # Otherwise the findings and impression are the addendum's own.
    is_headed = has_heading(later.version, Part.FINDINGS)
    if later.with_role(Role.IMPRESSION) or (has_preamble and is_headed):
        return True
    is_as_long = 2 * len(findings) >= len(standing)
    if not is_signed:
        return is_headed or repeats or is_as_long
    if body.with_role(Role.IMPRESSION):
        return False
    return is_headed or repeats or (is_as_long and not has_heading(body.version, Part.FINDINGS))


def is_report_with_addendum(later: Block, body: Block) -> bool:
    """Whether a message that says it is an addendum brings the whole report again too."""
    is_complete = len(later.with_role(Role.FINDINGS)) >= len(body.with_role(Role.FINDINGS)) > 0
    return is_complete and later.is_addendum and _repeats_findings(later, body)


def _repeats_findings(later: Block, body: Block) -> bool:
    standing = words_of(body.with_role(Role.FINDINGS))
    repeated = standing & words_of(later.with_role(Role.FINDINGS))
    return len(repeated) >= _REPEATED_SHARE * len(standing)


def only_part(later: Block) -> Role | None:
    """The part that a message holds alone, and names by its heading."""
    if later.is_addendum or _is_titled_addendum(later):
        return None
    if later.with_role(Role.FINDINGS):
        return Role.FINDINGS if has_heading(later.version, Part.FINDINGS) else None
    is_named = later.with_role(Role.IMPRESSION) and has_heading(later.version, Part.IMPRESSION)
    return Role.IMPRESSION if is_named else None


def new_in(later: Block, body: Block | None, added: Sequence[Block]) -> list[Sentence]:
    """A message's sentences, but for those that repeat the report or the whole of an addendum."""
    standing = body.statements if body else []
    ranks = {one.rank for one in standing if one.role is Role.ADDENDUM}
    addenda = [words_of(one for one in standing if one.rank == rank) for rank in ranks]
    addenda += [block.said for block in added]
    said = later.said
    known = {sentence for addendum in addenda if addendum <= said for sentence in addendum}

    # One sentence in common may be chance: an addendum can say "No pulmonary embolism" again.
    of_report = words_of(one for one in standing if one.role is not Role.ADDENDUM)
    is_copy = said <= of_report and not later.is_addendum
    repeated = of_report if is_copy or len(of_report & said) > 1 else set()
    return [
        one
        for one in later.statements
        if words(one.labelled) not in known
        and (one.role is Role.ADDENDUM or words(one.labelled) not in repeated)
    ]


def holds_the_report(withdrawal: Block, body: Block | None) -> bool:
    """Whether a withdrawal brings the report's text, and not an addendum's or a reason."""
    has_parts = withdrawal.with_role(Role.FINDINGS) or withdrawal.with_role(Role.IMPRESSION)
    return bool(has_parts) and (body is None or not withdrawal.said.isdisjoint(body.said))


def withdraws(withdrawal: Block, added: Block, body: Block | None) -> bool:
    """Whether a withdrawal names one addendum, by its document number or its words."""
    document = report_of(added.version).document
    is_own_document = document and not (body and document == report_of(body.version).document)
    if is_own_document and document == report_of(withdrawal.version).document:
        return True
    is_quoted = bool(added.said) and added.said <= withdrawal.said
    return is_quoted and not holds_the_report(withdrawal, body)
