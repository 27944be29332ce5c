"""The roles that stand, once the model has spoken.

The model's word is taken, once `wording` has checked it, with two limits. A site's own heading, an
addendum's heading, and OBX-3 for history or an addendum, are binding. And text under a findings or
impression heading leaves the output only as furniture or a quoted report, and then with a review
reason unless it is plain.
"""

from collections.abc import Sequence
from typing import NamedTuple

from radsect.model import wording
from radsect.report import Part
from radsect.sentence import SAID_NOW, Passage, Role
from radsect.text import furniture
from radsect.text.headings import Headings
from radsect.text.lines import NEVER_LAST
from radsect.text.outline import Outline
from radsect.text.sentences import Piece

_ROLE_OF = {
    Part.FINDINGS: Role.FINDINGS,
    Part.FINDINGS_AND_IMPRESSION: Role.FINDINGS,
    Part.IMPRESSION: Role.IMPRESSION,
    Part.ADDENDUM: Role.ADDENDUM,
    Part.HISTORY: Role.HISTORY,
    Part.TECHNIQUE: Role.TECHNIQUE,
    Part.COMPARISON: Role.COMPARISON,
    Part.QUOTED: Role.QUOTED,
    Part.NOTE: Role.NOTE,
    Part.ATTESTATION: Role.ATTESTATION,
    Part.SIGNATURE: Role.FURNITURE,
    Part.ORNAMENT: Role.FURNITURE,
    Part.DELETED: Role.FURNITURE,
}
_PREAMBLE = (Role.HISTORY, Role.TECHNIQUE, Role.COMPARISON)
_REMARKS = (Role.TECHNIQUE, Role.COMPARISON)
_TITLES = (Role.TECHNIQUE, Role.FURNITURE)  # "CT CHEST" or "FINAL REPORT".
_FINDINGS = (Part.FINDINGS, Part.FINDINGS_AND_IMPRESSION)
_BINDING_MARKS = (Part.ADDENDUM, Part.HISTORY, Part.SIGNATURE)
_CONCLUDING = (Part.IMPRESSION, Part.FINDINGS_AND_IMPRESSION)
# A passage that is left out with more than this chance of being said now needs a look.
_DOUBTFUL = 0.15
_SURELY_NOT = 0.05
_MOST_LEADING_REMARKS = 2
_FEWEST_WORDS_OF_PROSE = 6


class Placed(NamedTuple):
    #: What the passage is.
    role: Role
    #: What it counts as in the output, or None if it is left out.
    counts_as: Role | None
    in_conclusion: bool = False
    #: Whether it stays beside the findings only as a remark, which belongs under Other.
    is_remark: bool = False


class Placing(NamedTuple):
    pieces: list[Placed]
    left_out_in_doubt: bool


def place(
    outline: Outline, guessed: Sequence[Role], said_now: Sequence[float], headings: Headings
) -> Placing:
    """`said_now` is each piece's chance of being findings, impression or addendum."""
    if Role.QUOTED in guessed and not any(role in guessed for role in SAID_NOW):
        # With nothing of today's beside it, a preliminary read is the report itself.
        guessed = [Role.FINDINGS if role is Role.QUOTED else role for role in guessed]
    guessed = wording.corrected(outline, guessed)
    bound = _bound_roles(outline.pieces, guessed, headings)
    placed: list[Placed] = []
    in_doubt = False
    is_quoting = False  # A heading has opened a quoted report.
    is_past_signature = False  # A signature has ended the part that the last heading opened.
    for number, piece in enumerate(outline.pieces):
        role, under = guessed[number], outline.under[number]
        expected = bound[number] or _ROLE_OF.get(under)
        if piece.part:
            is_quoting = role is Role.QUOTED and (is_quoting or _opens_block(outline, number))
            is_past_signature = is_past_signature and under is not piece.part
            placed.append(Placed(role, None))
        elif role is expected:
            is_past_signature = False
            placed.append(_AS_IT_IS[role, under in _CONCLUDING])
        elif expected not in SAID_NOW or (is_past_signature and role not in SAID_NOW):
            if bound[number] and expected not in SAID_NOW:
                role = expected or role
            elif (
                role is Role.QUOTED and not expected and _is_lone_sentence(outline, guessed, number)
            ):
                role = Role.FINDINGS  # It may only compare today's finding with an earlier one.
            elif role not in SAID_NOW and said_now[number] > _DOUBTFUL:
                in_doubt = True
            placed.append(_AS_IT_IS[role, False])
        elif role is Role.QUOTED and is_quoting:
            in_doubt = True
            placed.append(Placed(role, None))
        elif role is Role.FURNITURE and _may_be_furniture(piece, said_now[number], under):
            is_past_signature = furniture.is_plain(piece.text)
            in_doubt = in_doubt or not is_past_signature
            placed.append(Placed(role, None))
        elif bound[number]:
            placed.append(_AS_IT_IS[expected, under in _CONCLUDING])
        else:
            placed.append(_kept(role, said_now[number], under, bool(outline.labels[number])))
    if not any(part in outline.under for part in _FINDINGS):
        _keep_remarks(outline, placed, bound)
    return Placing(placed, in_doubt)


def _as_it_is(role: Role, is_under_impression: bool) -> Placed:
    if role in (Role.HISTORY, Role.COMPARISON, Role.QUOTED, Role.FURNITURE):
        return Placed(role, None)
    return Placed(
        role, role, role is Role.IMPRESSION or (role is Role.FINDINGS and is_under_impression)
    )


_AS_IT_IS = {(role, under): _as_it_is(role, under) for role in Role for under in (False, True)}


def _opens_block(outline: Outline, number: int) -> bool:
    """Unlike the label of one line, such as "Prior study:" before its sentence."""
    following = outline.pieces[number + 1 : number + 2]
    return outline.under[number] is outline.pieces[number].part or any(x.breaks for x in following)


def _is_lone_sentence(outline: Outline, guessed: Sequence[Role], number: int) -> bool:
    """Whether a quotation is one sentence beside findings, with no label to introduce it."""
    beside = [*guessed[max(0, number - 1) : number], *guessed[number + 1 : number + 2]]
    labels = [outline.pieces[at].text for at in outline.labels[number]]
    labels.append(outline.pieces[number].text.rpartition(":")[0])
    has_label = any(map(wording.introduces_quotation, labels))
    return Role.FINDINGS in beside and Role.QUOTED not in beside and not has_label


def _may_be_furniture(piece: Piece, said_now: float, under: Part) -> bool:
    """Prose among the findings, or in the middle of a line, stays unless its words are plain."""
    is_prose = piece.text[-1] == "." and piece.text.count(" ") >= _FEWEST_WORDS_OF_PROSE
    stays = not piece.breaks or (is_prose and under in _FINDINGS) or said_now >= _SURELY_NOT
    return furniture.is_plain(piece.text) or not stays


def _kept(role: Role, said_now: float, under: Part, has_label: bool) -> Placed:
    """A sentence whose role, by the model, is not that of the heading above it."""
    concludes = under in _CONCLUDING
    if role in (Role.ADDENDUM, Role.ATTESTATION):
        return Placed(role, role)
    if under is Part.ADDENDUM:  # The addendum stood above the report, and has ended.
        return _AS_IT_IS[role if role in SAID_NOW else Role.ADDENDUM, False]
    if under is Part.IMPRESSION:
        # Such as "Incidental findings:" after the impression.
        is_its_own = role is Role.NOTE or (role is Role.FINDINGS and has_label)
        return Placed(role, role, True) if is_its_own else _AS_IT_IS[Role.IMPRESSION, True]
    if role is Role.IMPRESSION and not concludes:
        return _AS_IT_IS[role, False]
    if role in (Role.QUOTED, Role.COMPARISON) and said_now < _DOUBTFUL:
        return Placed(role, Role.FINDINGS, concludes)  # A line about an earlier study.
    is_history = role is Role.HISTORY and said_now < _SURELY_NOT
    return Placed(Role.FINDINGS, Role.FINDINGS, concludes, is_history)


def _keep_remarks(outline: Outline, placed: list[Placed], bound: Sequence[Role | None]) -> None:
    """With no findings heading, a remark on the exam stays if it leads into or lies among them."""
    findings = [number for number, one in enumerate(placed) if one.counts_as is Role.FINDINGS]
    if not findings:
        return
    first = findings[0]
    while (
        findings[0] - first < _MOST_LEADING_REMARKS and first and placed[first - 1].role in _REMARKS
    ):
        first -= 1
    for number in range(first, findings[-1]):
        piece, role = outline.pieces[number], placed[number].role
        is_headed = number > 0 and outline.pieces[number - 1].part is not None
        if (
            role in _PREAMBLE
            and piece.text[-1:] == "."
            and not (piece.part or is_headed or bound[number])
        ):
            placed[number] = Placed(role, Role.FINDINGS, is_remark=True)


def _bound_roles(
    pieces: Sequence[Piece], guessed: Sequence[Role], headings: Headings
) -> list[Role | None]:
    """For each piece, the role that a binding heading gives it."""
    bound: list[Role | None] = []
    role: Role | None = None
    ends_with_paragraph = outlasts_headings = has_report = False
    for number, piece in enumerate(pieces):
        part = piece.part
        if part is None:
            if role and ends_with_paragraph and piece.breaks > 1 and not pieces[number - 1].part:
                role = None
            has_report = has_report or (not role and guessed[number] in SAID_NOW)
        elif not piece.text:  # OBX-3 opens a part.
            role = _ROLE_OF[part] if part in _BINDING_MARKS else None
            ends_with_paragraph, outlasts_headings = False, True
        elif headings.is_own(piece.text) and part is not Part.SUBHEADING:
            role = _ROLE_OF.get(part)
            ends_with_paragraph, outlasts_headings = role in _PREAMBLE, False
        elif part is Part.ADDENDUM and guessed[number] is not Role.QUOTED:
            # Below the report, or with a heading of its own at once, an addendum runs to the end.
            following = pieces[number + 1].part if number + 1 < len(pieces) else None
            has_headings = (
                following in (Part.FINDINGS, Part.IMPRESSION) and "dend" in piece.text.lower()
            )
            outlasts_headings = (
                has_report or has_headings or (outlasts_headings and role is Role.ADDENDUM)
            )
            role, ends_with_paragraph = Role.ADDENDUM, not outlasts_headings
        elif part is Part.BODY or not (
            outlasts_headings or part in (Part.SUBHEADING, Part.LEAD_IN)
        ):
            role = None
        bound.append(role)
    return bound


def banners(
    lines: Sequence[Piece], guessed: Sequence[Role], said_now: Sequence[float]
) -> list[Piece]:
    """The lines of furniture that stand in the middle of a sentence."""
    found = []
    is_open = False
    for line, role, chance in zip(lines, guessed, said_now, strict=True):
        # However sure the model is, a line that ends in "no" is never passed over.
        may_deny = line.text.rpartition(" ")[2].lower() in NEVER_LAST
        if role is not Role.FURNITURE or chance > _DOUBTFUL or may_deny:
            is_open = not line.part and line.text[-1] not in ".:"
        elif is_open:
            found.append(line)
    return found


def passages(outline: Outline, placed: Sequence[Placed], length: int) -> tuple[Passage, ...]:
    """Runs of one role that cover the whole text. A heading has the role of what it heads."""
    starts: list[tuple[int, Role]] = []
    heading_start = None
    for piece, (role, *_) in zip(outline.pieces, placed, strict=True):
        is_title = piece.part in (Part.SUBHEADING, Part.BODY) and piece.text and role in _TITLES
        if piece.part and not is_title:
            heading_start = piece.start if heading_start is None else heading_start
            continue
        if not starts or starts[-1][1] is not role:
            starts.append((piece.start if heading_start is None else heading_start, role))
        heading_start = None
    starts[:1] = [(0, starts[0][1] if starts else Role.FURNITURE)]
    if outline.blanks:
        starts = _with_blanks(starts, outline.blanks)
    ends = [start for start, _ in starts[1:]] + [length]
    return tuple(
        [
            Passage(start, end, role)
            for (start, role), end in zip(starts, ends, strict=True)
            if start < end
        ]
    )


def _with_blanks(
    starts: list[tuple[int, Role]], blanks: list[furniture.Span]
) -> list[tuple[int, Role]]:
    roles = dict(starts)
    depth_changes: dict[int, int] = {}
    for start, end in blanks:
        depth_changes[start] = depth_changes.get(start, 0) + 1
        depth_changes[end] = depth_changes.get(end, 0) - 1
    merged: list[tuple[int, Role]] = []
    beneath, depth = starts[0][1], 0
    for at in sorted(roles.keys() | depth_changes.keys()):
        beneath, depth = roles.get(at, beneath), depth + depth_changes.get(at, 0)
        role = Role.FURNITURE if depth else beneath
        if not merged or merged[-1][1] is not role:
            merged.append((at, role))
    return merged
