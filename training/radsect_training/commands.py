"""`radsect train`, `evaluate` and `export`."""

import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import click
import orjson

from radsect.commands.convert import PATHS
from radsect.errors import SetupError
from radsect.files import inputs, spool
from radsect.kafka import corrections
from radsect.model import bundle
from radsect.model.reader import Reader
from radsect.pipeline import Pipeline
from radsect.process.options import command
from radsect.report import Outcome
from radsect.sections import SECTIONS
from radsect_training.data import harvest, labelled, overlap, reviewed, voices
from radsect_training.judge import gate, scoring
from radsect_training.judge.evaluation import Evaluation
from radsect_training.settings import EvaluateSettings, ExportSettings, TrainSettings

HELD_OUT = "held-out.jsonl"
_FEWEST_REPORTS = 20
_MOST_LISTED = 30
_PRIVACY = (
    "A model trained on patient text can hold some of it. Guard its folder as you do the reports."
)


@command(TrainSettings)
@PATHS
def train(settings: TrainSettings, paths: tuple[Path, ...]) -> None:
    """Learn from the headed reports in PATHS, starting from --model or the shipped model."""
    if not (paths or settings.corrections):
        raise click.UsageError("Name headed reports, or pass --corrections.")
    if not find_spec("torch"):
        raise SetupError('training needs torch: run `pip install ".[train]"` in the checkout')
    _require_new(settings.out)
    base = bundle.load(settings.model)
    pipeline = Pipeline(Reader(base), settings)
    decisions = corrections.standing(corrections.read_all(settings)) if settings.corrections else []
    own = {heading: tuple(slugs.split("+")) for heading, slugs in settings.heading_sections.items()}
    found = harvest.gather(
        spool.current(_versions(paths, settings, pipeline)), settings.headings, own
    )
    _describe(found, len(decisions))
    if len(found.drafts) < _FEWEST_REPORTS and not decisions:
        raise SetupError(
            f"training needs {_FEWEST_REPORTS} reports with anatomical headings, or corrections"
        )
    if base.manifest.format < bundle.FORMAT:
        click.echo("--model is of format 1, so its conventions are learnt afresh from this input.")
    from radsect_training.learn.adapt import adapt  # Importing torch takes seconds.

    corrected = reviewed.drafts(decisions, pipeline.results_of)
    candidate = adapt(base, found.drafts, corrected, settings.epochs, settings.seed)
    settings.out.mkdir(mode=0o700, parents=True, exist_ok=True)
    candidate.bundle.save(settings.out)
    labelled.write(settings.out / HELD_OUT, candidate.held_out)
    for comparison in gate.compare(base, candidate.bundle, candidate.held_out):
        click.echo(comparison)
    click.echo(f"{_PRIVACY}\nNext: radsect export {settings.out} --out FOLDER --version VERSION")


def _versions(
    paths: tuple[Path, ...], settings: TrainSettings, pipeline: Pipeline
) -> Iterator[spool.Spooled]:
    for batch in inputs.batches(inputs.read(paths, settings, settings.charset)):
        for item, results in zip(
            batch, pipeline.process([one.content for one in batch]), strict=True
        ):
            for result in results:
                if result.outcome is Outcome.REJECTED:
                    click.echo(f"{item.place}: {result.reason}: {result.detail}", err=True)
            yield from filter(None, map(spool.spooled, results))


def _describe(found: harvest.Harvest, corrections_read: int) -> None:
    click.echo(
        f"{len(found.drafts)} headed reports and {corrections_read} corrections. Left out: "
        f"{found.unheaded} with no anatomical heading."
    )
    for (heading, slug), count in found.combined.most_common(_MOST_LISTED):
        click.echo(
            f"No heading names {SECTIONS[slug]}, and {heading!r} holds {count} of its sentences, "
            "so that heading is taken as a combined one."
        )
    if found.unmapped:
        click.echo(f"{len(found.unmapped)} headings name no section; see --heading-sections:")
    for heading, count in found.unmapped.most_common(_MOST_LISTED):
        click.echo(f"  {heading!r}: {count} sentences")


def _require_new(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SetupError(f"--out {folder} is in use, and a model is never overwritten")


@command(EvaluateSettings)
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def evaluate(settings: EvaluateSettings, files: tuple[Path, ...]) -> None:
    """Score a model on labelled JSON Lines FILES, or on the corpus's held-out voices."""
    reports = (
        [r for file in files for r in labelled.read(file)] if files else voices.held_out_reports()
    )
    texts = [label.text for report in reports for label in report.sentences if label.accepted]
    if not (texts or any(report.embolism or report.passages for report in reports)):
        raise SetupError("there are no labelled sentences, statuses or passages to score")
    if settings.check_corpus:
        corpus = [label.text for draft in voices.training_drafts() for label in draft.labels]
        pairs = list(overlap.near_duplicates(texts, corpus))
        for theirs, ours in pairs:
            click.echo(f"{theirs!r} is like the corpus's {ours!r}")
        click.echo(f"{len(pairs)} near-duplicates of {overlap.SHORTEST_WORDS} words or more")
        sys.exit(1 if pairs else 0)
    model = bundle.load(settings.model)
    evaluation = Evaluation(model.identity, scoring.judge(model, reports, settings.bare_text))
    if settings.html:
        settings.html.write_text(evaluation.html(), "utf-8")
    if settings.as_json:
        click.echo(orjson.dumps({name: s.as_record() for name, s in evaluation.scores.items()}))
    else:
        click.echo("\n".join(evaluation.lines()))


@command(ExportSettings)
@click.argument("candidate", type=click.Path(exists=True, file_okay=False, path_type=Path))
def export(settings: ExportSettings, candidate: Path) -> None:
    """Write CANDIDATE, from `radsect train`, as a bundle. Exits 1 if it scores worse."""
    _require_new(settings.out)
    trained = bundle.load(candidate)
    if not (candidate / HELD_OUT).exists():
        raise SetupError(f"{candidate} has no {HELD_OUT}, so `radsect train` did not write it")
    held_out = list(labelled.read(candidate / HELD_OUT))
    comparisons = gate.compare(bundle.load(settings.model), trained, held_out)
    for comparison in comparisons:
        click.echo(f"{'WORSE' if comparison.fails else 'ok':<6}{comparison}")
    if any(comparison.fails for comparison in comparisons) and not settings.force:
        click.echo("Not exported: it is worse than the current model. --force overrules.", err=True)
        sys.exit(1)
    scores = gate.as_record(comparisons)
    sealed = bundle.seal(trained.files, settings.version, trained.manifest.thresholds, scores)
    sealed.save(settings.out)
    click.echo(f"Wrote {settings.version} to {settings.out}, sha256 {sealed.manifest.sha256}.")
    click.echo(_PRIVACY)
