"""A report so far, as its versions are taken in order.

Text with no findings never replaces findings, and newer text is never thrown away.
"""

from collections.abc import Sequence
from enum import StrEnum

from radsect.current import blocks, comparing, versions
from radsect.current.blocks import Block
from radsect.current.versions import report_of, said_in, words
from radsect.model import results
from radsect.report import REVISED, SIGNED, UNSIGNED, WITHDRAWN, Change, Result, Review, Status
from radsect.sentence import SAID_NOW, Role

_RANKS_A_VERSION = 100


class Effect(StrEnum):
    """What one message did to its report."""

    REPLACED = "replaced"  # Or began it.
    REPLACED_PART = "replaced-part"
    APPENDED = "appended"
    APPENDED_UNSIGNED = "appended-unsigned"
    NOTED = "noted"
    SET_STATUS = "set-status"
    WITHDREW = "withdrew"
    WITHDREW_ADDENDUM = "withdrew-addendum"
    NOTHING = "nothing"


class Standing:
    def __init__(self) -> None:
        self._body: Block | None = None
        #: Addenda, notes and unsigned changes, the oldest first.
        self._added: list[Block] = []
        self._status: Status = "unknown"
        self._withdrawal: Result | None = None
        #: What had been added when the report was withdrawn. A new report starts without it.
        self._withdrawn_with: list[Block] = []
        self._rank = 0

    def take(self, version: Result) -> Effect:
        self._rank += _RANKS_A_VERSION
        block = Block.of(version)
        if report_of(version).status in WITHDRAWN:
            return self._withdraw(block)
        if self._body and comparing.is_placeholder(block):
            self._added.append(block.as_note())  # It signs nothing, either.
            return Effect.NOTED
        status = self._status_of(version)
        starts_afresh = self._withdrawal and versions.may_be_whole(version)
        if self._is_signed and status not in SIGNED and not starts_afresh:
            return self._append_unsigned(block)
        effect = self._take_text(block, status)
        if effect is Effect.REPLACED:
            self._status, self._withdrawal = status, None
        elif not self._steps_back(status):
            self._status = status
        if self._is_only_order_cancelled and status in SIGNED:
            self._withdrawal = None  # The exam was reported after all.
        return effect

    def holds(self, version: Result) -> bool:
        """Whether what it added is still there, and no later report has spoken over it."""
        added = [block for block in self._added if block.version is version]
        return any(one.rank >= 0 for block in added for one in block.statements)

    @property
    def parts(self) -> list[Block]:
        return [self._body, *self._added] if self._body else self._added

    @property
    def _is_signed(self) -> bool:
        return self._status in SIGNED and self._body is not None

    @property
    def _is_only_order_cancelled(self) -> bool:
        withdrawal = self._withdrawal
        return withdrawal is not None and report_of(withdrawal).change is Change.CANCELS_ORDER

    def _steps_back(self, status: Status) -> bool:
        if status == "registered":
            return self._body is not None
        return status == "unknown" or (status == "final" and self._status in REVISED)

    def _status_of(self, version: Result) -> Status:
        """OBR-25 A means "some results" in the standard, and "addendum" once a report is signed."""
        report = report_of(version)
        is_letter_a = report.status == "partial" and not report.parent_document
        may_append = report.change is Change.ADDS and (is_letter_a or report.status == "final")
        if may_append and (self._is_signed or said_in(version, Role.ADDENDUM)):
            return "appended"
        return report.status

    def _take_text(self, block: Block, status: Status) -> Effect:
        if not block.text.strip():
            return Effect.NOTHING if status in ("unknown", self._status) else Effect.SET_STATUS
        if self._body is None:
            if versions.may_be_whole(block.version):
                return self._replace(block)
        elif comparing.corrects_impression(block):
            self._body = self._body.without(Role.IMPRESSION)
        elif report_of(block.version).change is Change.ADDS and self._is_signed:
            if comparing.is_report_with_addendum(block, self._body):
                return self._replace(block)
        elif comparing.is_whole_report(block, self._body, self._is_signed):
            return self._replace(block)
        elif part := comparing.only_part(block):
            return self._replace_part(block, self._body, part)
        if said_in(block.version, *SAID_NOW) or status in REVISED:
            return self._append(block, status)
        self._added.append(block)
        return Effect.NOTED

    def _replace(self, block: Block) -> Effect:
        earlier = [added for added in self._added if added not in self._withdrawn_with]
        if self._body and self._body.is_addendum and not self._withdrawal:
            earlier.insert(0, self._body.only(self._body.with_role(Role.ADDENDUM)))
        # It speaks over an addendum only if it says something new about an embolus.
        speaks_over = self._body is not None and block.claims != self._body.claims
        kept = [added for added in earlier if _outlasts(added, block)]
        self._added = [added.outdated() for added in kept] if speaks_over else kept
        # An addendum that it repeats keeps its place among the others.
        ranks = {words(one.labelled): one.rank for added in earlier for one in added.statements}
        ranked = [
            one._replace(rank=ranks.get(words(one.labelled), self._rank + one.rank))
            if one.role is Role.ADDENDUM
            else one
            for one in block.statements
        ]
        self._body = block._replace(statements=ranked)
        return Effect.REPLACED

    def _replace_part(self, block: Block, body: Block, part: Role) -> Effect:
        rest = body.without(part)
        both = blocks.joined([block, rest] if part is Role.FINDINGS else [rest, block])
        self._body = both._replace(version=body.version)
        if block.claims:
            self._added = [added.outdated() for added in self._added]
        return Effect.REPLACED_PART

    def _append(self, block: Block, status: Status) -> Effect:
        if status in SIGNED:  # It may sign what was added unsigned.
            self._added = [x for x in self._added if not (x.is_unsigned and x.said <= block.said)]
        new = comparing.new_in(block, self._body, self._added)
        if block.statements and not new:
            return Effect.SET_STATUS
        self._added.append(block.only(new).as_addendum(self._rank))
        return Effect.APPENDED

    def _append_unsigned(self, block: Block) -> Effect:
        if not block.text.strip():
            return Effect.NOTHING
        if not said_in(block.version, *SAID_NOW):
            self._added.append(block.as_unsigned() if block.claims else block)
            return Effect.NOTED
        if block.with_role(Role.FINDINGS) and block.with_role(Role.IMPRESSION):
            # One draft of the whole report takes the place of the draft before it.
            self._added = [x for x in self._added if x.is_addendum or not x.is_unsigned]
        new = comparing.new_in(block, self._body, self._added)
        if not new:
            return Effect.NOTHING
        self._added.append(block.only(new).as_unsigned())
        return Effect.APPENDED_UNSIGNED

    def _withdraw(self, block: Block) -> Effect:
        report, body = report_of(block.version), self._body
        if report.change is Change.CANCELS_ORDER and self._status in SIGNED:
            return Effect.NOTHING
        if named := [added for added in self._added if comparing.withdraws(block, added, body)]:
            self._added = [added for added in self._added if added not in named]
            return Effect.WITHDREW_ADDENDUM
        if comparing.holds_the_report(block, body):
            self._body = body or block
        elif body and block.said & versions.words_of(body.with_role(Role.ADDENDUM)):
            self._body = body.without_addenda(block.said)
            return Effect.WITHDREW_ADDENDUM
        elif (
            body
            and report.document
            and report_of(body.version).document not in ("", report.document)
        ):
            return Effect.NOTHING  # It cancels a document that is not the report as it stands.
        elif block.text.strip():
            self._added.append(block)  # The reason.
        self._withdrawal = block.version
        self._withdrawn_with = [] if self._is_only_order_cancelled else list(self._added)
        return Effect.WITHDREW

    def result(self, report_id: str, took_effect: Sequence[Result], review: set[Review]) -> Result:
        parts = self.parts
        published = [version for version in took_effect if version.published] or took_effect
        whole = blocks.joined(parts or [Block(published[-1], "", [], [])])
        source = whole.version if whole.version.published else published[-1]
        reasons = review.union(*[part.review for part in parts])
        if not self._body:
            reasons.add(Review.REPORT_MISSING)
        if any(added.is_unsigned for added in self._added):
            reasons.add(Review.UNSIGNED_CHANGE)
        sent, reports = report_of(source), [report_of(version) for version in took_effect]
        report = sent._replace(
            id=report_id,
            text=whole.text,
            marks=sent.marks if whole.text == sent.text else (),
            status=report_of(self._withdrawal).status if self._withdrawal else self._status,
            version_time=max((one.version_time for one in reports), key=versions.instant),
            issued=max((one.issued for one in reports), key=versions.instant),
            review=tuple(reason for reason in Review if reason in reasons),
        )
        reading = source.reading._replace(
            statements=tuple(whole.statements), passages=tuple(whole.passages), review=()
        )
        return results.compose(report, reading, source.model)


def _outlasts(added: Block, whole: Block) -> bool:
    """Whether something that was added stays beside a later whole report."""
    if added.said and added.said <= whole.said:
        return False
    if added.is_addendum and not added.is_unsigned:
        return True
    later = report_of(whole.version)
    is_signed = later.status not in UNSIGNED or later.change is Change.ADDS
    was_signed = report_of(added.version).status in SIGNED and not added.is_unsigned
    return was_signed or not is_signed
