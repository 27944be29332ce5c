"""`radsect compare`: what a new model would file differently."""

import sys
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import click
import orjson

from radsect import terminal
from radsect.commands import convert, jobs
from radsect.commands.settings import CompareSettings
from radsect.exam import Exam
from radsect.files import inputs
from radsect.model import bundle
from radsect.model.reader import Reader
from radsect.pipeline import Pipeline
from radsect.process.options import command
from radsect.report import Outcome, Result
from radsect.sections import PULMONARY_ARTERIES
from radsect.sentence import Flag, Sentence

_SHIPPED = "shipped"
_IN_MEMORY_BYTES = 16 << 20


class Kind(IntEnum):
    """What changed, the gravest first."""

    CHANGES_EMBOLISM_STATUS = 0
    LEAVES_PULMONARY_ARTERIES = 1
    JOINS_PULMONARY_ARTERIES = 2
    CHANGES_OTHER_SECTIONS = 3

    @property
    def words(self) -> str:
        return self.name.replace("_", " ").lower()


class Change(NamedTuple):
    kind: Kind
    sentence: Sentence
    #: Its sections, or the report's status, under each model.
    #: Empty where a model does not count it among the findings.
    a: tuple[str, ...]
    b: tuple[str, ...]


@command(CompareSettings)
@click.argument("model_a")
@click.argument("model_b")
@convert.PATHS
def compare(settings: CompareSettings, model_a: str, model_b: str, paths: tuple[Path, ...]) -> None:
    """List the sentences of PATHS that MODEL_B files differently from MODEL_A.

    A model is a bundle's folder, or "shipped". Changes to the embolism status come first.
    Exits 1 if any input was rejected, and so was not compared.
    """
    if not paths and sys.stdin.isatty():
        raise click.UsageError("Name a file or folder, or pipe a report in.")
    a, b = (
        Pipeline(Reader(bundle.load(None if name == _SHIPPED else Path(name))), settings)
        for name in (model_a, model_b)
    )
    write = _as_json if settings.form == "json" else _as_text
    # Nothing can be printed until the last report is read, and a backfill may change millions.
    listings = {kind: SpooledTemporaryFile(_IN_MEMORY_BYTES) for kind in Kind}  # noqa: SIM115
    counts: Counter[object] = Counter()
    for place, first, second in _results(a, b, paths, settings):
        if refusal := next((r for r in (first, second) if r.outcome is Outcome.REJECTED), None):
            counts["rejected"] += 1
            click.echo(f"{place}: {refusal.reason}: {refusal.detail}", err=True)
        elif first.report and first.published:
            counts.update(reports=1, a=_flagged(first), b=_flagged(second))
            counts["sentences"] += len({s.start for s in first.sentences + second.sentences})
            counts[first.reading.exam] += 1
            for change in changes(first, second):
                counts[first.reading.exam, "changes"] += 1
                counts[change.kind] += 1
                listings[change.kind].write(write(place, first, change))

    for kind, listing in listings.items():
        with listing:
            if counts[kind] and settings.form == "text":
                jobs.write(f"== {kind.words.capitalize()}: {counts[kind]:,} ==\n".encode())
            listing.seek(0)
            while chunk := listing.read(1 << 20):
                jobs.write(chunk)
    click.echo(_summary(counts, a, b), err=True)
    sys.exit(1 if counts["rejected"] else 0)


def changes(first: Result, second: Result) -> Iterator[Change]:
    """The sentences whose sections differ. Their order within a sentence is no difference."""
    if first.embolism and second.embolism and first.embolism != second.embolism:
        evidence = (*second.evidence, *first.evidence, Sentence("(no sentence)", 0, 0, (), 0, ()))
        yield Change(
            Kind.CHANGES_EMBOLISM_STATUS, evidence[0], (first.embolism,), (second.embolism,)
        )
    in_a, in_b = ({s.start: s for s in result.sentences} for result in (first, second))
    for start, sentence in sorted((in_a | in_b).items()):
        a, b = (found[start].sections if start in found else () for found in (in_a, in_b))
        if PULMONARY_ARTERIES in set(a) - set(b):
            yield Change(Kind.LEAVES_PULMONARY_ARTERIES, sentence, a, b)
        elif PULMONARY_ARTERIES in set(b) - set(a):
            yield Change(Kind.JOINS_PULMONARY_ARTERIES, sentence, a, b)
        elif set(a) != set(b):
            yield Change(Kind.CHANGES_OTHER_SECTIONS, sentence, a, b)


def _results(
    a: Pipeline, b: Pipeline, paths: tuple[Path, ...], settings: CompareSettings
) -> Iterator[tuple[str, Result, Result]]:
    for batch in inputs.batches(inputs.read(paths or [Path("-")], settings, settings.charset)):
        contents = [item.content for item in batch]
        for item, *found in zip(batch, a.process(contents), b.process(contents), strict=True):
            # The lengths differ only where one model's failure rejects a whole message.
            yield from ((item.place, first, second) for first, second in zip(*found, strict=False))


def _flagged(result: Result) -> int:
    return sum(Flag.LOW_CONFIDENCE in sentence.flags for sentence in result.sentences)


def _as_text(place: str, result: Result, change: Change) -> bytes:
    assert result.report
    name = result.report.accession or result.report.row_id
    a, b = (", ".join(sections) or "not a finding" for sections in (change.a, change.b))
    lines = [
        change.sentence.labelled,
        f"  {a} -> {b}",
        f"  {place} {name and f'({name})'}",
    ]
    return "\n".join(terminal.printable(line.rstrip()) for line in lines).encode() + b"\n\n"


def _as_json(place: str, result: Result, change: Change) -> bytes:
    assert result.report
    record = {
        "change": change.kind.words.replace(" ", "-"),
        # A file's name need not be UTF-8.
        "source": place.encode(errors="replace").decode(),
        "id": result.report.row_id or result.report.id,
        "accession": result.report.accession or None,
        "exam": result.reading.exam.name,
        "text": change.sentence.text,
        "heading": change.sentence.heading or None,
        "start": change.sentence.start,
        "end": change.sentence.end,
        "a": change.a,
        "b": change.b,
    }
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


def _summary(counts: Counter[object], a: Pipeline, b: Pipeline) -> str:
    return (
        f"{a.model.identity.version} -> {b.model.identity.version}: "
        f"{counts['reports']:,} reports, {counts['sentences']:,} sentences, "
        f"{counts['rejected']:,} rejected\n"
        + "".join(f"{kind.words}: {counts[kind]:,}\n" for kind in Kind)
        + "".join(
            f"{exam.name}: {counts[exam]:,} reports, {counts[exam, 'changes']:,} changes\n"
            for exam in sorted(key for key in counts if isinstance(key, Exam))
        )
        + f"flagged low-confidence: {counts['a']:,} -> {counts['b']:,}"
    )
